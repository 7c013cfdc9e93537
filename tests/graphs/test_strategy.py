from collections import Counter

import numpy as np
import pytest

from liftline.errors import LiftlineError
from liftline.graphs import NotIdentifiable, Strategy, choose_strategy, is_back_door_set, read_graph
from tests.graphs.models import random_graph

SHOP = "i -> t; c -> t; c -> y; p -> y; t -> m -> y; y -> k; t -> s"


def choose(text, adjust=None, without=""):
    graph = read_graph(text)
    available = [node for node in graph.nodes if node not in without.split()]
    return choose_strategy(graph, "t", "y", available=available, adjust=adjust)


def test_the_default_set_is_the_optimal_one():
    assert choose(SHOP) == Strategy("adjustment", ("c", "p"))


def test_features_are_kept_in_order_and_completed():
    assert choose(SHOP, ["p", "other", "i"]) == Strategy(
        "adjustment", ("p", "other", "i", "c"), unplaced=("other",)
    )
    assert choose(SHOP, []).adjust == ("c",)


def test_names_come_back_as_the_table_spells_them():
    graph = read_graph("Past Spend -> Offer; past  spend -> Y; AGE -> y; offer -> y")
    columns = ["PAST SPEND ", "age", "offer", "y"]
    assert choose_strategy(graph, " offer", "y", available=columns).adjust == ("age", "PAST SPEND ")
    accented = read_graph("caf\u00e9 -> t, y; t -> y")
    assert choose_strategy(accented, "t", "y", available=["cafe\u0301"]).adjust == ("cafe\u0301",)


@pytest.mark.parametrize(
    ("feature", "path"), [("m", "t -> m"), ("k", "t -> m -> y -> k"), ("s", "t -> s")]
)
def test_a_consequence_is_refused_with_its_path(feature, path):
    with pytest.raises(LiftlineError, match=f"consequence of the treatment: {path}\\."):
        choose(SHOP, ["c", feature])


@pytest.mark.parametrize("without", ["", "a b"])
@pytest.mark.parametrize("feature", ["m", "d"])
def test_a_collider_or_its_child_is_refused_with_the_path_it_opens(feature, without):
    message = f"for '{feature}' opens a biasing path: t <- a -> m <- b -> y"
    with pytest.raises(LiftlineError, match=message):
        choose("t <- a -> m <- b -> y; t -> y; m -> d; p -> y", ["p", feature], without)


def test_a_collider_is_kept_when_its_path_is_closed_anyway():
    assert choose("t <- a -> m <- b -> y; t -> y", ["m", "a"]).adjust == ("m", "a")
    assert choose("t <- a -> m <- b -> y; t -> y; t <- m -> y", ["m"]).adjust == ("m", "b")


def test_a_missing_confounder_leads_to_the_front_door_then_the_instrument():
    assert choose(SHOP, without="c") == Strategy("front_door", mediators=("m",))
    assert choose(SHOP, without="c m") == Strategy("instrument", instruments=("i",))
    assert choose(SHOP, ["i", "p"], "c m") == Strategy("instrument", ("p",), instruments=("i",))


def test_front_doors_and_instruments_get_the_covariates_they_need():
    assert choose("t -> m -> y; t <-> y; t <- c -> m; p -> y") == Strategy(
        "front_door", ("c",), ("m",)
    )
    assert choose("i -> t -> y; t <-> y; i <- c -> y") == Strategy(
        "instrument", ("c",), instruments=("i",)
    )


def test_a_feature_that_spoils_an_instrument_or_a_front_door_is_refused():
    with pytest.raises(LiftlineError, match="i -> k <-> y"):
        choose("i -> t -> y; t <-> y; i -> k <-> y", ["k"])
    with pytest.raises(LiftlineError, match="t <-> k <-> m"):
        choose("t -> m -> y; t <-> y; t <-> k <-> m", ["k"])


def test_no_strategy_names_the_missing_column():
    with pytest.raises(NotIdentifiable, match=r"t <- c -> y.*No column is named 'c'"):
        choose("t <- c -> y; t -> y", without="c")


def test_only_the_general_formula_may_apply():
    with pytest.raises(LiftlineError, match="Only the general formula") as caught:
        choose("t -> m -> d -> y; t -> y; t <-> d")
    assert not isinstance(caught.value, NotIdentifiable)


def test_an_outcome_that_causes_the_treatment_is_questioned():
    with pytest.raises(LiftlineError, match="no path from 't' to 'y'"):
        choose("y -> t")


def test_whatever_the_features_the_answer_is_valid_or_a_refusal():
    random, outcomes = np.random.default_rng(0), Counter()
    for _ in range(500):
        graph = random_graph(random, 7, confounding=0.15)
        t, y = graph.ordered(random.choice(graph.observed[2:], 2, replace=False).tolist())
        features = [n for n in graph.observed if n not in (t, y) and random.random() < 0.3]
        try:
            strategy = choose_strategy(graph, t, y, available=graph.observed, adjust=features)
        except LiftlineError as error:
            outcomes["opens" if "opens a biasing" in str(error) else "other"] += 1
            assert not is_back_door_set(graph, t, y, features)
            continue
        outcomes[strategy.kind] += 1
        assert set(features) <= {*strategy.adjust, *strategy.instruments}
        assert is_back_door_set(graph, t, y, strategy.adjust) == (strategy.kind == "adjustment")
    assert min(outcomes[kind] for kind in ("adjustment", "instrument", "opens")) > 0
