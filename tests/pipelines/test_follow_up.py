"""Runs that come closer together than their outcome window is long."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from liftline.data.place import Destination
from liftline.data.shop import COUPONS, Shop
from liftline.errors import LiftlineError
from liftline.pipelines import jobs
from liftline.pipelines.ledger import Ledger
from liftline.pipelines.rows import load_rows
from tests.projects import edit, shop

SEND = 1.0


def weekly(folder, customers, weeks, **targeting):
    """A coupon works for one week, and its outcome is counted over three. Gives each run's log,
    with every customer's true extra revenue."""
    world = Shop(customers, 3, window_days=7)
    world.advance(pd.Series())
    limits = {"budget": customers / 8, "cooling_off": None, "holdout": 0.2, "explore": 0.1}
    campaign = shop(
        folder,
        1,
        experiment={"outcome": {"events": "orders", "sum": "amount", "within": "21d"}},
        targeting={"costs": dict.fromkeys(COUPONS, SEND)} | limits | targeting,
    )
    world.advance(pd.Series())
    world.write(folder / "data")
    jobs.train(campaign)
    logs = []
    for _ in range(weeks):
        log = pd.read_parquet(jobs.score(campaign, world.now.to_pydatetime()).data["scores"])
        log = log.set_index("customer_id")
        left_alone = world.expected(pd.Series()).revenue
        logs.append(log.assign(extra=world.expected(log.offer).revenue - left_alone))
        world.advance(log.offer)
        world.write(folder / "data")
    for _ in range(3):
        world.advance(pd.Series())
    world.write(folder / "data")
    return campaign, logs


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    return weekly(tmp_path_factory.mktemp("weekly"), 30_000, 3)


def test_the_holdout_stays_out_and_the_monitor_finds_the_true_profit(lived):
    campaign, logs = lived
    held = (logs[0].planned_offer != "holdout") & (logs[0].offer == "holdout")
    assert held.sum() > 500
    assert all((later.offer[held] == "holdout").all() for later in logs[1:])
    truth = sum((0.3 * log.extra - SEND * (log.offer != "holdout")).sum() for log in logs)
    gain = jobs.monitor(campaign).data["gain"]
    assert 0 < gain["low"] < truth < gain["high"]


def test_those_who_got_no_later_offer_stand_for_those_who_did(lived):
    campaign, (first, *later) = lived
    logged = {"table": "../output/coupons/decisions", "time": "as_of"}
    rows = load_rows(edit(campaign.file, experiment=logged))
    edit(campaign.file, experiment={"table": "../data/assignments.parquet", "time": "assigned_at"})
    twin = np.prod([(log.offer == "holdout") / log.probability for log in later], axis=0)
    assert (twin == 0).mean() > 0.1
    twin = twin[twin > 0]
    weights = rows.sample.units.weights[: len(twin)]
    np.testing.assert_allclose(weights / weights.min(), twin)
    pooled = load_rows(edit(campaign.file, experiment={"include_decisions": True}))
    weights = pooled.sample.units.weights[len(first) :][: len(twin)]
    np.testing.assert_allclose(weights / weights.min(), twin)


def test_runs_that_cannot_be_judged_are_left_out_and_named(tmp_path):
    campaign, _ = weekly(tmp_path, 3000, 3, cooling_off="7d")
    jobs.score(campaign, datetime(2025, 6, 2))
    found = jobs.monitor(campaign)
    assert len(found.data["runs"]) == 1
    assert "1 of 4 runs are left out: they were decided long after" in "".join(found.lines)
    assert "2 of 4 runs are left out: customers could get a second" in "".join(found.lines)
    logged = {"table": "../output/coupons/decisions", "time": "as_of"}
    with pytest.raises(LiftlineError, match="cannot be learned from"):
        load_rows(edit(campaign.file, experiment=logged))


def test_a_change_of_the_clocks_moves_neither_cooling_off_nor_an_exports_date(tmp_path):
    campaign = shop(tmp_path, 1, schedule={"timezone": "Europe/Paris"})
    before, after = datetime(2025, 3, 23, 23, tzinfo=UTC), datetime(2025, 3, 30, 22, tzinfo=UTC)
    assert not Ledger(campaign).cools(before, after, timedelta(days=7))
    assert Ledger(campaign).cools(before, after, timedelta(days=8))
    export = Destination(path="{as_of}.csv").dated(campaign.schedule.local(after))
    assert export.path.name == "2025-03-31T000000+0200.csv"
