"""Scoring in stretches, and training on a weighted sample."""

import numpy as np
import pandas as pd
import pytest
import yaml

from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Sample
from liftline.pipelines import forecasts, jobs, training
from liftline.pipelines.grading import THIS_POLICY, grade
from liftline.pipelines.rows import load_rows
from liftline.pipelines.sampling import fair_shares, sample_rows
from tests.projects import edit, shop


def trial(rows, seed):
    """A small control arm and a rare outcome, with an effect of 0.04 where x is above a half."""
    random = np.random.default_rng(seed)
    x, arm = random.random(rows), np.where(random.random(rows) < 0.1, "none", "mail")
    chance = 0.04 * x + 0.04 * (x > 0.5) * (arm == "mail")
    return pd.DataFrame({"x": x, "arm": arm, "y": (random.random(rows) < chance) * 1})


def campaign_on(table, folder, **sections):
    table.to_parquet(folder / "test.parquet")
    roles = {"treatment": "arm", "control": "none", "outcome": "y", "assignment": "randomized"}
    content = {"name": "big", "experiment": {"table": "test.parquet", **roles}, "features": ["x"]}
    (folder / "big.yaml").write_text(yaml.safe_dump(content))
    return edit(folder / "big.yaml", **sections)


def test_small_groups_are_whole_and_the_rest_equal():
    assert fair_shares([5000, 100, 900, 3000], 3000).tolist() == [1000, 100, 900, 1000]
    assert fair_shares([5000, 100], 5100).tolist() == [5000, 100]


def test_the_small_arm_rare_outcomes_and_rare_chances_are_kept_and_weighted_back():
    table = trial(100_000, 0)
    explored = table.index % 200 == 0
    chances = pd.DataFrame({"mail": np.where(explored, 0.005, 0.9), "none": 0.5})
    rows, weights = sample_rows(table.arm, table.y, chances, 30_000, 0)
    kept = table.iloc[rows].assign(weight=weights)
    assert 29_990 < len(kept) <= 30_000
    assert set(table.index[(table.arm == "none") | (table.y == 1) | explored]) <= set(rows)
    counts = table.groupby(["arm", "y"]).size()
    np.testing.assert_allclose(kept.groupby(["arm", "y"]).weight.sum(), counts)


def test_intervals_from_a_sample_cover_the_truth_and_are_far_narrower_than_a_plain_ones():
    found = []
    for seed in range(150):
        table = trial(40_000, seed)
        rows, weights = sample_rows(table.arm, table.y, table[[]], 4000, seed)
        kept = table.iloc[rows]
        design = {"control": "none", "propensity": {"mail": 0.9}, "sample_weight": weights}
        found.append(
            CrossFit(Sample.of(None, kept.y, kept.arm, **design)).average_effects()["mail"]
        )
    assert np.mean([low < 0.02 < high for low, high in (each.interval() for each in found)]) > 0.92
    assert np.mean([each.value for each in found]) == pytest.approx(0.02, abs=0.0006)
    plain = np.sqrt(0.02 * 0.98 / 400 + 0.04 * 0.96 / 3600)
    assert np.mean([each.std_error for each in found]) < plain / 2


def test_a_sampled_campaign_says_so_and_is_graded_for_all_rows(tmp_path):
    table = trial(200_000, 1).rename_axis("id").reset_index()
    targeting = {"audience": "test.parquet", "costs": {"mail": 0.001}, "margin": 1}
    campaign = campaign_on(
        table,
        tmp_path,
        experiment={"id": "id"},
        models={"candidates": ["dr_learner"], "max_rows": 40_000},
        targeting=targeting | {"caps": {"mail": 60_000}},
    )
    trained = training.train(campaign)
    assert "a sample of 40,000 of 200,000 rows" in trained.rows.notes[0].replace("39,999", "40,000")
    evidence = grade(campaign, trained)
    truths = [
        (evidence.effects["mail"], 0.02),
        (evidence.grades["dr_learner"].ranking.area, 0.04 / 8),
        (evidence.earnings.values[THIS_POLICY][0], 60_000 * 0.039),
    ]
    for estimate, truth in truths:
        assert abs(estimate.value - truth) < 3 * estimate.std_error < truth
    predicted = trained.deployment.answer(table).effect_mail
    assert predicted.mean() == pytest.approx(0.02, abs=0.004)
    # Buyers have a larger x, so the sample as it lies would look like drift.
    (own, _) = trained.deployment.distributions
    assert own.shift(own.count(table.x.to_numpy())) < 0.003


def test_a_gap_in_a_large_table_is_not_sampled_away(tmp_path):
    table = trial(20_000, 2).astype({"y": float})
    table.loc[77, "y"] = np.nan
    with pytest.raises(LiftlineError, match="outcome"):
        load_rows(campaign_on(table, tmp_path, models={"max_rows": 1000}))


def test_scores_do_not_depend_on_the_stretches_or_the_memory(tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_text("customer_id\n5\n2999\n")
    targeting = {"exclude": "../out.csv"}
    campaign = shop(tmp_path, 3000, models=["t_learner"], targeting=targeting)
    whole = pd.read_parquet(jobs.run(campaign).data["scores"])
    assert whole.index[whole.reason == "excluded"].tolist() == [4, 2998]
    monkeypatch.setattr(forecasts, "STRETCH_ROWS", 1400)
    monkeypatch.setattr(forecasts, "_BYTES_PER_CELL", 10**9)
    result = jobs.score(campaign, replace=True).data
    pd.testing.assert_frame_equal(pd.read_parquet(result["scores"]), whole)
    assert (
        result["counts"]
        == whole.offer.value_counts().reindex(result["counts"], fill_value=0).to_dict()
    )
    assert result["spend"] == pytest.approx(whole.expected_cost.sum())
    assert result["gain"] == pytest.approx(whole.expected_gain.sum())
    assert not list(campaign.state.glob(".liftline-*"))
    customers = pd.read_parquet(file := tmp_path / "data" / "customers.parquet")
    pd.concat([customers, customers[:1]]).to_parquet(file.with_name("twice.parquet"))
    with pytest.raises(LiftlineError, match="'0000001' more than once"):
        jobs.score(
            edit(campaign.file, targeting={"audience": "../data/twice.parquet"}), replace=True
        )
