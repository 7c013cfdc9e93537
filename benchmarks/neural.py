"""The neural learners: error against known effects, and time beside CATENets' TARNet.

Cases: ihdp, new_ihdp, campaigns, transfer, small_fit, large_fit, command.
"""

import os
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import accuracy_campaigns as known
from benchmarks.measure import isolated, timed
from benchmarks.results import record, show
from liftline.models import CFR, LEARNERS, TARNet
from liftline.models.neural import NEURAL_LEARNERS
from tests.models.neural.related import TRANSFERS, transfer_errors
from tests.projects import LIFTLINE, flat
from tests.simulate import campaign as simulated

PEER = "CATENets TARNet"
# Without an earlier experiment, the joint learner is TARNet.
METHODS = {name: LEARNERS[name] for name in NEURAL_LEARNERS if name != "joint_t_learner"}
METHODS["cfr, wasserstein"] = partial(CFR, distance="wasserstein")
IHDP_TARGETS = {"tarnet": 0.85, "cfr": 0.75}
BEST_TARGET = 0.59


def fit(learner, campaign):
    model = learner(control="control")
    return model.fit(campaign.X, campaign.y, campaign.arm, propensity=campaign.propensity)


def error(learner, campaign):
    effects = fit(learner, campaign).effects(campaign.test)
    return campaign.error(effects[campaign.offers].to_numpy())


def fit_peer(campaign):
    from catenets.models.jax import TARNet

    model = TARNet()
    model.fit(campaign.X.to_numpy(), campaign.y, (campaign.arm == "offer").astype(int))
    return model


def peer_error(campaign):
    return campaign.error(np.asarray(fit_peer(campaign).predict(campaign.test.to_numpy())))


def _ihdp_table(replication):
    return np.loadtxt(known.DATA / "ihdp" / f"ihdp_npci_{replication}.csv", delimiter=",")


def _every_tenth(X, y, treated, effects):
    test, arm = np.arange(len(X)) % 10 == 0, np.where(treated, "offer", "control")
    X, truth = pd.DataFrame(X), pd.DataFrame({"offer": effects})
    return known.Campaign(X[~test], y[~test], arm[~test], None, X[test], truth[test])


def replication(number):
    table = _ihdp_table(number)
    return _every_tenth(table[:, 5:], table[:, 1], table[:, 0], table[:, 4] - table[:, 3])


def new_replication(seed, curve):
    """IHDP's children and arms with new outcomes: a sparse index, curved in the control arm."""
    table, rng = _ihdp_table(1), np.random.default_rng(seed)
    X, treated = table[:, 5:], table[:, 0] == 1
    slopes = rng.choice([0, 0.1, 0.2, 0.3, 0.4], X.shape[1], p=[0.6, 0.1, 0.1, 0.1, 0.1])
    control, offer = curve((X + 0.5) @ slopes), X @ slopes
    offer += 4 - (offer - control)[treated].mean()
    y = np.where(treated, offer, control) + rng.normal(size=len(X))
    return _every_tenth(X, y, treated, offer - control)


def _summary(errors):
    return {"Mean": np.mean(errors), "Median": np.median(errors), "Worst": np.max(errors)}


def ihdp():
    replications = list(map(replication, range(1, 26)))
    scorers = {name: partial(error, learner) for name, learner in METHODS.items()}
    scorers[PEER] = peer_error
    scorers["the true average, for all"] = lambda one: one.error(one.truth.offer.mean())
    rows = []
    for name, scorer in scorers.items():
        errors = list(map(scorer, replications))
        rows.append({"Method": name, **_summary(errors), "Target": IHDP_TARGETS.get(name, "")})
    best = min(rows[: len(METHODS)], key=lambda row: row["Mean"])
    rows.append(best | {"Method": f"best: {best['Method']}", "Target": BEST_TARGET})
    show("IHDP, replications 1-25", rows)


