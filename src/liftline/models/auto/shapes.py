"""Each feature's bins, and the shapes over them from which terms are built."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from liftline.inference.encoding import Features
from liftline.numerics.arrays import Floats, Ints

BINS = 64
GAP_BIN = BINS - 1
_ROWS_FOR_EDGES = 50_000

# Shapes of one sort, (count, bins), with the prior chance that they share between them.
Family = tuple[float, Floats]


@dataclass(frozen=True, eq=False)
class Shapes:
    """`values` is (shapes, BINS), and rows `starts[j]` to `starts[j + 1]` are feature j's.

    `edges` is (features, BINS - 1), padded with infinity. `prior` sums to 1 within a feature.
    `plain` lists each number's straight line and each category's levels. Each feature is read
    from a `column` of the table; a category with more levels than bins makes several features.
    """

    column: Ints
    edges: Floats
    values: NDArray[np.float32]
    prior: Floats
    starts: Ints
    feature: Ints
    plain: Ints

    @classmethod
    def of(cls, features: Features) -> Shapes:
        matrix = features.matrix[:: 1 + len(features) // _ROWS_FOR_EDGES]
        columns, edges, values, plain = [], [], [], []
        priors: list[Floats] = []
        for place, column in enumerate(features.encoder.columns):
            present = matrix[~np.isnan(matrix[:, place]), place]
            for cuts, lines in _level_cuts(column.codes) if column.codes else _number_cuts(present):
                shapes, prior = _feature_shapes(present, cuts, bool(column.codes), column.has_gaps)
                first = sum(map(len, priors))
                plain += [first + line for line in lines]
                columns.append(place)
                edges.append(np.append(cuts, np.full(GAP_BIN - len(cuts), np.inf)))
                values.append(shapes)
                priors.append(prior)
        counts = [len(prior) for prior in priors]
        return cls(
            np.array(columns),
            np.array(edges),
            np.vstack(values).astype(np.float32),
            np.concatenate(priors),
            np.cumsum([0, *counts]),
            np.repeat(np.arange(len(counts)), counts),
            np.array(plain, np.intp),
        )


def _level_cuts(levels: int) -> Iterator[tuple[Floats, range]]:
    """Cuts between codes, and the bins that hold just one level."""
    if levels <= GAP_BIN:
        yield np.arange(levels - 1) + 0.5, range(levels if levels > 2 else levels - 1)
        return
    for codes in np.array_split(np.arange(levels), -(-levels // (GAP_BIN - 2))):
        yield np.append(codes, codes[-1] + 1) - 0.5, range(1, len(codes) + 1)


def _number_cuts(present: Floats) -> Iterator[tuple[Floats, range]]:
    """Cuts, and the place of the straight line among the shapes if there is one."""
    distinct = np.unique(present)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > GAP_BIN:
        # Narrower bins in the tails, where equal counts would span wide ranges.
        even = np.linspace(0, 1, GAP_BIN + 1)[1:-1]
        levels = 0.3 * even + 0.7 * np.sin(even * np.pi / 2) ** 2
        below = np.intersect1d(below, distinct.searchsorted(np.quantile(present, levels)))
    yield distinct[below] / 2 + distinct[below + 1] / 2, range(min(len(below), 1))


def _feature_shapes(
    present: Floats, cuts: Floats, category: bool, has_gaps: bool
) -> tuple[Floats, Floats]:
    bins = cuts.searchsorted(present)
    counts = np.bincount(bins, minlength=len(cuts) + 1) + 1e-9
    shares = counts / counts.sum()
    families: list[Family] = []
    if category or len(cuts) == 1:
        families = _subsets(len(shares))
    elif len(cuts):
        families = _curves(np.bincount(bins, present - present.min(), len(counts)) / counts, shares)
    values: list[Floats] = []
    prior = []
    for chance, shapes in families:
        padded = np.zeros((len(shapes), BINS))
        padded[:, : len(shares)] = shapes
        # A gap meets no yes-or-no condition. Otherwise it stands for an average value.
        conditions = np.isin(shapes, (0, 1)).all()
        padded[:, GAP_BIN] = 0 if has_gaps and conditions else shapes @ shares
        values.append(padded)
        prior += [chance / len(shapes)] * len(shapes)
    if has_gaps:
        values.append(_both_ways(np.eye(BINS)[GAP_BIN:]))
        prior += [0.08, 0.08]
    return np.vstack([np.empty((0, BINS)), *values]), np.array(prior) / sum(prior)


def _both_ways(shapes: Floats) -> Floats:
    return np.vstack([shapes, 1 - shapes])


def _subsets(levels: int) -> list[Family]:
    single = np.eye(levels)
    if levels <= 2:
        return [(1.0, single)]
    families = [(0.8, _both_ways(single))]
    if levels > 3:
        pairs = [first + second for first, second in combinations(single[:12], 2)]
        families.append((0.2, np.array(pairs)))
    return families


def _curves(means: Floats, shares: Floats) -> list[Family]:
    """Trends, ramps, bends, humps, steps and bands over ordered bins."""
    rank = shares.cumsum() - shares / 2
    trends = [means, rank, np.log(means + 0.05 * shares @ means)]
    lines = np.array([_standardised(trend, shares) for trend in trends])
    floor, ceiling = lines.min(axis=1, keepdims=True), lines.max(axis=1, keepdims=True)
    centres = np.linspace(0.1, 0.9, 9)[:, None]
    ramps = np.vstack([expit((rank - centres) / width) for width in (0.06, 0.14)])
    humps = np.vstack([np.exp(-(((rank - centres[1:-1]) / width) ** 2)) for width in (0.18, 0.35)])
    beyond = lines[0] - np.interp(centres, rank, lines[0])
    bends = 1.3 * np.vstack([beyond.clip(0), (-beyond).clip(0)])
    powers = np.array([_standardised(lines[0] ** power, shares) for power in (2, 3)])
    above = np.triu(np.ones((len(rank), len(rank))))[1:]
    marks = np.unique(rank.searchsorted(centres).clip(1, len(above))) - 1
    bands = [above[low] - above[high] for low, high in combinations(marks, 2)]
    families = [
        (0.30, np.vstack([lines, lines - floor, ceiling - lines])),
        (0.15, _both_ways(ramps)),
        (0.10, bends),
        (0.05, humps),
        (0.04, powers),
        (0.30, _both_ways(above)),
        (0.06, np.array(bands)),
    ]
    return [family for family in families if len(family[1])]


def _standardised(values: Floats, shares: Floats) -> Floats:
    """Centred, with about the spread of a step, but less if a long tail would pull too hard."""
    centred = values - shares @ values
    centred = centred / (np.abs(centred).max() or 1)
    return centred / max(float(np.sqrt(shares @ centred**2)) / 0.35, 0.6)
