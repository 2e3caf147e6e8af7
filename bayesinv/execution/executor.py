"""What runs tasks: this thread, or this process's threads. See also `workers` and `cluster`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any

from bayesinv.execution.parallel import Item, Result, ThreadPool, check_cancelled

_TICK = 0.25  # seconds between looks at Ctrl-C, the checkpoint and the cluster


class Executor:
    """Runs each task at once, in the caller's thread."""

    workers = 1
    """How many tasks can run at a time."""
    least_seconds = 0.0
    """The length of a task that repays sending it."""
    most_seconds = 0.1
    """The length beyond which models are not grouped, since a kill loses a whole task."""
    shares_memory = True
    """Whether the tasks run in this process."""

    def window(self, waiting: int) -> int:
        """How many tasks to keep submitted, while so many more are ``waiting``."""
        return 2 * self.workers if self.least_seconds else 1

    def submit(
        self, function: Callable, item: Any, time_limit: float | None = None, suspect: bool = False
    ) -> Future:
        """Start ``function(item)``. A function that is submitted again is sent only once.

        In another process, a task that crashes or outlasts ``time_limit`` ends with a
        `WorkerLostError`. A ``suspect`` task may have done so before.
        """
        future: Future = Future()
        future.set_result(function(item))
        return future

    def wait(self, futures: Iterable[Future]) -> set[Future]:
        """Those that are done, after a short wait for the first of them."""
        check_cancelled()
        return wait(futures, _TICK, FIRST_COMPLETED).done

    def close(self) -> None:
        """Give up every task, and release the workers."""

    def as_finished(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> "Iterator[tuple[Item, Future[Result]]]":
        """Each item with its task, as soon as that is done. ``meanwhile`` is called often."""
        waiting = deque(items)
        running: dict[Future, Item] = {}
        while waiting or running:
            while waiting and len(running) < self.window(len(waiting)):
                running[self.submit(function, waiting[0])] = waiting[0]
                waiting.popleft()
            for future in self.wait(running):
                yield running.pop(future), future
            meanwhile()

    def in_order(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """The result of each item. Only a few tasks run ahead, so it suits tasks of equal size."""
        waiting = iter(items)
        running: list[Future] = []
        while True:
            room = max(0, self.window(len(items)) - len(running))
            running += [self.submit(function, item) for item in islice(waiting, room)]
            if not running:
                return
            if self.wait(running[:1]):
                yield running.pop(0).result()


class Threads(Executor):
    """For compiled code that releases the GIL."""

    least_seconds = 0.001

    def __init__(self, workers: int) -> None:
        self.workers, self._pool = workers, ThreadPool(workers)

    def submit(
        self, function: Callable, item: Any, time_limit: float | None = None, suspect: bool = False
    ) -> Future:
        return self._pool.submit(function, item)

    def close(self) -> None:
        self._pool.abandon()
