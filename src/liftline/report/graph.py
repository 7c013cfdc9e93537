"""A causal graph as a figure, with causes above their effects."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path
from matplotlib.text import Text

from liftline.errors import LiftlineError
from liftline.graphs import CausalGraph
from liftline.report.style import GREY, RED

if TYPE_CHECKING:
    from liftline.graphs import Discovery

Edges = Sequence[tuple[str, str]]

MAX_NODES, MAX_EDGES = 150, 500
# Lengths are in inches, which are also the axes' units.
_LAYER_HEIGHT, _LETTER_WIDTH, _GAP = 0.9, 0.085, 0.3
_LINE_CHARACTERS, _SWEEPS = 18, 6
_INK = "#222222"
_FILLS = {"treatment": "#bfe0f5", "outcome": "#bfe8d9", "hidden": "white", "": "#f1f2f4"}


def graph_figure(graph: CausalGraph | Discovery) -> Figure:
    """Hidden nodes and hidden common causes are dashed; an open direction has no arrowhead."""
    directed, loose, confounded, roles = _parts(graph)
    if len(graph.nodes) > MAX_NODES or len([*directed, *loose, *confounded]) > MAX_EDGES:
        raise LiftlineError(
            f"A drawing holds at most {MAX_NODES} nodes and {MAX_EDGES} edges. Draw a part."
        )
    labels = {
        node: textwrap.fill(node, _LINE_CHARACTERS, max_lines=3, placeholder="…")
        for node in graph.nodes
    }
    places, routes = _layout(labels, directed, loose)
    axes = _axes(np.array(list(places.values())))
    boxes = {n: _node(axes, label, places[n], roles.get(n, "")) for n, label in labels.items()}
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]  # Gives the boxes their sizes.
    for edges, head in ((directed, "-|>"), (loose, "-")):
        for edge in edges:
            path = _curve([places[stop] for stop in routes[edge]])
            _arrow(axes, path, [boxes[end] for end in edge], arrowstyle=head, color=_INK)
    for edge in confounded:
        style = {"arrowstyle": "<|-|>", "color": RED, "linestyle": (0, (4, 2))}
        _arrow(axes, _bow(*(places[end] for end in edge)), [boxes[end] for end in edge], **style)
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _parts(graph: CausalGraph | Discovery) -> tuple[Edges, Edges, Edges, dict[str, str]]:
    if not isinstance(graph, CausalGraph):
        return graph.directed, graph.undirected, (), {}
    roles = {node: role for role in _FILLS if role for node in getattr(graph, role)}
    return graph.edges, (), graph.bidirected, roles


def _layout(
    labels: dict[str, str], directed: Edges, loose: Edges
) -> tuple[dict[Any, np.ndarray], dict[tuple[str, str], list[Any]]]:
    """Sugiyama's layers. A long edge has a stop in each layer, so it passes between the nodes."""
    flow = nx.DiGraph(directed)
    flow.add_nodes_from(labels)
    for left, right in loose:
        flow.add_edge(*((right, left) if nx.has_path(flow, right, left) else (left, right)))
    depth = {n: at for at, layer in enumerate(nx.topological_generations(flow)) for n in layer}
    for node in flow:
        if flow[node] and not flow.pred[node]:
            depth[node] = min(depth[child] for child in flow[node]) - 1
    routes, links = {}, nx.empty_graph(labels)
    for start, end in [*directed, *loose]:
        step = 1 if depth[end] > depth[start] else -1
        stops = {(start, end, at): at for at in range(depth[start] + step, depth[end], step)}
        depth |= stops
        routes[start, end] = [start, *stops, end]
        nx.add_path(links, routes[start, end])
    widths = {
        n: _LETTER_WIDTH * max(map(len, text.split("\n"))) + 0.2 for n, text in labels.items()
    }
    layers = [[n for n in depth if depth[n] == at] for at in range(max(depth.values()) + 1)]
    across = dict.fromkeys(depth, 0.0)
    for layer in (layers + layers[::-1]) * _SWEEPS:
        pull = {n: np.mean([across[other] for other in links[n] or [n]]) for n in layer}
        layer.sort(key=pull.__getitem__)
        spans = np.array([widths.get(node, _GAP) + _GAP for node in layer])
        centres = spans.cumsum() - spans / 2 - spans.sum() / 2
        across |= zip(layer, centres, strict=True)
    return {n: np.array([across[n], -_LAYER_HEIGHT * depth[n]]) for n in depth}, routes


def _axes(places: np.ndarray) -> Axes:
    low, high = places.min(axis=0) - (1.1, 0.7), places.max(axis=0) + np.array((1.1, 0.7))
    figure = Figure(tuple(high - low), dpi=min(150, 4000 / max(high - low)))
    figure.set_label("Causal graph")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    return axes


def _node(axes: Axes, label: str, place: np.ndarray, role: str) -> Text:
    line = "--" if role == "hidden" else "-"
    box = {"boxstyle": "round,pad=0.45", "fc": _FILLS[role], "ec": GREY, "linestyle": line}
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9, "parse_math": False}
    return axes.text(place[0], place[1], label, bbox=box, **style)


def _curve(points: list[np.ndarray]) -> np.ndarray:
    """A line through the stops, with its corners cut round."""
    for _ in range(3):
        cuts = [a + share * (b - a) for a, b in pairwise(points) for share in (0.25, 0.75)]
        points = [points[0], *cuts, points[-1]]
    return np.vstack([np.linspace(a, b, 8) for a, b in pairwise(points)])


def _bow(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A curve that bulges away from the middle of the drawing, or upwards within a layer."""
    middle, along = (start + end) / 2, end - start
    aside = np.array([along[1], -along[0]]) / np.hypot(*along)
    outwards = np.sign(aside[0]) * (1 if middle[0] > 0 else -1) or np.sign(aside[1])
    return _curve([start, middle + outwards * aside * (0.9 if along[1] else 0.6), end])


def _arrow(axes: Axes, points: np.ndarray, ends: list[Text], **style: Any) -> None:
    """Draw the part of the line that lies outside the boxes at its ends."""
    pixels, outside = axes.transData.transform(points), np.ones(len(points), bool)
    for end in ends:
        box = end.get_bbox_patch().get_window_extent().padded(2)  # type: ignore[union-attr]
        outside &= ((pixels < box.min) | (pixels > box.max)).any(axis=1)
    shown = points[outside]
    # The head is drawn along the last segment, which must be longer than the head's own inset.
    clear = np.minimum(*(np.hypot(*(shown - tip).T) for tip in shown[[0, -1]])) > 0.09
    path = Path(np.vstack([shown[0], shown[clear], shown[-1]]))
    axes.add_patch(FancyArrowPatch(path=path, mutation_scale=11, linewidth=1, **style))
