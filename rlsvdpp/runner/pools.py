"""Where jobs run: on threads, in processes or on a Dask cluster. All give the same results."""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
import numpy as np

from rlsvdpp.runner.cache import code_version, load
from rlsvdpp.runner.plans import Plan
from rlsvdpp.runner.trials import Outcome, Trial
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.archive import write_arrays
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.errors import InputError, RlsvdppError
from rlsvdpp.runtime.machine import core_count, exit_with_parent, limited_blas
from rlsvdpp.runtime.plugins import Portable
from rlsvdpp.runtime.progress import silent

Job = Callable[[Worker], Any]
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60


@dataclass
class Pool:
    worker: Worker
    submit: Callable[[Job], Future[Any]]
    check: Callable[[], None] = field(default=lambda: None)
    trials_run: int = 0
    trials_reused: int = 0
    fits_reused: dict[tuple[int, str], bool] = field(default_factory=dict)
    """By the case's position and the stage."""

    def run(self, jobs: Sequence[Job], label: str) -> list[Any]:
        """Trials' outcomes are stored here as they arrive, so a run resumes wherever they ran."""
        keys = [
            job.path(self.worker) if isinstance(job, Trial) else k for k, job in enumerate(jobs)
        ]
        results: dict[Path | int, Any] = {}
        pending: dict[Future[Any], Path | int] = {}
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        for key, job in dict(zip(keys, jobs, strict=True)).items():
            if isinstance(key, Path) and (outcome := load(key, _decoded)):
                results[key] = outcome
                self.trials_reused += 1
            else:
                pending[future := self.submit(job)] = key
                future.add_done_callback(finished.put)
        total = len(pending)
        while pending:
            self.check()
            with suppress(Empty):
                key = pending.pop(future := finished.get(timeout=0.25))
                results[key] = future.result()
                if isinstance(key, Path):
                    encoded = np.frombuffer(msgspec.msgpack.encode(results[key]), np.uint8)
                    write_arrays(key, {"outcome": encoded})
                    self.trials_run += 1
            self.worker.progress(label, total - len(pending), total)
        return [results[key] for key in keys]


def _decoded(arrays: Mapping[str, Array]) -> Outcome:
    outcome = msgspec.msgpack.decode(arrays["outcome"].tobytes(), type=Outcome)
    return msgspec.structs.replace(outcome, reused=True)


def local_pool(worker: Worker, plans: Sequence[Plan]) -> AbstractContextManager[Pool]:
    # Our kernels release the GIL, and Surprise's loops do not. Processes pay where several run.
    holds_gil = any(
        (plan.config.engine == "surprise" and plan.uses("engine"))
        or any(
            base.is_surprise and (base.has_choice or len(plans) * len(plan.folds) > 1)
            for base in plan.bases
        )
        for plan in plans
    )
    return _processes(worker) if holds_gil and worker.threads > 1 else _threads(worker)


@contextmanager
def _threads(worker: Worker) -> Iterator[Pool]:
    closed = threading.Event()

    def progress(label: str, done: int, total: int) -> None:
        if closed.is_set():  # After Ctrl-C or another job's error, stop at the next step.
            raise RlsvdppError("Cancelled.")
        worker.progress(label, done, total)

    cancellable = replace(worker, progress=progress)
    executor = ThreadPoolExecutor(worker.threads)
    # Jobs bring their own threads, and BLAS rounds differently with each number of its own.
    with limited_blas(1):
        try:
            yield Pool(worker, lambda job: executor.submit(job, cancellable))
        finally:
            closed.set()
            executor.shutdown(cancel_futures=True)


@contextmanager
def _processes(worker: Worker) -> Iterator[Pool]:
    # Unlike the standard library's pool, loky does not run the user's script again.
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    executor = ProcessPoolExecutor(worker.threads, timeout=10, initializer=exit_with_parent)
    quiet = replace(worker, progress=silent)
    try:
        with limited_blas(1):
            yield Pool(worker, lambda job: executor.submit(_elsewhere, Portable(job), quiet))
    except BrokenProcessPool as error:
        raise RlsvdppError("A worker process was killed, perhaps for lack of memory.") from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def dask_pool(worker: Worker, address: str) -> Iterator[Pool]:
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

    def check() -> None:
        if client.status != "running":
            raise CancelledError

    with _quiet_dask(), client:
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
            shared = client.submit(_as_sent, replace(worker, progress=silent), pure=False)
            executor = client.get_executor(pure=False)
            version = code_version()
            yield Pool(
                worker, lambda j: executor.submit(_on_dask, Portable(j), shared, version), check
            )
        except TimeoutError as error:
            raise RlsvdppError(f"The Dask scheduler at {address} has no workers.") from error
        except Exception as error:
            is_dasks = type(error).__module__.startswith("distributed")
            if (
                not (is_dasks or isinstance(error, CancelledError | ImportError))
                and client.status == "running"
            ):
                raise
            problem = error if client.status == "running" else "its scheduler has gone"
            raise RlsvdppError(
                f"The Dask cluster could not finish a job: {str(problem) or 'it was cancelled'}. "
                "Finished jobs are kept, so the same command resumes."
            ) from error


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """It logs tracebacks of its own when a connection breaks."""
    import logging

    loggers = [
        logging.getLogger(name)
        for name in ("distributed", "distributed.client", "tornado", "asyncio")
    ]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _as_sent(worker: Worker) -> Worker:
    return worker


def _elsewhere(job: Portable, worker: Worker) -> Any:
    run = job.opened()  # This imports its model, and so any BLAS that it brings.
    with limited_blas(1):
        return run(worker)


def _on_dask(job: Portable, worker: Worker, client_version: str) -> Any:
    from distributed import get_worker

    if client_version != code_version():
        raise RlsvdppError(
            "A Dask worker has another version of rlsvdpp, NumPy or Surprise than this machine, "
            "so its results could differ. Install the same versions on both."
        )
    host = get_worker()
    threads = max(1, core_count() // host.state.nthreads)
    return _elsewhere(job, replace(worker, work_dir=Path(host.local_directory), threads=threads))
