"""Weighted least squares with robust standard errors, and the lasso's choice of its terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import Lasso

from liftline.inference import Units
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.numerics.linear import MAX_LEVERAGE, LinearFit

_REDUNDANT = 1e-9


@stored("least_squares")
@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The coefficients of the design's `columns`. The other columns were redundant."""

    columns: Ints
    coefficients: Floats
    covariance: Floats
    degrees_of_freedom: int

    @classmethod
    def fit(cls, design: Floats, target: Floats, units: Units, leading: int) -> LeastSquares:
        """Of columns that repeat each other, the first `leading` are the ones kept."""
        columns, fit = LinearFit.without_repeats(design, target, units.weights, leading)
        influence, count = _influence(fit, units), units.count()
        covariance = influence.T @ influence * count / max(count - 1, 1)
        return cls(columns, fit.coefficients, covariance, max(count - 1, 1))

    def combine(self, loadings: Floats, among: Mask | slice = slice(None)) -> Floats:
        """The values and standard errors, (2, rows), of `loadings @ coefficients[among]`."""
        variances = np.einsum("ij,ij->i", loadings @ self.covariance[among][:, among], loadings)
        return np.stack([loadings @ self.coefficients[among], np.sqrt(variances.clip(0))])


def _influence(fit: LinearFit, units: Units) -> Floats:
    """How far leaving out each row, or cluster, would move the coefficients.

    For rows this is the exact jackknife (HC3). For a cluster, its leverage is taken along the
    direction in which it pulls. A lone coefficient needs no such correction.
    """
    root, leverage = np.sqrt(fit.weights), fit.leverage
    design, errors = fit.design * root[:, None], fit.errors * root
    # A row that has a term to itself is fitted exactly, which says nothing of its noise.
    errors = np.where(leverage > 1 - 1e-6, errors.std(), errors)
    influence = design @ fit.inverse * errors[:, None]
    if (clusters := units.clusters) is not None:
        membership = sparse.csr_array((np.ones(len(units)), (clusters, np.arange(len(units)))))
        influence = membership @ influence
        moved = np.einsum("ij,ij->i", design, influence[clusters])
        whole = membership @ (moved * errors)
        leverage = membership @ moved**2 / np.where(whole > 0, whole, np.inf)
    if design.shape[1] > 1:
        influence /= 1 - leverage.clip(0, MAX_LEVERAGE)[:, None]
    return influence


def lasso_choice(design: Floats, target: Floats, units: Units, leading: int) -> Mask:
    """The first `leading` columns, and those of the others that the lasso keeps.

    The penalty follows each column's noise (Belloni, Chen, Chernozhukov and Hansen, 2012), at a
    level that lets in half a useless column on average.
    """
    chosen = np.arange(design.shape[1]) < leading
    if chosen.all():
        return chosen
    root = np.sqrt(units.weights)
    design, target = design * root[:, None], target * root

    def unexplained(values: Floats, by: Mask) -> Floats:
        return values - design[:, by] @ np.linalg.lstsq(design[:, by], values)[0]

    others, outcome = unexplained(design[:, leading:], chosen), unexplained(target, chosen)
    penalty = -special.ndtri(0.25 / others.shape[1]) / np.sqrt(len(target))
    for _ in range(3):
        errors = unexplained(target, chosen)
        size = errors.std() + 1e-3 * target.std()
        noise = np.sqrt((errors / size) ** 2 @ others**2 / len(target))
        scaled = others / np.where(noise > _REDUNDANT * noise.max(), noise, np.inf)
        lasso = Lasso(penalty, fit_intercept=False, copy_X=False).fit(scaled, outcome / size)
        chosen[leading:] = lasso.coef_ != 0
    return chosen
