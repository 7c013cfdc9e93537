"""Commands that move versions in the registry, and those that stay running."""

from argparse import Namespace
from typing import Any

from liftline.cli.campaigns import Output, campaign_command, campaign_of
from liftline.errors import LiftlineError


def add_command(commands: Any) -> None:
    schedule = campaign_command(commands, "schedule", "run the jobs on their crons", _schedule)
    promote = campaign_command(commands, "promote", "make a version the champion", _promote)
    promote.add_argument("--version", type=int, help="by default, the challenger")
    campaign_command(commands, "rollback", "bring back the previous champion", _rollback)
    serve = campaign_command(commands, "serve", "answer HTTP requests with the champion", _serve)
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    pages = campaign_command(commands, "ui", "open the MLflow and Prefect pages", _ui)
    pages.add_argument("--mlflow-port", type=int, default=5000, help="default: %(default)s")
    pages.add_argument("--no-browser", action="store_true", help="only print the addresses")
    for command in (schedule, pages):
        command.add_argument("--prefect-port", type=int, default=4200, help="default: %(default)s")


def _champion(registry: Any, version: int) -> Output:
    data = {"version": version, "model_uri": registry.uri(version)}
    return data, [f"Version {version} of {registry.name} is the champion."]


def _promote(options: Namespace) -> Output:
    registry = campaign_of(options).registry
    version = registry.holder("challenger") if options.version is None else options.version
    if version is None:
        raise LiftlineError(f"{registry.name!r} has no challenger. Name a --version.")
    registry.promote(version, "Promoted by hand.")
    return _champion(registry, version)


def _rollback(options: Namespace) -> Output:
    registry = campaign_of(options).registry
    return _champion(registry, registry.rollback())


def _serve(options: Namespace) -> Output:
    from liftline.pipelines.serving import serve

    serve(campaign_of(options).registry, options.host, options.port)
    return {}, []


def _schedule(options: Namespace) -> Output:
    from liftline.pipelines.scheduling import serve_schedule

    serve_schedule(campaign_of(options), options.prefect_port)
    return {}, []


def _ui(options: Namespace) -> Output:
    from liftline.pipelines.pages import show_pages

    ports = options.mlflow_port, options.prefect_port
    show_pages(campaign_of(options), *ports, browser=not options.no_browser)
    return {}, []
