"""Features against a naive per-row implementation, on every path through the engine."""

from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.data import Source
from liftline.features import EventOutcome, FeatureSet, bucket, build_table
from liftline.features.planning import Planner

START = datetime(2025, 1, 1, 6)
WINDOWS = {"": None, "_12h": timedelta(hours=12), "_2d": timedelta(days=2)}
STATS = ["count", "sum", "mean", "min", "max", "distinct", "recency", "tenure", "last"]
OUTCOMES = {
    "bought": EventOutcome(events="orders", within="1d"),
    "times": EventOutcome(events="orders", within="1d", count=True, where={"kind": "a"}),
    "spent": EventOutcome(events="orders", within="36h", sum="amount"),
}

# Few ids and a coarse grid of times, so that events often fall exactly on an edge.
ids = st.sampled_from(["007", "7", "x", "y"])
times = st.integers(0, 12).map(lambda step: START + step * timedelta(hours=12))
amounts = st.none() | st.integers(-500, 500).map(lambda cents: cents / 100)
events = st.tuples(ids, times, amounts, st.sampled_from(["a", "b", None]))
waves = st.lists(st.tuples(ids, times), min_size=1, max_size=14)
tiers = st.dictionaries(
    st.tuples(ids, times), st.sampled_from(["gold", "silver", None]), max_size=6
)
# Everyone has an event long before and long after, so that every row is matched and mature.
ANCHORS = [(who, START + timedelta(days=30), 1.0, "a") for who in ["007", "7", "x", "y"]]
ANCHORS += [("z", START - timedelta(days=30), 1.0, "a")]


def built(rows, log, changes, path="plain", as_of=None, outcomes=OUTCOMES):
    with TemporaryDirectory() as name:
        folder = Path(name)
        changes = {(who, when): "never" for who, when, *_ in ANCHORS} | changes
        tables = {
            "rows": pd.DataFrame(rows, columns=["who", "at"]),
            "orders": pd.DataFrame([*log, *ANCHORS], columns=["who", "at", "amount", "kind"]),
            "tiers": pd.DataFrame(
                [(*k, v) for k, v in changes.items()], columns=["who", "at", "tier"]
            ),
        }
        for table, frame in tables.items():
            frame.to_parquet(folder / f"{table}.parquet")
        keyed = {"id": "who", "time": "at"}
        every = {"events": "orders", "column": "amount", "stats": STATS}
        definition = {
            "events": {"orders": {"table": "orders.parquet", **keyed}},
            "attributes": {"tiers": {"table": "tiers.parquet", "columns": "tier", **keyed}},
            "aggregates": [
                every,
                every | {"windows": ["12h", "2d"]},
                every | {"name": "picked", "where": {"kind": "a", "amount": {"above": 0}}},
                {"events": "orders", "stats": ["count", "recency"]},
                {"events": "orders", "column": "kind", "stats": ["last", "distinct"]},
            ],
            "ratios": [
                {"name": "share", "numerator": "picked_amount_sum", "denominator": "orders_count"}
            ],
        }
        features = FeatureSet.model_validate(definition, context={"base": folder})
        working_bytes = 3_000_000_000 if path == "buckets" else 1
        with (
            mock.patch.object(bucket, "HEAVY_PAIRS", 8 if path == "stretches" else 10**9),
            mock.patch.object(Planner, "working_bytes", working_bytes),
        ):
            cutoff = {"as_of": as_of} if as_of else {"time": "at"}
            source = Source.of(folder / "rows.parquet")
            return build_table(
                source, features, folder, id="who", outcomes=outcomes, **cutoff
            ).read()


def naive_stats(prefix, suffix, seen, cutoff):
    seen = [(when, value) for when, value in seen if value is not None]
    values = [value for _, value in seen]
    ages = [(cutoff - when) / timedelta(days=1) for when, _ in seen]
    stats = {
        "count": len(values),
        "sum": sum(values),
        "mean": sum(values) / len(values) if values else None,
        "min": min(values, default=None),
        "max": max(values, default=None),
        "distinct": len(set(values)),
        "recency": min(ages, default=None),
        "tenure": max(ages, default=None),
        "last": max(seen)[1] if seen else None,
    }
    return {f"{prefix}_{stat}{suffix}": value for stat, value in stats.items()}


