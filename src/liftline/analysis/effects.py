"""What happened on average: each outcome and offer, plain and adjusted by the features."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Estimate, Nuisances, Sample, Scores
from liftline.numerics.arrays import Ints, Mask

_POWER = 0.8


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    """One outcome column on the rows where it is known and the arms overlap.

    `rows` are their places in the table. `linear` adjusts as CUPED does; `scores` is the result.
    """

    sample: Sample
    rows: Ints
    nuisances: Nuisances
    scores: Scores
    linear: Scores
    overlap_note: str | None

    @classmethod
    def of(cls, sample: Sample, present: Mask, seed: int) -> OutcomeFit:
        crossfit = CrossFit(sample, seed=seed, measuring=True)
        linear = blended = crossfit.nuisances
        if sample.features.matrix.shape[1]:
            model = make_pipeline(StandardScaler(), Ridge())
            fitted = crossfit.out_of_fold(model, sample.outcome, sample.indicators)
            linear = replace(linear, outcome=fitted)
            blended = _blend(sample, [linear, crossfit.nuisances])
        rows, kept = np.flatnonzero(present), crossfit.overlap.rows
        if not kept.all():
            sample, rows = sample.take(kept), rows[kept]
            linear, blended = linear.take(kept), blended.take(kept)
        scores = Scores.of(sample, blended), Scores.of(sample, linear)
        return cls(sample, rows, blended, *scores, crossfit.overlap.note)

    def means(self, method: str) -> list[Estimate]:
        """Each arm's mean outcome."""
        sample = self.sample
        if method == "plain":
            return [sample.units.mean(sample.outcome, among) for among in sample.indicators.T]
        scores = self.linear if method == "cuped" else self.scores
        return [sample.units.mean(values) for values in scores.values.T]


def _blend(sample: Sample, guesses: list[Nuisances]) -> Nuisances:
    """The mix of out-of-fold guesses that predicts best. Useless features get no weight."""
    propensity, own = guesses[0].propensity, (np.arange(len(sample)), sample.arm)
    flat = Nuisances.by_stratum(sample, propensity, np.zeros(len(sample), np.intp)).outcome
    shifts = np.stack([guess.outcome - flat for guess in guesses], axis=-1)
    emphasis = np.sqrt(sample.units.weights / propensity[own]) / sample.outcome.std()
    left = (sample.outcome - flat[own]) * emphasis
    weights = optimize.nnls(shifts[own] * emphasis[:, None], left)[0]
    return Nuisances(propensity, flat + shifts @ (weights / max(weights.sum(), 1)))


@dataclass(frozen=True)
class Effect:
    """`estimate` is the result; `plain` and `cuped` show what adjusting did.

    `relative` is None unless the control mean is clearly above zero.
    """

    outcome: str
    offer: Any
    rows: int
    control_mean: float
    estimate: Estimate
    relative: Estimate | None
    plain: Estimate
    cuped: Estimate
    adjusted_p_value: float = 1.0

    @property
    def detectable(self) -> float:
        """The smallest true effect that a test like this one finds four times in five."""
        margin = self.estimate.interval()[1] - self.estimate.value
        extra = special.stdtrit(self.estimate.degrees_of_freedom, _POWER)
        return float(margin + extra * self.estimate.std_error)

    def variance_saved(self, adjusted: Estimate) -> float:
        return 1 - (adjusted.std_error / self.plain.std_error) ** 2 if self.plain.std_error else 0.0

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.estimate.to_dict(),
            "std_error": self.estimate.std_error,
            "p_value": self.estimate.p_value,
            "adjusted_p_value": self.adjusted_p_value,
            "rows": self.rows,
            "control_mean": self.control_mean,
            "relative": self.relative and self.relative.to_dict(),
            "plain": self.plain.to_dict(),
            "cuped": self.cuped.to_dict() | {"variance_saved": self.variance_saved(self.cuped)},
            "variance_saved": self.variance_saved(self.estimate),
            "detectable": self.detectable,
        }


def average_effects(name: str, fits: list[OutcomeFit]) -> list[Effect]:
    """Each offer's effect on one column's mean, or on the ratio of two columns' means."""
    if not np.array_equal(fits[0].rows, fits[-1].rows):
        raise LiftlineError(f"The arms overlap too little to measure the ratio {name!r}.")
    plain, cuped, best = (_means(name, fits, method) for method in ("plain", "cuped", "best"))
    effects = []
    for code, offer in enumerate(fits[0].sample.offers, 1):
        difference, effect = plain[code] - plain[0], best[code] - best[0]
        # The smaller arm limits what is known of the noise, however large the other is.
        freedom = difference.degrees_of_freedom
        relative = summary(effect / best[0], freedom) if best[0].interval()[0] > 0 else None
        effects.append(
            Effect(
                name,
                offer,
                len(fits[0].rows),
                best[0].value,
                summary(effect, freedom),
                relative,
                summary(difference),
                summary(cuped[code] - cuped[0], freedom),
            )
        )
    return effects


def _means(name: str, fits: list[OutcomeFit], method: str) -> list[Estimate]:
    tops, *bottoms = (fit.means(method) for fit in fits)
    if not bottoms:
        return tops
    if any(bottom.value <= 0 for bottom in bottoms[0]):
        raise LiftlineError(f"The ratio {name!r} needs a denominator above zero in every arm.")
    return [top / bottom for top, bottom in zip(tops, bottoms[0], strict=True)]


def summary(estimate: Estimate, freedom: float = np.inf) -> Estimate:
    """An estimate without its per-row parts, and with at most these degrees of freedom."""
    return Estimate(estimate.value, estimate.std_error, min(estimate.degrees_of_freedom, freedom))


def direction(estimate: Estimate) -> int:
    """The sign, or 0 if the interval includes zero."""
    low, high = estimate.interval()
    return (low > 0) - (high < 0)


def response_bounds(fit: OutcomeFit, code: int) -> dict[str, dict[str, float]]:
    """Frechet's bounds on who has the outcome only with the offer, and only without it.

    Out-of-fold predictions pick the tighter bound for each row, so a poor model loosens them
    but cannot break them. They are widened by their sampling error.
    """

    def only_under(arm: int, other: int) -> dict[str, float]:
        scores, expected = fit.scores.values, fit.nuisances.outcome
        gain, has, lacks = scores[:, arm] - scores[:, other], scores[:, arm], 1 - scores[:, other]
        floors = gain, gain * (expected[:, arm] > expected[:, other])
        ceilings = has, lacks, np.where(expected[:, arm] < 1 - expected[:, other], has, lacks)
        least = max(0.0, *(fit.scores.units.mean(each).interval()[0] for each in floors))
        most = min(1.0, *(fit.scores.units.mean(each).interval()[1] for each in ceilings))
        return {"least": least, "most": max(most, least)}

    return {"gained": only_under(code, 0), "lost": only_under(0, code)}
