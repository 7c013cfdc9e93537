"""Where runs and models are kept."""

import os
from pathlib import Path

from pydantic import Field, ValidationInfo, field_validator

from liftline.data import Spec
from liftline.data.place import SQLITE, sqlite_url
from liftline.data.spec import resolve_path

STATE_FOLDER = ".liftline"


class Tracking(Spec):
    uri: str | None = Field(
        None, description="By default MLFLOW_TRACKING_URI, or else SQLite in the project."
    )
    registry_uri: str | None = Field(None, description="By default, the tracking URI.")
    experiment: str | None = Field(None, description="By default, the campaign's name.")
    artifacts: str | None = Field(
        None, description="Where a new experiment keeps files. By default the server decides."
    )

    @field_validator("uri", "registry_uri")
    @classmethod
    def _from_the_naming_file(cls, uri: str | None, info: ValidationInfo) -> str | None:
        if uri and uri.startswith(SQLITE):
            return sqlite_url(resolve_path(Path(uri.removeprefix(SQLITE)), info))
        return uri

    def tracking_uri(self, project: Path) -> str:
        given = self.uri or os.environ.get("MLFLOW_TRACKING_URI")
        return given or sqlite_url(project / STATE_FOLDER / "mlflow.db")
