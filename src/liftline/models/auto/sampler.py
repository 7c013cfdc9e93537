"""A Markov chain over sums of sparse terms, each a product of up to three one-feature shapes."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.special import expit, logit

from liftline.inference.arrays import Floats, Ints
from liftline.models.auto import gibbs
from liftline.models.auto.gibbs import PLACES, Kinds, Table, Terms

TUNE = dict(
    codings=(0.65, 0.25, 0.1), scale=0.3, rate=2.0, own=0.3, parents=0.4, vac=5, fixed=0.8, pull=1.0
)
_MAX_TERMS = 150
_BASELINE, _EFFECT = 0, 1
_SCALES = np.geomspace(0.005, 5, 60)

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
    """A term's kind says which arms it moves: all alike, every offer in proportion, or one offer.

    The first terms, one a kind, have no shapes: they are the intercepts.
    """

    def __init__(self, problem: Problem, shares: Floats, rng: np.random.Generator) -> None:
        self.rng, self.shares = rng, shares
        offers = len(shares) - 1
        # A shared effect may be measured from the control, from the average arm or from the offers.
        anchors = [np.eye(offers + 1)[0], shares, np.append(0, shares[1:] / shares[1:].sum())]
        chances = list(TUNE["codings"]) if problem.baseline else [1.0]
        self.anchors = np.array(anchors[: len(chances)])
        self.shared = slice(int(problem.baseline), int(problem.baseline) + len(chances))
        if offers > 1:
            chances = [chance * (1 - TUNE["own"]) for chance in chances] + [
                TUNE["own"] / offers
            ] * offers
        self.group = np.array([_BASELINE] * problem.baseline + [_EFFECT] * len(chances))
        self.chances = np.array([1.0] * problem.baseline + chances)
        self.strength = np.append(0.0, np.ones(offers))
        self.unit = 1.5 if problem.logistic else 1.0
        self.scale, self.rate = np.array([0.5, TUNE["scale"]]) * self.unit, np.array([10.0, 2.0])
        self.noise = 1.0
        kinds = len(self.group)
        start = np.zeros(kinds)
        if problem.logistic:
            start[0] = logit(
                np.average(problem.target, weights=problem.weights).clip(1e-4, 1 - 1e-4)
            )
        self.terms = Terms(np.full((kinds, PLACES), -1), np.arange(kinds), start, np.ones(kinds))

    @property
    def loadings(self) -> Floats:
        """(kinds, arms): how far a term of each kind moves each arm."""
        arms = len(self.shares)
        shared = self.strength - (self.anchors @ self.strength)[:, None]
        own = np.eye(arms)[1 : arms if arms > 2 else 1]
        return np.vstack([np.ones((self.shared.start, arms)), shared, own])

    def run(self, problem: Problem, sweeps: int, seconds: float = np.inf) -> list[Draw]:
        """One draw a sweep, stopping early if the time runs out."""
        draws: list[Draw] = []
        deadline = time.monotonic() + seconds
        centre = fitted = self._fitted(problem)
        while len(draws) < sweeps and (not draws or time.monotonic() < deadline):
            target, precision = problem.target, problem.weights / self.noise
            if problem.logistic:
                # The likelihood's quadratic approximation, around a running mean of the draws.
                centre = centre + 0.4 * (fitted - centre)
                chance = expit(centre)
                variance = np.maximum(chance * (1 - chance), 1e-4)
                target, precision = centre + (target - chance) / variance, precision * variance
            root = np.sqrt(precision).astype(np.float32)
            carrier = (self.loadings.astype(np.float32) @ problem.exposure) * root
            self._draw_shapes(problem.table, carrier, ((target - fitted) * root).astype(np.float32))
            mean = self._draw_coefficients(
                problem.table, carrier, (target * root).astype(np.float32)
            )
            draws.append((self.terms.shapes.copy(), mean[:, None] * self.loadings[self.terms.kind]))
            fitted = self._fitted(problem, target, precision)
            self._draw_priors()
            if not problem.logistic:
                self.noise = max(np.average((target - fitted) ** 2, weights=problem.weights), 1e-4)
        return draws

    def _fitted(self, problem: Problem, *working: Floats) -> Floats:
        totals = gibbs.totals_by_kind(problem.table, self.terms, len(self.group))

        def fitted() -> Floats:
            return ((self.loadings.T.astype(np.float32) @ totals) * problem.exposure).sum(axis=0)

        if working and len(self.shares) > 2:
            target, precision = working
            shared = totals[self.shared]
            slopes = problem.exposure[1:] * shared.sum(axis=0)
            slopes = slopes - self.anchors[:, 1:].T @ shared * problem.exposure.sum(axis=0)
            left = target - fitted() + self.strength[1:] @ slopes
            prior = np.eye(len(slopes)) / 0.5**2
            weighted = slopes * precision
            _, self.strength[1:] = self._gaussian(
                weighted @ slopes.T + prior, weighted @ left + prior.diagonal()
            )
        return fitted()

    def _draw_shapes(self, table: Table, carrier: np.ndarray, residual: np.ndarray) -> None:
        rng, kinds, count = self.rng, len(self.group), len(self.terms.kind)
        expected = TUNE["vac"] + (count - kinds) / 4
        vacancies = expected * self.chances / self.chances.sum()
        kind = np.repeat(np.arange(kinds), rng.poisson(vacancies) * (count < _MAX_TERMS))
        shapes = np.full((len(kind), PLACES), -1)
        if count > kinds:
            # Further vacancies start from shapes in use, which is how interactions are found.
            parents = rng.integers(
                kinds, count, rng.poisson(TUNE["parents"] * expected) * (count < _MAX_TERMS)
            )
            inherited = rng.permuted(self.terms.shapes[parents], axis=1)
            inherited[:, 0] = -1
            useful = inherited.max(axis=1) >= 0
            shapes = np.vstack([shapes, inherited[useful]])
            kind = np.append(kind, self.terms.kind[parents[useful]])
        added = Terms(shapes, kind, np.zeros(len(kind)), 2 / rng.gamma(2, size=len(kind)))
        terms = Terms(*map(np.concatenate, zip(self.terms, added, strict=True)))
        variance, rate = self.scale[self.group] ** 2, self.rate[self.group] * self.chances
        order = rng.permutation(np.arange(kinds, len(terms.kind)))
        # Heavy tails make chance look like evidence, so no one row may move a term far.
        least_norm = np.abs(carrier * residual).max(axis=1).astype(float) ** 2 * TUNE["pull"]
        prior = Kinds(carrier, variance, rate, vacancies, least_norm, self.group)
        gibbs.redraw_shapes(table, terms, prior, order, residual, rng)
        alive = (terms.coefficient != 0) | (np.arange(len(terms.kind)) < kinds)
        self.terms = Terms(*(field[alive] for field in terms))

    def _draw_coefficients(self, table: Table, carrier: np.ndarray, target: np.ndarray) -> Floats:
        """Redraw all coefficients at once, and return their conditional mean."""
        gram = gibbs.normal_equations(table, self.terms, carrier, target)
        variance = self.scale[self.group[self.terms.kind]] ** 2 * self.terms.spread
        variance[: self.shared.start + 1] = 100.0
        # The second part outweighs single precision's rounding of the products.
        ridge = 1 / variance + 1e-5 * gram.diagonal()[:-1]
        mean, self.terms.coefficient[:] = self._gaussian(
            gram[:-1, :-1] + np.diag(ridge), gram[-1, :-1]
        )
        return mean

    def _gaussian(self, precision: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """The mean of the normal distribution with these natural parameters, and a draw."""
        factor = np.linalg.cholesky(precision)
        noise = factor @ self.rng.standard_normal(len(shift))
        solved = linalg.cho_solve(
            (factor, True), np.array([shift, shift + noise]).T, check_finite=False
        )
        return solved[:, 0], solved[:, 1]

    def _draw_priors(self) -> None:
        """How many terms each group has, and how large they are, is itself learned."""
        rng, kinds = self.rng, len(self.group)
        squares, group = self.terms.coefficient[kinds:] ** 2, self.group[self.terms.kind[kinds:]]
        spread = (2 + squares / self.scale[group] ** 2 / 2) / rng.gamma(2.5, size=len(group))
        self.terms.spread[kinds:] = spread
        counts, sums = np.bincount(group, minlength=2), np.bincount(group, squares / spread, 2)
        scales = _SCALES * self.unit
        typical = np.array([[0.4], [TUNE["scale"]]])
        log_chance = -(np.log(_SCALES / typical) ** 2) / (2 * TUNE["fixed"] ** 2)
        log_chance -= counts[:, None] * np.log(scales) + sums[:, None] / scales**2 / 2
        self.scale = scales[(log_chance + rng.gumbel(size=log_chance.shape)).argmax(axis=1)]
        self.rate = rng.gamma(counts + np.array([2, 1.0])) / (
            1 + np.array([0.15, 1 / TUNE["rate"]])
        )
