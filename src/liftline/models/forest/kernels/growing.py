"""Growing one honest tree. `routing` describes the nodes, and `splitting` the search."""

from typing import Any

from numba import intp, uint64

from liftline.models.forest.binner import COARSE_BINS
from liftline.models.forest.kernels.routing import partition
from liftline.models.forest.kernels.splitting import (
    best_cut,
    clear,
    dot,
    fill_coarse,
    fill_fine,
    gather,
    label,
    sort_levels,
)
from liftline.numerics.compiler import helper, kernel

# Sorting a category's levels finds about this much gain for each level in pure noise.
_GAIN_OF_A_LEVEL = 0.7
# An ordered column finds as much in noise as this many levels do.
_FREE_LEVELS = 5
# Importance counts only the gain above this, plus two an offer: the best of many useless cuts.
_GAIN_BY_CHANCE = 8


@helper
def _draw_columns(state: Any, order: Any, tried: int, levels: Any, numeric: Any) -> int:
    """Shuffle `tried` columns to the front of `order`. List the numeric ones, in fours."""
    count = 0
    for place in range(tried):
        state[0] = state[0] * uint64(6364136223846793005) + uint64(1442695040888963407)
        other = place + (intp(state[0] >> uint64(33)) * (len(order) - place) >> 31)
        order[place], order[other] = order[other], order[place]
        numeric[count] = order[place]
        count += levels[order[place]] == 0
    while count & 3:
        numeric[count] = numeric[0]
        count += 1
    return count


@helper
def _choose_split(
    table: Any, limits: Any, work: Any, rows: Any, noise: float, level_set: Any
) -> tuple[float, int, int]:
    """The best gain, column and cut. A cut of -1 stands for the levels put in `level_set`.

    Numeric columns compete on coarse bins, and only the winner is searched on all of its bins.
    """
    histogram, labels, totals, gains = work.histogram, work.labels, work.totals, work.gains
    order, numeric, ranks, least = work.order, work.numeric, work.ranks, limits.least
    count = _draw_columns(work.state, order, limits.columns, table.levels, numeric)
    clear(histogram, count * COARSE_BINS)
    fill_coarse(table.coarse, numeric[:count], rows, labels, histogram)
    _, cut = best_cut(histogram, count, intp(COARSE_BINS), table.gaps, totals, least, gains)
    winner = intp(numeric[cut // (2 * COARSE_BINS)]) if cut >= 0 else -1
    best, best_column, best_found = limits.gain, -1, 0
    for place in range(limits.columns):
        column = intp(order[place])
        levels, width = table.levels[column], table.widths[column]
        if column != winner and not levels:
            continue
        clear(histogram, width)
        fill_fine(table.bins[column], rows, labels, histogram)
        gaps, luck = histogram[0, 1] > 0 and not levels, 0.0
        if levels:
            present = sort_levels(histogram, width, totals[0, 0] / len(rows), gains, ranks)
            luck = _GAIN_OF_A_LEVEL * max(present - _FREE_LEVELS, 0)
        gain, cut = best_cut(histogram, intp(1), width, gaps, totals, least, gains)
        if cut < 0 or gain / noise - luck <= best:
            continue
        best, best_column, best_found = gain / noise - luck, column, -1 if levels else cut
        if levels:
            for byte in range(len(level_set)):
                level_set[byte] = 0
            for level in range(width):
                level_set[level >> 3] |= (ranks[level] <= cut >> 1) << (level & 7)
        elif not gaps:  # any that come later join the larger side
            best_found += 2 * histogram[0, 2 * cut + 1] < totals[0, 0]
    return best, best_column, best_found


@kernel
def grow_tree(table: Any, limits: Any, work: Any, choosing: Any, filling: Any, tree: Any) -> Any:
    """Choose splits on the rows `choosing`, and fill the leaves from the rows `filling`.

    Return the numbers of nodes and of level sets. There is one leaf more than there are nodes.
    """
    vectors, stack, bins, spare = work.vectors, work.stack, table.bins, work.spare
    nodes, level_sets, moments = tree.nodes, tree.level_sets, tree.moments
    start, end, fill_start, fill_end = intp(0), len(choosing), intp(0), len(filling)
    node_count = leaf_count = set_count = waiting = depth = parent = side = intp(0)
    chance = _GAIN_BY_CHANCE + 2 * len(work.labels)
    while True:
        gain, column, cut = 0.0, -1, 0
        if depth < limits.depth and end - start >= limits.rows and fill_end - fill_start > 1:
            rows = choosing[start:end]
            gather(table.values, rows, vectors)
            noise = label(vectors, len(rows), limits.least, work.labels, work.totals)
            if noise > 0:
                gain, column, cut = _choose_split(
                    table, limits, work, rows, noise, level_sets[set_count]
                )
        if column >= 0:
            cut = ~set_count if cut < 0 else cut
            middle = partition(bins, column, cut, level_sets, choosing, start, end, spare)
            fill_middle = partition(
                bins, column, cut, level_sets, filling, fill_start, fill_end, spare
            )
            # A side that nothing would fill is dropped, and the other takes the node's place.
            if fill_middle == fill_start:
                start = middle
            elif fill_middle == fill_end:
                end = middle
            else:
                tree.importance[column] += max(gain - chance, 0.0) * (end - start)
                nodes[parent, 2 + side] = node_count
                parent, side, depth = node_count, 0, depth + 1
                nodes[parent, 0], nodes[parent, 1] = column, cut
                stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = parent, depth, middle
                stack[waiting, 3], stack[waiting, 4] = end, fill_end
                node_count, set_count, waiting = node_count + 1, set_count + (cut < 0), waiting + 1
                end, fill_end = middle, fill_middle
            continue
        count, moment = fill_end - fill_start, 0
        gather(table.values, filling[fill_start:fill_end], vectors)
        for one in range(len(vectors) - 2):
            for other in range(one, len(vectors) - 1):
                moments[leaf_count, moment] = dot(vectors, one, other, count) / count
                moment += 1
        nodes[parent, 2 + side] = ~leaf_count
        leaf_count += 1
        if not waiting:
            return node_count, set_count
        waiting -= 1
        parent, side, depth, start = stack[waiting, 0], 1, stack[waiting, 1], stack[waiting, 2]
        end, fill_start, fill_end = stack[waiting, 3], fill_end, stack[waiting, 4]
