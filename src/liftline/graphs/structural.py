"""Structural causal models: sample, intervene, and ask what would have happened to one unit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.graphs.columns import refuse_gaps, select
from liftline.graphs.fitting import fit_mechanism
from liftline.graphs.graph import CausalGraph
from liftline.graphs.mechanisms import Choice, Linear, Mechanism, codes
from liftline.graphs.separation import descendants
from liftline.names import find

World = dict[str, np.ndarray]

_KINDS = ("linear", "boosted")
_BATCH_ROWS = 200_000


class Mediation(NamedTuple):
    """`direct` is the effect with the outcome's other parents as they are under control."""

    total: float
    direct: float
    indirect: float


class StructuralModel:
    """One mechanism for each node, each with independent noise."""

    def __init__(self, mechanisms: Mapping[str, Mechanism]) -> None:
        self.mechanisms = dict(mechanisms)
        self._parents = {
            node: [find(parent, mechanisms, "mechanism") for parent in mechanism.parents]
            for node, mechanism in mechanisms.items()
        }
        edges = [(parent, node) for node, parents in self._parents.items() for parent in parents]
        self.graph = CausalGraph(edges, nodes=mechanisms)
        self._coefficients = [
            {"cause": cause, "level": None, "effect": node, "value": value, "std_error": 0.0}
            for node, mechanism in mechanisms.items()
            if isinstance(mechanism, Linear)
            for cause, value in mechanism.slopes.items()
        ]

    @classmethod
    def fit(
        cls, graph: CausalGraph, frame: pd.DataFrame, kind: str = "linear", *, random_state: int = 0
    ) -> StructuralModel:
        """Regress each observed node on its parents. `kind` is "linear" or "boosted"."""
        kind = find(kind, _KINDS, "kind of model")
        graph = graph.projection
        for left, right in graph.bidirected:
            raise LiftlineError(
                f"{left!r} and {right!r} have a hidden common cause, which would bias the fitted "
                "mechanisms. Measure it, or use `identify` for the effect you need."
            )
        frame = select(frame, graph.nodes).infer_objects()
        refuse_gaps(frame)
        fitted = {
            node: fit_mechanism(frame, node, graph.parents(node), kind == "boosted", random_state)
            for node in graph.nodes
        }
        model = cls({node: mechanism for node, (mechanism, _) in fitted.items()})
        model._coefficients = [row for _, rows in fitted.values() for row in rows]
        return model

    def path_coefficients(self) -> pd.DataFrame:
        """The slope on each linear edge. A category's `level` is set against its first."""
        if not self._coefficients:
            raise LiftlineError("This model has no linear edges. Use `effects` instead.")
        return pd.DataFrame(self._coefficients)

    def sample(
        self, rows: int, do: Mapping[str, Any] | None = None, *, random_state: int | None = None
    ) -> pd.DataFrame:
        """New units, with the nodes of `do` set to its values."""
        noise = self._noise(rows, random_state)
        return pd.DataFrame(self._world(noise, self._actions(do or {}, rows)))

    def counterfactual(
        self,
        units: pd.DataFrame | pd.Series | Mapping[str, Any],
        do: Mapping[str, Any],
        *,
        draws: int = 2_000,
        random_state: int = 0,
    ) -> pd.DataFrame | pd.Series:
        """What each fully observed unit would have been under `do`. One unit gives a Series.

        Additive noise is recovered exactly. The noise of a `Choice` is not, so past one the answer
        is the mean of `draws` draws or, for text, the likeliest level.
        """
        single = not isinstance(units, pd.DataFrame)
        seen = select(pd.DataFrame([dict(units)]) if single else units, self.graph.nodes)
        refuse_gaps(seen)
        actions = self._actions(do, len(seen))
        changed = self.graph.ordered(descendants(self.graph.dag, actions) - set(actions))
        if not any(isinstance(self.mechanisms[node], Choice) for node in changed):
            draws = 1
        random, parts = np.random.default_rng(random_state), []
        step = max(_BATCH_ROWS // _positive(draws, "draws"), 1)
        for start in range(0, len(seen), step):
            rows = np.arange(len(seen))[start : start + step].repeat(draws)
            facts = {node: seen[node].iloc[rows] for node in seen}
            world = {node: column.to_numpy() for node, column in facts.items()}
            noise = {
                node: self.mechanisms[node].abduct(self._inputs(node, world), facts[node], random)
                for node in changed
            }
            world = self._world(noise, world | {n: v[rows] for n, v in actions.items()}, changed)
            parts.append({node: _typical(world[node].reshape(-1, draws)) for node in changed})
        answers = {node: np.concatenate([part[node] for part in parts]) for node in changed}
        result = seen.copy()
        for node, values in (actions | answers).items():
            result[node] = values
        return result.iloc[0].rename(None) if single else result

    def effects(
        self,
        treatment: str,
        outcome: str,
        *,
        control: Any = 0,
        treated: Any = 1,
        rows: int = 200_000,
        random_state: int = 0,
    ) -> Mediation:
        """The mean effect and its natural direct and indirect parts, on `rows` simulated units.

        All worlds share their noise, so for linear mechanisms this is the exact sum over paths.
        """
        (treatment,), (outcome,) = self.graph.find_apart(treatment, outcome)
        noise = self._noise(rows, random_state)
        before, after = (
            self._world(noise, self._actions({treatment: value}, rows))
            for value in (control, treated)
        )
        if before[outcome].dtype.kind not in "biuf":
            raise LiftlineError(f"{outcome!r} holds text, which has no mean. Code it as 0 and 1.")
        base, direct, total = (
            self._mean(outcome, world, noise)
            for world in (before, before | {treatment: after[treatment]}, after)
        )
        return Mediation(total - base, direct - base, total - direct)

    def _mean(self, node: str, world: World, noise: World) -> float:
        mechanism, parents = self.mechanisms[node], self._inputs(node, world)
        if isinstance(mechanism, Choice):
            return float(np.mean(mechanism.rates(parents) @ mechanism.levels.to_numpy(float)))
        return float(mechanism.value(parents, noise[node]).mean())

    def _noise(self, rows: int, random_state: int | None) -> World:
        random, rows = np.random.default_rng(random_state), _positive(rows, "rows")
        return {node: self.mechanisms[node].draw(random, rows) for node in self.graph.nodes}

    def _actions(self, do: Mapping[str, Any], rows: int) -> World:
        actions = {}
        for name, value in do.items():
            (node,), values = self.graph.find(name), np.asarray(value)
            if values.shape not in ((), (rows,)):
                raise LiftlineError(f"Set {node!r} to one value, or to one for each row.")
            values, mechanism = np.full(rows, values), self.mechanisms[node]
            if isinstance(mechanism, Choice):
                values = mechanism.levels.to_numpy()[codes(values, mechanism.levels, node)]
            elif values.dtype.kind not in "biuf" or not np.isfinite(values).all():
                raise LiftlineError(f"{node!r} is a number, and cannot be set to {value!r}.")
            actions[node] = values
        return actions

    def _inputs(self, node: str, world: World) -> list[np.ndarray]:
        return [world[parent] for parent in self._parents[node]]

    def _world(self, noise: World, fixed: World, redone: tuple[str, ...] = ()) -> World:
        world: World = {}
        for node in self.graph.nodes:
            if node in fixed and node not in redone:
                world[node] = fixed[node]
            else:
                world[node] = self.mechanisms[node].value(self._inputs(node, world), noise[node])
        return world


def _positive(count: int, name: str) -> int:
    if count < 1:
        raise LiftlineError(f"`{name}` must be at least 1, not {count}.")
    return count


def _typical(draws: np.ndarray) -> np.ndarray:
    if draws.dtype.kind in "biuf":
        return draws.mean(axis=1)
    return np.array([pd.Series(row).mode().iloc[0] for row in draws], object)
