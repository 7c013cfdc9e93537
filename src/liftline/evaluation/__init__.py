"""Judging anyone's scores on held-out rows: doubly robust, in outcome units, with intervals."""

from liftline.evaluation.calibration import calibration_slope, effect_loss
from liftline.evaluation.held_out import qini
from liftline.evaluation.ranking import Ranking
from liftline.evaluation.scikit_uplift import scikit_uplift_scores

__all__ = ["Ranking", "calibration_slope", "effect_loss", "qini", "scikit_uplift_scores"]
