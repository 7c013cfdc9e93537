"""Training one network: its prior, early stopping, and a short finish on all rows."""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from liftline.errors import LiftlineError
from liftline.models.neural.network import Architecture, Weights
from liftline.models.neural.rows import Batches, Rows
from liftline.models.neural.scaling import LINKS, deviance, dispersion
from liftline.numerics.arrays import Floats, Ints

if TYPE_CHECKING:
    from liftline.models.neural.compiled import Loop

# Steps in one call of the compiled loop. Its shapes never depend on the number of rows.
_STEPS = 50
_MAX_ROUND_ROWS = 200_000
_FREE_ROUNDS = 4
_RATES = (1.0, 0.4, 0.16)
_FINISHING_RATE, _FINISHING_ROUNDS = 0.2, 6
# The running average of the weights spans about two thirds of a round.
_AVERAGING = 1.5 / _STEPS
_LEAST_NOISE = 1e-4
_BIAS_DECAY = 0.01


def compiled() -> ModuleType:
    """The part that needs JAX."""
    try:
        from liftline.models.neural import compiled
    except ModuleNotFoundError as error:
        raise LiftlineError(
            "Training a neural learner needs JAX and optax. Install the `neural` extra: "
            '`pip install ".[neural]"` in Liftline\'s folder. Scoring a trained one needs neither.'
        ) from error
    return compiled


class Split(NamedTuple):
    """The rows that one network fits, those that stop it, and its own random numbers."""

    fitted: Ints
    held: Ints
    rng: np.random.Generator


class Trained(NamedTuple):
    """A network before it fitted its held-out rows, and after."""

    stopped: Weights
    finished: Weights


class Grade(NamedTuple):
    """Held-out rows' deviances, and the noise that the network leaves in them."""

    errors: Floats
    noise: float


@dataclass(frozen=True, eq=False)
class Training:
    """`terms` holds the strength of each extra loss term, by its name in `compiled.terms`."""

    architecture: Architecture
    terms: dict[str, float]
    link: str
    learning_rate: float
    weight_decay: float
    batch_size: int | None
    patience: int
    max_rounds: int

    def run(self, rows: Rows, split: Split, start: Weights | None = None) -> Trained:
        """Weights decay towards `start` if it is given, and otherwise towards zero."""
        batches = Batches(rows, split.fitted, split.rng)
        weights = start or self.architecture.initial(rows.inputs.shape[1], split.rng)
        # A prior counts once however many rows there are, while the loss is a mean over them.
        strength = self.weight_decay / batches.effective_rows
        decay = {name: strength * (_BIAS_DECAY if "bias" in name else 1) for name in weights}
        link = LINKS.index(self.link)
        loop = compiled().Loop(self.architecture, self.terms, link, weights, split.rng)
        # Decay from the first step would shut the gate of a feature with no linear trend, before
        # the network has found its curve or its interaction, and a shut gate never opens again.
        for _ in range(0 if start else _FREE_ROUNDS):
            self._round(loop, batches, rate=1.0, noise=1.0)
        loop.pull(start or {}, decay)
        noise = self._until_stalled(loop, batches, rows.take(split.held))
        stopped = loop.weights()
        everyone = Batches(rows, np.concatenate([split.fitted, split.held]), split.rng)
        for _ in range(_FINISHING_ROUNDS):
            self._round(loop, everyone, _FINISHING_RATE, noise)
        return Trained(stopped, loop.weights())

    def _until_stalled(self, loop: Loop, batches: Batches, held: Rows) -> float:
        """Leave `loop` at its last state that was not clearly worse than its best one.

        "Clearly" is by a standard error. The very best is often luck,
        and stopping there would leave the network undertrained.
        """
        shares = held.weight / held.weight.sum(dtype=float)
        best, kept = self._grade(loop.weights(), held), loop.state
        stalls = stalled = 0
        for _ in range(self.max_rounds):
            self._round(loop, batches, _RATES[stalls], best.noise)
            grade = self._grade(loop.weights(), held)
            changes = grade.errors - best.errors
            change = shares @ changes
            if change <= np.linalg.norm(shares * (changes - change)):
                kept = loop.state
            stalled = 0 if change < -0.25 * best.noise / len(shares) else stalled + 1
            best = grade if change < 0 else best
            if stalled == self.patience:
                stalls, stalled = stalls + 1, 0
                if stalls == len(_RATES):
                    break
        loop.state = kept
        return best.noise

    def _round(self, loop: Loop, batches: Batches, rate: float, noise: float) -> None:
        count = len(batches.among)
        size = self.batch_size or (64 if count < 10_000 else 256)
        calls = max(1, min(count // 2, _MAX_ROUND_ROWS) // (_STEPS * size))
        for places in batches.draw((calls, _STEPS, size)):
            rows = batches.gather(places)
            loop.advance(rows, rate * self.learning_rate, noise, _AVERAGING / calls)

    def _grade(self, weights: Weights, rows: Rows) -> Grade:
        link, shape = LINKS.index(self.link), self.architecture
        responses = shape.respond(weights, shape.represent(weights, rows.inputs))
        response = responses[np.arange(len(responses)), rows.head].astype(float) + rows.offset
        noise = dispersion(response, rows.target, link, rows.weight)
        return Grade(deviance(response, rows.target, link), max(noise, _LEAST_NOISE))
