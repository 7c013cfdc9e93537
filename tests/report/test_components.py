import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest

from liftline.evaluation import qini
from liftline.inference import Estimate, Sample
from liftline.inference.balance import balance
from liftline.report import figures
from liftline.report.page import Section, render
from liftline.report.wording import number, percent, with_interval
from tests.simulate import campaign

AWKWARD = r"_<b>$5 off \oops $50</b>"


def every_figure():
    test = campaign(600, offers=(AWKWARD,))
    ranking = qini(test.y, test.truth[AWKWARD], test.arm, control="holdout")
    X = test.X.rename(columns={"thrift": AWKWARD})
    sample = Sample.of(X, test.y, test.arm, control="holdout", propensity="randomized")
    curve = ranking.curve(10)
    spending = curve.assign(budget=curve.share * 100, predicted=curve.gain)
    shifts = pd.DataFrame({"level": [AWKWARD], "shap": [1], "low": [0], "high": [2]})
    return [
        figures.curve_figure({AWKWARD: curve, "other": curve}, "toc"),
        figures.forest_figure({AWKWARD: ranking.area, "lone": Estimate(1, np.inf)}, "Effect"),
        figures.overlap_figure(sample.propensity, sample.arm, sample.arms),
        figures.balance_figure(balance(sample, sample.propensity)),
        figures.budget_figure(spending, 40, None, AWKWARD),
        figures.importance_figure(pd.Series({AWKWARD: 1.0})),
        figures.dependence_figure(shifts, "channel"),
        figures.groups_figure(ranking.groups()),
    ]


def test_labels_stay_text_in_every_chart_and_matplotlib_is_left_alone():
    before = dict(matplotlib.rcParams)
    charts = every_figure()
    table = pd.DataFrame({AWKWARD: [AWKWARD]})
    page = render(AWKWARD, [AWKWARD], [Section(AWKWARD, [AWKWARD, table, *charts])])
    assert "<b>" not in page
    drawn = [part.partition("</svg>")[0] for part in page.split("<svg")[1:]]
    escaped = AWKWARD.replace("<", "&lt;").replace(">", "&gt;")
    assert [escaped in chart for chart in drawn] == [True] * 7 + [False]
    charts[0].savefig(io.BytesIO(), format="png")
    assert dict(matplotlib.rcParams) == before


def test_a_table_shows_an_interval_in_one_cell_and_a_named_index():
    table = pd.DataFrame([{"rows": 12345, **Estimate(0.0766, 0.0034).columns("effect")}])
    page = render("", [], [Section("", [table.set_axis(pd.Index(["email"], name="offer"))])])
    assert "<th>offer</th><th>rows</th><th>effect</th></tr>" in page
    assert "<td>email</td><td>12,345</td><td>+0.077 <small>+0.070 to +0.083</small>" in page


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.07659, "0.0766"), (49854, "49,854"), (-0.0, "0"), (100.0, "100"), (np.nan, "unknown")],
)
def test_number(value, text):
    assert number(value) == text


def test_sentences_keep_the_digits_that_matter():
    assert with_interval(Estimate(0.0766, 0.0034)) == "+0.077 (95% interval +0.070 to +0.083)"
    assert with_interval(Estimate(1794.3, 671)) == "+1,794 (95% interval +479 to +3,109)"
    relative = with_interval(Estimate(-0.043, 0.013), relative=True)
    assert relative == "-4.3% (95% interval -6.8% to -1.8%)"
    assert [percent(share) for share in (0.45, 0.032, 0.996, 1)] == ["45%", "3.2%", "99.6%", "100%"]


def test_wording_loads_without_matplotlib():
    code = "import sys, liftline.report.wording; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
