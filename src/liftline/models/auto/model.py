"""The default learner."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.inference import CrossFit
from liftline.inference.stored import stored
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.contest import Contest, Entry
from liftline.models.auto.ensemble import Ensemble
from liftline.models.auto.guests import named_guests, try_guest
from liftline.models.auto.stacking import Judge
from liftline.models.base import UpliftModel
from liftline.numerics.threads import blas_threads
from liftline.text import spelling

_GUEST_PRIOR = 0.3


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
        ladder, budget = self._ladder(sample.offers), self._budget()
        contest = Contest(crossfit, budget / 5)
        entries = contest.entries()
        for name, guest in named_guests(self.candidates, entries).items():
            entries[name] = Entry(partial(try_guest, guest, crossfit, contest.fold), _GUEST_PRIOR)
        with blas_threads(1):
            tried: dict[str, Candidate] = {}
            for name, entry in entries.items():
                # The rest of the time is for fitting the chosen ones on every row.
                if entry.needed or time.monotonic() - started < 0.6 * budget:
                    tried[name] = entry.fit()
            weights = self._rank(contest.judge, tried, entries)
            chosen = [(entries[name].informed, tried[name], weights[name]) for name in weights]
            return Ensemble.of(contest, chosen, ladder)

    def _rank(
        self, judge: Judge, tried: dict[str, Candidate], entries: dict[str, Entry]
    ) -> dict[str, float]:
        """Record the standings, and return the weights that are above zero."""
        held_out = [candidate.held_out for candidate in tried.values()]
        weights = judge.weights(held_out, np.array([entries[name].prior for name in tried]))
        self.standings_ = [
            {"candidate": name, "weight": weight, "gain": gain.value, "std_error": gain.std_error}
            for name, weight, gain in zip(tried, weights, map(judge.gain, held_out), strict=True)
        ]
        return {name: float(weight) for name, weight in zip(tried, weights, strict=True) if weight}

    def _budget(self) -> float:
        if self.time_budget is None:
            return np.inf
        if not (isinstance(self.time_budget, Real) and float(self.time_budget) > 0):
            raise LiftlineError(
                f"`time_budget` is a number of seconds above zero; got {self.time_budget!r}."
            )
        return float(self.time_budget)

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
