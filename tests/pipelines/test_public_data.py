"""The example campaigns on real data, through the command and a temporary Prefect server."""

import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.projects import command, edit

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("outcome", "control", "mens", "womens"),
    [("visit", 0.10617, 0.18276, 0.15140), ("spend", 0.65279, 1.42262, 1.07720)],
)
def test_hillstrom_agrees_with_its_published_means(
    public_data, tmp_path, outcome, control, mens, womens
):
    shutil.copy(public_data / "hillstrom.csv", tmp_path)
    file = Path(shutil.copy(EXAMPLES / "hillstrom.yaml", tmp_path))
    if outcome != "visit":
        edit(file, experiment={"outcome": outcome})
    result, _ = command("run", file)
    for offer, mean in (("Mens E-Mail", mens), ("Womens E-Mail", womens)):
        found = result["effects"][offer]
        assert found["value"] == pytest.approx(
            mean - control, abs=(found["high"] - found["low"]) / 8
        )
        assert found["low"] > 0
    assert len(pd.read_parquet(result["scores"])) == 64_000
    with sqlite3.connect(tmp_path / ".liftline" / "prefect" / "prefect.db") as database:
        assert (
            database.execute("SELECT state_type FROM task_run").fetchall() == [("COMPLETED",)] * 10
        )


def test_complete_journey_reports_its_overlap(public_data, tmp_path):
    for folder in (public_data, EXAMPLES):
        for file in (folder / "complete_journey").glob("*.*"):
            shutil.copy(file, tmp_path)
    subprocess.run([sys.executable, tmp_path / "prepare.py"], check=True)
    result, summary = command("run", tmp_path / "campaign.yaml", "--no-prefect")
    overlap, scores = result["overlap"], pd.read_parquet(result["scores"])
    assert overlap["rows"] < overlap["of"] == len(scores)
    assert overlap["note"] in summary
    table = pd.read_parquet(result["table"])
    flagged = table[scores.extrapolated]
    assert len(flagged) > 50
    # Among frequent shoppers nearly all were mailed, and among rare ones nearly none.
    frequent = (
        flagged.purchases_basket_id_distinct_182d > table.purchases_basket_id_distinct_182d.median()
    )
    assert ((flagged.arm == "mailed") == frequent).mean() > 0.95
    naive = table.groupby("arm").liftline_outcome.mean()
    assert result["effects"]["mailed"]["high"] < (naive["mailed"] - naive["not mailed"]) / 2
