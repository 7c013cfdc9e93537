"""Turning anyone's predicted effects into decisions under a budget, and valuing them."""

from liftline.targeting.allocation import allocate
from liftline.targeting.policy import Cost, Forecast, Policy
from liftline.targeting.tree import PolicyTree

__all__ = ["Cost", "Forecast", "Policy", "PolicyTree", "allocate"]
