"""The A/B deep-dive: false claims, power, and time. Name cases to run only those.

RUNS sets the number of simulated tests of each kind.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import timed
from benchmarks.results import record, show
from liftline.analysis import analyze
from liftline.data import write_table
from tests.analysis import scenarios

RUNS = int(os.environ.get("RUNS", 100))
DATA = Path(os.environ.get("LIFTLINE_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
PLANTED = {
    "thrift > 0.5 and channel == 'app'": (0.6, 0.9),
    "activity <= -0.5": (0.3, 0.5),
}


def null() -> None:
    results = {}
    for kind, (scenario, truth) in enumerate(scenarios.SAME_FOR_ALL.items()):
        counts = results[scenario.__name__.replace("_", " ")] = []
        for seed in range(RUNS):
            found = analyze(**scenario(np.random.default_rng([11, kind, seed])), random_state=seed)
            low, high = found.effects["email"].interval()
            overall = any(each.differs for each in found.heterogeneity.values())
            claims = bool(found.segments)
            counts.append([claims, claims or overall, low <= truth <= high])
    results["all"] = [row for counts in results.values() for row in counts]
    heads = ["claims a segment (at most 5%)", "claims any difference", "covers the average (95%)"]
    rows = [
        {"test": name, "tests": len(counts)}
        | {head: f"{share:.1%}" for head, share in zip(heads, np.mean(counts, 0), strict=True)}
        for name, counts in results.items()
    ]
    show("The same effect for all", rows)


def _overlap(table: pd.DataFrame, rule: str) -> float:
    """Rows in both the printed rule and the planted one, as a share of the rows in either."""
    inside = np.ones(len(table), bool)
    for condition in rule.split(" and "):
        name, rest = condition.removesuffix(" (or missing)").split(" ", 1)
        values = table[name]
        if rest in ("is missing", "is known"):
            met = rest == "is known"
        elif rest[0] in "<>":
            met = table.eval(f"{name} {rest}")
        else:
            listed = rest.removeprefix("= ").removeprefix("is not ").split(" or ")
            met = values.astype(str).str.lower().isin(listed) == (rest[0] == "=")
        inside &= np.where(values.isna(), "missing" in condition, met)
    planted = table["planted"]
    return max((side & planted).sum() / (side | planted).sum() for side in (inside, ~inside))


def power() -> None:
    rows = []
    for rule, sizes in PLANTED.items():
        for size in sizes:
            overlaps, told = [], []
            for seed in range(RUNS // 2):
                test = scenarios.planted(np.random.default_rng([12, seed]), size, rule=rule)
                found = analyze(**test, random_state=seed)
                told.append(bool(found.segments) or found.heterogeneity["email"].differs)
                if found.segments:
                    overlaps.append(_overlap(test["table"], found.segments[0].rule))
            rows.append(
                {
                    "planted rule": rule,
                    "extra effect": size,
                    "tests": len(told),
                    "says it differs": f"{np.mean(told):.0%}",
                    "names a segment": f"{len(overlaps) / len(told):.0%}",
                    "median overlap": float(np.median(overlaps)),
                    "overlap above 0.8": f"{np.mean(np.array(overlaps) > 0.8):.0%}",
                }
            )
    show("A planted segment in 4,000 rows", rows)


def _command(work: str, limit: int, table: Path, roles: dict[str, Any]) -> None:
    flags = [
        f"--{role}={names if isinstance(names, str) else ','.join(names)}"
        for role, names in roles.items()
    ]
    command = [Path(sys.executable).with_name("liftline"), "analyze", table, *flags]
    with tempfile.TemporaryDirectory() as folder:
        run = timed(lambda: subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr))
    record(work, run.seconds, through="command line", under=limit)


def hillstrom() -> None:
    roles = {
        "treatment": "segment",
        "control": "No E-Mail",
        "outcome": ["visit", "conversion", "spend"],
        "features": ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"],
    }
    work, path = "Deep-dive of Hillstrom, 3 outcomes", DATA / "hillstrom.csv"
    _command(work, 15, path, roles)
    record(work, timed(lambda: analyze(path, **roles).html).seconds)


def large() -> None:
    rng, rows = np.random.default_rng(3), 1_000_000
    table = scenarios.planted(rng, 0.2, rows)["table"]
    extra = pd.DataFrame(rng.normal(size=(rows, 24)).round(4)).add_prefix("x")
    table = table.join(extra).assign(
        y=table["y"] + np.sin(2 * extra["x0"]) + extra["x1"] * extra["x2"]
    )
    roles = {"treatment": "arm", "control": "holdout", "outcome": "y"}
    roles["features"] = [*scenarios.FEATURES, *extra]
    with tempfile.TemporaryDirectory() as folder:
        write_table([table], path := Path(folder, "large.csv"))
        _command(work := "Deep-dive of a CSV file, 1M x 30", 120, path, roles)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024**2
    record(f"{work}: memory", peak, unit="GB", through="command line")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (null, power, hillstrom, large)}
    for name in sys.argv[1:] or cases:
        cases[name]()
