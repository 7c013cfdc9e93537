"""Reading the arm and the outcome as users store them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, suggestion
from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.categories import label_codes
from liftline.text import spelling, truth

MAX_ARMS = 50


def as_column(values: Any, what: str, rows: int | None = None) -> pd.Series:
    """One value a row, with no gaps."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    elif isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = values[:, 0]
    if np.ndim(values) != 1:
        raise LiftlineError(f"The {what} must be one column, with a value for each row.")
    column = pd.Series(values, copy=False)
    if rows is not None and len(column) != rows:
        raise LiftlineError(f"The {what} has {len(column):,} rows, where {rows:,} are expected.")
    if gaps := int(column.isna().sum()):
        raise LiftlineError(
            f"The {what} is missing in {gaps:,} rows, first in row "
            f"{column.isna().argmax() + 1:,}. Fill those rows or remove them."
        )
    return column


def as_numbers(values: Any, what: str, rows: int | None = None) -> Floats:
    column = as_column(values, what, rows)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (finite := np.isfinite(numbers)).all():
        row = int(finite.argmin())
        found = column.iloc[[row]].tolist()[0]
        raise LiftlineError(
            f"The {what} must be a finite number, but row {row + 1:,} is {found!r}."
        )
    return numbers


def encode_outcome(outcome: Any, rows: int | None = None, positive: Any = None) -> Floats:
    """Numbers as they are, yes/no and true/false as 1/0, and other words by `positive`."""
    column = as_column(outcome, "outcome", rows)
    if positive is None and pd.api.types.is_numeric_dtype(column):
        return as_numbers(column, "outcome")
    codes, labels = pd.factorize(column)
    words = [spelling(label) for label in labels]
    if positive is not None:
        if spelling(positive) not in words:
            raise LiftlineError(f"No outcome is {positive!r}. {suggestion(positive, labels)}")
        return np.array([word == spelling(positive) for word in words], float)[codes]
    meanings = [word if (said := truth(word)) is None else int(said) for word in words]
    numbers = pd.to_numeric(pd.Series(meanings), errors="coerce")
    if numbers.isna().all() and len(set(words)) == 2:
        raise LiftlineError(
            f"The outcome is {labels[0]!r} or {labels[-1]!r}: which is positive? In a campaign, "
            f"write `positive: {labels[0]}`; in a command, add --positive; in Python, pass "
            f"`y == {labels[0]!r}`."
        )
    return as_numbers(column if numbers.isna().any() else numbers.to_numpy()[codes], "outcome")


def encode_arms(treatment: Any, control: Any, rows: int) -> tuple[Ints, tuple[Any, ...]]:
    """Each row's arm as a code, and the labels: control first, then offers in natural order."""
    codes, found = label_codes(as_column(treatment, "treatment", rows))
    if len(found) > MAX_ARMS:
        raise LiftlineError(
            f"The treatment has {len(found):,} values and the limit is {MAX_ARMS} arms. For an "
            "amount, use LinearDML, RLearner or CausalForest with continuous=True."
        )
    labels = [label.item() if isinstance(label, np.generic) else label for label in found]
    arms = {spelling(label): label for label in labels}
    if len(arms) == 1:
        empty = "an offer" if control is None or spelling(control) in arms else repr(control)
        raise LiftlineError(
            f"Every row is in the arm {labels[0]!r} and none has {empty}: nothing to compare."
        )
    first = _control(arms, control)
    order = [first, *sorted(arms.keys() - {first}, key=_natural_order)]
    recode = np.array([order.index(spelling(label)) for label in labels])
    return recode[codes], tuple(arms[key] for key in order)


def _control(arms: dict[str, Any], control: Any) -> str:
    if control is None:
        if arms.keys() in ({"0", "1"}, {"false", "true"}):
            return min(arms)
        raise LiftlineError(f"Say which arm is the `control`: one of {list(arms.values())}.")
    if spelling(control) in arms:
        return spelling(control)
    for key, label in arms.items():
        if label == control:  # 0 names the arm False
            return key
    raise LiftlineError(
        f"The control arm {control!r} has no rows. {suggestion(control, arms.values())}"
    )


def _natural_order(text: str) -> list[tuple[float, str]]:
    """Sorts coupon_5 before coupon_10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [(float(part) if place % 2 else 0.0, part) for place, part in enumerate(parts)]
