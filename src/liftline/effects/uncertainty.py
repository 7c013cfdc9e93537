"""What these estimators add to `Estimate`: fitted parts, small sides and joint spread."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from liftline.inference import Estimate, Units
from liftline.numerics.arrays import Floats, Mask


def parts(estimate: Estimate) -> tuple[Units, Floats]:
    assert estimate.units is not None
    assert estimate.influence is not None
    return estimate.units, estimate.influence


def with_influence(estimate: Estimate, extra: Floats) -> Estimate:
    """The same value, allowing for the influence of something that was fitted on the way."""
    units, influence = parts(estimate)
    return units.estimate(estimate.value, influence + extra)


def by_sides(estimate: Estimate, treated: Mask, others: Mask) -> Estimate:
    """Welch's allowance for a side with few independent units, however many the other has.

    A side with one unit shows no spread, so it is taken to be as noisy as a unit of the other
    (Conley and Taber, 2011). Where clusters hold both sides, the estimate is left as it is.
    """
    units, influence = parts(estimate)
    counts = np.array([units.count(side) for side in (treated, others)])
    if counts.sum() > units.count(treated | others) or not estimate.std_error:
        return estimate
    variances = np.array(
        [units.estimate(0, influence * side, side).std_error ** 2 for side in (treated, others)]
    )
    if counts.max() == 1:
        return replace(estimate, std_error=np.inf)
    if counts.min() == 1:
        variance, freedom = variances[counts.argmax()] * (counts.max() + 1), counts.max() - 1
    else:
        variance = variances.sum()
        freedom = 1 / ((variances / variance) ** 2 / (counts - 1)).sum()
    return replace(estimate, std_error=float(np.sqrt(variance)), degrees_of_freedom=float(freedom))


def correlation(estimates: Sequence[Estimate]) -> Floats:
    """Of the errors of estimates made on the same rows."""
    totals = np.array([units.totals(influence) for units, influence in map(parts, estimates)])
    products = totals @ totals.T
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.inf))
    return products / np.outer(lengths, lengths)
