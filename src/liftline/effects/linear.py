"""Linear and logistic fits that can say how each row moves an estimate built on them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from liftline.errors import LiftlineError
from liftline.inference.arrays import Floats, Ints

MAX_COEFFICIENTS = 2_000
_REDUNDANT = 1e-11
_MAX_LEVERAGE = 0.9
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


def refuse_too_many(coefficients: int, rows: int) -> None:
    if coefficients > min(MAX_COEFFICIENTS, max(rows // 2, 1)):
        raise LiftlineError(
            f"This method would fit {coefficients:,} coefficients to {rows:,} rows; the limit is "
            f"one for every two rows, and {MAX_COEFFICIENTS:,} in all. Adjust for fewer features "
            "or categories, or choose aipw."
        )


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Weighted least squares. `residuals` are enlarged by what fitting took from them (HC2)."""

    design: Floats
    weights: Floats
    inverse: Floats
    coefficients: Floats
    fitted: Floats
    residuals: Floats

    @classmethod
    def of(cls, design: Floats, target: Floats, weights: Floats) -> LinearFit:
        rows = np.flatnonzero(weights)
        refuse_too_many(design.shape[1], len(rows))
        used = design if len(rows) == len(design) else design[rows]
        weighted = used * weights[rows, None]
        inverse = np.linalg.pinv(weighted.T @ used, _REDUNDANT, hermitian=True)
        coefficients = inverse @ (target[rows] @ weighted)
        fitted = design @ coefficients
        leverage = np.einsum("ij,ij->i", used @ inverse, weighted)
        residuals = target - fitted
        residuals[rows] /= np.sqrt(1 - leverage.clip(0, _MAX_LEVERAGE))
        return cls(design, weights, inverse, coefficients, fitted, residuals)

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
        refuse_too_many(design.shape[1] * (classes - 1), int(np.count_nonzero(weights)))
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
