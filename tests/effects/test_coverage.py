from functools import partial

import pytest

from tests.effects.simulations import SEEDS, SPANNED_SET, STUDIES, coverage, twins

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("study", STUDIES)
def test_intervals_cover_93_to_97_in_100(study):
    found = coverage(STUDIES[study])
    assert (found["runs"] > 0.95 * len(SEEDS)).all(), found
    assert (found["covered"] >= 0.93).all(), found
    assert (found["covered"].drop(SPANNED_SET, errors="ignore") <= 0.97).all(), found
    if study == "synthetic twins":
        assert found["rejected"].between(0.03, 0.07).all(), found


def test_the_placebo_test_has_power():
    assert (coverage(partial(twins, lift=5), range(50))["rejected"] > 0.7).all()
