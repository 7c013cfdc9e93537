"""What every estimator returns, and the columns that it reads."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, LiftlineWarning, suggestion
from liftline.inference import Estimate, Sample
from liftline.inference.balance import refuse_predictable_arms
from liftline.inference.labels import encode_outcome
from liftline.names import Names, as_names
from liftline.text import means_randomized

KNOWN_OUTCOMES = ", where the outcome is known"
# Marks a field that is machinery, and no part of the answer.
INTERNAL = {"internal": True}
_SUSPICIOUS_GAPS = 0.2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Finding:
    """Each offer's effect on `outcome`, averaged over `population`. `notes` are also warned of."""

    effects: dict[Any, Estimate]
    method: str
    outcome: str
    population: str
    adjusted_for: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def effect(self) -> Estimate:
        """The effect, where there is one offer."""
        if len(self.effects) > 1:
            raise LiftlineError(f"Read `effects`, which has one for each of {list(self.effects)}.")
        return next(iter(self.effects.values()))

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain lists, dicts and numbers."""
        shown = [each.name for each in fields(self) if each.metadata != INTERNAL]
        return {name: plain(getattr(self, name)) for name in shown}

    def announced(self, gaps: int = 0) -> Self:
        """This finding, once its notes are warned of. `gaps` rows had no outcome."""
        finding = self
        if gaps:
            note = (
                f"{self.outcome!r} is missing in {gaps:,} rows, which are left out. The effect is "
                "biased if the treatment changed whose outcome is known."
            )
            population = self.population + KNOWN_OUTCOMES
            finding = replace(self, population=population, notes=(note, *self.notes))
        for note in finding.notes:
            warnings.warn(note, LiftlineWarning, stacklevel=3)
        return finding

    def __repr__(self) -> str:
        lines = [f"  {offer}: {effect}" for offer, effect in self.effects.items()]
        return "\n".join(
            [f"Effect on {self.outcome}, by {self.method}, for {self.population}:", *lines]
        )


def plain(value: Any) -> Any:
    if isinstance(value, Estimate):
        return value.to_dict() | {"std_error": value.std_error, "p_value": value.p_value}
    if isinstance(value, pd.DataFrame):
        return value.reset_index(drop=not any(value.index.names)).to_dict("records")
    if isinstance(value, dict | pd.Series):
        return {str(key): plain(each) for key, each in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def check_roles(table: pd.DataFrame, **roles: Names | None) -> None:
    """Every named column is in the table, has values, and plays one role."""
    if not isinstance(table, pd.DataFrame):
        raise LiftlineError(f"The table must be a pandas DataFrame; got {type(table).__name__}.")
    if not len(table):
        raise LiftlineError("The table has no rows.")
    taken: dict[str, str] = {}
    for role, names in roles.items():
        for name in as_names(names):
            if name not in table.columns:
                raise LiftlineError(f"No column is named {name!r}. {suggestion(name, table)}")
            if table[name].ndim > 1:
                raise LiftlineError(f"Two columns are named {name!r}. Rename or drop one.")
            if table[name].isna().all():
                raise LiftlineError(f"The column {name!r} is empty. Fill it, or leave it out.")
            if taken.setdefault(name, role) != role:
                raise LiftlineError(
                    f"The column {name!r} is given as `{taken[name]}` and as `{role}`. Drop one."
                )


def column(table: pd.DataFrame, name: str | None) -> pd.Series | None:
    if name is None:
        return None
    check_roles(table, column=name)
    return table[name]


def with_outcomes(table: pd.DataFrame, outcome: str) -> tuple[pd.DataFrame, int]:
    """The rows whose outcome is known, and how many others there were."""
    known = table[outcome].notna()
    if known.all():
        return table, 0
    if known.mean() < 1 - _SUSPICIOUS_GAPS and (encode_outcome(table[outcome][known]) > 0).all():
        raise LiftlineError(
            f"{outcome!r} is missing in {1 - known.mean():.0%} of rows and is never zero. If an "
            "empty cell means zero, fill it in; otherwise remove those rows."
        )
    return table[known], int((~known).sum())


def sample_of(
    table: pd.DataFrame,
    treatment: Any,
    outcome: str,
    adjust: Names | None,
    weight: str | None,
    cluster: str | None,
    *,
    propensity: Any = None,
    **options: Any,
) -> Sample:
    """`treatment` holds values. `propensity` is a column's name, or what `Sample.of` takes."""
    randomized = means_randomized(propensity)
    if isinstance(propensity, str) and not randomized:
        propensity = column(table, propensity)
    sample = Sample.of(
        table[as_names(adjust)],
        table[outcome],
        treatment,
        propensity=propensity,
        sample_weight=column(table, weight),
        groups=column(table, cluster),
        **options,
    )
    if randomized:
        refuse_predictable_arms(sample, 0)
    return sample
