"""The default learner: varied candidates, blended on out-of-fold loss."""

from liftline.models.auto.model import AutoUplift

__all__ = ["AutoUplift"]
