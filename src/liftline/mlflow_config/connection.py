"""A client for one project's MLflow, with no global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from liftline.errors import ServiceError
from liftline.mlflow_config.profile import STATE_FOLDER, Tracking, without_passwords


@contextmanager
def connect(tracking: Tracking, project: Path) -> Iterator[MlflowClient]:
    """Whatever goes wrong with MLflow inside the block becomes a `ServiceError`."""
    uri = tracking.tracking_uri(project)
    try:
        # The first connection creates the database, which two processes cannot do at once.
        with FileLock(project / STATE_FOLDER / "mlflow.lock"):
            client = MlflowClient(uri, tracking.registry_uri or uri)
        yield client
    except (MlflowException, OSError) as error:
        raise ServiceError(
            without_passwords(
                f"MLflow at {uri} failed: {str(error)[:400]} Check that it is running, has room "
                "and can be reached, then run again."
            )
        ) from None


def experiment_id(client: MlflowClient, tracking: Tracking, project: Path, name: str) -> str:
    name = tracking.experiment or name
    with FileLock(project / STATE_FOLDER / "mlflow.lock"):
        if found := client.get_experiment_by_name(name):
            return str(found.experiment_id)
        served = client.tracking_uri.startswith(("http", "databricks"))
        local = None if served else (project / STATE_FOLDER / "artifacts").resolve().as_uri()
        return str(client.create_experiment(name, tracking.artifacts or local))
