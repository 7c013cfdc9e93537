"""Running compiled work on several cores."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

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


def sharing_cores(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`in_threads` for work whose libraries have threads of their own, and gain less by those."""
    each, libraries = max(thread_count(None) // len(tasks), 1), _libraries(len(sys.modules))

    def confined(task: Task) -> Result:
        # OpenMP keeps a limit for each calling thread, and BLAS one for the process.
        with libraries.select(user_api="openmp").limit(limits=each):
            return work(task)

    with blas_threads(each):
        return in_threads(confined, tasks, None)


def blas_threads(count: int | None) -> AbstractContextManager[object]:
    """On narrow matrices, numpy's and scipy's threads only get in each other's way."""
    return _libraries(len(sys.modules)).select(user_api="blas").limit(limits=count)


@lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small fit, so it is redone only after an import."""
    return ThreadpoolController()
