from datetime import datetime
from pathlib import Path

import pytest

from liftline.errors import LiftlineError
from liftline.models import Boosting
from liftline.pipelines.loading import load_campaign

SHORTEST = (Path(__file__).parents[2] / "examples" / "hillstrom.yaml").read_text()
LOGGED = (
    SHORTEST.partition("features:")[0]
    + """
features:
  columns: [recency]
  events: {orders: {table: o.csv, id: id, time: at, complete_until: %s}}"""
)


def load(folder, text, encoding="utf-8"):
    (folder / "c.yaml").write_text(text, encoding)
    return load_campaign(folder / "c.yaml")


@pytest.mark.parametrize(
    "label", ["No", "off", "007", "1.10", "1e3", "2024-01-01", "12:30", "对照"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_stay_as_they_are_written(tmp_path, label, encoding):
    campaign = load(tmp_path, SHORTEST.replace("No E-Mail", label), encoding)
    assert campaign.experiment.control == label


@pytest.mark.parametrize("day", ["2025-04-15", "20250415"])
def test_a_date_is_no_count_of_seconds(tmp_path, day):
    log = load(tmp_path, LOGGED % day).features.events["orders"]
    assert log.complete_until == datetime(2025, 4, 15)


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    (tmp_path / "pipelines").mkdir()
    (tmp_path / "tracking.yaml").write_text("uri: sqlite:///runs.db")
    campaign = load(tmp_path / "pipelines", SHORTEST + "tracking: ../tracking.yaml")
    assert campaign.experiment.table.path == tmp_path / "pipelines" / "hillstrom.csv"
    assert campaign.tracking.uri == f"sqlite:///{tmp_path}/runs.db"
    carried = "models: [{learner: joint_t_learner, settings: {earlier: {table: a.csv}}}]"
    (candidate,) = load(tmp_path, SHORTEST + carried).models.candidates
    assert candidate.settings == {"earlier": {"table": str(tmp_path / "a.csv")}}
    assert campaign.project == load(tmp_path, SHORTEST).project == tmp_path
    assert load_campaign(tmp_path) == campaign


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SHORTEST.replace("treatment:", "treatmnet:"), "Did you mean 'treatment'"),
        (SHORTEST.replace("  assignment: randomized\n", ""), "only you know"),
        (SHORTEST.replace("[recency", "[Visit, recency"), "'visit' is the outcome"),
        (SHORTEST.replace("[recency", "[segment, recency"), "'segment' is the treatment"),
        (SHORTEST.replace("name: hillstrom", "name: ../up"), "name: Use up to 100 letters"),
        (SHORTEST.replace("outcome: visit", "outcome: {events: x}"), "within: This key is req"),
        (SHORTEST + "name: again", "'name' is repeated"),
        (SHORTEST + "targeting: {budget: 5}", "need each offer's `costs`"),
        (SHORTEST + "targeting: {budget: '5,000'}", "valid number.*5,000"),
        (SHORTEST + "targeting: {budget: 5,000}", "'000' has no value"),
        (SHORTEST + "targeting: {budget: 5.000}", "Is 5.000 in thousands"),
        (SHORTEST + "targeting: {caps: {a: 2.000}}", "Is 2.000 in thousands"),
        (SHORTEST + "targeting: {margin: 30, order_value: 80}", "write 0.3 for 30%"),
        (LOGGED % "15.04.2025", "as year-month-day"),
        (SHORTEST + "schedule: {score: daily}", "not a cron"),
        (SHORTEST + "schedule: {timezone: Mars}", "not a zone"),
        (SHORTEST + "models: absent.yaml", "Cannot read"),
        ("- a list", "Expected keys and values"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, text, message):
    with pytest.raises(LiftlineError, match=message):
        load(tmp_path, text)


def test_model_settings_get_their_types(tmp_path):
    models = """
models:
  outcome_model: {class: sklearn.linear_model.Ridge, alpha: 0.5, positive: true}
  candidates: [{learner: dr_learner, settings: {effect_model: {leaves: 4}}}]"""
    model = load(tmp_path, SHORTEST + models).models.build("none")["dr_learner"]
    assert repr(model.outcome_model) == "Ridge(alpha=0.5, positive=True)"
    assert repr(model.effect_model) == repr(Boosting(leaves=4))
    with pytest.raises(LiftlineError, match="Did you mean 'x_learner'"):
        load(tmp_path, SHORTEST + "models: [XLearner]").models.build("none")
