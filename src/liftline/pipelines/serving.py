"""The champion behind HTTP, speaking the JSON of MLflow's scoring server."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from liftline.errors import LiftlineError
from liftline.mlflow_config.deployment import Deployment
from liftline.mlflow_config.flavor import as_table
from liftline.mlflow_config.registry import Registry
from liftline.pipelines.servers import free_port
from liftline.targeting.policy import Pricing

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 20_000_000


@dataclass(frozen=True)
class Release:
    version: int
    deployment: Deployment
    pricing: Pricing | None

    @classmethod
    def current(cls, registry: Registry, known: Release | None = None) -> Release:
        version = registry.champion()
        if known and known.version == version:
            return cls(version, known.deployment, registry.pricing(version))
        release = cls(version, registry.load(version), registry.pricing(version))
        # The first answer loads compiled code, which no caller should wait for.
        gaps = pd.DataFrame(float("nan"), [0], release.deployment.model.encoder_.names)
        release.deployment.answer(gaps, release.pricing)
        return release

    def answer(self, body: bytes) -> Response:
        try:
            answers = self.deployment.answer(_table(body), self.pricing)
        except LiftlineError as error:
            return _refusal(str(error), 400)
        return JSONResponse({"predictions": answers.to_dict("records"), "version": self.version})


def create_app(registry: Registry, refresh_seconds: float = 30) -> Starlette:
    release = Release.current(registry)

    async def follow() -> None:
        nonlocal release
        while True:
            await asyncio.sleep(refresh_seconds)
            try:
                release = await run_in_threadpool(Release.current, registry, release)
            except ValueError as error:
                log.warning("Still serving version %s. %s", release.version, error)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        following = asyncio.create_task(follow())
        yield
        following.cancel()

    async def invocations(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                return _refusal(f"A request holds at most {MAX_REQUEST_BYTES:,} bytes.", 413)
        return await run_in_threadpool(release.answer, bytes(body))

    async def health(_: Request) -> Response:
        names = release.deployment.model.encoder_.names
        return JSONResponse({"version": release.version, "features": names})

    routes = [Route("/invocations", invocations, methods=["POST"])]
    routes += [Route(path, health) for path in ("/health", "/ping")]
    return Starlette(routes=routes, lifespan=lifespan)


def serve(registry: Registry, host: str, port: int) -> None:
    port, app = free_port(port, host), create_app(registry)
    log.info("Serving %s at http://%s:%s/invocations. Ctrl-C stops.", registry.name, host, port)
    uvicorn.run(app, host=host, port=port, log_level="warning")


def _refusal(message: str, status: int) -> Response:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)


def _table(body: bytes) -> pd.DataFrame:
    try:
        given: Any = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise LiftlineError(f"The body is not JSON: {error}.") from None
    match given:
        case {"dataframe_records": list(records)} if all(isinstance(r, dict) for r in records):
            return as_table(records)
        case {"dataframe_split": {"columns": list(columns), "data": list(rows)}} if all(
            isinstance(row, list) and len(row) == len(columns) for row in rows
        ):
            return as_table([dict(zip(map(str, columns), row, strict=True)) for row in rows])
    raise LiftlineError(
        "Send `dataframe_records`, a list of objects; or `dataframe_split`, with `columns` and "
        "rows of as many values in `data`."
    )
