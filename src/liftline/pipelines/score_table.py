"""The rows and columns that a scoring run writes."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

from liftline.data import Workers, write_table
from liftline.data.engine import literal, new_path, parquet_sql
from liftline.data.stretches import Stretch
from liftline.errors import LiftlineError
from liftline.mlflow_config.deployment import Deployment
from liftline.numerics.arrays import Floats
from liftline.pipelines.barring import REASONS
from liftline.pipelines.forecasts import BEST, Predicted, Scorer
from liftline.pipelines.ledger import OFFER, PLANNED, PROBABILITY, TIME
from liftline.targeting.decisions import Rule
from liftline.targeting.menu import Menu

VERSION, RANK = "model_version", "rank"


@dataclass(frozen=True, eq=False)
class Written:
    """One stretch's file and, of its decisions, the gain, the spend and each offer's count."""

    file: Path
    totals: Floats


@dataclass(frozen=True)
class ScoreTable:
    """`keys` and `carried` are columns of the audience. `as_of` is a time, or one of the keys."""

    scorer: Scorer
    keys: list[str]
    carried: list[str]
    version: int
    as_of: datetime | str
    rule: Rule | None

    def write(self, ranks: Path, part: Predicted) -> Written:
        deployment, stretch = Deployment.load(self.scorer.model_file), part.stretch
        own = stretch.read([*dict.fromkeys([*self.keys, *self.carried])])
        rows = range(stretch.start, stretch.start + stretch.rows)
        columns = {key: own[key] for key in self.keys} or {"row": np.array(rows) + 1}
        added = deployment.score_columns(part["effects"])
        added[RANK] = Stretch(0, stretch.rows, {ranks: rows}).read([RANK])[RANK]
        if deployment.support is not None:
            added["extrapolated"] = part["extrapolated"]
        totals: Floats = np.empty(0)
        if self.rule:
            decided, totals = _decisions(deployment, part, self.rule, self.scorer)
            added |= decided
        if clash := {*columns, *self.carried} & {*added, VERSION}:
            raise LiftlineError(f"Scores have their own column {clash.pop()!r}. Rename yours.")
        columns |= added | {name: own[name] for name in self.carried}
        columns[VERSION] = np.full(stretch.rows, self.version)
        as_of = self.as_of
        columns[TIME] = own[as_of] if isinstance(as_of, str) else pd.Series(as_of, range(len(rows)))
        file = new_path(self.scorer.scratch)
        feather.write_feather(pa.table(columns), file, "uncompressed")
        return Written(file, totals)


def _decisions(
    deployment: Deployment, part: Predicted, rule: Rule, scorer: Scorer
) -> tuple[dict[str, Any], Floats]:
    assert scorer.policy is not None
    entrants = part.entrants(scorer.policy.min_return)
    made, menu = rule.apply(entrants), Menu(part["gains"], part["costs"])
    chances = rule.lottery.probabilities(made.planned, entrants.eligible)
    (gain, cost), totals = menu.of(made.arm), menu.totals(made.arm)
    arms, reasons = (
        (deployment.model.control_, *deployment.offers),
        (*REASONS, "holdout", "explore"),
    )
    by_lottery = entrants.eligible & (made.forced >= 0)
    reason = np.where(by_lottery, len(REASONS) + (made.forced > 0), part["barred"])
    columns = {
        OFFER: pa.array(arms).take(made.arm),
        "reason": pa.array(reasons).take(reason),
        PLANNED: pa.array(arms).take(made.planned),
        "expected_gain": gain,
        "expected_cost": cost,
        "baseline": part["baseline"],
        PROBABILITY: chances[np.arange(len(chances)), made.arm],
        **{f"{PROBABILITY}_{label}": chances[:, code] for code, label in enumerate(arms)},
    }
    return columns, np.append(totals.gain, totals.used)


def ranked(parts: list[Predicted], scratch: Path, workers: Workers) -> Path:
    """A file of each row's rank, in the audience's order. Ties go to the earlier row."""
    best = parquet_sql(part.folder / BEST for part in parts)
    with workers.open_engine(scratch) as engine:
        file = engine.scratch_path()
        engine.run(
            f"COPY (SELECT row_number() OVER (ORDER BY best DESC, position) AS {RANK} FROM {best} "
            f"ORDER BY position) TO {literal(file)} (FORMAT parquet)"
        )
    return file


def concatenate(parts: list[Written], file: Path) -> None:
    write_table((feather.read_table(part.file) for part in parts), file)
