"""Representation learners. Each is the one network with its own heads and loss terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import pairwise_distances_argmin

from liftline.errors import LiftlineError
from liftline.inference.stored import stored
from liftline.models.neural.base import NeuralLearner, Problem
from liftline.models.neural.network import Architecture
from liftline.models.neural.rows import Rows
from liftline.models.neural.training import Split, Trained
from liftline.names import find

_DISTANCES = ("mmd", "wasserstein")
# Neighbours and linear models are sought among this many rows, so that cost stays linear.
_NEIGHBOUR_ROWS = 2_000
_LINEAR_ROWS = 100_000


@stored("tarnet")
class TARNet(NeuralLearner):
    """A shared trunk and a head for each arm (Shalit, Johansson and Sontag, 2017)."""


@stored("cfr")
@dataclass(eq=False, repr=False, kw_only=True)
class CFR(NeuralLearner):
    """TARNet with a penalty, of strength `balance`, on the `distance` between the arms'
    representations: "mmd" or "wasserstein" (Shalit, Johansson and Sontag, 2017)."""

    balance: float = 0.1
    distance: str = "mmd"

    def _terms(self) -> dict[str, float]:
        return {find(self.distance, _DISTANCES, "`distance`"): self.balance}


@stored("cfr_isw")
class ImportanceCFR(CFR):
    """CFR that gives more weight to rows which resemble the other arms' rows
    (Hassanpour and Greiner, 2019)."""

    def _terms(self) -> dict[str, float]:
        return super()._terms() | {"importance": 1.0}


@stored("ace")
@dataclass(eq=False, repr=False, kw_only=True)
class ACE(CFR):
    """CFR that keeps neighbours in the features close, with strength `similarity`.
    In the style of Yao et al. (2019), and not checked against that paper."""

    similarity: float = 0.1

    two_arms_only: ClassVar[bool] = True

    def _terms(self) -> dict[str, float]:
        return super()._terms() | {"neighbourhoods": self.similarity}


@stored("site")
@dataclass(eq=False, repr=False, kw_only=True)
class SITE(NeuralLearner):
    """TARNet that keeps the `similarity` of rows with like propensities, and draws the arms'
    midpoints together with strength `balance` (Yao et al., 2018)."""

    similarity: float = 1.0
    balance: float = 0.01

    two_arms_only: ClassVar[bool] = True

    def _terms(self) -> dict[str, float]:
        return {"local_similarity": self.similarity, "middle_points": self.balance}

    def _with_hints(self, rows: Rows) -> Rows:
        some = rows.take(np.concatenate(_some_of_each_arm(rows, _LINEAR_ROWS)))
        model = LogisticRegression(C=3, class_weight="balanced", max_iter=1000)
        model.fit(some.inputs, some.head, some.weight)
        return rows._replace(hint=model.predict_proba(rows.inputs)[:, 1].astype(np.float32))


@stored("dragonnet")
@dataclass(eq=False, repr=False, kw_only=True)
class DragonNet(NeuralLearner):
    """TARNet whose trunk also predicts the arm, with strength `assignment`, and with `targeted`
    regularisation (Shi, Blei and Veitch, 2019)."""

    assignment: float = 0.3
    targeted: float = 0.3

    def _terms(self) -> dict[str, float]:
        return {"propensity": self.assignment, "targeted": self.targeted}


@stored("bnn")
@dataclass(eq=False, repr=False, kw_only=True)
class BNN(NeuralLearner):
    """A balanced trunk and one head that is told the arm (Johansson, Shalit and Sontag, 2016).
    With `head=()` it predicts one constant effect."""

    head: Sequence[int] = (16, 16)
    balance: float = 0.1

    def _terms(self) -> dict[str, float]:
        return {"discrepancy": self.balance}

    def _architecture(self, arms: int) -> Architecture:
        return replace(super()._architecture(arms), arm_as_input=True)


@stored("blr")
@dataclass(eq=False, repr=False, kw_only=True)
class BLR(BNN):
    """A linear model on features reweighted for `balance` and for agreement with the nearest
    `neighbour` in the other arm (Johansson, Shalit and Sontag, 2016). Its effect is a constant."""

    trunk: Sequence[int] = ()
    head: Sequence[int] = ()
    neighbour: float = 0.1

    two_arms_only: ClassVar[bool] = True

    def _terms(self) -> dict[str, float]:
        return super()._terms() | {"neighbour_outcome": self.neighbour}

    def _architecture(self, arms: int) -> Architecture:
        architecture = replace(super()._architecture(arms), simplex=True)
        if architecture.trunk or architecture.head:
            raise LiftlineError("BLR has no hidden layers. For `trunk` or `head`, use BNN.")
        return architecture

    def _with_hints(self, rows: Rows) -> Rows:
        for arm, others in enumerate(reversed(_some_of_each_arm(rows, _NEIGHBOUR_ROWS))):
            nearest = pairwise_distances_argmin(rows.inputs[rows.head == arm], rows.inputs[others])
            rows.hint[rows.head == arm] = rows.target[others[nearest]]
        return rows

    def _train(self, problem: Problem, place: int, split: Split) -> Trained:
        """The neighbours' outcomes help to choose the gates, but only observed ones fit slopes."""
        stopped, weights = super()._train(problem, place, split)
        rows = problem.rows
        arm_scale = 100  # so large a column all but escapes the penalty, as the effect should
        gated = problem.architecture.represent(weights, rows.inputs)
        design = np.column_stack([gated, rows.head * arm_scale])
        ridge = Ridge(self.weight_decay + 1e-6).fit(design, rows.target, rows.weight)
        biases = np.array([ridge.intercept_, 0, ridge.coef_[-1] * arm_scale])
        head = {"head 0": ridge.coef_[None, :-1, None], "head 0 bias": biases[:, None, None]}
        return Trained(stopped, weights | head)


def _some_of_each_arm(rows: Rows, limit: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    arms = (np.flatnonzero((rows.head == arm) & (rows.weight > 0)) for arm in (0, 1))
    return [rng.permutation(places)[:limit] for places in arms]
