import numpy as np
from hypothesis import given
from hypothesis.strategies import integers

from liftline.graphs import (
    CausalGraph,
    find_front_door,
    find_instruments,
    is_adjustment_set,
    is_back_door_set,
    minimal_adjustment_set,
    optimal_adjustment_set,
)
from tests.graphs.models import BinaryModel, equal, examples, random_graph, subsets


def linear_covariance(graph, random):
    """The covariance and the total effects of a random linear model, as functions of names."""
    nodes = list(graph.dag)
    slopes = np.zeros((len(nodes), len(nodes)))
    for cause, effect in graph.dag.edges:
        slopes[nodes.index(effect), nodes.index(cause)] = random.uniform(0.3, 1)
    total = np.linalg.inv(np.eye(len(nodes)) - slopes)

    def left(a, b, given):
        at = [nodes.index(node) for node in (a, b, *given)]
        moments = (total @ total.T)[np.ix_(at, at)]
        return moments[0, 1] - moments[0, 2:] @ np.linalg.solve(moments[2:, 2:], moments[2:, 1])

    return left, lambda cause, effect: total[nodes.index(effect), nodes.index(cause)]


@examples(150)
@given(integers(0, 10**6), integers(1, 2))
def test_adjustment_sets_agree_with_brute_force(seed, treatments):
    random = np.random.default_rng(seed)
    graph = random_graph(random, 6, confounding=0.12)
    outcome, *rest = random.permutation(graph.observed).tolist()
    treatment, rest = rest[:treatments], rest[treatments:]
    model = BinaryModel(graph, random)
    truth = model.chance([outcome], do=treatment)
    valid = [set(s) for s in subsets(rest) if equal(model.adjusted(treatment, [outcome], s), truth)]
    for nodes in subsets(rest):
        assert is_adjustment_set(graph, treatment, outcome, nodes) == (set(nodes) in valid)
    minimal = minimal_adjustment_set(graph, treatment, outcome)
    optimal = optimal_adjustment_set(graph, treatment, outcome)
    if not valid:
        assert minimal is None
        assert optimal is None
    else:
        assert set(minimal) in valid
        assert set(optimal) in valid
        assert not any(nodes < set(minimal) for nodes in valid)


@examples(80)
@given(integers(0, 10**6))
def test_the_optimal_set_has_the_least_variance(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random, 7, confounding=0)
    t, y = graph.edges[random.integers(len(graph.edges))]
    left, _ = linear_covariance(graph, random)
    others = [node for node in graph.nodes if node not in (t, y)]
    variances = {
        nodes: left(y, y, (t, *nodes)) / left(t, t, nodes)
        for nodes in subsets(others)
        if is_adjustment_set(graph, t, y, nodes)
    }
    assert variances[optimal_adjustment_set(graph, t, y)] <= min(variances.values()) + 1e-9


def test_the_back_door_rule_is_stricter_than_the_complete_one():
    graph = CausalGraph.parse("c -> t, y; t -> y, s")
    assert is_back_door_set(graph, "t", "y", "c")
    assert is_adjustment_set(graph, "t", "y", ["c", "s"])
    assert not is_back_door_set(graph, "t", "y", ["c", "s"])
    assert not is_back_door_set(graph, "t", "y", [])


def confounded_questions(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        graph = random_graph(random, 6, confounding=0.08)
        t, y = graph.observed[random.integers(1, 3)], graph.observed[-1]
        edges = [edge for edge in graph.edges if edge != (t, y) or random.random() < 0.3]
        marks = {"nodes": graph.nodes, "hidden": graph.hidden}
        yield CausalGraph(edges, [*graph.bidirected, (t, y)], **marks), t, y, random


def test_every_front_door_found_gives_the_true_effect():
    sizes = []
    for graph, t, y, random in confounded_questions(400):
        if door := find_front_door(graph, t, y):
            model, m, z = BinaryModel(graph, random), door.mediators, door.adjust
            inner = model.keep(model.chance([y], [t, *m, *z]) * model.chance([t], z), [y, *m, *z])
            value = model.keep(inner * model.chance(m, [t, *z]) * model.chance(z), [t, y])
            assert equal(value, model.chance([y], do=[t]))
            sizes.append((len(m), len(z)))
    assert {(1, 0), (1, 1), (2, 1)} <= set(sizes)


def test_instruments_agree_with_brute_force_in_linear_models():
    found = 0
    for graph, t, y, random in confounded_questions(300):
        left, effect = linear_covariance(graph, random)
        earlier = [
            n
            for n in graph.observed
            if n not in (t, y) and abs(effect(t, n)) + abs(effect(y, n)) < 1e-9
        ]
        valid = {
            (node, frozenset(adjust))
            for node in earlier
            for adjust in subsets([other for other in earlier if other != node])
            if abs(left(node, t, adjust)) > 1e-9
            and np.isclose(left(node, y, adjust) / left(node, t, adjust), effect(t, y), 0, 1e-9)
        }
        strategy = find_instruments(graph, t, y)
        assert bool(strategy) == bool(valid), graph
        if strategy:
            found += 1
            assert all((node, frozenset(strategy.adjust)) in valid for node in strategy.instruments)
    assert found > 30
