"""What a fitted neural learner keeps. It scores with numpy alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from liftline.inference.encoding import Features
from liftline.inference.stored import stored
from liftline.models.neural.network import Architecture, Weights
from liftline.models.neural.scaling import Inputs, OutcomeScale
from liftline.numerics.arrays import Floats

# A block's hidden layers fit in a core's own cache.
_BLOCK_ROWS = 2048


@stored("neural_ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """The mean of several networks' outcomes, (rows, arms).

    Outcomes stay within `limits`, since a network can grow exponentially on rows unlike any it saw.
    Arms differ by their `typical` amounts, plus the share `trust` of what a row adds to those.
    """

    inputs: Inputs
    scale: OutcomeScale
    architecture: Architecture
    networks: tuple[Weights, ...]
    limits: tuple[float, float]
    trust: float = 1.0
    typical: Floats | float = 0.0

    def predict(self, features: Features) -> Floats:
        outcomes = np.concatenate(
            [self.each(block).mean(axis=0) for block in self._blocks(features)]
        )
        unusual = outcomes - outcomes.mean(axis=1, keepdims=True) - self.typical
        return outcomes - (1 - self.trust) * unusual

    def each(self, inputs: Floats) -> Floats:
        """Every network's outcomes, (networks, rows, arms)."""
        shape = self.architecture
        responses = [shape.respond(each, shape.represent(each, inputs)) for each in self.networks]
        return self.scale.expected(np.stack(responses)).clip(*self.limits)

    def represent(self, features: Features) -> Floats:
        """Every network's trunk output, (networks, rows, width)."""
        inputs = self.inputs.transform(features)
        return np.stack([self.architecture.represent(each, inputs) for each in self.networks])

    def _blocks(self, features: Features) -> Iterator[Floats]:
        for start in range(0, max(len(features), 1), _BLOCK_ROWS):
            yield self.inputs.transform(features.take(slice(start, start + _BLOCK_ROWS)))
