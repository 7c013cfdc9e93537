"""Difference in differences, one cohort and period at a time (Callaway and Sant'Anna, 2021)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from liftline.effects.estimands import overlap_for
from liftline.effects.finding import Finding, check_roles, column
from liftline.effects.linear import linear_fit
from liftline.effects.panel import Panel, treated_units
from liftline.effects.study import Parametric
from liftline.effects.uncertainty import by_sides, correlation, parts
from liftline.errors import LiftlineError
from liftline.inference import Estimate, Sample, Units
from liftline.inference.encoding import Features
from liftline.names import Names, as_names, find
from liftline.numerics.arrays import Floats, Mask

_DRAWS = 5_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DifferenceInDifferences(Finding):
    """The effect is the mean, over treated units, of their effect in the periods since they began.

    `event_study` has the effect by periods since the start, with `effect_low` and `effect_high`
    for each alone and `band_low` and `band_high` for all at once; `by_event_time` is its mean from
    0 on. Before 0, each row is one period's change against the controls', and should be zero:
    `pre_trend_p_value` tests that.
    """

    event_study: pd.DataFrame
    by_event_time: Estimate
    cohorts: pd.DataFrame
    cells: pd.DataFrame
    pre_trend_p_value: float | None


def difference_in_differences(
    table: pd.DataFrame,
    *,
    unit: str,
    time: str,
    outcome: str,
    treatment: str | None = None,
    start: str | None = None,
    control: Any = None,
    adjust: Names | None = None,
    comparison: str | None = None,
    baseline: str | None = None,
    anticipation: int = 0,
    weight: str | None = None,
    cluster: str | None = None,
) -> DifferenceInDifferences:
    """The effect on treated units, if they would otherwise have moved as the controls did.

    `comparison` is "never" treated units, the default if there are any, or "not_yet" treated too.
    `baseline` is the "mean" of the earlier periods, the default if all units start together, or
    the "last" of them. `adjust`, `weight` and `cluster` are read from each unit's first row.
    """
    panel = Panel.of(table, unit, time, outcome, treatment, start, control)
    check_roles(table, adjust=adjust, treatment=treatment, start=start)
    if anticipation < 0:
        raise LiftlineError("`anticipation` is a number of periods, 0 or more.")
    late = (panel.start > anticipation) & ~panel.never
    comparison = comparison or ("never" if panel.never.any() else "not_yet")
    together = len(set(panel.start[late])) == 1 and not np.isnan(panel.outcomes).any()
    design = _Design(
        panel,
        _unit_sample(table.iloc[panel.first_rows], adjust, weight, cluster),
        find(comparison, ("never", "not_yet"), "comparison"),
        find(baseline or ("mean" if together else "last"), ("last", "mean"), "baseline"),
        anticipation,
    )
    by_event, by_cohort, cells = _gathered(design, late)
    if not by_cohort:
        raise LiftlineError(
            "No period has both a treated unit, seen before it began, and an untreated one to "
            "compare it with. Add units that were never treated, or earlier periods."
        )
    events = dict(sorted(by_event.items()))
    since = _plain_mean([each for event, each in events.items() if event >= 0])
    overall = _mean_over_units(list(by_cohort.values()))
    event_study, pre_trend = _event_study(
        {event: each.final() for event, each in events.items()}, anticipation
    )
    cohorts = [
        {
            "cohort": panel.periods[cohort],
            "units": each.treated.sum(),
            **each.final().columns("effect"),
        }
        for cohort, each in by_cohort.items()
    ]
    return DifferenceInDifferences(
        effects={panel.offer: overall.final()},
        method="did",
        outcome=outcome,
        population=treated_units(overall.treated.sum()),
        adjusted_for=tuple(as_names(adjust)),
        notes=tuple(_notes(panel, overall.treated, pre_trend)),
        event_study=event_study,
        by_event_time=since.final(),
        cohorts=pd.DataFrame(cohorts).set_index("cohort"),
        cells=pd.DataFrame(cells).set_index(["cohort", "period"]),
        pre_trend_p_value=pre_trend,
    ).announced()


@dataclass(frozen=True, eq=False)
class _Gap:
    """An estimate, with the units that entered it on each side."""

    estimate: Estimate
    treated: Mask
    controls: Mask

    def final(self) -> Estimate:
        return by_sides(self.estimate, self.treated, self.controls & ~self.treated)


@dataclass(frozen=True, eq=False)
class _Design:
    """`sample` has a row for each unit; its arms and outcomes are filled in cell by cell."""

    panel: Panel
    sample: Sample
    comparison: str
    baseline: str
    anticipation: int

    def gaps(self, cohort: int) -> Iterator[tuple[int, _Gap]]:
        """Each period's change since the baseline, in the cohort less in the controls."""
        panel, outcomes, clean = self.panel, self.panel.outcomes, cohort - self.anticipation
        before = (
            outcomes[:, :clean].mean(axis=1) if self.baseline == "mean" else outcomes[:, clean - 1]
        )
        model, modelled = None, np.zeros(len(outcomes), bool)
        for period in range(1, len(panel.periods)):
            change = outcomes[:, period] - (before if period >= clean else outcomes[:, period - 1])
            known = ~np.isnan(change) & (self.sample.units.weights > 0)
            later = (panel.start > period + self.anticipation) & (self.comparison == "not_yet")
            treated = (panel.start == cohort) & known
            controls = (panel.never | later) & (panel.start != cohort) & known
            if not (treated.any() and controls.any()):
                continue
            if model is None or (modelled != (treated | controls)).any():
                modelled = treated | controls
                model = self._model(cohort, modelled)
            value, own_influence = _doubly_robust(model, change[modelled])
            influence = np.zeros(len(change))
            influence[modelled] = own_influence
            estimate = self.sample.units.estimate(value, influence, modelled)
            yield period, _Gap(estimate, treated, controls)

    def _model(self, cohort: int, rows: Mask) -> Parametric:
        arm = (self.panel.start[rows] == cohort).astype(np.intp)
        model = Parametric(replace(self.sample.take(rows), arm=arm), "att")
        if (
            model.design.shape[1] > 1
            and not overlap_for(model.sample, model.chances, "att").rows.all()
        ):
            raise LiftlineError(
                f"Some units that began in {self.panel.periods[cohort]} have no controls like "
                "them. Adjust for less, or remove those units."
            )
        return model


