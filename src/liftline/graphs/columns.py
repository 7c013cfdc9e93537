"""A frame's columns as the nodes of a graph."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.names import find
from liftline.numerics.categories import label_codes


def select(frame: pd.DataFrame, nodes: Iterable[str]) -> pd.DataFrame:
    """The columns that `nodes` mean, named as the nodes are."""
    frame = pd.DataFrame(frame).rename(columns=str)
    nodes = list(nodes)
    known = set(frame.columns)
    names = [node if node in known else find(node, frame.columns, "column") for node in nodes]
    chosen = frame[names]
    if repeated := list(chosen.columns[chosen.columns.duplicated()]):
        raise LiftlineError(f"The column {repeated[0]!r} appears twice. Rename or drop one.")
    if not len(chosen):
        raise LiftlineError("The table has no rows.")
    chosen = chosen.set_axis(nodes, axis="columns")
    for node in chosen.columns[[kind.kind == "O" for kind in chosen.dtypes]]:
        codes, labels = label_codes(chosen[node])
        chosen[node] = labels.array.take(codes, allow_fill=True)
    return chosen


def refuse_gaps(frame: pd.DataFrame) -> None:
    gaps = frame.isna().sum()
    if gaps.any():
        raise LiftlineError(
            f"{gaps.idxmax()!r} is empty in {gaps.max():,} of {len(frame):,} rows. Dropping rows "
            "can bias the answer, so drop or fill them yourself if that is safe here."
        )


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iufmM"


def numbers(column: pd.Series) -> np.ndarray:
    """Floats, with NaN for gaps. Dates count in days."""
    if column.dtype.kind in "mM":
        column = (column - column.min()) / pd.Timedelta(days=1)
    try:
        values = column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise LiftlineError(f"{column.name!r} must hold numbers: {error}.") from None
    if np.isinf(values).any():
        raise LiftlineError(f"{column.name!r} holds an infinite value. Cap it or leave it empty.")
    return values
