import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from liftline.effects import Matching, average_effect
from liftline.effects.neighbours import Line, Space
from liftline.errors import LiftlineError, LiftlineWarning
from tests.effects.worlds import CHEAP, ROLES, targeted, truth


def matched(table, estimand="att", adjust=("a", "b"), **options):
    roles = ROLES | {"adjust": adjust, "control": 0, "estimand": estimand}
    return average_effect(table, **roles, **CHEAP, method="matching", matching=Matching(**options))


def greedy(distances, count, reach, replace):
    distances, found = distances.copy(), np.full((len(distances), count), -1)
    for turn in range(count):
        for row, own in enumerate(distances):
            if own.min() <= reach:
                found[row, turn] = place = own.argmin()
                distances[row if replace else slice(None), place] = np.inf
    return found


SEARCHES = st.tuples(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.integers(1, 4))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(SEARCHES, st.sampled_from([0.1, 0.5, 99.0]), st.booleans(), st.sampled_from([1, 3]))
def test_searches_agree_with_brute_force(sizes, reach, replace, columns):
    seed, seekers, pool, count = sizes
    rng = np.random.default_rng(seed)
    queries, points = rng.normal(1, 1, (seekers, columns)), rng.normal(size=(pool, columns))
    index = Line(points) if columns == 1 else Space(points)
    found, distances = index.nearest(queries, count, reach, replace=replace), cdist(queries, points)
    if replace or columns == 1:
        assert (found == greedy(distances, count, reach, replace)).all()
        return
    # Turns are taken in another order, but nobody may be left with a nearer point unused.
    used = found[found >= 0]
    assert len(set(used)) == len(used)
    got = np.where(found < 0, reach, np.take_along_axis(distances, found, axis=1))
    assert (got <= reach).all()
    assert (np.delete(distances, used, axis=1).min(axis=1, initial=99) >= got.max(axis=1)).all()


def test_mahalanobis_matching_equals_its_plain_twin():
    table = targeted(400).assign(b=lambda t: 100 * t.b + 50 * t.a)
    treated, controls = table[table.arm == 1], table[table.arm == 0]
    inverse = np.linalg.inv(table[["a", "b"]].cov(ddof=0))
    distances = cdist(treated[["a", "b"]], controls[["a", "b"]], "mahalanobis", VI=inverse)
    expected = treated.y.mean() - controls.y.to_numpy()[distances.argsort(axis=1)[:, :3]].mean()
    found = matched(table, distance="mahalanobis", neighbours=3, bias_correction=False)
    assert found.effect.value == pytest.approx(expected)
    reported = found.matched_table().match_distance.dropna()
    assert np.sort(reported) == pytest.approx(np.sort(np.sort(distances)[:, :3], None), abs=1e-5)


@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
def test_the_matched_table_gives_the_estimate(estimand):
    table = targeted().set_axis([f"customer {row}" for row in range(600)])
    found = matched(table, estimand, neighbours=2, bias_correction=False)
    sets = found.matched_table()
    assert (sets.y == table.y[sets.index]).all()
    gaps = (sets.y * sets.match_weight * (2 * sets.arm - 1)).groupby(sets.match_set).sum()
    assert gaps.mean() == pytest.approx(found.effect.value)


@pytest.mark.parametrize("distance", ["propensity", "mahalanobis"])
def test_caliper_exact_strata_and_no_replacement_together(distance):
    table = targeted(1500).assign(region=np.resize(["North", "north ", "South", None], 1500))
    with pytest.warns(LiftlineWarning, match="found no match"):
        found = matched(table, distance=distance, caliper=0.2, exact="region", replace=False)
    sets = found.matched_table()
    assert sets.index.is_unique
    assert sets.match_distance.max() <= 0.2 + 1e-5
    regions = sets.region.fillna("none").str.strip().str.lower().groupby(sets.match_set)
    assert (regions.nunique() == 1).all()
    assert (sets.groupby("match_set").region.nunique() == 2).any()
    assert f"less {table.arm.sum() - sets.arm.sum()} that found no match" in found.population
    assert abs(found.effect.value - sets.lift[sets.arm == 1].mean()) < 3 * found.effect.std_error


@pytest.mark.parametrize("distance", ["propensity", "mahalanobis"])
def test_tied_rows_share_out_their_matches(distance):
    table = targeted(3000).assign(tier=lambda t: pd.cut(t.a, 3, labels=False))
    found = matched(table, adjust="tier", distance=distance)
    assert found.effective_sample_size["effective"].min() > 250
    assert found.balance["after"].abs().max() < 1e-9


def test_a_curved_outcome_is_matched_out():
    table = targeted(8000, bend=2)
    found = matched(table, distance="mahalanobis").effect
    assert abs(found.value - truth(table, "att")) < 3 * found.std_error < 0.15


def test_impossible_matches_are_refused():
    with pytest.raises(LiftlineError, match="to choose from"):
        matched(targeted(), "atc", replace=False)
    with pytest.raises(LiftlineError, match="Widen the caliper"):
        matched(targeted(), distance="mahalanobis", caliper=1e-5)
    with pytest.raises(LiftlineError, match="whole number"):
        Matching(neighbours=0)
