"""Whether the arms look alike before treatment."""

from __future__ import annotations

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.inference.estimate import Estimate
from liftline.inference.sample import Sample
from liftline.numerics.arrays import Floats

_CHECKED_ROWS = 100_000
# A true experiment is stopped about once in 30,000 runs.
_CLEARLY = 3e-5


def balance(sample: Sample, propensity: Floats) -> pd.DataFrame:
    """Each feature's gap between an offer and control in standard deviations: `before` and
    `after` weighting by the inverse propensity."""
    dense, weights = sample.features.dense, sample.units.weights[:, None] * sample.indicators
    spread = dense.std(axis=0)
    spread[spread == 0] = np.inf
    gaps = {}
    for stage, counted in (("before", weights), ("after", weights / propensity)):
        means = (counted / counted.sum(axis=0)).T @ dense
        gaps[stage] = ((means[1:] - means[0]) / spread).ravel()
    index = pd.MultiIndex.from_product(
        [sample.offers, sample.features.dense_names], names=["offer", "feature"]
    )
    return pd.DataFrame(gaps, index).reset_index()


def most_telling_feature(sample: Sample) -> str:
    """The feature that says most about the arm, by chi-square over its levels or twentieths."""
    step = 1 + len(sample) // _CHECKED_ROWS
    arm, arms = sample.arm[::step], len(sample.arms)
    strength = {}
    for column, values in zip(
        sample.features.encoder.columns, sample.features.matrix[::step].T, strict=True
    ):
        if not column.codes:
            values = np.ceil(pd.Series(values).rank(pct=True).to_numpy() * 20)
        level = pd.factorize(values, use_na_sentinel=False)[0]
        counts = np.bincount(level * arms + arm, minlength=(level.max() + 1) * arms)
        counts = counts.reshape(-1, arms)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)).clip(1) / len(arm)
        strength[column.name] = ((counts - expected) ** 2 / expected).sum() - counts.size
    return max(strength, key=strength.__getitem__)


def refuse_predictable_arms(sample: Sample, seed: int) -> None:
    """Stop if the features predict the arm beyond the propensities that the user stated."""
    from liftline.inference.propensity import estimate_propensity

    if sample.propensity is None or not sample.features.matrix.shape[1]:
        return
    kept = min(1.0, _CHECKED_ROWS / len(sample))
    sample = sample.take(sample.split([kept, 1 - kept], seed)[0]) if kept < 1 else sample
    assert sample.propensity is not None
    folds = sample.folds(2, seed)
    foreseen = estimate_propensity(sample, folds, "auto", seed) - sample.propensity
    agreement = (foreseen * (sample.indicators - sample.propensity)).sum(axis=1)
    halves = [sample.units.mean(agreement, folds == fold) for fold in (0, 1)]
    # Each half was predicted from the other, so their errors may be fully correlated: adding
    # the standard errors is safe whatever that correlation is.
    both = Estimate(
        sum(half.value for half in halves),
        sum(half.std_error for half in halves),
        min(half.degrees_of_freedom for half in halves),
    )
    if both.value > 0 and both.p_value / 2 < _CLEARLY:
        raise LiftlineError(
            "The assignment is said to be randomized, but the features predict the arm, above all "
            f"{most_telling_feature(sample)!r}. If it was measured after the treatment, remove it. "
            "If offers were targeted, or the split changed during the test, give each row's "
            "propensities or have them estimated: in a campaign, `assignment: observational`."
        )
