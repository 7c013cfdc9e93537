"""How a condition on one feature reads, in segments, causal trees and policy trees alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from liftline.inference.encoding import MAX_CODES, Column


def written(value: float, column: Column) -> str:
    if column.kind == "time" and np.isfinite(value):
        return str(pd.Timestamp(value, unit="D").round("ms")).removesuffix(" 00:00:00")
    return f"{value:.15g}"


def code_names(column: Column) -> list[str]:
    """A name for each of a category's codes."""
    shared = len(column.levels) > MAX_CODES
    return [*column.levels[: MAX_CODES - shared], *["a rare value"] * shared]


def in_range(name: str, above: str | None, top: str | None) -> str:
    if top is None:
        return f"{name} > {above}"
    return f"{name} <= {top}" if above is None else f"{above} < {name} <= {top}"


def among(name: str, labels: Sequence[str], chosen: Sequence[bool] | np.ndarray) -> str:
    """Names the labels that are chosen or, where that is much shorter, the others."""
    inside, outside = (
        [label for label, kept in zip(labels, chosen, strict=True) if kept == side]
        for side in (True, False)
    )
    if len(inside) > max(len(outside), 2) or not inside:
        return f"{name} is not {' or '.join(outside)}"
    return f"{name} = {' or '.join(inside)}"


def presence(name: str, known: bool) -> str:
    return f"{name} is {'known' if known else 'missing'}"


def or_missing(condition: str, gaps: bool) -> str:
    return f"{condition} (or missing)" if gaps else condition
