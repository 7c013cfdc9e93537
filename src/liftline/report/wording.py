"""Numbers as they read in a plain sentence."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from liftline.inference import Estimate

_MAX_DECIMALS = 9


def number(value: float) -> str:
    """Three significant digits, or every digit before the point: 0.0766, 12.3, 49,854."""
    if not math.isfinite(value):
        return "unknown"
    if 0 < abs(value) < 10**-_MAX_DECIMALS:
        return f"{value:.2g}"
    text = f"{value:z,.{_decimals(value, 3)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    """A share of a whole: 45%, 3.2%, 99.6%."""
    nearest_end = min(abs(share), abs(1 - share))
    return f"{share:.{_decimals(100 * nearest_end, 1 if share > 0.5 else 2)}%}"


def probability(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def with_interval(estimate: Estimate, *, relative: bool = False) -> str:
    """As "+0.077 (95% interval +0.070 to +0.083)", or in percent if `relative`."""
    value, low, high = signed(estimate.value, *estimate.interval(), relative=relative)
    return f"{value} (95% interval {low} to {high})"


def signed(value: float, low: float, high: float, *, relative: bool = False) -> list[str]:
    """A value and its bounds with their signs, to as many decimals as the interval warrants."""
    scale, unit = (100, "%") if relative else (1, "")
    width = high - low
    places = _decimals(scale * (width if 0 < width < math.inf else value), 2)
    return [
        f"{scale * each:+z,.{places}f}{unit}" if math.isfinite(each) else "unknown"
        for each in (value, low, high)
    ]


def _decimals(value: float, digits: int) -> int:
    if value == 0 or not math.isfinite(value):
        return 0
    return min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), _MAX_DECIMALS)
