"""How strong a hidden confounder would have to be (Chernozhukov, Cinelli, Newey, Sharma and
Syrgkanis, 2022), beside how strong the observed features are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from liftline.effects.estimands import Target
from liftline.effects.study import Study
from liftline.errors import LiftlineError, suggestion
from liftline.inference import Estimate, Sample
from liftline.inference.encoding import Encoder, Features
from liftline.names import Names, as_names
from liftline.numerics.arrays import Floats
from liftline.numerics.linear import design_of

BENCHMARKED = 3


def robustness_value(ratio: float) -> float:
    """The strength, alike in outcome and assignment, at which bias is `ratio` times its scale."""
    return 0.0 if ratio <= 0 else float(2 / (1 + np.sqrt(1 + 4 / ratio**2)))


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """For one offer. A confounder's strengths are shares from 0 to 1: of the outcome's
    unexplained variance that it explains, and of the true weights' mean square that it adds.

    `strengths` has those two, `outcome_share` and `assignment_share`, for observed features.
    """

    effect: Estimate
    scale: float
    strengths: pd.DataFrame

    @property
    def robustness_value(self) -> float:
        """The strength, in both, that could bring the estimate to zero."""
        return robustness_value(abs(self.effect.value) / self.scale)

    @property
    def interval_robustness_value(self) -> float:
        """The strength, in both, that could bring the near end of the 95% interval to zero."""
        low, high = self.effect.interval()
        return robustness_value(max(low, -high) / self.scale)

    def bias(self, outcome_share: float, assignment_share: float) -> float:
        """The most that a confounder of these strengths could move the estimate."""
        if not (0 <= outcome_share <= 1 and 0 <= assignment_share <= 1):
            raise LiftlineError("A confounder's strengths are shares between 0 and 1.")
        if assignment_share == 1:
            return np.inf if outcome_share else 0.0
        return self.scale * float(
            np.sqrt(outcome_share * assignment_share / (1 - assignment_share))
        )

    @property
    def benchmarks(self) -> pd.DataFrame:
        """Each feature's strengths, the `bias` from a hidden confounder as strong, and whether
        the interval, widened by that, still `excludes_zero`."""
        bias = np.array([self.bias(*shares) for shares in self.strengths.to_numpy()])
        low, high = self.effect.interval()
        return self.strengths.assign(bias=bias, excludes_zero=bias < max(low, -high))


def sensitivities(
    study: Study, effects: dict[Any, Estimate], benchmark: Names | None
) -> dict[Any, Sensitivity]:
    # Variances are known well enough from part of a large table, and each benchmark is a refit.
    study = study.thinned()
    if not study.overlap.rows.all():
        study = replace(study.take(np.flatnonzero(study.overlap.rows)), trim=None)
    features = study.sample.features
    names = _likely_confounders(study.sample) if benchmark is None else as_names(benchmark)
    for name in set(names) - set(features.encoder.names):
        hint = suggestion(name, features.encoder.names)
        raise LiftlineError(f"{name!r} was not adjusted for, so it is no benchmark. {hint}")
    noise, weight = _variances(study)
    strengths = np.zeros((len(effects), len(names), 2))
    for place, name in enumerate(names):
        others = _columns(features, {*features.encoder.names} - {name})
        without = replace(study, sample=replace(study.sample, features=others), trim=None)
        strengths[:, place] = _gains(study, without) / np.column_stack([noise, np.ones(len(noise))])
    index, columns = pd.Index(names, name="feature"), ["outcome_share", "assignment_share"]
    return {
        offer: Sensitivity(effect, float(scale), pd.DataFrame(shares.clip(0, 1), index, columns))
        for (offer, effect), scale, shares in zip(
            effects.items(), np.sqrt(noise * weight), strengths, strict=True
        )
    }


def _predicted(study: Study) -> Floats:
    return study.nuisances.outcome[np.arange(len(study.sample)), study.sample.arm]


def _reweighted(target: Target) -> list[int]:
    """The arms that stand in for the population. Its own arm is seen, so it carries no bias."""
    return [arm for arm in (0, target.offer) if arm != target.arm]


def _compared(target: Target) -> Floats:
    """Each row's share, if its arm is reweighted."""
    return target.sample.units.shares * np.isin(target.sample.arm, _reweighted(target))


def _variances(study: Study) -> tuple[Floats, Floats]:
    """For each offer: the squared errors and the squared weights, summed over `_compared`."""
    shares, errors = study.sample.units.shares, study.sample.outcome - _predicted(study)
    noise, weight = [], []
    for target in study.targets:
        squares = _compared(target) @ target.weights**2
        inverses = (1 / target.propensity[:, _reweighted(target)]).sum(axis=1)
        # Errors in the propensity cancel in this form, to first order.
        debiased = 2 * shares @ (target.members * target.tilt * inverses) - squares
        weight.append((debiased if debiased > 0 else squares) / (shares @ target.members) ** 2)
        noise.append(_compared(target) @ errors**2)
    return np.maximum(noise, 1e-12 * study.sample.outcome.var()), np.array(weight)


def _gains(study: Study, without: Study) -> Floats:
    """(offers, 2): the mean square by which a feature moves the predicted outcome, and the
    weights relative to their own. Noise in refitting adds to both, which errs on the safe side:
    a difference of two fits' errors would often make a real confounder look harmless."""
    moved, gains = (_predicted(study) - _predicted(without)) ** 2, []
    for full, short in zip(study.targets, without.targets, strict=True):
        shares = _compared(full)
        weights, short_weights = (each.weights / (shares @ each.weights) for each in (full, short))
        shift = shares @ (weights - short_weights) ** 2 / (shares @ short_weights**2)
        gains.append([shares @ moved, shift])
    return np.array(gains)


def _columns(features: Features, names: set[str]) -> Features:
    places = [place for place, name in enumerate(features.encoder.names) if name in names]
    encoder = Encoder(tuple(features.encoder.columns[place] for place in places))
    return Features(features.matrix[:, places], encoder)


def _likely_confounders(sample: Sample) -> list[str]:
    """The features that, each alone, explain most of both the arm and the outcome within arms."""
    arms = sample.indicators - sample.indicators.mean(axis=0)
    means = np.bincount(sample.arm, sample.outcome) / np.bincount(sample.arm)
    outcome = sample.outcome - means[sample.arm]

    def strength(name: str) -> float:
        design = design_of(_columns(sample.features, {name}).dense)
        return float(((design.T @ arms) ** 2).sum() * ((outcome @ design) ** 2).sum())

    return sorted(sample.features.encoder.names, key=strength, reverse=True)[:BENCHMARKED]
