import numpy as np
import pandas as pd
import pytest

from liftline.errors import LiftlineError
from liftline.pipelines.grading import grade
from liftline.pipelines.records import findings
from liftline.pipelines.rows import load_rows
from liftline.pipelines.training import train
from tests.projects import flat
from tests.simulate import campaign as simulated


def test_grading_rows_neither_fit_nor_choose(tmp_path):
    data, models = simulated(2000), ["transformed_outcome", "x_learner", "t_learner"]
    first = train(flat(tmp_path, data, models=models))
    data.y[first.grading] = np.random.default_rng(0).normal(50, 20, len(first.grading))
    second = train(flat(tmp_path, data, models=models))
    assert first.deployment.model is first.models[first.winner]
    for name in models:
        assert first.losses[name].value == second.losses[name].value
        np.testing.assert_array_equal(*(t.models[name].predict(data.X) for t in (first, second)))


def test_a_clearly_better_candidate_displaces_the_first(tmp_path):
    blind = {"learner": "dr_learner", "settings": {"effect_model": {"rounds": 1}}}
    assert train(flat(tmp_path, simulated(4000), models=[blind, "x_learner"])).winner == "x_learner"


def test_a_customer_in_several_waves_is_on_one_side_and_counts_once(tmp_path):
    once = simulated(800)
    waves = simulated(800)
    waves.X, waves.y, waves.arm = pd.concat([once.X] * 4), np.tile(once.y, 4), np.tile(once.arm, 4)
    ids = np.tile(np.arange(800), 4)
    training = train(flat(tmp_path, waves, {"customer": ids}, experiment={"id": "customer"}))
    assert not set(ids[training.grading]) & set(np.delete(ids, training.grading))
    single = train(flat(tmp_path, once)).everyone.average_effects()["email"]
    repeated = training.everyone.average_effects()["email"]
    assert repeated.std_error == pytest.approx(single.std_error, rel=0.15)


def test_a_targeted_campaign_may_not_call_itself_randomized(tmp_path):
    data = simulated(3000, confounding=1.5, size=0)
    with pytest.raises(LiftlineError, match="predict the arm, above all 'activity'"):
        train(flat(tmp_path, data))
    known = {"propensity": {"email": "chance"}}
    for experiment in ({"assignment": "observational"}, known):
        campaign = flat(tmp_path, data, {"chance": data.propensity.email}, experiment=experiment)
        low, high = train(campaign).everyone.average_effects()["email"].interval()
        assert low < 0 < high


def test_a_split_that_changed_between_waves_is_not_taken_for_an_effect(tmp_path):
    data, rng = simulated(4000, size=0), np.random.default_rng(0)
    late = np.arange(4000) >= 2000
    data.arm = np.where(rng.random(4000) < np.where(late, 0.8, 0.2), "email", "holdout")
    data.y = data.y + 2 * late
    day = {"day": np.where(late, "2025-02-01", "2025-01-01")}
    training = train(flat(tmp_path, data, day, experiment={"time": "day"}))
    low, high = training.everyone.average_effects()["email"].interval()
    assert low < 0 < high < 0.25
    assert "split between arms changed" in training.rows.notes[0]


def test_an_outcome_in_words_needs_its_positive_label(tmp_path):
    data = simulated(1000, outcome="binary")
    bought, data.y = data.y, np.where(data.y, "bought", "left")
    with pytest.raises(LiftlineError, match="positive: "):
        load_rows(flat(tmp_path, data))
    rows = load_rows(flat(tmp_path, data, experiment={"positive": "bought"}))
    np.testing.assert_array_equal(rows.sample.outcome, bought)


@pytest.mark.filterwarnings("ignore::liftline.errors.LiftlineWarning")
def test_rows_without_overlap_are_labelled_in_the_summary_and_the_scores(tmp_path):
    data = simulated(5000)
    data.arm[data.X.channel == "store"] = "holdout"
    campaign = flat(tmp_path, data, experiment={"assignment": "observational"})
    training = train(campaign)
    assert "given 'channel'" in " ".join(findings(campaign, training, grade(campaign, training)))
    assert (training.deployment.answer(data.X).extrapolated == (data.X.channel == "store")).all()
