"""Each loss term against a plain twin on one batch, and what it does to a trained network."""

from functools import cache

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import kneighbors_graph

from liftline.models import ACE, BLR, BNN, CFR, SITE, DragonNet, TARNet
from liftline.models.neural.rows import Rows

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def jax():
    import jax

    return jax


@pytest.fixture(scope="module")
def terms():
    from liftline.models.neural.compiled import terms

    return terms


def batch_of(terms, treated=32, **weights):
    rng = np.random.default_rng(0)
    head = rng.permutation(np.arange(64) < treated).astype(int)
    points = rng.normal(size=(64, 3)) + 2 * head[:, None]
    target, hint, responses = rng.normal(size=64), rng.random(64), rng.normal(size=(64, 2))
    rows = Rows(points, head, target, np.zeros(64), np.ones(64), hint)
    return terms.Forward(weights, rows, np.eye(2)[head], points, responses, 0, 1.0)


def by_arm(batch):
    return [np.asarray(batch.points)[batch.rows.head == arm] for arm in (0, 1)]


def test_mmd_is_the_squared_distance_between_means_at_any_scale(terms, jax):
    batch = batch_of(terms, 20)
    control, treated = by_arm(batch)
    expected = ((treated.mean(axis=0) - control.mean(axis=0)) ** 2).sum()
    for scale in (1, 0.1):
        scaled = batch._replace(representation=scale * batch.representation)
        assert jax.jit(terms.mmd)(scaled) == pytest.approx(expected, rel=1e-4)


def test_discrepancy_is_the_spectral_norm_of_the_gap_in_second_moments(terms, jax):
    batch = batch_of(terms, 20)
    seen, opposite = (
        np.column_stack([batch.points, arm]) for arm in (batch.rows.head, 1 - batch.rows.head)
    )
    expected = np.linalg.norm(seen.T @ seen - opposite.T @ opposite, 2) / 64
    assert jax.jit(terms.discrepancy)(batch) == pytest.approx(expected, rel=1e-4)


def test_wasserstein_is_the_cost_of_a_blurred_cheapest_matching(terms, jax):
    batch = batch_of(terms)
    costs = cdist(*by_arm(batch))
    plan = np.exp(-10 * costs / costs.mean())
    for axis in [0, 1] * 500:
        plan /= len(plan) * plan.sum(axis=axis, keepdims=True)
    found = jax.jit(terms.wasserstein)(batch)
    assert found == pytest.approx((plan * costs).sum(), rel=0.02)
    assert costs[linear_sum_assignment(costs)].mean() < found < costs.mean()


def test_importance_weights_make_each_arm_stand_for_both(terms):
    assert terms.importance_weights(np.array([0.2, 0.8]), np.array([0.2, 0.8])) == pytest.approx(2)
    # Two kinds of row, treated one time in ten and one time in two.
    chances = np.array([0.1, 0.5])
    treated, control = chances / chances.sum(), (1 - chances) / (1 - chances).sum()
    weights = terms.importance_weights(chances.mean(), chances)
    assert treated * weights == pytest.approx(treated + control)


def test_importance_replaces_the_mean_error_by_the_weighted_one(terms, jax):
    slopes = np.array([[0, 0.5]] * 3)
    batch = batch_of(terms, 16, **{"chance": slopes, "chance bias": np.zeros(2)})
    own = batch.own(softmax(batch.points @ slopes, axis=1))
    weights = 1 + np.where(batch.rows.head, 1 / 3, 3) * (1 - own) / own
    found = batch.errors.mean() + jax.jit(terms.importance)(batch)
    expected = np.average(batch.errors, weights=weights) - np.log(own).mean()
    assert found == pytest.approx(expected, rel=1e-4)


