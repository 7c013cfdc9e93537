"""Training on a weighted sample where an experiment has more rows than are worth fitting."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from liftline.numerics.arrays import Floats, Ints
from liftline.text import spelling

# However many groups there are, each keeps enough rows to be split and measured.
_LEAST_KEPT = 50


def fair_shares(sizes: Sequence[int] | Ints, total: int) -> Ints:
    """At most `total` in all: small groups are kept whole, and the others cut to one size."""
    ordered = np.sort(sizes)
    whole = np.cumsum(ordered) - ordered
    most = ((total - whole) // np.arange(len(ordered), 0, -1)).max()
    return np.minimum(sizes, max(most, _LEAST_KEPT))


def sample_rows(
    arm: pd.Series, outcome: pd.Series, chances: pd.DataFrame, size: int, seed: int
) -> tuple[Ints, Floats]:
    """About `size` rows, and how many each stands for.

    Rows are grouped by arm, by whether the outcome is the commonest one, and by the order of
    magnitude of their known chance of that arm. Those in small groups say the most about effects.
    """
    arms, labels = pd.factorize(arm, use_na_sentinel=False)
    outcomes = pd.factorize(outcome)[0]
    # Gaps are a group, and so still come to light.
    kind = np.where(outcomes < 0, 2, outcomes != np.bincount(outcomes + 1).argmax() - 1)
    rarity = np.zeros(len(arm), np.int8)
    for code, label in enumerate(map(spelling, labels)):
        if label in chances:
            own = chances[label].to_numpy()[arms == code]
            rarity[arms == code] = -np.log10(np.nan_to_num(own).clip(1e-9, 1))
    group = pd.factorize((arms * 3 + kind) * 10 + rarity)[0]
    sizes = np.bincount(group)
    kept, random = fair_shares(sizes, size), np.random.default_rng(seed)
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(sizes)[:-1])
    drawn = [random.choice(*pair, replace=False) for pair in zip(members, kept, strict=True)]
    rows = np.sort(np.concatenate(drawn))
    return rows, (sizes / kept)[group[rows]]


def describe_sample(kept: int, rows: int) -> str:
    return (
        f"Trained and graded on a sample of {kept:,} of {rows:,} rows, in which small arms and "
        "rare outcomes are kept first. Each row is weighted for those that it stands for, so "
        "effects and intervals are for all rows. `models.max_rows` sets the size."
    )
