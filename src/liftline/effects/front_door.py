"""The front door: an effect told from the mediators through which all of it passes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from liftline.effects.finding import Finding, check_roles, sample_of, with_outcomes
from liftline.effects.study import Study
from liftline.errors import LiftlineError
from liftline.inference import Nuisances, Scores
from liftline.names import Names, as_names
from liftline.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FrontDoorEffect(Finding):
    mediators: tuple[str, ...]


def front_door_effect(
    table: pd.DataFrame,
    *,
    treatment: str,
    outcome: str,
    mediator: Names,
    adjust: Names | None = None,
    control: Any = None,
    weight: str | None = None,
    cluster: str | None = None,
    outcome_model: Any = None,
    propensity_model: Any = "auto",
    random_state: int = 0,
) -> FrontDoorEffect:
    """Each offer's average effect, though something hidden drives both arm and outcome.

    It needs the whole effect to pass through `mediator`, and nothing outside `adjust` to confound
    the mediator with either. The estimator is that of Fulcher et al. (2020), cross-fitted.
    """
    if not (mediators := as_names(mediator)):
        raise LiftlineError("The front door needs a `mediator` column.")
    check_roles(table, treatment=treatment, outcome=outcome, mediator=mediators, adjust=adjust)
    table, gaps = with_outcomes(table, outcome)
    for name in table[mediators].columns[table[mediators].isna().any()]:
        raise LiftlineError(f"The mediator {name!r} has gaps. Fill those rows or remove them.")
    from liftline.inference.smooth import SplineThenBoosting  # LightGBM is slow to load

    # Predictions have so little noise that boosting on them would never stop early.
    brief = SplineThenBoosting(rounds=60, learning_rate=0.15)
    averaging = brief if outcome_model is None else outcome_model
    before, after = (
        Study(
            sample_of(table, table[treatment], outcome, features, weight, cluster, control=control),
            model,
            propensity_model,
            seed=random_state,
        )
        for features, model in (
            (adjust, averaging),
            ([*as_names(adjust), *mediators], outcome_model),
        )
    )
    if not (before.overlap.rows.all() and _overlaps(after)):
        raise LiftlineError(
            f"Some values of {mediators}, or of the features, occur in one arm only, so what they "
            "do cannot be told from who gets that arm. If the mediator is the use of an offer that "
            "only one arm had, use that arm as an instrument for it."
        )
    sample = before.sample
    # (rows, arm that sets the mediators, arm): each arm's outcome, averaged over the mediators.
    averaged = np.stack(
        [before.expected(each, sample.indicators) for each in after.nuisances.outcome.T], axis=2
    )
    means = [
        sample.units.mean(_outcomes_under(arm, before, after, averaged[:, arm]))
        for arm in range(len(sample.arms))
    ]
    return FrontDoorEffect(
        effects={
            offer: mean - means[0] for offer, mean in zip(sample.offers, means[1:], strict=True)
        },
        method="front_door",
        outcome=outcome,
        population="all rows",
        adjusted_for=tuple(as_names(adjust)),
        mediators=tuple(mediators),
    ).announced(gaps)


def _overlaps(study: Study) -> bool:
    try:
        return bool(study.overlap.rows.all())
    except LiftlineError:
        return False


def _outcomes_under(arm: int, before: Study, after: Study, averaged: Floats) -> Floats:
    """Scores whose mean is the outcome had everyone been in `arm`. `after` sees the mediators."""
    sample, chances = before.sample, before.overlap.propensity
    own, outcomes = (np.arange(len(sample)), sample.arm), after.nuisances.outcome
    # By Bayes' rule, these are in proportion to how likely the mediators are in each arm.
    likelihoods = after.overlap.propensity / chances
    reweighted = Nuisances(likelihoods / likelihoods[:, [arm]], outcomes)
    surprise = (Scores.of(sample, reweighted).values - outcomes)[own]
    mediated = replace(sample, outcome=(chances * outcomes).sum(axis=1))
    expected = (chances * averaged).sum(axis=1)
    nuisances = Nuisances(chances, np.broadcast_to(expected[:, None], chances.shape))
    return averaged[own] + surprise + Scores.of(mediated, nuisances).values[:, arm] - expected
