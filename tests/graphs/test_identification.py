import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis.strategies import integers

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.graphs import CausalGraph, NotIdentifiable, identify, rule_applies
from tests.graphs.models import BinaryModel, equal, examples, random_graph

FRONT_DOOR = CausalGraph.parse("t -> m; m -> y; t <-> y")
NAPKIN = CausalGraph.parse("w -> r -> t -> y; w <-> t; w <-> y")


def assert_true_value(graph, treatment, outcome, condition, random):
    formula, model = identify(graph, treatment, outcome, condition), BinaryModel(graph, random)
    order = formula.treatment + formula.given + formula.outcome
    truth = model.flat(model.chance(outcome, condition, do=treatment), order)
    assert equal(formula.evaluate(*model.population()).to_numpy().ravel(), truth), formula


def assert_hedge(graph, treatment, outcome, condition, hedge):
    """Both sets are districts, and drain to the smaller, which leads to the outcome."""
    larger, smaller = hedge
    assert smaller < larger
    assert (larger - smaller) & {*treatment, *condition}
    assert not smaller & set(treatment)
    graph = graph.projection
    confounding, dag = nx.Graph(graph.bidirected), nx.DiGraph(graph.edges)
    dag.add_nodes_from(graph.nodes)
    assert all(nx.is_connected(confounding.subgraph(nodes)) for nodes in hedge)
    assert all(nx.descendants(dag.subgraph(larger), node) & smaller for node in larger - smaller)
    dag.remove_nodes_from(treatment)
    assert all(({node} | nx.descendants(dag, node)) & {*outcome, *condition} for node in smaller)


@examples(200)
@given(integers(0, 10**6))
def test_a_formula_equals_the_truth_and_a_refusal_has_a_hedge(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random, random.integers(4, 8))
    *rest, last = graph.observed
    rest = random.permutation(rest).tolist()
    treatment = [rest.pop() for _ in range(random.integers(1, 3))]
    outcome = [last] + ([rest.pop()] if rest and random.random() < 0.3 else [])
    condition = rest[: random.choice([0, 0, 1, 2])]
    try:
        identify(graph, treatment, outcome, condition)
    except NotIdentifiable as error:
        assert_hedge(graph, treatment, outcome, condition, error.hedge)
    else:
        assert_true_value(graph, treatment, outcome, condition, random)


@pytest.mark.parametrize(
    "graph",
    [
        FRONT_DOOR,
        NAPKIN,
        CausalGraph.parse("t -> a -> y; b -> t, a, y; t <-> b; t <-> y"),
        CausalGraph.parse("a -> b -> c -> d -> t -> y; a <-> c; a <-> t; a <-> y; c <-> t"),
    ],
)
def test_effects_beyond_adjustment_are_identified(graph):
    assert_true_value(graph, ["t"], ["y"], [], np.random.default_rng(0))


@pytest.mark.parametrize("text", ["t -> y; t <-> y", "z -> t -> y; t <- u -> y; hidden: u"])
def test_the_bow_and_the_instrument_are_refused(text):
    with pytest.raises(NotIdentifiable, match="not identifiable") as caught:
        identify(CausalGraph.parse(text), treatment="t", outcome="y")
    assert caught.value.hedge == ({"t", "y"}, {"y"})
    assert ("'z' as instrument" in str(caught.value)) == ("z" in text)


def test_a_condition_can_give_or_take_away_identification():
    assert_true_value(
        CausalGraph.parse("t -> z -> y; t <-> z"), "t", "y", "z", np.random.default_rng(0)
    )
    with pytest.raises(NotIdentifiable):
        identify(CausalGraph.parse("t -> z <- y; t <-> z"), "t", "y", given="z")


def test_formulas_read_as_in_the_books():
    formula = identify(FRONT_DOOR, "t", "y")
    assert str(formula) == "P(y | do(t)) = sum_{m} P(m | t) [sum_{t'} P(t') P(y | m, t')]"
    assert "/ [sum_{w} P(w) P(t | r, w)]" in identify(NAPKIN, "t", "y").text
    assert identify(CausalGraph.parse("off_5% -> y"), "off_5%", "y").latex == (
        r"P(y \mid \mathrm{do}(\text{off\_5\%})) = P(y \mid \text{off\_5\%})"
    )


@examples(150)
@given(integers(0, 10**6), integers(1, 3))
def test_a_rule_applies_exactly_when_its_equation_holds(seed, rule):
    random = np.random.default_rng(seed)
    graph = random_graph(random, 5, confounding=0.15)
    y, z, x, w = random.permutation(graph.observed)[:4].tolist()
    do, seen = [x][: random.integers(2)], [w][: random.integers(2)]
    model = BinaryModel(graph, random)
    observing, setting = model.chance([y], [*seen, z], do), model.chance([y], seen, [*do, z])
    neither = model.chance([y], seen, do)
    sides = {1: (observing, neither), 2: (setting, observing), 3: (setting, neither)}[rule]
    assert rule_applies(graph, rule, y, z, do=do, given=seen) == equal(*sides)


def test_kidney_stones_reverse_once_adjusted():
    # Charig et al. (1986): successes and failures by stone size and treatment.
    rows = pd.MultiIndex.from_product([["small", "large"], ["open", "keyhole"], ["yes", "no"]])
    frame = rows.to_frame(name=["Size", "T", "Y"]).iloc[
        np.repeat(range(8), [81, 6, 234, 36, 192, 71, 55, 25])
    ]
    formula = identify(CausalGraph.parse("size -> t, y; t -> y"), "t", "y")
    chances = formula.evaluate(frame)["yes"].to_dict()
    assert chances == pytest.approx({"open": 0.8325, "keyhole": 0.7789}, abs=1e-4)


def test_what_the_data_cannot_tell_is_left_empty_or_refused():
    formula = identify(CausalGraph.parse("c -> t, y; t -> y"), "t", "y")
    frame = pd.DataFrame({"c": [0, 0, 1, 1], "t": [0, 1, 0, 0], "y": [0, 1, 1, 0]})
    with pytest.warns(LiftlineWarning, match="no row has"):
        values = formula.evaluate(frame)
    assert values.loc[0].tolist() == [0.75, 0.25]
    assert values.loc[1].isna().all()
    with pytest.raises(LiftlineError, match="'c' is empty in 1 of 4"):
        formula.evaluate(frame.assign(c=[0, 0, 1, None]))
    with pytest.raises(LiftlineError, match="Cut it into bands"):
        formula.evaluate(pd.DataFrame({"c": range(200), "t": 1, "y": 1}))


def test_spellings_of_one_label_are_one_category():
    frame = pd.DataFrame({"t": ["web", "web", "Web ", "app"], "y": [1, 1, 0, 0]})
    chances = identify(CausalGraph.parse("t -> y"), treatment="t", outcome="y").evaluate(frame)
    assert chances[1].to_dict() == pytest.approx({"app": 0, "web": 2 / 3})
