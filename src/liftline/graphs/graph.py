"""The causal graph: directed edges, hidden common causes, and hidden nodes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import combinations
from pathlib import Path

import networkx as nx

from liftline.errors import LiftlineError, suggestion
from liftline.graphs import limits
from liftline.graphs.parsing import parse, quoted
from liftline.graphs.separation import CommonCause, Independence, OpenPath, ancestors, open_paths
from liftline.names import Names, as_names, find, match

Edge = tuple[str, str]

_ROLES = ("hidden", "treatment", "outcome")


class CausalGraph:
    """An acyclic graph. `a -> b` is a direct cause, and `a <-> b` a hidden common cause."""

    def __init__(
        self,
        edges: Iterable[Edge] = (),
        bidirected: Iterable[Edge] = (),
        *,
        nodes: Names = (),
        hidden: Names = (),
        treatment: Names = (),
        outcome: Names = (),
    ) -> None:
        self.edges = tuple(sorted({(cause, effect) for cause, effect in edges}))
        self.bidirected = tuple(sorted({(min(pair), max(pair)) for pair in bidirected}))
        self.hidden = frozenset(as_names(hidden))
        self.treatment, self.outcome = tuple(as_names(treatment)), tuple(as_names(outcome))
        # What the algorithms work on: each bidirected edge is a node with two children.
        self.dag = nx.DiGraph(self.edges)
        self.dag.add_nodes_from([*as_names(nodes), *sorted(self.hidden)])
        self.dag.add_nodes_from(node for pair in self.bidirected for node in pair)
        try:
            self.nodes = tuple(nx.lexicographical_topological_sort(self.dag))
        except nx.NetworkXUnfeasible:
            cycle = [cause for cause, _ in nx.find_cycle(self.dag)]
            raise LiftlineError(
                f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. If these feed each "
                "other over time, give each time a node, such as spend_before and spend_after."
            ) from None
        self.observed = tuple(node for node in self.nodes if node not in self.hidden)
        for pair in self.bidirected:
            if pair[0] == pair[1]:
                raise LiftlineError(f"{pair[0]} <-> {pair[1]} joins a node to itself. Remove it.")
            self.dag.add_edges_from((CommonCause(*pair), node) for node in pair)

    @classmethod
    def parse(cls, text: str) -> CausalGraph:
        """Read short text, such as "t -> m; m -> y; t <-> y", or dagitty or DOT."""
        declared = parse(text)
        name = {node: declared.labels.get(node, node) for node in declared.nodes}
        linked = {end for edge in declared.directed + declared.bidirected for end in edge}
        for node, role in declared.roles:
            # A misspelling here would leave the real node counted as measured.
            if role == "hidden" and node not in linked:
                raise LiftlineError(
                    f"{node!r} is marked hidden but has no edge. {suggestion(node, sorted(linked))}"
                )
        return cls(
            [(name[cause], name[effect]) for cause, effect in declared.directed],
            [(name[left], name[right]) for left, right in declared.bidirected],
            nodes=name.values(),
            **{
                role: sorted({name[node] for node, given in declared.roles if given == role})
                for role in _ROLES
            },
        )

    def __str__(self) -> str:
        lines = [f"{quoted(left)} -> {quoted(right)}" for left, right in self.edges]
        lines += [f"{quoted(left)} <-> {quoted(right)}" for left, right in self.bidirected]
        lines += [quoted(node) for node in self.observed if not self.dag.degree[node]]
        hidden = [node for node in sorted(self.hidden) if self.dag.degree[node]]
        roles = {"hidden": hidden, "treatment": self.treatment, "outcome": self.outcome}
        lines += [f"{role}: {', '.join(map(quoted, of))}" for role, of in roles.items() if of]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"CausalGraph.parse({'; '.join(str(self).splitlines())!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CausalGraph) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def find(self, names: Names) -> set[str]:
        """The nodes that `names` mean."""
        return {n if n in self.dag else find(n, self.nodes, "node") for n in as_names(names)}

    def find_apart(self, *groups: Names) -> list[set[str]]:
        found = [self.find(group) for group in groups]
        for one, other in combinations(found, 2):
            if shared := one & other:
                raise LiftlineError(f"{min(shared)!r} is named in two roles. Give it only one.")
        return found

    def ordered(self, nodes: Collection[object]) -> tuple[str, ...]:
        """Those of `nodes` that have names, causes first."""
        return tuple(node for node in self.nodes if node in nodes)

    def parents(self, node: str) -> tuple[str, ...]:
        return self.ordered(self.dag.pred[self.find(node).pop()])

    def measuring(self, columns: Iterable[str]) -> CausalGraph:
        """This graph with every node hidden that is not among `columns`."""
        measured = {match(name, self.nodes) for name in columns}
        return self._marked(hidden={n for n in self.nodes if n not in measured} | self.hidden)

    def asking(self, treatment: Names, outcome: Names) -> CausalGraph:
        """This graph with another treatment and outcome marked."""
        treatment, outcome = map(sorted, self.find_apart(treatment, outcome))
        return self._marked(treatment=treatment, outcome=outcome)

    def _marked(self, **roles: Names) -> CausalGraph:
        kept: dict[str, Names] = {role: getattr(self, role) for role in _ROLES}
        return CausalGraph(self.edges, self.bidirected, nodes=self.nodes, **kept | roles)

    @cached_property
    def projection(self) -> CausalGraph:
        """The graph on the observed nodes alone, with the same separations and effects."""
        reached: dict[object, set[str]] = {}
        observed, pairs = set(self.observed), set[Edge]()
        for node in reversed(list(nx.topological_sort(self.dag))):
            reached[node] = set().union(
                *({child} if child in observed else reached[child] for child in self.dag[node])
            )
            if node not in observed:
                pairs.update(combinations(reached[node], 2))
        edges = [(node, child) for node in observed for child in reached[node]]
        return CausalGraph(edges, pairs, nodes=observed)

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        return bool(nx.is_d_separator(self.dag, *self.find_apart(first, second, given)))

    def open_paths(
        self, first: Names, second: Names, given: Names = (), *, limit: int = 5
    ) -> list[OpenPath]:
        """Why two sets are not d-separated: up to `limit` paths, shortest first."""
        return open_paths(self.dag, *self.find_apart(first, second, given), limit=limit)

    def independencies(self) -> list[Independence]:
        """For each pair of observed nodes that can be separated, one minimal set that does it."""
        observed, found = set(self.observed), []
        limits.check_size(len(observed), limits.MAX_CHECKED_NODES, "observed nodes for a check")
        lineage = {node: ancestors(self.dag, {node}) for node in observed}
        for first, second in combinations(self.observed, 2):
            if self.dag.has_edge(first, second):
                continue
            allowed = (lineage[first] | lineage[second]) & observed - {first, second}
            given = nx.find_minimal_d_separator(self.dag, second, first, restricted=allowed)
            if given is not None:
                found.append(Independence(first, second, self.ordered(given)))
        return found


def read_graph(path_or_text: str | Path) -> CausalGraph:
    """A graph from its text or from a file that holds it: short text, dagitty or DOT."""
    if isinstance(path_or_text, str) and re.search(r"->|<-|[→←↔{\n]|\s--\s|^\s*$", path_or_text):
        return CausalGraph.parse(path_or_text)
    path = Path(path_or_text).expanduser()
    try:
        with path.open(encoding="utf-8") as file:
            return CausalGraph.parse(file.read(limits.MAX_CHARACTERS + 1))
    except OSError as error:
        raise LiftlineError(
            f"Cannot read the graph file {path}: {error.strerror}. Give a file's path, or edges "
            "such as 'age -> offer; age -> spend'."
        ) from None
    except UnicodeDecodeError:
        raise LiftlineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except LiftlineError as error:
        raise LiftlineError(f"{path}: {error}") from None
