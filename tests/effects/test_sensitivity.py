import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from liftline.effects import average_effect
from liftline.effects.sensitivity import robustness_value
from liftline.errors import LiftlineError
from tests.effects.worlds import CHEAP


def test_the_published_robustness_value_for_darfur():
    assert robustness_value(0.09732 / 0.02326 / 783**0.5) == pytest.approx(0.13878, abs=5e-5)


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_a_feature_foretells_the_bias_from_its_hidden_twin(estimand):
    rng = np.random.default_rng(0)
    seen, hidden, idle, noise = rng.normal(size=(4, 30_000))
    arm = rng.binomial(1, expit(0.3 * (seen + hidden)))
    table = pd.DataFrame({"seen": seen, "idle": idle, "arm": arm})
    table["y"] = arm + 0.6 * (seen + hidden) + 2 * noise
    roles = {"treatment": "arm", "outcome": "y", "adjust": ["idle", "seen"]}
    found = average_effect(table, **roles, **CHEAP, estimand=estimand)
    sensitivity = found.sensitivity()[1]
    # The hidden feature differs by about 0.3 between the arms, and adds 0.6 a unit.
    assert sensitivity.benchmarks.loc["seen", "bias"] == pytest.approx(0.18, rel=0.2)
    assert sensitivity.benchmarks.loc["idle", "bias"] < 0.01
    assert sensitivity.benchmarks.index[0] == "seen"
    strength = sensitivity.robustness_value
    assert sensitivity.bias(strength, strength) == pytest.approx(found.effect.value)
    strength = sensitivity.interval_robustness_value
    assert sensitivity.bias(strength, strength) == pytest.approx(found.effect.interval()[0])
    with pytest.raises(LiftlineError, match="Did you mean 'seen'"):
        found.sensitivity("sen")
