"""The default learner."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.inference import CrossFit
from liftline.inference.labels import spelling
from liftline.inference.predictors import Constant, Sum
from liftline.inference.regression import regress
from liftline.inference.stored import stored
from liftline.models.auto.ensemble import Ensemble
from liftline.models.auto.guests import Candidate, named_guests, try_guest
from liftline.models.auto.stacking import Judge
from liftline.models.base import UpliftModel
from liftline.models.outcome_learners import SLearner
from liftline.models.two_stage_learners import XLearner


@stored("auto_uplift")
@dataclass(eq=False, repr=False, kw_only=True)
class AutoUplift(UpliftModel):
    """Blends varied candidates on out-of-fold loss; with nothing to find, it is a constant.

    `time_budget` is in seconds. `monotone` lists offers from weakest to strongest, or is True
    for all of them in their natural order. `candidates` adds learners of your own.
    """

    time_budget: float | None = None
    monotone: Any = False
    candidates: Any = None

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """Each candidate's weight, and the share of a constant effect's loss that it removes."""
        self._require_fitted()
        board = pd.DataFrame(self.standings_).set_index("candidate")
        return board.sort_values("gain", ascending=False, kind="stable")

    @property
    def weights_(self) -> pd.Series:
        return self.leaderboard_["weight"]

    def outcomes(self, X: Any) -> pd.DataFrame:
        """The expected outcome under each arm, control first."""
        features = self._encode(X)
        assert isinstance(self.effect_, Ensemble)
        return self._frame(self.effect_.outcomes(features), X, (self.control_, *self.offers_))

    def _fit(self, crossfit: CrossFit) -> Ensemble:
        sample, started = crossfit.sample, time.monotonic()
        ladder = self._ladder(sample.offers)
        guests = {"x": XLearner(), "s": SLearner(), **named_guests(self.candidates)}
        judge = Judge(crossfit.residuals, sample.units, crossfit.fold)
        nothing = Constant(np.zeros(len(sample.offers)))
        tried = {"constant": Candidate(nothing.predict(sample.features), nothing)}
        for name, guest in guests.items():
            if self.time_budget is None or time.monotonic() - started < self.time_budget:
                tried[name] = try_guest(guest, crossfit)
        weights = judge.weights([one.held_out for one in tried.values()], np.ones(len(tried)))
        gains = [judge.gain(one.held_out) for one in tried.values()]
        self.standings_ = [
            {"candidate": name, "weight": weight, "gain": gain.value, "std_error": gain.std_error}
            for name, weight, gain in zip(tried, weights, gains, strict=True)
        ]
        blend = Sum(tuple(one.predictor for one in tried.values()), tuple(weights))
        level = Constant(judge.level(blend.predict(sample.features)))
        baseline = regress(
            self.outcome_model,
            sample.features,
            sample.outcome,
            sample.units,
            probability=sample.binary,
            seed=crossfit.seed,
        )
        effect = Sum((blend, level), (1.0, 1.0))
        return Ensemble(effect, baseline, sample.arm_shares, ladder, sample.binary)

    def _ladder(self, offers: tuple[Any, ...]) -> tuple[int, ...]:
        if self.monotone is None or isinstance(self.monotone, bool):
            return tuple(range(len(offers))) if self.monotone else ()
        places = {spelling(offer): place for place, offer in enumerate(offers)}
        named = [spelling(offer) for offer in self.monotone] if np.ndim(self.monotone) else []
        if not named or len(places.keys() & named) < len(named):
            raise LiftlineError(
                f"`monotone` is True, or lists some of the offers {list(offers)} once each, from "
                f"weakest to strongest; got {self.monotone!r}."
            )
        return tuple(places[name] for name in named)
