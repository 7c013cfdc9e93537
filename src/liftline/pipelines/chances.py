"""Each row's chance of each arm, as a campaign states it or its test shows it."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from liftline.inference.labels import as_column, as_numbers
from liftline.numerics.categories import label_codes
from liftline.pipelines.campaign import Experiment
from liftline.pipelines.experiment import stated_chances
from liftline.text import spelling

_PERIODS = 20


def known_chances(experiment: Experiment, frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Each row's known chance of each arm; no columns if they have to be estimated."""
    if stated := stated_chances(experiment):
        chances = pd.DataFrame(
            {
                spelling(arm): frame[chance] if isinstance(chance, str) else chance
                for arm, chance in stated.items()
            },
            frame.index,
        ).apply(pd.to_numeric, errors="coerce")
        if experiment.control is not None and spelling(experiment.control) not in chances:
            chances[spelling(experiment.control)] = (1 - chances.sum(axis=1)).clip(0)
        return chances
    if experiment.assignment == "observational":
        return frame[[]]
    arm, labels = label_codes(as_column(frame[experiment.treatment], "treatment"))
    arms, period = list(map(spelling, labels)), np.zeros(len(frame), np.intp)
    if experiment.time:
        times = frame[experiment.time]
        places = times.rank(method="min", pct=True) * _PERIODS // 1
        period = pd.factorize(times if times.nunique() <= 5 * _PERIODS else places)[0]
    weights = as_numbers(frame[experiment.weight], "weight") if experiment.weight else None
    shape = period.max() + 1, len(arms)
    counts = np.bincount(period * shape[1] + arm, weights, shape[0] * shape[1]).reshape(shape)
    # Pooling periods with different splits would mistake a good week for a good offer.
    if (
        min(shape) > 1
        and stats.chi2_contingency(counts * len(arm) / counts.sum() + 1e-9).pvalue < 1e-4
    ):
        notes.append("The split between arms changed over time, so each period's own is used.")
    else:
        counts, period = counts.sum(axis=0, keepdims=True), 0 * period
    return pd.DataFrame((counts / counts.sum(axis=1, keepdims=True))[period], frame.index, arms)


def precision(chances: pd.DataFrame) -> float:
    """What a row of this design tells about the offers, as the inverse of its scores' variance."""
    drawn = chances.to_numpy()[chances.max(axis=1) < 1]
    variance = (1 / drawn[drawn > 0]).sum()
    return len(drawn) / variance if variance else 0.0