def _doubly_robust(model: Parametric, change: Floats) -> tuple[float, Floats]:
    """Sant'Anna and Zhao (2020), with the influence of fitting both models."""
    sample, treated = model.sample, model.sample.arm == 1
    plain = model.design.shape[1] == 1
    shares = (
        model.shares(treated),
        model.shares(~treated * (1 if plain else model.targets[0].weights)),
    )
    fit = None if plain else linear_fit(model.design, change, sample.units.weights * ~treated)
    left = change if fit is None else change - fit.fitted
    value = float((shares[0] - shares[1]) @ left)
    influence: Floats = shares[0] * (left - shares[0] @ left) - shares[1] * (
        left - shares[1] @ left
    )
    if fit is None:
        return value, influence
    influence = model.reweighting_influence(model.targets[0], influence)
    return value, influence + fit.influence((shares[1] - shares[0]) @ model.design)


def _unit_sample(
    rows: pd.DataFrame, adjust: Names | None, weight: str | None, cluster: str | None
) -> Sample:
    if len(rows) < 2:
        raise LiftlineError(
            "There is one unit, and nothing to compare it with. Add untreated ones."
        )
    # The spine checks weights and clusters along with an outcome, for which row numbers stand in.
    numbers = np.arange(len(rows))
    roles = {"sample_weight": column(rows, weight), "groups": column(rows, cluster)}
    sample = Sample.of(None, numbers, numbers, continuous=True, **roles)
    features = Features.learn(rows[as_names(adjust)])
    return replace(sample, features=features, arms=("control", "treated"), dose=None)


