"""Each job as a sequence of steps. A step is a plain call here, and a task inside a flow.

A job imports its steps as it starts, and so loads only the libraries that it uses.
"""

from __future__ import annotations

import logging
import os
import shlex
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from liftline.data.credentials import without_passwords
from liftline.data.writing import scratch_folder
from liftline.errors import LiftlineError, LiftlineWarning
from liftline.features import FeatureTable
from liftline.pipelines.assumptions import Assumptions
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.experiment import experiment_tables
from liftline.pipelines.ledger import Ledger, ScoringRun
from liftline.report.wording import number

if TYPE_CHECKING:
    from liftline.pipelines.promotion import Verdict

log = logging.getLogger(__name__)

Step = Callable[..., Any]


@dataclass(frozen=True)
class Result:
    """What a job did: as data, and in plain sentences."""

    data: dict[str, Any]
    lines: list[str]

    def __add__(self, other: Result) -> Result:
        return Result(self.data | other.data, [*self.lines, "", *other.lines])


def call(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
    log.info("%s...", name)
    started = time.monotonic()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LiftlineWarning)  # each is in the job's own summary
        result = work(*arguments)
    if (seconds := time.monotonic() - started) > 2:
        log.info("  took %.0f s", seconds)
    return result


def features(campaign: Campaign, *, step: Step = call) -> Result:
    _start(campaign, step)
    return _features(Assumptions.of(campaign).campaign, step)[0]


def _start(campaign: Campaign, step: Step) -> None:
    if campaign.engine.on_spark:
        step("Connecting to Spark", campaign.engine.connect, campaign.state)


def _features(campaign: Campaign, step: Step) -> tuple[Result, list[FeatureTable]]:
    tables = step("Building features", experiment_tables, campaign)
    table = tables[0]
    made = "Reused" if table.reused else "Built"
    count = len(campaign.features.names)
    line = f"{made} {count} features for {table.rows:,} rows: {table.path}"
    return Result({"table": str(table.path), "rows": table.rows}, [line, *table.notes]), tables


def train(campaign: Campaign, *, step: Step = call) -> Result:
    _start(campaign, step)
    if not (assumed := Assumptions.of(campaign)).allow_a_model:
        return _average_effect(assumed, step)
    result, version, verdict = _train(assumed, step)
    return result + _settle(campaign, version, verdict, step)


def run(
    campaign: Campaign, as_of: datetime | None = None, *, replace: bool = False, step: Step = call
) -> Result:
    """Train, then score with whichever version deserves to be champion. The alias moves last, so
    a run that fails or is killed leaves it where it was."""
    _start(campaign, step)
    if not (assumed := Assumptions.of(campaign)).allow_a_model:
        return _average_effect(assumed, step)
    result, version, verdict = _train(assumed, step)
    best = version if verdict.promote else verdict.rival
    scored = score(campaign, as_of, replace=replace, version=best, step=step)
    return result + scored + _settle(campaign, version, verdict, step)


def _train(assumed: Assumptions, step: Step) -> tuple[Result, int, Verdict]:
    from liftline.pipelines import grading, promotion, records, training

    campaign = assumed.campaign
    tracking_uri = campaign.tracking.tracking_uri(campaign.project)
    built, tables = _features(campaign, step)
    trained = step("Training", training.train, campaign, tables)
    evidence = step("Grading on held-out rows", grading.grade, campaign, trained)
    verdict = step("Comparing with the champion", promotion.judge, campaign, trained)
    lines = [*records.findings(campaign, trained, evidence), *assumed.notes]
    version = step("Logging to MLflow", records.register, campaign, trained, evidence, lines)
    overlap = trained.everyone.overlap
    data = {
        "effects": {str(offer): effect.to_dict() for offer, effect in evidence.effects.items()},
        "overlap": {"rows": int(overlap.rows.sum()), "of": len(overlap.rows), "note": overlap.note},
        "winner": trained.winner,
        "sampled_rows": len(trained.rows.sample) if trained.rows.sampled else None,
        "qini": evidence.grades[trained.winner].ranking.area.to_dict(),
        "model_uri": campaign.registry.uri(version),
        "tracking_uri": without_passwords(tracking_uri),
        "report": str(campaign.output / "reports" / f"version-{version}.html"),
    }
    return (
        Result(built.data | data, lines),
        version,
        verdict,
    )


