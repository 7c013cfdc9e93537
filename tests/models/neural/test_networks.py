import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from liftline.errors import LiftlineError
from liftline.inference import Sample
from liftline.models import BLR, CFR, AutoUplift, TARNet
from liftline.models.neural.rows import Batches, Rows
from liftline.models.neural.scaling import Inputs, OutcomeScale
from liftline.pipelines import jobs
from tests.models.neural import related
from tests.projects import flat
from tests.simulate import campaign

TRAINING, FRESH = campaign(1500), campaign(500, seed=1)


def without_jax(code, *arguments):
    """Run `code` in a process in which importing JAX fails, as it does without the extra."""
    hide = "import sys; sys.modules.update(jax=None, jaxlib=None, optax=None)\n"
    command = [sys.executable, "-c", hide + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def fit(model, data=TRAINING):
    return model.set_params(control="holdout").fit(*data.data, propensity="randomized")


def test_without_the_extra_fitting_says_what_to_install():
    code = """
from liftline.errors import LiftlineError
from liftline.models import LEARNERS
try:
    LEARNERS["cfr"]().fit([[1], [2], [3], [5]], [3, 1, 4, 1], [0, 1, 1, 0])
except LiftlineError as error:
    print(error)
"""
    assert 'pip install ".[neural]"' in without_jax(code)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TARNet(networks=0), "`networks` is a whole number"),
        (TARNet(batch_size=0.5), "`batch_size` is a whole number"),
        (TARNet(learning_rate=0), "must be above 0"),
        (TARNet(trunk=[32, -1]), "list layer widths"),
        (CFR(balance=-1), "`balance` is a number of at least 0"),
        (CFR(distance="wasserstien"), "wasserstein"),
        (BLR(trunk=[8]), "no hidden layers"),
    ],
)
def test_a_wrong_setting_is_named(model, message):
    with pytest.raises(LiftlineError, match=message):
        fit(model)


@pytest.mark.parametrize(
    ("outcome", "link"),
    [("normal", "identity"), ("binary", "logit"), ("count", "log"), ("revenue", "log")],
)
def test_an_untrained_network_predicts_the_mean_through_the_outcomes_link(outcome, link):
    data = campaign(500, outcome=outcome)
    scale = OutcomeScale.learn(Sample.of(*data.data, control="holdout"))
    assert scale.link == link
    assert scale.expected(np.zeros(1)) == pytest.approx(data.y.mean())


def test_inputs_are_of_modest_size_whatever_the_columns_hold():
    rng = np.random.default_rng(0)
    X = TRAINING.X.assign(cents=1e6 * rng.pareto(1, 1500), same=3.0, empty=np.nan)
    features = Sample.of(X, TRAINING.y, TRAINING.arm, control="holdout").features
    inputs = Inputs.learn(features)
    cents = inputs.transform(features)[:, features.dense_names.index("cents")]
    # Plain standardising would leave the middle half of this column all but constant.
    assert np.ptp(np.quantile(cents, [0.25, 0.75])) > 0.5
    wild = features.encoder.transform(X.assign(cents=1e30, same=-1e9, empty=1e9))
    assert np.abs(inputs.transform(wild)).max() <= 9


def test_batches_hold_the_arms_equally_and_still_give_the_weighted_mean():
    rng = np.random.default_rng(0)
    head, weight = (rng.random(1000) < 0.05).astype(int), rng.exponential(size=1000)
    target = 10 * head + weight
    batches = Batches(Rows(target, head, target, target, weight, target), np.arange(1000), rng)
    drawn = batches.gather(batches.draw((20_000,)))
    assert drawn.head.mean() == pytest.approx(0.5, abs=0.001)
    expected = np.average(target, weights=weight)
    assert np.mean(drawn.weight * drawn.target) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_a_campaign_registers_a_network_that_scores_without_jax(tmp_path):
    models = [{"learner": "cfr", "settings": {"trunk": [32, 32]}}, "transformed_outcome"]
    result = jobs.run(flat(tmp_path, campaign(3000), models=models)).data
    assert result["winner"] == "cfr"
    code = """
import mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model(sys.argv[2])
model.predict(pandas.read_csv(sys.argv[3])).to_parquet(sys.argv[4])
"""
    paths = tmp_path / "test.csv", tmp_path / "served.parquet"
    without_jax(code, result["tracking_uri"], result["model_uri"], *paths)
    scored, served = (pd.read_parquet(path).effect_email for path in (result["scores"], paths[1]))
    np.testing.assert_allclose(served, scored, atol=1e-6)
    assert np.corrcoef(served, campaign(3000).truth.email)[0, 1] > 0.9


