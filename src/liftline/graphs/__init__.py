"""Causal graphs: what to adjust for, what can be identified, and what the data suggest."""

from liftline.graphs.adjustment import (
    is_adjustment_set,
    is_back_door_set,
    minimal_adjustment_set,
    optimal_adjustment_set,
)
from liftline.graphs.designs import Strategy, find_front_door, find_instruments
from liftline.graphs.graph import CausalGraph, read_graph
from liftline.graphs.identification import Formula, NotIdentifiable, identify, rule_applies
from liftline.graphs.strategy import choose_strategy

__all__ = [
    "CausalGraph",
    "Formula",
    "NotIdentifiable",
    "Strategy",
    "choose_strategy",
    "find_front_door",
    "find_instruments",
    "identify",
    "is_adjustment_set",
    "is_back_door_set",
    "minimal_adjustment_set",
    "optimal_adjustment_set",
    "read_graph",
    "rule_applies",
]
