"""What past decisions earned, against what was predicted, and what has drifted since training."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftline.data import write_text
from liftline.errors import LiftlineError
from liftline.evaluation import Ranking, calibration_slope
from liftline.evaluation.drift import LARGE_SHIFT
from liftline.features import FeatureSet
from liftline.inference import Estimate, Nuisances, Sample, Scores, Units
from liftline.inference.encoding import Features
from liftline.mlflow_config.tracking import Record, log_run
from liftline.numerics.arrays import Floats
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.experiment import OUTCOME, as_experiment, experiment_table, matured_runs
from liftline.pipelines.follow_up import FollowUp
from liftline.pipelines.ledger import OFFER, PLANNED, PROBABILITY, Ledger, ScoringRun, customer_keys
from liftline.report import figures
from liftline.report.page import Section, render
from liftline.report.wording import number, with_interval

_CALIBRATION_GROUPS = 5


@dataclass(frozen=True, eq=False)
class Monitoring:
    """`runs` has a row for each matured run; `gain` is their total, with customers clustered."""

    runs: pd.DataFrame
    gain: Estimate | None
    slope: Estimate | None
    groups: pd.DataFrame
    shifts: dict[str, float]
    score_shift: float
    notes: list[str]

    @property
    def findings(self) -> list[str]:
        lines = ["No decisions that can be judged have had their whole outcome window yet."]
        if self.gain:
            total = self.runs[["predicted_gain", "spend", "predicted_spend"]].sum().map(number)
            runs = f"{len(self.runs)} matured run{'s' * (len(self.runs) > 1)}"
            lines = [
                f"{runs} gained {with_interval(self.gain)}, against a "
                f"predicted {total.predicted_gain}.",
                f"The spend was {total.spend}, against a predicted {total.predicted_spend}.",
            ]
        if self.slope:
            lines.append(
                f"Measured effects rise by {with_interval(self.slope)} for each unit of "
                "predicted effect; 1 is calibrated."
            )
        moved = [name for name, shift in self.shifts.items() if shift > LARGE_SHIFT]
        moved += ["the scores"] * (self.score_shift > LARGE_SHIFT)
        return [*lines, *self.notes, f"Drifted since training: {', '.join(moved) or 'nothing'}."]


def monitor(campaign: Campaign, last: int) -> Monitoring:
    """Measure the `last` matured runs; drift is that of the latest run."""
    ledger, decided = Ledger(campaign), bool(campaign.targeting.costs)
    if not (times := ledger.times(decided=decided)):
        raise LiftlineError(f"{campaign.name!r} has not scored anyone yet. Run `liftline score`.")
    if decided and isinstance(campaign.experiment.outcome, str):
        raise LiftlineError("To follow decisions, `experiment.outcome` must come from events.")
    latest, follow_up = ledger.run(times[-1], decided=decided), FollowUp.of(campaign)
    state = latest.shifts, latest.score_shift, follow_up.notes
    if not (runs := matured_runs(follow_up)[-last:]):
        return Monitoring(pd.DataFrame(), None, None, pd.DataFrame(), *state)
    parts = [_with_outcomes(follow_up, run) for run in runs]
    table = pd.DataFrame(
        {
            "as_of": run.as_of.isoformat(),
            "version": run.version,
            **(Units(np.ones(len(part))).mean(part.gain.to_numpy()) * len(part)).columns("gain"),
            "predicted_gain": run.gain,
            "spend": part.spend.sum(),
            "predicted_spend": run.spend,
        }
        for run, part in zip(runs, parts, strict=True)
    )
    rows = pd.concat(parts, ignore_index=True)
    units = Units(np.ones(len(rows)), pd.factorize(rows.key)[0])
    gain = units.mean(rows.gain.to_numpy()) * len(rows)
    slope, groups = _calibration(rows, units)
    return Monitoring(table, gain, slope, groups, *state)


def _with_outcomes(follow_up: FollowUp, run: ScoringRun) -> pd.DataFrame:
    campaign, log = follow_up.campaign, as_experiment(follow_up.campaign, run)
    frame = experiment_table(
        campaign,
        log,
        FeatureSet(events=campaign.features.events),
        keep=[PLANNED, "baseline", *(f"effect_{offer}" for offer in run.arms[1:])],
    ).read()
    # As it would have been had no later run made an offer, in expectation.
    moved = (follow_up.weights(log, frame) - 1) * (frame[OUTCOME] - frame["baseline"])
    frame[OUTCOME] = frame[OUTCOME] + moved
    return realised(run, frame).assign(key=customer_keys(frame[campaign.experiment.id]))


def realised(run: ScoringRun, frame: pd.DataFrame) -> pd.DataFrame:
    """For each logged row: what it earned less its score for no offer, and what its planned offer
    was predicted and measured to do."""
    assert run.pricing is not None
    policy, offers = run.pricing.policy, run.arms[1:]
    effects = [f"effect_{offer}" for offer in offers]
    arm, planned = (pd.Index(run.arms).get_indexer(frame[name]) for name in (OFFER, PLANNED))
    outcome, own = frame[OUTCOME].to_numpy(float), np.arange(len(frame))
    predicted = np.pad(frame[effects].to_numpy(), ((0, 0), (1, 0)))
    chances = frame[[f"{PROBABILITY}_{label}" for label in run.arms]].to_numpy()
    sample = Sample(Features.learn(frame[[]]), arm, run.arms, outcome, Units(np.ones(len(arm))))
    # The logged predictions were made before the draw, so they are valid nuisances.
    scores = Scores.of(sample, Nuisances(chances, frame[["baseline"]].to_numpy() + predicted))
    costs = policy.spend(offers, outcome[:, None], (outcome[:, None] > 0) * 1.0)
    spend: Floats = np.where(arm > 0, costs[own, arm - 1], 0)
    return pd.DataFrame(
        {
            "gain": policy.gain(outcome - scores.values[:, 0], spend),
            "spend": spend,
            "planned": planned > 0,
            "side": np.select([arm == 0, arm == planned], [0, 1], 2),
            "predicted": predicted[own, planned],
            "measured": scores.gains(planned),
        }
    )


def _calibration(rows: pd.DataFrame, units: Units) -> tuple[Estimate | None, pd.DataFrame]:
    """Among those whom the plan chose, since only there was the planned offer often given."""
    chosen = rows[rows.planned]
    if not (chosen.side == 0).any():
        return None, pd.DataFrame()
    values = np.pad(chosen[["measured"]].to_numpy(), ((0, 0), (1, 0)))
    scores = Scores(values, chosen.side.to_numpy(), (None, "planned"), units.take(chosen.index))
    groups = Ranking(scores, chosen.predicted.to_numpy()).groups(_CALIBRATION_GROUPS)
    return calibration_slope(scores, chosen[["predicted"]].to_numpy()), groups


def log_monitoring(campaign: Campaign, found: Monitoring) -> Path:
    """Write the report, log it to MLflow, and return its path."""
    drift = pd.DataFrame(found.shifts.items(), columns=["feature", "stability_index"])
    drift = drift.sort_values("stability_index", ascending=False)
    sections = [Section("Drift since training", [drift])]
    metrics: dict[str, Any] = {"score_shift": found.score_shift}
    metrics["largest_feature_shift"] = max(found.shifts.values())
    if found.slope:
        sections.insert(
            0, Section("Calibration", [figures.groups_figure(found.groups), found.groups])
        )
        metrics |= found.slope.columns("calibration_slope")
    if found.gain:
        sections.insert(0, Section("Realised against predicted", [found.runs]))
        metrics |= found.gain.columns("gain") | {"predicted_gain": found.runs.predicted_gain.sum()}
    page, path = (
        render(f"{campaign.name}: monitor", found.findings, sections),
        campaign.output / "reports" / "monitor.html",
    )
    write_text(page, path)
    files = {"report.html": page, "runs.json": found.runs, "drift.json": drift}
    log_run(
        campaign.tracking, campaign.project, campaign.name, Record("monitor", {}, metrics, files)
    )
    return path
