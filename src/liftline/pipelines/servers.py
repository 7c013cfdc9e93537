"""Local Prefect and MLflow servers, on loopback, that end when their starter does."""

from __future__ import annotations

import gc
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from liftline.errors import LiftlineError, ServiceError

LOOPBACK = "127.0.0.1"
_START_SECONDS = 180


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]
    log: Path

    def wait(self, health: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), direct.open(self.url + health, timeout=5):
                return
            time.sleep(0.05)
        raise ServiceError(
            f"The server at {self.url} did not start. See {self.log}, and check that the disk "
            "has room."
        )


def free_port(wanted: int = 0, host: str = LOOPBACK) -> int:
    try:
        with socket.create_server((host, wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise LiftlineError(
            f"Cannot listen on {host}:{wanted} ({error}). Pick another port."
        ) from None


@contextmanager
def running(
    module: str, arguments: Sequence[str], port: int, settings: Mapping[str, str], log: Path
) -> Iterator[Server]:
    """Run `python -m module` for the length of the block, without waiting for it to start."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module, *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **settings},
            # Ctrl-C must reach the flow first, so that the server can still record its end.
            start_new_session=True,
        ) as process,
    ):
        yield Server(f"http://{LOOPBACK}:{port}", process, log)


def _stop_with_parent() -> None:
    """Standard input closes when the parent leaves its block, or is killed."""
    os.read(sys.stdin.fileno(), 1)
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGTERM)
        time.sleep(5)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # a quicker start, as in `liftline.__main__`
    sys.argv = sys.argv[1:]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
