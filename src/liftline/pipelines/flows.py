"""The jobs as Prefect flows. They take a campaign's path, so no data passes through Prefect."""

import logging
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

from prefect import flow, get_run_logger, runtime, task
from prefect.cache_policies import NO_CACHE

from liftline.errors import LiftlineError, ServiceError
from liftline.pipelines import jobs
from liftline.pipelines.loading import load_campaign

_RETRY_SECONDS = [2, 10]
# By flow run, so that its caller can wait until Prefect has recorded them all.
STEPS_TAKEN: Counter[str] = Counter()


def _without_traceback(record: logging.LogRecord) -> bool:
    """A user's mistake says all in its message."""
    if record.exc_info and isinstance(record.exc_info[1], LiftlineError):
        record.exc_info = None
    return True


for _name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(_name).addFilter(_without_traceback)


def _told(result: jobs.Result) -> jobs.Result:
    get_run_logger().info("%s", "\n".join(result.lines))
    return result


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    """A bad file or a wrong setting will be just as wrong in ten seconds."""
    error = state.result(raise_on_failure=False)
    return isinstance(error, ServiceError | ConnectionError | TimeoutError)


def _as_task(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
    # Arguments go by closure, and results by list: Prefect would walk and hash every table.
    results = []

    @task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )
    def step() -> None:
        results.append(jobs.call(name, work, *arguments))

    STEPS_TAKEN[runtime.flow_run.id] += 1
    step()
    return results[-1]


def _scheduled(as_of: datetime | None) -> datetime | None:
    """A deployment's run is as of the time that it was due, however late it starts."""
    if as_of is None and runtime.deployment.id:
        as_of = runtime.flow_run.scheduled_start_time
    # Prefect may hand over pendulum's subclass, whose arithmetic differs from the standard one.
    return as_of and datetime.fromisoformat(as_of.isoformat())


@flow(name="liftline-features", persist_result=False)
def features(campaign: str) -> jobs.Result:
    return _told(jobs.features(load_campaign(campaign), step=_as_task))


@flow(name="liftline-train", persist_result=False)
def train(campaign: str) -> jobs.Result:
    return _told(jobs.train(load_campaign(campaign), step=_as_task))


@flow(name="liftline-score", persist_result=False)
def score(campaign: str, as_of: datetime | None = None, replace: bool = False) -> jobs.Result:
    return _told(
        jobs.score(load_campaign(campaign), _scheduled(as_of), replace=replace, step=_as_task)
    )


@flow(name="liftline-run", persist_result=False)
def run(campaign: str, as_of: datetime | None = None, replace: bool = False) -> jobs.Result:
    return _told(
        jobs.run(load_campaign(campaign), _scheduled(as_of), replace=replace, step=_as_task)
    )


@flow(name="liftline-monitor", persist_result=False)
def monitor(campaign: str, last: int = 12) -> jobs.Result:
    return _told(jobs.monitor(load_campaign(campaign), last, step=_as_task))
