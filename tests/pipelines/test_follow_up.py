"""Runs that come closer together than their outcome window is long."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from liftline.data import Source
from liftline.data.place import Destination
from liftline.data.shop import COUPONS, Shop
from liftline.errors import LiftlineError
from liftline.pipelines import jobs
from liftline.pipelines.deep_dive import analyze_campaign
from liftline.pipelines.experiment import experiment_table
from liftline.pipelines.follow_up import FollowUp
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


def untouched(*later):
    """A naive twin of the weights of a run's rows."""
    return np.prod([(log.offer == "holdout") / log.probability for log in later], axis=0)


def weights_of(campaign, table):
    log = campaign.experiment.model_copy(update={"table": Source(path=table), "time": "as_of"})
    return FollowUp.of(campaign).weights(log, experiment_table(campaign, log, None).read())


def test_those_who_got_no_later_offer_stand_for_those_who_did(lived, tmp_path):
    campaign, (first, *later) = lived
    twin, decisions = untouched(*later), campaign.output / "decisions"
    assert (twin == 0).mean() > 0.1
    files = sorted(decisions.iterdir())
    first.drop(columns="extra").to_csv(tmp_path / "export.csv")
    for table in (decisions, files[0], tmp_path / "export.csv"):
        np.testing.assert_allclose(weights_of(campaign, table)[: len(first)], twin)
    stranger = campaign.model_copy(update={"name": "another"})
    np.testing.assert_allclose(weights_of(stranger, decisions)[: len(first)], twin)
    pooling = campaign.experiment.model_copy(update={"include_decisions": True})
    pooled = load_rows(campaign.model_copy(update={"experiment": pooling})).sample.units.weights
    np.testing.assert_allclose(pooled[len(first) :][: (twin > 0).sum()] / pooled[0], twin[twin > 0])


def test_a_backfill_counts_as_a_later_run_whatever_type_the_ids_have(tmp_path):
    campaign = shop(tmp_path, 3000, targeting={"budget": 500})
    today = jobs.run(campaign).data
    earlier = jobs.score(campaign, datetime(2025, 8, 3)).data["scores"]
    backfilled = pd.read_parquet(earlier)
    backfilled.astype({"customer_id": float}).to_parquet(earlier)
    log = campaign.experiment.model_copy(
        update={"time": "as_of", "table": Source(path=today["scores"])}
    )
    weights = FollowUp.of(campaign).weights(log, pd.read_parquet(today["scores"]))
    assert (weights == 0).sum() > 50
    np.testing.assert_allclose(weights, untouched(backfilled))


def test_runs_that_cannot_be_judged_are_left_out_and_named(tmp_path):
    campaign, logs = weekly(tmp_path, 3000, 3, cooling_off="7d", export="../send/{as_of}.csv")
    assert "never sent" in "".join(jobs.score(campaign, datetime(2025, 6, 2)).lines)
    found = jobs.monitor(campaign)
    assert len(found.data["runs"]) == 1
    assert "1 of 4 runs are left out: they were decided long after" in "".join(found.lines)
    assert "2 of 4 runs are left out: customers could get a second" in "".join(found.lines)
    exported = edit(campaign.file, experiment={"table": "../send", "time": "as_of"})
    assert len(load_rows(exported).sample) == (logs[-1].probability < 1).sum()
    with pytest.raises(LiftlineError, match="no A/B test"):
        analyze_campaign(campaign.file)
    with pytest.raises(LiftlineError, match="cannot be learned from"):
        load_rows(exported.model_copy(update={"name": "another"}))


def test_a_change_of_the_clocks_moves_neither_cooling_off_nor_an_exports_date(tmp_path):
    campaign = shop(tmp_path, 1, schedule={"timezone": "Europe/Paris"})
    before, after = datetime(2025, 3, 23, 23, tzinfo=UTC), datetime(2025, 3, 30, 22, tzinfo=UTC)
    assert not Ledger(campaign).cools(before, after, timedelta(days=7))
    assert Ledger(campaign).cools(before, after, timedelta(days=8))
    export = Destination(path="{as_of}.csv").dated(campaign.schedule.local(after))
    assert export.path.name == "2025-03-31T000000+0200.csv"
