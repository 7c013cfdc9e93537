"""What offers earn and cost, and the limits within which they are given out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator, model_validator

from liftline.data import Spec
from liftline.errors import LiftlineError
from liftline.names import offer_place
from liftline.numerics.arrays import Floats, Rows
from liftline.targeting.allocation import limits_of
from liftline.targeting.menu import Menu

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each row's outcome without an offer (n,), and for each offer (n, offers) its effect and
    the chance of a purchase. Doubly robust scores may stand in for the predictions."""

    baseline: Floats
    effects: Floats
    purchase: Floats

    @property
    def outcomes(self) -> Floats:
        return self.baseline[:, None] + self.effects

    def take(self, rows: Rows) -> Forecast:
        return Forecast(self.baseline[rows], self.effects[rows], self.purchase[rows])


class Cost(Spec):
    """What one offer costs; the parts add up. A plain number stands for `per_send`."""

    per_send: Amount = Field(0, description="Paid for everyone who gets the offer.")
    per_redemption: Amount = Field(0, description="Paid once for everyone who gets it and buys.")
    share_of_order: Amount = Field(0, le=1, description="This share of all that they buy.")

    @model_validator(mode="before")
    @classmethod
    def _from_plain_number(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Cost) else {"per_send": given}


class Policy(Spec):
    """How effects, costs and a budget become one arm a row."""

    costs: dict[str, Cost] = Field(
        default_factory=dict, description="Each offer's cost. Without costs, runs only score."
    )
    margin: Amount | None = Field(
        None, description="The profit in a unit of the outcome, or of `order_value`: 0.3 for 30%."
    )
    order_value: Amount | None = Field(
        None, description="The revenue of one conversion, if the outcome is not revenue."
    )
    objective: Literal["profit", "conversions"] = Field(
        "profit", description="Maximise incremental profit, or the effect on the outcome itself."
    )
    budget: Amount | None = Field(None, description="The most that one run may expect to spend.")
    caps: dict[str, NonNegativeInt] = Field(
        default_factory=dict, description="The most customers that one run gives each offer."
    )
    min_return: Amount = Field(0, description="The least gain for which a unit is spent.")
    holdout: float = Field(0.05, gt=0, lt=1, description="The random share that gets nothing.")
    explore: float = Field(0.01, ge=0, lt=1, description="The share that gets a random offer.")

    @field_validator("budget", "caps", mode="before")
    @classmethod
    def _has_no_thousands_mark(cls, given: Any) -> Any:
        for amount in given.values() if isinstance(given, dict) else [given]:
            if isinstance(amount, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", amount):
                raise LiftlineError(f"Is {amount} in thousands? Write it without a mark for them.")
        return given

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.costs and (self.budget is not None or self.caps or self.min_return):
            raise LiftlineError(
                "A budget, caps or a minimum return need each offer's `costs`, such as "
                "`costs: {coupon: {per_redemption: 5}}`."
            )
        if self.costs and self.objective == "profit" and self.margin is None:
            raise LiftlineError("Profit needs the `margin`. Or set `objective: conversions`.")
        if self.holdout + self.explore >= 1:
            raise LiftlineError("`holdout` and `explore` together must leave some customers.")
        return self

    def spend(self, offers: Sequence[Any], outcomes: Floats, purchase: Floats) -> Floats:
        """(n, offers): each offer's cost, given the outcome and the purchase that follow it.
        These include customers who would have bought anyway."""
        costs = {offers[offer_place(name, offers)]: cost for name, cost in self.costs.items()}
        if missing := [offer for offer in offers if offer not in costs]:
            raise LiftlineError(f"`costs` has nothing for the offers {missing}.")
        send, redemption, share = np.array(
            [[*costs[offer].model_dump().values()] for offer in offers], float
        ).T
        return send + redemption * purchase + share * (self.order_value or 1) * outcomes

    def gain(self, outcome: Floats, spend: Floats | float) -> Floats:
        """What an outcome, or an effect on it, is worth towards the objective."""
        if self.objective == "conversions":
            return outcome
        return (self.margin or 0) * (self.order_value or 1) * outcome - spend

    def menu(self, offers: Sequence[Any], forecast: Forecast) -> Menu:
        spend = self.spend(offers, forecast.outcomes.clip(0), forecast.purchase)
        return Menu(self.gain(forecast.effects, spend), spend, self.min_return)

    def limits(self, offers: Sequence[Any]) -> Floats:
        return limits_of(self.budget, self.caps, list(offers))


class Pricing(Spec):
    """A policy, and the prices of money and of each capped offer at its last allocation."""

    policy: Policy
    prices: tuple[float, ...]

    @classmethod
    def of(cls, policy: Policy, prices: Floats) -> Pricing:
        bare = Policy.model_validate(policy.model_dump(include=set(Policy.model_fields)))
        return cls(policy=bare, prices=tuple(prices))

    @property
    def marginal_return(self) -> float:
        return self.prices[0] + self.policy.min_return