def new_ihdp():
    curves = {
        "exponential": np.exp,
        "wave": lambda index: 3 * np.sin(1.5 * (index - index.mean())),
    }
    scorers = {"tarnet": partial(error, TARNet), "cfr": partial(error, CFR), PEER: peer_error}
    rows = []
    for shape, curve in curves.items():
        replications = [new_replication(seed, curve) for seed in range(101, 107)]
        for name, scorer in scorers.items():
            errors = list(map(scorer, replications))
            rows.append({"Control outcome": shape, "Method": name, **_summary(errors)})
    show("New outcomes on IHDP's rows, six draws", rows)


def campaigns():
    peers = pd.read_csv(Path(known.scenarios().__file__).with_name("peer_errors.csv"), index_col=0)
    rows = []
    for name, errors in peers.drop(columns="constant").iterrows():
        campaign = known.acic(name[-1]) if name.startswith("acic") else known.scenario(name, 0)
        ours = {"TARNet": error(TARNet, campaign), "CFR": error(CFR, campaign)}
        theirs = {"Best peer": errors.min(), "Median peer": errors.median()}
        rows.append(
            {"Campaign": name, **ours, **theirs, "TARNet over best": ours["TARNet"] / errors.min()}
        )
    show("ACIC 2016 and the simulated campaigns", rows)


def transfer():
    rows = []
    for related in (True, False):
        errors = pd.DataFrame(transfer_errors(seed, related=related) for seed in range(101, 105))
        label = "similar effects" if related else "opposite effects"
        rows.append({"Earlier experiment": label, **errors.mean()[list(TRANSFERS)]})
    show("Transfer from 4,000 rows to 200, mean of four draws", rows)


def first_and_later_fits(fitter):
    import_module("catenets" if fitter is fit_peer else "optax")  # imports are not timed
    first, *later = (timed(fitter, replication(number)).seconds for number in range(1, 5))
    return first, np.mean(later)


def small_fit():
    peer_first, peer_later = isolated(first_and_later_fits, fit_peer).result
    for networks, label in ((1, "one network"), (5, "five networks (default)")):
        fitter = partial(fit, partial(TARNet, networks=networks))
        with TemporaryDirectory() as cache:
            cold, later = isolated(with_cache, cache, fitter).result
            cached, _ = isolated(with_cache, cache, fitter).result
        work = f"TARNet on IHDP, {label}"
        record(work, later, peer=(PEER, peer_later), lead=3)
        record(f"{work}, first fit of a process", cached, peer=(PEER, peer_first), lead=3)
        record(f"{work}, first fit on a machine", cold, peer=(PEER, peer_first), lead=3)


def with_cache(folder, fitter):
    with patch.dict(os.environ, XDG_CACHE_HOME=folder):
        return first_and_later_fits(fitter)


def million():
    from benchmarks.accuracy import wide

    campaign = wide(1_000_000)
    fitted = timed(fit, TARNet, campaign)
    predicted = timed(fitted.result.predict, campaign.test)
    one_row = timed(fitted.result.predict, campaign.test[:1], repeats=50)
    return fitted.seconds, predicted.seconds, one_row.seconds


def large_fit():
    measured = isolated(million)
    fitting, predicting, one_row = measured.result
    record("TARNet fit, 1M x 30, five networks", fitting, under=300)
    record("TARNet fit and prediction, 1M x 30, peak memory", measured.peak_gb, unit="GB")
    record("TARNet prediction, 1M x 30", predicting)
    record("TARNet prediction, one row", 1000 * one_row, unit="ms")


def command():
    with TemporaryDirectory() as folder:
        campaign = flat(Path(folder), simulated(10_000), models=["tarnet"])
        train = partial(subprocess.run, check=True, capture_output=True)
        seconds = timed(train, [*LIFTLINE, "train", campaign.file]).seconds
    record("Train, grade and register TARNet, 10,000 x 6", seconds, through="command line")


if __name__ == "__main__":
    cases = (ihdp, new_ihdp, campaigns, transfer, small_fit, large_fit, command)
    by_name = {case.__name__: case for case in cases}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
