"""Fitted functions of the features, which is all that a model keeps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from liftline.inference.encoding import Features
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats


class Predictor(Protocol):
    def predict(self, features: Features) -> Floats:
        """One value, or one row of values, for each row."""


@stored("constant")
@dataclass(frozen=True, eq=False)
class Constant:
    value: float | Floats

    def predict(self, features: Features) -> Floats:
        return np.full((len(features), *np.shape(self.value)), self.value)


@stored("columns")
@dataclass(frozen=True, eq=False)
class Columns:
    """Several predictors side by side."""

    parts: tuple[Predictor, ...]

    def predict(self, features: Features) -> Floats:
        return np.column_stack([part.predict(features) for part in self.parts])


@stored("sum")
@dataclass(frozen=True, eq=False)
class Sum:
    """A weighted sum of predictors of one shape."""

    parts: tuple[Predictor, ...]
    weights: tuple[float, ...]

    def predict(self, features: Features) -> Floats:
        terms = zip(self.parts, self.weights, strict=True)
        return np.sum([weight * part.predict(features) for part, weight in terms], axis=0)
