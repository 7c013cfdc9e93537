"""Whom an effect is averaged over, and for which of them the data can answer."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.inference import Sample
from liftline.inference.nuisances import (
    MIN_OVERLAP,
    TOLERATED_SHARE,
    Overlap,
    lack_of_overlap,
    negligible_chances,
)
from liftline.numerics.arrays import Floats, Mask

POPULATIONS = {
    "ate": "all rows",
    "att": "the rows that got the offer",
    "atc": "the control rows",
    "overlap": "the rows that could most easily have had any arm (overlap weights)",
}
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Target:
    """The population over which one offer is compared with control. `offer` is its arm."""

    estimand: str
    offer: int
    sample: Sample
    propensity: Floats

    @classmethod
    def each(cls, estimand: str, sample: Sample, propensity: Floats) -> list[Target]:
        return [cls(estimand, offer, sample, propensity) for offer in range(1, len(sample.arms))]

    @property
    def arm(self) -> int | None:
        """The arm whose rows are the population, if there is one."""
        return {"att": self.offer, "atc": 0}.get(self.estimand)

    @property
    def tilt(self) -> Floats:
        """How common each row's features are in the population, against all rows."""
        if self.estimand == "overlap":
            return 1 / (1 / self.propensity).sum(axis=1)
        return np.ones(len(self.sample)) if self.arm is None else self.propensity[:, self.arm]

    @property
    def weights(self) -> Floats:
        """What makes each arm resemble the population."""
        return self.tilt / self.propensity[np.arange(len(self.sample)), self.sample.arm]

    @property
    def members(self) -> Floats:
        """How far each row counts as a member. Unlike `tilt`, errors in the propensity cancel."""
        if self.estimand == "overlap":
            return self.weights**2
        return self.tilt if self.arm is None else (self.sample.arm == self.arm).astype(float)

    @property
    def weight_slopes(self) -> Floats:
        """(offers, n): the slope of each row's log weight in each offer's log-odds."""
        offers = np.arange(1, len(self.sample.arms))[:, None]
        if self.arm is not None:
            mix = 1.0 * (offers == self.arm)
        else:
            chances = self.propensity.T[1:]
            mix = chances if self.estimand == "ate" else self.tilt / chances
        return mix - (self.sample.arm == offers)

    def score(self, source: int) -> Floats:
        """The log-odds at which rows of the arm `source` can stand in for the population."""
        chance = self.propensity[:, source]
        other = (1 - chance).clip(_TINY) if self.arm is None else self.propensity[:, self.arm]
        return np.log(other / chance)


def clipped(sample: Sample, propensity: Floats, estimand: str) -> Overlap:
    """Raise the chances that `estimand` divides by away from zero, and leave the others."""
    needed = _needed(estimand, len(sample.arms)) & (estimand != "overlap")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LiftlineWarning)  # the finding carries its own notes
        overlap = Overlap.of(sample, np.where(needed, propensity, 1.0))
    kept = np.where(needed, overlap.propensity, propensity).clip(_TINY)
    return Overlap(kept, overlap.clipped, overlap.rows)


def overlap_for(
    sample: Sample, propensity: Floats, estimand: str, trim: float | None = None
) -> Overlap:
    """The rows to answer for. The effect on the treated needs only that each could have been a
    control, so what counts as too little overlap depends on the population."""
    overlap = clipped(sample, propensity, estimand)
    needed = _needed(estimand, len(sample.arms))
    rows, note = overlap.rows, None
    if estimand != "ate":
        rows = np.asarray((propensity >= negligible_chances(sample))[:, needed].all(axis=1))
    if (share := _share(sample, rows, estimand)) < 1 - TOLERATED_SHARE:
        # Overlap weights answer for whatever overlaps, so they need next to nothing of it.
        whom, least = ("ate", TOLERATED_SHARE) if estimand == "overlap" else (estimand, MIN_OVERLAP)
        note = f"{lack_of_overlap(sample, share, POPULATIONS[whom], least)}, and are left out."
    if note is None or estimand == "overlap":
        rows, note = np.ones(len(sample), bool), None
    if note is None and overlap.clipped:
        note = f"Propensities near zero were clipped in {overlap.clipped:,} rows."
    if trim:
        rows = rows & (propensity[:, needed] >= trim).all(axis=1)
    if np.bincount(sample.arm[rows], minlength=len(sample.arms)).min() < 2:
        raise LiftlineError("An arm has no rows left that overlap the others. Lower any `trim`.")
    return Overlap(overlap.propensity, overlap.clipped, rows, note)


def _needed(estimand: str, arms: int) -> Mask:
    control = np.arange(arms) == 0
    return {"att": control, "atc": ~control}.get(estimand, np.ones(arms, bool))


def _share(sample: Sample, rows: Mask, estimand: str) -> float:
    """How much of the population is in `rows`, for the offer where that is least."""
    kept = np.bincount(sample.arm, sample.units.shares * rows)
    by_arm = kept / sample.arm_shares
    return float({"att": by_arm[1:].min(), "atc": by_arm[0]}.get(estimand, kept.sum()))
