"""Double machine learning with effects that are linear in the features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Estimate, Sample
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models.dose import DoseSpline
from liftline.models.forest.centring import Centred
from liftline.models.intervals import IntervalModel, errors_to_cover
from liftline.models.least_squares import LeastSquares, lasso_choice
from liftline.names import as_names, find
from liftline.numerics.arrays import Floats, Ints

MAX_TERMS = 2_000
_MIN_ROWS_A_TERM = 3
_ROWS_A_BEND_TERM = 20


@stored("linear_basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """A constant, then these `columns` of the dense features less their training means."""

    columns: Ints
    means: Floats

    def of(self, features: Features) -> Floats:
        basis = np.ones((len(features), 1 + len(self.columns)), order="F")
        np.subtract(features.dense[:, self.columns], self.means, out=basis[:, 1:])
        return basis


@stored("linear_effects")
@dataclass(frozen=True, eq=False)
class LinearEffects:
    """Each coefficient is that of a row of `terms`: a column of the basis, and a treatment."""

    basis: Basis
    terms: Ints
    fit: LeastSquares

    def predict(self, features: Features) -> Floats:
        table = np.zeros((1 + len(self.basis.columns), self.terms[:, 1].max() + 1))
        table[tuple(self.terms.T)] = self.fit.coefficients
        return self.basis.of(features) @ table

    def predict_with_errors(self, features: Features) -> Floats:
        basis, (column, treatment) = self.basis.of(features), self.terms.T
        owns = [treatment == offer for offer in np.unique(treatment)]
        return np.stack([self.fit.combine(basis[:, column[own]], own) for own in owns], axis=-1)


@stored("linear_dml")
@dataclass(eq=False, repr=False, kw_only=True)
class LinearDML(IntervalModel):
    """Regresses the outcome's residual on the treatment's, times each feature.

    All features are adjusted for. `effect_features` names those that the effect may vary with:
    all by default, and `[]` for one constant effect. With `sparse`, the lasso picks among them on
    half of the rows, and the other half gives the coefficients. With `continuous`, the treatment
    is an amount: the effect is that of one more unit, and `dose_response` gives the whole curve.
    """

    effect_features: Sequence[str] | None = None
    sparse: bool = False
    continuous: bool = False

    def _own_cross_fit(self, sample: Sample) -> CrossFit:
        return Centred.instead_of(self._cross_fit(sample))

    def _fit(self, crossfit: CrossFit) -> Predictor:
        sample = crossfit.sample
        columns = _dense_columns(sample.features, self.effect_features)
        basis = Basis(columns, (sample.units.shares @ sample.features.dense)[columns])
        regression = _Regression(crossfit, basis, basis.of(sample.features), slice(None))
        treatments = crossfit.residuals.treatment
        terms = np.argwhere(np.ones((1 + len(columns), treatments.shape[1])))
        if self.sparse:
            terms, regression = regression.choose(terms, treatments)
        linear = regression.fit(terms, treatments)
        self.spline_ = None if sample.dose is None else DoseSpline.of(sample)
        self.curve_ = regression.fit_curve(linear.terms, self.spline_) if self.spline_ else None
        return linear

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """For each offer, its `average` effect, and what one more unit of a feature adds to it.

        A feature that is redundant, or that `sparse` left out, has no row.
        """
        linear, fit = self._linear, self._linear.fit
        dense_names = Features(np.empty(0), self.encoder_).dense_names
        names = ["average", *(dense_names[column] for column in linear.basis.columns)]
        rows = []
        for place in np.argsort(linear.terms[:, 1], kind="stable"):
            (column, offer), error = linear.terms[place], fit.covariance[place, place] ** 0.5
            estimate = Estimate(fit.coefficients[place], error, fit.degrees_of_freedom)
            rows.append(
                {"offer": self.offers_[offer], "term": names[column], **estimate.to_dict(level)}
                | {"std_error": error, "p_value": estimate.p_value}
            )
        return pd.DataFrame(rows).set_index(["offer", "term"])

    def dose_response(
        self,
        amounts: Any = None,
        *,
        baseline: float | None = None,
        X: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """What each amount adds to the outcome, compared with `baseline`: by default, the lowest.

        The curve is the average over the training rows, or over the rows of `X`.
        """
        self._require_fitted()
        if self.spline_ is None or self.curve_ is None:
            raise LiftlineError("A dose-response curve needs a model fitted with continuous=True.")
        spline, curve = self.spline_, self.curve_
        amounts = spline.grid if amounts is None else spline.checked(amounts)
        start = spline.knots[:1] if baseline is None else spline.checked(baseline)
        customer = np.eye(1, 1 + len(curve.basis.columns))[0]
        if X is not None:
            if not len(features := self._encode(X)):
                raise LiftlineError("`X` has no rows to average the curve over.")
            customer = curve.basis.of(features).mean(axis=0)
        steps = spline.shapes(amounts) - spline.shapes(start)
        value, error = curve.fit.combine(steps[:, curve.terms[:, 1]] * customer[curve.terms[:, 0]])
        reach = errors_to_cover(level, curve.fit.degrees_of_freedom) * error
        table = {"value": value, "low": value - reach, "high": value + reach, "std_error": error}
        return pd.DataFrame(table, pd.Index(amounts, name=self.offers_[0]))

    @property
    def _linear(self) -> LinearEffects:
        self._require_fitted()
        assert isinstance(self.effect_, LinearEffects)
        return self.effect_

    def _effects_errors_and_freedom(self, features: Features) -> tuple[Floats, Floats, Any]:
        effects, errors = self._linear.predict_with_errors(features)
        return effects, errors, self._linear.fit.degrees_of_freedom


@dataclass(frozen=True, eq=False)
class _Regression:
    """The last stage, on some `rows`. Its terms start with each treatment's constant."""

    crossfit: CrossFit
    basis: Basis
    values: Floats
    rows: Any

    def choose(self, terms: Ints, treatments: Floats) -> tuple[Ints, _Regression]:
        """The terms that half of the rows choose, and the regression on the other half."""
        sample = self.crossfit.sample
        half = sample.folds(2, self.crossfit.seed) == 0
        choosing, rest = (
            _Regression(self.crossfit, self.basis, self.values, rows) for rows in (half, ~half)
        )
        return terms[lasso_choice(*choosing._problem(terms, treatments))], rest

    def fit(self, terms: Ints, treatments: Floats) -> LinearEffects:
        limit = min(MAX_TERMS, max(self._count // _MIN_ROWS_A_TERM, treatments.shape[1]))
        if len(terms) > limit:
            raise LiftlineError(
                f"The effect has {len(terms):,} coefficients, and these rows can bear {limit:,}. "
                "Pass sparse=True, or name fewer `effect_features`."
            )
        fit = LeastSquares.fit(*self._problem(terms, treatments))
        if np.count_nonzero(terms[fit.columns, 0] == 0) < treatments.shape[1]:
            raise LiftlineError("Too few rows vary in their treatment to estimate its effect.")
        return LinearEffects(self.basis, terms[fit.columns], fit)

    def fit_curve(self, terms: Ints, spline: DoseSpline) -> LinearEffects:
        """Each bend is one more treatment. With rows to spare, it varies with the features too."""
        crossfit = self.crossfit
        assert crossfit.sample.dose is not None
        bends = [crossfit.unexplained(bend) for bend in spline.shapes(crossfit.sample.dose).T[1:]]
        treatments = np.column_stack([crossfit.residuals.treatment, *bends])
        every = np.array(
            [(column, shape) for column in terms[:, 0] for shape in range(1 + len(bends))]
        )
        if len(every) > min(MAX_TERMS, self._count // _ROWS_A_BEND_TERM):
            every = every[(every == 0).any(axis=1)]
        return self.fit(every, treatments)

    @property
    def _count(self) -> int:
        return int(np.count_nonzero(self.crossfit.sample.units.weights[self.rows]))

    def _problem(self, terms: Ints, treatments: Floats) -> tuple[Floats, Floats, Any, int]:
        design = self.values[self.rows][:, terms[:, 0]]
        design *= treatments[self.rows][:, terms[:, 1]]
        units = self.crossfit.sample.units.take(self.rows)
        return design, self.crossfit.residuals.outcome[self.rows], units, treatments.shape[1]


def _dense_columns(features: Features, names: Sequence[str] | None) -> Ints:
    """The dense columns that stand for the named features, without those that never vary."""
    encoder = features.encoder
    chosen = set(encoder.names)
    if names is not None:
        chosen = {find(name, encoder.names, "feature") for name in as_names(names)}
    wanted = [
        column.name in chosen for column in encoder.columns for _ in column.dense(np.empty(0))
    ]
    return np.flatnonzero(np.array(wanted, bool) & (np.ptp(features.dense, axis=0) > 0))
