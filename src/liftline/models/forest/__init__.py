"""Honest causal forests and trees, grown on byte-sized bins."""

from liftline.models.forest.causal_forest import CausalForest
from liftline.models.forest.causal_tree import CausalTree
from liftline.models.forest.ensemble import grow_forest

__all__ = ["CausalForest", "CausalTree", "grow_forest"]
