"""`liftline analyze`. The heavy imports wait until it runs, so that `--help` is quick."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from liftline.cli.tables import (
    READING,
    add_reading_options,
    comma_separated,
    is_campaign,
    options_given,
    seed,
    table_source,
)
from liftline.errors import LiftlineError

_LISTS = {
    "outcome": "outcome columns, or ratios such as spend/orders; segments are for the first",
    "features": "columns known before the treatment",
    "segments": "columns to slice by, or rules such as 'age > 30 and channel = web'",
}
_COLUMNS = {
    "treatment": "the column that holds the arm",
    "cluster": "the column of the groups that were assigned whole, such as stores",
    "id": "the customer's id, to find those in two arms",
    "weight": "the column of row weights",
    "time": "when each row was assigned, to notice a split that changed",
    "propensity": "the column of each row's known chance of the one offer",
}
_OTHERS = ("control", "split", "assignment", "positive", "lower_is_better", "title", "random_state")


def add_command(commands: Any) -> None:
    summary = "an A/B test's deep-dive: can it be trusted, what happened, and for whom"
    parser = commands.add_parser("analyze", help=summary, description=summary)
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE", help="a table, or a campaign's YAML file")
    add("--control", metavar="LABEL", help="the control arm")
    for name, meaning in _LISTS.items():
        add(f"--{name}", type=comma_separated, action="extend", metavar="A,B", help=meaning)
    for name, meaning in _COLUMNS.items():
        add(f"--{name}", metavar="COLUMN", help=meaning)
    add("--split", type=_split, metavar="A=90,B=10", help="each arm's planned share")
    add("--assignment", metavar="KIND", help="randomized (the default) or observational")
    add("--positive", metavar="LABEL", help="the word that counts as 1 in an outcome of words")
    add("--lower-is-better", action="store_true", default=None, help="as for churn")
    add("--title", help="the report's heading")
    add("--seed", dest="random_state", type=seed, metavar="N", help="for the splits; by default 0")
    add("--output", type=Path, metavar="FILE", help=".html or .json; by default TABLE-report.html")
    add("--mlflow", nargs="?", const="", metavar="URI", help="also log the report to MLflow")
    add_reading_options(parser)
    parser.set_defaults(handler=_analyze)


def _split(text: str) -> dict[str, float]:
    try:
        pairs = (item.rsplit("=", 1) for item in comma_separated(text))
        return {arm: float(share.rstrip("%")) for arm, share in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError("write each arm and its share, as A=90,B=10") from None


def _analyze(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    options, table = options_given(arguments, (*_LISTS, *_COLUMNS, *_OTHERS)), arguments.table
    if not is_campaign(table) and not {"treatment", "outcome"} <= options.keys():
        raise LiftlineError("For a table, name its columns with --treatment and --outcome.")
    if is_campaign(table) and options_given(arguments, READING):
        raise LiftlineError("A campaign says how to read its tables. Set that option in its file.")

    from liftline.analysis import analyze
    from liftline.analysis.result import report_path

    name = table.resolve().stem.replace("*", "") or "analysis"
    path = report_path(arguments.output or f"{name}-report.html")
    if is_campaign(table):
        from liftline.pipelines.deep_dive import analyze_campaign

        analysis = analyze_campaign(table, **options)
    else:
        analysis = analyze(table_source(table, arguments), **options)
    analysis.save(path)
    if arguments.mlflow is not None:
        analysis.log(arguments.mlflow, name=name)
    return analysis.to_dict() | {"report": str(path)}, [*analysis.verdict, f"Report: {path}"]
