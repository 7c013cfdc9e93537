"""Average effects when there was no clean experiment. See docs/effects.md."""

from liftline.effects.adjustment import AdjustedEffect, Checks
from liftline.effects.average import average_effect
from liftline.effects.did import DifferenceInDifferences, difference_in_differences
from liftline.effects.finding import Finding
from liftline.effects.front_door import FrontDoorEffect, front_door_effect
from liftline.effects.instruments import InstrumentedEffect, instrumented_effect
from liftline.effects.interactions import Interaction, interaction
from liftline.effects.matching import Matching
from liftline.effects.sensitivity import Sensitivity
from liftline.effects.synthetic import SyntheticEffect, synthetic_control

__all__ = [
    "AdjustedEffect",
    "Checks",
    "DifferenceInDifferences",
    "Finding",
    "FrontDoorEffect",
    "InstrumentedEffect",
    "Interaction",
    "Matching",
    "Sensitivity",
    "SyntheticEffect",
    "average_effect",
    "difference_in_differences",
    "front_door_effect",
    "instrumented_effect",
    "interaction",
    "synthetic_control",
]
