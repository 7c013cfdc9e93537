"""Which logged decisions can be judged by their outcomes, given the offers that came after them.

Whoever was offered something, or was held out from an offer, then cools off. Others may get an
offer within the outcome window, and so no longer show what happens without one. Since the chance
of that was logged too, those who got none can stand for them.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

import numpy as np
import pandas as pd

from liftline.data import Source
from liftline.data.engine import Engine, identifier, literal
from liftline.data.fetching import fetch
from liftline.data.scan import scan
from liftline.data.spec import format_duration
from liftline.data.writing import scratch_folder
from liftline.errors import LiftlineError
from liftline.features import EventOutcome
from liftline.features.clock import MICROSECOND, micros
from liftline.features.filters import label_sql
from liftline.numerics.arrays import Floats
from liftline.pipelines.campaign import Campaign, Experiment
from liftline.pipelines.ledger import OFFER, PROBABILITY, TIME, Ledger, ScoringRun, customer_key_sql
from liftline.text import spelling


@dataclass(frozen=True)
class FollowUp:
    """Of all the `logged` runs, those that can be judged. Each is a key of `later`, by its time,
    with the runs that were decided after it and reach into its outcome window."""

    campaign: Campaign
    logged: list[ScoringRun]
    later: dict[datetime, list[ScoringRun]]
    notes: list[str]

    @classmethod
    def of(cls, campaign: Campaign) -> FollowUp:
        outcome, ledger = campaign.experiment.outcome, Ledger(campaign)
        if not isinstance(outcome, EventOutcome):
            return cls(campaign, [], {}, [])
        logged, reach, time = (
            list(map(ledger.run, ledger.times())),
            _reach(outcome),
            attrgetter("as_of"),
        )
        sent, later = [run for run in logged if not run.in_hindsight], {}
        for run in sent:
            first = bisect_right(sent, run.as_of - reach, key=time)
            near = sent[first : bisect_left(sent, run.as_of + reach, key=time)]
            after = [other for other in near if other.turn > run.turn]
            if all(ledger.cools(run.as_of, other.as_of, other.cooling_off) for other in after):
                later[run.as_of] = after
        causes = {
            "they were decided long after their as-of time, so their offers cannot have been "
            "sent then.": len(logged) - len(sent),
            _crowded(outcome): len(sent) - len(later),
        }
        notes = [
            f"{count:,} of {len(logged):,} runs are left out: {cause}"
            for cause, count in causes.items()
            if count
        ]
        return cls(campaign, logged, later, notes)

    @property
    def runs(self) -> list[ScoringRun]:
        return [run for run in self.logged if run.as_of in self.later]

    def weights(self, log: Experiment, frame: pd.DataFrame) -> Floats:
        """For each row of a decision log, or of a copy of some part of one: 0 if its run cannot be
        judged or another offer followed, and otherwise one over the chance that none would."""
        outcome = log.outcome
        if not (isinstance(outcome, EventOutcome) and log.id and log.time):
            return np.ones(len(frame))
        zoned = frame[log.time].dt.tz is not None
        times = frame[log.time].dt.as_unit("us").astype("int64").to_numpy()
        runs = {self._micros(run, zoned): run for run in self.logged}
        judged = ~np.isin(times, [at for at, run in runs.items() if run.as_of not in self.later])
        own = [runs[at] for at in np.unique(times[judged]) if at in runs]
        later = {other.as_of: other for run in own for other in self.later[run.as_of]}
        ledger = Ledger(self.campaign)
        sources = {ledger.source(run): str(self._micros(run, zoned)) for run in later.values()}
        if log.table not in map(ledger.source, own):  # it may be another campaign's
            sources.setdefault(log.table, f"epoch_us({TIME})")
        weights: Floats = np.ones(len(frame))
        if sources:
            mine = pd.DataFrame({"id": frame[log.id].array, "time": times})
            weights = self._followed(log, mine, runs, sources, _reach(outcome))
        labels = frame[log.treatment].astype("category").map(spelling)
        offered = ~labels.isin(_controls(log)).to_numpy(bool)
        if not weights[offered & judged].all():
            raise LiftlineError(f"{log.table} cannot be learned from: {_crowded(outcome)}")
        return np.where(offered, 1.0, weights) * judged

    def _micros(self, run: ScoringRun, zoned: bool) -> int:
        local = self.campaign.schedule.local(run.as_of)
        return micros(local if zoned else local.replace(tzinfo=None))

    def _followed(
        self,
        log: Experiment,
        mine: pd.DataFrame,
        runs: dict[int, ScoringRun],
        sources: dict[Source, str],
        reach: timedelta,
    ) -> Floats:
        """`sources` hold the other decisions, each with the SQL of their time. Where the order in
        which two runs were decided is not on record, it is that of their times."""
        records = np.array(
            [(at, micros(run.turn), run.in_hindsight) for at, run in runs.items()], np.int64
        ).reshape(-1, 3)
        campaign, weights = self.campaign, np.ones(len(mine))
        with (
            scratch_folder(campaign.state) as scratch,
            campaign.engine.open_engine(scratch) as engine,
        ):
            theirs = " UNION ".join(self._decisions(engine, log, *pair) for pair in sources.items())
            engine.connection.register("mine", mine.reset_index(names="position"))
            engine.connection.register(
                "runs", pd.DataFrame(records, columns=["time", "turn", "unsent"])
            )
            found = engine.connection.sql(
                f"SELECT position, product(factor) AS weight FROM (SELECT position, time, turn, "
                f"{customer_key_sql('id')} AS key FROM mine LEFT JOIN runs USING (time)) one "
                f"JOIN (FROM ({theirs}) LEFT JOIN runs USING (time)) other USING (key) "
                f"WHERE abs(other.time - one.time) < {reach // MICROSECOND} "
                "AND coalesce(other.turn > one.turn, other.time > one.time) "
                "AND unsent IS DISTINCT FROM 1 GROUP BY position"
            ).fetchnumpy()
        weights[found["position"]] = found["weight"]
        return weights

    def _decisions(self, engine: Engine, log: Experiment, source: Source, time: str) -> str:
        """Rows that could only have had no offer change no weight."""
        key, names = str(log.id), [str(log.id), TIME, OFFER, PROBABILITY]
        table = fetch(source, names, engine.scratch, self.campaign.engine)
        rows = scan(engine, table, names, text=[key, OFFER], times=[TIME], numbers=[PROBABILITY])
        nothing = ", ".join(label_sql(literal(label)) for label in _controls(log))
        return (
            f"SELECT {customer_key_sql(identifier(key))} AS key, {time} AS time, "
            f"if({label_sql(f'{OFFER}::VARCHAR')} IN ({nothing}), 1 / {PROBABILITY}, 0) AS factor "
            f"FROM {rows.sql} WHERE factor <> 1"
        )


def _controls(log: Experiment) -> list[str]:
    return ["0", "false"] if log.control is None else [spelling(log.control)]


def _reach(outcome: EventOutcome) -> timedelta:
    """A run that is one window later by the clock comes an hour early when the clocks change."""
    return outcome.within - min(timedelta(hours=1), outcome.within / 24)


def _crowded(outcome: EventOutcome) -> str:
    return (
        "customers could get a second offer within one outcome window, so what each offer earned "
        f"cannot be told. Set `cooling_off` to {format_duration(outcome.within)} or more, or "
        "shorten the outcome's `within`."
    )
