"""Synthetic control (Abadie et al., 2010) and synthetic DiD (Arkhangelsky et al., 2021)."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from liftline.effects.finding import INTERNAL, Finding
from liftline.effects.panel import Panel, treated_units
from liftline.effects.simplex import nearest_blend
from liftline.errors import LiftlineError
from liftline.inference import Estimate
from liftline.names import find
from liftline.numerics.arrays import Floats, Ints

METHODS = ("synthetic_did", "synthetic_control")
_MAX_PLACEBOS = 200
_SPARE_CONTROLS = 3
_POOR_FIT = 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SyntheticEffect(Finding):
    """`paths` has the `treated` units' mean, its `synthetic` twin and their `gap` in each period.

    `placebo_gaps` has a column for each set of controls that was treated in pretence. The spread
    of their effects gives the interval; `placebo_p_value` is the share of sets of units, the real
    one among them, whose gap grew as much after `start`, against its size before.
    """

    start: Any
    paths: pd.DataFrame
    unit_weights: pd.Series
    time_weights: pd.Series | None
    placebo_gaps: pd.DataFrame = field(metadata=INTERNAL)
    placebo_p_value: float


@dataclass(frozen=True, eq=False)
class _Fit:
    unit_weights: Floats
    time_weights: Floats | None
    gap: Floats
    effect: float
    error_before: float
    growth: float

    @classmethod
    def of(cls, outcomes: Floats, chosen: Ints, before: int, method: str) -> _Fit:
        """`chosen` are the rows of `outcomes` that count as treated."""
        treated, controls = outcomes[chosen].mean(axis=0), np.delete(outcomes, chosen, axis=0)
        early, late = controls[:, :before], controls[:, before:]
        if method == "synthetic_control":
            units, times = nearest_blend(early.T, treated[:before]), None
        else:
            ridge = before * np.diff(early).var(ddof=1) * np.sqrt(len(chosen) * late.shape[1])
            units = nearest_blend(_centred(early.T), _centred(treated[:before]), ridge)
            times = nearest_blend(_centred(early), _centred(late.mean(axis=1)))
        gap = treated - units @ controls
        if times is not None:
            gap -= times @ gap[:before]
        error, later = (float(np.sqrt((part**2).mean())) for part in np.split(gap, [before]))
        # Among many controls a fit can be exact, and rounding error is nothing to divide by.
        growth = later / max(error, 1e-6 * outcomes.std())
        return cls(units, times, gap, float(gap[before:].mean()), error, growth)


def synthetic_control(
    table: pd.DataFrame,
    *,
    unit: str,
    time: str,
    outcome: str,
    treatment: str | None = None,
    start: str | None = None,
    control: Any = None,
    method: str = "synthetic_did",
    random_state: int = 0,
) -> SyntheticEffect:
    """The effect on a few units that began together, against a blend of untreated units that
    moved as they did before. "synthetic_control" must also match their level."""
    method = find(method, METHODS, "method")
    panel = Panel.of(table, unit, time, outcome, treatment, start, control)
    _check(panel)
    treated, before = np.flatnonzero(~panel.never), int(panel.start.min())
    fit, controls = _Fit.of(panel.outcomes, treated, before, method), panel.outcomes[panel.never]
    pretences = _pretences(len(controls), len(treated), random_state)
    placebos = [_Fit.of(controls, chosen, before, method) for chosen in pretences]
    worst = max(each.error_before for each in placebos)
    if (
        method == "synthetic_control"
        and fit.error_before > _POOR_FIT * worst + 1e-6 * controls.std()
    ):
        raise LiftlineError(
            f"No blend of the controls tracks the treated before they began: it is off by "
            f"{fit.error_before:.3g}, and the worst placebo by {worst:.3g}. Choose synthetic_did, "
            "which allows for a different level, or use an outcome per head."
        )
    spread = float(np.std([each.effect for each in placebos], ddof=1))
    path, names = panel.outcomes[treated].mean(axis=0), panel.units[panel.never]
    paths = {"treated": path, "synthetic": path - fit.gap, "gap": fit.gap}
    gaps = {
        ", ".join(map(str, names[chosen])): each.gap
        for chosen, each in zip(pretences, placebos, strict=True)
    }
    doubt = (
        "The twin fits the earlier periods worse than any placebo's, so the interval is too narrow."
    )
    return SyntheticEffect(
        effects={panel.offer: Estimate(fit.effect, spread, min(len(controls), len(placebos)) - 1)},
        method=method,
        outcome=outcome,
        population=treated_units(len(treated)),
        notes=(doubt,) if fit.error_before > worst + 1e-6 * controls.std() else (),
        start=panel.periods[before],
        paths=pd.DataFrame(paths, panel.periods),
        unit_weights=pd.Series(fit.unit_weights, names, name="weight").sort_values(ascending=False),
        time_weights=None
        if fit.time_weights is None
        else pd.Series(fit.time_weights, panel.periods[:before], name="weight"),
        placebo_gaps=pd.DataFrame(gaps, panel.periods),
        placebo_p_value=_rank(panel.outcomes, treated, fit, before, method, random_state),
    ).announced()


def _rank(outcomes: Floats, treated: Ints, fit: _Fit, before: int, method: str, seed: int) -> float:
    """The placebo p-value. Its level is exact only if all units are handled alike, so here,
    unlike for the interval, the treated are among each placebo's donors."""
    as_large = [
        _Fit.of(outcomes, chosen, before, method).growth >= fit.growth
        for chosen in _pretences(len(outcomes), len(treated), seed)
        if set(chosen) != set(treated)
    ]
    return (1 + sum(as_large)) / (1 + len(as_large))


def _centred(values: Floats) -> Floats:
    return values - values.mean(axis=0)


def _pretences(units: int, size: int, seed: int) -> list[Ints]:
    if comb(units, size) <= _MAX_PLACEBOS:
        return [np.array(chosen) for chosen in combinations(range(units), size)]
    random = np.random.default_rng(seed)
    if size == 1:
        return list(random.choice(units, (_MAX_PLACEBOS, 1), replace=False))
    return [random.choice(units, size, replace=False) for _ in range(_MAX_PLACEBOS)]


def _check(panel: Panel) -> None:
    if (gaps := np.argwhere(np.isnan(panel.outcomes))).size:
        raise LiftlineError(
            f"The unit {panel.units[gaps[0, 0]]} has no outcome in {panel.periods[gaps[0, 1]]}. A "
            "synthetic twin needs every unit in every period: fill the gaps, or remove such units."
        )
    starts = np.unique(panel.start[~panel.never])
    if len(starts) > 1:
        raise LiftlineError(
            f"The treated units begin in {len(starts)} different periods. Keep to those that "
            "began together, or use difference in differences."
        )
    if starts[0] < 2:
        raise LiftlineError("A synthetic twin needs at least two periods before the treatment.")
    if panel.never.sum() < (~panel.never).sum() + _SPARE_CONTROLS:
        raise LiftlineError(
            f"Placebos need at least {_SPARE_CONTROLS} more untreated units than treated ones. Add "
            "controls, or use difference in differences."
        )
