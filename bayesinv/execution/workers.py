"""Worker processes on this machine.

A pool breaks as a whole when one of its processes dies, and cannot stop a single task. So each
worker is a loky pool of one, and a crash or a hang costs only the task that it was running.
"""

import ctypes
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import cloudpickle
from loky import BrokenProcessPool, ProcessPoolExecutor

from bayesinv.core.errors import InputError
from bayesinv.execution.executor import Executor
from bayesinv.execution.parallel import cores
from bayesinv.execution.shipping import (
    NotHeldError,
    Outcome,
    Parcel,
    Parcels,
    WorkerLostError,
    load,
    perform,
)

_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PR_SET_PDEATHSIG = 1


class Worker:
    """One process, which starts on first use and again after it has been lost.

    Use it from one thread, which is not the main one and which lasts as long as it is needed.
    """

    def __init__(self, threads: int = 1) -> None:
        # One BLAS thread, as in the main process, keeps rounding the same in both.
        self._environment = {
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads)),
            "NUMBA_NUM_THREADS": str(threads),
            # loky would restart a worker whose model loads large tables, taking them for a leak.
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
            **dict.fromkeys(_BLAS_THREADS, "1"),
        }
        self._pool: Any = None
        self._sent: set[str] = set()
        self._closed, self._changing = False, threading.Lock()

    def perform(self, parcel: Parcel, item: bytes, time_limit: float | None) -> Any:
        """The time limit does not cover starting the process or loading the function."""
        if parcel.key not in self._sent:
            try:
                self._call(None, load, parcel).result()
            except WorkerLostError as error:
                raise InputError(
                    f"a worker {error} while it was loading the model; run without workers"
                ) from None
            self._sent.add(parcel.key)
        try:
            return self._call(time_limit, perform, Parcel(parcel.key), item).result()
        except NotHeldError:  # it has since been sent many other functions
            return self._call(time_limit, perform, parcel, item).result()

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _call(self, time_limit: float | None, function: Callable, *arguments: Any) -> Outcome:
        try:
            with self._changing:
                if self._closed:
                    raise InputError("the workers have been closed")
                future = (self._pool or self._start()).submit(function, *arguments)
            if wait([future], time_limit).done:
                return future.result()
            reason = f"ran past the time limit of {time_limit:g} s"
        except BrokenProcessPool as error:
            reason = _cause_of_death(str(error))
        self._stop()
        raise WorkerLostError(reason)

    def _start(self) -> Any:
        watched, self._alive = Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(
            1, initializer=_settle, initargs=(watched,), env=self._environment
        )
        if sys.platform != "win32":  # the process inherits this, and so starts up undisturbed
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        return self._pool

    def _stop(self) -> None:
        with self._changing:
            pool, self._pool, self._sent = self._pool, None, set()
        if pool:
            pool.shutdown(kill_workers=True)


def _cause_of_death(message: str) -> str:
    """
    >>> _cause_of_death("... The exit codes of the workers are {SIGSEGV(-11)} ...")
    'crashed with SIGSEGV'
    >>> _cause_of_death("... The exit codes of the workers are {EXIT(0)} ...")
    'exited with status 0'
    """
    if not (found := re.search(r"\{(\w+)\((-?\d+)\)\}", message)):
        return "crashed or exited"
    return f"exited with status {found[2]}" if found[1] == "EXIT" else f"crashed with {found[1]}"


def _settle(parent: Any) -> None:
    """A worker leaves Ctrl-C to its parent, and never outlives it."""

    def follow() -> None:
        with suppress(EOFError, OSError):
            parent.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # this works even while compiled code holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=follow, daemon=True).start()


class Processes(Executor):
    """A thread for each worker takes tasks from one queue, so that none is idle while any wait."""

    least_seconds, shares_memory = 0.005, False

    def __init__(self, workers: int) -> None:
        self.workers, self._parcels = workers, Parcels()
        self._all: list[Worker] = []
        self._own = threading.local()
        self._threads = ThreadPoolExecutor(workers, initializer=self._hire)
        self._closed = False

    def _hire(self) -> None:
        self._own.worker = Worker(max(1, cores() // self.workers))
        self._all.append(self._own.worker)
        if self._closed:
            self._own.worker.close()

    def submit(
        self, function: Callable, item: Any, time_limit: float | None = None, suspect: bool = False
    ) -> Future:
        task = (self._parcels.of(function), cloudpickle.dumps(item), time_limit)
        return self._threads.submit(lambda: self._own.worker.perform(*task))

    def close(self) -> None:
        self._closed = True
        with ThreadPoolExecutor(16) as closing:
            list(closing.map(Worker.close, list(self._all)))
        self._threads.shutdown(wait=False, cancel_futures=True)
