"""Effect learners. All are scikit-learn estimators with one contract: see `UpliftModel`."""

from liftline.inference import Boosting
from liftline.models.auto import AutoUplift
from liftline.models.base import UpliftModel, fit_together, load
from liftline.models.dml import LinearDML
from liftline.models.forest import CausalForest, CausalTree
from liftline.models.outcome_learners import SLearner, TLearner
from liftline.models.two_stage_learners import DRLearner, RLearner, TransformedOutcome, XLearner

# The names that a campaign's `models` section uses.
LEARNERS: dict[str, type[UpliftModel]] = {
    "auto": AutoUplift,
    "causal_forest": CausalForest,
    "causal_tree": CausalTree,
    "linear_dml": LinearDML,
    "s_learner": SLearner,
    "t_learner": TLearner,
    "x_learner": XLearner,
    "r_learner": RLearner,
    "dr_learner": DRLearner,
    "transformed_outcome": TransformedOutcome,
}

__all__ = [
    "LEARNERS",
    "AutoUplift",
    "Boosting",
    "CausalForest",
    "CausalTree",
    "DRLearner",
    "LinearDML",
    "RLearner",
    "SLearner",
    "TLearner",
    "TransformedOutcome",
    "UpliftModel",
    "XLearner",
    "fit_together",
    "load",
]
