"""Validated, encoded rows of an experiment, and their splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.inference.encoding import Features
from liftline.inference.estimate import Units
from liftline.inference.labels import as_column, as_numbers, encode_arms, encode_outcome
from liftline.inference.leaks import refuse_copies
from liftline.numerics.arrays import Floats, Ints, Mask, Rows
from liftline.numerics.categories import label_codes
from liftline.text import means_randomized, spelling

MIN_ARM_ROWS = 2


@dataclass(frozen=True, eq=False)
class Sample:
    """`n` rows in `K` arms. `arm` holds positions in `arms`, whose first label is the control.

    `propensity` is (n, K) where it is known and None where it has to be estimated. A continuous
    treatment is held in `dose`, with every `arm` 0 and the treatment's name as the one offer.
    """

    features: Features
    arm: Ints
    arms: tuple[Any, ...]
    outcome: Floats
    units: Units
    propensity: Floats | None = None
    dose: Floats | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        treatment: Any,
        *,
        control: Any = None,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        continuous: bool = False,
    ) -> Sample:
        """Check and encode what a user passes. `X` may be None. Rows are matched by position."""
        refuse_shuffled(X, y, treatment, propensity, sample_weight, groups)
        outcome = encode_outcome(y)
        if not (rows := len(outcome)):
            raise LiftlineError("The table has no rows.")
        features = Features.learn(np.empty((rows, 0)) if X is None else X)
        if len(features) != rows:
            raise LiftlineError(f"The features have {len(features):,} rows; the outcome, {rows:,}.")
        units = _units(sample_weight, groups, rows)
        if continuous:
            dose = as_numbers(treatment, "treatment", rows)
            name = getattr(treatment, "name", None) or "dose"
            sample = cls(features, np.zeros(rows, np.intp), (None, name), outcome, units, dose=dose)
        else:
            arm, arms = encode_arms(treatment, control, rows)
            sample = cls(features, arm, arms, outcome, units)
        sample.check()
        refuse_copies(features, outcome, "outcome", thresholds=True)
        treated = sample.arm.astype(float) if sample.dose is None else sample.dose
        refuse_copies(features, treated, "treatment", thresholds=False)
        return replace(sample, propensity=_known_propensity(propensity, sample))

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def offers(self) -> tuple[Any, ...]:
        return self.arms[1:]

    @cached_property
    def binary(self) -> bool:
        return bool(((self.outcome == 0) | (self.outcome == 1)).all())

    @cached_property
    def arm_shares(self) -> Floats:
        return np.asarray(np.bincount(self.arm, self.units.shares, len(self.arms)), float)

    @property
    def indicators(self) -> Mask:
        """(n, K): whether each row is in each arm."""
        return self.arm[:, None] == np.arange(len(self.arms))

    def check(self) -> None:
        """Refuse rows from which no effect can be learned."""
        if self.dose is None:
            counts = np.bincount(self.arm[self.units.weights > 0], minlength=len(self.arms))
            if counts.min() < MIN_ARM_ROWS:
                raise LiftlineError(
                    f"The arm {self.arms[counts.argmin()]!r} has {counts.min()} usable rows, too "
                    "few to compare. Remove that arm, or mend its label if it is misspelt."
                )
        elif np.ptp(self.dose) == 0:
            raise LiftlineError(f"The treatment is {self.dose[0]:g} in every row.")
        if np.ptp(self.outcome) == 0:
            raise LiftlineError(
                f"The outcome is {self.outcome[0]:g} in every row, so there is no effect to find. "
                "Check its column or its window."
            )

    def take(self, rows: Rows) -> Sample:
        return Sample(
            self.features.take(rows),
            self.arm[rows],
            self.arms,
            self.outcome[rows],
            self.units.take(rows),
            None if self.propensity is None else self.propensity[rows],
            None if self.dose is None else self.dose[rows],
        )

    def folds(self, count: int, seed: int) -> Ints:
        """A fold for each row, with the arms spread evenly and clusters kept whole."""
        return self.units.folds(count, seed, self.arm)

    def split(self, shares: Sequence[float], seed: int) -> list[Ints]:
        """Disjoint sets of row numbers of about these shares, with clusters kept whole."""
        slices = 100
        # Stepping by a number prime to 100 mixes the parts, so that small arms reach each one.
        position = (self.folds(slices, seed) * 61 % slices + 0.5) / slices
        part = np.searchsorted(np.cumsum(shares) / np.sum(shares), position)
        return [np.flatnonzero(part == index) for index in range(len(shares))]


def refuse_shuffled(*inputs: Any) -> None:
    """Rows match by position, so the same index in another order is a mistake."""
    indexes = [item.index for item in inputs if isinstance(item, pd.Series | pd.DataFrame)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and index.sort_values().equals(indexes[0].sort_values()):
            raise LiftlineError(
                "The inputs have the same index in different orders. Put their rows in one "
                "order, or pass arrays if they already match by position."
            )


def _units(sample_weight: Any, groups: Any, rows: int) -> Units:
    weights: Floats = np.ones(rows)
    if sample_weight is not None:
        weights = as_numbers(sample_weight, "weight", rows)
        if weights.min() < 0 or weights.max() == 0:
            raise LiftlineError("Weights must not be negative, and some must be above zero.")
    if groups is None:
        return Units(weights / weights.mean())
    clusters, labels = label_codes(as_column(groups, "group", rows))
    if len(labels) < 2:
        raise LiftlineError("Every row is in one group, so nothing can be held out or compared.")
    return Units(weights / weights.mean(), clusters)


def _known_propensity(given: Any, sample: Sample) -> Floats | None:
    shape = (len(sample), len(sample.arms))
    if given is None:
        return None
    if isinstance(given, str):
        if not means_randomized(given):
            raise LiftlineError(f"`propensity` is 'randomized' or probabilities; got {given!r}.")
        return np.broadcast_to(sample.arm_shares, shape)
    if sample.dose is not None:
        raise LiftlineError("A continuous treatment takes `propensity='randomized'` or none.")
    if isinstance(given, pd.Series) and len(given) == shape[1]:
        given = given.to_dict()
    if isinstance(given, Mapping | pd.DataFrame):
        given = _by_label(given, sample.arms)
    chances = np.asarray(given, float)
    if shape[1] == 2 and chances.shape in ((), shape[:1], (shape[0], 1)):
        chances = np.column_stack([1 - chances, chances])
    if chances.shape not in (shape, shape[1:], (1, shape[1])):
        raise LiftlineError(
            f"`propensity` has shape {chances.shape}. Give a probability for each of the arms "
            f"{list(sample.arms)}, once or for every row."
        )
    if not ((chances >= 0).all() and np.allclose(chances.sum(axis=-1), 1, atol=0.011)):
        raise LiftlineError("Propensities must lie between 0 and 1 and sum to 1 over the arms.")
    chances = np.broadcast_to(chances, shape)
    _refuse_contradicted(chances, sample)
    return chances


def _by_label(given: Any, arms: tuple[Any, ...]) -> Floats:
    """Probabilities keyed by arm. The control's may be left out."""
    columns = {spelling(label): np.asarray(given[label], float) for label in given}
    if missing := [offer for offer in arms[1:] if spelling(offer) not in columns]:
        raise LiftlineError(f"`propensity` gives no probability for the arms {missing}.")
    offers = [columns[spelling(offer)] for offer in arms[1:]]
    control = columns.get(spelling(arms[0]), np.maximum(1 - sum(offers), 0))
    return np.column_stack(np.broadcast_arrays(control, *offers))


def _refuse_contradicted(chances: Floats, sample: Sample) -> None:
    """Probabilities given for the wrong arms would bias everything, and show in the counts."""
    for code, label in enumerate(sample.arms):
        excess = sample.units.mean((sample.arm == code) - chances[:, code])
        share = sample.arm_shares[code]
        if excess.p_value < 1e-9 and abs(excess.value) > 0.2 * min(share, 1 - share):
            raise LiftlineError(
                f"The propensities give the arm {label!r} {share - excess.value:.1%} of the rows, "
                f"but it has {share:.1%}. Check which arm each probability belongs to; a single "
                "column is the chance of the offer."
            )
