"""Effects of a treatment that people chose, told from something random that nudged them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from liftline.effects.anderson_rubin import RatioEstimate, Stages
from liftline.effects.finding import INTERNAL, Finding, check_roles, sample_of, with_outcomes
from liftline.effects.linear import linear_fit
from liftline.effects.study import Study
from liftline.errors import LiftlineError
from liftline.inference import Estimate, Nuisances, Sample, Scores
from liftline.inference.encoding import Features
from liftline.inference.labels import as_column, as_numbers, encode_arms
from liftline.names import Names, as_names, find
from liftline.numerics.arrays import Floats
from liftline.numerics.categories import label_codes
from liftline.numerics.linear import LinearFit, design_of
from liftline.text import spelling

MAX_INSTRUMENTS = 50
_WEAK = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InstrumentedEffect(Finding):
    """`first_stage` and `reduced_form` hold each instrument's effect on the treatment and on the
    outcome. `strength` is the first stage's F. With several instruments, `agreement_p_value` is
    small if they point to different effects."""

    first_stage: dict[str, Estimate]
    reduced_form: dict[str, Estimate]
    strength: float
    agreement_p_value: float | None
    stages: Stages = field(metadata=INTERNAL)

    def confidence_set(self, level: float = 0.95) -> list[tuple[float, float]]:
        """Anderson and Rubin's set, which for a weak instrument may be two rays or everything."""
        return self.stages.confidence_set(level)


def instrumented_effect(
    table: pd.DataFrame,
    *,
    treatment: str,
    outcome: str,
    instrument: Names,
    adjust: Names | None = None,
    control: Any = None,
    method: str | None = None,
    propensity: Any = None,
    weight: str | None = None,
    cluster: str | None = None,
    outcome_model: Any = None,
    propensity_model: Any = "auto",
    random_state: int = 0,
) -> InstrumentedEffect:
    """The effect for those whose treatment the instrument changed. The treatment is one offer
    against `control`, or an amount, whose effect is that of one more unit.

    `method` is "late", which is doubly robust and the default when the treatment and its one
    instrument have two values each, or "2sls". `propensity` is the instrument's.
    """
    names = as_names(instrument)
    check_roles(table, treatment=treatment, outcome=outcome, instrument=names, adjust=adjust)
    table, gaps = with_outcomes(table, outcome)
    offer, taken = _taken(table[treatment], control)
    labels = [label_codes(as_column(table[name], f"instrument {name!r}"))[1] for name in names]
    paired = [len(each) for each in labels] == [2]
    method = find(
        method or ("late" if paired and np.isin(taken, (0, 1)).all() else "2sls"),
        ("late", "2sls"),
        "method",
    )
    roles = outcome, adjust, weight, cluster
    sample = sample_of(table, pd.Series(taken, table.index), *roles, continuous=True)
    notes, population = [], f"the rows whose {treatment} depends on {' or '.join(names)}"
    if method == "2sls":
        if propensity is not None:
            raise LiftlineError("2sls uses no propensity. Leave it out, or choose late.")
        names, stages, ratio = _two_stage(sample, taken, table[names])
    elif paired:
        lower = _untouched(table[names[0]], labels[0], taken)
        sample = sample_of(table, table[names[0]], *roles, control=lower, propensity=propensity)
        study = Study(sample, outcome_model, propensity_model, None, random_state)
        stages = _doubly_robust(study, taken)
        ratio, notes = _ratio(*stages.reduced, *stages.first), [study.overlap.note]
        if not study.overlap.rows.all():
            population += f", among the {study.overlap.rows.sum():,} that could have had either"
    else:
        raise LiftlineError("late needs one instrument that has two values. Choose 2sls.")
    agreement = stages.disagreement(ratio.value)
    return InstrumentedEffect(
        effects={offer: RatioEstimate(**vars(ratio), stages=stages)},
        method=method,
        outcome=outcome,
        population=population,
        adjusted_for=tuple(as_names(adjust)),
        notes=tuple(filter(None, [*notes, *_doubts(stages.strength, agreement)])),
        first_stage=dict(zip(names, stages.first, strict=True)),
        reduced_form=dict(zip(names, stages.reduced, strict=True)),
        strength=stages.strength,
        agreement_p_value=agreement,
        stages=stages,
    ).announced(gaps)


