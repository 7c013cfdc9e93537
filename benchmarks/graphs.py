"""Causal graphs, with discovery beside causal-learn.

Cases: speed, commands, reasoning, scale, public, complete, gaps.
The public sets are read from the folder that LIFTLINE_PUBLIC_DATA names.
"""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import isolated, timed
from benchmarks.results import record, show
from liftline.graphs import CausalGraph, StructuralModel, check_graph, discover, identify
from tests.graphs import networks

ALPHA = 0.01
# Beyond this, causal-learn takes minutes on tables with gaps.
PEER_ROWS = 10_000
PEER_SCRIPT = f"""
import sys, pandas
from causallearn.search.ConstraintBased.PC import pc
print(pc(pandas.read_csv(sys.argv[1]).to_numpy(), {ALPHA}, show_progress=False).G)
"""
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
    from causallearn.search.ConstraintBased.PC import pc

    test = "chisq" if all(kind.kind == "i" for kind in frame.dtypes) else "fisherz"
    np.random.seed(0)  # noqa: NPY002 - its permutations draw on the global generator
    gaps = bool(frame.isna().any(axis=None))
    marks = pc(frame.to_numpy(), ALPHA, test, mvpc=gaps, show_progress=False).G.graph
    return {(frame.columns[a], frame.columns[b]) for a, b in np.argwhere(marks == -1)}


def scored(results):
    totals = np.sum([networks.errors(found, dag) for found, dag in results], axis=0)
    return " / ".join(map(str, totals))


def speed():
    peer(generated(10, 3, 500, 1100)[0])  # Its import is not timed.
    cases = {
        "PC, Gaussian 10 x 500": (generated(10, 3, 500, 1101)[0], 2),
        "PC, Gaussian 60 x 10,000": (generated(60, 4, 10_000, 1102)[0], 30),
        "PC, Gaussian 20 x 500,000": (generated(20, 3, 500_000, 1103)[0], 2),
        "PC, alarm": (public_case("alarm")[0], 5),
        "MVPC, its authors' data": (public_case("mvpc")[0], 5),
    }
    for name, (frame, lead) in cases.items():
        other = "causal-learn", timed(peer, frame, repeats=2).seconds
        record(name, timed(ours, frame, repeats=2).seconds, peer=other, lead=lead)


def commands():
    def seconds(*arguments):
        run = partial(subprocess.run, check=True, capture_output=True)
        return timed(run, [sys.executable, *arguments]).seconds

    graph = "-m", "liftline", "graph"
    row = partial(record, through="command line")
    with TemporaryDirectory() as folder:
        table = f"{folder}/table.csv"
        for size, degree, rows, seed in ((10, 3, 500, 1101), (60, 4, 10_000, 1102)):
            frame, dag = generated(size, degree, rows, seed)
            frame.to_csv(table, index=False)
            other = "causal-learn script", seconds("-c", PEER_SCRIPT, table)
            name = f"Gaussian {size} x {rows:,}"
            row(f"PC, {name}", seconds(*graph, "discover", table), peer=other, lead=2)
            row(f"Check a graph, {name}", seconds(*graph, "check", str(drawn(dag)), table))
    question = "t -> m -> y; t <-> y", "--treatment", "t", "--outcome", "y"
    row("Identify the front door", seconds(*graph, "identify", *question))


def drawn(dag):
    return CausalGraph(dag.edges, nodes=dag)


def reasoning():
    frame, dag = generated(60, 4, 10_000, 1102)
    record("Check a graph, Gaussian 60 x 10,000", timed(check_graph, drawn(dag), frame).seconds)
    fit = timed(StructuralModel.fit, drawn(dag), frame)
    record("Fit a linear structural model, 60 x 10,000", fit.seconds)
    graph = drawn(networks.random_dag(500, 4, np.random.default_rng(1105)))
    cause, effect = graph.edges[0]
    record("Identify an effect, 500 nodes", timed(identify, graph, cause, effect).seconds)


def scale():
    for name, degree in (("sparse", 2), ("dense, stopped at its limit", 30)):
        run = isolated(discover, generated(500, degree, 10_000, 1104)[0], ALPHA)
        assert run.result.complete == (name == "sparse")
        work = f"PC, 500 x 10,000, {name}"
        record(work, run.seconds, under=60 if run.result.complete else None)
        record(f"{work}: memory", run.peak_gb, unit="GB")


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
        compared(f"{size:,} rows", [generated(20, 3, size, seed) for seed in range(1400, 1410)])
        for size in (500, 5_000)
    ]
    show("Ten Gaussian graphs of 20 variables", rows)


def gaps():
    rows = []
    for mechanism in ("MAR", "MNAR"):
        for size in (2_000, 10_000, 50_000):
            whole = [generated(16, 2.5, size, seed) for seed in range(1500, 1505)]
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
    listed = speed, commands, reasoning, scale, public, complete, gaps
    cases = {case.__name__: case for case in listed}
    for name in sys.argv[1:] or cases:
        cases[name]()
