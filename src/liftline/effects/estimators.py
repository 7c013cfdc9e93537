"""Regression, weighting, stratification, AIPW and DML: one contrast for each offer."""

from __future__ import annotations

import numpy as np

from liftline.effects.estimands import Target
from liftline.effects.linear import linear_fit, logit_fit, refuse_too_many
from liftline.effects.study import Contrast, Parametric, Study
from liftline.effects.uncertainty import with_influence
from liftline.errors import LiftlineError
from liftline.inference import Estimate
from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.numerics.linear import LinearFit, LogitFit, design_of

_MIN_STRATA = 5
_QUANTILE_ROWS = 200_000


def aipw(study: Study) -> list[Contrast]:
    units, rows = study.sample.units, study.overlap.rows
    contrasts = []
    for target, scores in zip(study.targets, study.scores.effects.T, strict=True):
        predicted = study.nuisances.outcome[:, target.offer] - study.nuisances.outcome[:, 0]
        total = target.members * predicted + target.tilt * (scores - predicted)
        effect = units.mean(total, rows) / units.mean(target.members, rows)
        contrasts.append(Contrast(effect, target.weights * rows))
    return contrasts


def dml(study: Study) -> list[Contrast]:
    """Residual on residual, with an effect that is linear in the features.

    A constant effect would give the overlap-weighted average whatever was asked for, so it is
    used only when that is what was asked for.
    """
    sample, residuals, rows = study.sample, study.residuals, study.overlap.rows
    constant = study.estimand == "overlap" and len(sample.offers) == 1
    basis = np.ones((len(sample), 1)) if constant else design_of(sample.features.dense)
    refuse_too_many(basis.shape[1], int(np.bincount(sample.arm[rows]).min()))
    refuse_too_many(basis.shape[1] * len(sample.offers), len(sample))
    design = np.hstack([basis * offer[:, None] for offer in residuals.treatment.T])
    fit = linear_fit(design, residuals.outcome, sample.units.weights * rows)
    slopes = np.split(fit.coefficients, len(sample.offers))
    contrasts = []
    for target, slope, own in zip(study.targets, slopes, np.eye(len(slopes)), strict=True):
        members = target.members * rows
        gradient = np.kron(own, np.average(basis, 0, members * sample.units.weights))
        effect = with_influence(sample.units.mean(basis @ slope, members), fit.influence(gradient))
        contrasts.append(Contrast(effect, target.weights * rows))
    return contrasts


def regression(model: Parametric) -> list[Contrast]:
    """A linear or, for a yes/no outcome, logistic model in each arm, averaged over the target."""
    sample, design = model.sample, model.design
    fits = [
        logit_fit(design, sample.outcome.astype(np.intp), 2, weights)
        if sample.binary
        else linear_fit(design, sample.outcome, weights)
        for weights in sample.indicators.T * sample.units.weights
    ]

    def mean(fit: LinearFit | LogitFit, members: Floats) -> Estimate:
        shares = model.shares(members)
        if isinstance(fit, LinearFit):
            fitted, influence = fit.fitted, fit.influence(shares @ design)
        else:
            fitted = fit.chances[1]
            influence = fit.influence(shares * fit.chances[1:] * fit.chances[0])
        return with_influence(sample.units.mean(fitted, members), influence)

    return [
        Contrast(mean(fits[each.offer], each.members) - mean(fits[0], each.members), each.weights)
        for each in model.targets
    ]


def ipw(model: Parametric) -> list[Contrast]:
    """Weights are stabilised: they sum to one in each arm."""
    sample, contrasts = model.sample, []
    for target in model.targets:
        weights = target.weights
        offer, control = (
            sample.units.mean(sample.outcome, weights * (sample.arm == arm))
            for arm in (target.offer, 0)
        )
        gap = offer - control
        assert gap.influence is not None
        influence = model.reweighting_influence(target, gap.influence)
        contrasts.append(Contrast(sample.units.estimate(gap.value, influence), weights))
    return contrasts


def stratification(model: Parametric, strata: int | None = None) -> list[Contrast]:
    contrasts = []
    for target in model.unclipped_targets:
        (offer, offer_weights), (control, control_weights) = (
            _stratified_mean(model, target, arm, strata) for arm in (target.offer, 0)
        )
        contrasts.append(Contrast(offer - control, offer_weights + control_weights))
    return contrasts


def _stratified_mean(
    model: Parametric, target: Target, arm: int, strata: int | None
) -> tuple[Estimate, Floats]:
    """The population's mean outcome under `arm`, and the weights of that arm's rows."""
    units, outcome, own = model.sample.units, model.sample.outcome, model.sample.arm == arm
    if arm == target.arm:
        return units.mean(outcome, own), 1.0 * own
    score, members = target.score(arm).round(9), target.members * units.weights
    seen = score[members > 0]
    # Rows beyond every member's score would swamp the outer strata and stand in for nobody.
    own &= (seen.min() <= score) & (score <= seen.max()) & (units.weights > 0)
    if units.count(own) < 2:
        raise LiftlineError("The arms share no range of propensities to stratify. Choose aipw.")

    def within(count: int) -> tuple[Floats, Floats, Ints]:
        """For each row: its stratum's mean, its weight, and the arm's rows in its stratum."""
        stratum = _strata(score, seen, own, count)
        mass = np.bincount(stratum, own * units.weights)
        means = np.bincount(stratum, own * units.weights * outcome) / mass
        weights = (np.bincount(stratum, members) / mass)[stratum] * own
        return means[stratum], weights, np.bincount(stratum[own])[stratum]

    # Five strata leave a tenth of the bias, which outgrows the noise as rows are added.
    means, weights, sizes = within(strata or max(_MIN_STRATA, int(own.sum() ** 0.5)))
    value = float(model.shares(target.members) @ means)
    if units.clusters is not None:
        # A stratum made of a cluster or two would take their noise for its mean.
        means, _, sizes = within(max(1, int(units.count(own) ** 0.5)))
    residuals = model.shares(weights) * (outcome - means) * np.sqrt(sizes / (sizes - 1))
    influence = model.shares(target.members) * (means - value)
    return units.estimate(
        value, influence + model.reweighting_influence(target, residuals)
    ), weights


def _strata(score: Floats, seen: Floats, own: Mask, count: int) -> Ints:
    """Equal parts of the population, joined where they hold fewer than two rows of the arm."""
    ordered = np.sort(seen[:: 1 + len(seen) // _QUANTILE_ROWS])
    count = min(count, len(ordered))
    edges = np.unique(ordered[np.arange(1, count) * len(ordered) // count])
    part = np.searchsorted(edges, score, side="right")
    joined, finished, held = [], 0, 0
    for rows in np.bincount(part[own], minlength=len(edges) + 1):
        joined.append(finished)
        held += rows
        if held >= 2:
            finished, held = finished + 1, 0
    return np.minimum(joined, finished - 1)[part]
