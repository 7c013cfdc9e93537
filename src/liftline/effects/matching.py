"""Matching, with a correction for inexact matches and errors that allow for reused ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from liftline.effects.estimands import Target
from liftline.effects.linear import linear_fit
from liftline.effects.study import Contrast, Parametric
from liftline.errors import LiftlineError
from liftline.inference import Estimate
from liftline.names import Names, find
from liftline.numerics.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    from liftline.effects.neighbours import Line, Space

MAX_NEIGHBOURS = 100
# With more coordinates than this, a tree search nears comparing every pair of rows.
FEW_COORDINATES, MAX_PAIRS = 6, 10**10
_TIE_BREAK = 1e-6


@dataclass(frozen=True)
class Matching:
    """Each row gets its `neighbours` nearest in the other arm, within the same `exact` values.

    `caliper` is the furthest allowed: in standard deviations of the propensity's log-odds, or as
    a Mahalanobis distance. `bias_correction` removes what is left of the gaps by regression.
    """

    distance: str = "propensity"
    neighbours: int = 1
    caliper: float | None = None
    exact: Names = ()
    replace: bool = True
    bias_correction: bool = True

    def __post_init__(self) -> None:
        distance = find(self.distance, ("propensity", "mahalanobis"), "distance")
        object.__setattr__(self, "distance", distance)
        if self.neighbours not in range(1, MAX_NEIGHBOURS + 1):
            raise LiftlineError(f"`neighbours` is a whole number from 1 to {MAX_NEIGHBOURS}.")
        if self.caliper is not None and not self.caliper > 0:
            raise LiftlineError("A `caliper` must be above zero; 0.2 is usual.")


@dataclass(frozen=True, eq=False)
class _Search:
    """`pool` holds one arm's rows, and `found` each of `seekers`' matches, or -1."""

    arm: int
    points: Floats
    cell_width: float
    index: Line | Space
    pool: Ints
    seekers: Ints
    found: Ints

    def pairs(self, members: Mask) -> tuple[Ints, Ints, Floats]:
        seeker, turn = np.nonzero((self.found >= 0) & members[self.seekers, None])
        rows, matches = self.seekers[seeker], self.found[seeker, turn]
        return rows, matches, np.linalg.norm(self.points[rows] - self.points[matches], axis=1)


def matching(model: Parametric, settings: Matching) -> list[Contrast]:
    if np.ptp(model.sample.units.weights) > 0:
        raise LiftlineError(
            "A nearest row cannot stand for a weighted population, so matching takes no weights. "
            "Choose aipw, ipw or stratification."
        )
    if model.estimand == "ate" and not settings.replace:
        raise LiftlineError(
            "Without replacement only the smaller arm can be matched. Choose the estimand att "
            "or atc, or match with replacement."
        )
    return [_contrast(model, target, settings) for target in model.unclipped_targets]


def _contrast(model: Parametric, target: Target, settings: Matching) -> Contrast:
    sample, arms = model.sample, (target.offer, 0)
    searches = [_search(model, target, arm, settings) for arm in arms if arm != target.arm]
    unmatched = np.zeros(len(sample), bool)
    for search in searches:
        unmatched[search.seekers[search.found[:, 0] < 0]] = True
    members = (target.members > 0) & ~unmatched
    if members.sum() < 2:
        raise LiftlineError("No rows found a match. Widen the caliper, or match on fewer exactly.")
    weights: Floats = np.zeros(len(sample))
    means = {}
    if target.arm is not None:
        weights, means = 1.0 * members, {target.arm: sample.units.mean(sample.outcome, members)}
    pairs = [search.pairs(members) for search in searches]
    for search, (rows, matches, _) in zip(searches, pairs, strict=True):
        uses = np.bincount(matches, 1 / np.bincount(rows)[rows], len(sample)).astype(float)
        uses += members & (sample.arm == search.arm)
        means[search.arm] = _matched_mean(model, target, search, members, uses, settings)
        weights += uses
    rows, matches, distances = map(np.concatenate, zip(*pairs, strict=True))
    return Contrast(means[target.offer] - means[0], weights, (rows, matches, distances), unmatched)


def _search(model: Parametric, target: Target, arm: int, settings: Matching) -> _Search:
    from liftline.effects.neighbours import Line, Space  # numba is slow to import

    random, own = np.random.default_rng(model.seed), model.sample.arm == arm
    pool = np.flatnonzero(own)
    seekers = random.permutation(np.flatnonzero((target.members > 0) & ~own))
    if not settings.replace and not settings.caliper and len(seekers) > len(pool):
        raise LiftlineError(
            f"{len(seekers):,} rows need a match and there are {len(pool):,} to choose from. "
            "Match with replacement, or set a caliper and answer for the rows that find one."
        )
    # Without a tie-break, all rows with the same features would share one match.
    noise = _TIE_BREAK * random.random((len(own), 1))
    if settings.distance == "propensity":
        score = target.score(arm).round(9)
        points = noise + (score[:, None] - score[0]) / (score.std() if np.ptp(score) else 1)
    else:
        points = np.hstack([noise, model.design[:, 1:]])
        if points.shape[1] - 1 > FEW_COORDINATES and len(seekers) * len(pool) > MAX_PAIRS:
            raise LiftlineError(
                f"Mahalanobis matching on over {FEW_COORDINATES} columns is limited to "
                f"{MAX_PAIRS:,} possible pairs. Match on the propensity, or on fewer columns."
            )
    width = 1 + float(np.linalg.norm(np.ptp(points, axis=0)))
    if model.cells is not None:
        # Laid out this far apart, no cell is within reach of another.
        points[:, 0] += 3 * width * model.cells
    index = (Line if settings.distance == "propensity" else Space)(points[pool])
    reach = min(width, (settings.caliper or np.inf) + _TIE_BREAK)
    found = index.nearest(
        points[seekers], int(settings.neighbours), reach, replace=settings.replace
    )
    return _Search(arm, points, width, index, pool, seekers, np.where(found < 0, -1, pool[found]))


def _matched_mean(
    model: Parametric,
    target: Target,
    search: _Search,
    members: Mask,
    uses: Floats,
    settings: Matching,
) -> Estimate:
    """The members' mean outcome under the searched arm, whose rows count `uses` times each.

    Its error is a sum of one term a row (Abadie and Imbens, 2006, 2011 and 2016): what is
    expected of each member, and each match's departure from what is expected of it.
    """
    sample, shares, used = model.sample, model.shares(members), model.shares(uses)
    design = model.design if settings.bias_correction else np.ones((len(sample), 1))
    fit = linear_fit(design, sample.outcome, uses)
    value = float(shares @ fit.fitted)
    # With clusters, a row's neighbours may be its own cluster, whose noise they would hide.
    local, counts = np.zeros(len(sample)), np.zeros(len(sample))
    if sample.units.clusters is None:
        rows, own = np.flatnonzero(shares + used), sample.arm == search.arm
        values = sample.outcome - fit.fitted
        totals, near = search.index.totals(
            search.points[rows], values[search.pool], search.cell_width
        )
        counts[rows] = near - own[rows]
        local[rows] = (totals - (values * own)[rows]) / counts[rows].clip(1)
    departures = used * (fit.residuals - local) / np.sqrt(1 + (counts > 0) / counts.clip(1))
    if settings.distance == "propensity":
        departures = model.reweighting_influence(target, departures)
    expected = shares * (fit.fitted + local - value)
    correction = fit.influence((shares - used) @ design)
    return sample.units.estimate(value, expected + departures + correction)
