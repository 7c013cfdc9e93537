"""What any release stored still opens, and gives the answers that it gave then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from liftline.data.workers import LOCAL
from liftline.features.store import recall
from liftline.inference import stored
from liftline.models import LEARNERS, load
from liftline.pipelines.ledger import Ledger
from liftline.pipelines.rows import load_rows
from liftline.targeting.policy import Pricing
from tests.projects import shop

FORMATS = sorted(Path(__file__).parent.glob("format_*"))
each_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)


def test_every_learner_has_a_fixture_in_todays_format():
    kept = Path(__file__).parent.glob(f"format_{stored.FORMAT_VERSION}/models/*")
    assert {file.stem for file in kept} == set(LEARNERS)


@each_format
def test_models(folder):
    rows, expected = (pd.read_parquet(folder / f"{name}.parquet") for name in ("rows", "effects"))
    for name, effects in expected.groupby(level=0):
        found = load(folder / "models" / f"{name}.liftline").effects(rows)
        np.testing.assert_allclose(found, effects.dropna(axis=1), atol=1e-4, err_msg=name)


@each_format
def test_a_feature_table_through_a_registered_version(folder):
    table = recall(folder / "features.parquet", LOCAL)
    assert table.rows == len(table.read()) == 400
    pricing = Pricing.model_validate_json((folder / "pricing.json").read_bytes())
    answers = stored.load(folder / "deployment.liftline").answer(table.read()[:20], pricing)
    pd.testing.assert_frame_equal(answers, pd.read_parquet(folder / "answers.parquet"))


@each_format
def test_a_decision_log(folder, tmp_path):
    shutil.copytree(folder / "output", tmp_path / "output")
    logged = {"table": "../output/coupons/decisions", "time": "as_of", "outcome": "baseline"}
    campaign = shop(tmp_path, 400, experiment=logged)
    ledger = Ledger(campaign)
    run = ledger.run(*ledger.times())
    log = pd.read_parquet(ledger.table(run))
    assert log.offer.value_counts().to_dict() == run.counts
    sample = load_rows(campaign).sample
    np.testing.assert_allclose(sample.propensity[np.arange(400), sample.arm], log.probability)
