"""The compiled steps and the weighting, each against a plain twin."""

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from liftline.inference import CrossFit, Nuisances, Sample, Units
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.models.auto import gibbs
from liftline.models.auto.columns import Table, Terms, normal_equations
from liftline.models.auto.contest import Contest
from liftline.models.auto.ensemble import rising
from liftline.models.auto.shapes import GAP_BIN, Shapes
from liftline.models.auto.stacking import Judge, _most_probable
from liftline.models.auto.surface import Surface, binned
from liftline.models.auto.weighting import credited, evened
from tests.simulate import customers

quick = settings(derandomize=True, deadline=None, max_examples=40)


def tabulate(frame):
    features = Features.learn(frame)
    shapes = Shapes.of(features)
    bins = binned(features.matrix, shapes.column, shapes.edges)
    table = Table(bins, shapes.values, shapes.prior, shapes.starts, shapes.feature)
    # One row a shape, and a last one of ones for "no shape".
    looked_up = np.take_along_axis(shapes.values, bins[shapes.feature], axis=1)
    return features, shapes, table, np.vstack([looked_up, np.ones(len(frame))])


def test_bins_columns_and_surfaces_equal_their_plain_twins():
    rng = np.random.default_rng(0)
    features, shapes, table, looked_up = tabulate(customers(1500, rng))
    for values, edges, bins in zip(features.matrix.T, shapes.edges, table.bins, strict=True):
        expected = np.where(np.isnan(values), GAP_BIN, edges.searchsorted(values))
        np.testing.assert_array_equal(bins, expected)
    products = np.where(rng.random((40, 3)) < 0.5, -1, rng.integers(0, len(shapes.values), (40, 3)))
    plain, coefficients = looked_up[products].prod(axis=1), rng.normal(size=(40, 3))
    surface = Surface.of(shapes, products, coefficients, "identity")
    np.testing.assert_allclose(surface.predict(features), plain.T @ coefficients, atol=1e-4)

    kind, noise = rng.integers(0, 2, 40), rng.normal(size=(3, 1500)).astype(np.float32)
    terms = Terms(products, kind, np.ones(40), np.ones(40))
    columns = np.vstack([plain * noise[kind], noise[2]])
    gram = normal_equations(table, terms, noise[:2], noise[2])
    np.testing.assert_allclose(gram, columns @ columns.T, atol=1e-2)


def test_shapes_are_drawn_from_their_exact_posterior():
    """With 30 features only some are scanned in a step, and the draws must not show it."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (200, 30)))
    _, shapes, table, looked_up = tabulate(frame)
    carrier = rng.uniform(0.5, 1.5, 200).astype(np.float32)
    residual = (rng.normal(size=200) + 0.3 * frame[3].to_numpy()).astype(np.float32)
    prior, variance = rng.dirichlet(np.ones(30)), 0.3
    columns = looked_up[:-1] * carrier
    columns -= np.outer(columns @ carrier, carrier) / (carrier @ carrier)
    exact = []
    for column in columns:
        covariance = np.eye(200) + variance * np.outer(column, column)
        gain = residual @ residual - residual @ np.linalg.solve(covariance, residual)
        exact.append(np.exp(gain / 2) / np.sqrt(np.linalg.det(covariance)))
    exact = np.append(np.array(exact) * shapes.prior * prior[shapes.feature], 0.5)
    counts, shape = np.zeros(len(exact)), -1
    draw, scratch = numba.njit(gibbs._draw_shape.py_func), gibbs.Scratch.of(table, 1)
    for luck in rng.random((20_000, 31)):
        scratch.product[:], scratch.feature_prior[:] = 1, prior
        shape = draw(table, shape, carrier, residual, variance, 0.0, 0.5, False, luck, scratch)
        counts[shape] += 1
    np.testing.assert_allclose(counts / counts.sum(), exact / exact.sum(), atol=0.015)


@quick
@given(st.lists(st.floats(-10, 10), min_size=1, max_size=7))
def test_rising_is_isotonic_regression(values):
    expected = optimize.isotonic_regression(values).x
    np.testing.assert_allclose(rising(np.array([values]))[0], expected, atol=1e-9)


@quick
@given(st.integers(0, 1000), st.sampled_from([0, 1, 1e3, 1e7]))
def test_no_other_weights_are_more_probable(seed, sharpness):
    rng = np.random.default_rng(seed)
    errors, prior = rng.normal(size=(5, 3)), rng.uniform(0.05, 1, 5)
    deviance = sharpness * errors @ errors.T

    def cost(weights):
        return weights @ deviance @ weights / 2 - prior @ np.log(weights)

    best = _most_probable(deviance, prior)
    assert best.sum() == pytest.approx(1)
    assert all(cost(best) <= cost(0.99 * best + 0.01 * corner) + 1e-9 for corner in np.eye(5))


@pytest.mark.parametrize(("size", "winner"), [(0, 0), (1, 1)])
def test_the_judge_finds_the_truth_whatever_its_average(size, winner):
    rng = np.random.default_rng(0)
    signal, junk, noise = rng.normal(size=(3, 5000, 1))
    treatment = rng.choice([-0.5, 0.5], (5000, 1))
    residuals = Residuals((treatment * (2 + size * signal) + noise)[:, 0], treatment)
    judge = Judge(residuals, Units(np.ones(5000)), np.arange(5000) % 3)
    assert judge.weights([0 * signal, signal + 7, junk], np.ones(3))[winner] > 0.9
    assert judge.level(size * signal) == pytest.approx([2], abs=0.1)


def test_evened_weights_give_the_score_of_a_logistic_fit_with_an_offset():
    rng = np.random.default_rng(0)
    chances = special.expit(rng.normal(size=(500, 2)))
    arm, y = rng.integers(0, 2, (2, 500))
    kept = np.array([[0.05, 1], [0.01, 0.2]])
    sample = Sample.of(None, y, arm, sample_weight=1 / kept[arm, y])
    units, _ = evened(sample, Nuisances(np.full((500, 2), 0.5), chances))
    own = chances[np.arange(500), arm]
    among_kept = special.expit(special.logit(own) + np.log(kept[arm, 1] / kept[arm, 0]))
    ratio = units.weights * (y - own) / (y - among_kept)
    np.testing.assert_allclose(ratio, ratio[0])


def test_copies_of_a_row_share_its_credit():
    rng, copies = np.random.default_rng(0), np.repeat(np.arange(100), 8)
    residuals = Residuals(rng.normal(size=100)[copies], rng.choice([-0.5, 0.5], (100, 1))[copies])
    np.testing.assert_allclose(credited(Units(np.ones(800), copies), residuals), 1 / 8)


def test_an_implausible_average_is_moved_to_the_edge_of_the_interval():
    rng = np.random.default_rng(0)
    arm, y = np.arange(1000) % 2, rng.normal(size=1000)
    sample = Sample.of(rng.normal(size=(1000, 1)), y + arm, arm, propensity=0.5)
    contest, seen = Contest(CrossFit(sample), np.inf), 1 + y[1::2].mean() - y[::2].mean()
    lowest = seen - 1.96 * 2 * y.std() / np.sqrt(1000)
    assert contest.plausible_shift(np.zeros((1000, 1))) == pytest.approx([lowest], abs=0.02)
    assert contest.plausible_shift(np.full((1000, 1), seen + 0.05)) == 0
