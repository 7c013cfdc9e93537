"""The steps of an analysis, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from liftline.analysis import checks
from liftline.analysis.checks import Check
from liftline.analysis.claims import flag_segments, judge_differences
from liftline.analysis.effects import (
    Effect,
    OutcomeFit,
    average_effects,
    direction,
    response_bounds,
)
from liftline.analysis.experiment import Experiment, Roles, header_of
from liftline.analysis.heterogeneity import Heterogeneity, heterogeneity
from liftline.analysis.result import Analysis
from liftline.analysis.segments import discovered_segments, named_segments
from liftline.data import Source
from liftline.errors import LiftlineError
from liftline.inference import Sample
from liftline.inference.balance import balance
from liftline.names import as_names
from liftline.numerics.arrays import Mask
from liftline.numerics.multiplicity import holm
from liftline.text import means_randomized, spelling


def analyze(
    table: pd.DataFrame | Source | str | Path,
    *,
    treatment: str,
    outcome: str | Sequence[str],
    control: Any = None,
    features: str | Sequence[str] = (),
    segments: str | Sequence[str] = (),
    split: Mapping[Any, float] | None = None,
    assignment: str = "randomized",
    propensity: Any = None,
    cluster: str | None = None,
    id: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    positive: Any = None,
    lower_is_better: bool = False,
    title: str | None = None,
    random_state: int = 0,
) -> Analysis:
    """Check a finished test, measure its effects, and find for whom they differ.

    An `outcome` is a column or a ratio, `spend/orders`; segments are sought for the first that
    is a column. `features` must be known before the treatment. Each of `segments` is a column or
    a rule, `age > 30 and channel = web`. `split` gives each arm's planned share. `propensity` is
    as the models take it, or names the column that holds the chance of the one offer.
    """
    if not means_randomized(assignment) and spelling(assignment) != "observational":
        raise LiftlineError(f"`assignment` is randomized or observational; got {assignment!r}.")
    if random_state < 0:
        raise LiftlineError(f"The seed is a whole number of at least 0; got {random_state}.")
    if hasattr(table, "to_pandas"):  # pyarrow and Polars
        table = table.to_pandas()
    table = table if isinstance(table, pd.DataFrame) else Source.of(table)
    stated = propensity is not None and not means_randomized(propensity)
    roles = Roles.of(
        header_of(table),
        treatment,
        *map(as_names, (outcome, features, segments)),
        cluster=cluster,
        id=id,
        weight=weight,
        time=time,
        propensity=propensity if stated and isinstance(propensity, str) else None,
    )
    if propensity is None and means_randomized(assignment):
        propensity = "randomized"
    if propensity is None and not roles.features:
        raise LiftlineError(
            "An observational comparison needs the `features` that drove the assignment, or the "
            "`propensity`. Without them it is only a difference between unlike groups."
        )
    experiment = Experiment.of(table, roles, control, propensity, positive)
    return _analyzed(experiment, split, stated, lower_is_better, title, random_state)


def _analyzed(
    experiment: Experiment,
    split: Mapping[Any, float] | None,
    stated: bool,
    lower_is_better: bool,
    title: str | None,
    seed: int,
) -> Analysis:
    roles, design = experiment.roles, experiment.design
    found = _design_checks(experiment, split, stated)
    uneven = [c.details["feature"] for c in found if (c.name, c.status) == ("balance", "failed")]
    fits, effects = _fitted(experiment, bool(uneven), seed)
    studied = next((name for name, columns in roles.metrics.items() if len(columns) == 1), None)
    fit = fits[studied or roles.outcomes[0]]
    if fit.overlap_note:
        found.append(Check("overlap", "doubtful", fit.overlap_note))
    propensity = fit.nuisances.propensity
    reweighted = bool(uneven) or design.propensity is None or propensity.std(axis=0).max() > 1e-9
    found += checks.simpson_reversals(experiment, effects) if reweighted else []
    found += [*checks.outliers(experiment, fits), checks.sensitivity(effects[: len(design.offers)])]
    offers = dict(enumerate(design.offers, 1)) if studied else {}
    named = list(dict.fromkeys([*roles.segments, *uneven]))
    overall: list[Heterogeneity] = []
    segments = []
    for code in offers if roles.features else ():
        overall += filter(None, [heterogeneity(fit, code, experiment.levels, seed)])
        segments += named_segments(experiment, fit, code, named)
        segments += discovered_segments(experiment, fit, code, named, seed)
    overall, segments = judge_differences(overall, segments)
    totals = {each.offer: direction(each.plain) for each in effects if each.outcome == studied}
    return Analysis(
        title=title or f"The effect of {roles.treatment} on {effects[0].outcome}",
        arms={arm: experiment.arm_name(arm) for arm in design.arms},
        rows=len(design),
        clustered_by=None if design.units.clusters is None else roles.cluster or roles.id,
        features=roles.features,
        studied=studied,
        lower_is_better=lower_is_better,
        checks=found,
        averages=effects,
        heterogeneity={each.offer: each for each in overall},
        tested_segments=flag_segments(segments, totals, lower_is_better),
        bounds={
            offer: response_bounds(fit, code) for code, offer in offers.items() if fit.sample.binary
        },
        balance=balance(fit.sample, propensity) if roles.features else None,
        overlap=(propensity, fit.sample.arm) if reweighted else None,
    )


def _design_checks(
    experiment: Experiment, split: Mapping[Any, float] | None, stated: bool
) -> list[Check]:
    if experiment.design.propensity is None:
        finding = (
            "The arms were not drawn at random. The effects are right only if the features hold "
            "everything that drove both the assignment and the outcome."
        )
        found = [Check("assignment", "doubtful", finding)]
    else:
        found = [checks.sample_ratio(experiment, split, stated)]
        found += [checks.feature_balance(experiment)] if experiment.levels else []
    found += checks.empty_features(experiment)
    return [*found, checks.two_arms(experiment), *checks.missing_outcomes(experiment)]


def _fitted(
    experiment: Experiment, uneven: bool, seed: int
) -> tuple[dict[str, OutcomeFit], list[Effect]]:
    """Each outcome column's fit, and the average effects."""
    fits: dict[tuple[str, bytes], OutcomeFit] = {}
    by_column, effects = {}, []
    for name, columns in experiment.roles.metrics.items():
        present = experiment.present(columns)
        keys = [(column, present.tobytes()) for column in columns]
        for column, key in zip(columns, keys, strict=True):
            if key not in fits:
                sample = experiment.sample(column, present)
                fits[key] = (_fit_uneven if uneven else OutcomeFit.of)(sample, present, seed)
            if column == name or column not in by_column:
                by_column[column] = fits[key]
        effects += average_effects(name, [fits[key] for key in keys])
    adjusted = holm([effect.estimate.p_value for effect in effects])
    paired = zip(effects, adjusted, strict=True)
    return by_column, [replace(effect, adjusted_p_value=p_value) for effect, p_value in paired]


def _fit_uneven(sample: Sample, present: Mask, seed: int) -> OutcomeFit:
    """The planned chances did not hold, so they are estimated."""
    try:
        return OutcomeFit.of(replace(sample, propensity=None), present, seed)
    except LiftlineError as error:
        raise LiftlineError(
            f"{error} If groups such as stores were assigned whole, name their column as the "
            "`cluster`. If that feature was measured after the treatment, remove it."
        ) from error
