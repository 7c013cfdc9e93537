"""How one node follows from its parents and from noise of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, suggestion
from liftline.graphs.columns import numbers
from liftline.names import Names, as_names

Noise = float | Callable[[np.random.Generator, int], np.ndarray]


class Additive:
    """`mean(*parents) + noise`. The noise is a normal's spread, or a function (random, rows)."""

    def __init__(self, parents: Names, mean: Callable[..., Any], noise: Noise = 1.0) -> None:
        self.parents, self.mean, self.noise = tuple(as_names(parents)), mean, noise

    def draw(self, random: np.random.Generator, rows: int) -> np.ndarray:
        return (
            self.noise(random, rows) if callable(self.noise) else random.normal(0, self.noise, rows)
        )

    def value(self, parents: list[np.ndarray], noise: np.ndarray) -> np.ndarray:
        return np.asarray(self.mean(*parents) + noise)

    def abduct(
        self, parents: list[np.ndarray], seen: pd.Series, random: np.random.Generator
    ) -> np.ndarray:
        return np.asarray(numbers(seen) - self.mean(*parents))


class Linear(Additive):
    """`intercept + sum(slope * parent) + noise`."""

    def __init__(
        self, slopes: Mapping[str, float] | None = None, intercept: float = 0, noise: Noise = 1.0
    ) -> None:
        self.slopes, self.intercept = dict(slopes or {}), intercept
        super().__init__(self.slopes, self._line, noise)

    def _line(self, *parents: np.ndarray) -> Any:
        return self.intercept + sum(map(np.multiply, self.slopes.values(), parents))


class Choice:
    """One of `levels`. `chances(*parents)` has a column for each, or is the second's of two.

    Each level has an exponential clock that runs at its chance, and the first to ring wins. So in
    a counterfactual, a unit changes level only for one whose odds against its own have risen.
    """

    def __init__(
        self, parents: Names, chances: Callable[..., Any], levels: Sequence[Any] = (0, 1)
    ) -> None:
        self.parents, self.chances, self.levels = (
            tuple(as_names(parents)),
            chances,
            pd.Index(levels),
        )

    def draw(self, random: np.random.Generator, rows: int) -> np.ndarray:
        return random.exponential(size=(rows, len(self.levels)))

    def value(self, parents: list[np.ndarray], noise: np.ndarray) -> np.ndarray:
        return self.levels.to_numpy()[(noise / self.rates(parents)).argmin(axis=1)]

    def abduct(
        self, parents: list[np.ndarray], seen: pd.Series, random: np.random.Generator
    ) -> np.ndarray:
        noise = self.draw(random, len(seen))
        noise[np.arange(len(seen)), codes(seen.to_numpy(), self.levels, str(seen.name))] = 0
        return noise + self.rates(parents) * random.exponential(size=(len(seen), 1))

    def rates(self, parents: list[np.ndarray]) -> np.ndarray:
        chances = np.asarray(self.chances(*parents), float)
        if len(self.levels) == 2 and chances.ndim < 2 and (parents or not chances.ndim):
            chances = np.stack([1 - chances, chances], axis=-1)
        if not ((chances >= 0).all() and np.allclose(chances.sum(axis=-1), 1)):
            raise LiftlineError(
                f"The chances of {list(self.levels)} must lie between 0 and 1 and add up to 1."
            )
        return chances.clip(1e-12)


def codes(values: np.ndarray, levels: pd.Index, name: str) -> np.ndarray:
    found = np.full(len(values), -1)
    for code, level in enumerate(levels):
        found[values == level] = code
    if (found < 0).any():
        stranger = values[found < 0].tolist()[0]
        raise LiftlineError(f"{name!r} is never {stranger!r}. {suggestion(stranger, levels)}")
    return found


Mechanism = Additive | Choice