def _gathered(
    design: _Design, late: Mask
) -> tuple[dict[int, _Gap], dict[int, _Gap], list[dict[str, Any]]]:
    by_event: dict[int, _Gap] = {}
    by_cohort, cells, periods = {}, [], design.panel.periods
    for cohort in np.unique(design.panel.start[late]).tolist():
        gaps = dict(design.gaps(cohort))
        for period, gap in gaps.items():
            # Pooling as they come keeps memory in step with the periods, not with their square.
            event = period - cohort
            by_event[event] = _mean_over_units([by_event[event], gap]) if event in by_event else gap
            cells.append(
                {"cohort": periods[cohort], "period": periods[period]}
                | gap.final().columns("effect")
            )
        if since := [gap for period, gap in gaps.items() if period >= cohort]:
            by_cohort[cohort] = _plain_mean(since)
    return by_event, by_cohort, cells


def _weighted(gaps: list[_Gap], shares: Floats, resampled: bool) -> _Gap:
    units: Units = parts(gaps[0].estimate)[0]
    value = float(shares @ [gap.estimate.value for gap in gaps])
    influence = np.zeros(len(units))
    for share, gap in zip(shares, gaps, strict=True):
        influence += share * parts(gap.estimate)[1]
        if resampled:
            own = units.weights * gap.treated
            influence += share * own / own.sum() * (gap.estimate.value - value)
    treated = np.any([gap.treated for gap in gaps], axis=0)
    controls = np.any([gap.controls for gap in gaps], axis=0)
    return _Gap(units.estimate(value, influence, treated | controls), treated, controls)


def _plain_mean(gaps: list[_Gap]) -> _Gap:
    return _weighted(gaps, np.full(len(gaps), 1 / len(gaps)), resampled=False)


def _mean_over_units(gaps: list[_Gap]) -> _Gap:
    """Cohorts count by their size, which is itself a matter of chance."""
    sizes = np.array([parts(gap.estimate)[0].weights @ gap.treated for gap in gaps])
    return _weighted(gaps, sizes / sizes.sum(), resampled=True)


def _event_study(
    events: dict[int, Estimate], anticipation: int
) -> tuple[pd.DataFrame, float | None]:
    """The band and the test come from the largest of the errors, drawn together."""
    estimates, early = list(events.values()), np.array(list(events)) < -anticipation
    random = np.random.default_rng(0)
    draws = random.multivariate_normal(
        np.zeros(len(events)), correlation(estimates), _DRAWS, method="eigh"
    )
    p_values = 2 * special.ndtr(-np.abs(draws))
    level = max(1 - float(np.quantile(p_values.min(axis=1), 0.05)), 0.95)
    table = pd.DataFrame(
        [each.columns("effect") for each in estimates], pd.Index(events, name="event_time")
    )
    table[["band_low", "band_high"]] = [each.interval(level) for each in estimates]
    if not early.any():
        return table, None
    least = min(each.p_value for event, each in events.items() if event < -anticipation)
    return table, float((1 + (p_values[:, early].min(axis=1) <= least).sum()) / (1 + _DRAWS))


def _notes(panel: Panel, counted: Mask, pre_trend: float | None) -> Iterator[str]:
    if left := np.count_nonzero(~panel.never & ~counted):
        yield (
            f"{left:,} treated units are left out: they have no outcome at their baseline, none "
            "since, or no controls."
        )
    if gaps := np.count_nonzero(np.isnan(panel.outcomes)):
        yield f"{gaps:,} outcomes are missing. Each change uses the units seen at both its ends."
    if pre_trend is not None and pre_trend < 0.01:
        yield (
            f"The units were already moving apart before the treatment (p = {pre_trend:.2g}), so "
            "the effect is in doubt. Adjust for what differs, or use synthetic DiD."
        )
