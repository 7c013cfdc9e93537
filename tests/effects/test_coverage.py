import numpy as np
import pytest

from tests.effects.simulations import SEEDS, STUDIES, coverage, twin

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("study", STUDIES)
def test_intervals_cover_93_to_97_in_100(study):
    found = coverage(STUDIES[study])
    assert (found["runs"] > 0.95 * len(SEEDS)).all(), found
    assert found["covered"].between(0.93, 0.97).all(), found
    if study == "synthetic twins":
        assert found["rejected"].between(0.03, 0.07).all(), found


@pytest.mark.filterwarnings("ignore::liftline.errors.LiftlineWarning")
def test_the_placebo_test_has_power():
    found = [twin(seed, "synthetic_control", lift=5).placebo_p_value for seed in range(50)]
    assert np.mean(np.array(found) <= 0.05) > 0.7
