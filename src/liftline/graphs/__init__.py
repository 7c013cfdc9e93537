"""Causal graphs: what to adjust for, what can be identified, and what the data suggest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from liftline.graphs.checking import check_graph
    from liftline.graphs.discovery import Discovery, discover
    from liftline.graphs.mechanisms import Additive, Choice, Linear
    from liftline.graphs.structural import StructuralModel

# These need pandas, which reasoning about a graph does not.
_ON_DEMAND = {
    "check_graph": "checking",
    **dict.fromkeys(["Discovery", "discover"], "discovery"),
    **dict.fromkeys(["Additive", "Choice", "Linear"], "mechanisms"),
    "StructuralModel": "structural",
}

__all__ = [
    "Additive",
    "CausalGraph",
    "Choice",
    "Discovery",
    "Formula",
    "Linear",
    "NotIdentifiable",
    "Strategy",
    "StructuralModel",
    "check_graph",
    "choose_strategy",
    "discover",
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


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
