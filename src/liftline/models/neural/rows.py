"""Training rows, and the batches drawn from them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from liftline.inference import Sample
from liftline.models.neural.network import Array
from liftline.models.neural.scaling import Inputs, OutcomeScale
from liftline.numerics.arrays import Floats


class Rows(NamedTuple):
    """`head` is the one that a row trains. `hint` is a number that a loss term needs of it."""

    inputs: Array
    head: Array
    target: Array
    offset: Array
    weight: Array
    hint: Array

    @classmethod
    def of(cls, sample: Sample, inputs: Inputs, scale: OutcomeScale) -> Rows:
        return cls(
            inputs.transform(sample.features, np.float32),
            sample.arm.astype(np.int32),
            scale.target(sample.outcome).astype(np.float32),
            np.full(len(sample), scale.offset, np.float32),
            sample.units.weights.astype(np.float32),
            np.zeros(len(sample), np.float32),
        )

    def take(self, places: Array) -> Rows:
        return Rows(*(column.take(places, axis=0) for column in self))


class Batches:
    """Draws from the `among` rows by their weights, and from every head equally often.

    Loss terms thus respect the weights, and see a small arm in every batch. A batch's own
    weights undo the equal draws, for the terms that need the arms' true shares.
    """

    def __init__(self, rows: Rows, among: Array, rng: np.random.Generator) -> None:
        self.rows, self.among, self.rng = rows, among, rng
        head, weight = rows.head[among], rows.weight[among].astype(float)
        mass = np.bincount(head, weight)
        self.edges = np.cumsum(weight / mass[head])
        self.correction = (mass / mass.sum() * np.count_nonzero(mass)).astype(np.float32)
        self.effective_rows = weight.sum() ** 2 / (weight @ weight)

    def draw(self, shape: tuple[int, ...]) -> Array:
        """Row numbers. Evenly spaced draws repeat a row no more often than they must."""
        count = int(np.prod(shape))
        points: Floats = (np.arange(count) + self.rng.random()) / count * self.edges[-1]
        places = self.among[np.searchsorted(self.edges, points)]
        return self.rng.permutation(places).reshape(shape)

    def gather(self, places: Array) -> Rows:
        batches = self.rows.take(places)
        return batches._replace(weight=self.correction[batches.head])
