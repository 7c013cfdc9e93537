"""The A/B deep-dive: false claims, power, and the time of the whole command.

Cases: null, power, hillstrom, large, or one scenario of `null` by name. RUNS sets the number of
simulated tests in each.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import timed
from benchmarks.results import show
from liftline.analysis import analyze
from liftline.data import write_table
from tests.analysis import scenarios

RUNS = int(os.environ.get("RUNS", 200))
DATA = Path(os.environ.get("LIFTLINE_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
NULLS = {scenario.__name__: scenario for scenario in scenarios.SAME_FOR_ALL}
PLANTED = {
    "thrift > 0.5 and channel == 'app'": (0.6, 0.9),
    "activity <= -0.5": (0.3, 0.5),
}


def null(*names: str) -> None:
    rows = []
    for name in names or NULLS:
        counts = []
        for seed in range(RUNS):
            found = analyze(**NULLS[name](np.random.default_rng([1, seed])), random_state=seed)
            low, high = found.effects["email"].interval()
            overall = any(each.differs for each in found.heterogeneity.values())
            covered = low <= scenarios.SAME_FOR_ALL[NULLS[name]] <= high
            counts.append([bool(found.segments), overall or bool(found.segments), covered])
        shares = (f"{share:.1%}" for share in np.mean(counts, axis=0))
        heads = ["claims a segment (at most 5%)", "claims any difference", "covers (95%)"]
        rows.append({"test": name.replace("_", " "), **dict(zip(heads, shares, strict=True))})
    show(f"The same effect for all, {RUNS} tests each", rows)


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
                test = scenarios.planted(np.random.default_rng([2, seed]), size, rule=rule)
                found = analyze(**test, random_state=seed)
                told.append(bool(found.segments) or found.heterogeneity["email"].differs)
                if found.segments:
                    overlaps.append(_overlap(test["table"], found.segments[0].rule))
            rows.append(
                {
                    "planted rule": rule,
                    "extra effect": size,
                    "says it differs": f"{np.mean(told):.0%}",
                    "names a segment": f"{len(overlaps) / len(told):.0%}",
                    "median overlap": float(np.median(overlaps)),
                    "overlap above 0.8": f"{np.mean(np.array(overlaps) > 0.8):.0%}",
                }
            )
    show(f"A planted segment in 4,000 rows, {RUNS // 2} tests each", rows)


def _command(title: str, target: int, table: Path, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("liftline"), "analyze", table, *flags]
        run = timed(lambda: subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024**2
    show(title, [{"seconds": run.seconds, "target": target, "peak GB": peak}])


def hillstrom() -> None:
    flags = ["--treatment=segment", "--control=No E-Mail", "--outcome=visit,conversion,spend"]
    features = "--features=recency,history,mens,womens,zip_code,newbie,channel"
    _command("Hillstrom, three outcomes", 15, DATA / "hillstrom.csv", *flags, features)


def large(rows: int = 1_000_000) -> None:
    rng = np.random.default_rng(3)
    table = scenarios.planted(rng, 0.2, rows)["table"]
    extra = pd.DataFrame(rng.normal(size=(rows, 24)).round(4)).add_prefix("x")
    table = table.join(extra).assign(
        y=table["y"] + np.sin(2 * extra["x0"]) + extra["x1"] * extra["x2"]
    )
    flags = ["--treatment=arm", "--control=holdout", "--outcome=y"]
    features = f"--features={','.join([*scenarios.FEATURES, *extra])}"
    with tempfile.TemporaryDirectory() as folder:
        write_table([table], path := Path(folder, "large.csv"))
        _command(f"{rows:,} rows and 30 features, from CSV", 120, path, *flags, features)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (null, power, hillstrom, large)}
    for name in sys.argv[1:] or cases:
        null(name) if name in NULLS else cases[name]()
