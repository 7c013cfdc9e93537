"""A Markov chain over sums of sparse terms, each a product of up to three one-feature shapes."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.special import expit, logit

from liftline.models.auto.columns import PLACES, Table, Terms, normal_equations, totals_by_kind
from liftline.models.auto.gibbs import Kinds, redraw_shapes
from liftline.numerics.arrays import Floats, Ints

# Terms fall in two groups, the baseline's and the effect's. Each pair below is in that order.
_BASELINE, _EFFECT = 0, 1
# A typical coefficient, in standard deviations of the target, and the spread of its logarithm.
_TYPICAL_SCALE, _SCALE_DOUBT = np.array([0.4, 0.3]), 0.8
_SCALES = np.geomspace(0.005, 5, 60)
_LOG_ODDS_UNIT = 1.5
# The gamma prior of the expected number of terms, whose means are 13 and 2.
_COUNT_SHAPE, _COUNT_RATE = np.array([2.0, 1.0]), np.array([0.15, 0.5])
# A shared effect is measured from the control, from the average arm, or from the offers.
_ANCHOR_CHANCES = np.array([0.65, 0.25, 0.1])
_ONE_OFFER_CHANCE = 0.3
_KIND_PRIOR_COUNT = 6.0
_STRENGTH_DOUBT = 0.5
_MAX_TERMS = 150

# Each term's shapes, and its coefficient in each arm.
Draw = tuple[Ints, Floats]


@dataclass(frozen=True, eq=False)
class Problem:
    """The target's mean, or its log-odds, is the sum over arms of `exposure` times a surface.

    `exposure` is (arms, rows). `weights` are the rows' relative precisions, and their mean is the
    share of the rows that counts as independent. `baseline` is false if the target is a residual.
    """

    table: Table
    target: Floats
    exposure: np.ndarray
    weights: Floats
    logistic: bool
    baseline: bool

    def take(self, rows: Ints) -> Problem:
        return replace(
            self,
            table=self.table.take(rows),
            target=self.target[rows],
            exposure=self.exposure.take(rows, axis=1),
            weights=self.weights[rows],
        )


class Chain:
    """A term's kind says which arms it moves: all alike, each offer by its `strength`, or just one.

    The first terms, one a kind, have no shapes: they are the intercepts.
    """

    def __init__(self, problem: Problem, shares: Floats, rng: np.random.Generator) -> None:
        arms, baseline = np.eye(len(shares)), int(problem.baseline)
        chances = _ANCHOR_CHANCES if baseline else np.ones(1)
        anchors = [arms[0], shares, np.append(0, shares[1:] / shares[1:].sum())]
        self.anchors = np.array(anchors[: len(chances)])
        self.shared = slice(baseline, baseline + len(chances))
        self.own = arms[1:] if len(arms) > 2 else arms[:0]
        if offers := len(self.own):
            own = np.full(offers, _ONE_OFFER_CHANCE / offers)
            chances = np.append(chances * (1 - _ONE_OFFER_CHANCE), own)
        self.group = np.array([_BASELINE] * baseline + [_EFFECT] * len(chances))
        self.chances = np.append(np.ones(baseline), chances)
        self.strength = 1 - arms[0]
        self.unit = _LOG_ODDS_UNIT if problem.logistic else 1.0
        self.scale, self.count = _TYPICAL_SCALE * self.unit, _COUNT_SHAPE / _COUNT_RATE
        self.noise, self.rng = 1.0, rng
        kinds = len(self.group)
        self.terms = Terms(
            np.full((kinds, PLACES), -1), np.arange(kinds), np.zeros(kinds), np.ones(kinds)
        )
        if problem.logistic:
            rate = np.average(problem.target, weights=problem.weights)
            self.terms.coefficient[0] = logit(rate.clip(1e-4, 1 - 1e-4))

    def run(self, problem: Problem, sweeps: int, seconds: float = np.inf) -> list[Draw]:
        """One draw a sweep, stopping early if the time runs out."""
        draws: list[Draw] = []
        deadline = time.monotonic() + seconds
        centre = fitted = self._fitted(problem, self._totals(problem))
        while len(draws) < sweeps and (not draws or time.monotonic() < deadline):
            target, precision = problem.target, problem.weights / self.noise
            if problem.logistic:
                # The likelihood's quadratic approximation, around a running mean of the draws.
                # Newton's steps overshoot when events are rare, so they are capped.
                centre = centre + 0.4 * (fitted - centre).clip(-2.5, 2.5)
                chance = expit(centre)
                variance = np.maximum(chance * (1 - chance), 1e-4)
                target, precision = centre + (target - chance) / variance, precision * variance
            draw, fitted = self._sweep(problem, target, precision, fitted)
            draws.append(draw)
            if not problem.logistic:
                self.noise = max(np.average((target - fitted) ** 2, weights=problem.weights), 1e-4)
        return draws

    def _sweep(
        self, problem: Problem, target: Floats, precision: Floats, fitted: Floats
    ) -> tuple[Draw, Floats]:
        root, loadings = np.sqrt(precision).astype(np.float32), self._loadings()
        carrier = (loadings @ problem.exposure) * root
        self._draw_shapes(problem.table, carrier, ((target - fitted) * root).astype(np.float32))
        mean = self._draw_coefficients(problem.table, carrier, (target * root).astype(np.float32))
        totals = self._totals(problem)
        if len(self.own):
            self._draw_strengths(problem, totals, target, precision)
        self._draw_priors()
        draw = self.terms.shapes, mean[:, None] * loadings[self.terms.kind]
        return draw, self._fitted(problem, totals)

    def _loadings(self) -> np.ndarray:
        """(kinds, arms): how far a term of each kind moves each arm."""
        shared = self.strength - (self.anchors @ self.strength)[:, None]
        baseline = np.ones((self.shared.start, len(self.strength)))
        return np.concatenate([baseline, shared, self.own], dtype=np.float32)

    def _totals(self, problem: Problem) -> np.ndarray:
        return totals_by_kind(problem.table, self.terms, len(self.group))

    def _fitted(self, problem: Problem, totals: np.ndarray) -> Floats:
        return ((self._loadings().T @ totals) * problem.exposure).sum(axis=0)

    def _draw_shapes(self, table: Table, carrier: np.ndarray, residual: np.ndarray) -> None:
        kinds = len(self.group)
        expected = 5 + (len(self.terms.kind) - kinds) / 4
        vacancies = expected * self.chances / self.chances.sum()
        added = self._vacant_terms(vacancies * (len(self.terms.kind) < _MAX_TERMS))
        terms = Terms(*map(np.concatenate, zip(self.terms, added, strict=True)))
        # A kind that has many terms is likely to have more.
        counts = np.bincount(self.terms.kind) - 1 + _KIND_PRIOR_COUNT * self.chances
        rate = self.count[self.group] * counts / np.bincount(self.group, counts)[self.group]
        # Heavy tails make chance look like evidence, so no one row may move a term far.
        least_norm = 0.8 * np.abs(carrier * residual).max(axis=1).astype(float) ** 2
        prior = Kinds(carrier, self.scale[self.group] ** 2, rate, vacancies, least_norm, self.group)
        redraw_shapes(table, terms, prior, residual, self.rng)
        alive = (terms.coefficient != 0) | (np.arange(len(terms.kind)) < kinds)
        self.terms = Terms(*(field[alive] for field in terms))

    def _vacant_terms(self, expected: Floats) -> Terms:
        """Empty ones, and offshoots of the terms in use, which is how interactions are found."""
        rng, existing = self.rng, np.arange(len(self.group), len(self.terms.kind))
        empty = np.repeat(np.arange(len(self.group)), rng.poisson(expected))
        parents = rng.permutation(existing)[: rng.poisson(0.4 * expected.sum())]
        inherited = rng.permuted(self.terms.shapes[parents], axis=1)
        inherited[:, 0] = -1
        useful = inherited.max(axis=1) >= 0
        shapes = np.concatenate([np.full((len(empty), PLACES), -1), inherited[useful]])
        kind = np.append(empty, self.terms.kind[parents[useful]])
        return Terms(shapes, kind, np.zeros(len(kind)), 2 / rng.gamma(2, size=len(kind)))

    def _draw_coefficients(self, table: Table, carrier: np.ndarray, target: np.ndarray) -> Floats:
        """Redraw all coefficients at once, and return their conditional mean."""
        gram = normal_equations(table, self.terms, carrier, target)
        variance = self.scale[self.group[self.terms.kind]] ** 2 * self.terms.spread
        # The baseline's intercept and the average effect are not shrunk.
        variance[: self.shared.start + 1] = 100.0
        # The second part outweighs single precision's rounding of the products.
        ridge = np.diag(1 / variance + 1e-5 * gram.diagonal()[:-1])
        mean, self.terms.coefficient[:] = self._gaussian(gram[:-1, :-1] + ridge, gram[-1, :-1])
        return mean

    def _draw_strengths(
        self, problem: Problem, totals: np.ndarray, target: Floats, precision: Floats
    ) -> None:
        shared, exposure = totals[self.shared], problem.exposure
        anchored = self.anchors[:, 1:].T @ shared * exposure.sum(axis=0)
        slopes = exposure[1:] * shared.sum(axis=0) - anchored
        left = target - self._fitted(problem, totals) + self.strength[1:] @ slopes
        prior, weighted = np.eye(len(slopes)) / _STRENGTH_DOUBT**2, slopes * precision
        shift = weighted @ left + prior.diagonal()
        _, self.strength[1:] = self._gaussian(weighted @ slopes.T + prior, shift)

    def _gaussian(self, precision: Floats, shift: Floats) -> Floats:
        """Two rows: the mean of the normal with these natural parameters, and a draw from it."""
        factor = np.linalg.cholesky(precision)
        shifts = np.array([shift, shift + factor @ self.rng.standard_normal(len(shift))])
        return linalg.cho_solve((factor, True), shifts.T, check_finite=False).T

    def _draw_priors(self) -> None:
        """How many terms each group has, and how large they are, is itself learned."""
        rng, kinds = self.rng, len(self.group)
        squares, group = self.terms.coefficient[kinds:] ** 2, self.group[self.terms.kind[kinds:]]
        # These spreads give the coefficients the tails of Student's t with 4 degrees of freedom.
        spread = (2 + squares / self.scale[group] ** 2 / 2) / rng.gamma(2.5, size=len(group))
        self.terms.spread[kinds:] = spread
        counts, sums = np.bincount(group, minlength=2), np.bincount(group, squares / spread, 2)
        scales = _SCALES * self.unit
        log_chance = -((np.log(_SCALES / _TYPICAL_SCALE[:, None]) / _SCALE_DOUBT) ** 2) / 2
        log_chance -= counts[:, None] * np.log(scales) + sums[:, None] / scales**2 / 2
        self.scale = scales[(log_chance + rng.gumbel(size=log_chance.shape)).argmax(axis=1)]
        self.count = rng.gamma(counts + _COUNT_SHAPE) / (1 + _COUNT_RATE)
