"""Timing and peak memory, shared by every benchmark."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    result: Any


def timed(work: Callable[..., Any], *arguments: Any, repeats: int = 1) -> Measured:
    """The fastest of `repeats` calls, by the wall clock. The peak is this whole process's."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments)
        durations.append(time.perf_counter() - start)
    peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Measured(min(durations), peak_kb / 1024**2, result)


def isolated(work: Callable[..., Any], *arguments: Any) -> Measured:
    """One call in a new process, so that the peak memory is its own."""
    # A spawned child would inherit this process's peak; a fork server's child does not.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(timed, work, *arguments).result()
