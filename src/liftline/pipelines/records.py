"""A training's evidence as sentences, as a report, and as MLflow runs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import yaml

from liftline.data import write_text
from liftline.inference import Estimate
from liftline.inference.balance import balance
from liftline.mlflow_config.tracking import Record
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.grading import THIS_POLICY, Earnings, Evidence, Grade
from liftline.pipelines.training import Training
from liftline.report import figures
from liftline.report.page import Section, render
from liftline.report.wording import number, with_interval
from liftline.targeting.policy import Pricing

_BALANCE_ROWS = 200_000


def findings(campaign: Campaign, training: Training, evidence: Evidence) -> list[str]:
    sample, overlap = training.rows.sample, training.everyone.overlap
    lines = [
        f"{offer} changed {campaign.experiment.outcome_name} by "
        f"{with_interval(effect)} a customer, against {sample.arms[0]}."
        for offer, effect in evidence.effects.items()
    ]
    estimates = evidence.grades[training.winner].estimates
    for rival, key in (
        ("random targeting", "qini_area"),
        ("ranking by response", "qini_area_over_response"),
    ):
        low, high = estimates[key].interval()
        how = "better than" if low > 0 else "worse than" if high < 0 else "not clearly better than"
        lines.append(
            f"The model ({training.winner}) is {how} {rival}: Qini area "
            f"{with_interval(estimates[key])} a customer."
        )
    if "uplift_at_30" in estimates:
        top, ranking = estimates["uplift_at_30"], evidence.grades[training.winner].ranking
        lines.append(
            f"On {len(training.grading):,} held-out rows, its top 30% gain {with_interval(top)} "
            f"each, against {number(ranking.average.value)} for a random 30% who each "
            "get their best offer."
        )
    if evidence.earnings:
        values = evidence.earnings.values
        least, most = (spend := values[THIS_POLICY][1]).interval()
        lines.append(
            f"A run should add {with_interval(values[THIS_POLICY][0])} in "
            f"{campaign.targeting.objective}, and cost {number(spend.value)} ({number(least)} to "
            f"{number(most)}). Random targeting at that cost adds "
            f"{number(values['random targeting'][0].value)}."
        )
    if campaign.experiment.assignment == "observational":
        lines.append(
            "Offers were not randomised: all this holds only if the features explain who got them."
        )
    return [
        *lines,
        *filter(None, [overlap.note]),
        *training.rows.notes,
    ]


def register(campaign: Campaign, training: Training, evidence: Evidence, lines: list[str]) -> int:
    """Write the report, log the run and register the graded model as a new version."""
    curves = {name: grade.ranking.curve() for name, grade in evidence.grades.items()}
    children = [
        _candidate(name, training, grade, curves[name]) for name, grade in evidence.grades.items()
    ]
    winner = next(child for child in children if child.name == training.winner)
    files = {**winner.files, **_diagnostics(training)}
    rivals = {training.winner: curves[training.winner], **curves}
    rivals["plain response"] = evidence.by_response.curve()
    files["qini_curve.png"] = figures.curve_figure(rivals, "qini")
    files["uplift_curve.png"] = figures.curve_figure(rivals, "uplift")
    files["deciles.png"] = figures.groups_figure(files["deciles.json"])
    files["effects.png"] = figures.forest_figure(evidence.effects, "Average effect")
    files["campaign.yaml"] = yaml.safe_dump(
        campaign.model_dump(mode="json"), allow_unicode=True, sort_keys=False
    )
    metrics = {**winner.metrics, **_flat({f"effect_{k}": v for k, v in evidence.effects.items()})}
    metrics["overlap_share"] = training.everyone.overlap.rows.mean()
    metrics["clipped_rows"] = training.everyone.overlap.clipped
    pricing = None
    if earnings := evidence.earnings:
        files |= _earnings_files(campaign, earnings)
        metrics |= _flat({f"gain_{name}": gain for name, (gain, _) in earnings.values.items()})
        metrics["best_budget"] = earnings.best_budget
        pricing = Pricing.of(campaign.targeting, earnings.prices)
    files["report.html"] = _report(campaign, evidence, lines, files)
    params = {
        "winner": training.winner,
        "assignment": campaign.experiment.assignment,
        "rows": len(training.rows.sample),
        "held_out_rows": len(training.grading),
        **{f"fingerprint_{name}": digest for name, digest in training.rows.fingerprints.items()},
    }
    record = Record("train", params, metrics, files, children)
    version = campaign.registry.register(record, training.deployment, pricing)
    write_text(files["report.html"], campaign.output / "reports" / f"version-{version}.html")
    return version


def _flat(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {
        key: cell for name, each in estimates.items() for key, cell in each.columns(name).items()
    }


def _candidate(name: str, training: Training, grade: Grade, curve: pd.DataFrame) -> Record:
    model = training.models[name]
    losses = {"choosing_loss": training.losses[name]} if training.losses else {}
    files = {"qini_curve.json": curve, "deciles.json": grade.ranking.groups()}
    if hasattr(model, "leaderboard_"):
        files["leaderboard.json"] = model.leaderboard_.reset_index()
    params = {"learner": type(model).__name__, **model.get_params(deep=False)}
    return Record(name, params, _flat(grade.estimates | losses) | grade.others, files)


def _diagnostics(training: Training) -> dict[str, Any]:
    rows = np.flatnonzero(training.everyone.overlap.rows)
    rows = rows[:: 1 + len(rows) // _BALANCE_ROWS]
    sample, propensity = training.rows.sample, training.everyone.overlap.propensity
    gaps = balance(sample.take(rows), propensity[rows])
    files = {"balance.json": gaps, "balance.png": figures.balance_figure(gaps)}
    if np.ptp(propensity, axis=0).any():
        files["overlap.png"] = figures.overlap_figure(propensity, sample.arm, sample.arms)
    return files


def _earnings_files(campaign: Campaign, earnings: Earnings) -> dict[str, Any]:
    ours, label = earnings.values[THIS_POLICY][0], f"Incremental {campaign.targeting.objective}"
    policies = pd.DataFrame(
        {"policy": name, **_flat({"gain": gain, "lead": ours - gain}), "spend": spend.value}
        for name, (gain, spend) in earnings.values.items()
    )
    gains = {name: gain for name, (gain, _) in earnings.values.items()}
    return {
        "policies.json": policies,
        "policies.png": figures.forest_figure(gains, label),
        "budget_curve.json": earnings.curve,
        "budget_curve.png": figures.budget_figure(
            earnings.curve, campaign.targeting.budget, earnings.best_budget, label
        ),
        **({"rules.txt": earnings.rules} if earnings.rules else {}),
    }


def _report(campaign: Campaign, evidence: Evidence, lines: list[str], files: dict[str, Any]) -> str:
    candidates = pd.DataFrame(
        {"candidate": name, **_flat({"qini_area": grade.estimates["qini_area"]})}
        for name, grade in evidence.grades.items()
    )
    contents = {
        "What each offer did": ["effects.png"],
        "What it would earn": ["policies.png", "policies.json", "budget_curve.png"],
        "How well it ranks held-out customers": ["qini_curve.png", "uplift_curve.png"],
        "Predicted against measured effects": ["deciles.png", "deciles.json"],
        "Inside the model": ["leaderboard.json"],
        "Whether the arms are comparable": ["overlap.png", "balance.png"],
    }
    blocks = {title: [files[n] for n in names if n in files] for title, names in contents.items()}
    blocks |= {
        "Readable rules": files.get("rules.txt", "").splitlines(),
        "Candidates": [candidates],
    }
    sections = [Section(title, parts) for title, parts in blocks.items() if parts]
    return render(f"{campaign.name}: model report", lines, sections)
