import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis.strategies import integers
from scipy.special import expit

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.graphs import discover
from liftline.graphs.knowledge import Knowledge
from liftline.graphs.pc import pc
from liftline.graphs.search import Search
from tests.graphs import networks
from tests.graphs.models import examples, subsets

SHAPE = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d"), ("e", "a")])


@pytest.fixture
def frame():
    return networks.gaussian(SHAPE, 3_000, np.random.default_rng(0))


def with_oracle(dag, **knowledge):
    names = sorted(dag)

    def oracle(queries):
        tied = [
            not nx.is_d_separator(dag, names[a], names[b], {names[at] for at in fixed})
            for a, b, *fixed in queries
        ]
        return np.array([1e3 * np.array(tied), np.ones(len(tied)), np.ones(len(tied))])

    found = pc(oracle, Search(0.01, 10**6), Knowledge.of(names, **knowledge))
    return {(names[a], names[b]) for a, b in networks.arcs(found)}


@examples(30)
@given(integers(0, 10**6))
def test_an_oracle_gives_the_exact_class(seed):
    dag = networks.random_dag(8, 3, np.random.default_rng(seed))
    assert with_oracle(dag) == networks.equivalence_class(dag)


def colliders(dag):
    return {
        (a, c, b)
        for c in dag
        for a in dag.pred[c]
        for b in dag.pred[c]
        if a < b and b not in nx.all_neighbors(dag, a)
    }


@examples(80)
@given(integers(0, 10**6))
def test_with_knowledge_the_class_is_that_of_all_graphs_that_fit(seed):
    random = np.random.default_rng(seed)
    dag = networks.random_dag(5, 2.8, random)
    required = [edge for edge in dag.edges if random.random() < 0.25]
    loose = [(a, b) for a, b in dag.edges if (b, a) in networks.equivalence_class(dag)]
    fitting = set()
    for turned in subsets([edge for edge in loose if edge not in required]):
        other = nx.DiGraph(edge[::-1] if edge in turned else edge for edge in dag.edges)
        if nx.is_directed_acyclic_graph(other) and colliders(other) == colliders(dag):
            fitting |= set(other.edges)
    assert with_oracle(dag, required=required) == fitting


def test_meeks_fourth_rule():
    dag = nx.DiGraph(["ab", "ac", "ad", "dc", "cb"])
    assert ("b", "a") not in with_oracle(dag, required="d -> c")


def test_numbers_give_the_class(frame):
    found = discover(frame)
    assert str(found) == "a -> c\nb -> c\nc -> d\na -- e"
    assert found.skeleton() == set(map(frozenset, SHAPE.edges))
    assert found.missingness is None
    with pytest.raises(LiftlineError, match="a -- e"):
        found.graph()


def test_mixed_columns_give_the_class():
    random = np.random.default_rng(0)
    e = random.choice(["north", "south", "west"], 5_000)
    a, b = random.normal(e == "south"), pd.array(random.integers(0, 3, 5_000), "Int64")
    c = random.random(5_000) < expit(a + b.to_numpy(float) - 1)
    d = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.normal(c), "D")
    found = discover(pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": pd.Categorical(e)}))
    assert networks.arcs(found) == networks.equivalence_class(SHAPE)


@pytest.mark.parametrize("seed", range(6))
def test_neither_the_order_nor_the_names_of_columns_matter(seed):
    random = np.random.default_rng(seed)
    dag = networks.random_dag(14, 4, random)
    frame = networks.gaussian(dag, 600, random)
    if seed % 2:
        frame = networks.with_gaps(dag, frame, "MNAR", random)[0]
    found = discover(frame)
    assert discover(frame[random.permutation(frame.columns)]) == found
    names = dict(zip(frame, random.permutation(frame.columns).tolist(), strict=True))
    renamed = discover(frame.rename(columns=names))
    assert networks.arcs(renamed) == {(names[a], names[b]) for a, b in networks.arcs(found)}
    assert nx.is_directed_acyclic_graph(nx.DiGraph(found.directed))


def test_knowledge_is_obeyed(frame):
    truth = set(SHAPE.edges)
    assert set(discover(frame, tiers=["E", ["a", "b"]]).graph().edges) == truth
    assert set(discover(frame, forbidden="a -> e").directed) == truth
    assert ("b", "e") in discover(frame, required=[("b", "e")]).directed
    assert {"c", "d"} not in discover(frame, forbidden="c -> d; d -> c").skeleton()
    assert ("c", "a") in discover(frame, tiers=["c", "a"]).directed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"required": "a -> b", "tiers": ["b", "a"]}, "against the tiers"),
        ({"required": "a -> b -> a"}, "cycle"),
        ({"tiers": ["a", "a"]}, "two tiers"),
        ({"forbidden": "a -> dd"}, "Did you mean 'd'"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"correction": "weights"}, "Did you mean 'weighting'"),
        ({"discrete": "a", "continuous": "A"}, "Choose one"),
    ],
)
def test_mistaken_settings_are_named(frame, settings, message):
    with pytest.raises(LiftlineError, match=message):
        discover(frame, **settings)


