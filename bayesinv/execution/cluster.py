"""Tasks on a Dask cluster."""

import logging
import multiprocessing
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import cache
from typing import Any

import cloudpickle
from threadpoolctl import ThreadpoolController

from bayesinv.core.errors import InputError, RunError
from bayesinv.execution.executor import Executor
from bayesinv.execution.parallel import serially
from bayesinv.execution.shipping import (
    NotHeldError,
    Outcome,
    Parcel,
    Parcels,
    WorkerLostError,
    perform,
)

WAIT_FOR_WORKERS = 30.0  # seconds
_LOOK_EVERY = 1.0  # seconds
_log = logging.getLogger(__name__)
_thread = threading.local()


class Cluster(Executor):
    """``scheduler`` is an address or a ``distributed.Client``."""

    least_seconds, most_seconds, shares_memory = 0.1, 2.0, False

    def __init__(self, scheduler: Any) -> None:
        self._owned = isinstance(scheduler, str)
        self._client = _connect(scheduler) if self._owned else scheduler
        self._address = scheduler if self._owned else getattr(scheduler.scheduler, "address", "")
        self._parcels = Parcels()
        self._sent: Counter[str] = Counter()
        self._pool = self._client.get_executor(pure=False)
        self._running: dict[Future, Future] = {}
        self._empty_since: float | None = None
        self._look()

    def window(self, waiting: int) -> int:
        """A spare task on each worker hides the network's delay.

        Near the end there is none, since it might wait behind a slow one while others are idle.
        """
        return self.workers + min(self.workers, waiting // 2)

    def submit(
        self, function: Callable, item: Any, time_limit: float | None = None, suspect: bool = False
    ) -> Future:
        from distributed import KilledWorker

        parcel, pickled = self._parcels.of(function), cloudpickle.dumps(item)
        future: Future = Future()
        apart = suspect or time_limit is not None

        def send(whole: bool) -> None:
            task = _Task(parcel if whole else Parcel(parcel.key), pickled, time_limit, apart)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._running[future] = self._pool.submit(_work, task)
            self._running[future].add_done_callback(receive)

        def receive(remote: Future) -> None:
            with suppress(InvalidStateError):  # the caller has cancelled it
                try:
                    try:
                        outcome = Outcome(*remote.result())
                    except KilledWorker:
                        raise WorkerLostError("crashed or exited") from None
                    except BaseException as error:  # a lost scheduler cancels its tasks
                        raise self._failure(error) from None
                    try:
                        future.set_result(outcome.result())
                    except NotHeldError:
                        send(True)
                        return
                except BaseException as error:
                    future.set_exception(error)
            self._running.pop(future, None)

        self._sent[parcel.key] += 1
        try:
            send(self._sent[parcel.key] <= self.workers)
        except Exception as error:
            raise self._failure(error) from None
        return future

    def wait(self, futures: Iterable[Future]) -> set[Future]:
        if time.monotonic() > self._looked + _LOOK_EVERY:
            self._look()
        return super().wait(futures)

    def close(self) -> None:
        with suppress(Exception):
            if self._running and self._client.status == "running":
                for remote in list(self._running.values()):
                    remote.cancel()
        if self._owned:
            with suppress(Exception):
                self._client.close(timeout=1)

    def _look(self) -> None:
        """Count the workers, which may come and go, and give up if there are none for long."""
        try:
            threads = sum(self._client.nthreads(callback_timeout=WAIT_FOR_WORKERS).values())
        except Exception as error:
            raise self._failure(error) from None
        self._looked = time.monotonic()
        self.workers = max(1, threads)
        if threads:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = self._looked
            _log.warning(
                "scheduler %s has no workers; waiting %g s for one", self._address, WAIT_FOR_WORKERS
            )
        elif self._looked - self._empty_since > WAIT_FOR_WORKERS:
            raise RunError(
                f"scheduler {self._address} has no workers; start some with "
                f"'dask worker {self._address}', and run this again"
            )

    def _failure(self, error: BaseException) -> RunError:
        if isinstance(error, ImportError):
            return RunError(f"the cluster cannot run tasks ({error}); install bayesinv there")
        return RunError(
            f"scheduler {self._address} was lost ({type(error).__name__}); "
            "start it again and repeat this run, which resumes if it has a checkpoint"
        )


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'a scheduler needs Dask; in the checkout, pip install ".[cluster]"'
        ) from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler {address}: {error}; check the address") from None


class _Task:
    """An object of its own, which Dask does not search for further tasks."""

    def __init__(self, parcel: Parcel, item: bytes, time_limit: float | None, apart: bool) -> None:
        self.parcel, self.item, self.time_limit, self.apart = parcel, item, time_limit, apart


def _work(task: _Task) -> tuple[bytes, str]:
    """A task that may have to be stopped runs in a child, and so cannot take the worker down."""
    if task.apart:
        outcome = Outcome.of(lambda: _child().perform(task.parcel, task.item, task.time_limit))
    else:
        with serially(), _libraries().limit(limits=1, user_api="blas"):
            outcome = perform(task.parcel, task.item)
    return outcome.pickled, outcome.trace


def _child() -> Any:
    from bayesinv.execution.workers import Worker

    if not hasattr(_thread, "worker"):
        with suppress(AssertionError):
            multiprocessing.current_process().daemon = False  # or it could have no children
        _thread.worker = Worker()
    return _thread.worker


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
