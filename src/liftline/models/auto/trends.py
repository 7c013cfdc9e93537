"""Many small causes: an effect that is linear in every feature, with learned shrinkage."""

from __future__ import annotations

import numpy as np

from liftline.models.auto.candidate import Candidate
from liftline.models.auto.columns import PLACES, Terms, normal_equations
from liftline.models.auto.stacking import Judge
from liftline.models.auto.surface import Surface
from liftline.models.auto.terms import SparseTerms
from liftline.numerics.arrays import Floats, Ints

_MAX_COLUMNS = 600
_MIN_LEVELS_FOR_OWN_GROUP = 5


def try_trends(terms: SparseTerms, judge: Judge, weights: Floats) -> Candidate:
    """Ridge regression on the R-loss. Numbers share one penalty, and each large category has its
    own. Offers share coefficients, and depart from them under further penalties."""
    offers, shapes = len(terms.sample.offers), terms.shapes
    chosen = shapes.plain[:_MAX_COLUMNS]
    column = shapes.column[shapes.feature[chosen]]
    group = np.where(np.bincount(column)[column] >= _MIN_LEVELS_FOR_OWN_GROUP, column + 1, 0)
    loadings = np.ones((1, offers))
    if offers > 1 and len(chosen) * (offers + 1) <= _MAX_COLUMNS:
        loadings = np.vstack([loadings, np.eye(offers)])
    kind = np.repeat(np.arange(len(loadings)), len(chosen) + 1)
    # Each kind starts with an intercept, whose group is -1.
    products = np.full((len(kind), PLACES), -1)
    products[:, 0] = np.tile(np.append(-1, chosen), len(loadings))
    groups = np.tile(np.append(-1, group), len(loadings))
    groups = np.where(groups < 0, -1, 2 * groups + (kind > 0))
    unit = np.sqrt(np.average(judge.constant_errors**2, weights=weights)) or 1.0
    carrier = (loadings @ judge.residuals.treatment.T * np.sqrt(weights)).astype(np.float32)
    target = (judge.constant_errors / unit * np.sqrt(weights)).astype(np.float32)
    columns = Terms(products, kind, np.ones(len(kind)), np.ones(len(kind)))
    folds = [np.flatnonzero(terms.fold == fold) for fold in range(terms.fold.max() + 1)]
    grams = [
        normal_equations(terms.table.take(rows), columns, carrier.take(rows, axis=1), target[rows])
        for rows in folds
    ]

    def surface(gram: Floats) -> Surface:
        coefficients = _shrunk(gram, groups)[:, None] * loadings[kind] * unit
        return Surface.of(shapes, products, coefficients, "identity")

    held_out, total = np.empty((len(target), offers)), np.sum(grams, axis=0)
    for rows, gram in zip(folds, grams, strict=True):
        held_out[rows] = surface(total - gram).predict(terms.features.take(rows))
    return Candidate(held_out, lambda: surface(total))


def _shrunk(gram: Floats, groups: Ints) -> Floats:
    """Coefficients under the penalties that the data make likeliest (MacKay, 1992)."""
    products, matches = gram[:-1, :-1], gram[-1, :-1]
    floor = 1e-5 * products.diagonal().max() + 1e-9
    groups = np.unique(groups, return_inverse=True)[1]
    penalty = np.full(len(groups), 100.0)
    for _ in range(12):
        penalty = np.where(groups == 0, 0, penalty) + floor
        covariance = np.linalg.inv(products + np.diag(penalty))
        coefficients = covariance @ matches
        determined = np.bincount(groups, (1 - penalty * covariance.diagonal()).clip(0))
        penalty = ((determined + 1e-6) / (np.bincount(groups, coefficients**2) + 1e-12))[groups]
    return coefficients