def test_unusable_tables_are_named(frame):
    for table, message in [
        (frame.head(3), "at least 10 rows"),
        (frame.head(0), "no rows"),
        (frame[["a"]], "two usable columns"),
        (frame[["a", "b", "a"]], "'a' appears twice"),
        (frame.assign(b=np.inf), "infinite"),
        (pd.DataFrame(np.random.default_rng(0).integers(0, 3, (40, 501))), "limit of 500"),
        (pd.DataFrame(np.zeros((1, 2_001))), "limit of 2,000"),
    ]:
        with pytest.raises(LiftlineError, match=message):
            discover(table)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda frame: frame["c"], "'z' repeats 'c'"),
        (lambda frame: 32 - 1.8 * frame["c"], "'z' repeats 'c'"),
        (lambda frame: 0.1, "'z' never varies"),
        (lambda frame: np.nan, "'z' is empty"),
        (lambda frame: frame.index.map("id{}".format), "'z' has 3,000 categories"),
    ],
)
def test_a_useless_column_is_named_and_changes_nothing(frame, column, message):
    with pytest.warns(LiftlineWarning, match=message):
        found = discover(frame.assign(z=column(frame)))
    assert networks.arcs(found) == networks.equivalence_class(SHAPE)


@pytest.mark.parametrize("stray", ["High", "high.", "\uff48igh"])
def test_a_stray_spelling_of_a_category_is_that_category(frame, stray):
    frame["b"] = np.where(frame["b"] > 0, "high", "low")
    clean = networks.arcs(discover(frame))
    # Were the spellings two categories, they would tie b to e.
    frame.loc[(frame["b"] == "high") & (frame["e"] > 0), "b"] = stray
    assert networks.arcs(discover(frame)) == clean


def test_a_total_beside_its_parts_skips_tests_and_says_so(frame):
    with pytest.warns(LiftlineWarning, match="determine one of the two"):
        found = discover(frame.assign(z=frame["c"] + frame["d"]))
    assert {"a", "e"} in found.skeleton()


@pytest.mark.parametrize("shared", [0, 2])
@pytest.mark.parametrize("discrete", [False, True])
def test_a_pair_with_too_few_shared_rows_is_skipped_and_named(frame, shared, discrete):
    frame = (frame > 0).astype(float) if discrete else frame
    frame.loc[1_500 + shared :, "b"] = frame.loc[:1_499, "e"] = np.nan
    with pytest.warns(LiftlineWarning) as caught:
        found = discover(frame)
    assert "Too few shared rows to test 'b' and 'e'" in str(caught[0].message)
    assert found.untested == (("b", "e"),)
    assert set(map(frozenset, SHAPE.edges)) <= found.skeleton()


def test_a_search_that_would_explode_stops_and_says_so():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(5_000, 30)) + random.normal(size=(5_000, 1)))
    with pytest.warns(LiftlineWarning, match="limit of 20,000 tests"):
        found = discover(frame, max_tests=20_000)
    assert not found.complete
    assert found.tests <= 20_000 + 435
    assert discover(frame, max_given=0).tests == 435


def test_the_limit_holds_for_the_tests_that_give_directions():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(5_000, 30)))
    with pytest.warns(LiftlineWarning, match="limit of 100 tests"):
        found = discover(
            frame.assign(hub=random.normal(frame.sum(axis=1))), max_given=0, max_tests=100
        )
    assert (found.tests, found.directed, found.complete) == (465, (), False)


def test_stability_tells_firm_edges_from_shaky_ones(frame):
    frame["z"] = np.random.default_rng(1).normal(0.06 * frame["b"] / frame["b"].std())
    table = discover(frame, resamples=20).stability.set_index(["first", "second"])
    assert table.loc["a", "c"][["share", "forward", "backward"]].tolist() == [1, 1, 0]
    assert 0 < table.loc["b", "z"]["share"] < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["asia", "child", "alarm", "sachs"])
def test_an_oracle_gives_the_class_of_each_public_network(public_data, name):
    dag = networks.bif_graph(public_data / f"bnlearn/{name}.bif")
    assert with_oracle(dag) == networks.equivalence_class(dag)


# causal-learn 0.1.4.8's false edges, missed edges and wrong pairs, from benchmarks/graphs.py.
PEER = {
    "asia": (0, 3, 4),
    "child": (0, 0, 10),
    "alarm": (0, 2, 5),
    "sachs": (13, 6, 30),
    "mvpc": (0, 1, 1),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("name", PEER)
def test_public_samples_are_learnt_as_well_as_by_the_peer(public_data, name):
    frame, dag = networks.public_case(public_data, name)
    assert (np.array(networks.errors(networks.arcs(discover(frame)), dag)) <= PEER[name]).all()
