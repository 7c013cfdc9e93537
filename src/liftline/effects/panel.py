"""A long table of units and periods as a grid, with the period in which each unit began."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from liftline.effects.finding import check_roles
from liftline.errors import LiftlineError
from liftline.inference.labels import as_column, encode_arms, encode_outcome
from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.numerics.categories import label_codes

_MAX_CELLS_A_ROW = 20


@dataclass(frozen=True, eq=False)
class Panel:
    """`outcomes` is (units, periods), with NaN for gaps. `start` is each unit's first treated
    period, or the number of periods for never; `first_rows`, its earliest row in the table."""

    units: pd.Index
    periods: pd.Index
    outcomes: Floats
    start: Ints
    first_rows: Ints
    offer: Any

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        unit: str,
        time: str,
        outcome: str,
        treatment: str | None,
        start: str | None,
        control: Any,
    ) -> Panel:
        if (treatment is None) == (start is None):
            raise LiftlineError(
                "Name either `treatment`, a column that says whether each row was treated, or "
                "`start`, one that holds the period in which its unit began."
            )
        check_roles(table, unit=unit, time=time, outcome=outcome, treatment=treatment, start=start)
        row_unit, units = label_codes(as_column(table[unit], "unit"))
        row_period, periods = pd.factorize(_ordered(as_column(table[time], "time")), sort=True)
        _check_grid(row_unit, row_period, units, periods)
        outcomes, known = (
            np.full((len(units), len(periods)), np.nan),
            table[outcome].notna().to_numpy(),
        )
        outcomes[row_unit[known], row_period[known]] = encode_outcome(table[outcome][known])
        first_rows = pd.Series(row_period).groupby(row_unit).idxmin().to_numpy()
        if start is None:
            arm, arms = encode_arms(table[treatment], control, len(table))
            if len(arms) > 2:
                raise LiftlineError(
                    f"{treatment!r} has {len(arms)} values. Keep to one offer and the untreated "
                    "units. If it holds the period when each unit began, name it as `start`."
                )
            began, offer = np.full(len(units), len(periods)), arms[1]
            np.minimum.at(began, row_unit[arm > 0], row_period[arm > 0])
            odd, fault = (arm == 0) & (row_period > began[row_unit]), "stops being treated"
        else:
            row_start, offer = _start_periods(table[start], periods), "treated"
            began = row_start[first_rows]
            odd, fault = row_start != began[row_unit], f"has more than one {start!r}"
        if odd.any():
            raise LiftlineError(
                f"The unit {units[row_unit[odd.argmax()]]} {fault}. A treatment must start once "
                "and stay on: remove that unit, or its rows from then on."
            )
        if not ((began > 0) & (began < len(periods))).any():
            raise LiftlineError(
                "No unit starts the treatment after the first period, so there is no before and "
                "after. `treatment` marks the rows under treatment, not a treated unit's every row."
            )
        if not known.any() or np.nanmin(outcomes) == np.nanmax(outcomes):
            raise LiftlineError(f"{outcome!r} never varies, so there is no effect to find.")
        return cls(units.rename(unit), periods.rename(time), outcomes, began, first_rows, offer)

    @property
    def never(self) -> Mask:
        return self.start == len(self.periods)


def treated_units(count: int) -> str:
    whom = "the treated unit" if count == 1 else f"the {count:,} treated units"
    return f"{whom}, in the periods since the start"


def _ordered(values: pd.Series) -> pd.Series:
    """Numbers or dates. Words are refused, since they would sort in the wrong order."""
    if values.dtype.kind in "biufM" or isinstance(values.dtype, pd.PeriodDtype):
        return values
    values = values.astype(object)
    if (numbers := pd.to_numeric(values, errors="coerce")).count() == values.count():
        return numbers
    try:
        return pd.to_datetime(values, format="ISO8601")
    except (ValueError, TypeError):
        raise LiftlineError(
            f"{values.name!r} must hold numbers, or dates such as 2024-03-01, so that their order "
            f"is known; it starts with {values.dropna().iloc[0]!r}."
        ) from None


def _check_grid(row_unit: Ints, row_period: Ints, units: pd.Index, periods: pd.Index) -> None:
    if len(units) * len(periods) > _MAX_CELLS_A_ROW * len(row_unit):
        raise LiftlineError(
            f"Each unit is seen in few of the {len(periods):,} periods. Add the rows up to units "
            "and periods that recur, such as cities and weeks."
        )
    counts = np.bincount(row_unit * len(periods) + row_period)
    if counts.max(initial=0) > 1:
        unit, period = divmod(int(counts.argmax()), len(periods))
        raise LiftlineError(
            f"The unit {units[unit]} has {counts.max():,} rows in the period {periods[period]}. "
            "Add them up or average them, to one row for each unit and period."
        )


def _start_periods(values: pd.Series, periods: pd.Index) -> Ints:
    """A gap, or a zero, means never."""
    values = _ordered(values)
    never = values.isna().to_numpy()
    if values.dtype.kind in "biuf" and periods.dtype.kind in "iuf":
        zero = (values == 0).fillna(False).to_numpy(bool)
        if zero.any() and not never.any() and periods[0] <= 0:
            raise LiftlineError(
                f"A {values.name!r} of 0 could mean never, or the period 0. Leave it empty for "
                "units that were never treated."
            )
        never = never | (zero & (periods[0] > 0))
    began = np.full(len(values), len(periods))
    try:
        if (values.dtype.kind == "M") != (periods.dtype.kind == "M"):
            raise TypeError
        began[~never] = periods.searchsorted(values[~never])
    except (TypeError, ValueError):
        raise LiftlineError(f"Write {values.name!r} in the same form as the periods.") from None
    return began
