"""The loss terms that make one method differ from another. Each gives a number for a batch."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from liftline.models.neural.network import Architecture, Array, Weights, elu, random_layer
from liftline.models.neural.rows import Rows
from liftline.models.neural.scaling import deviance, inverse_link

# Terms over pairs of rows take this many of a batch, so that their cost does not grow with it.
_PAIRED_ROWS = 64
_SINKHORN_ROUNDS = 10
_METRIC_WIDTH = 16
_LEAST_CHANCE = 0.01
_TINY = 1e-8


class Forward(NamedTuple):
    """A batch's pass through the network. `arms` is (rows, arms), with a 1 for the row's own."""

    weights: Weights
    rows: Rows
    arms: Array
    representation: Array
    responses: Array
    link: Array
    noise: Array

    @classmethod
    def of(
        cls, architecture: Architecture, weights: Weights, rows: Rows, link: Array, noise: Array
    ) -> Forward:
        representation = architecture.represent(weights, rows.inputs)
        responses = architecture.respond(weights, representation) + rows.offset[:, None]
        arms = jax.nn.one_hot(rows.head, responses.shape[1], dtype=responses.dtype)
        return cls(weights, rows, arms, representation, responses, link, noise)

    def own(self, by_arm: Array) -> Array:
        return (self.arms * by_arm).sum(axis=1)

    @property
    def errors(self) -> Array:
        """Deviances in units of the noise, so that a strength means the same on any outcome."""
        return deviance(self.own(self.responses), self.rows.target, self.link) / self.noise

    @property
    def points(self) -> Array:
        """The representation with a total variance of 1, so that shrinking it gains nothing."""
        centred = self.representation - self.representation.mean(axis=0)
        return centred * jax.lax.rsqrt((centred**2).sum(axis=1).mean() + _TINY)

    @property
    def shares(self) -> Array:
        mass = self.rows.weight @ self.arms
        return mass / mass.sum()


def mmd(batch: Forward) -> Array:
    """The squared distance between an offer's mean representation and the control's."""
    means, present = _arm_means(batch)
    return jnp.mean(present * ((means[1:] - means[0]) ** 2).sum(axis=1))


def discrepancy(batch: Forward) -> Array:
    """The linear discrepancy between the observed arms and the opposite ones."""
    shares = batch.shares
    offered = shares[1:] / (shares[1:] + shares[0] + _TINY)
    means, present = _arm_means(batch)
    gaps = offered[:, None] * means[1:] - (1 - offered[:, None]) * means[0]
    lopsided = jnp.abs(offered - 0.5)
    return jnp.mean(present * (lopsided + jnp.sqrt(lopsided**2 + (gaps**2).sum(axis=1) + _TINY)))


def wasserstein(batch: Forward) -> Array:
    """The cost of moving an offer's rows onto the control's, by Sinkhorn's iteration."""
    arms = batch.arms[:_PAIRED_ROWS]
    distances = jnp.sqrt(_squared_distances(batch.points[:_PAIRED_ROWS]) + 1e-4)
    masses = arms / jnp.maximum(arms.sum(axis=0), 1)
    control, offers = masses[:, :1], masses[:, 1:]
    across = (offers.T @ distances @ control).mean() + _TINY
    kernel = stop_gradient(jnp.exp(-10 * distances / across)) + 1e-6

    def balance(_: int, scales: tuple[Array, Array]) -> tuple[Array, Array]:
        into = control / (kernel @ scales[0] + _TINY)
        return offers / (kernel @ into + _TINY), into

    out_of, into = jax.lax.fori_loop(0, _SINKHORN_ROUNDS, balance, (offers, offers))
    return (out_of * ((kernel * distances) @ into)).sum(axis=0).mean()


def neighbour_outcome(batch: Forward) -> Array:
    """The other arm's error, against the outcome of the nearest row in it, which is the hint."""
    other = batch.own(batch.responses[:, ::-1])
    return jnp.mean(batch.rows.weight * deviance(other, batch.rows.hint, batch.link)) / batch.noise


def importance_weights(shares: Array, chances: Array) -> Array:
    """From each row's own arm's share of all rows, and its chance given the representation."""
    chances = chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return 1 + shares / (1 - shares + _TINY) * (1 - chances) / chances


def importance(batch: Forward) -> Array:
    """Reweights the rows' errors, and trains the propensity model that the weights come from."""
    log_chances = _log_chances(batch, stop_gradient(batch.points))
    weights = importance_weights(batch.own(batch.shares), stop_gradient(jnp.exp(log_chances)))
    weights /= jnp.mean(batch.rows.weight * weights)
    return jnp.mean(batch.rows.weight * ((weights - 1) * batch.errors - log_chances))


def propensity(batch: Forward) -> Array:
    """The deviance of the arm, which makes the trunk keep what predicts it."""
    return -2 * jnp.mean(batch.rows.weight * _log_chances(batch, batch.representation))


def targeted(batch: Forward) -> Array:
    """The squared error after a step along the inverse propensity, for each arm."""
    chances = jnp.exp(_log_chances(batch, batch.representation)).clip(_LEAST_CHANCE)
    expected = inverse_link(batch.own(batch.responses), batch.link)
    moved = expected + batch.own(0.1 * batch.weights["step"]) / chances
    return jnp.mean(batch.rows.weight * (batch.rows.target - moved) ** 2) / batch.noise


