"""Work shared among threads. Compiled kernels release the GIL, and nothing is ever forked."""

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
    """Ends a worker whose caller has given up."""


def cores() -> int:
    """The cores that this process may use; ``NUMBA_NUM_THREADS`` overrides it."""
    from numba import config

    return int(config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def check_cancelled() -> None:
    """Call from long loops, so that Ctrl-C or another worker's error ends them promptly."""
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


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """``function`` of each item, in order, on all cores. A worker runs its own calls serially."""
    items = list(items)
    workers = 1 if hasattr(_worker, "stop") else min(len(items), cores())
    if workers <= 1:
        return [function(item) for item in items]
    stop = threading.Event()
    with ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "stop", stop)) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            stop.set()
