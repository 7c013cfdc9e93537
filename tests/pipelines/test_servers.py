"""Against real Prefect and MLflow servers, which these tests start on loopback."""

import os
import signal
import subprocess
import sys
from datetime import datetime

import httpx
import numpy as np
import pandas as pd
import pytest

from liftline.features import build_table
from liftline.mlflow_config.registry import CHAMPION
from liftline.pipelines import jobs
from liftline.pipelines.servers import free_port, running
from tests.projects import LIFTLINE, background, command, shop, until

pytestmark = pytest.mark.slow


def answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


def test_a_cron_fires_and_http_answers_equal_its_export(tmp_path):
    ports = [free_port() for _ in range(4)]
    tracking, prefect, own, plain = (f"http://127.0.0.1:{port}" for port in ports)
    settings = {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": f"{prefect}/api",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),  # noqa: PTH120
    }
    environment = os.environ | settings | {"MLFLOW_TRACKING_URI": tracking}
    campaign = shop(
        tmp_path / "shop",
        tracking={"uri": tracking},
        schedule={"train": None, "monitor": None, "score": "* * * * *", "timezone": "Asia/Tokyo"},
        targeting={"export": "../send/{as_of}.csv", "cooling_off": None},
    )
    for log, column in (
        ("orders", "ordered_at"),
        ("visits", "visited_at"),
        ("assignments", "assigned_at"),
    ):
        table = pd.read_parquet(file := campaign.project / "data" / f"{log}.parquet")
        table[column] += pd.Timestamp.now().floor("D") - pd.Timestamp("2025-08-04")
        table.to_parquet(file)
    stores = ["--backend-store-uri", f"sqlite:///{tmp_path}/mlflow.db"]
    stores += ["--artifacts-destination", str(tmp_path / "artifacts"), "--workers", "1"]
    mlflow_server = ["server", "--port", str(ports[0]), *stores]
    prefect_server = ["server", "start", "--port", str(ports[1]), "--no-ui"]
    with (
        running("mlflow", mlflow_server, ports[0], settings, tmp_path / "mlflow.log") as first,
        running("prefect", prefect_server, ports[1], settings, tmp_path / "prefect.log") as second,
    ):
        first.wait("/health")
        second.wait("/api/health")
        command("train", campaign.file, env=environment)
        tasks = httpx.post(f"{prefect}/api/task_runs/filter").json()
        assert [task["state_type"] for task in tasks] == ["COMPLETED"] * 6
        with background(
            [*LIFTLINE, "schedule", campaign.file], tmp_path / "schedule.log", env=environment
        ):
            log = tmp_path / "schedule.log"
            until(lambda: list(campaign.project.glob("send/2*")) or "Traceback" in log.read_text())
            assert "Traceback" not in log.read_text()
        export = max((campaign.project / "send").glob("2*.csv"))
        batch, due = pd.read_csv(export), datetime.strptime(export.stem, "%Y-%m-%dT%H%M%S%z")
        runs = httpx.post(f"{prefect}/api/flow_runs/filter").json()
        assert due in {datetime.fromisoformat(run["expected_start_time"]) for run in runs}
        cutoff = campaign.schedule.local(due).replace(tzinfo=None)
        audience = campaign.targeting.audience
        raw = build_table(
            audience, campaign.features, tmp_path, id="customer_id", as_of=cutoff
        ).read()
        body = f'{{"dataframe_split": {raw.to_json(orient="split", double_precision=15)}}}'
        champion = [
            "-m",
            "models:/coupons@champion",
            "--env-manager",
            "local",
            "--port",
            str(ports[3]),
        ]
        with (
            background(
                [*LIFTLINE, "serve", campaign.file, "--port", ports[2]], tmp_path / "serve.log"
            ),
            running(
                "mlflow",
                ["models", "serve", *champion],
                ports[3],
                environment,
                tmp_path / "plain.log",
            ),
        ):
            for url in (own, plain):
                until(lambda url=url: answers(f"{url}/ping"))
                with httpx.Client(
                    headers={"Content-Type": "application/json"}, timeout=120
                ) as client:
                    good = client.post(f"{url}/invocations", content=body)
                    bad = client.post(
                        f"{url}/invocations", content=body.replace('"region"', '"area"')
                    )
                served = pd.DataFrame(good.json()["predictions"])
                np.testing.assert_allclose(
                    served.effect_coupon_10, batch.effect_coupon_10, atol=1e-6
                )
                assert (served.offer != batch.planned_offer).sum() <= 5
                assert (bad.status_code, "region" in bad.text) == (400, True)
    gone = subprocess.run(
        [*LIFTLINE, "score", campaign.file, "--no-prefect"], capture_output=True, text=True
    )
    assert (gone.returncode, f"MLflow at {tracking} failed" in gone.stderr) == (2, True)


def test_ui_serves_both_pages_and_takes_its_servers_with_it(tmp_path):
    campaign, ports = shop(tmp_path, 100), [free_port(), free_port()]
    options = ["--no-browser", "--mlflow-port", ports[0], "--prefect-port", ports[1]]
    pages = [f"http://127.0.0.1:{port}/" for port in ports]
    with background([*LIFTLINE, "ui", campaign.file, *options], tmp_path / "ui.log") as process:
        until(lambda: "Ctrl-C" in (tmp_path / "ui.log").read_text())
        assert all("<html" in httpx.get(page, follow_redirects=True).text for page in pages)
        assert "Starting a local" not in command("features", campaign.file)[1]
        assert httpx.post(f"{pages[1]}api/flow_runs/count").json() == 1
        process.kill()
        until(lambda: not any(map(answers, pages)), 30)


KILLED = """
import os, signal, sys
from liftline.pipelines import jobs, scoring
from liftline.pipelines.loading import load_campaign
from mlflow import MlflowClient

def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)

def step(name, work, *arguments):
    result = jobs.call(name, work, *arguments)
    return die() if name == sys.argv[2] else result

def half_written(parts, draft, whole=scoring.concatenate):
    whole(parts, draft)
    os.truncate(draft, draft.stat().st_size // 2)
    die()

if sys.argv[2] == "writing":
    scoring.concatenate = half_written
if sys.argv[2] == "registering":
    MlflowClient.create_model_version = die
jobs.run(load_campaign(sys.argv[1]), step=step)
"""


def test_a_run_killed_at_any_stage_leaves_nothing_partial(tmp_path):
    campaign = shop(tmp_path, 3000, targeting={"export": "../send.csv"})
    stages = ["Building features", "Training", "registering", "Logging to MLflow", "writing"]
    for stage in [*stages, "Scoring", "Exporting"]:
        done = subprocess.run(
            [sys.executable, "-c", KILLED, campaign.file, stage], capture_output=True
        )
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert campaign.registry.holder(CHAMPION) is None
        logs = list((campaign.output / "decisions").glob("[!.]*"))
        assert [len(pd.read_parquet(log)) for log in logs] == ([] if stage in stages else [3000])
        assert (tmp_path / "send.csv").exists() == (stage == "Exporting")
    result = jobs.run(campaign).data
    assert (result["alias"], result["repeated"]) == ("champion", True)
    assert len(pd.read_csv(tmp_path / "send.csv")) == 3000
