"""From a campaign's feature tables to the sample that it learns from."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.features import FeatureSet, FeatureTable
from liftline.inference import Sample
from liftline.inference.balance import refuse_predictable_arms
from liftline.inference.labels import as_column, as_numbers, encode_outcome
from liftline.numerics.arrays import Floats
from liftline.pipelines.campaign import Campaign, Experiment
from liftline.pipelines.chances import known_chances, precision
from liftline.pipelines.experiment import (
    OUTCOME,
    experiment_parts,
    experiment_tables,
    is_decision_log,
    stated_chances,
)
from liftline.pipelines.follow_up import FollowUp
from liftline.pipelines.ledger import customer_keys
from liftline.pipelines.sampling import describe_sample, fair_shares, sample_rows
from liftline.text import spelling


@dataclass(frozen=True, eq=False)
class Rows:
    """`sample` with its raw `features`. `keys` name what must stay on one side of any split.
    `precision` is how much a row of each design counts where several are pooled."""

    sample: Sample
    features: pd.DataFrame
    keys: pd.Series
    fingerprints: dict[str, str]
    notes: list[str]
    precision: Floats | None = None
    sampled: bool = False

    @property
    def for_measuring(self) -> Sample:
        """A decision log gives most arms a tiny chance. Counted like a row of the test, each of
        its rows would add far more noise to an estimate than it took away."""
        if self.precision is None:
            return self.sample
        units = self.sample.units
        weights = units.weights * self.precision
        return replace(self.sample, units=replace(units, weights=weights / weights.mean()))


def load_rows(
    campaign: Campaign, features: FeatureSet | None = None, tables: list[FeatureTable] | None = None
) -> Rows:
    """With another version's `features`, the same rows in the same order as it would see them.
    `tables` are the `experiment_tables`, if they are at hand."""
    experiment, names = campaign.experiment, (features or campaign.features).names
    parts, read = [], 0
    logs = experiment.include_decisions or is_decision_log(experiment)
    follow_up = FollowUp.of(campaign) if logs else None
    notes = [*follow_up.notes] if follow_up else []
    fingerprints: dict[str, str] = {}
    tables = tables or experiment_tables(campaign, features)
    sizes = fair_shares([table.rows for table in tables], campaign.models.max_rows)
    for place, (part, table) in enumerate(zip(experiment_parts(campaign), tables, strict=False)):
        frame, roles, chances = _read(campaign, part, table, sizes[place], notes)
        parts.append(pd.concat({"x": frame[names], "role": roles, "chance": chances}, axis=1))
        if follow_up and is_decision_log(part):
            parts[-1]["role", "weight"] *= (untouched := follow_up.weights(part, frame))
            parts[-1] = parts[-1][untouched > 0]
        read += len(frame)
        notes += table.notes
        fingerprints |= table.fingerprints | (
            {} if place else {"experiment": table.fingerprints["rows"]}
        )
    whole = pd.concat(parts, ignore_index=True)
    if sampled := read < (total := sum(table.rows for table in tables)):
        notes.append(describe_sample(read, total))
    chances = whole["chance"].fillna(0) if "chance" in whole else None
    if chances is not None and (fixed := chances.max(axis=1) >= 1).any():
        notes.append(f"{fixed.sum():,} rows are left out: they could have had only one arm.")
        whole, chances = whole[~fixed], chances[~fixed]
    roles = whole["role"]
    sample = Sample.of(
        whole["x"] if names else None,
        encode_outcome(roles["outcome"], positive=experiment.positive),
        roles["arm"],
        control=experiment.control,
        propensity=chances,
        sample_weight=roles["weight"],
        groups=None if roles["key"].is_unique else roles["key"],
    )
    if features is None and experiment.assignment == "randomized":
        refuse_predictable_arms(sample, campaign.models.seed)
    del fingerprints["rows"]
    pooled = roles["precision"].to_numpy() if len(parts) > 1 else None
    notes = [*dict.fromkeys(notes)]
    return Rows(sample, whole["x"], roles["key"], fingerprints, notes, pooled, sampled)


def _read(
    campaign: Campaign, part: Experiment, table: FeatureTable, size: int, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """A table's rows, roles and chances. If it has more than `size` rows, features are read only
    for a sample, and the chances are still those of all rows."""
    outcome = part.outcome if isinstance(part.outcome, str) else OUTCOME
    design = [part.treatment, outcome, part.time, part.weight, *stated_chances(part).values()]
    names = [name for name in design if isinstance(name, str)]
    frame = table.read(names if table.rows > size else None)
    chances = known_chances(part, frame, notes)
    stands_for: Floats = np.ones(len(frame))
    pooled = {"precision": precision(chances)} if campaign.experiment.include_decisions else {}
    if table.rows > size:
        arm, seed = frame[part.treatment], campaign.models.seed
        rows, stands_for = sample_rows(arm, frame[outcome], chances, size, seed)
        frame, chances = table.take(rows), chances.iloc[rows]
    roles = roles_of(part, frame)
    return frame, roles.assign(weight=roles["weight"] * stands_for, **pooled), chances


def roles_of(experiment: Experiment, frame: pd.DataFrame) -> pd.DataFrame:
    keys = customer_keys(frame[experiment.id]) if experiment.id else frame.index.astype(str)
    if experiment.cluster:
        clusters = customer_keys(as_column(frame[experiment.cluster], "cluster"))
        if experiment.id and (clusters.groupby(keys).transform("first") != clusters).any():
            raise LiftlineError(
                f"Some customers are in more than one {experiment.cluster!r}, so they could fall "
                "on both sides of a split. Name a `cluster` that holds each customer whole."
            )
        keys = clusters
    outcome = experiment.outcome if isinstance(experiment.outcome, str) else OUTCOME
    weight = as_numbers(frame[experiment.weight], "weight") if experiment.weight else 1.0
    # Labels are text everywhere in a campaign, however the table stores them.
    arm = as_column(frame[experiment.treatment], "treatment").astype("category")
    arm = arm.map(lambda label: label if isinstance(label, str) else spelling(label))
    return pd.DataFrame({"arm": arm, "outcome": frame[outcome], "weight": weight, "key": keys})
