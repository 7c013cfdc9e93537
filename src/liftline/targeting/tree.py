"""A small decision tree that gives out offers, for teams that must deploy readable rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.inference.conditions import among, in_range, or_missing, written
from liftline.inference.encoding import Column, Features
from liftline.numerics.arrays import Floats, Ints, Mask

MAX_DEPTH = 4
# The search holds every answer of every row, so wide tables are searched on fewer rows.
_SEARCH_CELLS, _LEAST_SEARCH_ROWS = 4_000_000, 20_000
_THRESHOLDS = 12
_PAIRED_QUESTIONS = 400
_BLOCK_ROWS = 2_048


@dataclass(frozen=True)
class Question:
    """Is the feature at most `value`, or for a category equal to it? A gap answers no."""

    place: int
    column: Column
    value: float

    def answers(self, matrix: Floats) -> Mask:
        values = matrix[:, self.place]
        return values == self.value if self.column.codes else values <= self.value

    def wording(self, answer: bool) -> str:
        column = self.column
        if column.codes:
            level = column.levels[int(self.value)]
            text = among(column.name, [level], [answer])
        else:
            limit = written(self.value, column)
            text = in_range(column.name, *((None, limit) if answer else (limit, None)))
        return or_missing(text, column.has_gaps and not answer)


@dataclass(frozen=True)
class Fork:
    question: Question
    yes: Fork | int
    no: Fork | int


class PolicyTree:
    """The tree with the largest total gain: exact at depth 2, and looking two levels ahead
    when deeper. Every rule covers at least `min_share` of the rows."""

    def __init__(self, depth: int = 2, min_share: float = 0.02) -> None:
        if not 1 <= depth <= MAX_DEPTH:
            raise LiftlineError(f"A policy tree's depth is 1 to {MAX_DEPTH}; got {depth}.")
        self.depth, self.min_share = depth, min_share

    def fit(self, X: Any, gains: pd.DataFrame) -> Self:
        """`gains` has a column per offer: its predicted or doubly robust gain, net of its cost."""
        features = X if isinstance(X, Features) else Features.learn(X)
        rewards = np.column_stack([np.zeros(len(gains)), gains.to_numpy(float)])
        if len(features) != len(rewards) or not len(rewards) or not np.isfinite(rewards).all():
            raise LiftlineError("`gains` needs a number for every offer in every row of `X`.")
        self.encoder_, self.offers_ = features.encoder, list(gains.columns)
        most = max(_LEAST_SEARCH_ROWS, _SEARCH_CELLS // max(features.matrix.shape[1], 1))
        shuffled = np.random.default_rng(0).permutation(len(rewards))
        questions, rows = (
            _questions(features.take(shuffled[:_LEAST_SEARCH_ROWS])),
            np.sort(shuffled[:most]),
        )
        matrix = np.asfortranarray(features.matrix[rows])
        answers = np.array([each.answers(matrix) for each in questions], bool)
        least = max(1.0, self.min_share * len(rows))
        answers = np.ascontiguousarray(answers.reshape(len(questions), len(rows)).T)
        self.root_ = _grow(questions, answers, rewards[rows], self.depth, least)
        return self

    def predict(self, X: Any) -> pd.Series:
        """Each row's offer, or a gap for none."""
        labels = np.array([None, *self.offers_], object)[self.arms(self.encoder_.transform(X))]
        return pd.Series(labels, X.index if isinstance(X, pd.DataFrame) else None, name="offer")

    def arms(self, features: Features) -> Ints:
        arm = np.zeros(len(features), np.intp)
        for path, leaf in _paths(self.root_):
            met = [question.answers(features.matrix) == answer for question, answer in path]
            arm[np.all(met, axis=0) if met else slice(None)] = leaf
        return arm

    def __str__(self) -> str:
        names = ["no offer", *self.offers_]
        rules = (
            (" and ".join(question.wording(answer) for question, answer in path), names[leaf])
            for path, leaf in _paths(self.root_)
        )
        return "\n".join(f"{f'if {when}' if when else 'always'}: {then}" for when, then in rules)


