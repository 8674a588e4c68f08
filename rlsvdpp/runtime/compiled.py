"""The one way that the project compiles with Numba, and a clock that leaves compiling out."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import Any, TypeVar, cast
from weakref import WeakSet

import numba
import numpy as np
from numba.core import event

from rlsvdpp.runtime.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    # Serial nogil kernels on threads are safe under fork and Dask, where parallel=True can hang.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # With no writable cache folder, compile on each run.
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile with strict floating point."""
    return _compile(function)


def reordering_kernel(function: Function) -> Function:
    """Compile with freedom to reorder and fuse sums, which vectorises them but keeps NaN."""
    return _compile(function, fastmath={"reassoc", "contract"})


class Stopwatch:
    """Stands still while its thread, or a helper started since, holds or awaits the compiler."""

    def __init__(self) -> None:
        self.strangers = set(threading.enumerate())
        self.owner = threading.current_thread()
        self.pauses = 0
        self.counted, self.resumed = 0.0, perf_counter()

    @property
    def seconds(self) -> float:
        return self.counted + (0.0 if self.pauses else perf_counter() - self.resumed)

    def pause(self, step: int) -> None:
        self.counted, self.resumed = self.seconds, perf_counter()
        self.pauses += step


class _CompilerListener(event.Listener):
    depth, usual_interval = 0, sys.getswitchinterval()

    def on_start(self, happening: Any, step: int = 1) -> None:
        thread = threading.current_thread()
        with _lock:
            # A fit beside the compiler would otherwise wait 5 ms for the GIL after every kernel.
            if self.depth == 0:
                self.usual_interval = sys.getswitchinterval()
            self.depth += step
            sys.setswitchinterval(1e-4 if self.depth else self.usual_interval)
            for watch in _running:
                if thread is watch.owner or not (thread in watch.strangers or thread in _timed):
                    watch.pause(step)

    def on_end(self, happening: Any) -> None:
        self.on_start(happening, -1)


_lock = threading.Lock()
_running: set[Stopwatch] = set()
_timed: WeakSet[threading.Thread] = WeakSet()  # Threads that run jobs of their own.
event.register("numba:compiler_lock", _CompilerListener())


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    """`.seconds` is the block's wall time, less compiling and loading kernels."""
    numba.typeof(np.empty(0))  # The first array that Numba meets makes it import more of NumPy.
    with _lock:
        _running.add(watch := Stopwatch())
        _timed.add(watch.owner)
    try:
        yield watch
    finally:
        with _lock:
            _running.remove(watch)
            watch.pause(1)
