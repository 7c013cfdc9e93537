"""What all neural learners share: settings, held-out folds, and averaging of networks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Sample
from liftline.inference.encoding import Features
from liftline.models.neural.calibration import calibrated
from liftline.models.neural.ensemble import Ensemble
from liftline.models.neural.network import Architecture, Weights, shared_heads
from liftline.models.neural.rows import Rows
from liftline.models.neural.scaling import Inputs, OutcomeScale
from liftline.models.neural.training import Split, Trained, Training, compiled
from liftline.models.outcome_learners import Differences, OutcomeLearner
from liftline.numerics.arrays import Floats
from liftline.numerics.threads import in_threads

_FOLDS = 5
_MAX_HELD_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class Problem:
    """What the networks are trained on.

    An earlier experiment gives either weights to start from, or the last `earlier_rows` rows.
    """

    architecture: Architecture
    inputs: Inputs
    scale: OutcomeScale
    rows: Rows
    starts: tuple[Weights, ...] = ()
    earlier_rows: int = 0


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralLearner(OutcomeLearner):
    """The mean of several `networks`, each stopped early on a fold of its own.

    `trunk` and `head` are the widths of hidden layers. `weight_decay` is the precision of a
    normal prior on the weights, so it fades as rows are added. Training is checked after each
    round of about half the rows, and slows or stops after `patience` rounds without gain.
    A method implements `_terms`, and `_architecture` if its heads are not the usual ones.
    """

    trunk: Sequence[int] = (32, 32)
    head: Sequence[int] = (16,)
    networks: int = 5
    learning_rate: float = 0.01
    weight_decay: float = 10.0
    batch_size: int | None = None
    patience: int = 4
    max_rounds: int = 60
    n_jobs: int | None = None

    two_arms_only: ClassVar[bool] = False

    def representations(self, X: Any) -> Floats:
        """What the trunk makes of each row: (networks, rows, width)."""
        features = self._encode(X)
        return self._ensemble.represent(features)

    @property
    def _ensemble(self) -> Ensemble:
        assert isinstance(self.effect_.model, Ensemble)
        return self.effect_.model

    def _terms(self) -> dict[str, float]:
        """The strength of each loss term besides the outcome's."""
        return {}

    def _architecture(self, arms: int) -> Architecture:
        return Architecture(_widths(self.trunk), _widths(self.head), shared_heads(arms))

    def _with_hints(self, rows: Rows) -> Rows:
        return rows

    def _fit(self, crossfit: CrossFit) -> Differences:
        self._check_settings()
        if self.two_arms_only and len(arms := crossfit.sample.arms) > 2:
            raise LiftlineError(
                f"{type(self).__name__} is defined for two arms, and there are {len(arms)}. "
                "Use TARNet or CFR, or fit each offer against the control."
            )
        # Mistakes in these, and a missing extra, are reported before any work is done.
        self._terms()
        self._architecture(len(crossfit.sample.arms))
        compiled()
        return super()._fit(crossfit)

    def _fit_outcomes(self, crossfit: CrossFit) -> Ensemble:
        sample, splits = crossfit.sample, self._splits(crossfit)
        problem = self._problem(sample, crossfit.seed)
        tasks = list(enumerate(splits))
        trained = in_threads(lambda task: self._train(problem, *task), tasks, self.n_jobs)
        # Any further heads served another experiment.
        sharing = problem.architecture.sharing[: len(sample.arms)]
        architecture = replace(problem.architecture, sharing=sharing)
        stopped, finished = zip(*trained, strict=True)
        seen = sample.outcome[sample.units.weights > 0]
        limits = float(seen.min() - np.ptp(seen)), float(seen.max() + np.ptp(seen))
        ensemble = Ensemble(problem.inputs, problem.scale, architecture, stopped, limits)
        ensemble = calibrated(ensemble, crossfit, [split.held for split in splits])
        return replace(ensemble, networks=finished)

    def _own_outcome(self, model: Ensemble, features: Features, code: int) -> Floats:
        return model.predict(features)[:, code]

    def _problem(self, sample: Sample, seed: int) -> Problem:
        architecture = self._architecture(len(sample.arms))
        # Without a link, heads that differ by a constant give a constant effect.
        constant = architecture.arm_as_input and not architecture.head
        inputs, scale = Inputs.learn(sample.features), OutcomeScale.learn(sample, additive=constant)
        rows = self._with_hints(Rows.of(sample, inputs, scale))
        return Problem(architecture, inputs, scale, rows)

    def _train(self, problem: Problem, place: int, split: Split) -> Trained:
        """One network, the `place`-th."""
        return self._training(problem).run(problem.rows, split)

    def _training(self, problem: Problem) -> Training:
        return Training(
            problem.architecture,
            {name: strength for name, strength in self._terms().items() if strength},
            problem.scale.link,
            self.learning_rate,
            self.weight_decay,
            self.batch_size,
            self.patience,
            self.max_rounds,
        )

    def _splits(self, crossfit: CrossFit) -> list[Split]:
        fold = (crossfit if crossfit.folds is not None else replace(crossfit, folds=_FOLDS)).fold
        counted = crossfit.sample.units.weights > 0
        if len(labels := np.unique(fold[counted])) < 2:
            raise LiftlineError("All rows with weight are in one group, so none can be held out.")
        splits = []
        for place, rng in enumerate(np.random.default_rng(crossfit.seed).spawn(self.networks)):
            held = counted & (fold == labels[place % len(labels)])
            # A network is stopped as well by this many rows as by more, so it fits the others.
            held[rng.permutation(np.flatnonzero(held))[_MAX_HELD_ROWS:]] = False
            splits.append(Split(np.flatnonzero(counted & ~held), np.flatnonzero(held), rng))
        return splits

    def _check_settings(self) -> None:
        counts = {name: getattr(self, name) for name in ("networks", "patience", "max_rounds")}
        if self.batch_size is not None:
            counts["batch_size"] = self.batch_size
        for name, value in counts.items():
            if not isinstance(value, Integral) or value < 1:
                raise LiftlineError(f"`{name}` is a whole number of at least 1; got {value!r}.")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type == "float" and not (
                isinstance(value, Real) and 0 <= float(value) < np.inf
            ):
                raise LiftlineError(f"`{field.name}` is a number of at least 0; got {value!r}.")
        if not self.learning_rate:
            raise LiftlineError("`learning_rate` must be above 0.")


def _widths(given: Any) -> tuple[int, ...]:
    widths = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
        raise LiftlineError(f"`trunk` and `head` list layer widths, as [32, 32]; got {given!r}.")
    return tuple(map(int, widths))
