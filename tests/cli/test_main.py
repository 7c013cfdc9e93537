import json
import subprocess
import sys
from datetime import datetime

import mlflow
import numpy as np
import pandas as pd
import pytest

from liftline.cli import main
from liftline.pipelines.scheduling import due_times
from tests.projects import flat
from tests.simulate import campaign as simulated

LOAD_ELSEWHERE = """
import sys
# As on a machine without Liftline: the model must bring its own code.
sys.path = [path for path in sys.path if not path.endswith("src")]
import mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model(sys.argv[2])
assert "artifacts" in sys.modules["liftline"].__file__
raw = pandas.read_csv("test.csv").astype({"channel": "category", "member": int}).iloc[:, ::-1]
assert model.predict(raw[:0]).empty
model.predict(raw).to_parquet("answers.parquet")
"""


def test_help_loads_no_heavy_library():
    script = "import sys, liftline.cli as c; c.parser().format_help(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "pydantic", "prefect", "mlflow"} & set(loaded)


def test_a_mistake_exits_2_with_its_cause(tmp_path, capsys):
    campaign = flat(tmp_path, features=["thrift", "activty"])
    assert main(["run", str(campaign.file), "--no-prefect", "--json"]) == 2
    printed = capsys.readouterr()
    assert "Did you mean 'activity'" in json.loads(printed.out)["error"]
    assert "Traceback" not in printed.err


def test_init_overwrites_nothing(tmp_path):
    own = [tmp_path / "data" / "orders.parquet", tmp_path / "features" / "shop.yaml"]
    for file in own:
        file.parent.mkdir()
        file.write_text("mine")
    assert main(["init", str(tmp_path), "--customers", "50"]) == 0
    assert [file.read_text() for file in own] == ["mine", "mine"]
    assert (tmp_path / "pipelines" / "coupons.yaml").exists()


def test_a_run_registers_a_model_that_another_process_calls_on_raw_rows(tmp_path, capsys):
    offer = "20% off @ <b>$5$</b>/../"
    campaign = flat(tmp_path, simulated(3000, offers=(offer,), outcome="binary"))
    assert main(["run", str(campaign.file), "--no-prefect", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["effects"][offer]["low"] > 0
    uris = result["tracking_uri"], result["model_uri"]
    subprocess.run([sys.executable, "-c", LOAD_ELSEWHERE, *uris], cwd=tmp_path, check=True)
    scores, answers = map(pd.read_parquet, (result["scores"], tmp_path / "answers.parquet"))
    np.testing.assert_allclose(answers[f"effect_{offer}"], scores[f"effect_{offer}"])
    client = mlflow.MlflowClient(uris[0], uris[0])
    metrics = client.get_run(client.get_model_version("flat", "1").run_id).data.metrics
    assert metrics["sklift_qini_auc_score"] > 0
    assert not list((campaign.state / "artifacts").rglob("*.pkl"))


@pytest.mark.parametrize(("last", "count"), [("2025-03-31", 3), ("2025-03-31T05:00", 2)])
def test_a_backfill_follows_the_cron_across_a_clock_change(tmp_path, last, count):
    campaign = flat(tmp_path, schedule={"score": "0 6 * * *", "timezone": "Europe/Paris"})
    times = due_times(campaign, datetime(2025, 3, 29), datetime.fromisoformat(last))
    expected = [
        "2025-03-29T06:00:00+01:00",
        "2025-03-30T06:00:00+02:00",
        "2025-03-31T06:00:00+02:00",
    ]
    assert [time.isoformat() for time in times] == expected[:count]


@pytest.mark.parametrize("name", ["why? shop", "100%25"])
def test_a_path_that_sqlite_would_misread_is_refused_before_anything_is_written(
    tmp_path, capsys, name
):
    (folder := tmp_path / name).mkdir()
    assert main(["train", str(flat(folder).file), "--no-prefect"]) == 2
    assert "Rename the folder" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_slip_in_the_flags_is_json_too(capsys):
    assert main(["score", "--as-of", "soon", "--json"]) == 2
    assert "--as-of" in json.loads(capsys.readouterr().out)["error"]


def test_an_ambiguous_table_names_the_flag_that_settles_it(tmp_path, capsys):
    (table := tmp_path / "a.csv").write_text("arm;y\n0;1.234\n1;2.345\n")
    assert main(["analyze", str(table), "--treatment", "arm", "--outcome", "y"]) == 2
    assert 'Set --decimal "." or --decimal ",".' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "unused"),
    [
        ("import liftline.pipelines.jobs", {"mlflow", "sklearn", "numba", "matplotlib"}),
        ("import liftline.mlflow_config.registry", {"lightgbm", "sklearn", "numba"}),
    ],
)
def test_a_job_loads_only_the_libraries_that_it_uses(code, unused):
    script = f"{code}, sys; print(*sys.modules)"
    assert not unused & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )
