"""The one network: gated inputs, a trunk, and a head for each arm.

These functions take numpy or JAX arrays, so that training and scoring run the same code.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats

Array = Any
Weights = dict[str, Array]

# The multiplicative part of a response stops growing at e**5 standard deviations.
_MAX_EXPONENT = 5.0


@stored("neural_architecture")
@dataclass(frozen=True)
class Architecture:
    """`trunk` and `head` are the widths of hidden layers.

    A head's weights are a sum of parts, and `sharing[head][part]` is 1 for those that it uses.
    With `arm_as_input` the heads differ in their first bias alone, which is the same as one head
    that is told the arm. `simplex` keeps the gates positive, with a fixed sum.
    """

    trunk: tuple[int, ...]
    head: tuple[int, ...]
    sharing: tuple[tuple[int, ...], ...]
    arm_as_input: bool = False
    simplex: bool = False

    def initial(self, inputs: int, rng: np.random.Generator) -> Weights:
        """Random weights, with all heads alike, so that training starts from no effect."""
        weights: Weights = {"gates": np.ones(inputs)}
        widths = (inputs, *self.trunk)
        for layer, shape in enumerate(pairwise(widths)):
            weights[f"trunk {layer}"] = random_layer(shape, rng)
            weights[f"trunk {layer} bias"] = np.zeros(shape[1])
        parts = len(self.sharing[0])
        leading = np.isin(np.arange(1 if self.arm_as_input else parts), np.argmax(self.sharing, 1))
        # With no hidden layer in the head, a single output keeps the head linear.
        for layer, shape in enumerate(pairwise((widths[-1], *self.head, 2 if self.head else 1))):
            matrix = random_layer(shape, rng) * (0.1 if layer == len(self.head) else 1)
            weights[f"head {layer}"] = leading[:, None, None] * matrix
            biases = 1 if self.arm_as_input and layer else parts
            weights[f"head {layer} bias"] = np.zeros((biases, 1, shape[1]))
        return weights

    def represent(self, weights: Weights, inputs: Array) -> Array:
        """The trunk's output, (rows, width)."""
        xp, gates = inputs.__array_namespace__(), weights["gates"]
        if self.simplex:
            gates = xp.exp(gates) / xp.exp(gates).mean()
        hidden = inputs * gates
        for layer in range(len(self.trunk)):
            hidden = elu(hidden @ weights[f"trunk {layer}"] + weights[f"trunk {layer} bias"])
        return hidden

    def respond(self, weights: Weights, representation: Array) -> Array:
        """Each head's response, (rows, heads), on the scale of the outcome's link.

        It is an additive part plus a multiplicative one, and training finds the mix.
        """
        xp = representation.__array_namespace__()
        responses = []
        for uses in self.sharing:
            hidden = representation
            for layer in range(len(self.head) + 1):
                matrix, bias = weights[f"head {layer}"], weights[f"head {layer} bias"]
                hidden = (elu(hidden) if layer else hidden) @ _summed(matrix, uses)
                hidden = hidden + _summed(bias, uses)
            growth = xp.exp(xp.minimum(hidden[:, 1], _MAX_EXPONENT)) - 1 if self.head else 0
            responses.append(hidden[:, 0] + growth)
        return xp.stack(responses, axis=1)


def shared_heads(arms: int) -> tuple[tuple[int, ...], ...]:
    """Each head is a common part plus one of its own."""
    return tuple((1, *own) for own in separate_heads(arms))


def separate_heads(arms: int) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(int(part == arm) for part in range(arms)) for arm in range(arms))


def random_layer(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Small weights start the network out nearly linear."""
    return rng.normal(size=shape) * 0.5 / np.sqrt(shape[0])


def elu(values: Array) -> Array:
    xp = values.__array_namespace__()
    return xp.maximum(values, 0) + xp.exp(xp.minimum(values, 0)) - 1


def _summed(parts: Array, uses: tuple[int, ...]) -> Array:
    return sum(parts[place] for place in range(len(parts)) if uses[place])
