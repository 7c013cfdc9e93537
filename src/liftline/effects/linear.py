"""The textbook fits, refused where the rows cannot bear them."""

import numpy as np

from liftline.errors import LiftlineError
from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.linear import LinearFit, LogitFit

MAX_COEFFICIENTS = 2_000


def refuse_too_many(coefficients: int, rows: int) -> None:
    if coefficients > min(MAX_COEFFICIENTS, max(rows // 2, 1)):
        raise LiftlineError(
            f"This method would fit {coefficients:,} coefficients to {rows:,} rows; the limit is "
            f"one for every two rows, and {MAX_COEFFICIENTS:,} in all. Adjust for fewer features "
            "or categories, or choose aipw."
        )


def linear_fit(design: Floats, target: Floats, weights: Floats) -> LinearFit:
    refuse_too_many(design.shape[1], int(np.count_nonzero(weights)))
    return LinearFit.of(design, target, weights)


def logit_fit(design: Floats, label: Ints, classes: int, weights: Floats) -> LogitFit:
    refuse_too_many(design.shape[1] * (classes - 1), int(np.count_nonzero(weights)))
    return LogitFit.of(design, label, classes, weights)
