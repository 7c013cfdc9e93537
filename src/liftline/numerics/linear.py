"""Linear and logistic fits that can say how each row moves an estimate built on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from liftline.numerics.arrays import Floats, Ints

MAX_LEVERAGE = 0.9
_REDUNDANT, _REPEATED = 1e-11, 1e-9
# Too slight to move a fit that exists; it keeps one finite where a feature separates the arms.
_RIDGE = 1e-4
_WARM_START_ROWS = 20_000


def design_of(dense: Floats) -> Floats:
    """A constant, then uncorrelated columns of variance 1 that span the given ones.

    Distances between its rows are Mahalanobis distances.
    """
    centred = dense - dense.mean(axis=0)
    covariance = centred.T @ centred / len(dense)
    spread = np.where(np.ptp(dense, axis=0) > 0, np.sqrt(covariance.diagonal()), np.inf)
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    kept = variances > _REDUNDANT * len(variances)
    design = np.ones((len(dense), 1 + kept.sum()), order="F")
    rotation = axes[:, kept] / np.sqrt(variances[kept]) / spread[:, None]
    np.matmul(rotation.T, centred.T, out=design[:, 1:].T)
    return design


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Weighted least squares. `inverse` is that of the design's weighted products."""

    design: Floats
    weights: Floats
    inverse: Floats
    coefficients: Floats
    fitted: Floats
    errors: Floats
    leverage: Floats

    @classmethod
    def of(
        cls, design: Floats, target: Floats, weights: Floats, inverse: Floats | None = None
    ) -> LinearFit:
        """Without an `inverse`, the columns must be of like size, as `design_of` makes them."""
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        used = design[rows]
        weighted = used * weights[rows, None]
        if inverse is None:
            inverse = np.linalg.pinv(weighted.T @ used, _REDUNDANT, hermitian=True)
        coefficients = inverse @ (target[rows] @ weighted)
        fitted, leverage = design @ coefficients, np.zeros(len(design))
        leverage[rows] = np.einsum("ij,ij->i", used @ inverse, weighted)
        return cls(design, weights, inverse, coefficients, fitted, target - fitted, leverage)

    @classmethod
    def without_repeats(
        cls, design: Floats, target: Floats, weights: Floats, leading: int
    ) -> tuple[Ints, LinearFit]:
        """Columns that do not repeat each other, and the fit on those. They may be of any size.
        Among rivals, the first `leading` are the ones kept."""
        gram = (design.T * weights) @ design
        lengths = np.sqrt(gram.diagonal())
        lengths = np.where(lengths > 0, lengths, 1.0)
        # Pivoting takes the longest column first, so earlier columns are made to look longer.
        lengths *= np.linspace(1, 1.01, len(gram))
        lengths[:leading] /= 10
        sizes = np.outer(lengths, lengths)
        _, order, rank, _ = linalg.lapack.dpstrf(gram / sizes, tol=_REPEATED)
        columns = np.sort(order[:rank] - 1).astype(np.intp)
        kept = np.ix_(columns, columns)
        inverse = np.linalg.inv((gram / sizes)[kept]) / sizes[kept]
        design = design if rank == len(gram) else design[:, columns]
        return columns, cls.of(design, target, weights, inverse)

    @cached_property
    def residuals(self) -> Floats:
        """The errors, enlarged by what fitting took from them (HC2)."""
        return self.errors / np.sqrt(1 - self.leverage.clip(0, MAX_LEVERAGE))

    def influence(self, gradient: Floats) -> Floats:
        """Each row's influence on `gradient @ coefficients`."""
        return self.weights * self.residuals * (self.design @ (self.inverse @ gradient))


@dataclass(frozen=True, eq=False)
class LogitFit:
    """Multinomial logistic regression by maximum likelihood. Arrays by class are (K, n)."""

    design: Floats
    inverse: Floats
    coefficients: Floats
    chances: Floats
    surprises: Floats

    @classmethod
    def of(cls, design: Floats, label: Ints, classes: int, weights: Floats) -> LogitFit:
        seen = label == np.arange(classes)[:, None]
        coefficients: Floats = np.zeros((classes - 1, design.shape[1]))
        if np.count_nonzero(weights[::10]) > _WARM_START_ROWS // 4 > design.shape[1] * classes * 2:
            few = np.asfortranarray(design[::10])
            coefficients = cls.of(few, label[::10], classes, weights[::10]).coefficients
        chances, loss = _chances_and_loss(design, coefficients, seen, weights)
        for _ in range(100):
            surprises = (seen - chances)[1:] * weights
            gradient = (surprises @ design - _RIDGE * coefficients).ravel()
            inverse = np.linalg.inv(_information(design, chances[1:], weights))
            step = inverse @ gradient
            if gradient @ step < 1e-8:
                break
            for size in 0.5 ** np.arange(30):
                trial = coefficients + size * step.reshape(coefficients.shape)
                chances, trial_loss = _chances_and_loss(design, trial, seen, weights)
                if trial_loss <= loss * (1 + 1e-12):
                    break
            coefficients, loss = trial, trial_loss
        return cls(design, inverse, coefficients, chances, surprises)

    def influence(self, slopes: Floats) -> Floats:
        """Each row's influence on an estimate with these (K - 1, n) slopes in the log-odds."""
        pulls = (self.inverse @ (slopes @ self.design).ravel()).reshape(len(slopes), -1)
        return (pulls @ self.design.T * self.surprises).sum(axis=0)


def _chances_and_loss(
    design: Floats, coefficients: Floats, seen: np.ndarray, weights: Floats
) -> tuple[Floats, float]:
    odds = np.vstack([np.ones(len(design)), np.exp((coefficients @ design.T).clip(-200, 200))])
    chances = odds / odds.sum(axis=0)
    loss = _RIDGE / 2 * (coefficients**2).sum() - weights @ np.log((chances * seen).sum(axis=0))
    return chances, float(loss)


def _information(design: Floats, chances: Floats, weights: Floats) -> Floats:
    count, width = len(chances), design.shape[1]
    blocks = np.empty((count, width, count, width))
    for one, other in combinations_with_replacement(range(count), 2):
        curvature = weights * chances[one] * ((one == other) - chances[other])
        blocks[one, :, other] = blocks[other, :, one] = (design.T * curvature) @ design
    return blocks.reshape(count * width, -1) + _RIDGE * np.eye(count * width)
