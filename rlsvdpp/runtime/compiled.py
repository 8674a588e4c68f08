"""The one way that the project compiles with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    # Serial nogil kernels on threads are safe under fork and Dask, where parallel=True can hang.
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    with suppress(RuntimeError):  # With no writable cache folder, compile on each run.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile with strict floating point. The cache misses edits to helpers in other files."""
    return _compile(function)


def reordering_kernel(function: Function) -> Function:
    """Compile with freedom to reorder and fuse sums, which vectorises them but keeps NaN."""
    return _compile(function, fastmath={"reassoc", "contract"})
