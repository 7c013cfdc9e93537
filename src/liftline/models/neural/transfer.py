"""Neural T-learners, and two ways to carry an earlier experiment over to a small new one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import InitVar, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from liftline.data import read_table
from liftline.errors import LiftlineError, suggestion
from liftline.inference import CrossFit, Sample
from liftline.inference.stored import stored
from liftline.models.base import load
from liftline.models.neural.base import NeuralLearner, Problem
from liftline.models.neural.network import Architecture, Weights, separate_heads
from liftline.models.neural.rows import Rows
from liftline.models.neural.scaling import Inputs, OutcomeScale
from liftline.models.neural.training import Split, Trained
from liftline.text import spelling

# Weights should move less from a related experiment's than they would from zero.
_FINE_TUNING_RATE, _FINE_TUNING_DECAY = 0.1, 10
_MAX_HELD_EARLIER = 20_000


@stored("earlier_experiment")
@dataclass(eq=False)
class EarlierExperiment:
    """A `table`, or its path, with the new experiment's features and these two columns.

    A saved model keeps the column names and none of the rows.
    """

    table: InitVar[Any] = None
    treatment: str = "treatment"
    outcome: str = "outcome"
    control: Any = None

    def __post_init__(self, table: Any) -> None:
        self._table = table

    def __sklearn_clone__(self) -> Self:
        return self

    def sample(self, like: Sample) -> Sample:
        """Its rows, with the features of `like` and, unless another is named, its control."""
        features = like.features.encoder.names
        names = [*features, self.treatment, self.outcome]
        if isinstance(self._table, str | Path):
            table = read_table(self._table, names)
        elif isinstance(self._table, pd.DataFrame):
            table = self._table.rename(columns=str)
        else:
            raise LiftlineError(
                "The earlier experiment has no table; a saved model does not keep it. Set "
                "`earlier` to EarlierExperiment(table, treatment, outcome), with a DataFrame or "
                "a path."
            )
        if missing := [name for name in names if name not in table]:
            hint = suggestion(missing[0], table.columns)
            raise LiftlineError(f"The earlier experiment has no column {missing[0]!r}. {hint}")
        control = like.arms[0] if self.control is None else self.control
        try:
            columns = table[features], table[self.outcome], table[self.treatment]
            return Sample.of(*columns, control=control)
        except LiftlineError as error:
            raise LiftlineError(f"In the earlier experiment: {error}") from error


@stored("neural_t_learner")
@dataclass(eq=False, repr=False, kw_only=True)
class NeuralTLearner(NeuralLearner):
    """A network for each arm. They share only the gates that weigh the features."""

    trunk: Sequence[int] = ()
    head: Sequence[int] = (32, 16)

    def _architecture(self, arms: int) -> Architecture:
        return replace(super()._architecture(arms), sharing=separate_heads(arms))


@stored("warm_start_t_learner")
@dataclass(eq=False, repr=False, kw_only=True)
class WarmStartTLearner(NeuralTLearner):
    """Starts from an `earlier` experiment's networks, and decays towards them (Kunzel et al.,
    2018). That is an `EarlierExperiment`, a fitted neural learner, or the path of a saved one.

    With none, every arm starts from a network fitted to the control rows, which is an adaptation.
    """

    earlier: Any = None

    def __sklearn_clone__(self) -> Self:
        """The usual clone would hold an unfitted copy of the earlier model."""
        return replace(self)

    def _problem(self, sample: Sample, seed: int) -> Problem:
        if self.earlier is None:
            return super()._problem(sample, seed)
        earlier = self._earlier_model(sample, seed)
        source = earlier._ensemble
        heads = _matching_arms(sample.arms, (earlier.control_, *earlier.offers_))
        if None in heads:
            raise LiftlineError(
                f"The earlier experiment has no offer {sample.arms[heads.index(None)]!r}, only "
                f"{list(earlier.offers_)}. Use the same labels, or JointTLearner for a new offer."
            )
        sharing = tuple(source.architecture.sharing[head or 0] for head in heads)
        scale = _scale_like(source.scale, sample)
        rows = Rows.of(sample, source.inputs, scale)
        architecture = replace(source.architecture, sharing=sharing)
        return Problem(architecture, source.inputs, scale, rows, source.networks)

    def _earlier_model(self, sample: Sample, seed: int) -> NeuralLearner:
        earlier = self.earlier
        if isinstance(earlier, EarlierExperiment):
            rows = earlier.sample(sample)
            crossfit = CrossFit(rows, propensity_model=self.propensity_model, seed=seed)
            settings = {name: getattr(self, name) for name in NeuralTLearner._get_param_names()}
            return NeuralTLearner(**settings).fit_shared(crossfit)
        if isinstance(earlier, str | Path):
            if not Path(earlier).is_file():
                raise LiftlineError(f"`earlier` names no saved model: {earlier} is not a file.")
            earlier = load(earlier)
        if not (isinstance(earlier, NeuralLearner) and hasattr(earlier, "effect_")):
            raise LiftlineError(
                "`earlier` is an EarlierExperiment, a fitted neural learner, or the path of one."
            )
        return earlier

    def _train(self, problem: Problem, place: int, split: Split) -> Trained:
        training = self._training(problem)
        if not problem.starts:
            return training.run(problem.rows, split, self._from_control(problem, split))
        training = replace(
            training,
            learning_rate=self.learning_rate * _FINE_TUNING_RATE,
            weight_decay=self.weight_decay * _FINE_TUNING_DECAY,
        )
        return training.run(problem.rows, split, problem.starts[place % len(problem.starts)])

    def _from_control(self, problem: Problem, split: Split) -> Weights | None:
        fitted, held = (rows[problem.rows.head[rows] == 0] for rows in (split.fitted, split.held))
        if not (len(fitted) and len(held)):
            return None
        weights = self._training(problem).run(problem.rows, Split(fitted, held, split.rng)).stopped
        return {
            name: values[[0] * len(values)] if name.startswith("head") else values
            for name, values in weights.items()
        }


@stored("joint_t_learner")
@dataclass(eq=False, repr=False, kw_only=True)
class JointTLearner(NeuralLearner):
    """One trunk, trained at once on this and an `earlier` experiment, with a head for each arm
    of each (Kunzel et al., 2018). With no `EarlierExperiment`, it is TARNet."""

    earlier: Any = None

    def _problem(self, sample: Sample, seed: int) -> Problem:
        if self.earlier is None:
            return super()._problem(sample, seed)
        if not isinstance(self.earlier, EarlierExperiment):
            raise LiftlineError(
                "Joint training needs the earlier rows: set `earlier` to an EarlierExperiment. "
                "To start from a fitted model, use WarmStartTLearner."
            )
        earlier, arms = self.earlier.sample(sample), len(sample.arms)
        inputs, earlier_scale = Inputs.learn(earlier.features), OutcomeScale.learn(earlier)
        scale = _scale_like(earlier_scale, sample)
        old = Rows.of(earlier, inputs, earlier_scale)
        both = zip(Rows.of(sample, inputs, scale), old._replace(head=old.head + arms), strict=True)
        sharing = _joint_heads(_matching_arms(sample.arms, earlier.arms), len(earlier.arms))
        architecture = replace(self._architecture(arms), sharing=sharing)
        rows = Rows(*map(np.concatenate, both))
        return Problem(architecture, inputs, scale, rows, earlier_rows=len(earlier))

    def _train(self, problem: Problem, place: int, split: Split) -> Trained:
        count = problem.earlier_rows
        earlier = len(problem.rows.head) - count + split.rng.permutation(count)
        held, fitted = np.split(earlier, [min(count // 5, _MAX_HELD_EARLIER)])
        both = Split(np.append(split.fitted, fitted), np.append(split.held, held), split.rng)
        return super()._train(problem, place, both)


def _matching_arms(arms: tuple[Any, ...], earlier: tuple[Any, ...]) -> list[int | None]:
    """Each arm's place in `earlier`. Offers match by label, unless there is one on each side."""
    if len(arms) == len(earlier) == 2:
        return [0, 1]
    places = {spelling(label): place for place, label in enumerate(earlier) if place}
    return [0, *(places.get(spelling(offer)) for offer in arms[1:])]


def _joint_heads(matches: list[int | None], earlier_arms: int) -> tuple[tuple[int, ...], ...]:
    """New heads, then earlier ones. A new head is its earlier match plus a part of its own."""
    own, old = separate_heads(len(matches)), separate_heads(earlier_arms)
    new = [(1, *old[match or 0], *part) for match, part in zip(matches, own, strict=True)]
    return (*new, *((1, *part, *[0] * len(matches)) for part in old))


def _scale_like(earlier: OutcomeScale, sample: Sample) -> OutcomeScale:
    """The earlier link at this sample's own level and spread, so that units need not agree."""
    scale = OutcomeScale.learn(sample, additive=earlier.link == "identity")
    if earlier.link == "log" and sample.outcome.min() >= 0:
        return OutcomeScale("log", spread=float(sample.units.shares @ sample.outcome))
    if scale.link != earlier.link:
        kind = "yes/no" if earlier.link == "logit" else "never negative"
        raise LiftlineError(
            f"The earlier outcome is {kind} and this one is not. Use the same outcome in both."
        )
    return scale
