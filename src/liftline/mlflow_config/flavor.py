"""A deployment as an MLflow pyfunc model."""

from __future__ import annotations

import logging
import warnings
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

import liftline
from liftline.errors import LiftlineError
from liftline.inference import stored
from liftline.targeting.policy import Pricing

if TYPE_CHECKING:
    from liftline.mlflow_config.deployment import Deployment

# It warns at every save where an environment has no pip, as uv's have not.
logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)

MODEL_FILE = "data/deployment.liftline"
PRICING_FILE = "pricing.json"
_SCORING_NEEDS = [
    "cloudpickle",
    "duckdb",
    "lightgbm",
    "mlflow",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "scikit-learn",
    "scipy",
]


def save(deployment: Deployment, pricing: Pricing | None, folder: Path) -> None:
    """The model carries Liftline's code, and has no signature: one would refuse whole numbers for
    a decimal column and categories for text, which the model reads well."""
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data = Path(scratch, Path(MODEL_FILE).name)
        stored.save(deployment, data)
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=str(data),
            code_paths=[str(Path(liftline.__file__).parent)],
            pip_requirements=[f"{name}=={metadata.version(name)}" for name in _SCORING_NEEDS],
            metadata={"liftline_format": stored.FORMAT_VERSION},
        )
    if pricing is not None:
        (folder / PRICING_FILE).write_text(pricing.model_dump_json(), "utf-8")


class _Scorer:
    def __init__(self, deployment: Deployment, pricing: Pricing | None) -> None:
        self.deployment, self.pricing = deployment, pricing

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        try:
            return self.deployment.answer(as_table(model_input), self.pricing)
        except LiftlineError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(path: str) -> _Scorer:
    """MLflow's entry point."""
    from liftline.mlflow_config.deployment import Deployment  # moving an alias needs no learners

    file = Path(path).parent.parent / PRICING_FILE
    pricing = Pricing.model_validate_json(file.read_bytes()) if file.exists() else None
    return _Scorer(Deployment.load(path), pricing)


def as_table(given: Any) -> pd.DataFrame:
    """A frame from a list of records, one record, or a mapping of columns."""
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, dict) and not any(np.ndim(cell) for cell in given.values()):
        given = [{name: np.asarray(cell).item() for name, cell in given.items()}]
    table = pd.DataFrame(given)
    for place, record in enumerate(given if isinstance(given, list) else (), 1):
        # A field that is left out is more likely a mistake than a gap, which is written null.
        if isinstance(record, dict) and len(record) < table.shape[1]:
            missing = ", ".join(str(name) for name in table if name not in record)
            raise LiftlineError(f"Record {place} lacks {missing}. Write null for a gap.")
    return table
