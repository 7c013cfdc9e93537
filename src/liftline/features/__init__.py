"""Point-in-time feature tables from event logs."""

from liftline.features.build import build_table, log_end
from liftline.features.definition import EventOutcome, FeatureSet
from liftline.features.store import FeatureTable

__all__ = ["EventOutcome", "FeatureSet", "FeatureTable", "build_table", "log_end"]
