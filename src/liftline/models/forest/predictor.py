"""A grown forest, and its effects and their standard errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from liftline.inference.encoding import Features
from liftline.inference.stored import stored
from liftline.models.forest.binner import Binner, Bytes
from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.threads import in_threads, thread_count

MAX_DEPTH = 250
Leaves = NDArray[np.uint32]

# A block's bins and leaves fit in a core's own cache.
_BLOCK_ROWS = 8_000
_BLOCK_CELLS = 2**22
_MIN_BLOCK_ROWS = 256
_BATCH_CELLS = 2**17
# This much of the whole sample is mixed in, for rows whose leaves hold one arm only.
_PRIOR_WEIGHT = 1e-4


@cache
def moment_pairs(offers: int) -> tuple[Ints, Ints]:
    """Which two of (1, treatments, outcome) each moment multiplies."""
    one, other = np.triu_indices(offers + 2)
    return one[:-1], other[:-1]


@stored("forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """All trees, end to end; `kernels.routing` describes `nodes` and `level_sets`.

    A row of `moments` holds a leaf's means of `moment_pairs`, and row 0, which is no leaf, zeros.
    `overall` holds the whole sample's. The variables are standardised, and `scale` turns slopes
    into effects. Trees `2k` and `2k + 1` were drawn from one bag, which held
    `bag_share` of the `members`: the rows, or the clusters.
    """

    binner: Binner
    roots: NDArray[np.int32]
    nodes: NDArray[np.int32]
    level_sets: Bytes
    moments: NDArray[np.float32]
    overall: Floats
    scale: Floats
    importance: Floats
    leaf_size: int
    bag_share: float
    members: int

    def predict(self, features: Features, n_jobs: int | None = None) -> Floats:
        """The effects, (rows, offers)."""
        return self._by_block(
            lambda rows: self._effects(self.binner.transform(features.matrix[rows])),
            len(features),
            n_jobs,
        )

    def predict_out_of_bag(self, bins: Bytes, unused: Bytes, n_jobs: int | None) -> Floats:
        """Effects from the pairs of trees whose bits in `unused`, (pairs, rows / 8), are set."""

        def effects(rows: slice) -> Floats:
            block = np.ascontiguousarray(bins[:, rows])
            packed = unused[:, rows.start // 8 : rows.stop // 8]
            wanted = np.unpackbits(packed, axis=1, count=block.shape[1])
            return np.where(wanted.max(axis=0)[:, None], self._effects(block, wanted), np.nan)

        return self._by_block(effects, bins.shape[1], n_jobs)

    def predict_with_errors(self, features: Features, n_jobs: int | None = None) -> Floats:
        """The effects and their standard errors, (2, rows, offers)."""
        both = self._by_block(
            lambda rows: self._effects_and_errors(self.binner.transform(features.matrix[rows])),
            len(features),
            n_jobs,
        )
        return both.swapaxes(0, 1)

    def leaves(self, bins: Bytes, wanted: Bytes | None = None) -> Iterator[Leaves]:
        """Each row's leaf, (trees, rows), a few pairs of trees at a time. 0 where not wanted."""
        from liftline.models.forest.kernels.routing import find_leaves

        rows = bins.shape[1]
        pairs = min(max(_BATCH_CELLS // (2 * rows + 1), 1), len(self.roots))
        everyone = np.ones((pairs, rows), np.uint8)
        work, stack = np.empty((2, rows + 1), np.uint32), np.empty((MAX_DEPTH, 2), np.intp)
        for pair in range(0, (len(self.roots) + 1) // 2, pairs):
            roots = self.roots[2 * pair : 2 * (pair + pairs)]
            marked = everyone if wanted is None else wanted[pair : pair + pairs]
            leaves = np.zeros((len(roots), rows), np.uint32)
            find_leaves(bins, self.nodes, self.level_sets, roots, marked, work, stack, leaves)
            yield leaves

    def only_leaves(self, bins: Bytes) -> Ints:
        """In a forest of one tree, each row's leaf, from 0."""
        return next(self.leaves(bins))[0].astype(np.intp) - 1

    def _by_block(self, work: Callable[[slice], Floats], rows: int, n_jobs: int | None) -> Floats:
        most = min(_BLOCK_ROWS, _BLOCK_CELLS // (len(self.scale) * len(self.overall)))
        size = min(max(rows // thread_count(n_jobs), _MIN_BLOCK_ROWS), most) // 8 * 8 + 8
        blocks = [slice(start, start + size) for start in range(0, max(rows, 1), size)]
        return np.concatenate(in_threads(work, blocks, n_jobs))

    @cached_property
    def _square(self) -> Ints:
        """Where each entry of the (1, treatments) by (1, treatments, outcome) matrix is kept."""
        one, other = moment_pairs(len(self.scale))
        places = np.zeros((len(self.scale) + 2,) * 2, np.intp)
        places[one, other] = places[other, one] = np.arange(len(one))
        return places[:-1]

    def _pooled(self, bins: Bytes, wanted: Bytes | None = None) -> Floats:
        """Each row's moments summed over trees, (1 + offers, 2 + offers, rows)."""
        from liftline.models.forest.kernels.routing import add_leaves

        sums = np.zeros((bins.shape[1], self.moments.shape[1]), np.float32)
        for leaves in self.leaves(bins, wanted):
            add_leaves(leaves, self.moments, sums)
        prior = _PRIOR_WEIGHT * self.overall[self._square, None]
        return sums.T[self._square] + prior * (sums[:, 0] + _PRIOR_WEIGHT)

    def _effects(self, bins: Bytes, wanted: Bytes | None = None) -> Floats:
        return _solve(self._pooled(bins, wanted))[1:, 0].T * self.scale

    def _effects_and_errors(self, bins: Bytes) -> Floats:
        """The bootstrap of little bags (Athey, Tibshirani and Wager, 2019), (rows, 2, offers)."""
        from liftline.models.forest.kernels.routing import add_pair_spreads

        offers, rows, pairs = len(self.scale), bins.shape[1], len(self.roots) // 2
        identity = np.broadcast_to(np.eye(offers + 1)[..., None], (offers + 1, offers + 1, rows))
        solved = _solve(np.concatenate([self._pooled(bins), identity], axis=1))
        residual = np.vstack([-solved[:, 0], np.ones(rows)])
        slopes = np.zeros((offers, rows, len(self.overall)))
        for (one, other), moment in np.ndenumerate(self._square):
            slopes[:, :, moment] += len(self.roots) * solved[1:, 1 + one] * residual[other]
        between, within = np.zeros((2, offers, rows))
        for leaves in self.leaves(bins):
            for sums in zip(slopes, between, within, strict=True):
                add_pair_spreads(leaves, self.moments, *sums)
        variance = sampling_variance(between / pairs, within / pairs, pairs)
        errors = np.sqrt(variance + within / pairs**2)  # the trees' noise that averaging leaves
        return np.stack([solved[1:, 0].T, errors.T], axis=1) * self.scale


def sampling_variance(between: Floats, within: Floats, pairs: int) -> Floats:
    """The variance between bags less the trees' own noise. That difference can fall below zero,
    so this is its posterior mean under a flat prior on the positive numbers."""
    spread = np.maximum(np.maximum(between, within) * np.sqrt(2 / pairs), np.finfo(float).tiny)
    ratio = (between - within) / spread
    return spread * (ratio + np.sqrt(2 / np.pi) / special.erfcx(-ratio / np.sqrt(2)))


def _solve(systems: Floats) -> Floats:
    """Solve [A | B], (size, size + k, rows), for positive definite A. Along the last axis,
    elimination is far quicker than a call to LAPACK for each row."""
    size = len(systems)
    for pivot in range(size):
        scaled = systems[pivot] / systems[pivot, pivot]
        systems -= systems[:, pivot, None] * scaled
        systems[pivot] = scaled
    return systems[:, size:]
