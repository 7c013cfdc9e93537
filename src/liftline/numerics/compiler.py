"""How loops are compiled. numba is slow to import, so callers load their loops on first use."""

from collections.abc import Callable
from typing import Any

import numba

# Without reference counts, threads that share an array do not contend for its counter.
_BARE = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: Callable[..., Any], signature: Any = None, **options: Any) -> Any:
    """Compile a function that Python calls, and keep the result on disk."""
    try:
        return numba.njit(signature, nogil=True, cache=True, **options)(function)
    except RuntimeError:  # no folder can be written, as in a read-only container
        return numba.njit(signature, nogil=True, **options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """`compiled`, for a function that allocates nothing."""
    return compiled(function, **_BARE)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. Its sums may be reordered to vectorise them."""
    return numba.njit(function, no_cpython_wrapper=True, fastmath={"reassoc", "nsz"}, **_BARE)
