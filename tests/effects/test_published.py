"""Figures from the papers and packages that made these data sets known."""

import pandas as pd
import pytest

from liftline import effects

pytestmark = pytest.mark.slow


def test_nhefs(public_data):
    """Hernan and Robins, program 12.2, whose standard error takes the weights as known."""
    table = pd.read_csv(public_data / "nhefs.csv").dropna(subset="wt82_71")
    curved, levels = (
        ["age", "smokeintensity", "smokeyrs", "wt71"],
        ["education", "exercise", "active"],
    )
    squares = (table[curved] ** 2).add_suffix("_squared")
    table = table.join(squares).astype(dict.fromkeys(levels, "category"))
    roles = {"treatment": "qsmk", "outcome": "wt82_71", "method": "ipw"}
    found = effects.average_effect(
        table, **roles, adjust=["sex", "race", *curved, *squares, *levels]
    )
    assert len(table) == 1566
    assert found.effect.value == pytest.approx(3.4405, abs=5e-5)
    known = effects.average_effect(table, **roles, propensity=found.propensity).effect
    assert known.std_error == pytest.approx(0.526, abs=1e-3)
    assert found.effect.std_error < known.std_error


def test_401k(public_data):
    table = pd.read_csv(public_data / "pension.csv")
    adjust = ["age", "inc", "fsize", "educ", "db", "marr", "twoearn", "pira", "hown"]
    roles = {"outcome": "net_tfa", "adjust": adjust}
    found = effects.average_effect(table, treatment="e401", **roles).compare()["effect"]
    assert found["naive", 1] == pytest.approx(19_559, abs=0.5)
    assert 8_000 < found["dml", 1] < 9_000
    # DoubleML's AIPW gives 7,924 to 8,559 as its learner varies, with errors near 1,200.
    assert found["aipw", 1] == pytest.approx(8_200, rel=0.05)
    local = effects.instrumented_effect(table, treatment="p401", instrument="e401", **roles)
    assert local.effect.value == pytest.approx(11_700, rel=0.03)


def test_card(public_data):
    table = pd.read_csv(public_data / "card.csv")
    adjust = ["exper", "expersq", "black", "smsa", "south", "smsa66"]
    roles = {
        "treatment": "educ",
        "outcome": "lwage",
        "adjust": adjust + [f"reg66{n}" for n in range(2, 10)],
    }
    found = effects.instrumented_effect(table, instrument="nearc4", **roles)
    assert found.effect.value == pytest.approx(0.13150, abs=5e-6)
    # A treatment that is its own instrument gives ordinary least squares.
    plain = effects.instrumented_effect(table.assign(own=table.educ), instrument="own", **roles)
    assert plain.effect.value == pytest.approx(0.07469, abs=5e-6)


def test_mpdta(public_data):
    roles = {"unit": "countyreal", "time": "year", "outcome": "lemp", "start": "first.treat"}
    found = effects.difference_in_differences(pd.read_csv(public_data / "mpdta.csv"), **roles)
    assert found.cells["effect"].unstack().round(4).to_numpy().tolist() == [
        [-0.0105, -0.0704, -0.1373, -0.1008],
        [0.0065, -0.0028, -0.0046, -0.0412],
        [0.0305, -0.0027, -0.0311, -0.0261],
    ]
    assert found.by_event_time.value == pytest.approx(-0.0772, abs=5e-5)
    assert found.effect.value == pytest.approx(-0.031, abs=5e-5)


def test_proposition_99(public_data):
    table = pd.read_csv(public_data / "california_prop99.csv", sep=";")
    roles = {"unit": "State", "time": "Year", "outcome": "PacksPerCapita", "treatment": "treated"}
    plain = effects.difference_in_differences(table, **roles).effect
    assert plain.value == pytest.approx(-27.349, abs=5e-4)
    assert plain.std_error == pytest.approx(17.7, rel=0.05)
    both = effects.synthetic_control(table, **roles)
    assert both.effect.value == pytest.approx(-15.60, abs=0.01)
    years = {1986: 0.366, 1987: 0.206, 1988: 0.427}
    assert both.time_weights.nlargest(3).to_dict() == pytest.approx(years, abs=1e-3)
    twin = effects.synthetic_control(table, **roles, method="synthetic_control")
    assert -19.6 < twin.effect.value < -19.5
    states = {"Utah": 0.394, "Montana": 0.232, "Nevada": 0.205, "Connecticut": 0.109}
    assert twin.unit_weights[:4].to_dict() == pytest.approx(states, abs=1e-3)


def test_lalonde(public_data):
    trial, survey = (pd.read_csv(public_data / f"lalonde/{name}.csv") for name in ("nsw", "cps"))
    roles = {"treatment": "treat", "outcome": "re78", "adjust": list(trial.columns[2:-1])}
    assert effects.average_effect(trial, **roles).naive[1].value == pytest.approx(1794, abs=0.5)
    table = pd.concat([trial[trial.treat == 1], survey])
    found = effects.average_effect(table, **roles, estimand="att").compare().droplevel("offer")
    holds = (found.effect_low < 1794) & (found.effect_high > 1794)
    assert holds.drop("naive").all()
    assert found.effect["naive"] < -8000
