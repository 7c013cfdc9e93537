"""A campaign's experiment as the input of an A/B deep-dive."""

from pathlib import Path
from typing import Any

from liftline.analysis import Analysis, analyze
from liftline.errors import LiftlineError
from liftline.pipelines.assumptions import Assumptions
from liftline.pipelines.chances import known_chances
from liftline.pipelines.experiment import OUTCOME, experiment_table, is_decision_log, stated_chances
from liftline.pipelines.follow_up import FollowUp
from liftline.pipelines.loading import load_campaign
from liftline.text import folded


def analyze_campaign(path: str | Path, **options: Any) -> Analysis:
    """The deep-dive of a campaign's experiment. `options` add to, or overrule, what it says."""
    campaign = Assumptions.of(load_campaign(path)).campaign
    campaign.engine.slots()  # a Spark table has no columns until the session has started
    experiment = campaign.experiment
    # Further outcomes and segments may name any column of the table.
    asked = folded(" ".join(map(str, options.values())))
    taken = {folded(name) for name in campaign.features.names}
    keep = [c for c in experiment.table.columns() if folded(c) in asked and folded(c) not in taken]
    frame = experiment_table(campaign, experiment, None, keep).read()
    if (
        is_decision_log(experiment)
        and (FollowUp.of(campaign).weights(experiment, frame) != 1).any()
    ):
        raise LiftlineError(
            f"{experiment.table} is a decision log whose runs overlap or were never sent, so it is "
            "no A/B test. `liftline monitor` measures it; or analyse the first test."
        )
    roles = {"treatment", "control", "assignment", "cluster", "id", "weight", "time", "positive"}
    stated: dict[str, Any] = experiment.model_dump(include=roles) | {
        "outcome": experiment.outcome_name,
        "features": campaign.features.names,
        "propensity": known_chances(experiment, frame, []) if stated_chances(experiment) else None,
        "title": campaign.name,
    }
    return analyze(frame.rename(columns={OUTCOME: experiment.outcome_name}), **stated | options)
