"""The starter project with the default model: through the command line, Python and HTTP."""

import json
import os
import statistics
import subprocess
from datetime import timedelta
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.measure import timed
from benchmarks.results import record
from liftline.data.shop import Shop
from liftline.pipelines.loading import load_campaign
from liftline.pipelines.servers import free_port
from liftline.pipelines.serving import Release
from tests.projects import LIFTLINE, background, command, until

TYPED = {"through": "command line"}


def median_ms(work, repeats):
    return 1000 * statistics.median(timed(work).seconds for _ in range(repeats))


def demo(folder):
    """As after installing: no compiled code, and neither MLflow's nor Prefect's database."""
    cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    first = timed(lambda: (command("init", folder), command("run", folder, env=cold)))
    record("`init` and `run`, 40,000 customers, first ever", first.seconds, under=60, **TYPED)
    return first.result[1][0], cold


def stages(folder, customers, decided, environment):
    world = Shop(customers)
    world.advance(pd.read_parquet(decided).set_index("customer_id").offer)
    world.advance(pd.Series())
    world.write(folder / "data")
    campaign = load_campaign(folder).file
    for words in (
        ["features", "--no-prefect"],
        ["train", "--no-prefect"],
        ["score", "--no-prefect"],
        ["score", "--as-of", f"{world.now - timedelta(days=1):%Y-%m-%d}"],
        ["monitor", "--no-prefect"],
        ["analyze", "--output", folder / "report.html"],
        ["promote", "--version", "2"],
        ["rollback"],
    ):
        seconds = timed(lambda w=words: command(w[0], campaign, *w[1:], env=environment)).seconds
        how = ", with a temporary Prefect server" * ("--as-of" in words)
        record(f"`{words[0]}`, {customers:,} customers{how}", seconds, **TYPED)


def in_process(campaign, table):
    release = Release.current(campaign.registry)
    one, million = table[:1], pd.concat([table] * 25, ignore_index=True)
    answer, prices = release.deployment.answer, release.pricing
    record(
        "Effects and offer, one row",
        median_ms(lambda: answer(one, prices), 200),
        unit="ms",
        under=5,
    )
    record("Effects and offer, 1,000,000 rows", timed(answer, million, prices).seconds, under=20)


def over_http(campaign, table):
    port = free_port()
    with background([*LIFTLINE, "serve", campaign.file, "--port", port], campaign.project / "log"):
        connection = HTTPConnection("127.0.0.1", port)
        until(lambda: connection.connect() or True)
        for name, rows, repeats, under in (
            ("one row", 1, 200, 20),
            ("10,000 rows", 10_000, 5, None),
        ):
            records = json.loads(table[:rows].to_json(orient="records"))

            def ask(body=json.dumps({"dataframe_records": records}).encode()):  # noqa: B008
                connection.request("POST", "/invocations", body)
                assert b"predictions" in connection.getresponse().read()

            spent = median_ms(ask, repeats)
            record(f"Effects and offer, {name}", spent, unit="ms", through="HTTP", under=under)


if __name__ == "__main__":
    helped = timed(subprocess.check_output, [*LIFTLINE, "--help"], repeats=3)
    record("`--help`", helped.seconds, under=0.5, **TYPED)
    with TemporaryDirectory() as scratch:
        result, environment = demo(folder := Path(scratch))
        features = pd.read_parquet(result["table"])
        in_process(load_campaign(folder), features)
        over_http(load_campaign(folder), features)
        stages(folder, 40_000, result["scores"], environment)
        command("init", large := folder / "large", "--customers", 400_000)
        run = timed(lambda: command("run", large, env=environment))
        record("`run`, 400,000 customers", run.seconds, **TYPED)
        stages(large, 400_000, run.result[0]["scores"], environment)
