"""A client for one project's MLflow, with no global state."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy.exc import SQLAlchemyError

from liftline.data import atomic_path
from liftline.data.credentials import without_passwords
from liftline.data.place import SQLITE
from liftline.errors import ServiceError
from liftline.mlflow_config.profile import STATE_FOLDER, Tracking

# It prints a traceback for each database error that it then raises.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


@contextmanager
def connect(tracking: Tracking, project: Path) -> Iterator[MlflowClient]:
    """Whatever goes wrong with MLflow inside the block becomes a `ServiceError`."""
    uri = tracking.tracking_uri(project)
    try:
        # The first connection creates the database, which two processes cannot do at once.
        with FileLock(project / STATE_FOLDER / "mlflow.lock"):
            for store in {uri, tracking.registry_uri or uri}:
                _create_whole(store, project)
            client = MlflowClient(uri, tracking.registry_uri or uri)
        yield client
    except (MlflowException, SQLAlchemyError, OSError) as error:
        cause = str(error).partition("\n")[0][:400].rstrip(".")
        raise ServiceError(
            without_passwords(
                f"MLflow at {uri} failed: {cause}. Check that it is running, has room "
                "and can be reached, then run again."
            )
        ) from None


def _create_whole(uri: str, project: Path) -> None:
    """MLflow builds a SQLite database in many steps, and cannot go on with a half-built one."""
    if uri.startswith(SQLITE) and not (file := Path(uri.removeprefix(SQLITE))).exists():
        with atomic_path(file) as draft:
            SqlAlchemyStore(SQLITE + draft.as_posix(), _artifacts(project)).engine.dispose()


def _artifacts(project: Path) -> str:
    return (project / STATE_FOLDER / "artifacts").resolve().as_uri()


def experiment_id(client: MlflowClient, tracking: Tracking, project: Path, name: str) -> str:
    name = tracking.experiment or name
    with FileLock(project / STATE_FOLDER / "mlflow.lock"):
        if found := client.get_experiment_by_name(name):
            return str(found.experiment_id)
        served = client.tracking_uri.startswith(("http", "databricks"))
        local = None if served else _artifacts(project)
        return str(client.create_experiment(name, tracking.artifacts or local))
