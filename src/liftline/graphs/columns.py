"""A frame's columns as the nodes of a graph."""

from collections.abc import Iterable

import pandas as pd

from liftline.errors import LiftlineError
from liftline.graphs.names import find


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
    return chosen.set_axis(nodes, axis="columns")


def refuse_gaps(frame: pd.DataFrame) -> None:
    gaps = frame.isna().sum()
    if gaps.any():
        raise LiftlineError(
            f"{gaps.idxmax()!r} is empty in {gaps.max():,} of {len(frame):,} rows. Dropping rows "
            "can bias the answer, so drop or fill them yourself if that is safe here."
        )
