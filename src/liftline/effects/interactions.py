"""Whether two treatments together do more than the sum of what each does alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from liftline.effects.adjustment import AdjustedEffect, Method
from liftline.effects.finding import INTERNAL, Finding, check_roles, sample_of, with_outcomes
from liftline.effects.study import Study
from liftline.errors import LiftlineError
from liftline.inference import Estimate
from liftline.inference.labels import encode_arms
from liftline.names import Names, as_names


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Interaction(Finding):
    """`effects` holds each treatment alone, then both, against neither; `excess` is what both add
    beyond the sum of the two. `adjusted` has the checks of that comparison.

    For a yes/no outcome, `reri` is the excess over the rate under neither. Some people need both
    treatments (they share a sufficient cause) if `excess` is above zero and neither ever prevents
    the outcome, or if `needing_both`, a lower bound on their share, is above zero.
    """

    excess: Estimate
    reri: Estimate | None
    needing_both: Estimate | None
    adjusted: AdjustedEffect = field(metadata=INTERNAL)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n  beyond the sum of the two: {self.excess}"


def interaction(
    table: pd.DataFrame,
    *,
    treatments: Sequence[str],
    outcome: str,
    adjust: Names | None = None,
    controls: Sequence[Any] = (None, None),
    propensity: Any = None,
    weight: str | None = None,
    cluster: str | None = None,
    outcome_model: Any = None,
    propensity_model: Any = "auto",
    random_state: int = 0,
) -> Interaction:
    """The additive interaction of two treatments of two values each, by AIPW on their four
    combinations. `adjust` must hold the confounders of both."""
    names = as_names(treatments)
    if len(names) != 2 or isinstance(controls, str) or len(controls) != 2:
        raise LiftlineError(
            "An interaction needs two different `treatments`, and their `controls`."
        )
    check_roles(table, treatments=names, outcome=outcome, adjust=adjust)
    table, gaps = with_outcomes(table, outcome)
    labels = ["neither", *(f"{name} alone" for name in names), "both"]
    cell = np.zeros(len(table), np.intp)
    for bit, (name, control) in enumerate(zip(names, controls, strict=True)):
        arm, arms = encode_arms(table[name], control, len(table))
        if len(arms) > 2:
            raise LiftlineError(
                f"{name!r} has {len(arms)} values. Keep to its control and one offer."
            )
        cell += arm << bit
    if not (counts := np.bincount(cell, minlength=4)).all():
        raise LiftlineError(f"No row had {labels[counts.argmin()]}; all four cases are needed.")
    cells = pd.Series(pd.Categorical.from_codes(cell, labels), table.index)
    sample = sample_of(
        table, cells, outcome, adjust, weight, cluster, control=labels[0], propensity=propensity
    )
    study = Study(sample, outcome_model, propensity_model, seed=random_state)
    adjusted = AdjustedEffect.of(table, outcome, study, Method("aipw"))
    effects = {label: adjusted.effects[label] for label in labels[1:]}
    first, second, both = effects.values()
    excess, base = (
        both - first - second,
        sample.units.mean(study.scores.values[:, 0], adjusted.rows),
    )
    return Interaction(
        effects=effects,
        method="interaction",
        outcome=outcome,
        population=adjusted.population,
        adjusted_for=adjusted.adjusted_for,
        notes=adjusted.notes,
        excess=excess,
        reri=excess / base if sample.binary and base.value > 0 else None,
        needing_both=excess - base if sample.binary else None,
        adjusted=adjusted,
    ).announced(gaps)
