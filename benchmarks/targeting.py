"""Allocation beside a linear programme and a sort, and the policy tree beside EconML's."""

import sys

import numpy as np
import pandas as pd
from econml.policy import PolicyTree as GreedyTree

from benchmarks.measure import timed
from benchmarks.results import record, show
from liftline.targeting import PolicyTree, allocate
from tests.targeting.linear_programme import optimum, problem, total


def spend(gains, costs, caps):
    return allocate(gains, costs, len(gains) / 2, caps=caps)


def limits(rows):
    return {"a budget": {}, "a budget and two caps": {"offer_1": rows // 20, "offer_3": rows // 30}}


def small(rows=10_000):
    (gains, costs), gaps = problem(rows, 5, seed=11), []
    for name, caps in limits(rows).items():
        ours = timed(spend, gains, costs, caps, repeats=2)
        best = timed(optimum, gains, costs, rows / 2, caps)
        record(f"Allocate {rows:,} x 5, {name}", ours.seconds, peer=("HiGHS", best.seconds), lead=2)
        gap = 1 - total(gains, ours.result) / best.result[0]
        gaps.append({"Limits": name, "Share of the optimum lost": gap, "Target": 0.001})
    show("Allocation against the linear programme", gaps)


def large(rows=10_000_000):
    gains, costs = problem(rows, 5, seed=11)
    steps = (gains / costs).to_numpy()[gains.to_numpy() > 0]
    sort = "one argsort of its steps", timed(np.argsort, steps).seconds
    for name, caps in limits(rows).items():
        work, seconds = f"Allocate {rows:,} x 5, {name}", timed(spend, gains, costs, caps).seconds
        record(work, seconds, under=10)
        record(work, seconds, peer=sort, lead=0.5)


def rewards(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    return X, pd.DataFrame({"small": X.x0 * np.sign(X.x1), "large": X.x2 - 0.5})


def trees():
    fresh, worth = rewards(50_000, seed=1)
    values, rows = np.pad(worth.to_numpy(), ((0, 0), (1, 0))), []
    for count in (5_000, 500_000):
        X, gains = rewards(count, seed=0)
        ours = timed(PolicyTree(depth=2).fit, X, gains, repeats=2)
        greedy = timed(GreedyTree(max_depth=2).fit, X, np.pad(gains.to_numpy(), ((0, 0), (1, 0))))
        peer = "EconML, greedy", greedy.seconds
        record(f"Policy tree of depth 2, {count:,} x 20", ours.seconds, peer=peer, lead=2)
        rows.append(
            {
                "Rows": f"{count:,}",
                "Liftline": total(worth, ours.result.predict(fresh)) / len(fresh),
                "EconML": values[np.arange(len(fresh)), greedy.result.predict(fresh)].mean(),
            }
        )
    show("A policy tree's gain on fresh rows", rows)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (small, large, trees)}
    for case in sys.argv[1:] or cases:
        cases[case]()
