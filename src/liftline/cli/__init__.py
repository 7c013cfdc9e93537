"""The `liftline` command. Commands import what they need when they run, so that help is quick."""

import argparse
import json
import logging
import math
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from liftline import __version__
from liftline.cli import analyze, campaigns, deploy, effect, graph
from liftline.errors import LiftlineError


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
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
    options = parser().parse_args(arguments)
    progress = logging.getLogger("liftline")
    progress.handlers, progress.propagate = [logging.StreamHandler()], False
    progress.setLevel(logging.INFO)
    # A service manager's stop request unwinds as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: progress.warning("Note: %s", message)
            data, lines = options.handler(options)
    except (LiftlineError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        if options.json:
            print(json.dumps({"error": str(error)}))
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    print("\n".join(lines), file=sys.stderr if options.json else sys.stdout)
    if options.json:
        print(json.dumps(_finite(data), default=str))
    return 0


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
