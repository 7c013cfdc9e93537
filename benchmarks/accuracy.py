"""AutoUplift beside twelve peer set-ups: error against known effects, Qini, and time.

Cases: scenarios, acic, further, hillstrom, fit_time, large, everyday. Set-ups that were far behind
in the baselines are left out, unless ALL_PEERS=1, which takes hours. Name a folder in
LIFTLINE_PREDICTIONS to keep every model's predictions between runs.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import gmean

from benchmarks import accuracy_campaigns as campaigns
from benchmarks.accuracy_peers import PEERS, QUICK_PEERS, arm_codes, contenders, numeric
from benchmarks.measure import isolated, timed
from benchmarks.results import record, show
from liftline.evaluation import qini
from liftline.models import AutoUplift

SEEDS = (201, 202, 203)
OURS = "AutoUplift"


def fit(campaign):
    model = AutoUplift(control="control")
    return model.fit(campaign.X, campaign.y, campaign.arm, propensity=campaign.propensity)


def auto_uplift(campaign):
    return fit(campaign).effects(campaign.test)[campaign.offers].to_numpy()


MODELS = {OURS: auto_uplift, **PEERS}


def predictions(model, campaign, label):
    if "LIFTLINE_PREDICTIONS" not in os.environ:
        return MODELS[model](campaign)
    path = Path(os.environ["LIFTLINE_PREDICTIONS"]) / f"{label}-{model}.npy"
    if not path.exists():
        np.save(path, MODELS[model](campaign))
    return np.load(path)


def errors(campaign, label, peers):
    models = MODELS if os.environ.get("ALL_PEERS") else [OURS, *peers]
    return pd.Series(
        {model: campaign.error(predictions(model, campaign, label)) for model in models}
    )


def beside_best(name, by_draw):
    """`by_draw` has each draw's errors. The best peer is picked with the truth in hand."""
    found = pd.DataFrame(by_draw)
    mean = found.mean()
    best = mean.drop(OURS).idxmin()
    by_seed = found[OURS] / found.drop(columns=OURS).min(axis=1)
    row = {"Campaign": name, OURS: mean[OURS], "Best peer": mean[best], "Which": best}
    row["Ratio"] = mean[OURS] / mean[best]
    if len(found) > 1:
        row["Ratio to each seed's best"] = ", ".join(f"{ratio:.2f}" for ratio in by_seed)
    return row


def scenario_row(name):
    # On a small campaign every set-up is quick, and which one wins changes with the seed.
    small = campaigns.scenarios().SCENARIOS[name].rows < 10_000
    peers = PEERS if small else contenders(campaigns.baseline_errors(name))
    found = [errors(campaigns.scenario(name, seed), f"{name}-{seed}", peers) for seed in SEEDS]
    return beside_best(name, found) | {"Target": 0.5 if name == "flat_effect" else 1.0}


def scenarios():
    rows = [scenario_row(name) for name in campaigns.scenarios().SCENARIOS]
    overall = gmean([row["Ratio"] for row in rows if row["Campaign"] != "flat_effect"])
    summary = {"Campaign": "geometric mean without flat_effect", "Ratio": overall, "Target": 0.7}
    show("Error on the scenarios, mean of three seeds", [*rows, summary])


def further():
    seed = SEEDS[0]
    rows = [
        beside_best(name, [errors(campaigns.further(name, seed), f"{name}-{seed}", QUICK_PEERS)])
        for name in campaigns.FURTHER
    ]
    summary = {"Campaign": "geometric mean", "Ratio": gmean([row["Ratio"] for row in rows])}
    show("Error on the further campaigns", [*rows, summary])


def acic():
    rows = []
    for instance in range(1, 6):
        found = errors(campaigns.acic(instance), f"acic-{instance}", [])
        found = found.combine_first(campaigns.baseline_errors(f"acic_{instance}"))
        rows.append(beside_best(f"instance {instance}", [found]))
    mean = pd.DataFrame(rows)[[OURS, "Best peer"]].mean()
    summary = {"Campaign": "mean", **mean, "Ratio": mean[OURS] / mean["Best peer"], "Target": 0.7}
    show("Error on ACIC 2016", [*rows, summary])


