"""95% intervals must cover the truth 93-97% of the time."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from liftline.evaluation import qini

# The effect is average + slope * x for a standard normal x, which is also the ranking.
QINI_PER_SLOPE = 1 / (2 * np.sqrt(np.pi))
AUTOC_PER_SLOPE = stats.norm.expect(lambda x: -x * stats.norm.logsf(x), lb=-9, ub=9)
TOP_THIRD_PER_SLOPE = 3 * stats.norm.pdf(stats.norm.isf(1 / 3))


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


def assert_nominal(runs, rows, **design):
    coverage = np.mean([covers(seed, rows, **design) for seed in range(runs)], axis=0)
    print(f"average, Qini, AUTOC, top third: {coverage}")
    assert ((coverage >= 0.93) & (coverage <= 0.97)).all(), coverage


@pytest.mark.filterwarnings("ignore::liftline.errors.LiftlineWarning")
class TestCoverage:
    @pytest.mark.parametrize(
        ("rows", "design"),
        [
            (500, {}),
            (500, {"average": 20}),
            (1000, {"confounded": True}),
            (1500, {"size": 5}),
        ],
        ids=["small", "large effect", "confounded", "clustered"],
    )
    def test_with_known_propensities(self, rows, design):
        assert_nominal(1500, rows, **design)

    @pytest.mark.slow
    @pytest.mark.parametrize(
        "design",
        [{}, {"average": 0, "slope": 0}, {"size": 3}],
        ids=["confounded", "confounded without an effect", "confounded and clustered"],
    )
    def test_with_estimated_propensities_and_outcomes(self, design):
        assert_nominal(600, 2100, confounded=True, adjust=True, known=False, **design)
