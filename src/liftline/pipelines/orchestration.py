"""Giving flows a Prefect API: the user's own, the project's standing one, or a temporary one."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from liftline.data.credentials import without_passwords
from liftline.data.place import sqlite_url
from liftline.errors import ServiceError
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.servers import LOOPBACK, Server, free_port, running

log = logging.getLogger(__name__)

_RECORDING_SECONDS = 15
_LOADED_MEANWHILE = {
    "features": ["flows"],
    "train": ["flows", "records"],
    "score": ["flows", "scoring"],
    "run": ["flows", "records", "scoring"],
    "monitor": ["flows", "monitoring"],
}


def run_flow(
    name: str, campaign: Campaign, calls: Sequence[Mapping[str, Any]] = ({},)
) -> list[Any]:
    """Run one of `flows` once for each set of parameters, and see its tasks recorded."""
    # Failures are raised to the caller, so Prefect's copy of them need only go to its API.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    results = []
    with prefect_api(campaign.state, meanwhile=_LOADED_MEANWHILE[name]):
        from liftline.pipelines import flows

        for parameters in calls:
            try:
                state = getattr(flows, name)(str(campaign.file), **parameters, return_state=True)
            finally:
                _send_queued()
            _await_records(state.state_details.flow_run_id)
            results.append(state.result())
    return results


@contextmanager
def prefect_api(
    state: Path, *, port: int | None = None, meanwhile: Sequence[str] = ()
) -> Iterator[str]:
    """With a `port`, a server started here is a standing one: it schedules, serves its pages, and
    is shared by the project's other commands. The modules `meanwhile` load as it starts."""
    home = state / "prefect"
    home.mkdir(parents=True, exist_ok=True)
    if "PREFECT_HOME" not in os.environ:
        profiles = Path("~/.prefect/profiles.toml").expanduser()
        if profiles.exists():
            os.environ.setdefault("PREFECT_PROFILES_PATH", str(profiles))
        os.environ["PREFECT_HOME"] = str(home)
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with ExitStack() as stack:
        # The first start creates the database, which two servers cannot do at once.
        with FileLock(home / "start.lock"):
            url = PREFECT_API_URL.value() or _standing(home)
            if url is None:
                log.info("Starting a local Prefect server...")
                server = stack.enter_context(_server(home, port))
                for module in meanwhile:
                    import_module(f"liftline.pipelines.{module}")
                server.wait("/api/health")
                url = f"{server.url}/api"
                if port is not None:
                    (home / "url").write_text(url)
                    stack.enter_context(FileLock(home / "standing.lock"))
        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        _require_answer(url)
        yield url


def _standing(home: Path) -> str | None:
    try:
        with FileLock(home / "standing.lock", timeout=0):
            return None
    except Timeout:
        return (home / "url").read_text()


@contextmanager
def _server(home: Path, standing_port: int | None) -> Iterator[Server]:
    sqlite_url(home)  # refuses a path that Prefect would misread
    port = free_port(standing_port or 0)
    settings = {
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        # Prefect rounds this down to whole seconds, and at zero its recorder fills a core.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        # By default any web page open in the user's browser could call the API.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}:{port}",
        "PREFECT_UI_API_URL": "/api",
        "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT__SERVER_FINAL": "1",
    }
    if standing_port is None:
        settings["PREFECT__SERVER_EPHEMERAL"] = "1"
    app = ["--factory", "prefect.server.api.server:create_app", "--log-level", "warning"]
    address = ["--host", LOOPBACK, "--port", str(port)]
    with running("uvicorn", [*app, *address], port, settings, home / "server.log") as server:
        yield server


def _require_answer(url: str) -> None:
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:
        raise ServiceError(
            f"Prefect at {without_passwords(url)} does not answer ({type(error).__name__}). Start "
            "it, or unset PREFECT_API_URL to run without it."
        ) from None


def _send_queued() -> None:
    """Also after Ctrl-C: left until exit, this would wait for ever on a server that has stopped."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(at_exit=False)
    APILogWorker.drain_all(at_exit=False)


def _await_records(flow_run_id: Any) -> None:
    """Tasks reach the server as queued events, which an early exit would lose."""
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    from liftline.pipelines.flows import STEPS_TAKEN

    expected, deadline = STEPS_TAKEN.pop(str(flow_run_id), 0), time.monotonic() + _RECORDING_SECONDS
    own = FlowRunFilter(id={"any_": [flow_run_id]})
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            tasks = client.read_task_runs(flow_run_filter=own)
            if sum(task.state.is_final() for task in tasks if task.state) >= expected:
                return
            time.sleep(0.05)
    log.warning("Prefect has not recorded every task of this run yet.")
