"""The main job on the starter shop, through the plain functions."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import mlflow
import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient

from liftline.data.shop import Shop
from liftline.errors import LiftlineError
from liftline.features import build_table
from liftline.pipelines import jobs
from liftline.pipelines.loading import load_campaign
from liftline.pipelines.rows import load_rows
from liftline.pipelines.serving import create_app
from tests.projects import edit, shop

OFFERS = ["coupon_5", "coupon_10", "coupon_20"]
EFFECTS = [f"effect_{offer}" for offer in OFFERS]
TODAY = datetime(2025, 8, 4)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    models = ["x_learner", "s_learner"]
    campaign = shop(tmp_path_factory.mktemp("a shop"), 8000, models=models, targeting={"rules": 2})
    return campaign, jobs.run(campaign).data


@pytest.fixture
def campaign(original, tmp_path):
    """A copy that a test may change, with the same champion and no decisions yet."""
    shutil.copytree(original[0].project, tmp_path / "copy", ignore=shutil.ignore_patterns("output"))
    return load_campaign(tmp_path / "copy")


def decisions(result):
    return pd.read_parquet(result.data["scores"])


def raw_features(campaign, folder):
    audience = campaign.targeting.audience
    return build_table(audience, campaign.features, folder, id="customer_id", as_of=TODAY).read()


def test_effects_and_scores_agree_with_the_truth(original):
    campaign, result = original
    truth, scores = (
        pd.read_parquet(campaign.project / "data/truth.parquet"),
        pd.read_parquet(result["scores"]),
    )
    assert scores.customer_id.tolist() == truth.customer_id.tolist()
    for offer, column in zip(OFFERS, EFFECTS, strict=True):
        found = result["effects"][offer]
        assert abs(found["value"] - truth[column].mean()) < 0.75 * (found["high"] - found["low"])
        assert scores[column].corr(truth[column]) > 0.6
    ranked = scores.sort_values("rank")
    assert ranked[EFFECTS].max(axis=1).is_monotonic_decreasing
    assert ("effect_" + scores.best_offer == scores[EFFECTS].idxmax(axis=1)).all()
    assert (scores.model_version == 1).all()
    assert (scores.as_of == TODAY).all()
    assert result["qini"]["low"] > 0
    assert 0.95 * 6400 < scores.expected_cost.sum() <= 6400
    assert (scores.query("reason == 'plan' and offer != 'holdout'").expected_gain > 0).all()


def test_mlflow_holds_the_evidence(original):
    client = mlflow.MlflowClient(original[1]["tracking_uri"])
    runs = client.search_runs([client.get_experiment_by_name("liftline").experiment_id])
    parent = next(run for run in runs if run.info.run_name == "train")
    children = [
        run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    assert {run.info.run_name for run in children} == {"x_learner", "s_learner"}
    assert all("qini_area_over_response_low" in run.data.metrics for run in children)
    assert parent.data.metrics["qini_area"] == original[1]["qini"]["value"]
    assert parent.data.metrics["gain_this_policy"] > parent.data.metrics["gain_random_targeting"]
    assert {"fingerprint_experiment", "fingerprint_orders"} <= parent.data.params.keys()
    files = {file.path for file in client.list_artifacts(parent.info.run_id)}
    assert files >= {"campaign.yaml", "qini_curve.png", "qini_curve.json", "report.html"}
    assert files >= {"budget_curve.png", "policies.json", "rules.txt", "model"}


def test_http_answers_equal_batch_answers(campaign, tmp_path):
    batch = decisions(jobs.score(edit(campaign.file, targeting={"budget": 3000})))
    records = json.loads(
        raw_features(campaign, tmp_path).to_json(orient="records", double_precision=15)
    )
    with TestClient(create_app(campaign.registry)) as client:

        def post(**body):
            return client.post("/invocations", json=body)

        served = pd.DataFrame(post(dataframe_records=records).json()["predictions"])
        np.testing.assert_allclose(served[EFFECTS], batch[EFFECTS], atol=1e-6)
        # Only rows at the very margin of the budget can differ.
        assert (served.offer != batch.planned_offer).sum() <= 5
        without_age = {key: value for key, value in records[0].items() if key != "age"}
        for bad in ([without_age], [records[0], without_age], [records[0] | {"age": "old"}]):
            response = post(dataframe_records=bad)
            assert (response.status_code, "age" in response.json()["message"]) == (400, True)
        assert post(rows=records[:1]).status_code == 400
        assert client.post("/invocations", content=b" " * 20_000_001).status_code == 413


def test_repeated_and_concurrent_runs_decide_once(campaign):
    export = campaign.project / "send.csv"
    campaign = edit(campaign.file, targeting={"export": str(export)})
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: jobs.score(campaign), range(3)))
    assert sorted(result.data["repeated"] for result in results) == [False, True, True]
    first = decisions(results[0])
    assert pd.read_csv(export, dtype=str).customer_id.tolist() == first.customer_id.tolist()
    export.unlink()
    richer = edit(campaign.file, targeting={"budget": 9000})
    pd.testing.assert_frame_equal(decisions(jobs.score(richer)), first)
    assert not export.exists()
    assert jobs.score(richer, replace=True).data["spend"] > first.expected_cost.sum()


def test_exclusions_caps_and_cooling_off(campaign):
    (campaign.project / "opted_out.csv").write_text(
        "Customer_ID\n" + "\n".join(map(str, range(1, 501)))
    )
    campaign = edit(
        campaign.file, targeting={"exclude": "../opted_out.csv", "caps": {"coupon_5": 300}}
    )
    first = decisions(jobs.score(campaign))
    assert (first.reason[:500] == "excluded").all()
    assert (first.offer[:500] == "holdout").all()
    assert (first.probability[:500] == 1).all()
    assert 250 < (first.offer == "coupon_5").sum() <= 300
    for days in (1, -1):
        other = decisions(jobs.score(campaign, TODAY + timedelta(days)))
        assert (other.reason[first.offer != "holdout"] == "cooling_off").all()
        assert not ((other.offer != "holdout") & (first.offer != "holdout")).any()


@pytest.mark.parametrize(
    ("table", "damage", "message"),
    [
        ("visits", lambda t: t[t.visited_at < "2025-07-20"], "'visits' is stale"),
        ("customers", lambda t: t[:0], "has no rows"),
        ("customers", lambda t: t.assign(age=np.nan), "'age' is missing"),
        ("customers", lambda t: t.assign(region="NW"), "'region' is missing or unknown"),
        ("orders", lambda t: t.assign(amount=t.amount * 100), "far outside"),
        ("orders", lambda t: t.assign(used_promotion=False), "lowest in every row"),
    ],
)
def test_stale_empty_or_broken_inputs_stop_the_export(campaign, table, damage, message):
    file = campaign.project / "data" / f"{table}.parquet"
    damage(pd.read_parquet(file)).to_parquet(file)
    with pytest.raises(LiftlineError, match=message):
        jobs.score(campaign)
    assert not list(campaign.output.rglob("*.parquet"))


def test_a_damaged_challenger_waits_and_aliases_move_by_hand(campaign):
    registry, before = campaign.registry, decisions(jobs.score(campaign))
    orders = campaign.features.model_dump(mode="json", include={"events"})
    poor = orders | {"aggregates": [{"events": "orders", "stats": ["tenure"]}]}
    damaged = edit(campaign.file, features=poor, models=["x_learner"], targeting={"rules": None})
    result = jobs.train(damaged).data
    assert (result["alias"], registry.champion(), registry.holder("challenger")) == (
        "challenger",
        1,
        2,
    )
    assert "Against version 1 it gains -" in result["reason"]
    # The champion still scores, with the features that it was trained on.
    pd.testing.assert_frame_equal(decisions(jobs.score(damaged, replace=True)), before)
    registry.promote(2, "By hand.")
    assert (registry.champion(), registry.holder("challenger")) == (2, None)
    repaired = edit(campaign.file, features="../features/shop.yaml")
    assert jobs.train(repaired).data["alias"] == "champion"
    assert [registry.rollback(), registry.rollback()] == [2, 1]
    with pytest.raises(LiftlineError, match="replaced no champion"):
        registry.rollback()
    with pytest.raises(LiftlineError, match="no version 9"):
        registry.promote(9, "")


def test_the_log_is_monitored_and_trains_the_next_model(campaign):
    campaign = edit(campaign.file, targeting={"holdout": 0.2, "explore": 0.15, "rules": None})
    result, world = jobs.score(campaign), Shop(8000)
    assert jobs.monitor(campaign).data["gain"] is None
    log = decisions(result).set_index("customer_id")
    world.advance(log.offer)
    world.advance(pd.Series())
    world.write(campaign.project / "data")
    orders = pd.read_parquet(campaign.project / "data" / "orders.parquet")
    orders = orders[orders.ordered_at.between(TODAY, TODAY + timedelta(14), "left")]
    revenue = orders.groupby("customer_id").amount.sum().reindex(log.index, fill_value=0)
    value = log.offer.map({"holdout": 0, "coupon_5": 5, "coupon_10": 10, "coupon_20": 20})
    spend = (value * (revenue > 0) + 0.02 * (value > 0)).sum()
    left_alone = log.baseline + (value == 0) * (revenue - log.baseline) / log.probability
    found = jobs.monitor(campaign).data
    assert found["runs"][0]["spend"] == pytest.approx(spend)
    assert found["gain"]["value"] == pytest.approx(0.3 * (revenue - left_alone).sum() - spend)
    assert found["drift"]["features"]["age"] < 0.02
    rows = load_rows(edit(campaign.file, experiment={"include_decisions": True}))
    pooled, weights = rows.sample, rows.for_measuring.units.weights
    variance = (1 / log.filter(like="probability_")).sum(axis=1).mean()
    assert weights[0] / weights[-1] == pytest.approx(variance / 16, rel=0.01)
    assert (len(pooled), pooled.units.clusters.max() + 1) == (16_000, 8000)
    logged = {"table": "../output/coupons/decisions", "time": "as_of", "include_decisions": False}
    alone = load_rows(edit(campaign.file, experiment=logged)).sample
    np.testing.assert_allclose(alone.propensity[np.arange(8000), alone.arm], log.probability)
