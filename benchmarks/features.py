"""Twenty point-in-time features from an event log, beside the same written by hand.

python -m benchmarks.features [small] [training] [scoring] [waves] [--events N]
"""

import argparse
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import duckdb
import numpy as np
import pandas as pd

from benchmarks.measure import isolated
from benchmarks.results import record
from liftline.data import Source
from liftline.features import FeatureSet, build_table

WINDOWS = (7, 30, 90)
STATS = ("count", "sum", "mean", "min", "max")
AS_OF = datetime(2024, 12, 1)


def simulate(folder, events, customers, waves=1, whale_share=0.0):
    """A year's orders in time order, as logs are, and a cut-off for each customer and wave."""
    customer = f"CASE WHEN hash(i, 5) % 1000 < {1000 * whale_share} THEN 0 ELSE hash(i, 1) END"
    duckdb.execute(f"""
        SET enable_progress_bar = false;
        COPY (SELECT lpad((({customer}) % {customers})::VARCHAR, 9, '0') AS customer_id,
                TIMESTAMP '2024-01-01' + to_seconds(i * 31536000 // {events}) AS ordered_at,
                (hash(i, 2) % 20000) / 100 AS amount, (hash(i, 3) % 12)::INT AS category
              FROM range({events}) AS numbers(i)) TO '{folder}/orders.parquet';
        COPY (SELECT lpad((i % {customers})::VARCHAR, 9, '0') AS customer_id,
                TIMESTAMP '2024-11-01' + to_seconds((hash(i, 4) % 2592000)::BIGINT)
                - to_days((i // {customers} * 6)::INT) AS assigned_at
              FROM range({customers * waves}) AS numbers(i)) TO '{folder}/rows.parquet'
    """)


def feature_set(folder, windows):
    amount = {"events": "orders", "column": "amount"}
    return FeatureSet(
        events={
            "orders": {
                "table": folder / "orders.parquet",
                "id": "customer_id",
                "time": "ordered_at",
            }
        },
        aggregates=[
            amount | {"stats": STATS, "windows": [f"{days}d" for days in windows]},
            amount | {"stats": ["count", "sum"]},
            {"events": "orders", "stats": ["recency", "tenure"]},
            {"events": "orders", "column": "category", "stats": "distinct", "windows": "90d"},
        ],
    )


def with_liftline(folder, scoring, windows):
    features = feature_set(folder, windows)
    cutoff = {"as_of": AS_OF} if scoring else {"time": "assigned_at"}
    rows, empty_store = Source.of(folder / "rows.parquet"), Path(mkdtemp(dir=folder))
    return build_table(rows, features, empty_store, id="customer_id", **cutoff).path


def with_pandas(folder, scoring, windows):
    rows = pd.read_parquet(folder / "rows.parquet")
    orders = pd.read_parquet(folder / "orders.parquet")
    if scoring:
        orders = orders[orders["ordered_at"] < AS_OF]
        orders["age"] = (AS_OF - orders["ordered_at"]) / timedelta(days=1)
        orders["row"] = pd.Index(rows["customer_id"]).get_indexer(orders["customer_id"])
    else:
        orders = orders.merge(rows.reset_index(names="row"), on="customer_id")
        orders["age"] = (orders["assigned_at"] - orders["ordered_at"]) / timedelta(days=1)
        orders = orders.loc[orders["age"] > 0, ["row", "age", "amount", "category"]]
    parts = [
        orders.groupby("row").agg(
            orders_amount_count=("amount", "count"),
            orders_amount_sum=("amount", "sum"),
            orders_recency=("age", "min"),
            orders_tenure=("age", "max"),
        )
    ]
    for days in windows:
        recent = orders[orders["age"] <= days].groupby("row")
        parts.append(recent.agg(**{f"orders_amount_{s}_{days}d": ("amount", s) for s in STATS}))
        if days == 90:
            parts.append(recent["category"].nunique().rename("orders_category_distinct_90d"))
    pd.concat([rows, *parts], axis=1).to_parquet(folder / "pandas.parquet")
    return folder / "pandas.parquet"


