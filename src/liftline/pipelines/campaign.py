"""What a campaign file says."""

from __future__ import annotations

from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from liftline.data import Duration, Source, Spec, Workers
from liftline.data.place import Destination
from liftline.data.spec import OneOrMany, format_duration
from liftline.errors import LiftlineError
from liftline.features import EventOutcome, FeatureSet
from liftline.mlflow_config.profile import STATE_FOLDER, Tracking
from liftline.pipelines.candidates import Models
from liftline.targeting import Policy
from liftline.text import folded, means_randomized

if TYPE_CHECKING:
    from liftline.mlflow_config.registry import Registry


def _assignment(given: Any) -> str:
    return "randomized" if means_randomized(given) else folded(given)


class Experiment(Spec):
    """The past test or campaign to learn from: one row for each time a customer was assigned."""

    table: Source
    id: str | None = Field(None, description="The customer. Needed to join events.")
    time: str | None = Field(None, description="Features see only events strictly before this.")
    treatment: str = Field(description="The column that holds the arm.")
    control: str | None = Field(None, description="Its label; optional for 0/1 or false/true.")
    outcome: str | EventOutcome = Field(description="A column, or events after the assignment.")
    positive: str | None = Field(None, description="The label of success, if outcomes are words.")
    assignment: Annotated[Literal["randomized", "observational"], BeforeValidator(_assignment)] = (
        Field(description="No default, since only you know.")
    )
    propensity: dict[str, Annotated[float | str, Field(union_mode="left_to_right")]] = Field(
        default_factory=dict, description="Each offer's known chance: a number or a column."
    )
    weight: str | None = Field(None, description="A column of sampling weights.")
    cluster: str | None = Field(None, description="What was assigned as a whole, such as a store.")
    include_decisions: bool = Field(
        False, description="Also learn from this campaign's own matured decisions."
    )

    @field_validator("outcome", mode="before")
    @classmethod
    def _events_or_column(cls, given: Any) -> Any:
        return EventOutcome.model_validate(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _can_follow_decisions(self) -> Self:
        if self.include_decisions and (
            self.assignment != "randomized" or self.cluster or isinstance(self.outcome, str)
        ):
            raise LiftlineError(
                "`include_decisions` needs a randomized experiment, with no `cluster` and an "
                "outcome that comes from events."
            )
        return self

    @property
    def outcome_name(self) -> str:
        if isinstance(outcome := self.outcome, str):
            return outcome
        what = outcome.sum or ("count" if outcome.count else "any")
        return f"{outcome.events}_{what}_within_{format_duration(outcome.within)}"

    @property
    def question(self) -> dict[str, Any]:
        """What a model's effects are effects on. Versions that differ here cannot be compared."""
        return self.model_dump(mode="json", include={"outcome", "positive"})


class Targeting(Policy):
    """Whom to score and, given `costs`, how to decide."""

    audience: Source | None = Field(None, description="By default, the experiment's own rows.")
    exclude: Annotated[tuple[Source, ...], OneOrMany] = Field(
        (), description="Tables of ids that get no offer."
    )
    cooling_off: Duration | None = Field(
        None, description="The least time between two offers. By default, the outcome's window."
    )
    max_age: Duration = Field(
        timedelta(days=3), description="Stop if a log's last event is older at the as-of time."
    )
    may_differ: Annotated[tuple[str, ...], OneOrMany] = Field(
        (), description="Features in which the audience may be quite unlike the experiment."
    )
    export: Destination | None = Field(None, description="Also write the scores here.")
    rules: int | None = Field(None, ge=1, le=4, description="Also value a policy tree this deep.")

    @model_validator(mode="after")
    def _has_effect(self) -> Self:
        if (self.exclude or self.cooling_off or self.rules) and not self.costs:
            raise LiftlineError(
                "`exclude`, `cooling_off` and `rules` shape decisions. Add `costs`."
            )
        return self


class Schedule(Spec):
    train: str | None = Field(None, description="A cron expression, in quotes.")
    score: str | None = Field(None, description="Likewise.")
    monitor: str | None = Field(None, description="Likewise.")
    timezone: str = Field("UTC", description="Of the crons, and of times that carry no zone.")

    @field_validator("train", "score", "monitor")
    @classmethod
    def _is_cron(cls, cron: str | None) -> str | None:
        try:
            if cron is not None:
                CronSim(cron, datetime.now())
        except CronSimError as error:
            raise LiftlineError(f"{cron!r} is not a cron, such as '0 6 * * *': {error}.") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, zone: str) -> str:
        return str(Source(path=Path(), timezone=zone).timezone)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def local(self, time: datetime) -> datetime:
        return time.astimezone(self.zone) if time.tzinfo else time.replace(tzinfo=self.zone)


