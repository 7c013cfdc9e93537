"""Writing runs to MLflow."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from liftline import __version__
from liftline.data.credentials import without_passwords
from liftline.mlflow_config.connection import connect, experiment_id
from liftline.mlflow_config.profile import Tracking


@dataclass(frozen=True)
class Record:
    """What one run holds. `files` maps names to text, tables or figures."""

    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    files: Mapping[str, Any] = field(default_factory=dict)
    children: Sequence[Record] = ()


def log_run(tracking: Tracking, project: Path, experiment: str, record: Record) -> str:
    with open_run(tracking, project, experiment, record) as (_, run_id):
        return run_id


@contextmanager
def open_run(
    tracking: Tracking, project: Path, experiment: str, record: Record
) -> Iterator[tuple[MlflowClient, str]]:
    """Log `record`, and keep its run open for the block: it fails if the block does."""
    with connect(tracking, project) as client:
        home = experiment_id(client, tracking, project, experiment)
        with _run(client, home, record, {"liftline.version": __version__}) as run_id:
            yield client, run_id


@contextmanager
def _run(client: MlflowClient, home: str, record: Record, tags: dict[str, str]) -> Iterator[str]:
    run_id = client.create_run(home, tags=tags, run_name=record.name).info.run_id
    try:
        now = int(time.time() * 1000)
        metrics = [
            Metric(key, float(value), now, 0)
            for key, value in _legal(record.metrics).items()
            if math.isfinite(value)
        ]
        params = [Param(key, str(value)[:500]) for key, value in _legal(record.params).items()]
        client.log_batch(run_id, metrics, params)
        for name, content in record.files.items():
            if isinstance(content, pd.DataFrame):
                client.log_text(run_id, content.to_json(orient="split", index=False), name)
            elif isinstance(content, str):
                client.log_text(run_id, without_passwords(content), name)
            else:
                client.log_figure(run_id, content, name)
        for child in record.children:
            with _run(client, home, child, tags | {"mlflow.parentRunId": run_id}):
                pass
        yield run_id
    except BaseException:
        with suppress(MlflowException):
            client.set_terminated(run_id, "FAILED")
        raise
    client.set_terminated(run_id)


def _legal(named: Mapping[str, Any]) -> dict[str, Any]:
    """Keys hold users' labels, and MLflow takes few characters. No two keys may merge."""
    legal: dict[str, Any] = {}
    for name, value in named.items():
        key = re.sub(r"[^\w-]", "_", name)[:200]
        while key in legal:
            key += "_"
        legal[key] = value
    return legal
