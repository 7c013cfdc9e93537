"""A campaign's versions in the model registry, and its `champion` and `challenger` aliases."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from liftline.errors import LiftlineError
from liftline.mlflow_config import flavor
from liftline.mlflow_config.connection import connect
from liftline.mlflow_config.profile import STATE_FOLDER, Tracking
from liftline.mlflow_config.tracking import Record, open_run
from liftline.targeting.policy import Pricing

if TYPE_CHECKING:
    from liftline.mlflow_config.deployment import Deployment

CHAMPION, CHALLENGER = "champion", "challenger"
_REASON, _REPLACED = "liftline.reason", "liftline.replaced"
_FOLDER = "model"


@dataclass(frozen=True)
class Registry:
    tracking: Tracking
    project: Path
    name: str

    def uri(self, version: int) -> str:
        return f"models:/{self.name}/{version}"

    def register(self, record: Record, deployment: Deployment, pricing: Pricing | None) -> int:
        """Log a training run and make its model the next version. No alias moves."""
        with (
            open_run(self.tracking, self.project, self.name, record) as (client, run_id),
            TemporaryDirectory() as scratch,
        ):
            flavor.save(deployment, pricing, Path(scratch, _FOLDER))
            client.log_artifacts(run_id, str(Path(scratch, _FOLDER)), _FOLDER)
            with _unless("RESOURCE_ALREADY_EXISTS"):
                client.create_registered_model(self.name)
            source = f"{client.get_run(run_id).info.artifact_uri}/{_FOLDER}"
            return int(client.create_model_version(self.name, source, run_id).version)

    def holder(self, alias: str) -> int | None:
        with connect(self.tracking, self.project) as client, _unless("RESOURCE_DOES_NOT_EXIST"):
            version = client.get_registered_model(self.name).aliases.get(alias)
            return None if version is None else int(version)
        return None

    def champion(self) -> int:
        if (version := self.holder(CHAMPION)) is None:
            raise LiftlineError(
                f"{self.name!r} has no champion yet. Run `liftline train`, or `liftline promote` "
                "a version."
            )
        return version

    def load(self, version: int) -> Deployment:
        from liftline.mlflow_config.deployment import Deployment  # which loads every learner

        with self._download(version, flavor.MODEL_FILE) as file:
            return Deployment.load(file)

    def pricing(self, version: int) -> Pricing | None:
        with connect(self.tracking, self.project) as client:
            files = client.list_artifacts(self._run_id(client, version), _FOLDER)
        if not any(file.path.endswith(flavor.PRICING_FILE) for file in files):
            return None
        with self._download(version, flavor.PRICING_FILE) as file:
            return Pricing.model_validate_json(file.read_bytes())

    def set_pricing(self, version: int, pricing: Pricing) -> None:
        """Prices live beside the model, so that any MLflow client that loads it gets the latest."""
        with connect(self.tracking, self.project) as client:
            name = f"{_FOLDER}/{flavor.PRICING_FILE}"
            client.log_text(self._run_id(client, version), pricing.model_dump_json(), name)

    def challenge(self, version: int, reason: str) -> None:
        with self._moving() as client:
            client.set_model_version_tag(self.name, str(version), _REASON, reason)
            client.set_registered_model_alias(self.name, CHALLENGER, str(version))

    def promote(self, version: int, reason: str) -> None:
        with self._moving() as client:
            self._run_id(client, version)
            if (champion := self.holder(CHAMPION)) not in (None, version):
                client.set_model_version_tag(self.name, str(version), _REPLACED, str(champion))
            self._crown(client, version, reason)

    def rollback(self) -> int:
        """Give the alias back to the version that the champion replaced."""
        with self._moving() as client:
            champion = self.champion()
            earlier = client.get_model_version(self.name, str(champion)).tags.get(_REPLACED)
            if earlier is None:
                raise LiftlineError(f"Version {champion} replaced no champion to go back to.")
            self._crown(client, int(earlier), f"Rolled back by hand from version {champion}.")
            return int(earlier)

    def _crown(self, client: MlflowClient, version: int, reason: str) -> None:
        client.set_model_version_tag(self.name, str(version), _REASON, reason)
        client.set_registered_model_alias(self.name, CHAMPION, str(version))
        if self.holder(CHALLENGER) == version:
            client.delete_registered_model_alias(self.name, CHALLENGER)

    def _run_id(self, client: MlflowClient, version: int) -> str:
        with _unless("RESOURCE_DOES_NOT_EXIST"):
            return str(client.get_model_version(self.name, str(version)).run_id)
        raise LiftlineError(f"{self.name!r} has no version {version}.")

    @contextmanager
    def _moving(self) -> Iterator[MlflowClient]:
        lock = FileLock(self.project / STATE_FOLDER / "aliases.lock")
        with lock, connect(self.tracking, self.project) as client:
            yield client

    @contextmanager
    def _download(self, version: int, name: str) -> Iterator[Path]:
        with connect(self.tracking, self.project) as client, TemporaryDirectory() as scratch:
            run_id = self._run_id(client, version)
            yield Path(client.download_artifacts(run_id, f"{_FOLDER}/{name}", scratch))


@contextmanager
def _unless(error_code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise
