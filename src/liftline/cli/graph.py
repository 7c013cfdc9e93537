"""Commands that reason about a causal graph, test it, draw it, or learn one from a table."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from liftline.cli.campaigns import Output
from liftline.cli.tables import add_reading_options, comma_separated, seed, table_source
from liftline.errors import LiftlineError

_PICTURES = (".png", ".svg", ".pdf")
_SHOWN_CLAIMS = 20


def add_command(commands: Any) -> None:
    purpose = "causal graphs: identify an effect, discover, check or draw a graph"
    group = commands.add_parser("graph", help=purpose, description=purpose)
    jobs = group.add_subparsers(title="commands", metavar="COMMAND", required=True)
    identify = _job(jobs, "identify", "say whether and how data give an effect", _identify)
    discover = _job(jobs, "discover", "learn a graph from a table, despite gaps", _discover)
    check = _job(jobs, "check", "test the independencies that a graph implies", _check)
    draw = _job(jobs, "draw", "draw a graph to a file", _draw)
    for job in (identify, check, draw):
        job.add_argument("graph", metavar="GRAPH", help="a file, or text such as 'a -> b; b -> c'")
    for role in ("treatment", "outcome"):
        _names(identify, f"--{role}", "by default, the one that the graph marks")
    _names(identify, "--given", "give the effect for each value of these")
    _names(identify, "--adjust", "check and complete this adjustment set")
    identify.add_argument(
        "--data", metavar="TABLE", type=Path, help="evaluate the formula on discrete data"
    )
    discover.add_argument("table", metavar="TABLE", type=Path)
    check.add_argument(
        "table", metavar="TABLE", type=Path, nargs="?", help="without it, only list them"
    )
    draw.add_argument("draw", metavar="FILE", type=Path, help="a .png, .svg or .pdf file")
    _discovery_options(discover)
    for job in (discover, check):
        job.add_argument("--alpha", type=float, default=0.01, help="default: %(default)s")
        _names(job, "--discrete", "columns to take as categories")
        _names(job, "--continuous", "columns to take as numbers")
    for job in (identify, discover):
        job.add_argument("--draw", metavar="FILE", type=Path, help="a .png, .svg or .pdf file")
    for job in (identify, discover, check):
        add_reading_options(job)


def _job(jobs: Any, name: str, purpose: str, handler: Any) -> ArgumentParser:
    job: ArgumentParser = jobs.add_parser(name, help=purpose, description=purpose)
    job.set_defaults(handler=handler)
    return job


def _names(job: ArgumentParser, flag: str, purpose: str, action: str = "extend") -> None:
    job.add_argument(
        flag, metavar="A,B", type=comma_separated, action=action, default=[], help=purpose
    )


def _discovery_options(job: ArgumentParser) -> None:
    _names(job, "--columns", "by default, all")
    _names(job, "--tier", "columns of one time; repeat it, earliest first", "append")
    for flag in ("--require", "--forbid"):
        job.add_argument(flag, metavar="EDGES", action="append", default=[], help="as 'a -> b'")
    job.add_argument("--correction", default="auto", help="auto, permutation, weighting or none")
    job.add_argument("--resamples", type=int, default=0, help="repeats, for each edge's stability")
    job.add_argument("--seed", type=seed, default=0, help="for those repeats; by default 0")
    job.add_argument("--max-given", type=int, help="the most columns held fixed in one test")
    job.add_argument("--max-tests", type=int, help="stop the search after this many tests")
    job.add_argument("--output", metavar="FILE", type=Path, help="write the graph to a new file")


def _identify(options: Namespace) -> Output:
    from liftline.graphs import identify, read_graph

    _check_picture(options.draw)
    graph = read_graph(options.graph)
    treatment, outcome = options.treatment or graph.treatment, options.outcome or graph.outcome
    if not (treatment and outcome):
        raise LiftlineError("Name the --treatment and the --outcome, or mark them in the graph.")
    graph, table = graph.asking(treatment, outcome), None
    if options.data:
        from liftline.data import read_table

        table = read_table(table_source(options.data, options))
        graph = graph.measuring([*table.columns, *treatment, *outcome])
    drawn = _drawn(graph, options.draw)
    formula = identify(graph, treatment, outcome, options.given)
    data, lines = ({}, []) if options.given else _routes(graph)
    data |= {"formula": formula.text, "latex": formula.latex}
    if options.adjust:
        data["strategy"], line = _checked_set(graph, options.adjust)
        lines.append(line)
    if table is not None:
        values = formula.evaluate(table)
        chances = values.stack(list(range(values.columns.nlevels))).items()
        names = formula.treatment + formula.given + formula.outcome
        data["values"] = [
            {"at": dict(zip(names, at, strict=True)), "probability": value} for at, value in chances
        ]
        lines += ["", values.to_string(float_format="{:.4f}".format)]
    return data, [formula.text, *lines, *drawn]


def _routes(graph: Any) -> Output:
    from liftline.graphs import find_front_door, minimal_adjustment_set, optimal_adjustment_set

    question = graph, graph.treatment, graph.outcome
    minimal, optimal = minimal_adjustment_set(*question), optimal_adjustment_set(*question)
    door = find_front_door(*question) if minimal is None and len(graph.treatment) == 1 else None
    data = {"minimal": minimal, "optimal": optimal, "front_door": door and asdict(door)}
    if minimal is not None:
        return data, [
            f"Enough to adjust for: {_listed(minimal)}",
            f"Most precise to adjust for: {_listed(optimal)}",
        ]
    lines = ["No adjustment set is valid."]
    if door:
        lines += [f"Front door: {_listed(door.mediators)}, adjusting for {_listed(door.adjust)}"]
    return data, lines


def _checked_set(graph: Any, adjust: list[str]) -> tuple[dict[str, Any], str]:
    from liftline.graphs import choose_strategy

    if len(graph.treatment + graph.outcome) > 2:
        raise LiftlineError("--adjust checks a set for one treatment and one outcome.")
    graph.find(adjust)  # Here a name outside the graph can only be a slip.
    roles = graph.treatment[0], graph.outcome[0]
    strategy = choose_strategy(graph, *roles, available=graph.observed, adjust=adjust)
    if strategy.kind != "adjustment":
        verdict = f"is not enough. Beside the {strategy.kind.replace('_', ' ')}, adjust for"
    else:
        verdict = "is valid" if len(strategy.adjust) == len(set(adjust)) else "needs more"
    return asdict(strategy), f"Your set {verdict}: {_listed(strategy.adjust)}"


def _listed(names: Any) -> str:
    return ", ".join(names) or "nothing"


def _discover(options: Namespace) -> Output:
    from liftline.data import read_table, write_text
    from liftline.graphs import discover

    _check_picture(options.draw)
    # The file is meant to be edited by hand, so an earlier one may hold the user's work.
    if options.output and options.output.exists():
        raise LiftlineError(f"{options.output} exists. Remove it, or name another --output.")
    passed = ("discrete", "continuous", "correction", "resamples", "max_given", "max_tests")
    found = discover(
        read_table(table_source(options.table, options), options.columns or None),
        options.alpha,
        required=options.require,
        forbidden=options.forbid,
        tiers=options.tier,
        random_state=options.seed,
        **{name: getattr(options, name) for name in passed},
    )
    data, lines = asdict(found), [str(found)]
    if found.undirected:
        lines += ["", "The data cannot tell which way an edge written -- runs."]
    if found.missingness:
        data["missingness"]["mechanism"] = found.missingness.mechanism
        lines += ["", str(found.missingness)]
    lines += [f"Removed, as the gaps explain it: {a} -- {b}" for a, b in found.corrected]
    if found.stability is not None:
        data["stability"] = found.stability.to_dict("records")
        lines += ["", found.stability.to_string(index=False, float_format="{:.0%}".format)]
    lines += ["", "These are causes only if no common cause of two columns is left out."]
    if options.output:
        write_text(f"{found}\n", options.output)
        lines.append(f"Wrote {options.output}")
    return data, lines + _drawn(found, options.draw)


def _check(options: Namespace) -> Output:
    from liftline.graphs import read_graph

    graph = read_graph(options.graph)
    untestable = "The graph implies no independence that can be tested."
    if options.table is None:
        claims = graph.independencies()
        data = {"independencies": [claim._asdict() for claim in claims]}
        return data, list(map(str, claims)) or [untestable]
    from liftline.data import read_table
    from liftline.graphs import check_graph

    kinds = {"discrete": options.discrete, "continuous": options.continuous}
    frame = read_table(table_source(options.table, options))
    table = check_graph(graph, frame, options.alpha, **kinds)
    tested, rejected = int(table["p_value"].count()), int(table["rejected"].sum())
    verdict = f"The data contradict {rejected or 'none'} of {tested} implied independencies."
    verdict += " An edge or a hidden cause may be missing." if rejected else " That is no proof."
    lines = [verdict if tested else untestable]
    if len(table):
        shown = table.assign(given=table["given"].map(_listed)).head(_SHOWN_CLAIMS)
        lines += ["", shown.to_string(index=False, float_format="{:.2g}".format, na_rep="skipped")]
    if len(table) > _SHOWN_CLAIMS:
        lines.append(f"These are the worst of {len(table)}; --json gives all.")
    return {
        "tested": tested,
        "rejected": rejected,
        "independencies": table.to_dict("records"),
    }, lines


def _draw(options: Namespace) -> Output:
    from liftline.graphs import read_graph

    _check_picture(options.draw)
    return {"figure": str(options.draw)}, _drawn(read_graph(options.graph), options.draw)


def _check_picture(path: Path | None) -> None:
    if path and path.suffix.lower() not in _PICTURES:
        raise LiftlineError(f"Cannot draw to {path}. End its name with .png, .svg or .pdf.")


def _drawn(graph: Any, path: Path | None) -> list[str]:
    if path is None:
        return []
    from liftline.data import atomic_path
    from liftline.report.graph import graph_figure

    figure = graph_figure(graph)
    with atomic_path(path) as draft:
        figure.savefig(draft)
    return [f"Drew {path}"]
