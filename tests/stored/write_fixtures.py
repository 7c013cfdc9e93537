"""Write today's stored formats as fixtures: `python -m tests.stored.write_fixtures format_2`.

Run it once for each new format. The folders of released formats are never changed.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from liftline.models import LEARNERS, Boosting
from liftline.pipelines import jobs
from tests.projects import shop
from tests.simulate import campaign as simulated

FEW_TREES = Boosting(rounds=3, leaves=3, patience=None)
SMALL = {"n_estimators": 8, "outcome_model": FEW_TREES, "effect_model": FEW_TREES}
SMALL |= {"networks": 2, "max_rounds": 2}


def models(folder):
    two, three = simulated(400), simulated(600, offers=("email", "push"))
    rows, expected = three.X[:20], {}
    for name, learner in LEARNERS.items():
        data, model = two if getattr(learner, "two_arms_only", False) else three, learner()
        settings = {key: SMALL[key] for key in SMALL.keys() & model.get_params(deep=False)}
        model.set_params(control="holdout", **settings).fit(*data.data, propensity="randomized")
        model.save(folder / "models" / f"{name}.liftline")
        expected[name] = model.effects(rows)
    rows.to_parquet(folder / "rows.parquet")
    pd.concat(expected).to_parquet(folder / "effects.parquet")


def project(folder):
    with TemporaryDirectory() as scratch:
        campaign = shop(Path(scratch), 400, targeting={"holdout": 0.2, "explore": 0.15})
        table = Path(jobs.run(campaign).data["table"])
        for suffix in (".parquet", ".json"):
            shutil.copy(table.with_suffix(suffix), folder / f"features{suffix}")
        for part in ("decisions", "runs"):
            shutil.copytree(campaign.output / part, folder / "output" / "coupons" / part)
        for name in ("deployment.liftline", "pricing.json"):
            shutil.copy(next(campaign.state.rglob(name)), folder)
        registry = campaign.registry
        answers = registry.load(1).answer(pd.read_parquet(table)[:20], registry.pricing(1))
        answers.to_parquet(folder / "answers.parquet")


if __name__ == "__main__":
    (folder := Path(__file__).parent / sys.argv[1]).mkdir()
    models(folder)
    project(folder)
