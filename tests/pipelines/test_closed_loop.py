import os

import pytest

from tests.closed_loop import live


@pytest.mark.slow
def test_eight_weeks_on_its_own_logs(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "PREFECT_HOME", str(tmp_path / "prefect"))
    weeks, measured = live(tmp_path, 12_000, 6000, seed=1, models=["x_learner"])
    assert (weeks.planned_spend <= 6000).all()
    assert weeks.true_spend.mean() <= 6000
    assert weeks.damaged.dropna().tolist() == ["challenger"]
    assert measured["low"] < weeks.profit.sum() < measured["high"]
    assert weeks.profit.between(weeks.gain_low, weeks.gain_high).sum() >= 6
    assert weeks.profit.sum() > 0.5 * weeks.oracle.sum()
