"""Uplift modelling from event data to targeting decisions."""

import os

__version__ = "0.1.0"

# OpenMP reads this as it loads. By default its idle threads spin for so long that LightGBM all but
# stops when another process takes a core.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
