"""Simulated tests in which the true average, Qini, AUTOC and top third are known."""

import numpy as np
from scipy import stats
from scipy.special import expit

from liftline.evaluation import qini

# The effect is average + slope * x for a standard normal x, which is also the ranking.
QINI_PER_SLOPE = 1 / (2 * np.sqrt(np.pi))
AUTOC_PER_SLOPE = stats.norm.expect(lambda x: -x * stats.norm.logsf(x), lb=-9, ub=9)
TOP_THIRD_PER_SLOPE = 3 * stats.norm.pdf(stats.norm.isf(1 / 3))

ESTIMATED = {"runs": 1000, "rows": 2100, "confounded": True, "adjust": True, "known": False}
DESIGNS = {
    "500 rows": {"runs": 1500, "rows": 500},
    "500 rows, a large effect": {"runs": 1500, "rows": 500, "average": 20},
    "confounded, known propensity": {"runs": 1500, "rows": 1000, "confounded": True},
    "clusters of 5": {"runs": 1500, "rows": 1500, "size": 5},
    "confounded, estimated propensity, no effect": ESTIMATED | {"average": 0, "slope": 0},
    "confounded, estimated propensity, clusters of 3": ESTIMATED | {"size": 3},
}


def covers(seed, rows, *, average=2, slope=1, confounded=False, size=1, adjust=False, known=True):
    rng = np.random.default_rng(seed)
    cluster = np.arange(rows) // size
    x, other, shock, draw = rng.normal(size=(4, rows // size))[:, cluster]
    x = 0.6 * x + 0.8 * rng.normal(size=rows) if size > 1 and not confounded else x
    chance = expit(confounded * (0.5 * x + 0.6 * other))
    treated = stats.norm.cdf(draw) < chance
    y = x + np.sin(other) + other + shock + rng.normal(size=rows) + treated * (average + slope * x)
    ranking = qini(
        y,
        x,
        treated,
        features=np.column_stack([x, other]) if adjust else None,
        random_state=seed,
        propensity=(chance if confounded else "randomized") if known else None,
        groups=cluster if size > 1 else None,
    )
    truths = [
        (ranking.average, average),
        (ranking.area, slope * QINI_PER_SLOPE),
        (ranking.autoc, slope * AUTOC_PER_SLOPE),
        (ranking.uplift_at(1 / 3), average + slope * TOP_THIRD_PER_SLOPE),
    ]
    return [found.interval()[0] <= truth <= found.interval()[1] for found, truth in truths]


def coverage(name):
    design = dict(DESIGNS[name])
    shares = np.mean([covers(seed, **design) for seed in range(design.pop("runs"))], axis=0)
    return dict(zip(("Average", "Qini area", "AUTOC", "Top third"), shares, strict=True))