def test_the_targeted_step_is_at_rest_where_weighted_residuals_cancel(terms, jax):
    chances = np.array([0.75, 0.25])
    batch = batch_of(terms, 16, **{"chance": np.zeros((3, 2)), "chance bias": np.log(chances)})
    residuals = batch.rows.target - batch.own(batch.responses)
    rest = np.array([residuals[batch.rows.head == arm].mean() for arm in (0, 1)]) * chances / 0.1

    @jax.jit
    @jax.grad
    def slope(step, batch):
        return terms.targeted(batch._replace(weights=batch.weights | {"step": step}))

    assert np.abs(slope(rest, batch)).max() < 1e-4 * np.abs(slope(np.zeros(2), batch)).max()


def test_sites_six_rows(terms, jax):
    scores = np.array([0.52, 0.95, 0.9, 0.7, 0.45, 0.05, 0.05, 0.1, 0.3])
    assert jax.jit(terms.hard_cases)(scores, np.arange(9) < 4).tolist() == [0, 4, 5, 7, 1, 2]


def test_blr_asks_the_other_arm_for_the_nearest_rows_outcome(terms, jax):
    batch = batch_of(terms)
    rows = BLR()._with_hints(batch.rows)
    distances = cdist(rows.inputs, rows.inputs) + 1e9 * (rows.head[:, None] == rows.head)
    nearest = rows.target[distances.argmin(axis=1)]
    expected = np.mean((batch.responses[np.arange(64), 1 - rows.head] - nearest) ** 2)
    found = jax.jit(terms.neighbour_outcome)(batch._replace(rows=rows))
    assert found == pytest.approx(expected, rel=1e-4)


def targeted_campaign(seed):
    """The first feature moves both arm and outcome, the second only the arm, the third only the
    outcome, and the last two nothing."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 5))
    chance = expit(0.7 * X[:, 0] + 0.7 * X[:, 1])
    arm = rng.binomial(1, chance)
    return X, X[:, 0] + X[:, 2] + arm + rng.normal(size=len(X)), arm, chance


X, _, ARM, CHANCE = targeted_campaign(1)


@cache
def represented(learner, **settings):
    """New rows' representation, with a total variance of 1."""
    *data, chance = targeted_campaign(0)
    points = learner(networks=1, **settings).fit(*data, propensity=chance).representations(X)[0]
    return (points - points.mean(axis=0)) / np.sqrt(points.var(axis=0).sum())


def imbalance(points):
    """The energy distance between the arms, which no loss term uses."""
    control, treated = points[ARM == 0], points[ARM == 1]
    within = cdist(control, control).mean() + cdist(treated, treated).mean()
    return 2 * cdist(control, treated).mean() - within


@pytest.mark.parametrize(
    ("learner", "settings"),
    [(CFR, {}), (CFR, {"distance": "wasserstein"}), (BNN, {}), (BLR, {}), (SITE, {})],
)
def test_the_balance_penalty_lowers_the_imbalance_of_new_rows(learner, settings):
    # A faint penalty in place of none keeps the compiled loop the same.
    faint, strong = (represented(learner, balance=balance, **settings) for balance in (1e-9, 3))
    assert imbalance(strong) < 0.6 * imbalance(faint)


def test_ace_keeps_neighbours_in_the_features_close():
    def kept(similarity):
        found = kneighbors_graph(represented(ACE, similarity=similarity), 10)
        return found.multiply(kneighbors_graph(X, 10)).sum() / found.sum()

    assert kept(1) > 2 * kept(1e-9)


def test_site_keeps_rows_with_like_propensities_close():
    def gap(similarity):
        rows, neighbours = kneighbors_graph(represented(SITE, similarity=similarity), 10).nonzero()
        return np.abs(CHANCE[rows] - CHANCE[neighbours]).mean()

    assert gap(30) < 0.7 * gap(1e-9)


def test_dragonnet_keeps_what_predicts_the_arm():
    def explained(learner):
        """The share of the representation's variance that follows the second feature."""
        points = represented(learner)
        return LinearRegression().fit(X[:, [1]], points).predict(X[:, [1]]).var(axis=0).sum()

    assert explained(DragonNet) > max(0.05, 3 * explained(TARNet))
