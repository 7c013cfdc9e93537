"""Growing honest trees on residuals: which rows each tree gets, and the arrays it works in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from liftline.errors import LiftlineError
from liftline.inference import Units
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.models.forest.binner import BINS, COARSE_BINS, Binner, Bytes
from liftline.models.forest.predictor import MAX_DEPTH, Forest, moment_pairs
from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.numerics.threads import in_threads

Rows = NDArray[np.uint32]
Singles = NDArray[np.float32]
_BLOCK_ROWS = 16_384
MIN_MEMBERS = 4


class Table(NamedTuple):
    """`values` holds the root weight, its products with the treatments and outcome, and the arm."""

    bins: Bytes
    coarse: Bytes
    widths: Ints
    levels: Ints
    gaps: bool
    values: Singles


class Limits(NamedTuple):
    """A child needs `least` rows of each arm. A split needs `rows` rows, and more than `gain`."""

    least: Singles
    rows: int
    columns: int
    depth: int
    gain: float


class Tree(NamedTuple):
    nodes: NDArray[np.int32]
    level_sets: Bytes
    moments: Singles
    importance: Floats


class Workspace(NamedTuple):
    state: NDArray[np.uint64]
    vectors: Singles
    labels: Singles
    totals: Singles
    histogram: Singles
    gains: Singles
    order: Rows
    numeric: Rows
    ranks: Ints
    spare: Rows
    stack: Ints


@dataclass(frozen=True, eq=False)
class Grower:
    """Binned rows and their residuals, from which any number of forests can be grown.

    Trees draw `members`: the clusters, or else the rows, that have any weight.
    """

    binner: Binner
    table: Table
    units: Units
    members: Rows
    scale: Floats
    n_jobs: int | None

    @classmethod
    def of(
        cls, features: Features, residuals: Residuals, units: Units, n_jobs: int | None = None
    ) -> Grower:
        members = np.flatnonzero(units.totals(units.weights))
        if len(members) < MIN_MEMBERS:
            raise LiftlineError(
                f"Honest trees need at least {MIN_MEMBERS} rows or groups; got {len(members)}."
            )
        binner = Binner.learn(features)

        def binned(start: int) -> tuple[Bytes, Bytes]:
            bins = binner.transform(features.matrix[start : start + _BLOCK_ROWS])
            return bins, binner.coarsen(bins)

        starts = range(0, len(features), _BLOCK_ROWS)
        fine, coarse = zip(*in_threads(binned, starts, n_jobs), strict=True)
        bins = np.hstack(fine)
        levels = np.array([column.codes for column in features.encoder.columns], np.intp)
        values, scale = _standardised(residuals, units)
        gaps = not bins.min(axis=1)[levels == 0].all()
        table = Table(bins, np.vstack(coarse), binner.widths, levels, gaps, values)
        return cls(binner, table, units, members.astype(np.uint32), scale, n_jobs)

    def on(self, residuals: Residuals) -> Grower:
        """The same bins with other residuals."""
        values, scale = _standardised(residuals, self.units)
        return replace(self, table=self.table._replace(values=values), scale=scale)

    @cached_property
    def arm_shares(self) -> Floats:
        arm = self.table.values[self.units.weights > 0, -1].astype(np.intp)
        return np.bincount(arm, minlength=len(self.scale) + 1) / len(arm)

    def limits(
        self, leaf: float, columns: int, depth: int = MAX_DEPTH, gain: float = 0.0
    ) -> Limits:
        """Each arm must give a child its share of `leaf` rows."""
        least = np.maximum(np.round(leaf * self.arm_shares), 1).astype(np.float32)
        depth = min(depth, MAX_DEPTH)
        return Limits(least, 2 * int(least.sum()), int(columns), int(depth), float(gain))

    def forest(self, trees: int, limits: Limits, share: float, seed: int) -> tuple[Forest, Bytes]:
        """The forest, and for each pair of trees the packed bits of the rows outside its bag.

        Up to a `share` of a half, two pairs take the two halves of the rows. Every row then
        counts equally often, which makes a forest less noisy than independent bags would.
        """

        def grow_four(first: int) -> tuple[list[Tree], list[Bytes]]:
            rng, grown, unused = np.random.default_rng([seed, first, 2]), [], []
            count = len(self.members)
            bags = divide(self.members, count // 2, rng)
            for pair, bag in zip(range(first, trees, 2), bags, strict=False):
                if share > 0.5:
                    bag = divide(self.members, int(share * count), rng)[0]
                unused.append(np.packbits(~self._marks(bag)))
                for _ in range(min(2, trees - pair)):
                    drawn = bag if share >= 0.5 else divide(bag, max(int(share * count), 2), rng)[0]
                    grown.append(self.tree(*self.halves(drawn, rng), limits, rng))
            return grown, unused

        parts = in_threads(grow_four, range(0, trees, 4), self.n_jobs)
        unused = np.array([bits for _, some in parts for bits in some])
        return self.assemble(
            [tree for some, _ in parts for tree in some], limits, max(share, 0.5)
        ), unused

    def halves(self, members: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
        """The rows that choose a tree's splits, and those that fill its leaves."""
        choosing, filling = divide(members, len(members) // 2, rng)
        return self._rows(choosing), self._rows(filling)

    def tree(self, choosing: Rows, filling: Rows, limits: Limits, rng: np.random.Generator) -> Tree:
        """Grow one tree. The two sets of rows are reordered."""
        from liftline.models.forest.kernels.growing import grow_tree

        most = 2 * len(choosing) // limits.rows + 1
        width = -(-len(moment_pairs(len(self.scale))[0]) // 4) * 4
        tree = Tree(
            np.empty((most, 4), np.int32),
            np.empty((most, BINS // 8), np.uint8),
            np.zeros((most, width), np.float32),
            np.zeros(len(self.table.bins)),
        )
        work = self._workspace(max(len(choosing), len(filling)), limits, rng)
        nodes, sets = grow_tree(self.table, limits, work, choosing, filling, tree)
        kept = tree.nodes[:nodes], tree.level_sets[:sets], tree.moments[: nodes + 1]
        return Tree(kept[0].copy(), kept[1].copy(), kept[2].copy(), tree.importance)

    def assemble(self, trees: list[Tree], limits: Limits, bag_share: float) -> Forest:
        """Join trees, renumbering their nodes, leaves and level sets in place."""
        roots, nodes, leaves, sets = [], 0, 1, 0
        for tree in trees:
            roots.append(nodes if len(tree.nodes) else ~leaves)
            cuts, children = tree.nodes[:, 1], tree.nodes[:, 2:]
            cuts -= np.where(cuts < 0, sets, 0)
            children += np.where(children < 0, -leaves, nodes)
            nodes, leaves = nodes + len(tree.nodes), leaves + len(tree.moments)
            sets += len(tree.level_sets)
        gains = np.sum([tree.importance for tree in trees], axis=0)
        return Forest(
            self.binner,
            np.array(roots, np.int32),
            np.concatenate([tree.nodes for tree in trees]),
            np.concatenate([tree.level_sets for tree in trees]),
            np.concatenate([np.zeros_like(trees[0].moments[:1]), *(t.moments for t in trees)]),
            self._products[moment_pairs(len(self.scale))],
            self.scale,
            gains / (gains.sum() or 1),
            limits.rows // 2,
            bag_share,
            len(self.members),
        )

    @cached_property
    def overall_effects(self) -> Floats:
        return (
            np.linalg.lstsq(self._products[:-1, :-1], self._products[:-1, -1])[0][1:] * self.scale
        )

    @cached_property
    def _products(self) -> Floats:
        variables = self.table.values[:, :-1].astype(float)
        return variables.T @ variables / len(variables)

    def _marks(self, members: Rows) -> Mask:
        marked = np.zeros(len(self.units), bool)
        marked[members] = True
        return marked if self.units.clusters is None else marked[self.units.clusters]

    def _rows(self, members: Rows) -> Rows:
        if self.units.clusters is None:
            return members
        return np.flatnonzero(self._marks(members) & (self.units.weights > 0)).astype(np.uint32)

    def _workspace(self, rows: int, limits: Limits, rng: np.random.Generator) -> Workspace:
        offers, cells = len(self.scale), max((limits.columns + 3) * COARSE_BINS, 2 * BINS)
        return Workspace(
            state=rng.bit_generator.random_raw(1),
            vectors=np.empty((offers + 3, rows), np.float32),
            labels=np.empty((offers, 4 * rows), np.float32),
            totals=np.empty((offers, 3), np.float32),
            histogram=np.empty((offers, 4 * cells), np.float32),
            gains=np.empty(cells, np.float32),
            order=np.arange(len(self.table.bins), dtype=np.uint32),
            numeric=np.empty(limits.columns + 4, np.uint32),
            ranks=np.empty(BINS, np.intp),
            spare=np.empty(rows, np.uint32),
            stack=np.empty((MAX_DEPTH, 5), np.intp),
        )


def divide(members: Rows, count: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """`count` members at random, and the rest. Both stay in order, which memory is quickest in."""
    if count >= len(members):
        return members.copy(), members[:0]
    # Tossing a coin for each, then mending the count, is several times faster than a shuffle.
    tosses = np.asarray(rng.bit_generator.random_raw(len(members) // 8 + 1)).view(np.uint8)
    chosen = tosses[: len(members)] < 256 * count // len(members)
    excess = np.count_nonzero(chosen) - count
    side = np.flatnonzero(chosen if excess > 0 else ~chosen)
    chosen[side[rng.choice(len(side), abs(excess), replace=False)]] = excess < 0
    return members.compress(chosen), members.compress(~chosen)


def _standardised(residuals: Residuals, units: Units) -> tuple[Singles, Floats]:
    """The table's `values`, of a size that suits float32, and the scale of their slopes."""
    variables = [*residuals.treatment.T, residuals.outcome]
    spreads = np.array([np.sqrt(units.shares @ variable**2) or 1.0 for variable in variables])
    root = np.sqrt(units.shares * len(units))
    values = np.empty((len(units), len(variables) + 2), np.float32)
    values[:, 0] = root
    for place, (variable, spread) in enumerate(zip(variables, spreads, strict=True), start=1):
        values[:, place] = variable * root / spread
    # Only a row's own offer has a residual above zero. An amount has two arms: high and low.
    offered = residuals.treatment > 0
    values[:, -1] = offered.any(axis=1) * (1 + offered.argmax(axis=1))
    return values, spreads[-1] / spreads[:-1]
