"""Commands that start a project and run a campaign's jobs."""

import shlex
from argparse import ArgumentParser, Namespace
from datetime import datetime
from pathlib import Path
from typing import Any

Output = tuple[dict[str, Any], list[str]]

_JOBS = {
    "run": "the main job: build features, train, evaluate, register and score",
    "features": "build the experiment's point-in-time feature table",
    "train": "train, evaluate and register a new version",
    "score": "score the audience with the champion and, given costs, decide",
    "monitor": "compare what past decisions earned with what was predicted",
}


def add_command(commands: Any) -> None:
    start = commands.add_parser("init", help="write a starter project with a simulated shop")
    start.add_argument("folder", metavar="DIR", type=Path)
    start.add_argument("--customers", type=int, default=40_000, help="the shop's size")
    start.set_defaults(handler=_init)
    jobs = {
        name: campaign_command(commands, name, purpose, _job) for name, purpose in _JOBS.items()
    }
    for name, command in jobs.items():
        command.set_defaults(job=name)
        command.add_argument(
            "--no-prefect", action="store_true", help="run the steps without recording a flow"
        )
    for name in ("run", "score"):
        when = jobs[name].add_mutually_exclusive_group()
        when.add_argument("--as-of", type=timestamp, help="by default, the end of the event logs")
        jobs[name].add_argument(
            "--replace", action="store_true", help="decide again for a time already decided"
        )
    when.add_argument(
        "--backfill",
        nargs=2,
        type=timestamp,
        metavar=("FROM", "TO"),
        help="score at each time that the schedule was due between two dates",
    )
    jobs["monitor"].add_argument("--last", type=int, default=12, help="how many matured runs")


def campaign_command(commands: Any, name: str, purpose: str, handler: Any) -> ArgumentParser:
    command: ArgumentParser = commands.add_parser(name, help=purpose, description=purpose)
    command.add_argument(
        "campaign",
        metavar="CAMPAIGN",
        nargs="?",
        type=Path,
        help="a campaign file, or the folder of a project with only one; by default this folder",
    )
    command.set_defaults(handler=handler)
    return command


def timestamp(text: str) -> datetime:
    return datetime.fromisoformat(text)


def campaign_of(options: Namespace) -> Any:
    from liftline.pipelines.loading import load_campaign

    return load_campaign(options.campaign or Path())


def _init(options: Namespace) -> Output:
    from liftline.pipelines.starter import write_starter

    written = write_starter(options.folder, options.customers)
    campaign = options.folder / "pipelines" / "coupons.yaml"
    lines = [f"Wrote {len(written)} files in {options.folder}, and kept any that were there."]
    data = {"campaign": str(campaign.resolve()), "written": [str(path) for path in written]}
    return data, [*lines, f"Next: liftline run {shlex.quote(str(campaign))}"]


def _job(options: Namespace) -> Output:
    campaign = campaign_of(options)
    settings = {
        key: each for key, each in vars(options).items() if key in ("as_of", "replace", "last")
    }
    calls = [settings]
    if getattr(options, "backfill", None):
        from liftline.pipelines.scheduling import due_times

        calls = [settings | {"as_of": time} for time in due_times(campaign, *options.backfill)]
    if options.no_prefect:
        from liftline.pipelines import jobs

        results = [getattr(jobs, options.job)(campaign, **call) for call in calls]
    else:
        from liftline.pipelines.orchestration import run_flow

        results = run_flow(options.job, campaign, calls)
    whole = sum(results[1:], results[0])
    return whole.data, whole.lines
