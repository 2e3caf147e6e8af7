"""The exact posterior density. Every method calls the forward model through it."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.data import Observations
from bayesinv.core.likelihood import Likelihood, raised
from bayesinv.core.memory import Memory
from bayesinv.core.prior import Arrays, Prior, select
from bayesinv.core.problem import MOST_NUMBERS, Problem, Run
from bayesinv.core.user_function import describe
from bayesinv.core.user_model import UserModel

Misfit = Callable[[NDArray], NDArray]
"""Coordinates to whitened residuals, of shape ``(observations, models)``; NaN with no solution."""
Announce = Callable[[str, float], None]
"""Is told the stage that a method has reached, and the share of the work that is done."""
_MOST_WHITENED = 200  # observations
_FAILURES_KEPT = 4000
_log = logging.getLogger(__name__)


class Density(Protocol):
    """What a sampler needs. Coordinates have the shape ``(prior.dimension, models)``."""

    prior: Prior
    calls: int
    failures: int
    """Forward calls so far, and those with no solution."""
    announce: Announce

    @property
    def poor_fit(self) -> float:
        """A log likelihood well below any that noise alone would give; -inf if unknown."""

    @property
    def misfit(self) -> Misfit | None:
        """Where the residuals are known, and few."""

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        """The log prior, before normalisation, and the log likelihood: finite or -inf."""


class Evaluation(NamedTuple):
    log_prior: NDArray
    log_likelihood: NDArray
    outputs: NDArray
    """The predictions (see `Likelihood`) of the models that were `run`."""
    run: NDArray
    """The indices of the models within the bounds and constraints."""


class BatchMismatchError(Exception):
    """A function that was taken to be batched gave a model another answer than it does alone."""


def _silent(stage: str, done: float) -> None:
    pass


class Target:
    """The posterior of a problem given some data. It counts the calls that are made through it."""

    def __init__(
        self,
        problem: Problem,
        data: Observations | Sequence[Observations] = (),
        run: Run = Problem.simulate,
        announce: Announce = _silent,
    ) -> None:
        self.run, self.announce = run, announce
        likelihood = Likelihood(problem, [data] if isinstance(data, Observations) else data)
        self._start(likelihood, likelihood.problem)

    def _start(self, likelihood: Likelihood, problem: Problem) -> None:
        self.likelihood, self.problem, self.prior = likelihood, problem, problem.prior
        self.calls = self.failures = 0
        self.unsolved = np.empty((self.prior.dimension, 0))
        """The coordinates of the latest models that had no solution."""
        self.first_error = ""
        """The first numerical error that a user's function raised, with its parameters."""
        self.memory = None if problem.compiled else Memory(likelihood.layout.size)
        self._best, self._called, self._single = -np.inf, problem, None
        if isinstance(model := problem.model, UserModel) and model.batched and model.guessed:
            self._called = problem.replace(model=model.unchecked())
            self._single = problem.replace(model=model.one_by_one())
        vars(self).pop("poor_fit", None)

    def fresh(self, likelihood: Likelihood | None = None) -> "Target":
        """The same posterior with no call made yet; or that of other values at the same points."""
        other = copy.copy(self)
        other._start(likelihood or self.likelihood, self.problem)
        return other

    def one_by_one(self) -> "Target":
        """After a `BatchMismatchError`: a target that forgets every batch, and makes no more."""
        other = copy.copy(self)
        other._start(self.likelihood, self._single or self.problem)
        other.calls = self.calls
        return other

    def remember(self) -> Memory:
        """Keep the calls from now on, even those of a model that is fast."""
        self.memory = self.memory or Memory(self.likelihood.layout.size)
        return self.memory

    @property
    def batch(self) -> int:
        """The most models whose predictions are held at once."""
        return max(1, MOST_NUMBERS // max(self.likelihood.layout.size, len(self.likelihood.rows)))

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        parts = [part[:2] for part in self._in_batches(coordinates)]
        log_prior, log_likelihood = map(np.concatenate, zip(*parts, strict=True))
        return log_prior, log_likelihood

    def evaluate(self, coordinates: NDArray) -> Evaluation:
        """The densities, and the predictions too. The caller sees that they fit in memory."""
        values, log_prior = self.prior.evaluate(coordinates)
        run = np.flatnonzero(log_prior > -np.inf)
        if len(run) < len(log_prior):
            values = select(values, run)
        parameters = self.prior.reported(values)
        predictions = self._predict(self._called, parameters)
        log_likelihood = np.full(len(log_prior), -np.inf)
        log_likelihood[run], solved = self.likelihood(predictions)
        if self._single and len(run):
            self._check_batches(self._single, parameters, predictions, log_likelihood[run])
        if not solved.all():
            self._count_failures(coordinates[:, run[~solved]], parameters, predictions)
        if self.prior.cuts:
            cut = run[~self.prior.cuts.allow(values | self.problem.unstack(predictions))]
            log_prior[cut] = log_likelihood[cut] = -np.inf
        if self.memory:
            self.memory.add(coordinates[:, run], log_likelihood[run], predictions)
        return Evaluation(log_prior, log_likelihood, predictions, run)

    def recall(self, coordinates: NDArray) -> NDArray:
        """The predictions of models within the prior, calling only those that are not in memory."""
        size, n = self.likelihood.layout.size, coordinates.shape[1]
        predictions, missing = np.full((size, n), np.nan), np.arange(n)
        if self.memory:
            missing = self.memory.fill(coordinates, predictions)
        for start in range(0, len(missing), self.batch):
            part = missing[start : start + self.batch]
            found = self.evaluate(coordinates[:, part])
            predictions[:, part[found.run]] = found.outputs
        return predictions

    def recall_log_likelihood(self, coordinates: NDArray) -> NDArray:
        known = np.full(coordinates.shape[1], np.nan)
        if self.memory:
            known = self.memory.log_likelihood(coordinates)
        if (missing := np.isnan(known)).any():
            known[missing] = self(coordinates[:, missing])[1]
        return known

    @cached_property
    def poor_fit(self) -> float:
        return self.likelihood.poor_fit(min(200, self.batch))

    @property
    def misfit(self) -> Misfit | None:
        likelihood = self.likelihood
        suits = likelihood.fixed_noise and 0 < len(likelihood.rows) <= _MOST_WHITENED
        return self._misfit if suits else None

    def _misfit(self, coordinates: NDArray) -> NDArray:
        likelihood, start = self.likelihood, 0
        whitened = np.full((len(likelihood.rows), coordinates.shape[1]), np.nan)
        for part in self._in_batches(coordinates):
            residuals = likelihood.values[:, None] - part.outputs[likelihood.rows]
            whitened[:, start + part.run] = likelihood.whiten(residuals)
            start += len(part.log_prior)
        return whitened

    def _in_batches(self, coordinates: NDArray) -> Iterator[Evaluation]:
        for start in range(0, max(coordinates.shape[1], 1), self.batch):
            yield self.evaluate(coordinates[:, start : start + self.batch])

    def _predict(self, problem: Problem, parameters: Arrays) -> NDArray:
        if not (n := len(parameters[self.prior.free[0]])):
            return np.empty((self.likelihood.layout.size, 0))
        self.calls += n
        return self.likelihood.predictions(self.run(problem, parameters), parameters)

    def _check_batches(
        self, single: Problem, parameters: Arrays, predictions: NDArray, log_likelihood: NDArray
    ) -> None:
        """Run one model of each call alone. Its log likelihood and its outputs must not change."""
        pieces = [x for x in self._called.pieces(len(log_likelihood)) if x.stop - x.start > 1]
        chosen = np.array([x.start + self.calls % (x.stop - x.start) for x in pieces], dtype=int)
        alone = self._predict(single, select(parameters, chosen))
        self._best = max(self._best, log_likelihood.max())
        expected, found = self.likelihood(alone)[0], log_likelihood[chosen]
        with np.errstate(all="ignore"):
            # Rounding grows with the misfit, but matters less.
            misfit = np.nan_to_num(max(self._best, self.poor_fit) - expected, posinf=0.0).clip(0)
            same = np.isclose(found, expected, rtol=1e-12, atol=0.01 + 1e-5 * misfit)
            others = np.delete(np.arange(len(alone)), self.likelihood.own_rows)
            size = np.nan_to_num(np.abs(alone[others]), posinf=0.0).max(initial=0.0, axis=0)
            outputs = np.isclose(
                predictions[:, chosen][others], alone[others], 1e-4, 1e-6 * size, equal_nan=True
            )
        if not (same.all() and outputs[:, expected > -np.inf].all()):
            raise BatchMismatchError

    def _count_failures(self, failed: NDArray, parameters: Arrays, predictions: NDArray) -> None:
        self.failures += failed.shape[1]
        self.unsolved = np.hstack([self.unsolved, failed[:, :200]])[:, -_FAILURES_KEPT:]
        model = self.problem.model
        if self.first_error or not isinstance(model, UserModel):
            return
        if len(errors := np.flatnonzero(raised(predictions))):
            first = select(parameters, errors[:1])
            self.calls += 1
            self.first_error = f"{model.why_unsolved(first) or 'no outputs'} (at {describe(first)})"
            _log.warning("models that fail like this have no solution: %s", self.first_error)
