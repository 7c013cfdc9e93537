"""What users declare: event logs, the features made from them, and outcomes."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from liftline.data.source import Source
from liftline.data.spec import Duration, Moment, OneOrMany, Spec, parse_duration
from liftline.errors import LiftlineError, suggestion
from liftline.text import folded

Stat = Literal["count", "sum", "mean", "min", "max", "distinct", "recency", "tenure", "last"]
Names = Annotated[tuple[str, ...], OneOrMany]

MAX_FEATURES = 2_000
NUMERIC_STATS = ("sum", "mean", "min", "max")


def _window(text: str) -> str:
    """A window stays text, since features are named by its spelling."""
    parse_duration(text)
    return "".join(text.lower().split())


class Condition(Spec):
    """What one column of an event must be. A plain value or a list stands for `one_of`."""

    one_of: Names = ()
    none_of: Names = ()
    above: float | None = Field(None, allow_inf_nan=False)
    at_least: float | None = Field(None, allow_inf_nan=False)
    below: float | None = Field(None, allow_inf_nan=False)
    at_most: float | None = Field(None, allow_inf_nan=False)
    missing: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_plain_values(cls, given: Any) -> Any:
        if isinstance(given, dict | Condition):
            return given
        values = given if isinstance(given, list | tuple) else [given]
        return {"one_of": [str(value) for value in values]}

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_dump(exclude_defaults=True):
            raise LiftlineError("A filter is empty. Give a value, a list or a bound.")
        return self

    @property
    def bounds(self) -> dict[str, float]:
        signs = {">": self.above, ">=": self.at_least, "<": self.below, "<=": self.at_most}
        return {sign: bound for sign, bound in signs.items() if bound is not None}

    @property
    def words(self) -> list[str]:
        words = [value.lower() for value in self.one_of]
        for key, given in self.model_dump(exclude_defaults=True, exclude={"one_of"}).items():
            words += [key, *(given if isinstance(given, tuple) else [f"{given:g}"])]
        return words


@dataclass(frozen=True)
class Measure:
    """One output column: a statistic of one log's events, before or after the cut-off."""

    name: str
    events: str
    stat: Stat | Literal["any"]
    column: str | None
    where: dict[str, Condition]
    window: timedelta | None
    after: bool = False


class KeyedTable(Spec):
    table: Source
    id: str
    min_match: float = Field(
        0.05, ge=0, le=1, description="Stop if a smaller share of ids is found in both tables."
    )


class EventLog(KeyedTable):
    time: str
    complete_until: Moment | None = Field(
        None, description="When the log ends. By default, at its last event."
    )


class AttributeTable(KeyedTable):
    columns: Names = Field(min_length=1)
    time: str | None = Field(None, description="When each row became known, if rows change.")


class Aggregate(Spec):
    """Every statistic in `stats` over every window, or over all history if there is none."""

    events: str
    stats: Annotated[tuple[Stat, ...], OneOrMany] = Field(min_length=1)
    column: str | None = None
    windows: Annotated[tuple[Annotated[str, AfterValidator(_window)], ...], OneOrMany] = ()
    where: dict[str, Condition] = Field(default_factory=dict)
    name: str | None = Field(None, description="Replaces the log and filter in feature names.")

    @model_validator(mode="after")
    def _has_column(self) -> Self:
        for stat in self.stats:
            if self.column is None and stat not in ("count", "recency", "tenure"):
                raise LiftlineError(f"The statistic {stat!r} needs a `column`.")
        return self

    @property
    def measures(self) -> list[Measure]:
        filters = [word for column, each in self.where.items() for word in (column, *each.words)]
        prefix = self.name or "_".join([self.events, *filters])
        return [
            Measure(
                "_".join(filter(None, [prefix, self.column, stat, window])),
                self.events,
                stat,
                self.column,
                self.where,
                parse_duration(window) if window else None,
            )
            for stat in self.stats
            for window in self.windows or [""]
        ]


class Ratio(Spec):
    """One feature over another: a gap where the denominator is zero."""

    name: str
    numerator: str
    denominator: str


class EventOutcome(Spec):
    """What happened from the cut-off until `within` has passed. By default: was there any event?"""

    events: str
    within: Duration
    sum: str | None = Field(None, description="Add up this column.")
    count: bool = Field(False, description="Count the events.")
    where: dict[str, Condition] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_statistic(self) -> Self:
        if self.sum and self.count:
            raise LiftlineError("An outcome is a `sum` or a `count`. Remove one of them.")
        return self

    def measure(self, name: str) -> Measure:
        stat: Stat | Literal["any"] = "sum" if self.sum else "count" if self.count else "any"
        return Measure(name, self.events, stat, self.sum, self.where, self.within, after=True)


class FeatureSet(Spec):
    """Every feature of a campaign. A plain list of names stands for `columns`."""

    columns: Names = Field((), description="Taken as they are from the experiment or audience.")
    events: dict[str, EventLog] = Field(default_factory=dict)
    aggregates: tuple[Aggregate, ...] = ()
    attributes: dict[str, AttributeTable] = Field(default_factory=dict)
    ratios: tuple[Ratio, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_plain_list(cls, given: Any) -> Any:
        return {"columns": given} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        for aggregate in self.aggregates:
            self.log(aggregate.events)
        if shared := self.events.keys() & self.attributes.keys():
            raise LiftlineError(f"{shared.pop()!r} names both events and attributes. Rename one.")
        names = self.names
        if len(names) > MAX_FEATURES:
            raise LiftlineError(
                f"There are {len(names):,} features; the limit is {MAX_FEATURES:,}."
            )
        refuse_repeats(names, "Remove one, or give an aggregate a `name`.")
        plain = names[: len(names) - len(self.ratios)]
        for ratio in self.ratios:
            for part in (ratio.numerator, ratio.denominator):
                if part not in plain:
                    raise LiftlineError(
                        f"The ratio {ratio.name!r} uses {part!r}, which is not a column, an "
                        f"attribute or an aggregate of this set. {suggestion(part, plain)}"
                    )
        return self

    @property
    def measures(self) -> list[Measure]:
        return [measure for aggregate in self.aggregates for measure in aggregate.measures]

    @property
    def names(self) -> list[str]:
        return [
            *self.columns,
            *(column for table in self.attributes.values() for column in table.columns),
            *(measure.name for measure in self.measures),
            *(ratio.name for ratio in self.ratios),
        ]

    def log(self, name: str) -> EventLog:
        if name not in self.events:
            hint = suggestion(name, self.events) if self.events else "Declare them under `events`."
            raise LiftlineError(f"The features have no events named {name!r}. {hint}")
        return self.events[name]


def refuse_repeats(names: Iterable[str], fix: str) -> None:
    seen = set()
    for name in names:
        if folded(name) in seen:
            raise LiftlineError(f"Two columns would be named {name!r}. {fix}")
        seen.add(folded(name))
