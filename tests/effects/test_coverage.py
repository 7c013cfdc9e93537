import numpy as np
import pytest

from tests.effects.simulations import RUNS, STUDIES, coverage, twin

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("study", STUDIES)
def test_intervals_cover_93_to_97_in_100(study):
    covered = coverage(study)["covered"]
    assert covered.between(0.93, 0.97).all(), covered


@pytest.mark.filterwarnings("ignore::liftline.errors.LiftlineWarning")
def test_the_placebo_test_keeps_its_level_and_has_power():
    def rejected(lift, runs):
        found = [twin(seed, "synthetic_control", lift).placebo_p_value for seed in range(runs)]
        return np.mean(np.array(found) <= 0.05)

    assert 0.03 <= rejected(0, RUNS) <= 0.07
    assert rejected(5, 50) > 0.7
