"""The compiled steps of training, for every method."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from liftline.errors import LiftlineError
from liftline.models.neural.compiled.terms import TERMS, Forward, term_weights
from liftline.models.neural.network import Architecture, Array, Weights
from liftline.models.neural.rows import Rows

_ADAM = optax.scale_by_adam(b2=0.99)

# Weights travel as one vector, which makes the optimiser a single pass. This names its pieces.
Layout = tuple[tuple[str, tuple[int, ...]], ...]


class State(NamedTuple):
    weights: Array
    optimiser: Any
    average: Array


class Settings(NamedTuple):
    """All that can change without compiling again."""

    link: Array
    strengths: Array
    anchor: Array
    decay: Array
    rate: Array = 0.0
    noise: Array = 1.0
    averaging: Array = 1.0


class Loop:
    """One network in training."""

    def __init__(
        self,
        architecture: Architecture,
        terms: dict[str, float],
        link: int,
        weights: Weights,
        rng: np.random.Generator,
    ) -> None:
        self.architecture, self.terms, self.kept = architecture, tuple(terms), tuple(weights)
        weights = weights | term_weights(terms, architecture, len(weights["gates"]), rng)
        self.layout = tuple((name, values.shape) for name, values in weights.items())
        start, zeros = self._joined(weights), self._joined({})
        optimiser = optax.ScaleByAdamState(np.int32(0), zeros, zeros)
        self.state = jax.device_put(State(start, optimiser, start))
        self.settings = Settings(link, np.array(list(terms.values()), np.float32), zeros, zeros)

    def pull(self, anchor: Weights, decay: Weights) -> None:
        """Penalise each weight's squared distance from `anchor`. What is not named is zero."""
        self.settings = self.settings._replace(
            anchor=self._joined(anchor), decay=self._joined(decay)
        )

    def advance(self, batches: Rows, rate: float, noise: float, averaging: float) -> None:
        """Take a step on each batch."""
        settings = self.settings._replace(rate=float(rate), noise=noise, averaging=averaging)
        shape = self.architecture, self.terms, self.layout
        self.state = _steps(*shape, self.state, settings, batches)

    def weights(self) -> Weights:
        """A running average of the network's weights, which is steadier than the latest."""
        if not np.isfinite(average := np.array(self.state.average)).all():
            raise LiftlineError(
                "Training diverged. Lower `learning_rate`, or the strength of the loss terms."
            )
        pieces = _pieces(average, self.layout)
        return {name: pieces[name] for name in self.kept}

    def _joined(self, weights: Weights) -> Array:
        pieces = [np.broadcast_to(weights.get(name, 0), shape) for name, shape in self.layout]
        return np.concatenate(pieces, axis=None, dtype=np.float32)


def _pieces(vector: Array, layout: Layout) -> Weights:
    ends = np.cumsum([np.prod(shape, dtype=int) for _, shape in layout])
    pieces = vector.__array_namespace__().split(vector, ends[:-1])
    return {name: piece.reshape(shape) for (name, shape), piece in zip(layout, pieces, strict=True)}


@partial(jax.jit, static_argnums=(0, 1, 2))
def _steps(
    architecture: Architecture,
    terms: tuple[str, ...],
    layout: Layout,
    state: State,
    settings: Settings,
    batches: Rows,
) -> State:
    def loss(vector: Array, rows: Rows) -> Array:
        weights = _pieces(vector, layout)
        batch = Forward.of(architecture, weights, rows, settings.link, settings.noise)
        values = jnp.array([TERMS[name](batch) for name in terms])
        return jnp.mean(rows.weight * batch.errors) + settings.strengths @ values

    def step(state: State, rows: Rows) -> tuple[State, None]:
        gradient = jax.grad(loss)(state.weights, rows)
        gradient += 2 * settings.decay * (state.weights - settings.anchor)
        update, optimiser = _ADAM.update(gradient, state.optimiser)
        weights = state.weights - settings.rate * update
        average = optax.incremental_update(weights, state.average, settings.averaging)
        return State(weights, optimiser, average), None

    return jax.lax.scan(step, state, batches)[0]


def _keep_compiled_code() -> None:
    """Compiling takes longer than a small fit. A cache that the user has set up is left alone."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # Where there is no home folder to write to, every process compiles afresh.
        with suppress(OSError, RuntimeError):
            caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            (folder := Path(caches, "liftline", "jax")).mkdir(0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


_keep_compiled_code()
