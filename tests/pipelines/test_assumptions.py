"""Campaigns that come with a causal graph, and a campaign's deep-dive."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit

from liftline.errors import LiftlineError
from liftline.pipelines import jobs
from liftline.pipelines.deep_dive import analyze_campaign
from liftline.pipelines.loading import load_campaign
from tests.projects import flat
from tests.simulate import campaign as simulated

ROWS = 4000


@pytest.fixture
def drawn(tmp_path):
    """A campaign on a table whose offer adds 1, and which `loyalty` confounds by about 2."""

    def campaign(graph, features, hide=()):
        rng = np.random.default_rng(0)
        loyalty, age, noise = rng.normal(size=(3, ROWS))
        nudged = rng.integers(2, size=ROWS)
        offered = rng.binomial(1, expit(loyalty + 2 * nudged - 1))
        visits = 0.5 * offered + rng.normal(size=ROWS)
        table = {"loyalty": loyalty, "age": age, "nudged": nudged, "visits": visits}
        table |= {"offer": np.where(offered, "coupon", "none")}
        table |= {"spend": 2 * visits + 3 * loyalty + noise}
        pd.DataFrame(table).drop(columns=list(hide)).to_csv(tmp_path / "past.csv", index=False)
        (tmp_path / "graph.txt").write_text(graph)
        experiment = {"table": "past.csv", "treatment": "offer", "control": "none"}
        content = {
            "name": "drawn",
            "experiment": experiment | {"outcome": "spend", "assignment": "observational"},
            "features": features,
            "graph": "graph.txt",
            "models": ["x_learner"],
        }
        (tmp_path / "drawn.yaml").write_text(yaml.safe_dump(content))
        return load_campaign(tmp_path / "drawn.yaml")

    return campaign


CONFOUNDED = "loyalty -> offer; loyalty -> spend; "


def test_the_graph_adds_the_confounder_that_the_features_lack(drawn):
    result = jobs.run(drawn(CONFOUNDED + "offer -> visits -> spend", ["age"]))
    assert (
        0.5 < result.data["effects"]["coupon"]["low"] < 1 < result.data["effects"]["coupon"]["high"]
    )
    assert "Not in the graph, so taken to come before the treatment: age." in result.lines
    assert len(pd.read_parquet(result.data["scores"])) == ROWS


@pytest.mark.parametrize("job", [jobs.features, jobs.train, jobs.run])
def test_a_mediator_is_refused_with_its_path(drawn, job):
    with pytest.raises(LiftlineError, match="consequence of the treatment: offer -> visits"):
        job(drawn(CONFOUNDED + "offer -> visits -> spend", ["loyalty", "visits"]))


@pytest.mark.parametrize(
    ("edges", "method"),
    [("offer -> visits -> spend", "front_door"), ("nudged -> offer -> spend", "late")],
)
def test_a_hidden_confounder_gets_an_average_effect_and_no_model(drawn, edges, method):
    result = jobs.run(drawn(CONFOUNDED + edges, ["age"], hide=["loyalty"])).data
    assert (result["method"], result["scores"], result["model_uri"]) == (method, None, None)
    assert 0 < result["effects"]["coupon"]["low"] < 1 < result["effects"]["coupon"]["high"] < 2.2


def test_a_campaigns_deep_dive_reads_its_roles(tmp_path):
    data = simulated(2000)
    found = analyze_campaign(flat(tmp_path, data).file, segments=["channel"]).to_dict()
    effect = found["effects"]["email"]
    assert effect["low"] < data.truth.email.mean() < effect["high"]
    assert any("app" in str(segment) for segment in found["segments"])
