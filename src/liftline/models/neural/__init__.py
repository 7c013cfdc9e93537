"""Neural learners. Fitting one needs the `neural` extra; importing and scoring do not."""

from liftline.models.neural.base import NeuralLearner
from liftline.models.neural.learners import (
    ACE,
    BLR,
    BNN,
    CFR,
    SITE,
    DragonNet,
    ImportanceCFR,
    TARNet,
)
from liftline.models.neural.transfer import (
    EarlierExperiment,
    JointTLearner,
    NeuralTLearner,
    WarmStartTLearner,
)

# The names that a campaign's `models` section uses.
NEURAL_LEARNERS: dict[str, type[NeuralLearner]] = {
    "tarnet": TARNet,
    "cfr": CFR,
    "cfr_isw": ImportanceCFR,
    "site": SITE,
    "ace": ACE,
    "dragonnet": DragonNet,
    "bnn": BNN,
    "blr": BLR,
    "neural_t_learner": NeuralTLearner,
    "warm_start_t_learner": WarmStartTLearner,
    "joint_t_learner": JointTLearner,
}

__all__ = [
    "ACE",
    "BLR",
    "BNN",
    "CFR",
    "NEURAL_LEARNERS",
    "SITE",
    "DragonNet",
    "EarlierExperiment",
    "ImportanceCFR",
    "JointTLearner",
    "NeuralLearner",
    "NeuralTLearner",
    "TARNet",
    "WarmStartTLearner",
]
