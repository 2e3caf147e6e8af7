"""This machine's cores, and threads that share them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()
interrupted = threading.Event()
"""Set when Ctrl-C lands where Python must ignore exceptions, such as in a finaliser."""


class _CancelledError(BaseException):
    """Ends a thread whose caller has given up."""


def cores() -> int:
    """The cores that this process may use, within any container's quota.

    ``NUMBA_NUM_THREADS`` lowers it. A thread that is itself one of several workers has one.
    """
    if hasattr(_worker, "stop"):
        return 1
    from loky import cpu_count

    chosen = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(1, min(cpu_count(), int(chosen))) if chosen.isdecimal() else cpu_count()


def check_cancelled() -> None:
    """Call from long loops, so that Ctrl-C or another thread's error ends them promptly."""
    if interrupted.is_set():
        raise KeyboardInterrupt
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise _CancelledError


@contextmanager
def serially() -> Iterator[None]:
    """Treat this thread as a worker, whose neighbours are using the other cores."""
    _worker.stop = threading.Event()
    try:
        yield
    finally:
        del _worker.stop


class ThreadPool(ThreadPoolExecutor):
    """Threads that start no threads of their own, and that heed `check_cancelled`."""

    def __init__(self, workers: int) -> None:
        self._stop = stop = threading.Event()
        super().__init__(workers, initializer=lambda: setattr(_worker, "stop", stop))

    def abandon(self) -> None:
        self._stop.set()
        self.shutdown(wait=False, cancel_futures=True)


def map_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """``function`` of each item, in order, in threads. It suits code that releases the GIL."""
    items = list(items)
    if len(items) <= 1 or (workers := min(len(items), cores())) == 1:
        return [function(item) for item in items]
    pool = ThreadPool(workers)
    try:
        return list(pool.map(function, items))
    finally:
        pool.abandon()
