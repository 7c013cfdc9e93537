import json

import numpy as np
import pandas as pd
import pytest

from liftline.analysis import analyze
from liftline.errors import LiftlineError
from tests.analysis import scenarios


@pytest.fixture
def test():
    return scenarios.planted(np.random.default_rng(0), rows=600)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": "why"}, "No column is named 'why'"),
        ({"features": ["thirft"]}, "Did you mean 'thrift'"),
        ({"features": ["y"]}, "'y' is the treatment or an outcome"),
        ({"segments": ["arm = email"]}, "'arm' is the treatment or an outcome"),
        ({"segments": ["chanel"]}, "neither a column nor a rule.*Did you mean 'channel'"),
        ({"segments": ["channel = ap"]}, "Did you mean 'app'"),
        ({"segments": ["channel > app"]}, "is a category"),
        ({"segments": ["age > old"]}, "must be a number"),
        ({"control": None}, "which arm is the `control`"),
        ({"split": {"email": 1}}, "a share above zero for each"),
        ({"assignment": "random-ish"}, "randomized or observational"),
        ({"assignment": "observational", "features": ()}, "needs the `features`"),
        ({"outcome": "channel", "features": ()}, "In the column 'channel'"),
        ({"outcome": []}, "at least one"),
    ],
)
def test_mistakes_are_named(test, change, message):
    with pytest.raises(LiftlineError, match=message):
        analyze(**test | change)


def test_a_copy_of_an_outcome_and_an_arm_without_outcomes_are_refused(test):
    table = test["table"]
    with pytest.raises(LiftlineError, match="'thrift' is the outcome"):
        analyze(**test | {"table": table.assign(thrift=2 * table.y)})
    with pytest.raises(LiftlineError, match="'email' has 0 usable rows"):
        analyze(**test | {"table": table.assign(y=table.y.mask(table.arm == "email"))})


@pytest.mark.parametrize("arms", [("no", "yes"), ("none", "10")])
def test_a_file_gives_the_frames_result_whatever_its_labels(test, tmp_path, arms):
    table = test["table"].assign(y=lambda table: table.y > 0)
    expected = analyze(**test | {"table": table}).effects["email"].value
    table["arm"] = table.arm.map({"holdout": arms[0], "email": arms[1]})
    table["y"] = np.where(table.y, "no", "yes")
    table.rename(columns=str.upper).to_csv(tmp_path / "test.csv", sep=";", index=False)
    found = analyze(**test | {"table": tmp_path / "test.csv", "control": arms[0]}, positive="no")
    assert found.effects[arms[1]].value == pytest.approx(expected)


def test_the_same_seed_gives_the_same_report_and_the_table_is_untouched(test):
    before = test["table"].copy()
    assert analyze(**test).html == analyze(**test).html
    pd.testing.assert_frame_equal(test["table"], before)


@pytest.mark.parametrize("rows", [12, 60, 400])
def test_small_and_degenerate_tables_give_a_report(rows, tmp_path):
    table = scenarios.planted(np.random.default_rng(1), rows=rows)["table"]
    table = table.assign(
        flat=1, empty=np.nan, name=[f"n{row}" for row in range(rows)], sold=table.y > 1
    )
    features = [*scenarios.FEATURES, "flat", "empty", "name"]
    found = analyze(
        **scenarios.arguments(table, features=features, outcome=["sold", "y"]),
        segments=["flat", "empty", "member"],
    )
    assert ("too small to tell" in found.verdict[1]) == (rows < 100)
    assert "<svg" in found.save(tmp_path / "report.html").read_text()
    saved = json.loads(found.save(tmp_path / "report.json").read_text())
    assert saved == json.loads(json.dumps(found.to_dict(), allow_nan=False))


def test_a_report_never_overwrites_a_table(test, tmp_path):
    with pytest.raises(LiftlineError, match="ends in"):
        analyze(**test | {"features": ()}).save(tmp_path / "test.csv")


@pytest.mark.slow
def test_a_notebook_reads_a_file_and_shows_the_report(test, tmp_path):
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    test["table"].to_csv(tmp_path / "test.csv", index=False)
    cell = new_code_cell(
        "from liftline.analysis import analyze\n"
        "analyze('test.csv', treatment='arm', control='holdout', outcome='y')"
    )
    NotebookClient(new_notebook(cells=[cell]), resources={"metadata": {"path": tmp_path}}).execute()
    assert "<iframe" in cell.outputs[-1].data["text/html"]
