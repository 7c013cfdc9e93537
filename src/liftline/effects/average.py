"""The way in: an average effect by adjustment, or by whatever route a causal graph allows."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from liftline.effects.adjustment import METHODS, AdjustedEffect, Method
from liftline.effects.estimands import POPULATIONS
from liftline.effects.finding import Finding, check_roles, sample_of, with_outcomes
from liftline.effects.front_door import front_door_effect
from liftline.effects.instruments import instrumented_effect
from liftline.effects.matching import Matching
from liftline.effects.study import Study
from liftline.errors import LiftlineError, LiftlineWarning
from liftline.names import Names, as_names, find
from liftline.numerics.arrays import Ints
from liftline.numerics.categories import label_codes

if TYPE_CHECKING:
    from liftline.graphs import CausalGraph, Strategy


def average_effect(
    table: pd.DataFrame,
    *,
    treatment: str,
    outcome: str,
    adjust: Names | None = None,
    control: Any = None,
    method: str = "aipw",
    estimand: str = "ate",
    graph: CausalGraph | str | Path | None = None,
    trim: float | None = None,
    matching: Matching | None = None,
    strata: int | None = None,
    propensity: Any = None,
    weight: str | None = None,
    cluster: str | None = None,
    outcome_model: Any = None,
    propensity_model: Any = "auto",
    random_state: int = 0,
) -> AdjustedEffect | Finding:
    """Each offer's average effect, if `adjust` holds every common cause of arm and outcome.

    `estimand` is "ate" (all rows), "att" (those that got the offer), "atc" (control's) or
    "overlap". `trim` leaves out rows with a lower chance of an arm. `propensity` is
    "randomized", a column, or known chances. The two models serve aipw, dml and the checks.

    A `graph` checks `adjust`, or chooses it. If it allows no adjustment, but has a front door or
    an instrument, the result is that of `front_door_effect` or `instrumented_effect`.
    """
    settings = _settings(method, matching, strata)
    estimand = find(estimand, POPULATIONS, "estimand")
    if trim is not None and not 0 <= trim < 0.5:
        raise LiftlineError(f"`trim` is a chance below 0.5, such as 0.1; got {trim}.")
    exact = as_names(settings.matching.exact)
    features = as_names([*as_names(adjust), *exact])
    check_roles(table, treatment=treatment, outcome=outcome, adjust=features)
    if graph is not None:
        strategy = _strategy(graph, table, treatment, outcome, features if features else None)
        features = list(strategy.adjust)
        if strategy.kind != "adjustment":
            if (settings, estimand) != (Method("aipw"), "ate") or trim or propensity is not None:
                raise LiftlineError(
                    "The graph allows no adjustment, and the estimator that it does allow takes no "
                    "method, estimand, trim or propensity. Leave those out."
                )
            return routed_effect(
                table,
                strategy,
                treatment=treatment,
                outcome=outcome,
                control=control,
                weight=weight,
                cluster=cluster,
                outcome_model=outcome_model,
                propensity_model=propensity_model,
                random_state=random_state,
            )
    table, gaps = with_outcomes(table, outcome)
    roles = table[treatment], outcome, features, weight, cluster
    sample = sample_of(table, *roles, control=control, propensity=propensity)
    study = Study(
        sample,
        outcome_model,
        propensity_model,
        None,
        random_state,
        estimand,
        trim,
        _cells(table, exact),
    )
    return AdjustedEffect.of(table, outcome, study, settings).announced(gaps)


def routed_effect(table: pd.DataFrame, strategy: Strategy, **question: Any) -> Finding:
    """Through the front door or the instruments that a graph has shown."""
    question["adjust"] = strategy.adjust
    if strategy.kind == "front_door":
        return front_door_effect(table, mediator=strategy.mediators, **question)
    return instrumented_effect(table, instrument=strategy.instruments, **question)


def _settings(method: str, matching: Matching | None, strata: int | None) -> Method:
    if method == "all":
        raise LiftlineError("For every method side by side, call `compare()` on any one's result.")
    if strata is not None and strata < 1:
        raise LiftlineError(f"`strata` is a count of at least 1; got {strata}.")
    return Method(find(method, METHODS, "method"), matching or Matching(), strata)


def _strategy(
    graph: CausalGraph | str | Path,
    table: pd.DataFrame,
    treatment: str,
    outcome: str,
    adjust: list[str] | None,
) -> Strategy:
    from liftline.graphs import CausalGraph, choose_strategy, read_graph  # networkx is slow to load

    graph = graph if isinstance(graph, CausalGraph) else read_graph(graph)
    available = [name for name in table if isinstance(name, str)]
    strategy = choose_strategy(graph, treatment, outcome, available=available, adjust=adjust)
    if strategy.unplaced:
        note = f"The graph lacks {list(strategy.unplaced)}, which are adjusted for unchecked."
        warnings.warn(note, LiftlineWarning, stacklevel=3)
    return strategy


def _cells(table: pd.DataFrame, exact: list[str]) -> Ints | None:
    if not exact:
        return None
    cells = np.zeros(len(table), np.intp)
    for name in exact:
        codes, labels = label_codes(table[name])
        cells = pd.factorize(cells * (len(labels) + 1) + codes)[0]
    return cells
