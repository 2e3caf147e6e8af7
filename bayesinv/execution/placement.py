"""From a ``workers`` argument to an executor."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any

from bayesinv.core.errors import InputError, check_count
from bayesinv.execution.executor import Executor, Threads
from bayesinv.execution.parallel import cores

Workers = Any
"""None, a number of workers (-1 for every core), a Dask client or address, or an `Executor`."""
MOST_WORKERS = 1024
MOST_SECONDS = 1e6
default_executor: ContextVar[Executor | None] = ContextVar("default_executor", default=None)
"""What `bayesinv.cluster` supplies, within its block, to a call that names no workers."""


@contextmanager
def executing(
    workers: Workers, compiled: bool, time_limit: float | None = None
) -> Iterator[Executor]:
    """The executor that ``workers`` asks for. One that is made here is closed at the end.

    ``compiled`` code gets threads, on every core by default. A user's function runs in this
    process, unless there are several workers or a ``time_limit``, which needs a process to stop.
    """
    valid = isinstance(time_limit, int | float) and 0 < time_limit <= MOST_SECONDS
    if time_limit is not None and not valid:
        raise InputError(
            f"the time limit must be a number of seconds, above 0 and at most {MOST_SECONDS:,.0f}, "
            f"not {time_limit!r}"
        )
    if workers is None:
        workers = default_executor.get() or (-1 if compiled else 1)
    with ExitStack() as stack:
        if not isinstance(workers, Executor):
            workers = stack.enter_context(closing(_start(workers, compiled, valid)))
        yield workers


def _start(workers: Workers, compiled: bool, stoppable: bool) -> Executor:
    if hasattr(workers, "nthreads") or (isinstance(workers, str) and ":" in workers):
        from bayesinv.execution.cluster import Cluster

        return Cluster(workers)
    count = cores() if isinstance(workers, int) and workers == -1 else workers
    check_count("workers, unless -1 for every core or a Dask client,", count, 1, MOST_WORKERS)
    if stoppable or (count > 1 and not compiled):
        from bayesinv.execution.workers import Processes

        return Processes(int(count))
    return Threads(int(count)) if count > 1 else Executor()