class Promotion(Spec):
    confidence: float = Field(
        0.9, ge=0.5, lt=1, description="How sure, one-sided, that a new version beats the champion."
    )


class Campaign(Spec):
    name: str = Field(
        pattern=r"^\w([\w .-]{0,98}\w)?$", description="Names the model and the output folder."
    )
    experiment: Experiment
    features: FeatureSet
    graph: str | None = Field(
        None, description="A causal graph, or its file, that the features are checked against."
    )
    models: Models = Field(default_factory=Models)
    tracking: Tracking = Field(default_factory=Tracking)
    targeting: Targeting = Field(default_factory=Targeting)
    promotion: Promotion = Field(default_factory=Promotion)
    schedule: Schedule = Field(default_factory=Schedule)
    engine: Workers = Field(default_factory=Workers)
    _file: Path = PrivateAttr()

    @field_validator("graph")
    @classmethod
    def _drawn_or_named(cls, graph: str | None, info: ValidationInfo) -> str | None:
        if graph is None or "->" in graph or "<-" in graph:
            return graph
        return str((Path((info.context or {}).get("base", "")) / graph).resolve())

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        experiment = self.experiment
        roles = {
            "treatment": experiment.treatment,
            "outcome": experiment.outcome,
            "id": experiment.id,
        }
        features = {folded(name) for name in self.features.names}
        for role, column in roles.items():
            if isinstance(column, str) and folded(column) in features:
                raise LiftlineError(f"{column!r} is the {role}, so it cannot be a feature.")
        if isinstance(experiment.outcome, EventOutcome):
            self.features.log(experiment.outcome.events)
        revenue = self.targeting.order_value or getattr(experiment.outcome, "sum", None)
        if revenue and (self.targeting.margin or 0) > 1:
            raise LiftlineError(
                "`margin` is a share of revenue: write 0.3 for 30%. If the outcome counts things, "
                "give the revenue of one as `order_value`."
            )
        if self.targeting.costs and not (experiment.id and self.targeting.audience):
            raise LiftlineError("Decisions need `experiment.id` and a `targeting.audience`.")
        return self

    @model_validator(mode="after")
    def _can_reach_its_tables(self) -> Self:
        keyed = [*self.features.events.values(), *self.features.attributes.values()]
        targeting, export = self.targeting, self.targeting.export
        sources = [self.experiment.table, targeting.audience, *targeting.exclude]
        for source in filter(None, [*sources, *(each.table for each in keyed)]):
            if source.spark_table and not self.engine.on_spark:
                raise LiftlineError(f"Reading {source} needs `engine: spark`.")
            if export and str(export) == str(source):
                raise LiftlineError(f"`export` would overwrite {source}. Name another place.")
        return self

    @property
    def file(self) -> Path:
        return self._file

    @property
    def cooling_off(self) -> timedelta | None:
        """The experiment measured one offer in one window, and says nothing of a second in it."""
        window: timedelta | None = getattr(self.experiment.outcome, "within", None)
        return self.targeting.cooling_off or window

    @property
    def registry(self) -> Registry:
        from liftline.mlflow_config.registry import Registry  # MLflow is slow to load

        return Registry(self.tracking, self.project, self.name)

    @property
    def project(self) -> Path:
        folder = self.file.parent
        return folder.parent if folder.name == "pipelines" else folder

    @property
    def state(self) -> Path:
        return self.project / STATE_FOLDER

    @property
    def output(self) -> Path:
        return self.project / "output" / self.name
