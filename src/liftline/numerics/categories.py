"""Numbering labels as people type them."""

import numpy as np
import pandas as pd

from liftline.numerics.arrays import Ints
from liftline.text import spelling


def label_codes(values: pd.Series) -> tuple[Ints, pd.Index]:
    """As `pandas.factorize`, but spellings of one label share a code and go by the commonest."""
    codes, labels = pd.factorize(values)
    if labels.dtype.kind in "biufmM":
        return codes, labels
    merged, distinct = pd.factorize(np.array([spelling(each) for each in labels.tolist()], object))
    if len(distinct) == len(labels):
        return codes, labels
    commonest = pd.Series(np.bincount(codes + 1)[1:]).groupby(merged).idxmax()
    return np.append(merged, -1)[codes], labels[commonest]
