"""From up to 100M events to decisions, on one machine and on Spark; 14M rows; and a warehouse.

python -m benchmarks.scale [CASE...] [--folder FOLDER]

Inputs are kept in the folder, if one is given. The case `inputs` only makes them.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import yaml

from benchmarks import features
from benchmarks.measure import isolated, timed
from benchmarks.results import record, show
from liftline.data import Source, read_table
from liftline.data.exporting import export_table
from liftline.data.place import Destination

WINDOWS = (1, 3, 7, 14, 30, 60, 90, 180, 270)
SIZES = {"1M": 1_000_000, "10M": 10_000_000, "100M": 100_000_000}
TRIAL_ROWS = 14_000_000
COMMAND = "command line"


def liftline(*arguments):
    """A command's JSON, and the peak memory of its process in GB."""
    command = [sys.executable, "-m", "liftline", *map(str, arguments), "--no-prefect", "--json"]
    printed = subprocess.check_output(command)
    return json.loads(printed), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024**2


def log_of(folder, name, events):
    """Twenty events a customer."""
    if not (folder / name / "rows.parquet").exists():
        (folder / name).mkdir(exist_ok=True)
        features.simulate(folder / name, events, events // 20)
    return folder / name


def coupons(folder, data, customers, **sections):
    """A campaign on the events in `data`. All of them share one model."""
    roles = {"id": "customer_id", "time": "at", "treatment": "offer", "control": "none"}
    content = {
        "name": "coupons",
        "experiment": {"table": "test.parquet", "outcome": "spend", "assignment": "randomized"}
        | roles,
        "features": features.feature_set(data, WINDOWS).model_dump(mode="json"),
        "targeting": {
            "audience": str(data / "rows.parquet"),
            "margin": 0.3,
            "budget": customers / 5,
            "costs": {f"coupon_{value}": {"per_redemption": value} for value in (2, 5, 10)},
            "caps": {"coupon_2": customers // 20},
        },
    }
    (folder / "coupons.yaml").write_text(yaml.safe_dump(content | sections))
    return folder / "coupons.yaml"


def train_once(folder):
    """The default model, on a test whose effects depend on two of the fifty features."""
    if (folder / "output" / "coupons" / "reports").exists():
        return
    data, random = log_of(folder, "test", 800_000), np.random.default_rng(1)
    table = pd.read_parquet(features.with_liftline(data, True, WINDOWS))
    arm = random.integers(4, size=len(table))
    keen = table.orders_amount_sum_90d.rank(pct=True) * (table.orders_recency < 20)
    bought = random.random(len(table)) < 0.1 + 0.25 * keen * np.sqrt(arm)
    test = table[["customer_id"]].assign(
        at=features.AS_OF,
        offer=np.array(["none", "coupon_2", "coupon_5", "coupon_10"])[arm],
        spend=bought * random.gamma(20, 4, len(table)),
    )
    test.to_parquet(folder / "test.parquet")
    liftline("train", coupons(folder, data, len(table)))


def decided(folder, size, **sections):
    train_once(folder)
    customers = SIZES[size] // 20
    campaign = coupons(folder, log_of(folder, size, SIZES[size]), customers, **sections)
    run = isolated(liftline, "score", campaign, "--as-of", features.AS_OF.isoformat(), "--replace")
    result = run.result[0]
    assert pq.read_metadata(result["scores"]).num_rows == customers
    assert 0.98 < result["spend"] / (customers / 5) <= 1
    return run


def decisions(size, folder):
    run, work = decided(folder, size), f"{size} events to 50 features to decisions"
    record(work, run.seconds, through=COMMAND)
    record(f"{work}: memory", run.result[1], unit="GB", through=COMMAND, under=4)


def by_hand(size, folder):
    data = log_of(folder, size, SIZES[size])
    features.compare(f"50 features, {size} events", data, True, ["DuckDB", "Polars"], WINDOWS)


def small_limit(folder):
    run = decided(folder, "10M", engine={"memory_limit": "1GB"})
    work = "10M events to decisions with a limit of 1GB"
    record(work, run.seconds, through=COMMAND)
    record(f"{work}: memory", run.result[1], unit="GB", through=COMMAND, under=1)


def spark(folder):
    import pyspark

    os.environ.update(SPARK_HOME=str(Path(pyspark.__file__).parent), SPARK_SCALA_VERSION="2.13")
    local = decided(folder, "10M")
    expected = pd.read_parquet(local.result[0]["scores"])
    run = decided(folder, "10M", engine={"name": "spark", "master": "local-cluster[2,1,1024]"})
    pd.testing.assert_frame_equal(pd.read_parquet(run.result[0]["scores"]), expected)
    work = "10M events to decisions on Spark, with start-up"
    record(work, run.seconds, through=COMMAND, peer=("the local engine", local.seconds))


def trial_of(folder):
    """Shaped like Criteo's set: 12 numbers, 85% treated, and 4.6% who visit."""
    file = folder / "trial" / "trial.parquet"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        uniform = "(hash(i * 32 + {}) % 1000000) / 1e6".format
        columns = ", ".join(f"{uniform(at)} AS f{at}" for at in range(12))
        duckdb.execute(f"""
            SET enable_progress_bar = false;
            COPY (SELECT COLUMNS('^f'), treated, (luck < base + treated * effect)::INT AS visit,
                    effect
                  FROM (SELECT {columns}, ({uniform(20)} < 0.85)::INT AS treated,
                          {uniform(21)} AS luck, 0.004 + 0.2 * pow(f0 * f1, 2) + 0.024 * f2 AS base,
                          base * if(f3 > 0.5, 0.5, 0) + 0.004 * (f4 - 0.5) AS effect
                        FROM range({TRIAL_ROWS}) AS numbers(i))) TO '{file}'
        """)
    return file


def training(folder):
    file = trial_of(folder)
    roles = {"treatment": "treated", "outcome": "visit", "assignment": "randomized"}
    content = {"name": "trial", "experiment": {"table": file.name, **roles}}
    content["features"] = [f"f{at}" for at in range(12)]
    (campaign := file.with_suffix(".yaml")).write_text(yaml.safe_dump(content))
    run, work = isolated(liftline, "train", campaign), "Default model, 14M rows x 12, with grading"
    record(work, run.seconds, through=COMMAND, under=900)
    record(f"{work}: memory", run.result[1], unit="GB", through=COMMAND, under=8)

    from liftline.pipelines.loading import load_campaign

    result, table = run.result[0], next(pq.ParquetFile(file).iter_batches(500_000)).to_pandas()
    model = load_campaign(campaign).registry.load(result["version"])
    predicted, effect = model.answer(table).iloc[:, 0], table.effect
    truths = {
        "Average effect": (
            *result["effects"].values(),
            pd.read_parquet(file, columns=["effect"]).effect.mean(),
        ),
        "Qini area of the model": (
            result["qini"],
            (effect * (predicted.rank(pct=True) - 0.5)).mean(),
        ),
    }
    rows = [{"Figure": name, "Truth": truth, **found} for name, (found, truth) in truths.items()]
    rows.append(
        {
            "Figure": "Qini area of the true effects",
            "Truth": (effect * (effect.rank(pct=True) - 0.5)).mean(),
        }
    )
    show("Training on a sample of 14M rows", rows)


def warehouse(folder):
    import sqlalchemy

    from tests import stores

    file = log_of(folder, "200k", 200_000) / "orders.parquet"
    with stores.postgres() as port:
        url = os.environ["WAREHOUSE"] = stores.postgres_url(port)
        place = {"database": "${WAREHOUSE}", "table": "orders"}
        engine = sqlalchemy.create_engine(url.replace("postgresql", "postgresql+psycopg"))
        ours = timed(export_table, file, Destination(**place), repeats=2)
        theirs = timed(partial(pd.read_parquet(file).to_sql, "copy", engine, index=False))
        record(
            "Write 200k rows to PostgreSQL", ours.seconds, peer=("pandas", theirs.seconds), lead=2
        )
        ours = timed(read_table, Source(**place), repeats=2)
        theirs = timed(pd.read_sql, "orders", engine, repeats=2)
        pd.testing.assert_frame_equal(ours.result, theirs.result, check_dtype=False)
        record("Read 200k rows from PostgreSQL", ours.seconds, peer=("pandas", theirs.seconds))
        engine.dispose()


def inputs(folder):
    for size, events in SIZES.items():
        log_of(folder, size, events)
    train_once(folder)
    trial_of(folder)


CASES = {f"decisions_{size}": partial(decisions, size) for size in SIZES}
CASES |= {f"features_{size}": partial(by_hand, size) for size in SIZES}
CASES |= {case.__name__: case for case in (small_limit, spark, training, warehouse, inputs)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := (arguments.folder or Path(scratch)).resolve()).mkdir(exist_ok=True)
        for case in arguments.cases:
            CASES[case](folder)
