"""A campaign's average effect, where its graph allows a front door or instruments but no model."""

from typing import Any

from liftline.data import write_text
from liftline.effects.average import routed_effect
from liftline.inference.labels import encode_outcome
from liftline.mlflow_config.tracking import Record, log_run
from liftline.pipelines.assumptions import Assumptions
from liftline.pipelines.experiment import experiment_table
from liftline.pipelines.rows import roles_of
from liftline.report.effect_wording import verdict
from liftline.report.effects import effect_page

_WEIGHT, _CLUSTER = "liftline_weight", "liftline_cluster"


def measure(assumed: Assumptions) -> tuple[dict[str, Any], list[str]]:
    """It is logged as a run of its own."""
    campaign, strategy = assumed.campaign, assumed.strategy
    assert strategy is not None
    experiment = campaign.experiment
    needed = [*strategy.adjust, *strategy.mediators, *strategy.instruments]
    keep = [name for name in needed if name not in campaign.features.names]
    table = experiment_table(campaign, experiment, None, keep)
    frame, outcome = table.read(), experiment.outcome_name
    roles = roles_of(experiment, frame)
    columns = {
        experiment.treatment: roles["arm"],
        outcome: encode_outcome(roles["outcome"], positive=experiment.positive),
        _WEIGHT: roles["weight"],
        _CLUSTER: roles["key"],
    }
    rows = frame[needed].assign(**columns)
    finding = routed_effect(
        rows,
        strategy,
        treatment=experiment.treatment,
        control=experiment.control,
        outcome=outcome,
        weight=_WEIGHT,
        cluster=None if roles["key"].is_unique else _CLUSTER,
        random_state=campaign.models.seed,
    )
    page, report = effect_page(finding), campaign.output / "reports" / "effect.html"
    write_text(page, report)
    metrics: dict[str, float] = {}
    for offer, effect in finding.effects.items():
        metrics |= effect.columns(f"effect_{offer}")
    record = Record("effect", {"method": finding.method}, metrics, {"report.html": page})
    log_run(campaign.tracking, campaign.project, campaign.name, record)
    lines = [
        *verdict(finding),
        *finding.notes,
        *table.notes,
        *assumed.notes,
        "By the graph, no features remove the confounding, so no model was trained.",
        f"Report: {report}",
    ]
    return finding.to_dict() | {"scores": None, "model_uri": None, "report": str(report)}, lines
