"""Keeping only as much variation in the effects as held-out rows bear out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from liftline.inference import CrossFit, Nuisances
from liftline.inference.nuisances import Residuals
from liftline.models.neural.ensemble import Ensemble
from liftline.numerics.arrays import Ints


def calibrated(ensemble: Ensemble, crossfit: CrossFit, held: list[Ints]) -> Ensemble:
    """Set `trust` to the slope that minimises the R-loss, each network on its own `held` rows.

    Heads drift apart on noise alone, and a network would report that as differences in effect.
    """
    targets, designs, typical, own, common = [], [], [], 0.0, 0.0
    for place, rows in enumerate(held):
        sample = crossfit.sample.take(rows)
        each = ensemble.each(ensemble.inputs.transform(sample.features, np.float32))
        outcomes, shares = each[place], sample.units.shares
        residuals = Residuals.of(sample, Nuisances(crossfit.overlap.propensity[rows], outcomes))
        effects = each[..., 1:] - each[..., :1]
        usual = shares @ effects
        varying = effects - usual[:, None]
        own += (shares @ varying[place] ** 2).sum()
        common += (shares @ varying.mean(axis=0) ** 2).sum()
        design = np.column_stack(
            [(residuals.treatment * varying[place]).sum(axis=1), residuals.treatment]
        )
        roots = np.sqrt(sample.units.weights)
        designs.append(roots[:, None] * design)
        targets.append(roots * residuals.outcome)
        typical.append(shares @ each.mean(axis=0))
    slope = np.linalg.lstsq(np.vstack(designs), np.concatenate(targets))[0][0]
    # The mean of the networks shares their signal but has less noise, so it earns more trust.
    trust = float(np.clip(slope * own / common, 0, 1)) if common else 0.0
    levels = np.mean(typical, axis=0)
    return replace(ensemble, trust=trust, typical=levels - levels.mean())
