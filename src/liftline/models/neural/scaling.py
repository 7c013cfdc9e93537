"""Putting features and outcomes on the scales that a network learns best on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from liftline.errors import LiftlineError
from liftline.inference import Sample
from liftline.inference.encoding import Column, Encoder, Features
from liftline.inference.stored import stored
from liftline.models.neural.network import Array
from liftline.numerics.arrays import Floats

# Inputs are padded with zeros to a multiple of this, so that tables share a compiled loop.
_INPUT_BLOCK = 32
_DESCRIBED_ROWS = 100_000
_HEAVY_KURTOSIS = 3
_MAX_DEVIATIONS = 8
_MANY_ZEROS = 0.05
# Positions in this tuple reach the compiled loop as numbers, so that outcomes share it too.
LINKS = ("identity", "logit", "log")


@stored("neural_inputs")
@dataclass(frozen=True, eq=False)
class Inputs:
    """Standardises `encoder`'s dense columns, and holds them to the range seen in training.

    A column with a `knee` has long tails, which are compressed beyond that far from its `middle`.
    """

    encoder: Encoder
    middle: Floats
    knee: Floats
    centre: Floats
    spread: Floats
    low: Floats
    high: Floats

    @classmethod
    def learn(cls, features: Features) -> Inputs:
        rows = np.random.default_rng(0).permutation(len(features))[:_DESCRIBED_ROWS]
        dense = features.take(rows).dense
        low, high, middle = dense.min(axis=0), dense.max(axis=0), np.median(dense, axis=0)
        two_valued = ((dense == low) | (dense == high)).all(axis=0)
        knee = np.zeros(len(middle))
        for place in np.flatnonzero(~two_valued):
            distances = dense[:, place] - middle[place]
            if stats.kurtosis(distances) > _HEAVY_KURTOSIS:
                knee[place] = np.median(np.abs(distances[distances != 0]))
        values = _compressed(dense, middle, knee)
        # Dividing a rare indicator by its deviation would let a few rows outweigh the rest.
        spread = np.where(two_valued, high - low, values.std(axis=0))
        centre, spread = values.mean(axis=0), np.where(spread > 0, spread, np.inf)
        scaled = ((values - centre) / spread).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        # A little room, as the next rows will pass the extremes of these now and then.
        low, high = scaled.min(axis=0) - 1, scaled.max(axis=0) + 1
        return cls(features.encoder, middle, knee, centre, spread, low, high)

    @property
    def width(self) -> int:
        return -(-len(self.centre) // _INPUT_BLOCK) * _INPUT_BLOCK

    def transform(self, features: Features, dtype: type = np.float64) -> Floats:
        values = _compressed(self._recoded(features).dense, self.middle, self.knee)
        values -= self.centre
        values /= self.spread
        inputs: Floats = np.zeros((len(features), self.width), dtype)
        inputs[:, : values.shape[1]] = values.clip(self.low, self.high, out=values)
        return inputs

    def _recoded(self, features: Features) -> Features:
        """Another experiment's features, in this encoder's order and with its category codes."""
        if features.encoder == self.encoder:
            return Features(features.matrix, self.encoder)  # so that no dense copy is kept
        places = {name: place for place, name in enumerate(features.encoder.names)}
        if unshared := sorted(places.keys() ^ set(self.encoder.names)):
            raise LiftlineError(
                f"Both experiments need the same features, but only one has {', '.join(unshared)}."
            )
        columns = []
        for column in self.encoder.columns:
            place = places[column.name]
            columns.append(
                _recode(features.matrix[:, place], features.encoder.columns[place], column)
            )
        return Features(np.column_stack(columns), self.encoder)


def _recode(values: Floats, given: Column, wanted: Column) -> Floats:
    if given.kind != wanted.kind:
        raise LiftlineError(
            f"The feature {given.name!r} is a {given.kind} here and a {wanted.kind} in the earlier "
            "experiment. Give it one type in both."
        )
    if given.kind != "category":
        return values
    codes, _ = wanted.encode(pd.Series(given.levels[: given.codes], dtype=object))
    return np.append(codes, np.nan)[np.nan_to_num(values, nan=-1).astype(int)]


def _compressed(dense: Floats, middle: Floats, knee: Floats) -> Floats:
    values, long = dense - middle, knee > 0
    values[:, long] = np.arcsinh(values[:, long] / knee[long])
    return values


@stored("neural_outcome_scale")
@dataclass(frozen=True)
class OutcomeScale:
    """The expected outcome is `centre + spread * inverse_link(offset + response)`."""

    link: str
    centre: float = 0.0
    spread: float = 1.0
    offset: float = 0.0

    @classmethod
    def learn(cls, sample: Sample, *, additive: bool = False) -> OutcomeScale:
        """Log-odds for yes/no, the log for counts and revenue, and otherwise no link."""
        outcome, shares = sample.outcome, sample.units.shares
        mean = float(shares @ outcome)
        deviation = float(np.sqrt(shares @ (outcome - mean) ** 2))
        if additive or np.ptp(outcome[shares > 0]) == 0:
            return cls("identity", mean, deviation or 1.0)
        if sample.binary:
            return cls("logit", offset=float(special.logit(mean)))
        if outcome.min() == 0 and shares @ (outcome == 0) > _MANY_ZEROS:
            return cls("log", spread=mean)
        return cls("identity", mean, deviation)

    def target(self, outcome: Floats) -> Floats:
        return (outcome - self.centre) / self.spread

    def expected(self, response: Floats) -> Floats:
        return self.centre + self.spread * inverse_link(
            self.offset + response, LINKS.index(self.link)
        )


def inverse_link(response: Array, link: Array) -> Array:
    xp = response.__array_namespace__()
    growth = xp.exp(xp.minimum(response, 20))
    return xp.where(link == 0, response, xp.where(link == 1, growth / (1 + growth), growth))


def deviance(response: Array, target: Array, link: Array) -> Array:
    """Each row's normal, binomial or Poisson deviance, up to a term without the response."""
    xp = response.__array_namespace__()
    cumulant = xp.where(link == 1, xp.logaddexp(0, response), xp.exp(xp.minimum(response, 20)))
    return xp.where(link == 0, (response - target) ** 2, 2 * (cumulant - target * response))


def dispersion(response: Floats, target: Floats, link: int, weights: Floats) -> float:
    """The noise's variance, as a multiple of what the link's own distribution would have."""
    if LINKS[link] == "logit":
        return 1.0
    expected = inverse_link(response, link)
    variance = weights @ expected if LINKS[link] == "log" else weights.sum()
    return float(weights @ (target - expected) ** 2 / variance)
