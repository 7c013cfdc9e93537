import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from liftline.errors import LiftlineError
from liftline.models import EarlierExperiment, JointTLearner, TARNet, WarmStartTLearner, load
from liftline.pipelines.training import train
from tests.models.neural.related import experiment, features, fit, transfer_errors
from tests.projects import flat
from tests.simulate import campaign

pytestmark = pytest.mark.slow

OLD = campaign(3000, seed=2, offers=("off_5", "off_10"))
NEW, FRESH = (
    campaign(rows, seed, offers=("off_5", "off_10")) for rows, seed in [(150, 3), (500, 4)]
)


@pytest.fixture(scope="module")
def earlier():
    return TARNet(control="holdout", networks=2).fit(*OLD.data, propensity="randomized")


def warm_start(earlier, X=NEW.X, y=NEW.y, arm=NEW.arm):
    model = clone(WarmStartTLearner(control="holdout", networks=2, earlier=earlier))
    return model.fit(X, y, arm, propensity="randomized")


def test_transfer_beats_training_from_scratch_on_a_small_related_experiment():
    errors = pd.DataFrame(transfer_errors(seed) for seed in (0, 1)).mean()
    scratch = errors.filter(like="scratch").min()
    assert errors["Warm start"] < 0.8 * scratch
    assert errors["Joint training"] < 0.8 * scratch


@pytest.mark.parametrize("learner", [WarmStartTLearner, JointTLearner])
def test_an_earlier_experiment_with_opposite_effects_does_not_turn_the_ranking(learner):
    rng = np.random.default_rng(0)
    old, (new, truth) = experiment(2000, rng, strength=-1, bonus=-2)[0], experiment(400, rng)
    effects = fit(learner(earlier=EarlierExperiment(old), networks=2), new).predict(features(new))
    assert effects.mean() == pytest.approx(truth.mean(), abs=0.3)
    assert np.cov(effects, truth)[0, 1] > -1e-9


def test_columns_levels_and_offers_are_matched_by_name(earlier):
    # Commonest levels get the first codes, so this selection codes `channel` in another order.
    rows = (NEW.X.channel != earlier.encoder_.columns[3].levels[0]) | (NEW.X.index % 2 == 0)
    model = warm_start(earlier, NEW.X[rows].iloc[:, ::-1], NEW.y[rows], NEW.arm[rows])
    assert model.encoder_.columns[2].levels != earlier.encoder_.columns[3].levels
    np.testing.assert_allclose(
        model.representations(FRESH.X), earlier.representations(FRESH.X), atol=0.5
    )
    assert model.effects(FRESH.X).corrwith(FRESH.truth).min() > 0.85


def test_a_start_from_a_saved_model_is_saved_without_pickle(earlier, tmp_path):
    earlier.save(tmp_path / "earlier")
    warm_start(tmp_path / "earlier").save(tmp_path / "new")
    expected = warm_start(earlier).predict(FRESH.X)
    np.testing.assert_array_equal(load(tmp_path / "new").predict(FRESH.X), expected)


def test_a_campaign_names_an_earlier_table_and_its_model_keeps_none_of_it(tmp_path):
    old = campaign(3000, seed=2)
    old.X.assign(arm=old.arm, y=old.y).to_csv(tmp_path / "old.csv", index=False)
    table = {"table": str(tmp_path / "old.csv"), "treatment": "arm", "outcome": "y"}
    settings = {"networks": 2, "earlier": {"class": "liftline.models.EarlierExperiment", **table}}
    models = [{"learner": "joint_t_learner", "settings": settings}]
    model = train(flat(tmp_path, campaign(400), models=models)).deployment.model
    assert np.corrcoef(model.predict(old.X), old.truth.email)[0, 1] > 0.9
    model.save(tmp_path / "model")
    assert b'"pickle"' not in zipfile.ZipFile(tmp_path / "model").read("model.json")
    with pytest.raises(LiftlineError, match="a saved model does not keep it"):
        load(tmp_path / "model").fit(*old.data, propensity="randomized")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"X": NEW.X.drop(columns="age")}, "only one has age"),
        ({"X": NEW.X.assign(channel=1.0)}, "'channel' is a number here and a category"),
        ({"arm": np.char.replace(NEW.arm, "10", "20")}, "no offer 'off_20'"),
    ],
)
def test_experiments_that_do_not_match_are_refused(earlier, changed, message):
    with pytest.raises(LiftlineError, match=message):
        warm_start(earlier, **changed)


@pytest.mark.parametrize(
    ("learner", "given", "message"),
    [
        (WarmStartTLearner, TARNet(), "a fitted neural learner"),
        (WarmStartTLearner, "nowhere.liftline", "is not a file"),
        (JointTLearner, TARNet(), "needs the earlier rows"),
        (JointTLearner, EarlierExperiment(OLD.X), "no column 'treatment'"),
        (
            JointTLearner,
            EarlierExperiment(OLD.X.assign(treatment=OLD.arm, outcome=OLD.y > 1)),
            "earlier outcome is yes/no and this one is not",
        ),
    ],
)
def test_a_wrong_earlier_is_explained(learner, given, message):
    with pytest.raises(LiftlineError, match=message):
        learner(control="holdout", earlier=given).fit(*NEW.data, propensity="randomized")
