"""A campaign's `models` section."""

from __future__ import annotations

import inspect
import pkgutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, ValidationInfo, field_validator, model_validator

from liftline.data import Spec
from liftline.data.spec import OneOrMany, resolve_path
from liftline.errors import LiftlineError, suggestion
from liftline.names import find

if TYPE_CHECKING:
    from liftline.models import UpliftModel


class Candidate(Spec):
    """A learner's name, or a mapping that also gives its settings."""

    learner: str = Field(description="Such as auto, causal_forest or x_learner.")
    name: str | None = Field(None, description="Tells apart two candidates of one learner.")
    settings: dict[str, Any] = Field(default_factory=dict, description="Its Python arguments.")

    @model_validator(mode="before")
    @classmethod
    def _from_plain_name(cls, given: Any) -> Any:
        return {"learner": given} if isinstance(given, str) else given

    @field_validator("settings")
    @classmethod
    def _from_the_naming_file(cls, settings: dict[str, Any], info: ValidationInfo) -> Any:
        match settings.get("earlier"):
            case str(path):
                return settings | {"earlier": str(resolve_path(Path(path), info))}
            case {"table": str(path), **rest}:
                return settings | {
                    "earlier": {"table": str(resolve_path(Path(path), info)), **rest}
                }
        return settings


class Models(Spec):
    """What to train. A plain list stands for `candidates`."""

    candidates: Annotated[tuple[Candidate, ...], OneOrMany] = Field(
        (Candidate(learner="auto"),),
        min_length=1,
        description="The first is kept unless another is clearly better.",
    )
    outcome_model: dict[str, Any] | None = Field(
        None, description="Boosting settings, or `class:` an estimator's full name and its own."
    )
    propensity_model: str | dict[str, Any] = Field(
        "auto", description="auto, logistic, lightgbm, or as for `outcome_model`."
    )
    held_out: float = Field(
        0.25, ge=0.05, le=0.6, description="The share of customers that only grades models."
    )
    max_rows: int = Field(
        2_000_000, ge=1_000, description="A larger experiment is sampled, and weighted back."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="For folds and learners.")

    @model_validator(mode="before")
    @classmethod
    def _from_plain_list(cls, given: Any) -> Any:
        return {"candidates": given} if isinstance(given, list | tuple) else given

    def build(self, control: Any) -> dict[str, UpliftModel]:
        """Unfitted models by name."""
        from liftline.models import LEARNERS  # slow, and not needed to check a file

        models = {}
        for candidate in self.candidates:
            name = candidate.name or candidate.learner
            if name in models:
                raise LiftlineError(f"Two candidates are named {name!r}. Give one a `name`.")
            learner = LEARNERS[find(candidate.learner, LEARNERS, "learner")]
            if shared := candidate.settings.keys() & _SHARED:
                raise LiftlineError(
                    f"{shared.pop()!r} is the same for all candidates of a campaign."
                )
            models[name] = _configured(learner, candidate.settings).set_params(
                control=control,
                outcome_model=typed(self.outcome_model),
                propensity_model=typed(self.propensity_model),
                random_state=self.seed,
            )
        return models


_SHARED = {"control", "outcome_model", "propensity_model", "folds", "random_state", "continuous"}


def typed(setting: Any) -> Any:
    """Campaign files are read as text; here a setting gets the type that Python code expects."""
    from liftline.models import Boosting

    match setting:
        case {"class": str(name)}:
            settings = {key: value for key, value in setting.items() if key != "class"}
            try:
                return _configured(pkgutil.resolve_name(name), settings)
            except (ImportError, AttributeError) as error:
                raise LiftlineError(f"Cannot import {name!r}: {error}.") from error
        case dict():
            return _configured(Boosting, setting)
        case list():
            return [typed(item) for item in setting]
        case str():
            return _scalar(setting)
    return setting


def _scalar(text: str) -> Any:
    for read in (int, float):
        with suppress(ValueError):
            return read(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _configured(kind: Any, settings: dict[str, Any]) -> Any:
    known = inspect.signature(kind).parameters
    open_ended = any(each.kind is each.VAR_KEYWORD for each in known.values())
    for name in settings:
        if name not in known and not open_ended:
            hint = suggestion(name, known)
            raise LiftlineError(f"{kind.__name__} has no setting {name!r}. {hint}")
    options = {key: typed(value) for key, value in settings.get("options", {}).items()}
    given = {name: options if name == "options" else typed(each) for name, each in settings.items()}
    return kind(**given)
