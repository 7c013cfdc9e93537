"""What scoring runs leave behind: the decision log, scores, and a record of each run."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from liftline.data import Duration, Source, Spec, write_text
from liftline.errors import LiftlineError
from liftline.pipelines.campaign import Campaign
from liftline.targeting.policy import Pricing

FORMAT_VERSION = 1
# The columns that make the log an experiment table.
TIME, OFFER, PROBABILITY = "as_of", "offer", "probability"
PLANNED = "planned_offer"
_PADDED_NUMBER = r"^0*(\d+?)(\.0+)?$"
_STAMP = "%Y-%m-%dT%H%M%SZ"


class ScoringRun(Spec):
    """`arms` lists control first. `shifts` is each feature's, and the scores', stability index.
    A run that made decisions has `pricing`, and its expected `spend` and `gain`. One made
    `in_hindsight` came so long after its time that its offers cannot have been sent then."""

    format_version: int = FORMAT_VERSION
    as_of: datetime
    version: int
    arms: tuple[str, ...]
    rows: int
    shifts: dict[str, float]
    score_shift: float
    notes: tuple[str, ...] = ()
    pricing: Pricing | None = None
    counts: dict[str, int] = {}  # noqa: RUF012
    spend: float = 0
    gain: float = 0
    cooling_off: Duration | None = None
    in_hindsight: bool = False
    decided_at: datetime | None = None
    delivered: bool = False

    @property
    def turn(self) -> datetime:
        """What orders runs as they were decided, which for a backfill is not by `as_of`."""
        return self.decided_at or self.as_of


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime(_STAMP)


def customer_keys(ids: pd.Series) -> pd.Series:
    """One spelling for an id, so that 007 in one table finds 7 or 7.0 in another."""
    text = ids.astype(str).str.strip().str.lower()
    return text.str.replace(_PADDED_NUMBER, r"\1", regex=True)


def customer_key_sql(column: str) -> str:
    return rf"regexp_replace(lower(trim({column}::VARCHAR)), '{_PADDED_NUMBER}', '\1')"


class Ledger:
    """A run's record is written first and its table last. The table's presence is the commitment:
    a run that is killed before it has decided nothing."""

    def __init__(self, campaign: Campaign) -> None:
        self.folder, self._local = campaign.output, campaign.schedule.local
        self.decisions = self.folder / "decisions"

    def table(self, run: ScoringRun) -> Path:
        folder = self.decisions if run.pricing else self.folder / "scores"
        return folder / f"{stamp(run.as_of)}.parquet"

    def source(self, run: ScoringRun) -> Source:
        return Source(path=self.table(run))

    def record(self, run: ScoringRun) -> None:
        write_text(run.model_dump_json(indent=2), self._record_file(run.as_of, bool(run.pricing)))

    def times(self, *, decided: bool = True) -> list[datetime]:
        """When runs were completed, earliest first."""
        files = (self.decisions if decided else self.folder / "scores").glob("????-*Z.parquet")
        return sorted(datetime.strptime(file.stem, _STAMP).replace(tzinfo=UTC) for file in files)

    def run(self, moment: datetime, *, decided: bool = True) -> ScoringRun:
        file = self._record_file(moment, decided)
        try:
            content: dict[str, Any] = json.loads(file.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise LiftlineError(f"{file} was written by a newer Liftline. Upgrade to read it.")
            return ScoringRun.model_validate(content)
        except (OSError, KeyError, json.JSONDecodeError, ValidationError) as error:
            raise LiftlineError(f"{file} is missing or damaged. Restore it.") from error

    def cools(self, one: datetime, other: datetime, cooling_off: timedelta | None) -> bool:
        """By the local clock, so that a weekly run is still a week later when the clocks change."""
        one, other = (self._local(time).replace(tzinfo=None) for time in (one, other))
        return cooling_off is not None and abs(one - other) < cooling_off

    def cooling(self, moment: datetime, cooling_off: timedelta | None) -> dict[Path, str]:
        """Decisions shortly before, or after a backfill, each with its control."""
        others = (time for time in self.times() if time != moment.astimezone(UTC))
        near = (self.run(time) for time in others if self.cools(moment, time, cooling_off))
        return {self.table(run): run.arms[0] for run in near}

    def _record_file(self, moment: datetime, decided: bool) -> Path:
        return self.folder / "runs" / f"{stamp(moment)}{'' if decided else '-scores'}.json"