def _paths(node: Fork | int) -> list[tuple[list[tuple[Question, bool]], int]]:
    if not isinstance(node, Fork):
        return [([], node)]
    return [
        ([(node.question, answer), *path], leaf)
        for answer, child in ((True, node.yes), (False, node.no))
        for path, leaf in _paths(child)
    ]


def _questions(features: Features) -> list[Question]:
    questions = []
    for place, column in enumerate(features.encoder.columns):
        values = features.matrix[:, place]
        values = np.sort(values[~np.isnan(values)])
        cuts = np.arange(min(column.codes, _THRESHOLDS)) if column.codes else np.unique(values)
        if len(cuts) > _THRESHOLDS:
            spread = values[(len(values) - 1) * np.arange(1, _THRESHOLDS + 1) // _THRESHOLDS]
            # Round limits read better, and are then exactly what the rule applies.
            digits = 2 - int(np.floor(np.log10(np.ptp(spread[:-1]) or 1)))
            cuts = np.unique(spread.round(digits))
        questions += [Question(place, column, float(cut)) for cut in cuts]
    return questions


def _split_values(yes: Floats, total: Floats, least: float) -> Floats:
    """The best total after a split. The first axis holds the row count, then each arm's sum."""
    no = total - yes
    allowed = (yes[0] >= least) & (no[0] >= least)
    return np.where(allowed, yes[1:].max(axis=0) + no[1:].max(axis=0), -np.inf)


def _blocks(rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS)]


def _pair_totals(answers: Mask, values: np.ndarray) -> Floats:
    """The sum of `values` over the rows that answer yes to both of each two questions."""
    totals = np.zeros((answers.shape[1],) * 2)
    for sign in (1, -1):
        rows = np.flatnonzero(sign * values > 0)
        for block in _blocks(len(rows)):
            # A matrix's product with itself takes half the time of one with another.
            rooted = answers[rows[block]] * np.sqrt(sign * values[rows[block], None])
            totals += sign * (rooted.T @ rooted)
    return totals


def _grow(
    questions: list[Question], answers: Mask, rewards: Floats, depth: int, least: float
) -> Fork | int:
    counted = np.column_stack([np.ones(len(rewards)), rewards]).astype(np.float32)
    total = counted.sum(axis=0, dtype=float)[:, None]
    leaf = int(total[1:].argmax())
    if not depth or not questions:
        return leaf
    yes = np.sum([counted[rows].T @ answers[rows] for rows in _blocks(len(answers))], axis=0)
    values = _split_values(yes, total, least)
    if depth > 1:
        # With very many questions, pairs are tried among those that move the rewards most.
        spread = (yes[0] * (total[0] - yes[0])).clip(1)
        moved = ((yes[1:] - total[1:] * yes[0] / total[0]) ** 2).sum(axis=0) / spread
        kept = np.sort(np.argsort(-moved, kind="stable")[:_PAIRED_QUESTIONS])
        first = yes[:, kept, None]
        paired = answers if len(kept) == len(questions) else answers[:, kept]
        both = np.stack([_pair_totals(paired, column) for column in counted.T])
        sides = ((both, first), (yes[:, None, kept] - both, total[:, :, None] - first))
        ahead = sum(
            np.maximum(_split_values(inner, side, least).max(axis=1), side[1:, :, 0].max(axis=0))
            for inner, side in sides
        )
        values[kept] = np.where(np.isfinite(values[kept]), ahead, -np.inf)
    best = int(values.argmax())
    if values[best] <= total[1:].max() + 1e-6 * np.abs(rewards).sum():
        return leaf
    side = answers[:, best]
    children = (
        _grow(questions, answers[rows], rewards[rows], depth - 1, least) for rows in (side, ~side)
    )
    return Fork(questions[best], *children)
