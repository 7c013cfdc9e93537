"""A user's table and the roles of its columns, read and checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from liftline.analysis.levels import Levels
from liftline.analysis.naming import Comparison, Header
from liftline.data import Source, read_table
from liftline.errors import LiftlineError
from liftline.inference import Sample
from liftline.inference.labels import encode_outcome
from liftline.inference.leaks import refuse_copies
from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.text import spelling, truth


@dataclass(frozen=True)
class Roles:
    """Columns as the table spells them. A segment is a column, or a rule's comparisons."""

    treatment: str
    metrics: dict[str, tuple[str, ...]]
    features: list[str]
    segments: dict[str, list[Comparison]]
    cluster: str | None
    id: str | None
    weight: str | None
    time: str | None
    propensity: str | None

    @classmethod
    def of(
        cls,
        header: Header,
        treatment: str,
        outcomes: Sequence[str],
        features: Sequence[str],
        segments: Sequence[str],
        **others: str | None,
    ) -> Roles:
        if not outcomes:
            raise LiftlineError("Name at least one `outcome`.")
        metrics = {"/".join(columns): columns for columns in map(header.metric, outcomes)}
        named = dict(
            (header.column(text), []) if text in header else (text, header.comparisons(text))
            for text in segments
        )
        found = {role: name and header.column(name) for role, name in others.items()}
        # Whatever defines a segment or a period is known beforehand, so it is adjusted for too.
        before = list(map(header.column, features))
        for text, comparisons in named.items():
            before += [comparison.column for comparison in comparisons] or [text]
        before += filter(None, [found["time"]])
        roles = cls(header.column(treatment), metrics, list(dict.fromkeys(before)), named, **found)
        if roles.treatment in roles.outcomes:
            raise LiftlineError(f"{roles.treatment!r} cannot be both the treatment and an outcome.")
        if late := [name for name in before if name in (roles.treatment, *roles.outcomes)]:
            raise LiftlineError(
                f"{late[0]!r} is the treatment or an outcome, so it cannot be a feature or define "
                "a segment. Those must be known before the treatment is assigned."
            )
        return roles

    @property
    def outcomes(self) -> list[str]:
        return list(dict.fromkeys(name for columns in self.metrics.values() for name in columns))

    @property
    def columns(self) -> list[str]:
        others = filter(None, [self.cluster, self.id, self.weight, self.propensity])
        return list(dict.fromkeys([self.treatment, *self.outcomes, *self.features, *others]))


def header_of(table: pd.DataFrame | Source) -> Header:
    return Header(table.columns() if isinstance(table, Source) else list(map(str, table.columns)))


@dataclass(frozen=True, eq=False)
class Experiment:
    """`design` holds every row's features, arm and planned chances, but no real outcome.

    `outcomes` has NaN where one is missing.
    """

    frame: pd.DataFrame
    roles: Roles
    design: Sample
    outcomes: dict[str, Floats]

    @classmethod
    def of(
        cls,
        table: pd.DataFrame | Source,
        roles: Roles,
        control: Any,
        propensity: Any,
        positive: Any,
    ) -> Experiment:
        frame = _frame(table, roles)
        outcomes = {
            name: _outcome(frame[name], positive, first=name == roles.outcomes[0])
            for name in roles.outcomes
        }
        groups = roles.cluster
        if not groups and roles.id and not frame[roles.id].dropna().is_unique:
            groups = roles.id
        design = Sample.of(
            frame[roles.features] if roles.features else None,
            # Noise stands in, so that the features are encoded once for all the outcomes.
            np.random.default_rng(20_240_229).random(len(frame)),
            frame[roles.treatment],
            control=control,
            propensity=frame[roles.propensity].to_numpy() if roles.propensity else propensity,
            sample_weight=frame[roles.weight] if roles.weight else None,
            groups=frame[groups] if groups else None,
        )
        return cls(frame, roles, design, outcomes)

    @cached_property
    def levels(self) -> list[Levels]:
        features = self.design.features
        return [
            Levels.of(column, values, self.frame[column.name])
            for column, values in zip(features.encoder.columns, features.matrix.T, strict=True)
        ]

    @cached_property
    def draws(self) -> Ints:
        """Rows whose arms were drawn independently: one a cluster, if those were assigned whole."""
        clusters, arm = self.design.units.clusters, self.design.arm
        if clusters is None or (pd.Series(arm).groupby(clusters).nunique() > 1).mean() > 0.5:
            return np.arange(len(arm))
        order = np.random.default_rng(0).permutation(len(arm))
        return order[np.unique(clusters[order], return_index=True)[1]]

    def arm_name(self, arm: Any) -> str:
        """A label that can open a sentence, which a bare 1 or True cannot."""
        wordy = isinstance(arm, str) and any(map(str.isalpha, arm))
        return arm if wordy else f"{self.roles.treatment} = {arm}"

    def present(self, columns: Sequence[str]) -> Mask:
        return np.all([~np.isnan(self.outcomes[name]) for name in columns], axis=0)

    def sample(self, column: str, present: Mask) -> Sample:
        """The rows that are `present`, with `column` as their outcome."""
        design = self.design
        sample = replace(design, outcome=self.outcomes[column])
        sample = sample if present.all() else sample.take(present)
        try:
            sample.check()
        except LiftlineError as error:
            raise LiftlineError(f"In the column {column!r}: {error}") from error
        refuse_copies(sample.features, sample.outcome, f"outcome {column!r}", thresholds=True)
        if sample.propensity is None or present.all():
            return sample
        # An arm that lost more rows than the others is less likely among those that are left.
        chances = sample.propensity * sample.arm_shares / design.arm_shares
        return replace(sample, propensity=chances / chances.sum(axis=1, keepdims=True))


def _frame(table: pd.DataFrame | Source, roles: Roles) -> pd.DataFrame:
    if isinstance(table, Source):
        labels = {roles.treatment, roles.id, roles.cluster} - {None, *roles.features}
        frame = read_table(table, roles.columns, text=map(str, labels))
    else:
        frame = table.rename(columns=str)[roles.columns].reset_index(drop=True)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise LiftlineError(f"Two columns are named {repeated!r}. Rename or drop one.")
    if frame.empty:
        raise LiftlineError("The table has no rows.")
    if roles.time and pd.api.types.is_string_dtype(written := frame[roles.time]):
        times = pd.to_datetime(written, errors="coerce", format="ISO8601", utc=True)
        if times.count() == written.count():  # otherwise they are the names of periods
            frame[roles.time] = times
    return frame


def _outcome(values: pd.Series, positive: Any, first: bool) -> Floats:
    """`positive` is for the first outcome, and for any other that holds that word."""
    present = values.notna().to_numpy()
    if not present.any():
        raise LiftlineError(f"The outcome {values.name!r} is empty in every row.")
    if positive is not None and not first:
        words = () if pd.api.types.is_numeric_dtype(values) else values.unique()
        positive = positive if spelling(positive) in map(spelling, words) else None
    if pd.api.types.is_bool_dtype(values) and truth(positive) is not None:
        positive = truth(positive)  # the reader has made yes and no booleans
    try:
        # Gaps borrow a value, so that a bad cell is still reported by its own row number.
        filled = values.fillna(values.iloc[present.argmax()])
        return np.where(present, encode_outcome(filled, positive=positive), np.nan)
    except LiftlineError as error:
        raise LiftlineError(f"In the column {values.name!r}: {error}") from error