@pytest.mark.slow
def test_a_network_is_a_candidate_in_auto_uplift_and_scores_there_without_jax(tmp_path):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(1500, 8)), rng.integers(0, 2, 1500)
    effects = 2 * np.sin(X.sum(axis=1) / 2)  # smooth, and along no single feature
    y = arm * effects + 0.3 * rng.normal(size=1500)
    model = AutoUplift(candidates={"tarnet": TARNet(networks=1)})
    model.fit(X, y, arm, propensity="randomized").save(tmp_path / "model")
    assert model.weights_["tarnet"] > 0.5
    code = """
from liftline.models import load
print(load(sys.argv[1]).predict([[0.4] * 8])[0])
"""
    found = float(without_jax(code, tmp_path / "model"))
    assert found == pytest.approx(model.predict([[0.4] * 8])[0])
    assert found == pytest.approx(2 * np.sin(1.6), abs=0.3)


@pytest.mark.slow
def test_other_rows_outcomes_and_strengths_reuse_the_compiled_loop():
    from liftline.models.neural.compiled.loop import _steps

    fit(CFR(networks=1, max_rounds=1))
    compiled = _steps._cache_size()
    other = campaign(700, outcome="binary")
    other.X = other.X.drop(columns="age")
    fit(CFR(networks=2, max_rounds=1, balance=2, learning_rate=0.1, weight_decay=1), other)
    assert _steps._cache_size() == compiled > 0


@pytest.mark.slow
def test_threads_do_not_change_the_model():
    one, two = (fit(TARNet(networks=2, n_jobs=count)).predict(FRESH.X) for count in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.slow
def test_most_of_what_heads_learn_from_noise_is_not_reported():
    reported = learned = 0
    for seed in range(4):
        model = fit(TARNet(), campaign(1500, seed, size=0))
        untouched = replace(model.effect_.model, trust=1.0)
        reported += model.predict(FRESH.X).var()
        learned += np.diff(untouched.predict(model.encoder_.transform(FRESH.X))).var()
    assert reported < learned / 2


@pytest.mark.slow
def test_a_feature_with_no_linear_trend_is_not_dropped():
    table, effects = related.experiment(4000, np.random.default_rng(1))
    predicted = related.fit(TARNet(networks=2), table).predict(related.features(table))
    # Without the term in |x2|, the error would be 0.48 or more.
    assert np.sqrt(np.mean((predicted - effects) ** 2)) < 0.4


@pytest.mark.slow
def test_rows_unlike_any_seen_get_no_runaway_effect():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(3000, 10)), rng.integers(0, 2, 3000)
    y = rng.poisson(np.exp((1 + arm) * X.sum(axis=1) / 6))
    model = TARNet(networks=1).fit(X, y, arm, propensity="randomized")
    assert 0 <= model.predict(np.full((1, 10), 4.0))[0] < 2.1 * y.max()


@pytest.mark.slow
def test_divergence_is_reported():
    with pytest.raises(LiftlineError, match="diverged"):
        fit(TARNet(networks=1, learning_rate=1e30))


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "target"), [(TARNet, 0.85), (CFR, 0.75)])
def test_ihdp(public_data, learner, target):
    for replication in (13, 20):
        table = np.loadtxt(public_data / "ihdp" / f"ihdp_npci_{replication}.csv", delimiter=",")
        test = np.arange(len(table)) % 10 == 0
        model = learner().fit(table[~test, 5:], table[~test, 1], table[~test, 0])
        errors = model.predict(table[test, 5:]) - (table[test, 4] - table[test, 3])
        assert np.sqrt(np.mean(errors**2)) < target
