import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from statsmodels.multivariate.manova import MANOVA

from liftline.graphs.independence import DataTests, p_values, wilks
from liftline.graphs.missingness import CorrectedTests
from liftline.graphs.table import Table, prepare


def prepared(frame):
    columns, _ = prepare(frame, frame.columns, (), ())
    return DataTests(Table(list(columns), list(columns.values())))


def p_value(frame):
    return p_values(prepared(frame)(np.arange(frame.shape[1])[None]))[0]


def test_numbers_match_the_partial_correlation_on_the_complete_rows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, 4)) + random.normal(size=(400, 1)) / 2)
    frame = (frame * [1e9, 1, 1e-9, 1] + [0, 1e6, 0, 0]).mask(random.random((400, 4)) < 0.1)
    precision = np.linalg.inv(frame.dropna().corr())
    partial = precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    freedom = len(frame.dropna()) - 4
    exact = stats.f.sf(partial**2 / (1 - partial**2) * freedom, 1, freedom)
    assert p_value(frame.rename(columns=str)) == pytest.approx(exact, rel=1e-3)


def test_categories_match_chi_square_summed_over_strata():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.integers(0, [3, 4, 2, 3], (900, 4)), columns=list("abcd"))
    frame.loc[frame["c"] == 0, "b"] %= 2
    frame = frame.mask(random.random(frame.shape) < 0.05)
    parts = [
        stats.chi2_contingency(pd.crosstab(part["a"], part["b"]), correction=False)
        for _, part in frame.groupby(["c", "d"])
    ]
    expected = [sum(part.statistic for part in parts), sum(part.dof for part in parts)]
    assert prepared(frame)(np.array([[0, 1, 2, 3]]))[:2, 0] == pytest.approx(expected)


def test_a_number_against_a_category_matches_the_analysis_of_variance():
    random = np.random.default_rng(2)
    frame = pd.DataFrame({name: random.choice(list("pqrs"), 500) for name in "ac"})
    frame.insert(1, "b", random.normal(size=500) + 0.2 * (frame["a"] == "p") + (frame["c"] == "q"))
    frame["one"], frame["two"], frame["three"] = (1.0 * (frame["a"] == level) for level in "pqr")
    table = MANOVA.from_formula("one + two + three ~ b + c", frame).mv_test()["b"]["stat"]
    given = pd.get_dummies(frame["c"])  # One more than is needed, which must not count.
    moments = frame[["one", "two", "three", "b"]].join(given).cov().to_numpy()
    evidence = wilks(moments[..., None], 3, 1, np.array([500]))
    assert p_values(evidence)[0] == pytest.approx(table["Pr > F"].iloc[0], rel=1e-3)
    one_way = stats.f_oneway(*(part for _, part in frame.groupby("a")["b"]))
    assert p_value(frame[["a", "b"]]) == pytest.approx(one_way.pvalue, rel=1e-3)


def test_two_categories_driven_by_one_number_are_rarely_tied():
    random, found = np.random.default_rng(3), []
    for _ in range(100):
        cause = random.normal(size=5_000)
        a, b = random.random((2, 5_000)) < expit(2.5 * cause - 1)
        found.append(p_value(pd.DataFrame({"a": a, "b": b, "cause": cause})))
    assert np.mean(np.array(found) < 0.05) < 0.12


def test_the_closed_form_is_the_mean_of_real_permutations():
    random = np.random.default_rng(4)
    a, b, noise = random.normal(size=(3, 4_000))
    driver = a + 0.3 * b + noise
    b = b + 0.1 * a
    kept = random.random(4_000) < expit(-2 * driver)
    tests = prepared(pd.DataFrame({"a": np.where(kept, a, np.nan), "b": b, "driver": driver}))
    statistic, _, rows = CorrectedTests(tests, {0: [2]}, "permutation")(np.array([[0, 1]]))[:, 0]
    pair = np.c_[a, b][kept]
    slopes = np.polyfit(driver[kept], pair, 1)[0]
    redrawn = (random.permutation(driver)[: kept.sum()] - driver[kept] for _ in range(400))
    naive = np.mean([np.corrcoef((pair + np.outer(shift, slopes)).T)[0, 1] for shift in redrawn])
    assert np.sqrt(-np.expm1(-statistic / rows)) == pytest.approx(naive, abs=0.003)


@pytest.mark.parametrize(
    ("correction", "causes", "steepness", "shift"),
    [
        ("permutation", {0: [2]}, 8, 1),
        ("permutation", {0: [2], 2: [3]}, 8, 0.7),
        ("permutation", {0: [2], 2: [0]}, 1, 0),
        ("weighting", {0: [2]}, 1, 0),
    ],
)
def test_corrected_tests_keep_their_level(correction, causes, steepness, shift):
    random, found = np.random.default_rng(6), []
    for _ in range(300):
        a, b = random.normal(size=(2, 1_000))
        c = random.normal(a + b, 0.5)
        whole = np.c_[a, b, c, random.normal(c)]
        gappy, scores = whole.copy(), whole / whole.std(axis=0)
        for at, (cause,) in causes.items():
            chance = expit(steepness * (scores[:, cause] + shift))
            gappy[random.random(1_000) < chance, at] = np.nan
        tests = CorrectedTests(
            prepared(pd.DataFrame(gappy).rename(columns=str)), causes, correction
        )
        found.append(tests(np.array([[0, 1]]))[0, 0])
    # A chi-square with one degree of freedom has mean 1, and this mean a standard error of 0.08.
    assert np.mean(found) == pytest.approx(1, abs=0.25)
