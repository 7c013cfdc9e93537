from datetime import UTC, datetime

import numpy as np
import pandas as pd

from liftline.inference import Units
from liftline.pipelines.experiment import OUTCOME
from liftline.pipelines.ledger import ScoringRun
from liftline.pipelines.monitoring import realised
from liftline.targeting import Policy
from liftline.targeting.decisions import Lottery
from liftline.targeting.policy import Pricing


def test_realised_profit_covers_the_truth_though_the_predictions_are_wrong():
    rng, rows, arms = np.random.default_rng(0), 3000, np.array(["none", "coupon"])
    pricing = Pricing(
        policy=Policy(margin=0.3, costs={"coupon": {"per_redemption": 5}}), prices=(0, 0)
    )
    run = ScoringRun(
        as_of=datetime.now(UTC),
        version=1,
        arms=tuple(arms),
        rows=rows,
        shifts={},
        score_shift=0,
        pricing=pricing,
    )
    lottery, covered = Lottery(0.1, np.array([0.05])), []
    for _ in range(500):
        chance, lift = rng.uniform(0.05, 0.5, rows), rng.uniform(-0.05, 0.4, rows)
        planned, forced = (lift > 0.2).astype(int), lottery.forced(rng.random(rows))
        arm = np.where(forced < 0, planned, forced)
        chances = lottery.probabilities(planned, np.ones(rows, bool))
        log = {
            "offer": arms[arm],
            "planned_offer": arms[planned],
            "baseline": 50 * chance,
            "effect_coupon": 200 * lift,
            "probability_none": chances[:, 0],
            "probability_coupon": chances[:, 1],
            OUTCOME: 80.0 * (rng.random(rows) < chance + arm * lift),
        }
        gains = realised(run, pd.DataFrame(log)).gain.to_numpy()
        low, high = Units(np.ones(rows)).mean(gains).interval()
        covered.append(low < np.mean(arm * (24 * lift - 5 * (chance + lift))) < high)
    assert 0.93 <= np.mean(covered) <= 0.97
