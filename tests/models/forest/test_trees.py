"""The compiled trees against plain numpy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.inference import Units
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.models.forest import grow_forest
from liftline.models.forest.binner import Binner
from liftline.models.forest.grower import Grower, divide
from liftline.models.forest.predictor import sampling_variance

quick = settings(derandomize=True, deadline=None, max_examples=40)


def problem(seed, rows=400, offers=1, weighted=False):
    rng = np.random.default_rng(seed)
    X = rng.integers(20, size=(rows, 5)).astype(float)
    X[rng.random(rows) < 0.2, 1] = np.nan
    treatment = np.eye(offers + 1)[rng.integers(offers + 1, size=rows), 1:] - 1 / (offers + 1)
    outcome = rng.normal(size=rows) + treatment[:, 0] * np.isnan(X[:, 1]) * rng.normal()
    weights = rng.uniform(0.2, 2, rows) if weighted else np.ones(rows)
    return Features.learn(X), Residuals(outcome, treatment), Units(weights)


def brute_force_split(X, residuals, least):
    treatment, outcome = residuals.treatment[:, 0], residuals.outcome
    centred = treatment - treatment.mean()
    score = centred * (outcome - np.polyval(np.polyfit(treatment, outcome, 1), treatment))
    candidates = []
    for values in X.T:
        for cut in np.unique(values[~np.isnan(values)]):
            for left in (values <= cut, ~(values > cut)):
                sides, whole = (left, ~left), (centred**2).sum()
                counts = [np.sum(side & (treatment * s > 0)) for side in sides for s in (1, -1)]
                sizes = [(centred[side] ** 2).sum() for side in sides]
                if min(counts) >= least and min(sizes) >= 0.05 * whole:
                    candidates.append((score[left].sum() ** 2 * whole / np.prod(sizes), left))
    return max(candidates, key=lambda candidate: candidate[0])[1]


@pytest.mark.parametrize("seed", range(12))
def test_the_first_split_is_the_best_one(seed):
    features, residuals, units = problem(seed)
    grower, rows = Grower.of(features, residuals, units), np.arange(400, dtype=np.uint32)
    limits = grower.limits(1, columns=5, depth=1)._replace(least=np.full(2, 15, np.float32))
    tree = grower.tree(rows.copy(), rows.copy(), limits, np.random.default_rng(0))
    leaf = grower.assemble([tree], limits, 1).only_leaves(grower.table.bins)
    left = brute_force_split(features.matrix, residuals, 15)
    assert np.ptp(leaf ^ left) == 0


@pytest.mark.parametrize("offers", [1, 3])
def test_an_effect_is_the_regression_weighted_by_shared_leaves(offers):
    features, residuals, units = problem(0, 1200, offers, weighted=True)
    grower, rng = Grower.of(features, residuals, units), np.random.default_rng(0)
    limits, halves = grower.limits(40, 5), [grower.halves(grower.members, rng) for _ in range(5)]
    forest = grower.assemble([grower.tree(*half, limits, rng) for half in halves], limits, 1)
    leaves = np.vstack(list(forest.leaves(grower.table.bins)))
    design = np.column_stack([np.ones(1200), residuals.treatment])
    for row, predicted in enumerate(forest.predict(features)[:20]):
        closeness = np.zeros(1200)
        for leaf, (_, filling) in zip(leaves, halves, strict=True):
            neighbours = filling[leaf[filling] == leaf[row]]
            closeness[neighbours] += 1 / len(neighbours)
        root = np.sqrt(closeness * units.weights)
        slopes = np.linalg.lstsq(design * root[:, None], residuals.outcome * root)[0]
        np.testing.assert_allclose(predicted, slopes[1:], atol=1e-3)


def test_every_leaf_has_its_share_of_each_arm():
    features, residuals, units = problem(1, 3000, offers=2)
    grower, rows = Grower.of(features, residuals, units), np.arange(3000, dtype=np.uint32)
    limits = grower.limits(30, 5)
    tree = grower.tree(rows.copy(), rows.copy(), limits, np.random.default_rng(0))
    leaf = grower.assemble([tree], limits, 1).only_leaves(grower.table.bins)
    counts = pd.crosstab(leaf, (residuals.treatment > 0) @ [1, 2])
    assert counts.shape[0] > 40
    assert counts.min().tolist() == [10, 10, 10]


@pytest.mark.parametrize("share", [0.2, 0.5, 0.7])
def test_a_cluster_has_no_say_in_its_own_out_of_bag_effects(share):
    features, residuals, _ = problem(2)
    units, own = Units(np.ones(400), np.arange(400) // 4), np.arange(400) < 4
    changed = Residuals(
        residuals.outcome + 5 * own * residuals.treatment[:, 0], residuals.treatment
    )
    before, after = (
        grow_forest(features, given, units, n_estimators=40, min_samples_leaf=10, max_samples=share)
        for given in (residuals, changed)
    )
    np.testing.assert_allclose(after[1][own], before[1][own], atol=1e-3)
    assert (after[0].predict(features) - before[0].predict(features))[own].mean() > 0.03


def test_the_variance_is_debiased_to_the_published_formula():
    variances = sampling_variance(np.array([1, 1, 0.0]), np.array([1, 1.1, 0]), 1000)
    np.testing.assert_allclose(variances, [0.035682, 0.018177, 0], atol=1e-6)


@quick
@given(st.lists(st.floats(-1e15, 1e15) | st.just(np.nan), min_size=1, max_size=200))
def test_few_distinct_values_get_a_bin_each_in_order(values):
    features = Features.learn(np.array(values)[:, None])
    bins = Binner.learn(features).transform(features.matrix)[0]
    np.testing.assert_array_equal(bins, pd.Series(values).rank(method="dense").fillna(0))


def test_many_values_get_even_bins_with_short_edges_that_float32_does_not_cross():
    values = np.random.default_rng(0).lognormal(3, 1, (50_000, 1)).round(2)
    binner = Binner.learn(Features.learn(values))
    bins = binner.transform(values)[0]
    np.testing.assert_array_equal(bins, np.searchsorted(binner.edges[0], values[:, 0]) + 1)
    assert np.bincount(bins).max() < 2.5 * 50_000 / 254
    assert max(len(f"{edge:.15g}") for edge in binner.edges[0]) <= 5
    tenths = np.arange(50)[:, None] / 10
    binner = Binner.learn(Features.learn(tenths))
    np.testing.assert_array_equal(binner.transform(tenths.astype("f")), binner.transform(tenths))


@quick
@given(st.integers(0, 600), st.integers(0, 600))
def test_a_division_is_exact_and_loses_nobody(size, count):
    chosen, rest = divide(np.arange(size, dtype=np.uint32), count, np.random.default_rng(size))
    assert len(chosen) == min(count, size)
    assert sorted([*chosen, *rest]) == list(range(size))
