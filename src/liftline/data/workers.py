"""Where work on tables runs: in this process, or as tasks on Spark's executors."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import ByteSize, Field, TypeAdapter, ValidationError, field_validator, model_validator

from liftline.data import spark
from liftline.data.credentials import refuse_credentials
from liftline.data.engine import Engine, open_engine
from liftline.data.spec import Spec
from liftline.data.writing import scratch_folder
from liftline.errors import LiftlineError

Item = TypeVar("Item")
Result = TypeVar("Result")

_PYTHON_BYTES = 500_000_000
# Buffers that DuckDB does not count need the rest.
_ENGINE_SHARE = 0.6
_LEAST_MEMORY = 1_000_000_000


class Workers(Spec):
    """Where features and scores are computed. A plain word stands for `name`."""

    name: Literal["local", "spark"] = Field("local", description="Spark needs the `spark` extra.")
    master: str | None = Field(
        None, description="Spark's master URL. By default the running session, or spark-submit's."
    )
    memory_limit: str = Field("4GB", description="Of this process or, on Spark, of each task.")

    @model_validator(mode="before")
    @classmethod
    def _from_plain_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @field_validator("memory_limit")
    @classmethod
    def _is_size(cls, limit: str) -> str:
        if _size(limit) < _LEAST_MEMORY:
            raise LiftlineError(f"`memory_limit` is {limit!r}. Give 1GB or more, such as 4GB.")
        return limit

    @model_validator(mode="after")
    def _master_is_for_spark(self) -> Self:
        if self.master and not self.on_spark:
            raise LiftlineError("`master` is a setting of Spark. Add `name: spark`.")
        if self.master and self.master.startswith("sc:"):
            raise LiftlineError("Spark Connect is not supported. Give the cluster's master URL.")
        refuse_credentials(self.master or "", "Put it in Spark's own configuration.")
        return self

    @property
    def on_spark(self) -> bool:
        return self.name == "spark"

    @property
    def memory(self) -> int:
        """The bytes that one task may fill with data."""
        return int((_size(self.memory_limit) - _PYTHON_BYTES) * _ENGINE_SHARE)

    def connect(self, folder: Path) -> None:
        """Start Spark if need be, and make sure that its executors can write to `folder`."""
        with scratch_folder(folder) as probe:
            if not all(self.map(partial(os.access, mode=os.W_OK), [probe] * self.slots())):
                raise LiftlineError(
                    f"Spark's executors cannot write to {folder}. Keep the project on a shared "
                    "file system that every machine mounts at that path."
                )

    def slots(self) -> int:
        """How many tasks run at once. This starts Spark, if it is used and not yet running."""
        return spark.slots(self.master) if self.on_spark else 1

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """A task may be tried again: it writes only to new paths, and returns those it wrote."""
        if self.on_spark:
            return spark.run(self.master, work, list(items))
        return [work(item) for item in items]

    def map_brief(self, work: Callable[[Item], Result], items: list[Item]) -> list[Result]:
        """`map` for work that takes less time than starting a task: a few tasks share the items."""
        size = max(1, -(-len(items) // self.slots()))
        runs = [items[at : at + size] for at in range(0, len(items), size)]
        return [each for run in self.map(lambda run: [*map(work, run)], runs) for each in run]

    def one(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return self.map(lambda given: work(*given), [arguments])[0]

    def open_engine(self, scratch: Path) -> AbstractContextManager[Engine]:
        """For a task. What it writes under `scratch` lasts; an executor spills to its own disk."""
        if self.on_spark:
            return open_engine(None, self.memory, scratch, spark.task_cores())
        return open_engine(scratch, self.memory, scratch)


LOCAL = Workers.model_construct()


def _size(text: str) -> int:
    try:
        return TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        return 0
