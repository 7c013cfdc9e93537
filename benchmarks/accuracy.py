"""AutoUplift beside twelve peer set-ups: error against known effects, Qini, and time.

Cases: scenarios, acic, further, hillstrom, fit_time, large, predict_time. The peers take about
an hour. Name a folder in LIFTLINE_PREDICTIONS to keep every model's predictions between runs.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import gmean

from benchmarks import accuracy_campaigns as campaigns
from benchmarks.accuracy_peers import PEERS, arm_codes, numeric
from benchmarks.measure import isolated, timed
from benchmarks.results import show
from liftline.evaluation import qini
from liftline.models import AutoUplift

SEEDS = (101, 102, 103)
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


def errors(campaign, label):
    return pd.Series(
        {model: campaign.error(predictions(model, campaign, label)) for model in MODELS}
    )


def beside_best(name, found):
    """`found` has a row of errors for each seed. The best peer is picked with the truth in hand."""
    mean = found.mean()
    best = mean.drop(OURS).idxmin()
    by_seed = found[OURS] / found.drop(columns=OURS).min(axis=1)
    row = {"Campaign": name, OURS: mean[OURS], "Best peer": mean[best], "Which": best}
    row["Ratio"] = mean[OURS] / mean[best]
    if len(found) > 1:
        row["Ratio to each seed's best"] = ", ".join(f"{ratio:.2f}" for ratio in by_seed)
    return row


def compare(draw, names, seeds):
    return [
        beside_best(name, pd.DataFrame(errors(draw(name, s), f"{name}-{s}") for s in seeds))
        for name in names
    ]


def scenarios():
    rows = compare(campaigns.scenario, campaigns.scenarios().SCENARIOS, SEEDS)
    overall = gmean([row["Ratio"] for row in rows if row["Campaign"] != "flat_effect"])
    rows = [row | {"Target": 0.5 if row["Campaign"] == "flat_effect" else 1.0} for row in rows]
    summary = {"Campaign": "geometric mean without flat_effect", "Ratio": overall, "Target": 0.7}
    show("Error on the scenarios, mean of three seeds", [*rows, summary])


def further():
    rows = compare(campaigns.further, campaigns.FURTHER, SEEDS[:1])
    summary = {"Campaign": "geometric mean", "Ratio": gmean([row["Ratio"] for row in rows])}
    show("Error on the further campaigns", [*rows, summary])


def acic():
    rows = [
        beside_best(f"instance {i}", pd.DataFrame([errors(campaigns.acic(i), f"acic-{i}")]))
        for i in range(1, 6)
    ]
    mean = pd.DataFrame(rows)[[OURS, "Best peer"]].mean()
    summary = {"Campaign": "mean", **mean, "Ratio": mean[OURS] / mean["Best peer"], "Target": 0.7}
    show("Error on ACIC 2016", [*rows, summary])


def hillstrom():
    areas = {model: {} for model in MODELS}
    for seed in range(101, 106):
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
                # Splits share rows, so the mean of their intervals is used: it errs on the wide side.
                leads = [ours - area for ours, area in zip(areas[OURS][offer], found, strict=True)]
                lead, low, high = 1000 * np.mean([(one.value, *one.interval()) for one in leads], 0)
                row[f"{offer}: our lead"] = f"{lead:+.2f} ({low:+.2f}, {high:+.2f})"
        rows.append(row)
    show("Held-out Qini on Hillstrom, visits per 1,000, mean of five splits", [*rows[1:], rows[0]])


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


def causal_forest_dml(campaign):
    from econml.dml import CausalForestDML

    X, test = numeric(campaign)
    model = CausalForestDML(discrete_treatment=True, random_state=0)
    measured = timed(lambda: model.fit(campaign.y, arm_codes(campaign), X=X))
    return measured.seconds, campaign.error(model.effect(test)[:, None])


def timed_fit(campaign):
    fit(wide(300, offers=2))  # so that loading compiled code is not counted
    measured = timed(fit, campaign)
    return measured.seconds, campaign.error(measured.result.effects(campaign.test).to_numpy())


def fit_time():
    campaign = campaigns.scenario("conversion", SEEDS[0])
    runs = {OURS: timed_fit(campaign), "EconML CausalForestDML": causal_forest_dml(campaign)}
    rows = [{"Model": name, "Seconds": run[0], "Error": run[1]} for name, run in runs.items()]
    show("Fit on 50,000 x 20 (target: no slower than EconML)", rows)


def million():
    return timed_fit(wide(1_000_000))


def large():
    measured = isolated(million)
    seconds, error = measured.result
    row = {"Seconds": seconds, "Target": 300, "Peak GB": measured.peak_gb, "Error": error}
    show("Fit on 1,000,000 x 30", [row])


def predict_time():
    small = timed_fit(wide(3_000))[0]
    fitted, many = timed(fit, wide(30_000, offers=3, revenue=True)), wide(1_000_000).X
    predict = fitted.result.predict
    seconds = {
        "fit 3,000 x 30": small,
        "fit 30,000 x 30, revenue, three offers": fitted.seconds,
        "predict one row with that model": timed(predict, many[:1], repeats=50).seconds,
        "predict 1,000,000 rows with it": timed(predict, many).seconds,
    }
    show("Everyday sizes", [{"Work": work, "Seconds": spent} for work, spent in seconds.items()])


if __name__ == "__main__":
    cases = (scenarios, acic, further, hillstrom, fit_time, large, predict_time)
    by_name = {case.__name__: case for case in cases}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