def _taken(values: pd.Series, control: Any) -> tuple[Any, Floats]:
    """The name of the effect, and the treatment as 0/1 or as an amount."""
    if control is None and len(label_codes(values)[1]) > 2:
        amounts = pd.to_numeric(values, errors="coerce")
        if amounts.count() == values.count():
            return values.name, as_numbers(amounts, "treatment")
    arm, arms = encode_arms(values, control, len(values))
    if len(arms) > 2:
        raise LiftlineError(
            f"An instrument tells the effect of one offer or one amount, and {values.name!r} has "
            f"{len(arms) - 1} offers. Join them into one, or leave out `control` for an amount."
        )
    return arms[1], arm.astype(float)


def _untouched(values: pd.Series, labels: pd.Index, taken: Floats) -> Any:
    """The instrument's own control. The effect is the same either way; the stages change sign."""
    if {spelling(label) for label in labels} in ({"0", "1"}, {"false", "true"}):
        return None
    codes = label_codes(values)[0]
    return labels[np.argmin(np.bincount(codes, taken) / np.bincount(codes))]


def _doubly_robust(study: Study, taken: Floats) -> Stages:
    sample = study.sample
    nuisances = Nuisances(study.overlap.propensity, study.expected(taken, sample.indicators))
    first = Scores.of(replace(sample, outcome=taken), nuisances).average_effects(study.overlap.rows)
    return Stages([*study.average_effects().values()], [*first.values()])


def _two_stage(
    sample: Sample, taken: Floats, instruments: pd.DataFrame
) -> tuple[list[str], Stages, Estimate]:
    encoded, units = Features.learn(instruments), sample.units
    if not 0 < len(encoded.dense_names) <= MAX_INSTRUMENTS:
        raise LiftlineError(
            f"Give from 1 to {MAX_INSTRUMENTS} instruments that vary, counting categories."
        )
    features = design_of(sample.features.dense)
    left = np.column_stack(
        [each - linear_fit(features, each, units.weights).fitted for each in encoded.dense.T]
    )
    spread = np.where(np.ptp(encoded.dense, axis=0) > 0, encoded.dense.std(axis=0), np.inf)
    if np.linalg.svdvals(left / spread).min() < 1e-5 * len(left) ** 0.5:
        raise LiftlineError(
            f"An instrument among {list(instruments)} is constant, or follows from the features "
            "and the other instruments. Leave it out, or adjust for less."
        )
    design = np.hstack([left / spread, features])
    fits = [linear_fit(design, target, units.weights) for target in (sample.outcome, taken)]
    picks = np.eye(len(spread), design.shape[1]) / spread[:, None]

    def combined(fit: LinearFit, gradient: Floats) -> Estimate:
        return units.estimate(float(gradient @ fit.coefficients), fit.influence(gradient))

    stages = Stages(*([combined(fit, pick) for pick in picks] for fit in fits))
    predicted = left @ [each.value for each in stages.first]
    gradient = (units.shares * predicted) @ left @ picks
    return encoded.dense_names, stages, _ratio(*(combined(fit, gradient) for fit in fits))


def _ratio(reduced: Estimate, first: Estimate) -> Estimate:
    if first.value == 0:
        raise LiftlineError("The instrument does not change the treatment at all. Choose another.")
    return reduced / first


def _doubts(strength: float, agreement: float | None) -> list[str]:
    doubts = []
    if strength < _WEAK:
        doubts.append(
            f"The instrument is weak (first-stage F = {strength:.2g}). The interval allows for "
            "that; the estimate itself is unreliable."
        )
    if agreement is not None and agreement < 0.01:
        doubts.append(
            f"The instruments point to different effects (p = {agreement:.2g}): one may reach the "
            "outcome by another route, or they move different people."
        )
    return doubts