def naive_row(who, cutoff, log, changes):
    own = [event[1:] for event in log if event[0] == who]
    past = [event for event in own if event[0] < cutoff]
    row = {"who": who}
    for suffix, window in WINDOWS.items():
        seen = [(when, amount) for when, amount, _ in past if not window or when >= cutoff - window]
        row |= naive_stats("orders_amount", suffix, seen, cutoff)
    picked = [(when, amount) for when, amount, kind in past if kind == "a" and (amount or 0) > 0]
    row |= naive_stats("picked_amount", "", picked, cutoff)
    kinds = [(when, kind) for when, _, kind in past if kind]
    known = [(when, tier) for (id, when), tier in changes.items() if id == who and when < cutoff]
    day = [event for event in own if cutoff <= event[0] < cutoff + timedelta(days=1)]
    longer = [event for event in own if cutoff <= event[0] < cutoff + timedelta(hours=36)]
    return row | {
        "orders_count": len(past),
        "orders_recency": (cutoff - max(e[0] for e in past)) / timedelta(days=1) if past else None,
        "orders_kind_last": max(kinds)[1] if kinds else None,
        "orders_kind_distinct": len({kind for _, kind in kinds}),
        "tier": max(known)[1] if known else None,
        "share": row["picked_amount_sum"] / len(past) if past else None,
        "bought": int(bool(day)),
        "times": sum(kind == "a" for *_, kind in day),
        "spent": sum(amount or 0 for _, amount, _ in longer),
    }


def assert_same(table, expected):
    assert set(table.columns) - {"at"} == set(expected.columns) - {"at"}
    for name in expected:
        if name in ("who", "at", "tier", "orders_kind_last"):
            assert table[name].fillna("").tolist() == expected[name].fillna("").tolist(), name
        else:
            wanted = expected[name].astype(float)
            np.testing.assert_allclose(table[name].astype(float), wanted, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("path", ["plain", "stretches", "buckets"])
@settings(max_examples=8, derandomize=True, deadline=None)
@given(waves, st.lists(events, min_size=15, max_size=60), tiers)
def test_features_equal_the_naive_twin(path, rows, log, changes):
    rows = [*rows, *(("x", START + timedelta(days=day)) for day in range(4))]
    expected = pd.DataFrame([naive_row(*row, log, changes) for row in rows])
    assert_same(built(rows, log, changes, path), expected)


@pytest.mark.parametrize("path", ["plain", "buckets"])
@settings(max_examples=5, derandomize=True, deadline=None)
@given(waves, st.lists(events, min_size=15, max_size=60), tiers, times)
def test_scoring_as_of_one_time_equals_the_naive_twin(path, rows, log, changes, as_of):
    expected = pd.DataFrame([naive_row(who, as_of, log, changes) for who, _ in rows])
    assert_same(built(rows, log, changes, path, as_of), expected)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(times, min_size=4, max_size=4), st.lists(events, min_size=10, max_size=40), tiers)
def test_nothing_at_or_after_the_cutoff_changes_a_feature(cutoffs, log, changes):
    rows = dict(zip(["007", "7", "x", "y"], cutoffs, strict=True))
    past = [event for event in log if event[1] < rows[event[0]]]
    known = {(who, when): tier for (who, when), tier in changes.items() if when < rows[who]}
    log = [*log, *((who, when, 999.0, "a") for who, when in rows.items())]
    changes = changes | dict.fromkeys(rows.items(), "leaked")
    with_future = built(list(rows.items()), log, changes).drop(columns=list(OUTCOMES))
    assert_same(with_future, built(list(rows.items()), past, known, outcomes={}))
