"""Allocation, the starter's main job, and scoring in batch, in process and over HTTP."""

import json
import statistics
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measure import timed
from benchmarks.results import show
from liftline.pipelines.loading import load_campaign
from liftline.pipelines.promotion import registry_of
from liftline.pipelines.servers import free_port
from liftline.pipelines.serving import Release
from liftline.targeting import allocate
from tests.projects import LIFTLINE, background, command, until
from tests.targeting.linear_programme import optimum, problem, total


def allocation():
    rows = []
    for count in (10_000, 10_000_000):
        gains, costs = problem(count, 5, seed=11)
        steps = (gains / costs).to_numpy()[gains.to_numpy() > 0]
        sorts = {
            "argsort of steps, s": timed(np.argsort, steps).seconds,
            "value sort, s": timed(np.sort, steps).seconds,
        }
        for caps in ({}, {"offer_1": count // 20, "offer_3": count // 30}):
            run = timed(
                lambda g=gains, c=costs, k=caps: allocate(g, c, len(g) / 2, caps=k), repeats=2
            )
            row = {"rows": f"{count:,}", "caps": len(caps), "seconds": run.seconds, **sorts}
            if count <= 10_000:
                best = timed(optimum, gains, costs, count / 2, caps)
                row |= {
                    "LP, s": best.seconds,
                    "gap to LP": 1 - total(gains, run.result) / best.result[0],
                }
            rows.append(row)
    show("Allocation of 5 offers (target: gap 0.001; 10 s and 2x one sort at 10M)", rows)


def median_ms(work):
    return 1000 * statistics.median(timed(work).seconds for _ in range(200))


def over_http(campaign, one):
    port, body = (
        free_port(),
        json.dumps({"dataframe_records": json.loads(one.to_json(orient="records"))}),
    )
    with background([*LIFTLINE, "serve", campaign.file, "--port", port], campaign.project / "log"):
        connection = HTTPConnection("127.0.0.1", port)
        until(lambda: connection.connect() or True)

        def ask():
            connection.request("POST", "/invocations", body.encode())
            assert b"predictions" in connection.getresponse().read()

        return median_ms(ask)


def scoring():
    with TemporaryDirectory() as folder:
        helped = timed(subprocess.check_output, [*LIFTLINE, "--help"], repeats=3)
        demo = timed(lambda: (command("init", folder), command("run", folder)))
        campaign, table = load_campaign(Path(folder)), pd.read_parquet(demo.result[1][0]["table"])
        release = Release.current(registry_of(campaign))
        one, million = table[:1], pd.concat([table] * 25, ignore_index=True)
        answer = release.deployment.answer
        measured = [
            ("liftline --help, s", helped.seconds, 0.5),
            ("init and run, first time, s", demo.seconds, 60),
            ("one row in process, ms", median_ms(lambda: answer(one, release.pricing)), 5),
            ("one row over HTTP, ms", over_http(campaign, one), 20),
            ("1M rows, effects and offer, s", timed(answer, million, release.pricing).seconds, 20),
        ]
    rows = [dict(zip(("work", "measured", "target"), row, strict=True)) for row in measured]
    show("The starter project with the default model", rows)


if __name__ == "__main__":
    cases = {"allocation": allocation, "scoring": scoring}
    for case in sys.argv[1:] or cases:
        cases[case]()