def hard_cases(scores: Array, treated: Array) -> Array:
    """Six rows: the most typical treated and control ones, then each arm's two most extreme."""

    def least(values: Array, among: Array) -> Array:
        return jnp.argmin(jnp.where(among, values, jnp.inf))

    def extremes(among: Array, opposite: Array) -> list[Array]:
        far = least(-jnp.abs(scores - scores[opposite]), among)
        return [far, least(jnp.abs(scores - scores[far]), among & (scores != scores[far]))]

    middle = [least(jnp.abs(scores - 0.5), among) for among in (treated, ~treated)]
    return jnp.stack([*middle, *extremes(~treated, middle[0]), *extremes(treated, middle[1])])


def local_similarity(batch: Forward) -> Array:
    """SITE's PDDM: pairs of hard cases must look as alike as their propensities (the hint) are."""
    cases = hard_cases(batch.rows.hint, batch.rows.head == 1)
    first, second = cases[np.array([2, 4, 2, 0, 1])], cases[np.array([3, 5, 4, 2, 4])]
    scores, others = batch.rows.hint[first], batch.rows.hint[second]
    wanted = 0.75 * jnp.abs((scores + others) / 2 - 0.5) - jnp.abs(scores - others) / 2 + 0.5
    points, weights = batch.points, batch.weights
    apart = _unit(elu(jnp.abs(points[first] - points[second]) @ weights["apart"]))
    midway = _unit(elu((points[first] + points[second]) / 2 @ weights["midway"]))
    found = elu(jnp.hstack([apart, midway]) @ weights["joined"]) @ weights["alike"] + 0.5
    return jnp.mean((found - wanted) ** 2)


def middle_points(batch: Forward) -> Array:
    """SITE's MPDM: the arms' midpoints, between typical and extreme rows, must meet."""
    points = batch.points[hard_cases(batch.rows.hint, batch.rows.head == 1)]
    return (((points[0] + points[4] - points[1] - points[2]) / 2) ** 2).sum()


def neighbourhoods(batch: Forward) -> Array:
    """How far each row's neighbours in the representation are from those in the features.

    Control pairs, mixed pairs and treated pairs each learn their own weights for the features.
    """
    inputs, head = batch.rows.inputs[:_PAIRED_ROWS], batch.rows.head[:_PAIRED_ROWS]
    # Bounded weights cannot settle on the one feature that the representation already keeps.
    stretches = 1 + 0.5 * jnp.tanh(batch.weights["metric"])
    kind = head[:, None] + head
    apart = sum(
        (kind == place) * _squared_distances(inputs * stretches[place]) for place in range(3)
    )
    wanted = _log_neighbours(apart)
    found = _log_neighbours(_squared_distances(batch.points[:_PAIRED_ROWS]))
    return (jnp.exp(wanted) * (wanted - found)).sum(axis=1).mean()


TERMS: dict[str, Callable[[Forward], Array]] = {
    term.__name__: term
    for term in (
        mmd,
        discrepancy,
        wasserstein,
        neighbour_outcome,
        importance,
        propensity,
        targeted,
        local_similarity,
        middle_points,
        neighbourhoods,
    )
}


def term_weights(
    terms: Container[str], architecture: Architecture, inputs: int, rng: np.random.Generator
) -> Weights:
    """What these terms learn besides the network. None of it is needed for scoring."""
    width, arms = (inputs, *architecture.trunk)[-1], len(architecture.sharing)
    weights: Weights = {}
    if any(term in terms for term in ("importance", "propensity", "targeted")):
        weights |= {"chance": np.zeros((width, arms)), "chance bias": np.zeros(arms)}
    if "targeted" in terms:
        weights["step"] = np.zeros(arms)
    if "local_similarity" in terms:
        weights |= {name: random_layer((width, _METRIC_WIDTH), rng) for name in ("apart", "midway")}
        weights["joined"] = random_layer((2 * _METRIC_WIDTH, _METRIC_WIDTH), rng)
        weights["alike"] = random_layer((_METRIC_WIDTH,), rng)
    if "neighbourhoods" in terms:
        weights["metric"] = np.zeros((3, inputs))
    return weights


def _arm_means(batch: Forward) -> tuple[Array, Array]:
    """Each arm's mean point, and for each offer whether it and the control are in the batch."""
    counts = batch.arms.sum(axis=0)
    means = batch.arms.T @ batch.points / jnp.maximum(counts, 1)[:, None]
    return means, (counts[1:] > 1) & (counts[0] > 1)


def _log_chances(batch: Forward, representation: Array) -> Array:
    logits = representation @ batch.weights["chance"] + batch.weights["chance bias"]
    return batch.own(jax.nn.log_softmax(logits))


def _squared_distances(points: Array) -> Array:
    lengths = (points**2).sum(axis=1)
    return jnp.maximum(lengths[:, None] + lengths - 2 * points @ points.T, 0)


def _log_neighbours(squared_distances: Array) -> Array:
    """Each row's log chance of picking each other row as its neighbour."""
    closeness = -4 * squared_distances / (squared_distances.mean() + _TINY)
    return jax.nn.log_softmax(closeness - 1e4 * jnp.eye(len(closeness)))


def _unit(vectors: Array) -> Array:
    return vectors * jax.lax.rsqrt((vectors**2).sum(axis=1, keepdims=True) + _TINY)
