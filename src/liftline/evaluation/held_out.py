"""From a held-out table and its scores, as users have them, to a `Ranking`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.evaluation.ranking import Order, Ranking
from liftline.inference import CrossFit, Nuisances, Sample, Scores
from liftline.inference.labels import as_numbers
from liftline.inference.sample import refuse_shuffled
from liftline.names import offer_place
from liftline.numerics.arrays import Floats, Ints
from liftline.text import spelling

_STRATUM_ROWS = 30


def qini(
    y: Any,
    score: Any,
    treatment: Any,
    *,
    control: Any = None,
    propensity: Any = None,
    offer: Any = None,
    features: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: int = 0,
) -> Ranking:
    """Judge `score` on rows that did not fit it. See `.area`, `.curve()` and `.groups()`.

    With several offers, `score` has a column for each, or `offer` names the one that it ranks.
    `features` narrow the intervals and let the propensity be estimated. With neither features nor
    a propensity the test is taken as randomised, unless the score predicts the arm.
    """
    refuse_shuffled(y, score, treatment)
    assumed = propensity is None and features is None
    sample = Sample.of(
        features,
        y,
        treatment,
        control=control,
        propensity="randomized" if assumed else propensity,
        sample_weight=sample_weight,
        groups=groups,
    )
    priority, arm = _priorities(score, offer, sample)
    if assumed:
        _refuse_confounded(sample, priority)
    crossfit = CrossFit(sample, seed=random_state, measuring=True)
    rows = crossfit.overlap.rows
    kept = slice(None) if rows.all() else rows
    if features is not None:
        return Ranking(crossfit.scores.take(kept), priority[kept], arm[kept])
    # The rank stands in for features. That narrows the intervals, and without it they would
    # overlook that the arms' shares were estimated.
    sample = sample.take(kept)
    order = Order(priority[kept], sample.units)
    stratum = order.groups(_strata(sample))
    nuisances = Nuisances.by_stratum(sample, crossfit.overlap.propensity[kept], stratum)
    return Ranking(Scores.of(sample, nuisances), order, arm[kept])


def _strata(sample: Sample) -> int:
    """Ten, or fewer where the smallest arm would be spread too thin."""
    return int(np.clip(sample.units.count() * sample.arm_shares.min() // _STRATUM_ROWS, 1, 10))


def _priorities(score: Any, offer: Any, sample: Sample) -> tuple[Floats, Ints]:
    offers = list(map(spelling, sample.offers))
    code = 1 if offer is None else 1 + offer_place(offer, sample.offers)
    if np.ndim(score) == 2 and np.shape(score)[1] > 1:
        if not isinstance(score, pd.DataFrame) and np.shape(score)[1] == len(offers):
            score = pd.DataFrame(score, columns=offers)
        columns = {spelling(name): values for name, values in pd.DataFrame(score).items()}
        if offers - columns.keys():
            raise LiftlineError(f"The score needs a column for each of {list(sample.offers)}.")
        if offer is None:
            table = np.column_stack([as_numbers(columns[o], "score", len(sample)) for o in offers])
            return table.max(axis=1), table.argmax(axis=1) + 1
        score = columns[spelling(offer)]
    if offer is None and len(offers) > 1:
        raise LiftlineError(
            f"There are several offers, {list(sample.offers)}. Give a score column for each, or "
            "name the `offer` that this score ranks."
        )
    return as_numbers(score, "score", len(sample)), np.full(len(sample), code)


def _refuse_confounded(sample: Sample, priority: Floats) -> None:
    above = priority > np.median(priority[:: 1 + len(priority) // 10_000])
    side = above - sample.units.shares @ above
    for code, share in list(enumerate(sample.arm_shares))[1:]:
        if sample.units.mean(side * ((sample.arm == code) - share)).p_value < 1e-6:
            raise LiftlineError(
                "The score predicts the arm, so these rows are not from a randomised test and a "
                "plain comparison would be biased. Pass the `propensity`, or the `features` to "
                "estimate it from."
            )
