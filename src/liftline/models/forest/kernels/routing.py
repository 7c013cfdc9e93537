"""Sending rows down trees. Rows move a node at a time, which needs no unpredictable branch.

A node is four integers: column, cut, left child, right child. A negative child is leaf `~child`.
A cut of `2 * last + first` sends the bins `first..last` left; `first` is 1 when gaps go right.
A negative cut sends left the bins whose bits are set in `level_sets[~cut]`.
"""

from typing import Any

from numba import float64, intp, uintp

from liftline.models.forest.kernels.lanes import LANES, add, load
from liftline.numerics.compiler import helper, kernel


@kernel
def assign_bins(matrix: Any, edges: Any, bins: Any) -> None:
    """Bisect each column's 255 `edges`, which end in infinities. Gaps get bin 0."""
    for start in range(0, len(matrix), 256):
        for column in range(len(edges)):
            for row in range(start, min(start + 256, len(matrix))):
                value = matrix[uintp(row), column]
                below = 0
                for power in range(8):
                    step = 128 >> power
                    below += step * (edges[column, uintp(below + step - 1)] < value)
                bins[column, uintp(row)] = (below + 1) * (value == value)


@helper
def partition(
    bins: Any, column: int, cut: int, level_sets: Any, rows: Any, start: int, end: int, spare: Any
) -> int:
    """Put `rows[start:end]` that go left first, in their order. Return where the others begin."""
    middle = start
    if cut >= 0:
        first = cut & 1
        span = uintp((cut >> 1) - first)
        for place in range(start, end):
            row = rows[uintp(place)]
            rows[uintp(middle)] = spare[uintp(place - middle)] = row
            middle += uintp(bins[column, row] - first) <= span
    else:
        for place in range(start, end):
            row = rows[uintp(place)]
            rows[uintp(middle)] = spare[uintp(place - middle)] = row
            level = bins[column, row]
            middle += intp(level_sets[~cut, uintp(level >> 3)] >> (level & 7)) & 1
    for place in range(end - middle):
        rows[uintp(middle + place)] = spare[place]
    return middle


@kernel
def find_leaves(
    bins: Any, nodes: Any, level_sets: Any, roots: Any, wanted: Any, work: Any, stack: Any, out: Any
) -> None:
    """Write each row's leaf to `out[tree, row]`, for the rows that `wanted[tree // 2]` marks."""
    rows, spare = work[0], work[1]
    for tree in range(len(roots)):
        end = intp(0)
        for row in range(bins.shape[1]):
            rows[uintp(end)] = row
            end += wanted[tree >> 1, row]
        node, start, waiting = intp(roots[tree]), intp(0), 0
        while True:
            if node < 0:
                for place in range(start, end):
                    out[tree, rows[uintp(place)]] = ~node
                if not waiting:
                    break
                waiting -= 1
                node, start, end = stack[waiting, 0], end, stack[waiting, 1]
                continue
            column, cut = intp(nodes[node, 0]), intp(nodes[node, 1])
            middle = partition(bins, column, cut, level_sets, rows, start, end, spare)
            if start < middle < end:
                stack[waiting, 0], stack[waiting, 1] = nodes[node, 3], end
                waiting, end = waiting + 1, middle
            node = intp(nodes[node, 2 + (middle == start)])


@kernel
def add_leaves(leaves: Any, moments: Any, sums: Any) -> None:
    """Add to each row's `sums` the moments of its leaf in each tree."""
    cells = moments.shape[1] // LANES
    for cell in range(cells):
        for tree in range(len(leaves)):
            for row in range(len(sums)):
                add(sums, row * cells + cell, load(moments, leaves[tree, row] * cells + cell))


@kernel
def add_pair_spreads(leaves: Any, moments: Any, slopes: Any, between: Any, within: Any) -> None:
    """Each tree pulls a row's effect by `slopes[row] @ moments[leaf]`. For each pair of trees,
    add the squares of the mean and of half the difference of their pulls."""
    for tree in range(0, len(leaves) - 1, 2):
        for row in range(len(slopes)):
            one, other = leaves[tree, row], leaves[tree + 1, row]
            pull = other_pull = float64(0)
            for moment in range(slopes.shape[1]):
                pull += slopes[row, moment] * moments[one, moment]
                other_pull += slopes[row, moment] * moments[other, moment]
            between[row] += (pull + other_pull) * (pull + other_pull) / 4
            within[row] += (pull - other_pull) * (pull - other_pull) / 4
