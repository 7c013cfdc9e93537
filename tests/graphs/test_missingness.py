from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from liftline.graphs import discover
from tests.graphs import networks

TRUTH = {frozenset("ac"), frozenset("bc"), frozenset("cd")}


def collider(discrete=False, rows=30_000):
    random = np.random.default_rng(0)
    if discrete:
        a, b, e = random.integers(0, 2, (3, rows))
        c = 1 * (random.random(rows) < 0.05 + 0.4 * (a | b) + 0.25 * (a + b))
        d = 1 * (random.random(rows) < 0.2 + 0.6 * c)
    else:
        a, b, e = random.normal(size=(3, rows))
        d = random.normal(c := random.normal(a + b))
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e})


def punched(frame, drivers):
    random, scores = np.random.default_rng(1), (frame - frame.mean()) / frame.std()
    chances = {
        name: 0.1 + 0.7 * expit(3 * scores[list(causes)].sum(axis=1) - 1)
        for name, causes in drivers.items()
    }
    return frame.assign(
        **{name: frame[name].mask(random.random(len(frame)) < chances[name]) for name in drivers}
    )


@pytest.mark.parametrize(
    ("drivers", "mechanism"),
    [
        ({"a": "c"}, "MAR"),
        ({"a": "ce"}, "MAR"),
        ({"a": "c", "c": "d"}, "MNAR"),
        ({"a": "c", "c": "a"}, "MNAR"),
    ],
)
@pytest.mark.parametrize(
    ("discrete", "correction"), [(False, "permutation"), (False, "weighting"), (True, "auto")]
)
def test_the_false_edge_that_deletion_leaves_is_removed(drivers, mechanism, discrete, correction):
    frame = punched(collider(discrete), drivers)
    assert {"a", "b"} in discover(frame, correction="none").skeleton()
    found = discover(frame, correction=correction)
    assert found.skeleton() == TRUTH
    assert ("a", "b") in found.corrected
    assert {("a", "c"), ("b", "c")} <= set(found.directed)
    assert found.missingness.mechanism == mechanism
    assert found.missingness.causes == {name: tuple(causes) for name, causes in drivers.items()}


def test_a_true_edge_between_the_causes_survives_the_correction():
    frame = collider()
    frame["b"] += 0.3 * frame["a"]
    assert {"a", "b"} in discover(punched(frame, {"a": "c"})).skeleton()


def test_random_gaps_look_random():
    random = np.random.default_rng(0)
    for _ in range(10):
        frame = networks.gaussian(networks.random_dag(12, 2, random), 1_000, random)
        report = discover(frame.mask(random.random(frame.shape) < 0.1)).missingness
        assert report.mechanism == "MCAR"
    assert "own value decides" in str(report)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("mechanism", ["MAR", "MNAR"])
def test_with_more_rows_it_nears_the_complete_result_and_deletion_does_not(mechanism):
    # A correction only removes edges, so it is held to the false ones that the gaps added. A true
    # edge too weak for the rows left counts in the distance alone.
    distance, false = Counter(), Counter()
    for rows, seed in product((1_000, 50_000), range(700, 710)):
        random = np.random.default_rng(seed)
        dag = networks.random_dag(14, 2.5, random)
        whole = networks.gaussian(dag, rows, random)
        frame = networks.with_gaps(dag, whole, mechanism, random)[0]
        complete = discover(whole, 0.001).skeleton()
        for correction in ("permutation", "weighting", "none"):
            found = discover(frame, 0.001, correction=correction).skeleton()
            distance[correction, rows] += len(found ^ complete)
            false[correction, rows] += len(found - complete - set(map(frozenset, dag.edges)))
    assert distance["none", 50_000] > distance["none", 1_000]
    for correction in ("permutation", "weighting"):
        assert distance[correction, 50_000] < distance[correction, 1_000], distance
        assert false[correction, 50_000] < false["none", 50_000] / 4, false


@pytest.mark.slow
def test_the_authors_example(public_data):
    frame, dag = networks.public_case(public_data, "mvpc")
    found, truth = discover(frame), set(map(frozenset, dag.edges))
    assert len(discover(frame, correction="none").skeleton() - truth) == 2
    assert (
        found.skeleton()
        == discover(networks.public_case(public_data, "mvpc complete")[0]).skeleton()
    )
    gappy, causes = (
        pd.read_csv(public_data / f"mvpc/{n}_indx.csv")["x"] for n in ("m", "parent_m")
    )
    assert found.missingness.causes == {
        f"V{a}": (f"V{b}",) for a, b in zip(gappy, causes, strict=True)
    }