def with_duckdb(folder, scoring, windows):
    totals = ", ".join(
        f"{stat}(amount) FILTER (age <= {days}) AS orders_amount_{stat}_{days}d"
        for stat in STATS
        for days in windows
    )
    cutoff = f"TIMESTAMP '{AS_OF}'" if scoring else "assigned_at"
    owner, join = ("customer_id", "") if scoring else ("row", "JOIN rows USING (customer_id)")
    duckdb.connect().execute(f"""
        SET enable_progress_bar = false; SET temp_directory = '{folder}/spill';
        CREATE VIEW rows AS SELECT file_row_number AS row, * FROM '{folder}/rows.parquet';
        COPY (SELECT * EXCLUDE (row) FROM rows LEFT JOIN (
            SELECT {owner}, {totals}, count(amount) AS orders_amount_count,
                sum(amount) AS orders_amount_sum,
                min(age) AS orders_recency, max(age) AS orders_tenure,
                count(DISTINCT category) FILTER (age <= 90) AS orders_category_distinct_90d
            FROM (SELECT *, (epoch_us({cutoff}) - epoch_us(ordered_at)) / 86400e6 AS age
                  FROM '{folder}/orders.parquet' {join} WHERE ordered_at < {cutoff})
            GROUP BY {owner}) USING ({owner}) ORDER BY row) TO '{folder}/duckdb.parquet'
    """)
    return folder / "duckdb.parquet"


def with_polars(folder, scoring, windows):
    import polars as pl  # only the peers' environment has it

    rows = pl.scan_parquet(folder / "rows.parquet").with_row_index("row")
    orders = pl.scan_parquet(folder / "orders.parquet")
    cutoff, owner = (pl.lit(AS_OF), "customer_id") if scoring else (pl.col("assigned_at"), "row")
    age, amount = pl.col("age"), pl.col("amount")
    totals = (
        (orders if scoring else orders.join(rows, on="customer_id"))
        .filter(pl.col("ordered_at") < cutoff)
        .with_columns(age=(cutoff - pl.col("ordered_at")).dt.total_microseconds() / 86400e6)
        .group_by(owner)
        .agg(
            *(
                getattr(pl.when(age <= days).then(amount), stat)().alias(
                    f"orders_amount_{stat}_{days}d"
                )
                for stat in STATS
                for days in windows
            ),
            orders_amount_count=amount.count(),
            orders_amount_sum=amount.sum(),
            orders_recency=age.min(),
            orders_tenure=age.max(),
            orders_category_distinct_90d=pl.when(age <= 90)
            .then("category")
            .drop_nulls()
            .n_unique(),
        )
    )
    table = rows.join(totals, on=owner, how="left", maintain_order="left").drop("row")
    table.sink_parquet(folder / "polars.parquet", compression="snappy")
    return folder / "polars.parquet"


PEERS = {"pandas": with_pandas, "DuckDB": with_duckdb, "Polars": with_polars}


def compare(work, folder, scoring, peers, windows=WINDOWS):
    """One run of each tool. All must give the same table."""
    ours = isolated(with_liftline, folder, scoring, windows)
    for tool in peers:
        theirs = isolated(PEERS[tool], folder, scoring, windows)
        for name in feature_set(folder, windows).names:
            found, expected = (
                pd.read_parquet(run.result, columns=[name]) for run in (theirs, ours)
            )
            np.testing.assert_allclose(found.fillna(0), expected.fillna(0), rtol=1e-9, atol=1e-8)
        by_hand, lead = (tool, 3) if tool == "pandas" else (f"{tool} by hand", 1 / 1.2)
        record(work, ours.seconds, peer=(by_hand, theirs.seconds), lead=lead)
        memory = {"peer": (by_hand, theirs.peak_gb), "lead": lead if tool == "pandas" else None}
        if ours.seconds > 1:  # below that, the peak is that of the imports
            record(f"{work}: memory", ours.peak_gb, unit="GB", **memory)
    return ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["small", "training", "scoring", "waves"])
    parser.add_argument("--events", type=int, default=20_000_000)
    arguments = parser.parse_args()
    cases, events = set(arguments.cases), arguments.events
    with TemporaryDirectory() as name:
        folder = Path(name)
        if "small" in cases:
            simulate(folder, 200_000, 10_000)
            work = "20 features, 200k events, a cut-off a row"
            record(
                work,
                isolated(with_liftline, folder, False, WINDOWS).seconds,
                peer=("pandas", isolated(with_pandas, folder, False, WINDOWS).seconds),
            )
        if cases & {"training", "scoring"}:
            simulate(folder, events, events // 20)
        for case, cutoff in (("training", "a cut-off a row"), ("scoring", "one cut-off")):
            if case in cases:
                work = f"20 features, {events / 1e6:g}M events, {cutoff}"
                compare(work, folder, case == "scoring", PEERS)
        if "waves" in cases:
            simulate(folder, events // 10, events // 10_000, waves=50, whale_share=0.1)
            work = f"20 features, {events / 1e7:g}M events, 50 waves, a tenth from one id"
            compare(work, folder, False, ["DuckDB"])


if __name__ == "__main__":
    main()
