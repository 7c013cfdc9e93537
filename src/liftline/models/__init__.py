"""Effect learners. All are scikit-learn estimators with one contract: see `UpliftModel`."""

from liftline.inference.boosting import Boosting
from liftline.models.auto import AutoUplift
from liftline.models.base import UpliftModel, fit_together, load
from liftline.models.dml import LinearDML
from liftline.models.forest import CausalForest, CausalTree
from liftline.models.neural import (
    ACE,
    BLR,
    BNN,
    CFR,
    NEURAL_LEARNERS,
    SITE,
    DragonNet,
    EarlierExperiment,
    ImportanceCFR,
    JointTLearner,
    NeuralTLearner,
    TARNet,
    WarmStartTLearner,
)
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
    **NEURAL_LEARNERS,
}

__all__ = [
    "ACE",
    "BLR",
    "BNN",
    "CFR",
    "LEARNERS",
    "SITE",
    "AutoUplift",
    "Boosting",
    "CausalForest",
    "CausalTree",
    "DRLearner",
    "DragonNet",
    "EarlierExperiment",
    "ImportanceCFR",
    "JointTLearner",
    "LinearDML",
    "NeuralTLearner",
    "RLearner",
    "SLearner",
    "TARNet",
    "TLearner",
    "TransformedOutcome",
    "UpliftModel",
    "WarmStartTLearner",
    "XLearner",
    "fit_together",
    "load",
]
