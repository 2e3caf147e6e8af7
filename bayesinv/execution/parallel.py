"""Work shared among this machine's cores: by threads, or by forked processes where that is safe."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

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


def map_cores(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    fork: bool = False,
    threads: bool = True,
) -> list[Result]:
    """``function`` of each item, in order, on all cores. A worker runs its own calls serially.

    Threads suit long compiled calls, but many short ones queue for the GIL. ``fork`` says that a
    copy of this process may do the work: it has no side effects and runs no torch or user's code.
    ``threads`` says that threads may, wherever forking is not allowed or not safe.
    """
    items = list(items)
    workers = 1 if hasattr(_worker, "stop") else min(len(items), cores())
    if workers > 1 and fork and _safe_to_fork():
        return _map_forked(lambda index: function(items[index]), len(items), workers)
    if workers <= 1 or not threads:
        return [function(item) for item in items]
    stop = threading.Event()
    with ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "stop", stop)) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            stop.set()


def _safe_to_fork() -> bool:
    """Not beside a thread that may hold a lock we need, nor in a process that can have no child."""
    busy = [thread for thread in threading.enumerate() if not thread.daemon]
    alone = busy == [threading.current_thread()]
    return sys.platform == "linux" and alone and not multiprocessing.current_process().daemon


def _map_forked(function: Callable[[int], Result], count: int, workers: int) -> list[Result]:
    context = multiprocessing.get_context("fork")
    stop = context.Event()
    with ProcessPoolExecutor(workers, context, _adopt, (function, stop)) as pool:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*is multi-threaded", DeprecationWarning)
                results = pool.map(_call, range(count))
            return list(results)
        finally:
            stop.set()


def _adopt(function: Callable[[int], Any], stop: Any) -> None:
    """A forked worker leaves the terminal and Ctrl-C to its parent, and never outlives it."""

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    _worker.function, _worker.stop = function, stop
    sys.stdout = sys.stderr = None
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()


def _call(index: int) -> Any:
    return _worker.function(index)
