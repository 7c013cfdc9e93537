"""The causal forest, tree and DML beside their peers. Name cases to run only those."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import forest_peers as forests
from benchmarks.forest_peers import EFFECTS, Data, Job, Run
from benchmarks.measure import isolated, timed
from benchmarks.results import record, show
from liftline.models import CausalForest, CausalTree, LinearDML

DATA = Path(os.environ.get("LIFTLINE_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
FIT_LEADS = {"grf": 25, "YDF": 15, "EconML": 60, "causalml": 60}
# The largest shapes grow fewer trees on both sides, which weighs against Liftline: its binning
# costs the same for any number of trees.
SHAPES = {
    "5,000 x 20": Job(rows=5_000, fresh_rows=20_000),
    "1M x 20, 8 trees": Job(rows=1_000_000, trees=8, fresh_rows=20_000),
    "100,000 x 200, 8 trees": Job(columns=200, trees=8, fresh_rows=20_000),
    # grf counts rows an arm, so it has no leaves of exactly 5.
    "100,000 x 20, leaves of 4, 24 trees": Job(leaf=4, trees=24, fresh_rows=20_000),
}
TINY = Job(rows=500, trees=4, fresh_rows=10)
SEED = 20
COVERAGE_SAMPLES = 5


def error(run: Run, data: Data) -> float:
    return float(np.sqrt(np.mean((run.effects - data.truth) ** 2)))


def load_compiled_code() -> None:
    """`first_call` times this."""
    forests.liftline_whole(TINY, Data(TINY))


def peers() -> None:
    load_compiled_code()
    job = Job()
    data = Data(job, SEED)
    ours, whole = forests.liftline(job, data), forests.liftline_whole(job, data)
    runs = {"Liftline": ours, "Liftline, with its own centring": whole}
    for peer, lead in FIT_LEADS.items():
        run = runs[peer] = getattr(forests, peer.lower())(job, data)
        fit, predict = (peer, run.fit_seconds), (peer, run.predict_seconds)
        record("Forest fit, 100,000 x 20", ours.fit_seconds, peer=fit, lead=lead)
        record("Forest prediction, 100,000 rows", whole.predict_seconds, peer=predict, lead=2)
    record("Forest fit with its own centring, 100,000 x 20", whole.fit_seconds)
    errors = {name: error(run, data) for name, run in runs.items()}
    rows = [
        {"forest": name, "error": value, "over grf's (at most 1.05)": value / errors["grf"]}
        for name, value in errors.items()
    ]
    show("Error at 100,000 x 20", rows)


def shapes() -> None:
    load_compiled_code()
    rows = []
    for shape, job in SHAPES.items():
        data = Data(job, SEED)
        ours, grf = forests.liftline(job, data), forests.grf(job, data)
        record(f"Forest fit, {shape}", ours.fit_seconds, peer=("grf", grf.fit_seconds), lead=8)
        rows.append({"shape": shape, "Liftline": error(ours, data), "grf": error(grf, data)})
    show("Error at other shapes", rows)


def default_fit_seconds(job: Job) -> float:
    data = Data(job, SEED)
    model = CausalForest(n_estimators=job.trees)
    return timed(lambda: model.fit(data.X, data.outcome, data.treatment, propensity=0.5)).seconds


def first_call() -> None:
    """numba reads its cache's place when imported, so each fit needs a new interpreter."""
    code = "from benchmarks.forest import *; print(default_fit_seconds(Job(rows=5_000, trees=500)))"
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"NUMBA_CACHE_DIR": cache}
        for state in ("after installing", "in a new process"):
            seconds = float(subprocess.check_output([sys.executable, "-c", code], env=settings))
            record(f"First default forest {state}, 5,000 x 20", seconds)


def one_row() -> None:
    data = Data(Job(rows=20_000, fresh_rows=1), SEED)
    model = CausalForest().fit(data.X, data.outcome, data.treatment, propensity=0.5)
    seconds = timed(model.predict, data.fresh, repeats=50).seconds
    record("Forest prediction, one row, 500 trees", 1e3 * seconds, unit="ms")


def memory() -> None:
    run = isolated(default_fit_seconds, Job(rows=2_000_000, trees=500, fresh_rows=1))
    record("Default forest, 2M x 20, 500 trees", run.result)
    record("Default forest, 2M x 20, 500 trees: memory", run.peak_gb, unit="GB", under=3)


def tree_and_dml() -> None:
    load_compiled_code()
    rivals = {
        CausalTree: ("causalml", forests.causalml_tree),
        LinearDML: ("EconML", forests.econml_dml),
    }
    rows = []
    for size in (5_000, 100_000):
        data = Data(Job(rows=size, fresh_rows=20_000), SEED)
        for learner, (peer, rival) in rivals.items():
            ours, theirs = forests.whole_call(learner(), data), rival(data)
            work = f"{learner.__name__} fit, {size:,} x 20"
            record(work, ours.fit_seconds, peer=(peer, theirs.fit_seconds), lead=2)
            errors = {"Liftline": error(ours, data), "peer": peer, "peer's": error(theirs, data)}
            rows.append({"work": work, **errors})
    show("Error of the tree and of linear DML", rows)


def pension() -> None:
    table = pd.read_csv(DATA / "pension.csv")
    features = table[["age", "inc", "fsize", "educ", "db", "marr", "twoearn", "pira", "hown"]]
    rows = []
    for effect, varying in {"constant": [], "linear in the features": None}.items():
        model = LinearDML(effect_features=varying).fit(features, table.net_tfa, table.e401)
        average = model.coefficients().iloc[0][["value", "low", "high"]]
        rows.append({"effect": effect, **average.map("{:,.0f}".format)})
    show("401(k) eligibility on net financial assets", rows)


def interval_results(effect: str, seed: int) -> list[dict]:
    """Every forest does its own centring; propensities are known."""
    job = Job(rows=2_000, columns=6, trees=1_000, leaf=10, fresh_rows=400, threads=1)
    data = Data(job, seed, effect, targeted=effect in ("linear", "constant"))
    runs = {"grf": forests.grf(job, data, centring=True, intervals=True)}
    models = {
        "Liftline, same settings": CausalForest(n_estimators=job.trees, min_samples_leaf=job.leaf),
        "Liftline, defaults": CausalForest(),
    }
    for name, model in models.items():
        model.fit(data.X, data.outcome, data.treatment, propensity=data.propensity)
        runs[name] = Run(0, 0, model.predict(data.fresh), model.predict_std_error(data.fresh))
    return [
        {
            "effect": effect,
            "forest": name,
            "coverage": np.mean(abs(run.effects - data.truth) < 1.96 * run.std_errors),
            "width": 2 * 1.96 * run.std_errors.mean(),
            "error": error(run, data),
        }
        for name, run in runs.items()
    ]


def coverage() -> None:
    results = pd.DataFrame(
        row
        for place, effect in enumerate(EFFECTS)
        for sample in range(COVERAGE_SAMPLES)
        for row in interval_results(effect, 1_000 + 100 * place + sample)
    )
    means = results.groupby(["effect", "forest"], sort=False, as_index=False).mean()
    means["coverage"] = means["coverage"].map("{:.0%}".format)
    show("Coverage of 95% intervals", means.to_dict("records"))


if __name__ == "__main__":
    every = peers, shapes, first_call, one_row, memory, tree_and_dml, pension, coverage
    cases = {case.__name__: case for case in every}
    for name in sys.argv[1:] or cases:
        cases[name]()
