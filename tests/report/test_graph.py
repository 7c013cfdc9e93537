import io
from itertools import combinations

import numpy as np
import pytest

from liftline.errors import LiftlineError
from liftline.graphs import CausalGraph, discover
from liftline.report.graph import graph_figure
from tests.graphs import networks


def test_arrows_run_from_cause_to_effect_and_names_stay_text():
    graph = CausalGraph.parse(
        r"$\bad$ -> t -> y; $\bad$ -> y; a long name for a node -> t; t <-> y"
    )
    figure = graph_figure(graph)
    figure.savefig(io.BytesIO())
    (axes,) = figure.axes
    places = {text.get_text().replace("\n", " "): text.get_position() for text in axes.texts}

    def nearest(point):
        return min(places, key=lambda node: np.hypot(*(point - places[node])))

    lines = [arrow._path_original.vertices for arrow in axes.patches]
    assert [(nearest(line[0]), nearest(line[-1])) for line in lines] == [*graph.edges, ("t", "y")]
    assert all(places[cause][1] > places[effect][1] for cause, effect in graph.edges)


def test_a_discovery_is_drawn_with_no_two_names_overlapping():
    random = np.random.default_rng(0)
    found = discover(networks.gaussian(networks.random_dag(15, 2, random), 1_000, random))
    (axes,) = graph_figure(found).axes
    assert len(axes.patches) == len(found.skeleton())
    boxes = [text.get_bbox_patch().get_window_extent() for text in axes.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_too_large_a_graph_is_refused():
    with pytest.raises(LiftlineError, match="at most 150 nodes"):
        graph_figure(CausalGraph(nodes=map(str, range(151))))
