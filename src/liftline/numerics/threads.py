"""Running compiled work on several cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib

Task = TypeVar("Task")
Result = TypeVar("Result")

_cores = cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """-1 is all cores, and -2 all but one. None is OMP_NUM_THREADS if set, or all cores."""
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    n_jobs = n_jobs or (int(allowed) if allowed.isdecimal() else -1)
    return n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)


def in_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> list[Result]:
    """The results in the tasks' order. No thread outlives the call, so forking stays safe."""
    if len(tasks) <= 1 or thread_count(n_jobs) == 1:
        return [work(task) for task in tasks]
    with ThreadPoolExecutor(thread_count(n_jobs)) as pool:
        return list(pool.map(work, tasks))