def _average_effect(assumed: Assumptions, step: Step) -> Result:
    from liftline.pipelines.routed_effect import measure

    return Result(*step("Estimating the average effect", measure, assumed))


def _settle(campaign: Campaign, version: int, verdict: Verdict, step: Step) -> Result:
    from liftline.pipelines import promotion

    verdict = step("Moving the aliases", promotion.settle, campaign, version, verdict)
    alias = "champion" if verdict.promote else "challenger"
    lines = [
        f"Version {version} is the {alias}. {verdict.reason}",
        f"Report: {campaign.output / 'reports' / f'version-{version}.html'}",
        f"To open MLflow: liftline ui {shlex.quote(os.path.relpath(campaign.file))}",
    ]
    return Result({"version": version, "alias": alias, "reason": verdict.reason}, lines)


def score(
    campaign: Campaign,
    as_of: datetime | None = None,
    *,
    replace: bool = False,
    version: int | None = None,
    step: Step = call,
) -> Result:
    """Decisions for one time are made once; only `replace` makes them again."""
    from liftline.pipelines import scoring
    from liftline.pipelines.audience import AsOf, audience_table, features_of

    if version is None:  # otherwise `run` has connected
        _start(campaign, step)
    registry, ledger = campaign.registry, Ledger(campaign)
    version = version or step("Finding the champion", registry.champion)
    deployment = step("Loading the model", registry.load, version)
    if not campaign.experiment.question.items() <= deployment.question.items():
        raise LiftlineError(
            f"Version {version} predicts another outcome than the campaign now names. Run "
            "`liftline train`."
        )
    moment = AsOf.of(campaign, features_of(deployment, campaign), as_of)
    with FileLock(campaign.state / f"{campaign.name}.lock"):
        repeated = (
            bool(campaign.targeting.costs) and moment.moment in ledger.times() and not replace
        )
        if repeated:
            done = ledger.run(moment.moment)
        else:
            with scratch_folder(campaign.state) as scratch:
                table = step(
                    "Building the audience's features",
                    audience_table,
                    campaign,
                    deployment,
                    moment,
                    scratch,
                )
                done = step(
                    "Scoring",
                    scoring.write_scores,
                    campaign,
                    version,
                    deployment,
                    table,
                    moment,
                    scratch,
                )
        step("Exporting", scoring.deliver, campaign, done)
    return _scored(campaign, done, repeated)


def _scored(campaign: Campaign, done: ScoringRun, repeated: bool) -> Result:
    path = Ledger(campaign).table(done)
    when = f" as of {done.as_of:%Y-%m-%d %H:%M}" if campaign.targeting.audience else ""
    lines = [f"Version {done.version} scored {done.rows:,} customers{when}.", *done.notes]
    data = {"scores": str(path), "as_of": done.as_of.isoformat(), "scored_by": done.version}
    if done.pricing:
        offers = ", ".join(f"{done.counts[offer]:,} get {offer}" for offer in done.arms[1:])
        lines.append(
            f"{offers}. That should cost {number(done.spend)}; the last unit spent returns "
            f"{number(done.pricing.marginal_return)}."
        )
        data |= done.model_dump(include={"counts", "spend", "gain"})
        data |= {"marginal_return": done.pricing.marginal_return, "repeated": repeated}
        if done.in_hindsight:
            lines.append("That time is long past, so these offers are taken as never sent.")
    if repeated:
        lines.append(
            "These were decided earlier and stand. If none were sent, --replace redoes them."
        )
    return Result(data, [*lines, f"Scores: {path}"])


def monitor(campaign: Campaign, last: int = 12, *, step: Step = call) -> Result:
    from liftline.pipelines import monitoring

    _start(campaign, step)
    found = step("Joining outcomes to decisions", monitoring.monitor, campaign, last)
    report = step("Logging to MLflow", monitoring.log_monitoring, campaign, found)
    data = {
        "gain": found.gain and found.gain.to_dict(),
        "runs": found.runs.to_dict("records"),
        "calibration_slope": found.slope and found.slope.to_dict(),
        "drift": {"scores": found.score_shift, "features": found.shifts},
        "report": str(report),
    }
    return Result(data, [*found.findings, f"Report: {report}"])
