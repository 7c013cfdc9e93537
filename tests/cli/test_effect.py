import json

import numpy as np
import pandas as pd
import pytest

from liftline import effects
from liftline.cli import main
from tests.effects.worlds import ROLES, cities, mediated, nudged, paired, targeted

ADJUSTED = "--treatment arm --outcome y --adjust a,b"
PANEL = "--unit city --time week --treatment on --outcome y"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(table, flags, status=0):
        table.to_csv("table.csv", index=False)
        assert main(["effect", "table.csv", *flags.split(), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return command


def test_the_command_gives_the_functions_answer_for_labels_as_written(run):
    table = targeted().assign(arm=lambda t: np.where(t.arm, "yes", "no"))
    found = run(table, f"{ADJUSTED} --control no --method ipw")["effects"]["yes"]
    expected = effects.average_effect(table, **ROLES, control="no", method="ipw").effect
    assert (found["low"], found["high"]) == pytest.approx(expected.interval())


def test_every_method_with_checks_and_a_report(run, tmp_path):
    table = targeted().assign(
        arm=lambda t: np.where(t.arm, "<b>$5$</b>", "none"), old=lambda t: t.group % 7
    )
    found = run(
        table, f"{ADJUSTED} --control none --method all --negative-control old --report r.html"
    )
    assert [row["method"] for row in found["methods"]][::6] == ["naive", "dml"]
    assert found["methods"][5]["effect"] == found["effects"]["<b>$5$</b>"]["value"]
    assert found["checks"]["negative_controls"]["old"]["<b>$5$</b>"]["p_value"] > 0.01
    assert 0.2 < found["checks"]["sensitivity"]["<b>$5$</b>"]["robustness_value"] < 0.6
    page = (tmp_path / "r.html").read_text()
    assert "<b>" not in page
    for part in ("Overlap of the arms", "Balance of the arms", "placebo", "Hidden confounders"):
        assert part in page


def test_the_matched_table_keeps_every_column(run):
    flags = "--method matching --estimand att --no-replace --neighbours 1 --matches pairs.csv"
    pairs = pd.read_csv(run(targeted(), f"{ADJUSTED} {flags}")["matches"])
    assert pairs.group.is_unique
    assert pairs.arm.tolist() == [1, 0] * targeted().arm.sum()


@pytest.mark.parametrize(
    ("table", "flags", "method", "truth", "shown"),
    [
        (
            nudged(1500),
            "--treatment used --outcome y --instrument sent --adjust a",
            "late",
            2,
            "First stage",
        ),
        (
            mediated(),
            "--treatment arm --outcome y --mediator visits --adjust a",
            "front_door",
            1.2,
            "mediators",
        ),
        (
            paired(),
            "--treatment mail --second-treatment push --outcome y --adjust a",
            "interaction",
            0.1,
            "RERI",
        ),
        (cities(), PANEL, "did", 1.75, "Event study"),
        (
            cities(30, 12, starts=[9], treated=1),
            f"{PANEL} --method synthetic-did",
            "synthetic_did",
            2,
            "Synthetic twin",
        ),
    ],
)
def test_other_routes_follow_from_their_flags(run, tmp_path, table, flags, method, truth, shown):
    found = run(table, f"{flags} --report r.html")
    effect = next(iter(found["effects"].values()))
    assert found["method"] == method
    assert abs(effect["value"] - truth) < 3 * effect["std_error"]
    assert shown in (tmp_path / "r.html").read_text()


def test_a_graph_file_picks_the_route_and_refuses_a_mediator(run, tmp_path):
    (tmp_path / "g.txt").write_text("A -> arm; A -> visits; A -> y; arm -> visits -> y; arm <-> y")
    flags = "--treatment arm --outcome y --graph g.txt"
    found = run(mediated(), flags)
    assert (found["method"], found["adjusted_for"]) == ("front_door", ["a"])
    assert "arm -> visits" in run(mediated(), f"{flags} --adjust visits", 2)["error"]


def test_an_outcome_of_words(run):
    table, flags = targeted(binary=True), f"{ADJUSTED} --method regression"
    words = table.assign(y=np.where(table.y, "bought", "left"))
    assert run(words, f"{flags} --positive bought")["effects"] == run(table, flags)["effects"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{ADJUSTED} --caliper 0.2", "no use for --caliper"),
        (f"{ADJUSTED} --instrument chance --estimand att", "no use for --estimand"),
        (f"{ADJUSTED} --method did", "needs --time and --unit"),
        (f"{ADJUSTED} --method matching --matches table.csv", "the table itself"),
        (f"{ADJUSTED} --report table.csv", "must end in .html"),
        (f"{ADJUSTED},chanse", "Did you mean 'chance'"),
    ],
)
def test_mistakes_exit_2_with_the_cause(run, flags, message):
    assert message in run(targeted(), flags, 2)["error"]
