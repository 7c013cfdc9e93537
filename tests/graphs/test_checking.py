import numpy as np
import pandas as pd
import pytest

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.graphs import CausalGraph, check_graph
from tests.graphs import networks


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 5_000))
    c = random.normal(a + b)
    return pd.DataFrame({"A": a, "b": b, "c": c, "d": random.normal(c + 0.5 * a)})


def test_a_missing_edge_is_found_with_its_partial_correlation(frame):
    assert not check_graph(CausalGraph.parse("a, b -> c; a, c -> d"), frame)["rejected"].any()
    worst = check_graph(CausalGraph.parse("a, b -> c; c -> d"), frame).iloc[0]
    assert worst[["first", "second", "given", "rejected"]].tolist() == ["a", "d", ("c",), True]
    assert worst["strength"] == pytest.approx(np.sqrt(1 / 7), abs=0.03)


def test_true_graphs_are_rejected_no_more_often_than_alpha():
    random, rejected = np.random.default_rng(0), 0
    for _ in range(100):
        dag = networks.random_dag(7, 2, random)
        table = check_graph(
            CausalGraph(dag.edges, nodes=dag), networks.gaussian(dag, 300, random), 0.05
        )
        rejected += table["rejected"].any()
    assert rejected <= 10


def test_gaps_do_not_refute_a_true_graph(frame):
    random = np.random.default_rng(1)
    frame["A"] = frame["A"].mask(random.random(5_000) < np.where(frame["c"] > 0, 0.9, 0.1))
    assert frame["A"].corr(frame["b"]) < -0.1
    assert not check_graph(CausalGraph.parse("a, b -> c; a, c -> d"), frame)["rejected"].any()


def test_nodes_without_a_column_count_as_hidden(frame):
    with pytest.warns(LiftlineWarning, match="'u' is not a column"):
        assert check_graph(CausalGraph.parse("u -> a, c"), frame).empty
    with pytest.raises(LiftlineError, match="Fewer than two"):
        check_graph(CausalGraph.parse("x -> y"), frame)