def hillstrom():
    areas = {model: {} for model in MODELS}
    for seed in SEEDS:
        campaign, test, y, arm = campaigns.hillstrom(seed)
        for model in MODELS:
            scores = predictions(model, campaign, f"hillstrom-{seed}")
            for offer, score in zip(campaign.offers, scores.T, strict=True):
                design = {"control": "control", "propensity": "randomized", "offer": offer}
                area = qini(y[test], score, arm[test], **design).area
                areas[model].setdefault(offer, []).append(area)
    rows = []
    for model, by_offer in areas.items():
        row = {"Model": model}
        for offer, found in by_offer.items():
            row[offer] = f"{1000 * np.mean([area.value for area in found]):.2f}"
            if model != OURS:
                # Splits share rows, so their intervals are averaged, which errs on the wide side.
                leads = [ours - area for ours, area in zip(areas[OURS][offer], found, strict=True)]
                lead, low, high = 1000 * np.mean([(one.value, *one.interval()) for one in leads], 0)
                row[f"{offer}: our lead"] = f"{lead:+.2f} ({low:+.2f}, {high:+.2f})"
        rows.append(row)
    show("Held-out Qini on Hillstrom, visits per 1,000, mean of three splits", [*rows[1:], rows[0]])


def wide(rows, offers=1, revenue=False):
    """Thirty features, of which some move the baseline and four the effect."""
    rng = np.random.default_rng(7)
    X = pd.DataFrame(rng.normal(size=(rows, 30))).add_prefix("x")
    base = 0.2 * X.iloc[:, :8].sum(axis=1) + 0.4 * np.sin(2 * X.x8) * (X.x9 > 0) - 1.5
    lift = 0.3 * np.tanh(X.x0) + 0.4 * (X.x10 > 0.5) * (X.x11 < 1) + 0.1 * X.x12
    means = expit(base.to_numpy()[:, None] + np.outer(lift, np.linspace(0, 1, offers + 1)))
    code, arms = rng.integers(0, offers + 1, rows), ["control", *"abc"[:offers]]
    y = rng.binomial(1, means[np.arange(rows), code]).astype(float)
    y *= rng.lognormal(-0.25, 0.5**0.5, rows) if revenue else 1
    truth = pd.DataFrame(means[:, 1:] - means[:, :1], columns=arms[1:])
    return campaigns.Campaign(X, y, np.array(arms)[code], "randomized", X, truth)


def causal_forest_dml_seconds(campaign):
    from econml.dml import CausalForestDML

    X, model = numeric(campaign)[0], CausalForestDML(discrete_treatment=True, random_state=0)
    return timed(lambda: model.fit(campaign.y, arm_codes(campaign), X=X)).seconds


def timed_fit(campaign):
    fit(wide(300, offers=2))  # so that loading compiled code is not counted
    return timed(fit, campaign)


def fit_time():
    campaign = campaigns.scenario("conversion", SEEDS[0])
    peer = "EconML CausalForestDML", causal_forest_dml_seconds(campaign)
    record("AutoUplift fit, 50,000 x 20", timed_fit(campaign).seconds, peer=peer, lead=1)


def fit_million():
    return timed_fit(wide(1_000_000)).seconds


def large():
    measured = isolated(fit_million)
    record("AutoUplift fit, 1M x 30", measured.result, under=300)
    record("AutoUplift fit, 1M x 30, memory", measured.peak_gb, unit="GB")


def first_fit():
    code = "import benchmarks.accuracy as a; print(a.timed(a.fit, a.wide(3_000)).seconds)"
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def everyday():
    record("AutoUplift fit, 3,000 x 30", timed_fit(wide(3_000)).seconds, under=2)
    record("AutoUplift fit, 3,000 x 30, first call, which compiles", first_fit())
    fitted, many = timed(fit, wide(30_000, offers=3, revenue=True)), wide(1_000_000).X
    record("AutoUplift fit, 30,000 x 30, revenue, 3 offers", fitted.seconds)
    one = timed(fitted.result.predict, many[:1], repeats=50).seconds
    record("AutoUplift predict, 1 x 30, revenue, 3 offers", 1000 * one, unit="ms", under=2)
    seconds = timed(fitted.result.predict, many).seconds
    record("AutoUplift predict, 1M x 30, revenue, 3 offers", seconds, under=10)


if __name__ == "__main__":
    cases = (scenarios, acic, further, hillstrom, fit_time, large, everyday)
    by_name = {case.__name__: case for case in cases}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
