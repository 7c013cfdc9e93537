"""After each fault: a clear error, nothing lost, and a rerun that works."""

import json
import os
import signal
import subprocess
import zipfile

import pandas as pd
import pytest

from liftline.cli import main
from liftline.mlflow_config.registry import CHAMPION
from liftline.pipelines import jobs
from tests.projects import LIFTLINE, background, command, shop, until

CUSTOMERS = 3000


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    campaign = shop(
        tmp_path_factory.mktemp("faults"), CUSTOMERS, targeting={"export": "../send.csv"}
    )
    jobs.run(campaign)
    return campaign


def kept(campaign):
    files = [campaign.project / "send.csv", *(campaign.output / "decisions").iterdir()]
    return campaign.registry.holder(CHAMPION), {file: file.read_bytes() for file in files}


def assert_survives(campaign, capsys, file, damage, job, cause):
    before, whole = kept(campaign), file.read_bytes()
    arguments = [job, str(campaign.file), "--no-prefect", "--replace"]
    damage(file)
    status = main(arguments)
    file.write_bytes(whole)
    assert (status, cause in capsys.readouterr().err) == (2, True)
    assert kept(campaign) == before
    assert main(["score", *arguments[1:]]) == 0


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def overwrite_middle(file):
    content = bytearray(file.read_bytes())
    middle = len(content) // 2
    content[middle // 2 : middle] = b"\xff" * (middle - middle // 2)
    file.write_bytes(content)


def from_the_future(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", json.dumps({"format_version": 99}))


@pytest.mark.parametrize("damage", [truncate, overwrite_middle])
@pytest.mark.parametrize(
    ("table", "job"), [("orders", "score"), ("customers", "score"), ("assignments", "run")]
)
def test_a_damaged_table_is_named(campaign, capsys, table, job, damage):
    file = campaign.project / "data" / f"{table}.parquet"
    assert_survives(campaign, capsys, file, damage, job, file.name)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(truncate, "damaged"), (overwrite_middle, "damaged"), (from_the_future, "Upgrade Liftline")],
)
def test_a_damaged_or_newer_model_is_refused(campaign, capsys, damage, cause):
    (file,) = campaign.state.rglob("deployment.liftline")
    assert_survives(campaign, capsys, file, damage, "score", cause)


def test_a_damaged_tracking_database_is_named(tmp_path, capsys):
    campaign = shop(tmp_path, 100)
    campaign.state.mkdir(exist_ok=True)
    (campaign.state / "mlflow.db").write_text("not a database" * 100)
    assert main(["score", str(campaign.file), "--no-prefect"]) == 2
    assert "mlflow.db failed" in capsys.readouterr().err


@pytest.mark.parametrize("damage", [truncate, overwrite_middle])
def test_a_damaged_feature_table_is_built_again(campaign, damage):
    path = campaign.project / jobs.features(campaign).data["table"]
    whole = pd.read_parquet(path)
    damage(path)
    pd.testing.assert_frame_equal(pd.read_parquet(jobs.features(campaign).data["table"]), whole)


@pytest.mark.slow
@pytest.mark.parametrize("room", [2_000, 100_000, 300_000])
def test_a_disk_without_room(campaign, room):
    before = kept(campaign)
    done = subprocess.run(
        [
            "prlimit",
            f"--fsize={room}",
            *LIFTLINE,
            "run",
            campaign.file,
            "--no-prefect",
            "--replace",
        ],
        # The limit would cut short the bytecode that other processes share.
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert "room" in done.stderr
    assert kept(campaign) == before
    assert jobs.score(campaign, replace=True).data["scored_by"] == 1


def test_a_tracking_database_that_was_cut_short_in_the_making(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    registry = shop(tmp_path, 100).registry
    with monkeypatch.context() as patch:
        patch.setattr("alembic.op.create_table", interrupted)
        with pytest.raises(KeyboardInterrupt):
            registry.holder(CHAMPION)
    assert not (tmp_path / ".liftline" / "mlflow.db").exists()
    assert registry.holder(CHAMPION) is None


@pytest.mark.slow
def test_ctrl_c_in_a_flow(tmp_path):
    campaign, log = shop(tmp_path, CUSTOMERS), tmp_path / "run.log"
    with background([*LIFTLINE, "run", campaign.file], log) as process:
        until(lambda: "Grading" in log.read_text() or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert "Traceback" not in log.read_text()
    assert campaign.registry.holder(CHAMPION) is None
    assert not list(campaign.output.rglob("*.parquet"))
    assert len(pd.read_parquet(command("run", campaign.file)[0]["scores"])) == CUSTOMERS
