"""`liftline effect`. The heavy imports wait until it runs, so that `--help` is quick."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from liftline.cli.campaigns import Output
from liftline.cli.tables import (
    add_reading_options,
    comma_separated,
    options_given,
    seed,
    table_source,
)
from liftline.errors import LiftlineError
from liftline.names import as_names, match
from liftline.text import means_randomized

_ADJUSTING = ("aipw", "regression", "ipw", "stratification", "matching", "dml", "all")
# The function behind each method, and the flags that it cannot do without.
_ROUTES = {
    **dict.fromkeys(_ADJUSTING, ("average_effect", ("treatment",))),
    **dict.fromkeys(["2sls", "late"], ("instrumented_effect", ("treatment", "instrument"))),
    "front_door": ("front_door_effect", ("treatment", "mediator")),
    "interaction": ("interaction", ("treatment", "second_treatment")),
    "did": ("difference_in_differences", ("unit", "time")),
    **dict.fromkeys(
        ["synthetic_control", "synthetic_did"], ("synthetic_control", ("unit", "time"))
    ),
}
_IMPLIED = {"instrument": "2sls", "mediator": "front_door", "second_treatment": "interaction"}
_IMPLIED |= dict.fromkeys(["unit", "time", "start"], "did")
_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
_COLUMNS: dict[str, Any] = {"metavar": "A,B", "type": comma_separated, "action": "extend"}
_COUNT: dict[str, Any] = {"metavar": "N", "type": int}
_FILE: dict[str, Any] = {"metavar": "FILE", "type": Path}
_OFF: dict[str, Any] = {"action": "store_const", "const": False}
_FLAGS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "the question": {
        "treatment": ("the column that holds the arm", _COLUMN),
        "control": ("the control arm, unless the arms are 0 and 1", {"metavar": "LABEL"}),
        "outcome": ("the column to explain", _COLUMN | {"required": True}),
        "positive": ("the word that counts as 1 in an outcome of words", {"metavar": "LABEL"}),
        "adjust": ("columns from before the treatment that drove it and the outcome", _COLUMNS),
        "graph": ("a causal graph, which checks or chooses the columns", {"metavar": "FILE"}),
        "weight": ("the column of row weights", _COLUMN),
        "cluster": ("the column of groups whose rows vary together", _COLUMN),
        "seed": ("for folds, ties and placebos; by default 0", _COUNT | {"type": seed}),
    },
    "adjusting": {
        "estimand": ("ate (everyone; the default), att, atc or overlap", {"metavar": "NAME"}),
        "trim": ("leave out rows with less chance of an arm", {"type": float, "metavar": "0.1"}),
        "propensity": ("a column of known chances, or `randomized`", _COLUMN),
        "strata": ("for stratification; by default it grows with the rows", _COUNT),
    },
    "matching": {
        "distance": ("propensity (the default) or mahalanobis", {"metavar": "NAME"}),
        "neighbours": ("matches for each row; by default 1", _COUNT),
        "caliper": (
            "the furthest match, in standard deviations",
            {"type": float, "metavar": "0.2"},
        ),
        "exact": ("columns on which matches must agree", _COLUMNS),
        "no_replace": ("use each match once", _OFF),
        "no_bias_correction": ("leave the gaps between matches as they are", _OFF),
        "matches": ("write the matched table, as .csv or .parquet", _FILE),
    },
    "should it be believed": {
        "checks": ("run a placebo and weigh hidden confounders", _OFF | {"const": True}),
        "negative_control": ("outcomes that the treatment cannot have changed", _COLUMNS),
        "benchmark": ("adjusted columns to compare a hidden confounder with", _COLUMNS),
        "report": ("write a page of charts and checks, as .html", _FILE),
    },
    "other routes": {
        "instrument": ("columns that nudged the treatment at random", _COLUMNS),
        "mediator": ("columns through which the whole effect passes", _COLUMNS),
        "second_treatment": ("another treatment, for their interaction", _COLUMN),
        "second_control": ("its control arm", {"metavar": "LABEL"}),
    },
    "panels": {
        "unit": ("the column of what is followed over time, such as a city", _COLUMN),
        "time": ("the column of periods", _COLUMN),
        "start": ("in place of --treatment: each unit's first treated period", _COLUMN),
        "comparison": ("never (treated units; the default) or not_yet", {"metavar": "NAME"}),
        "baseline": ("the mean of the earlier periods, or the last", {"metavar": "mean|last"}),
        "anticipation": ("periods before the start that may already be affected", _COUNT),
    },
}
_MATCHING = {flag: flag.removeprefix("no_") for flag in _FLAGS["matching"] if flag != "matches"}
_CHECKS = ("checks", "negative_control", "benchmark")
_NAMING = [
    flag
    for group in _FLAGS.values()
    for flag, (_, how) in group.items()
    if how.get("metavar") in ("COLUMN", "A,B")
]


def add_command(commands: Any) -> None:
    summary = "one average effect, when there was no clean experiment"
    parser = commands.add_parser("effect", help=summary, description=summary)
    parser.add_argument("table", type=Path, metavar="TABLE")
    parser.add_argument(
        "--method",
        type=lambda name: name.strip().lower().replace("-", "_"),
        choices=list(_ROUTES),
        metavar="NAME",
        help=f"{', '.join(_ROUTES)}; by default aipw, or what the other flags imply",
    )
    for title, flags in _FLAGS.items():
        group = parser.add_argument_group(title)
        for flag, (meaning, how) in flags.items():
            group.add_argument(_spelt([flag]), help=meaning, **how)
    add_reading_options(parser)
    parser.set_defaults(handler=_effect)


def _effect(options: argparse.Namespace) -> Output:
    given = options_given(options, tuple(flag for group in _FLAGS.values() for flag in group))
    method = options.method or next((_IMPLIED[flag] for flag in _IMPLIED if flag in given), "aipw")
    _check_outputs(options)

    from liftline import effects
    from liftline.report.effect_wording import verdict

    function = getattr(effects, _ROUTES[method][0])
    arguments = _arguments(function, method, options.method, given)
    finding = function(_table(options, given), **arguments)
    data, checks, comparison = finding.to_dict(), None, None
    if isinstance(finding, effects.AdjustedEffect):
        if given.keys() & {*_CHECKS, "report"}:
            checks = finding.checks(options.negative_control or (), options.benchmark)
            data["checks"] = checks.to_dict()
        comparison = finding.compare() if method == "all" else None
    elif unused := given.keys() & _CHECKS:
        raise LiftlineError(f"The graph allows no adjustment to check. Leave out {_spelt(unused)}.")
    lines = verdict(finding, checks)
    if comparison is not None:
        data["methods"] = comparison.reset_index().to_dict("records")
        lines += ["", *_side_by_side(data["methods"])]
    if options.matches:
        from liftline.data import write_table

        write_table([finding.matched_table()], options.matches)
        data["matches"] = str(options.matches.resolve())
        lines.append(f"Matched table: {data['matches']}")
    if options.report:
        from liftline.data import write_text
        from liftline.report.effects import effect_page

        write_text(effect_page(finding, checks, comparison), options.report)
        data["report"] = str(options.report.resolve())
        lines.append(f"Report: {data['report']}")
    return data, lines


def _spelt(flags: Iterable[str]) -> str:
    return " and ".join(f"--{flag.replace('_', '-')}" for flag in sorted(flags))


def _check_outputs(options: argparse.Namespace) -> None:
    """Before the work, and so that a slip cannot overwrite the table."""
    for path, suffixes in (
        (options.report, (".html", ".htm")),
        (options.matches, (".csv", ".parquet")),
    ):
        if path and path.suffix.lower() not in suffixes:
            raise LiftlineError(
                f"Cannot write {path}: its name must end in {' or '.join(suffixes)}."
            )
        if path and path.resolve() == options.table.resolve():
            raise LiftlineError(f"{path} is the table itself. Write to another file.")


def _arguments(
    function: Callable[..., Any], method: str, named: str | None, given: dict[str, Any]
) -> dict[str, Any]:
    """The flags as the function's keywords. One that the method would ignore is refused."""
    import inspect

    from liftline.effects import Matching

    if missing := set(_ROUTES[method][1]) - given.keys():
        raise LiftlineError(f"The method {method} needs {_spelt(missing)}.")
    left = {flag: value for flag, value in given.items() if flag not in ("positive", "report")}
    accepted = set(inspect.signature(function).parameters)
    arguments: dict[str, Any] = {"random_state": left.pop("seed", 0)}
    if named and named != "all":
        arguments["method"] = named
    if method in ("matching", "all"):
        settings = {name: left.pop(flag) for flag, name in _MATCHING.items() if flag in left}
        arguments["matching"] = Matching(**settings)
    if method == "interaction":
        arguments["treatments"] = left.pop("treatment"), left.pop("second_treatment")
        arguments["controls"] = left.pop("control", None), left.pop("second_control", None)
    usable = accepted - ({"strata"} if method not in ("stratification", "all") else set())
    usable |= {*(_CHECKS if method in _ADJUSTING else ()), *(["matches"] * (method == "matching"))}
    if unused := left.keys() - usable:
        raise LiftlineError(
            f"The method {method} has no use for {_spelt(unused)}. Choose another --method, or "
            "leave that out."
        )
    return {name: value for name, value in (arguments | left).items() if name in accepted}


