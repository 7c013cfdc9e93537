"""Which logged decisions can be judged by their outcomes, given the offers that came after them.

Whoever was offered something, or was held out from an offer, then cools off. Others may get an
offer within the outcome window, and so no longer show what happens without one. Since the chance
of that was logged too, those who got none can stand for them.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from liftline.data import Source
from liftline.data.engine import identifier, literal
from liftline.data.fetching import fetch
from liftline.data.scan import scan
from liftline.data.spec import format_duration
from liftline.data.writing import scratch_folder
from liftline.errors import LiftlineError
from liftline.features import EventOutcome
from liftline.features.clock import MICROSECOND
from liftline.features.filters import label_sql
from liftline.numerics.arrays import Floats
from liftline.pipelines.campaign import Campaign, Experiment
from liftline.pipelines.ledger import OFFER, PROBABILITY, TIME, Ledger, ScoringRun
from liftline.text import spelling


@dataclass(frozen=True)
class FollowUp:
    """The `runs` that can be judged, and for the table of each, the `later` ones in its window."""

    campaign: Campaign
    runs: list[ScoringRun]
    later: dict[Source, list[Source]]
    notes: list[str]

    @classmethod
    def of(cls, campaign: Campaign) -> FollowUp:
        outcome, ledger = campaign.experiment.outcome, Ledger(campaign)
        if not isinstance(outcome, EventOutcome):
            return cls(campaign, [], {}, [])
        logged = list(map(ledger.run, ledger.times()))
        sent, runs, later = [run for run in logged if not run.in_hindsight], [], {}
        for place, run in enumerate(sent):
            end = bisect_left(sent, run.as_of + _reach(outcome), key=lambda other: other.as_of)
            within = sent[place + 1 : end]
            if all(ledger.cools(run.as_of, other.as_of, other.cooling_off) for other in within):
                runs.append(run)
                later[ledger.source(run)] = list(map(ledger.source, within))
        notes = []
        if late := len(logged) - len(sent):
            notes.append(
                f"{late:,} of {len(logged):,} runs are left out: they were decided long after "
                "their as-of time, so their offers cannot have been sent then."
            )
        if crowded := len(sent) - len(runs):
            notes.append(f"{crowded:,} of {len(logged):,} runs are left out: {_crowded(outcome)}")
        return cls(campaign, runs, later, notes)

    def weights(self, log: Experiment, frame: pd.DataFrame) -> Floats:
        """For each row of a decision log: 0 if another offer followed within its outcome window,
        and otherwise one over the chance that none would."""
        weights, outcome = np.ones(len(frame)), log.outcome
        later = self.later.get(log.table, [log.table])
        if not (isinstance(outcome, EventOutcome) and later and log.id and log.time):
            return weights
        self._refuse_unsent(log.table)
        control = ["0", "false"] if log.control is None else [log.control]
        mine = pd.DataFrame({"id": frame[log.id], "time": frame[log.time]}).reset_index(drop=True)
        names, workers = [log.id, TIME, OFFER, PROBABILITY], self.campaign.engine
        nothing = ", ".join(label_sql(literal(label)) for label in control)
        with scratch_folder(self.campaign.state) as scratch, workers.open_engine(scratch) as engine:
            tables = (fetch(source, names, scratch, workers) for source in later)
            kinds = {"text": [log.id, OFFER], "times": [TIME], "numbers": [PROBABILITY]}
            theirs = " UNION ALL ".join(
                f"FROM {scan(engine, t, names, **kinds).sql}" for t in tables
            )
            none = f"{label_sql(f'{OFFER}::VARCHAR')} IN ({nothing})"
            engine.connection.register("mine", mine.reset_index(names="position"))
            found = engine.connection.sql(
                f"SELECT mine.position, product(if({none}, 1 / {PROBABILITY}, 0)) AS weight "
                f"FROM mine JOIN ({theirs}) theirs "
                f"ON mine.id::VARCHAR = theirs.{identifier(log.id)}::VARCHAR "
                f"WHERE epoch_us({TIME}) - epoch_us(mine.time) "
                f"BETWEEN 1 AND {_reach(outcome) // MICROSECOND - 1} GROUP BY 1"
            ).fetchnumpy()
        weights[found["position"]] = found["weight"]
        labels = frame[log.treatment].astype("category").map(spelling)
        offered = ~labels.isin(list(map(spelling, control))).to_numpy(bool)
        if not weights[offered].all():
            raise LiftlineError(f"{log.table} cannot be learned from: {_crowded(outcome)}")
        return np.where(offered, 1.0, weights)

    def _refuse_unsent(self, table: Source) -> None:
        ledger = Ledger(self.campaign)
        judged = {ledger.table(run) for run in self.runs}
        for file in set(table.files()) - judged:
            if file.parent == ledger.decisions:
                raise LiftlineError(
                    f"{file} cannot be learned from. Name only the other files as the table. "
                    f"{' '.join(self.notes)}"
                )


def _reach(outcome: EventOutcome) -> timedelta:
    """A run that is one window later by the clock comes an hour early when the clocks change."""
    return outcome.within - min(timedelta(hours=1), outcome.within / 24)


def _crowded(outcome: EventOutcome) -> str:
    return (
        "customers could get a second offer within one outcome window, so what each offer earned "
        f"cannot be told. Set `cooling_off` to {format_duration(outcome.within)} or more, or "
        "shorten the outcome's `within`."
    )
