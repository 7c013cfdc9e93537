"""Do-calculus, and the ID and IDC algorithms of Shpitser and Pearl (2006), which are complete."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import networkx as nx

from liftline.errors import LiftlineError
from liftline.graphs.adjustment import Effect
from liftline.graphs.designs import instruments
from liftline.graphs.expressions import (
    Expression,
    Notation,
    Probability,
    Variables,
    free,
    product,
    ratio,
    summed,
)
from liftline.graphs.graph import CausalGraph
from liftline.graphs.separation import ancestors, cut, open_paths
from liftline.names import Names, joined

if TYPE_CHECKING:
    import pandas as pd


class NotIdentifiable(LiftlineError):
    """No amount of data gives the effect. `hedge` holds two nested sets of nodes that prove it."""

    def __init__(self, message: str, hedge: tuple[Variables, Variables] | None = None) -> None:
        super().__init__(message)
        self.hedge = hedge


@dataclass(frozen=True, repr=False)
class Formula:
    """P(outcome | do(treatment), given), in terms of observed probabilities."""

    treatment: tuple[str, ...]
    outcome: tuple[str, ...]
    given: tuple[str, ...]
    expression: Expression

    @property
    def text(self) -> str:
        return self._written(Notation(latex=False), "do")

    @property
    def latex(self) -> str:
        return self._written(Notation(latex=True), r"\mathrm{do}")

    def evaluate(self, frame: pd.DataFrame, weights: Any = None) -> pd.DataFrame:
        """The formula on discrete data: a row per treatment (and `given`), a column per outcome."""
        from liftline.graphs.tabulation import evaluate

        return evaluate(self.expression, self.treatment + self.given, self.outcome, frame, weights)

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"${self.latex}$"

    def _written(self, notation: Notation, do: str) -> str:
        primes = Counter(self.treatment + self.outcome + self.given)
        treatment, outcome, given = (
            notation.names(names, primes) for names in (self.treatment, self.outcome, self.given)
        )
        query = notation.probability(outcome, f"{do}({treatment})" + (given and f", {given}"))
        return f"{query} = {notation.write(self.expression, primes)}"


def rule_applies(
    graph: CausalGraph,
    rule: int,
    outcome: Names,
    nodes: Names,
    *,
    do: Names = (),
    given: Names = (),
) -> bool:
    """Whether a rule of do-calculus holds for P(outcome | do(do), given) and `nodes`.

    1: observing `nodes` changes nothing. 2: setting them is the same as observing them.
    3: setting them changes nothing.
    """
    if rule not in (1, 2, 3):
        raise LiftlineError(f"Do-calculus has the rules 1, 2 and 3, not {rule!r}.")
    outcome, nodes, do, given = graph.find_apart(outcome, nodes, do, given)
    dag = cut(graph.dag, into=do, out_of=nodes if rule == 2 else ())
    if rule == 3:
        dag = cut(dag, into=nodes - ancestors(dag, given))
    return bool(nx.is_d_separator(dag, outcome, nodes, do | given))


def identify(graph: CausalGraph, treatment: Names, outcome: Names, given: Names = ()) -> Formula:
    """The formula for P(outcome | do(treatment), given). Raises NotIdentifiable if none exists."""
    effect = Effect(graph, treatment, outcome)
    treatment, outcome, given = map(Variables, graph.find_apart(treatment, outcome, given))
    if hidden := given & graph.hidden:
        raise LiftlineError(f"{min(hidden)!r} is hidden, so an effect cannot be given for it.")
    adjust = effect.completion(set(), effect.allowed) if not given else None
    if adjust is not None and effect.causal_nodes:
        shares = [Probability(Variables(adjust))] if adjust else []
        expression = summed(adjust, product([Probability(outcome, treatment | adjust), *shares]))
    else:
        try:
            expression = _Search(graph.projection).conditional(outcome, treatment, given)
        except NotIdentifiable as error:
            message = f"{_obstacle(effect)} {error}{_instrument_hint(effect)}"
            raise NotIdentifiable(message, error.hedge) from None
    return Formula(
        graph.ordered(treatment), graph.ordered(outcome), graph.ordered(given), expression
    )


def _obstacle(effect: Effect) -> str:
    adjusted = effect.causes & effect.allowed
    paths = open_paths(effect.back_doors, effect.treatment, effect.outcome, adjusted)
    return (
        f"The effect of {joined(sorted(effect.treatment))} on {joined(sorted(effect.outcome))} "
        "is not identifiable from this graph."
        + "".join(f" Adjusting for all measured causes leaves open {path}." for path in paths)
    )


def _instrument_hint(effect: Effect) -> str:
    if len(effect.treatment) > 1 or (strategy := instruments(effect, set())) is None:
        return ""
    given = f", adjusting for {joined(strategy.adjust)}," if strategy.adjust else ""
    return (
        f" With {joined(strategy.instruments)} as instrument{given} you can still estimate the "
        "effect on those whom it moves, if it moves nobody the other way."
    )


class _Search:
    """The recursion of ID. `nodes` is the subgraph in hand and `joint` its distribution."""

    def __init__(self, graph: CausalGraph) -> None:
        self.graph = graph
        self.confounding = nx.Graph(graph.bidirected)
        self.confounding.add_nodes_from(graph.nodes)

    def conditional(self, outcome: Variables, treatment: Variables, given: Variables) -> Expression:
        asked = outcome | treatment | given
        for node in self.graph.ordered(given):
            if rule_applies(self.graph, 2, outcome, node, do=treatment, given=given - {node}):
                return self.conditional(outcome, treatment | {node}, given - {node})
        nodes = Variables(self.graph.nodes)
        result = self._effect(outcome | given, treatment, nodes, Probability(nodes))
        if given:
            result = ratio(result, summed(outcome, result))
        # Any value of a variable that was set only for convenience will do; average over them.
        if spare := free(result) - asked:
            result = summed(spare, product([Probability(spare, treatment), result]))
        return result

    def _effect(
        self, outcome: Variables, treatment: Variables, nodes: Variables, joint: Expression
    ) -> Expression:
        if not treatment:
            return summed(nodes - outcome, joint)
        if (causes := self._ancestors(outcome, nodes)) != nodes:
            return self._effect(outcome, treatment & causes, causes, summed(nodes - causes, joint))
        if idle := nodes - treatment - self._ancestors(outcome, nodes - treatment):
            return self._effect(outcome, treatment | idle, nodes, joint)
        district, *others = parts = self._districts(nodes - treatment)
        if others:
            effects = [self._effect(part, nodes - part, nodes, joint) for part in parts]
            return summed(nodes - outcome - treatment, product(effects))
        whole = next(part for part in self._districts(nodes) if district <= part)
        if whole == nodes:
            raise NotIdentifiable(
                f"The hedge is {{{', '.join(self.graph.ordered(nodes))}}} over "
                f"{{{', '.join(self.graph.ordered(district))}}}. Measure the hidden common causes "
                "within it, or run an experiment.",
                (nodes, district),
            )
        factor = product(self._step(node, nodes, joint) for node in self.graph.ordered(whole))
        if whole == district:
            return summed(district - outcome, factor)
        return self._effect(outcome, treatment & whole, whole, factor)

    def _step(self, node: str, nodes: Variables, joint: Expression) -> Expression:
        """The chance of `node` given all that come before it, under `joint`."""
        order = self.graph.ordered(nodes)
        earlier = Variables(order[: order.index(node)])
        if joint == Probability(nodes):
            # Only the node's district so far, and that district's parents, bear on it.
            district = next(part for part in self._districts(earlier | {node}) if node in part)
            parents = {parent for member in district for parent in self.graph.dag.pred[member]}
            if self._ancestors(nodes, Variables(self.graph.nodes)) == nodes:
                earlier &= district | parents
            return Probability(Variables({node}), earlier)
        so_far = summed(nodes - earlier - {node}, joint)
        return ratio(so_far, summed({node}, so_far)) if earlier else so_far

    def _ancestors(self, of: Variables, among: Variables) -> Variables:
        return Variables(ancestors(self.graph.dag.subgraph(among), of))

    def _districts(self, nodes: Variables) -> list[Variables]:
        parts = nx.connected_components(self.confounding.subgraph(nodes))
        return sorted(map(Variables, parts), key=min)
