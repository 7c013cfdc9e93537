"""The statistical spine: samples, cross-fitted nuisances, doubly robust scores and estimates.

LightGBM and scikit-learn take a second to load, so they wait until something is fitted.
"""

from liftline.inference.crossfit import CrossFit
from liftline.inference.estimate import Estimate, Units
from liftline.inference.nuisances import Nuisances
from liftline.inference.sample import Sample
from liftline.inference.scores import Scores

__all__ = ["CrossFit", "Estimate", "Nuisances", "Sample", "Scores", "Units"]
