import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from liftline.analysis import analyze
from liftline.cli import main
from tests.analysis import scenarios

COMMAND = ["analyze", "test.csv", "--treatment=arm", "--control=holdout", "--outcome=y"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = scenarios.planted(np.random.default_rng(0), 2, 1500, "channel == 'app'")["table"]
    table = table.rename(columns={"age": "age, years"})
    table.to_csv("test.csv", index=False)
    return table


def test_the_command_gives_the_functions_result(table, capsys):
    flags = ["--features", 'activity, "age, years"', "--features=channel", "--json"]
    assert main([*COMMAND, *flags, "--split", "holdout=50%,email=50%"]) == 0
    printed = json.loads(capsys.readouterr().out)
    found = analyze(**scenarios.arguments(table, features=["activity", "age, years", "channel"]))
    assert printed["effects"]["email"] == pytest.approx(found.effects["email"].to_dict())
    assert printed["segments"][0]["rule"] == "channel = app"
    assert Path(printed["report"]) == Path("test-report.html").resolve()
    assert "channel = app" in Path(printed["report"]).read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (COMMAND[:2], "--treatment and --outcome"),
        ([*COMMAND, "--output=test.csv"], "ends in .html"),
        ([*COMMAND, "--decimal=x"], "--decimal"),
        ([*COMMAND, "--seed=-1"], "at least 0"),
        (["analyze", "absent.csv", *COMMAND[2:]], "no table at"),
    ],
)
def test_a_mistake_exits_with_its_cause(table, capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_it_loads_neither_prefect_nor_mlflow(table):
    code = (
        f"import sys, liftline.cli; assert liftline.cli.main({COMMAND}) == 0; "
        "assert not {'prefect', 'mlflow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_it_logs_to_mlflow_on_request(table, tmp_path):
    uri = f"sqlite:///{tmp_path}/runs.db"
    assert main([*COMMAND, "--mlflow", uri]) == 0
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("test").experiment_id])
    means = table.groupby("arm").y.mean()
    assert run.data.metrics["effect_y_email"] == pytest.approx(means["email"] - means["holdout"])
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["report.html"]


def test_a_campaign_gives_its_tables_result(table):
    Path("mail.yaml").write_text(
        "name: mail\nfeatures: [activity, channel]\nexperiment:\n  table: test.csv\n"
        "  treatment: arm\n  control: holdout\n  outcome: y\n  assignment: randomized\n"
    )
    assert main(["analyze", "mail.yaml", "--segments=member", "--output=mail.json"]) == 0
    saved = json.loads(Path("mail.json").read_text())
    test = scenarios.arguments(table, features=["activity", "channel"], segments="member")
    assert saved["effects"]["email"] == pytest.approx(analyze(**test).effects["email"].to_dict())
