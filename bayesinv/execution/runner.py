"""Running a workflow's models: on its executor, or from its checkpoint where they are known."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.digest import digest
from bayesinv.core.fingerprint import Fingerprint
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.execution.checkpoint import Checkpoint
from bayesinv.execution.dispatch import Dispatcher
from bayesinv.execution.executor import Executor
from bayesinv.execution.journal import Journal
from bayesinv.execution.parallel import check_cancelled, cores
from bayesinv.execution.progress import Progress
from bayesinv.execution.shipping import one_at_a_time

_ADVISE_AFTER = 5.0  # seconds spent in the model
_MOST_DISPATCHERS = 8
_log = logging.getLogger(__name__)


class Runner:
    """Called in place of `Problem.simulate`, it gives the same outputs, bit for bit.

    In another thread or process, which is then one of its own workers, it simply calls the model.
    """

    def __init__(
        self,
        executor: Executor,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.executor, self.progress = executor, progress or Progress()
        self.checkpoint, self.time_limit = checkpoint, time_limit
        self.advising = False
        """Whether to say so, once, if more workers would help."""
        self.model_seconds = 0.0
        self._started, self._thread = time.monotonic(), threading.get_ident()
        self._scope, self._label = "", "{}"
        self._dispatchers: dict[Problem, Dispatcher] = {}
        self._journals: dict[Problem, Journal] = {}

    def __call__(self, problem: Problem, values: Arrays) -> NDArray:
        if threading.get_ident() != self._thread:
            check_cancelled()
            with nullcontext() if problem.compiled else one_at_a_time():
                return problem.simulate(values)
        return self._simulate(problem, values, self.journal(problem))

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (Executor(),)

    def afresh(self, problem: Problem, values: Arrays) -> NDArray:
        """The outputs of the model as it now is, whatever the checkpoint holds."""
        return self._simulate(problem, values, None)

    def announce(self, stage: str, share: float) -> None:
        check_cancelled()
        if self._label and threading.get_ident() == self._thread:
            self.progress.announce(self._label.format(stage), share)

    def confirm(self, problem: Problem) -> Fingerprint:
        """Drop the checkpoint's work unless the model still behaves as it did, before using any."""
        self.journal(problem)
        stored = self.checkpoint and self.checkpoint.get("fingerprint", Fingerprint)
        if stored and not stored.mismatch(problem, self.afresh):
            return stored
        fingerprint = Fingerprint.of(problem, self.afresh)
        if self.checkpoint:
            if stored:
                _log.warning("starting afresh: the model has changed since the checkpoint was made")
            self.checkpoint.forget("" if stored else "part/")
            self.checkpoint.put("fingerprint", fingerprint, 0.0)
        return fingerprint

    def journal(self, problem: Problem) -> Journal | None:
        """The problem's calls in the checkpoint. Its first use checks the model against them."""
        if self.checkpoint and problem not in self._journals:
            # A run may use several problems, and a repeat meets them in the same order.
            kind = digest((problem.shapes, getattr(problem.model, "batched", True)))[:8]
            journal = Journal(self.checkpoint, f"{self._scope}/{len(self._journals)}-{kind}")
            journal.verify(lambda values: self.afresh(problem, values))
            self._journals[problem] = journal
        return self._journals.get(problem)

    @contextmanager
    def part(self, name: str, shown: bool = False) -> Iterator[None]:
        """One of several inversions. The block stores its result, and its calls are then dropped.

        Its stages are ``shown`` under its name, or not at all.
        """
        outer = self._scope, self._label, self._journals
        self._scope, self._label, self._journals = f"{name};", f"{name}, {{}}" * shown, {}
        try:
            yield
            for journal in self._journals.values():
                journal.clear(witnesses=True)
        finally:
            self._scope, self._label, self._journals = outer

    def meanwhile(self) -> None:
        if self.checkpoint:
            self.checkpoint.commit_if_due()

    def _simulate(self, problem: Problem, values: Arrays, journal: Journal | None) -> NDArray:
        n = len(values[problem.prior.free[0]])
        outputs, pieces = problem.layout.empty(n), problem.pieces(n)
        key = journal.key(values) if journal and journal.replaying else ""
        recalled_calls = 0
        if journal and key:
            known = np.zeros(n, bool)
            for part, recalled in journal.recall(key):
                outputs[:, part], known[part] = recalled, True
            if recalled_calls := int(known.sum()):
                pieces = [piece for piece in pieces if not known[piece].all()]
                self.progress.calls += recalled_calls
                self.progress.skipped()
        self.progress.start_batch(n - recalled_calls)
        for part, found, seconds in self._dispatcher(problem).run(values, pieces, self.meanwhile):
            outputs[:, part] = found
            if journal and journal.worthwhile(found.nbytes, seconds):
                key = key or journal.key(values)
                journal.keep(key, values, part, found, seconds)
            self.progress.calls += found.shape[1]
            self._advise(seconds)
        return outputs

    def _dispatcher(self, problem: Problem) -> Dispatcher:
        if problem not in self._dispatchers:
            shared = problem.compiled or not self.executor.shares_memory
            executor = self.executor if shared else Executor()
            self._dispatchers[problem] = Dispatcher(problem, executor, self.time_limit)
            if len(self._dispatchers) > _MOST_DISPATCHERS:
                del self._dispatchers[next(iter(self._dispatchers))]
        return self._dispatchers[problem]

    def _advise(self, seconds: float) -> None:
        self.model_seconds += seconds
        most = 0.7 * (time.monotonic() - self._started)
        if self.advising and self.model_seconds > max(_ADVISE_AFTER, most):
            self.advising = False
            if (count := cores()) > 1:
                _log.warning(
                    "the model takes most of the time; --workers %d (in Python, workers=%d) "
                    "would share it among this machine's cores",
                    *(count, count),
                )
