"""Out-of-fold propensities and outcomes, and where the arms overlap."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.inference.balance import most_telling_feature
from liftline.inference.sample import Sample
from liftline.numerics.arrays import Floats, Ints, Mask, Rows

# An estimated chance below this cannot be told from no chance at all.
_NEGLIGIBLE_CHANCE = 0.02
TOLERATED_SHARE = 0.02
MIN_OVERLAP = 0.25
_ENOUGH_DRAWS = 3


@dataclass(frozen=True, eq=False)
class Overlap:
    """`propensity` is (n, K) and clipped; `clipped` counts the rows that this changed.

    `rows` marks those that effects are reported for: all of them, unless more than 2% had
    next to no chance of some arm.
    """

    propensity: Floats
    clipped: int
    rows: Mask
    note: str | None = None

    @classmethod
    def of(cls, sample: Sample, propensity: Floats) -> Overlap:
        count = len(sample)
        # The floor of Gruber et al. (2022) falls with n, so its bias vanishes with the noise.
        floor = np.minimum(5 / (np.sqrt(count) * np.log(count)), sample.arm_shares / 10)
        known = sample.propensity is not None
        if known:
            floor = np.array(list(map(_designed_floor, propensity.T, floor)))
        lowest = floor if known else negligible_chances(sample)
        everyone, note = np.ones(count, bool), None
        if (propensity.min(axis=0) >= np.maximum(floor, lowest)).all():
            return cls(propensity, 0, everyone)
        clipped = int((propensity < floor).any(axis=1).sum())
        rows = np.asarray((propensity >= lowest).all(axis=1))
        share = float(sample.units.shares @ rows)
        if share >= 1 - TOLERATED_SHARE:
            rows = everyone
            if clipped:
                note = f"Propensities near zero were clipped in {clipped:,} of {count:,} rows."
        else:
            finding = lack_of_overlap(sample, share, "rows", MIN_OVERLAP)
            note = (
                f"{finding}. Average effects and curves describe the other {rows.sum():,} rows; "
                "predictions outside them are extrapolated."
            )
        if note:
            warnings.warn(note, LiftlineWarning, stacklevel=2)
        return cls(np.maximum(propensity, floor), clipped, rows, note)


def negligible_chances(sample: Sample) -> Floats:
    return np.minimum(_NEGLIGIBLE_CHANCE, sample.arm_shares / 10)


def lack_of_overlap(sample: Sample, share: float, population: str, least: float) -> str:
    """Why only a `share` of the population could have had any arm. Under `least`, it is refused."""
    named = sample.propensity is None and sample.features.matrix.shape[1]
    cause = repr(most_telling_feature(sample)) if named else "the stated propensity"
    finding = f"{1 - share:.0%} of {population} had next to no chance of some arm, given {cause}"
    if share < least:
        raise LiftlineError(
            f"The arms do not overlap: {finding}. Its effect cannot be told from the treatment's. "
            "Keep to rows that could have had any arm, or run a test."
        )
    return finding


def _designed_floor(chances: Floats, floor: float) -> float:
    """A small known chance that many rows share, as in exploration, is drawn often enough to
    count. Clipping it would bias the result, so the floor gives way to it."""
    small = np.sort(chances[chances < floor])
    reached = np.searchsorted(np.cumsum(small), _ENOUGH_DRAWS)
    return float(small[reached]) if reached < len(small) else floor


@dataclass(frozen=True, eq=False)
class Nuisances:
    """Each row's chance of, and expected outcome under, each arm: (n, K), out of fold."""

    propensity: Floats
    outcome: Floats

    @classmethod
    def by_stratum(cls, sample: Sample, propensity: Floats, stratum: Ints) -> Nuisances:
        """Outcomes as each arm's mean in a few large strata, leaving out the row itself."""
        shape = stratum.max() + 1, len(sample.arms)
        weights = sample.units.weights / propensity[np.arange(len(sample)), sample.arm]
        cell = stratum * shape[1] + sample.arm
        mass, total = (
            np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)
            for values in (weights, weights * sample.outcome)
        )
        overall = np.tile(total.sum(axis=0) / mass.sum(axis=0), (shape[0], 1))
        outcome = np.divide(total, mass, out=overall, where=mass > 0).take(stratum, axis=0)
        others = mass.take(cell) - weights
        rows = np.flatnonzero(others > 1e-9 * weights)
        left = total.take(cell) - weights * sample.outcome
        outcome[rows, sample.arm[rows]] = left[rows] / others[rows]
        return cls(propensity, outcome)

    @property
    def baseline(self) -> Floats:
        """The expected outcome when the arm is not known."""
        return (self.propensity * self.outcome).sum(axis=1) / self.propensity.sum(axis=1)

    def take(self, rows: Rows) -> Nuisances:
        return Nuisances(self.propensity[rows], self.outcome[rows])


@dataclass(frozen=True, eq=False)
class Residuals:
    """What the features leave unexplained: `outcome` (n,) and `treatment` (n, offers).

    The outcome's residual is the treatment's times the effects, plus noise.
    """

    outcome: Floats
    treatment: Floats

    @classmethod
    def of(cls, sample: Sample, nuisances: Nuisances) -> Residuals:
        treatment = sample.indicators[:, 1:] - nuisances.propensity[:, 1:]
        return cls(sample.outcome - nuisances.baseline, treatment)

    def squared_errors(self, effects: Floats) -> Floats:
        """Each row's R-loss. Its mean is least at the true effects."""
        return (self.outcome - (self.treatment * effects).sum(axis=1)) ** 2
