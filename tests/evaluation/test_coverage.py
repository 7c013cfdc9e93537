import pytest

from tests.evaluation.coverage import DESIGNS, coverage

CASES = [
    pytest.param(name, marks=[pytest.mark.slow] if "estimated" in name else []) for name in DESIGNS
]


@pytest.mark.filterwarnings("ignore::liftline.errors.LiftlineWarning")
@pytest.mark.parametrize("design", CASES)
def test_95_percent_intervals_cover_93_to_97_percent(design):
    shares = coverage(design)
    print(shares)
    assert all(0.93 <= share <= 0.97 for share in shares.values()), shares
