"""The `liftline` command. Commands import what they need when they run, so that help is quick."""

import argparse
import json
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import NoReturn

from liftline import __version__
from liftline.cli import analyze, campaigns, deploy, effect, graph
from liftline.cli.tables import as_flags, is_campaign
from liftline.errors import LiftlineError
from liftline.report.json import json_ready


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LiftlineError(f"{message}. See `{self.prog} --help`.")


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        "liftline",
        description="Uplift modelling from event data to targeting decisions.",
        epilog="Start with: liftline init shop && liftline run shop/pipelines/coupons.yaml",
    )
    root.add_argument("--version", action="version", version=f"liftline {__version__}")
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (campaigns, deploy, analyze, effect, graph):
        group.add_command(commands)
    _add_json(root)
    root.set_defaults(json=False)
    return root


def _add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object"
    )
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                _add_json(child)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    progress = logging.getLogger("liftline")
    progress.handlers, progress.propagate = [logging.StreamHandler()], False
    progress.setLevel(logging.INFO)
    # A service manager's stop request unwinds as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reads_a_table = False
    try:
        options = parser().parse_args(arguments or ["--help"])
        reads_a_table = "encoding" in options and not is_campaign(getattr(options, "table", None))
        with redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: progress.warning("Note: %s", message)
            data, lines = options.handler(options)
    except (LiftlineError, OSError) as error:
        message = as_flags(str(error)) if reads_a_table else str(error)
        print(f"Error: {message}", file=sys.stderr)
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    print("\n".join(lines), file=sys.stderr if options.json else sys.stdout)
    if options.json:
        print(json.dumps(json_ready(data)))
    return 0
