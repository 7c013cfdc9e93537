import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets. Only tests marked `slow` may ask for it."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("LIFTLINE_PUBLIC_DATA", default))
    assert folder.is_dir(), "set LIFTLINE_PUBLIC_DATA to the folder of public data sets"
    return folder
