"""Discovery beside causal-learn. Cases: speed, scale, public, complete, gaps.

The public sets are read from the folder that LIFTLINE_PUBLIC_DATA names.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
from causallearn.search.ConstraintBased.PC import pc

from benchmarks.measure import isolated, timed
from benchmarks.results import show
from liftline.graphs import discover
from tests.graphs import networks

ALPHA = 0.01
# Beyond this, causal-learn takes minutes on tables with gaps.
PEER_ROWS = 10_000
DATA = Path(os.environ.get("LIFTLINE_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))


def public_case(name):
    return networks.public_case(DATA, name)


def generated(size, degree, rows, seed):
    random = np.random.default_rng(seed)
    dag = networks.random_dag(size, degree, random)
    return networks.gaussian(dag, rows, random), dag


def ours(frame, **settings):
    with warnings.catch_warnings(action="ignore"):
        return networks.arcs(discover(frame, ALPHA, **settings))


def peer(frame):
    test = "chisq" if all(kind.kind == "i" for kind in frame.dtypes) else "fisherz"
    np.random.seed(0)  # noqa: NPY002 - its permutations draw on the global generator
    gaps = bool(frame.isna().any(axis=None))
    marks = pc(frame.to_numpy(), ALPHA, test, mvpc=gaps, show_progress=False).G.graph
    return {(frame.columns[a], frame.columns[b]) for a, b in np.argwhere(marks == -1)}


def scored(results):
    totals = np.sum([networks.errors(found, dag) for found, dag in results], axis=0)
    return " / ".join(map(str, totals))


def speed():
    cases = {
        "Gaussian, 60 x 10,000": (generated(60, 4, 10_000, 101)[0], "30x"),
        "alarm": (public_case("alarm")[0], "5x"),
        "mvpc": (public_case("mvpc")[0], "5x"),
        "Gaussian, 10 x 500": (generated(10, 3, 500, 102)[0], "2x"),
        "Gaussian, 20 x 500,000": (generated(20, 3, 500_000, 103)[0], "2x"),
    }
    rows = []
    for name, (frame, target) in cases.items():
        first, best = isolated(ours, frame).seconds, timed(ours, frame, repeats=3).seconds
        other = timed(peer, frame).seconds
        times = {"First call, s": first, "Later calls, s": best, "causal-learn, s": other}
        rows.append({"Data": name, **times, "Ratio, first": other / first, "Target": target})
    show("Speed", rows)


def scale():
    rows = []
    for name, degree in (("500 sparse", 2), ("500, twice the edges", 4), ("500 dense", 30)):
        frame, dag = generated(500, degree, 10_000, 104)
        run = isolated(discover, frame, ALPHA)
        rows.append(
            {
                "Variables": name,
                "Edges": len(dag.edges),
                "Seconds": run.seconds,
                "Peak GB": run.peak_gb,
                "Tests": f"{run.result.tests:,}",
                "Finished": run.result.complete,
                "Target": "stops" if degree > 4 else "60 s",
            }
        )
    show("Scale, on 10,000 rows", rows)


def compared(name, cases, **variants):
    row = {"Data": name, "Edges": sum(len(dag.edges) for _, dag in cases)}
    for method, learn in {"Liftline": ours, "causal-learn": peer, **variants}.items():
        if learn is not peer or len(cases[0][0]) <= PEER_ROWS:
            row[method] = scored([(learn(frame), dag) for frame, dag in cases])
    return row


def public():
    names = ["asia", "child", "alarm", "sachs", "mvpc complete", "mvpc"]
    show("Public data", [compared(name, [public_case(name)]) for name in names])


def complete():
    rows = [
        compared(f"{size:,} rows", [generated(20, 3, size, seed) for seed in range(400, 410)])
        for size in (500, 5_000)
    ]
    show("Ten Gaussian graphs of 20 variables", rows)


def gaps():
    rows = []
    for mechanism in ("MAR", "MNAR"):
        for size in (2_000, 10_000, 50_000):
            whole = [generated(16, 2.5, size, seed) for seed in range(500, 505)]
            random = np.random.default_rng(size)
            cases = [(networks.with_gaps(g, frame, mechanism, random)[0], g) for frame, g in whole]
            row = compared(
                f"{mechanism}, {size:,} rows",
                cases,
                Weighting=lambda frame: ours(frame, correction="weighting"),
                Deletion=lambda frame: ours(frame, correction="none"),
            )
            rows.append(row | {"No gaps": scored([(ours(frame), dag) for frame, dag in whole])})
    show("Five Gaussian graphs of 16 variables, with gaps", rows)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (speed, scale, public, complete, gaps)}
    for name in sys.argv[1:] or cases:
        cases[name]()