def _table(options: argparse.Namespace, given: dict[str, Any]) -> Any:
    import pandas as pd

    from liftline.data import read_table
    from liftline.data.scan import column_names
    from liftline.inference.labels import encode_outcome

    source = table_source(options.table, options)
    names = [name for flag in _NAMING for name in as_names(given.get(flag))]
    if means_randomized(options.propensity):
        names.remove(options.propensity)
    if options.graph or options.matches:
        others = [name for name in column_names(source) if match(name, names) is None]
        if not options.matches:
            from liftline.graphs import read_graph

            nodes = read_graph(options.graph).observed
            others = [name for name in others if match(name, nodes)]
        names = [*others, *names]
    # A label is compared with --control as it is written, so "no" must not become False.
    pairs = (
        (options.treatment, options.control),
        (options.second_treatment, options.second_control),
    )
    text = [name for name, control in pairs if name and control and not control.isdigit()]
    table = read_table(source, names, text=text + [options.outcome] * bool(options.positive))
    if options.positive:
        known = table[options.outcome].dropna()
        encoded = encode_outcome(known, positive=options.positive)
        table[options.outcome] = pd.Series(encoded, known.index)
    return table


def _side_by_side(rows: list[dict[str, Any]]) -> list[str]:
    from liftline.report.wording import signed

    lines, width = [], max(len(str(row["offer"])) for row in rows)
    for row in rows:
        value, low, high = signed(row["effect"], row["effect_low"], row["effect_high"])
        shown = "" if value == "unknown" else f"{value:>10}  ({low} to {high})  "
        lines.append(f"{row['method']:<15} {row['offer']!s:<{width}} {shown}{row['note']}".rstrip())
    return lines
