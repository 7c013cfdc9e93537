"""scikit-uplift's own scores, for those who know them. This module is its only importer."""

import warnings

from liftline.numerics.arrays import Floats, Mask


def scikit_uplift_scores(outcome: Floats, score: Floats, treated: Mask) -> dict[str, float]:
    """For a 0/1 outcome and two randomised arms. These are normalised, not in outcome units."""
    with warnings.catch_warnings():
        # It calls a function that scikit-learn has deprecated.
        warnings.simplefilter("ignore", FutureWarning)
        from sklift.metrics import qini_auc_score, uplift_auc_score

        arguments = outcome.astype(int), score, treated.astype(int)
        return {
            "sklift_qini_auc_score": float(qini_auc_score(*arguments)),
            "sklift_uplift_auc_score": float(uplift_auc_score(*arguments)),
        }
