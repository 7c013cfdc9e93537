"""Fitting a campaign's candidates and choosing among them, away from the rows that grade."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from liftline.errors import LiftlineError
from liftline.evaluation import effect_loss
from liftline.evaluation.drift import Distribution
from liftline.features import FeatureTable
from liftline.inference import CrossFit, Estimate, Sample
from liftline.inference.predictors import Predictor
from liftline.inference.regression import regress
from liftline.mlflow_config.deployment import Deployment
from liftline.models import UpliftModel
from liftline.models.response import Response
from liftline.numerics.arrays import Floats, Ints
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.candidates import typed
from liftline.pipelines.rows import Rows, load_rows
from liftline.targeting.decisions import draws
from liftline.text import spelling

log = logging.getLogger(__name__)

_CHOOSING_SHARE = 0.2
_MIN_GRADING_ROWS = 5


@dataclass(frozen=True, eq=False)
class Training:
    """`everyone` is cross-fitted on all rows and serves only to measure. `grading` are the rows
    that neither fitted nor chose anything, and `draw` is what set them aside."""

    rows: Rows
    everyone: CrossFit
    draw: Floats
    grading: Ints
    models: dict[str, UpliftModel]
    losses: dict[str, Estimate]
    winner: str
    deployment: Deployment
    plain_response: Predictor


def train(campaign: Campaign, tables: list[FeatureTable] | None = None) -> Training:
    settings = campaign.models
    models = settings.build(campaign.experiment.control)
    rows = load_rows(campaign, tables=tables)
    sample = rows.sample
    _check_policy(campaign, sample)
    everyone = replace(_cross_fit(campaign, rows.for_measuring), measuring=True)
    # A customer's side follows from the id alone, so no version ever trains on another's test.
    draw = draws(rows.keys, "held out")
    held = draw < settings.held_out
    grading = np.flatnonzero(held & everyone.overlap.rows)
    _refuse_too_few(sample, grading)
    fitting = np.flatnonzero(~held)
    choosing = np.empty(0, np.intp)
    if len(models) > 1:
        shares = [1 - _CHOOSING_SHARE, _CHOOSING_SHARE]
        fitting, choosing = (
            fitting[part] for part in sample.take(fitting).split(shares, settings.seed)
        )
    crossfit = _cross_fit(campaign, sample.take(fitting))
    crossfit.sample.check()
    for name, model in models.items():
        log.info("  fitting %s on %s rows", name, f"{len(fitting):,}")
        model.fit_shared(crossfit)
    losses = _losses(
        campaign, models, everyone.sample.take(~held), np.flatnonzero(~held).searchsorted(choosing)
    )
    winner = _choose(models, losses)
    offered = np.flatnonzero(crossfit.sample.arm)
    fit = crossfit.sample
    plain_response = regress(
        None, fit.features, fit.outcome, fit.units, rows=offered, probability=fit.binary
    )
    deployment = _deployment(campaign, models[winner], crossfit, rows)
    return Training(
        rows, everyone, draw, grading, models, losses, winner, deployment, plain_response
    )


def _cross_fit(campaign: Campaign, sample: Sample) -> CrossFit:
    settings = campaign.models
    outcome_model, propensity_model = map(
        typed, (settings.outcome_model, settings.propensity_model)
    )
    return CrossFit(sample, outcome_model, propensity_model, seed=settings.seed)


def _check_policy(campaign: Campaign, sample: Sample) -> None:
    """Mistakes in the costs should show before minutes are spent on fitting."""
    policy = campaign.targeting
    if not policy.costs:
        return
    nothing = np.empty((0, len(sample.offers)))
    policy.spend(sample.offers, nothing, nothing)
    policy.limits(sample.offers)
    by_share = any(cost.share_of_order for cost in policy.costs.values())
    if sample.binary and by_share and policy.order_value is None:
        raise LiftlineError("With a yes/no outcome, `share_of_order` needs the `order_value`.")


def _refuse_too_few(sample: Sample, grading: Ints) -> None:
    counts = np.bincount(sample.arm[grading], minlength=len(sample.arms))
    if counts.min() < _MIN_GRADING_ROWS:
        raise LiftlineError(
            f"Only {counts.min()} held-out rows are in the arm {sample.arms[counts.argmin()]!r}, "
            "too few to grade a model. Bring more rows or clusters, or remove that arm."
        )


def _losses(
    campaign: Campaign, models: dict[str, UpliftModel], ungraded: Sample, choosing: Ints
) -> dict[str, Estimate]:
    if not len(choosing):
        return {}
    # Nuisances of their own, since the grading rows' outcomes must not reach the choice.
    crossfit = _cross_fit(campaign, ungraded)
    choosing = choosing[crossfit.overlap.rows[choosing]]
    scores, features = crossfit.scores.take(choosing), ungraded.features.take(choosing)
    return {
        name: effect_loss(scores, model.predict_encoded(features)) for name, model in models.items()
    }


def _choose(models: dict[str, UpliftModel], losses: dict[str, Estimate]) -> str:
    """The lowest loss is often luck, so it must beat the first by a standard error."""
    first = next(iter(models))
    if not losses:
        return first
    best = min(losses, key=lambda name: losses[name].value)
    lead = losses[first] - losses[best]
    return best if lead.value > lead.std_error else first


def _deployment(
    campaign: Campaign, model: UpliftModel, crossfit: CrossFit, rows: Rows
) -> Deployment:
    sample, overlapping = crossfit.sample, crossfit.overlap.rows
    effects = model.predict_encoded(sample.features)
    support = None
    if not overlapping.all():
        support = regress(None, sample.features, overlapping * 1.0, sample.units, probability=True)
    # Drift is measured against all customers, so each row counts by its weight.
    shares = np.cumsum(sample.units.shares)
    typical = shares.searchsorted((np.arange(len(sample)) + 0.5) / len(sample))
    columns = [*sample.features.matrix.T, effects.max(axis=1)]
    key = campaign.experiment.cluster or campaign.experiment.id
    return Deployment(
        model=model,
        response=Response.fit(sample, effects, crossfit.seed),
        features=campaign.features.model_dump(mode="json", exclude_defaults=True),
        question=campaign.experiment.question | {"control": spelling(model.control_)},
        held_out={
            "share": campaign.models.held_out,
            "by": key or f"row of {rows.fingerprints['experiment']}",
        },
        distributions=tuple(Distribution.of(values[typical]) for values in columns),
        support=support,
    )
