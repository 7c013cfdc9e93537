"""Finding a node's best split.

For each offer, a row carries four labels: its score (the treatment times the node's regression
residual), its information (the treatment squared), and whether it is in that offer or in control.
A histogram is (offers, 4 * cells): the labels' sums for each bin of each column searched.
A split's gain is the score test's statistic for "the effects are equal on both sides".
"""

from typing import Any

import numpy as np
from numba import float32, intp, uintp

from liftline.models.forest.binner import BINS, COARSE_BINS
from liftline.models.forest.kernels.lanes import LANES, add, load
from liftline.numerics.compiler import helper

# Each child holds at least this share of its parent's information.
_MIN_SHARE = float32(0.05)
# Rows are taken in runs that stay in the fastest cache while every column is visited.
_RUN = 256
# A level's mean score is shrunk as if this many more rows had scored zero.
_LEVEL_PRIOR_ROWS = 10


@helper
def gather(values: Any, rows: Any, vectors: Any) -> None:
    """Copy the rows' values into one contiguous vector for each variable."""
    for place in range(len(rows)):
        lanes = rows[place]
        for variable in range(4):
            vectors[variable, place] = values[lanes, variable]
    for variable in range(4, len(vectors)):
        for place in range(len(rows)):
            vectors[variable, place] = values[rows[place], variable]


@helper
def dot(vectors: Any, one: int, other: int, count: int) -> Any:
    total = float32(0)
    for place in range(count):
        total += vectors[uintp(one), place] * vectors[uintp(other), place]
    return total


@helper
def label(vectors: Any, count: int, least: Any, labels: Any, totals: Any) -> float:
    """Regress the outcome on the treatments, by Gram-Schmidt, and label the rows.

    Return the residual variance, or 0 if the node cannot be split.
    """
    outcome, arm = len(vectors) - 2, len(vectors) - 1
    for basis in range(outcome):
        length = dot(vectors, basis, basis, count)
        if not length > 0:
            return 0.0
        for later in range(basis + 1, outcome + 1):
            slope = dot(vectors, basis, later, count) / length
            source, target = vectors[basis], vectors[later]
            for place in range(count):
                target[place] -= slope * source[place]
    for offer in range(len(labels)):
        information = offered = controls = float32(0)
        for place in range(count):
            treatment = vectors[offer + 1, place]
            is_offered = float32(vectors[uintp(arm), place] == float32(offer + 1))
            is_control = float32(vectors[uintp(arm), place] == float32(0))
            labels[offer, LANES * place] = treatment * vectors[uintp(outcome), place]
            labels[offer, LANES * place + 1] = treatment * treatment
            labels[offer, LANES * place + 2] = is_offered
            labels[offer, LANES * place + 3] = is_control
            information += treatment * treatment
            offered += is_offered
            controls += is_control
        if offered < 2 * least[offer + 1] or controls < 2 * least[0]:
            return 0.0
        totals[offer, 0], totals[offer, 1], totals[offer, 2] = information, offered, controls
    return dot(vectors, outcome, outcome, count) / count


@helper
def clear(histogram: Any, cells: int) -> None:
    for offer in range(len(histogram)):
        for place in range(LANES * cells):
            histogram[offer, place] = 0


@helper
def fill_coarse(coarse: Any, columns: Any, rows: Any, labels: Any, histogram: Any) -> None:
    """Histograms of `columns`, whose number is a multiple of four."""
    for offer in range(len(labels)):
        sums, own = histogram[offer], labels[offer]
        for start in range(0, len(rows), _RUN):
            for slot in range(0, len(columns), 4):
                first, second = columns[slot], columns[slot + 1]
                third, fourth = columns[slot + 2], columns[slot + 3]
                cell = slot * COARSE_BINS
                for place in range(start, min(start + _RUN, len(rows))):
                    row, lanes = rows[uintp(place)], load(own, place)
                    add(sums, cell + coarse[row, first], lanes)
                    add(sums, cell + COARSE_BINS + coarse[row, second], lanes)
                    add(sums, cell + 2 * COARSE_BINS + coarse[row, third], lanes)
                    add(sums, cell + 3 * COARSE_BINS + coarse[row, fourth], lanes)


@helper
def fill_fine(bins: Any, rows: Any, labels: Any, histogram: Any) -> None:
    for offer in range(len(labels)):
        sums, own = histogram[offer], labels[offer]
        for place in range(len(rows)):
            add(sums, bins[rows[place]], load(own, place))


@helper
def sort_levels(histogram: Any, levels: int, prior: float, keys: Any, ranks: Any) -> int:
    """Put a category's cells in order of their mean score. Return how many hold rows."""
    present = 0
    for level in range(levels):
        score = information = 0.0
        for offer in range(len(histogram)):
            score += histogram[offer, LANES * level]
            information += histogram[offer, LANES * level + 1]
        keys[level] = score / (information + _LEVEL_PRIOR_ROWS * prior)
        present += information > 0
    for level in range(levels):
        rank, key = 0, keys[level]
        for other in range(levels):
            rank += (keys[other] < key) | ((keys[other] == key) & (other < level))
        ranks[level] = rank
    for offer in range(len(histogram)):
        for place in range(LANES * levels):
            histogram[offer, LANES * BINS + place] = histogram[offer, place]
        for place in range(LANES * levels):
            moved = LANES * ranks[place >> 2] + (place & 3)
            histogram[offer, moved] = histogram[offer, LANES * BINS + place]
    return present


@helper
def best_cut(
    histogram: Any, columns: int, width: int, gaps: bool, totals: Any, least: Any, gains: Any
) -> tuple[float, int]:
    """The highest gain, and `2 * cell + (1 if gaps go right)` for the last cell on the left."""
    cells, best, found = columns * width, float32(0), -1
    for gaps_right in range(1 + gaps):
        for cell in range(cells):
            gains[cell] = 0
        for offer in range(len(histogram)):
            sums = histogram[offer]
            for start in range(0, cells, width):
                if gaps_right:  # take the gaps back out of the running sums
                    for lane in range(LANES):
                        sums[LANES * start + lane] *= float32(-1)
                running = load(sums, start)
                for cell in range(start + 1, start + width):
                    added = add(sums, cell, running)
                    running = running if gaps_right else added
            information, offered, controls = totals[offer, 0], totals[offer, 1], totals[offer, 2]
            few_offered, few_controls, little = least[offer + 1], least[0], _MIN_SHARE * information
            for cell in range(cells):
                score, left = sums[LANES * cell], sums[LANES * cell + 1]
                left_offered, left_controls = sums[LANES * cell + 2], sums[LANES * cell + 3]
                balanced = (
                    (left >= little)
                    & (left <= information - little)
                    & (left_offered >= few_offered)
                    & (left_offered <= offered - few_offered)
                    & (left_controls >= few_controls)
                    & (left_controls <= controls - few_controls)
                )
                gain = score * score * information / (left * (information - left))
                gains[cell] += gain if balanced else float32(-np.inf)
        for cell in range(cells):
            if gains[cell] > best:
                best, found = gains[cell], 2 * cell + gaps_right
    return best, intp(found)
