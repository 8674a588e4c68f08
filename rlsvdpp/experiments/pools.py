"""Where jobs run: on threads, in processes or on a Dask cluster. All give the same results."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from rlsvdpp.experiments.store import code_version
from rlsvdpp.experiments.workbench import Workbench
from rlsvdpp.runtime.errors import InputError, RlsvdppError
from rlsvdpp.runtime.machine import core_count

Result = TypeVar("Result")
Task = Callable[[Workbench], Result]
Submit = Callable[[Task[Any]], Future[Any]]
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60


def local_pool(bench: Workbench, engine: str) -> AbstractContextManager[Submit]:
    # Our kernels release the GIL; Surprise's own loop does not.
    return _processes(bench) if engine == "surprise" and bench.threads > 1 else _threads(bench)


def as_finished(
    bench: Workbench, submit: Submit, tasks: Sequence[Task[Result]], label: str
) -> Iterator[tuple[int, Result]]:
    """Each task's position and result, as it finishes."""
    pending = {submit(task): position for position, task in enumerate(tasks)}
    while pending:
        finished, _ = wait(pending, timeout=0.25, return_when=FIRST_COMPLETED)
        for future in finished:
            yield pending.pop(future), future.result()
        bench.progress(label, len(tasks) - len(pending), len(tasks))


def run_all(
    bench: Workbench, submit: Submit, tasks: Sequence[Task[Result]], label: str
) -> list[Result]:
    results = dict(as_finished(bench, submit, tasks, label))
    return [results[position] for position in range(len(tasks))]


@contextmanager
def _threads(bench: Workbench) -> Iterator[Submit]:
    closed = threading.Event()

    def progress(label: str, done: int, total: int) -> None:
        if closed.is_set():  # After Ctrl-C or another job's error, stop at the next step.
            raise RlsvdppError("Cancelled.")
        bench.progress(label, done, total)

    cancellable = replace(bench, progress=progress)
    executor = ThreadPoolExecutor(bench.threads)
    try:
        yield lambda task: executor.submit(task, cancellable)
    finally:
        closed.set()
        executor.shutdown(cancel_futures=True)


@contextmanager
def _processes(bench: Workbench) -> Iterator[Submit]:
    # Unlike the standard library's pool, loky does not run the user's script again.
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    executor = ProcessPoolExecutor(bench.threads, timeout=10)
    try:
        yield lambda task: executor.submit(task, bench.for_another_process())
    except BrokenProcessPool as error:
        raise RlsvdppError("A worker process was killed, perhaps for lack of memory.") from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def dask_pool(bench: Workbench, address: str) -> Iterator[Submit]:
    """The ratings travel once. The scheduler keeps them for workers that join or restart."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask: install rlsvdpp with its [dask] extra."
        ) from error
    try:
        distributed.comm.get_address_host_port(address)
    except ValueError as error:
        raise InputError(f"'{address}' is not an address such as tcp://127.0.0.1:8786.") from error
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RlsvdppError(f"No Dask scheduler answered at {address}: {error}") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise RlsvdppError(f"The Dask scheduler at {address} has no workers.") from error
        shared = client.submit(_as_sent, bench.for_another_process(), pure=False)
        executor = client.get_executor(pure=False)
        try:
            yield lambda task: executor.submit(_on_worker, task, shared, code_version())
        except (distributed.KilledWorker, distributed.CancelledError, ImportError) as error:
            raise RlsvdppError(
                f"The Dask cluster could not finish a job: {error or 'it was cancelled'}. "
                "Finished jobs are kept, so the same command resumes."
            ) from error


def _as_sent(bench: Workbench) -> Workbench:
    return bench


def _on_worker(task: Task[Result], bench: Workbench, client_version: str) -> Result:
    from distributed import get_worker

    if client_version != code_version():
        raise RlsvdppError(
            "A Dask worker has another version of rlsvdpp, NumPy or Surprise than this machine, "
            "so its results could differ. Install the same versions on both."
        )
    worker = get_worker()
    threads = max(1, core_count() // worker.state.nthreads)
    return task(replace(bench, work_dir=Path(worker.local_directory), threads=threads))
