"""Estimating each row's chance of each arm, out of fold and calibrated."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from liftline.errors import LiftlineError
from liftline.inference.boosting import Boosting
from liftline.inference.regression import cross_fit
from liftline.inference.sample import Sample
from liftline.names import find
from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.threads import blas_threads

_NAMED = {"auto": ("logistic", "lightgbm"), "logistic": ("logistic",), "lightgbm": ("lightgbm",)}
# Beyond this many rows, a few dozen coefficients are already known well enough.
_LINEAR_ROWS = 200_000
_WIDE = 100


def estimate_propensity(sample: Sample, folds: Ints, model: Any, seed: int) -> Floats:
    """(n, K) chances. `model` is "auto", "logistic", "lightgbm", `Boosting` or a classifier."""
    models = _NAMED[find(model, _NAMED, "propensity model")] if isinstance(model, str) else [model]
    if not sample.features.matrix.shape[1]:
        return np.broadcast_to(sample.arm_shares, (len(sample), len(sample.arms)))
    with blas_threads(1 if len(sample.features.dense_names) < _WIDE else None):
        guesses = [
            _logistic(sample, folds)
            if name == "logistic"
            else _arm_by_arm(sample, folds, name, seed)
            for name in models
        ]
        return _calibrate(guesses, sample)


def _logistic(sample: Sample, folds: Ints) -> Floats:
    # Capping keeps one huge value from reading as a certain assignment.
    dense = StandardScaler().fit_transform(sample.features.dense).clip(-6, 6)
    chances = np.zeros((len(sample), len(sample.arms)))
    for fold in np.unique(folds):
        held, rows = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        rows = rows[:: 1 + len(rows) // _LINEAR_ROWS]
        if np.ptp(sample.arm[rows]) == 0:
            raise LiftlineError("An arm has too few groups to estimate its propensity.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # calibration follows
            model = LogisticRegression().fit(
                dense[rows], sample.arm[rows], sample.units.weights[rows]
            )
        chances[np.ix_(held, model.classes_)] = model.predict_proba(dense[held])
    return chances


def _arm_by_arm(sample: Sample, folds: Ints, model: Any, seed: int) -> Floats:
    model = Boosting(leaves=8) if model == "lightgbm" else model

    def chance(code: int) -> Floats:
        target = (sample.arm == code).astype(float)
        return cross_fit(
            model, sample.features, target, sample.units, folds, probability=True, seed=seed
        )

    if len(sample.arms) == 2:
        offered = chance(1)
        return np.column_stack([1 - offered, offered])
    return np.column_stack([chance(code) for code in range(len(sample.arms))])


def _calibrate(guesses: list[Floats], sample: Sample) -> Floats:
    """Blend the guesses' log-odds by likelihood. With no signal this gives the arms' shares."""
    # Arms lie along the first axis here, where sums over them are several times quicker.
    base = np.log(sample.arm_shares)[:, None]
    signals = np.ascontiguousarray([np.log(guess.T.clip(1e-6, 1)) - base for guess in guesses])
    step = 1 + len(sample) // _LINEAR_ROWS
    shares, thinned = sample.units.shares[::step] * step, np.ascontiguousarray(signals[..., ::step])
    seen = np.ascontiguousarray(sample.indicators[::step].T) * shares

    def log_chances(parameters: Floats, signals: Floats) -> Floats:
        slopes, offsets = np.split(parameters, [len(guesses)])
        odds = np.einsum("g,gkn->kn", slopes, signals) + (base + offsets[:, None])
        return special.log_softmax(odds, axis=0)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logs = log_chances(parameters, thinned)
        excess = shares * np.exp(logs) - seen
        slope_gradient = np.einsum("gkn,kn->g", thinned, excess)
        return -float((seen * logs).sum()), np.append(slope_gradient, excess.sum(axis=1))

    # Out-of-fold noise runs against the labels, so a negative slope would be fitting it.
    bounds = [(0.0, 3.0)] * len(guesses) + [(-np.inf, np.inf)] * len(base)
    start = np.append(np.full(len(guesses), 1 / len(guesses)), np.zeros(len(base)))
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds)
    return np.ascontiguousarray(np.exp(log_chances(best.x, signals)).T)
