"""The forest's compiled loops. Importing these modules loads numba, so callers do it on first use.

Kernels allocate nothing and hold no lock: the caller passes every array and runs them on threads.
An index is cast to `uintp` in hot loops to spare numba's check for a negative one.
numba notices a change to a kernel's own file only, so clear `__pycache__` after editing a helper.
"""
