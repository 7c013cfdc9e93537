"""The causal forest beside grf, YDF, EconML and causalml. Name cases to run only those."""

import os
import sys
import tempfile
from functools import partial

import numpy as np

from benchmarks import forest_peers as forests
from benchmarks.forest_peers import EFFECTS, Data, Job
from benchmarks.measure import isolated, timed
from benchmarks.results import show
from liftline.models.forest import CausalForest

FIT_TARGETS = {"grf": 25, "ydf": 15, "econml": 60, "causalml": 60}
# The largest shapes grow fewer trees on both sides, which weighs against Liftline: its binning
# and centring cost the same for any number of trees.
SHAPES = {
    "small": Job(rows=5_000),
    "long": Job(rows=1_000_000, trees=12),
    "wide": Job(columns=200, trees=12),
    "deep": Job(leaf=4, trees=48),  # grf counts rows an arm, so it has no leaves of exactly 5
}
TINY = Job(rows=500, trees=4, fresh_rows=10)


def error(effects: np.ndarray, data: Data) -> float:
    return float(np.sqrt(np.mean((effects - data.truth) ** 2)))


def compare(job: Job, peer: str, target: int) -> None:
    forests.liftline_whole(TINY, Data(TINY))  # loads the compiled code; `first_call` times that
    data = Data(job)
    runs = {
        peer: getattr(forests, peer)(job, data),
        "Liftline, nuisances given": forests.liftline(job, data),
        "Liftline, whole call": forests.liftline_whole(job, data),
    }
    rows = [
        {
            "forest": name,
            "fit (s)": run.fit_seconds,
            f"times faster (target {target})": runs[peer].fit_seconds / run.fit_seconds,
            "predict (s)": run.predict_seconds,
            "times faster (target 2)": runs[peer].predict_seconds / run.predict_seconds,
            "error (target: within 5% of grf)": error(run.effects, data),
        }
        for name, run in runs.items()
    ]
    show(str(job), rows)


def fit_seconds(job: Job) -> float:
    return forests.liftline_whole(job, Data(job)).fit_seconds


def fit_seconds_with_cache(folder: str) -> float:
    os.environ["NUMBA_CACHE_DIR"] = folder
    return fit_seconds(Job())


def first_call() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            {
                "first fit in a process": state,
                "seconds": isolated(fit_seconds_with_cache, folder).result,
            }
            for state in ("after installing", "compiled code on disk")
        ]
    show("The whole call, in a new process", rows)


def one_row() -> None:
    data = Data(Job())
    model = CausalForest().fit(data.X, data.outcome, data.treatment, propensity=0.5)
    row = data.fresh[:1]
    calls = {"predict": row, "predict_encoded": model.encoder_.transform(row)}
    rows = [
        {"call": name, "ms (target 1)": 1e3 * timed(getattr(model, name), x, repeats=200).seconds}
        for name, x in calls.items()
    ]
    show("One row through 500 trees", rows)


def memory() -> None:
    run = isolated(fit_seconds, Job(rows=2_000_000, trees=500, fresh_rows=10))
    show("2M x 20, 500 trees", [{"fit (s)": run.result, "peak GB (target 3)": run.peak_gb}])


def interval_results(effect: str, seed: int) -> dict[str, list[float]]:
    """Coverage, width and error. Every forest does its own centring; propensities are known."""
    job = Job(rows=2_000, columns=6, trees=2_000, leaf=10, fresh_rows=500, threads=1)
    data = Data(job, seed, effect, targeted=effect in ("linear", "constant"))
    run = forests.grf(job, data, centring=True, intervals=True)
    found = {"grf, defaults": (run.effects, run.std_errors)}
    models = {
        "Liftline, same settings": CausalForest(n_estimators=job.trees, min_samples_leaf=job.leaf),
        "Liftline, defaults": CausalForest(),
    }
    for name, model in models.items():
        model.fit(data.X, data.outcome, data.treatment, propensity=data.propensity)
        found[name] = model.predict(data.fresh), model.predict_std_error(data.fresh)
    return {
        name: [
            np.mean(abs(effects - data.truth) < 1.96 * errors),
            2 * 1.96 * errors.mean(),
            error(effects, data),
        ]
        for name, (effects, errors) in found.items()
    }


def coverage(effect: str, repeats: int = 6) -> None:
    results = [interval_results(effect, 100 + seed) for seed in range(repeats)]
    titles = "coverage (target: grf's)", "width", "error"
    rows = [
        {
            "forest": name,
            **dict(zip(titles, np.mean([r[name] for r in results], axis=0), strict=True)),
        }
        for name in results[0]
    ]
    show(f"95% intervals for a {effect} effect, over {repeats} samples of 2,000 x 6", rows)


CASES = {
    **{peer: partial(compare, Job(), peer, target) for peer, target in FIT_TARGETS.items()},
    **{name: partial(compare, job, "grf", 8) for name, job in SHAPES.items()},
    **{case.__name__: case for case in (first_call, one_row, memory)},
    **{f"coverage_{effect}": partial(coverage, effect) for effect in EFFECTS},
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        CASES[case]()
