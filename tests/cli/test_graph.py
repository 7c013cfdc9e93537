import json

import numpy as np
import pandas as pd
import pytest

from liftline.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    age, season = random.normal(size=(2, 4_000))
    spend = random.normal(age + season)
    age[random.random(4_000) < np.where(spend > 0, 0.8, 0.1)] = np.nan
    pd.DataFrame({"Age": age, "season": season, "spend": spend}).to_csv("shop.csv", index=False)

    def command(*arguments, status=0):
        assert main(["graph", *arguments, "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return command


def test_identify_takes_its_question_from_the_graph_and_checks_a_set(run):
    graph = "dag { t [exposure] y [outcome] c -> {t y} p -> y t -> m -> y }"
    answer = run("identify", graph, "--adjust", "P")
    assert (answer["minimal"], answer["optimal"]) == (["c"], ["c", "p"])
    assert answer["strategy"]["adjust"] == ["P", "c"]
    assert "t -> m" in run("identify", graph, "--adjust", "m", status=2)["error"]
    assert "--treatment" in run("identify", "t -> y", status=2)["error"]


def test_identify_evaluates_the_front_door_when_the_confounder_is_no_column(run):
    # The smoking, tar and cancer example of Pearl's Causality.
    cells = pd.MultiIndex.from_product([[0, 1]] * 3, names=list("tmy")).to_frame(index=False)
    cells.loc[cells.index.repeat([342, 38, 19, 1, 2, 18, 57, 323])].to_csv("tar.csv", index=False)
    question = "gene -> t, y; t -> m -> y", "--treatment", "t", "--outcome", "y"
    answer = run("identify", *question, "--data", "tar.csv")
    assert answer["front_door"]["mediators"] == ["m"]
    chances = {(row["at"]["t"], row["at"]["y"]): row["probability"] for row in answer["values"]}
    assert [chances[1, 1], chances[0, 1]] == pytest.approx([0.4525, 0.4975])


def test_identify_refuses_the_bow(run):
    answer = run("identify", "t -> y; t <-> y", "--treatment", "t", "--outcome", "y", status=2)
    assert "hedge is {t, y} over {y}" in answer["error"]


def test_a_discovered_graph_can_be_saved_checked_and_drawn(run, tmp_path):
    found = run("discover", "shop.csv", "--output", "shop.txt", "--resamples", "2")
    assert found["directed"] == [["Age", "spend"], ["season", "spend"]]
    assert found["corrected"] == [["Age", "season"]]
    assert found["missingness"]["mechanism"] == "MAR"
    assert found["stability"][0]["share"] == 1
    assert "exists" in run("discover", "shop.csv", "--output", "shop.txt", status=2)["error"]
    checked = run("check", "shop.txt", "shop.csv")
    assert (checked["tested"], checked["rejected"]) == (1, 0)
    run("draw", "shop.txt", "out/shop.PNG")
    assert (tmp_path / "out/shop.PNG").read_bytes().startswith(b"\x89PNG")
    assert ".svg" in run("draw", "shop.txt", "shop.csv", status=2)["error"]


def test_discover_takes_columns_and_tiers(run):
    found = run(
        "discover", "shop.csv", "--columns", "Season, spend", "--tier", "spend", "--tier", "season"
    )
    assert found["directed"] == [["spend", "Season"]]


def test_check_lists_or_rejects(run):
    chain = "age -> spend -> season"
    assert run("check", chain)["independencies"] == [
        {"first": "age", "second": "season", "given": ["spend"]}
    ]
    assert run("check", chain, "shop.csv")["rejected"] == 1


def test_commands_take_the_options_for_reading_a_table(run):
    table = pd.read_csv("shop.csv")
    table.to_csv("latin.csv", sep=";", decimal=",", index=False, encoding="utf-16-le")
    reading = "latin.csv", "--encoding", "utf-16-le", "--separator", ";", "--decimal", ","
    assert run("discover", *reading) == run("discover", "shop.csv")
    assert run("check", "age -> spend -> season", *reading)["rejected"] == 1
