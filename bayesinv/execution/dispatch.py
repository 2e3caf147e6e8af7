"""Sharing one batch of models among an executor's workers.

How a batch is cut into calls of the model is the problem's choice alone (`Problem.pieces`), since
the cut can change the rounding. Timing decides only how many whole pieces travel together.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import ModelError
from bayesinv.core.prior import Arrays, select
from bayesinv.core.problem import Problem
from bayesinv.core.user_function import describe
from bayesinv.execution.executor import Executor
from bayesinv.execution.shipping import WorkerLostError, one_at_a_time

_MOST_GROWTH = 4  # of a task, over all the models that have been timed
_SPLIT = 16  # the parts into which a lost task is cut, to find the model at fault


class Finished(NamedTuple):
    part: slice
    outputs: NDArray
    seconds: float


class _Task(NamedTuple):
    edges: list[int]
    """Of consecutive pieces."""
    losses: int = 0
    """How often a worker was lost with these models."""

    @property
    def part(self) -> slice:
        return slice(self.edges[0], self.edges[-1])

    @property
    def size(self) -> int:
        return self.edges[-1] - self.edges[0]


class _Simulation:
    """What a worker is sent."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def __call__(self, task: tuple[Arrays, list[int]]) -> tuple[NDArray, float]:
        (values, edges), problem = task, self.problem
        with nullcontext() if problem.compiled else one_at_a_time():
            started = time.perf_counter()
            if not getattr(problem.model, "batched", True):
                outputs = problem.simulate(values)
            else:
                pieces = (slice(a - edges[0], b - edges[0]) for a, b in pairwise(edges))
                parts = [problem.simulate_piece(select(values, piece)) for piece in pieces]
                outputs = parts[0] if len(parts) == 1 else np.hstack(parts)
            return outputs, time.perf_counter() - started


class Dispatcher:
    """Runs one problem's batches, and learns how long its models take."""

    def __init__(self, problem: Problem, executor: Executor, time_limit: float | None) -> None:
        self._simulation, self._executor, self._limit = _Simulation(problem), executor, time_limit
        self._seconds = self._models = self._longest = 0.0

    @property
    def pace(self) -> float:
        """Seconds for a model, in recent tasks."""
        return self._seconds / self._models if self._models else 0.0

    def run(
        self, values: Arrays, pieces: list[slice], meanwhile: Callable[[], None]
    ) -> Iterator[Finished]:
        """The outputs of the ``pieces``, as they finish. ``meanwhile`` is called often."""
        executor, waiting = self._executor, deque(pieces)
        left = sum(piece.stop - piece.start for piece in pieces)
        if len(pieces) == 1 and executor.shares_memory:  # a thread would only add its delay
            executor = Executor()
        retries: deque[_Task] = deque()
        running: dict[Future, _Task] = {}
        try:
            while waiting or retries or running:
                while (waiting or retries) and len(running) < executor.window(len(waiting)):
                    task = retries.popleft() if retries else self._next(waiting, left)
                    left -= 0 if task.losses else task.size
                    item = (select(values, task.part), task.edges)
                    limit, suspect = self._allowance(task), task.losses > 0
                    running[executor.submit(self._simulation, item, limit, suspect)] = task
                for future in executor.wait(running):
                    task = running.pop(future)
                    try:
                        yield self._finished(task, *future.result())
                    except WorkerLostError as error:
                        retries.extendleft(reversed(_again(task, values, str(error))))
                meanwhile()
        except ModelError:
            yield from self._drain(running)
            raise
        finally:
            for future in running:
                future.cancel()

    def _next(self, waiting: deque[slice], left: int) -> _Task:
        """Tasks shrink toward the end of a batch, so that the workers finish together."""
        executor, wanted = self._executor, 1.0
        if pace := self.pace:
            share = left * pace / (3 * executor.workers) if executor.workers > 1 else math.inf
            seconds = max(min(share, executor.most_seconds), executor.least_seconds)
            wanted = min(seconds / pace, _MOST_GROWTH * self._models)
        first = waiting.popleft()
        edges = [first.start, first.stop]
        while waiting and waiting[0].start == edges[-1] and waiting[0].stop - edges[0] <= wanted:
            edges.append(waiting.popleft().stop)
        return _Task(edges)

    def _allowance(self, task: _Task) -> float | None:
        """The limit is for one model. A task of several that outlasts this is cut up."""
        return self._limit and self._limit + 4 * self.pace * (task.size - 1)

    def _finished(self, task: _Task, outputs: NDArray, seconds: float) -> Finished:
        self._seconds = 0.9 * self._seconds + seconds
        self._models = 0.9 * self._models + task.size
        self._longest = max(self._longest, seconds)
        return Finished(task.part, outputs, seconds)

    def _drain(self, running: dict[Future, _Task]) -> Iterator[Finished]:
        """Let the other workers finish what they have begun, so that their work is kept."""
        deadline = time.monotonic() + 1 + 2 * self._longest
        while running and time.monotonic() < deadline:
            for future in self._executor.wait(running):
                with suppress(WorkerLostError, ModelError):
                    yield self._finished(running.pop(future), *future.result())


def _again(task: _Task, values: Arrays, reason: str) -> list[_Task]:
    """What to try after a worker was lost: smaller tasks, or the same once more."""
    edges, losses = task.edges, task.losses + 1
    if len(edges) > 2:
        step = -(-(len(edges) - 1) // _SPLIT)
        return [_Task(edges[i : i + step + 1], losses) for i in range(0, len(edges) - 1, step)]
    if not task.losses:
        return [_Task(edges, losses)]
    if task.size > 1:
        cuts = [*range(edges[0], edges[1], -(-task.size // _SPLIT)), edges[1]]
        return [_Task(list(ends), losses) for ends in pairwise(cuts)]
    model = {name: x[edges[0]].tolist() for name, x in values.items()}
    raise ModelError(f"the model {reason} (at {describe(model)})", model)
