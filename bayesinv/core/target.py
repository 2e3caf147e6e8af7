"""The posterior density of one problem and one set of observations."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.model import LOG_LIKELIHOOD
from bayesinv.core.observations import Observations
from bayesinv.core.prior import Arrays, Prior, select
from bayesinv.core.problem import Problem

Misfit = Callable[[NDArray], NDArray]
"""Coordinates to whitened residuals, of shape ``(observations, models)``; NaN with no solution."""
_MOST_WHITENED = 200  # observations


class Density(Protocol):
    """What a sampler needs. Coordinates have the shape ``(prior.dimension, models)``."""

    prior: Prior
    poor_fit: float
    """A log likelihood well below any that noise alone would give."""
    calls: int
    failures: int
    """Forward calls so far, and those with no solution. Each worker counts in its own copy."""

    @property
    def forkable(self) -> bool:
        """See `bayesinv.execution.parallel.map_cores`."""

    @property
    def misfit(self) -> Misfit | None:
        """Where the residuals are known, and few."""

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        """The log prior, before normalisation, and the log likelihood: finite or -inf."""


class Evaluation(NamedTuple):
    log_prior: NDArray
    log_likelihood: NDArray
    outputs: NDArray
    """The outputs of the models that were `run`."""
    run: NDArray
    """The indices of the models within the bounds and constraints."""

    def take(self, chosen: NDArray) -> "Evaluation":
        """Of some of the models that were run."""
        outputs = self.outputs[:, np.searchsorted(self.run, chosen)]
        return Evaluation(
            self.log_prior[chosen], self.log_likelihood[chosen], outputs, np.arange(len(chosen))
        )


class Target:
    """The exact posterior. It counts the forward calls made through it, and those that failed."""

    def __init__(self, problem: Problem, observations: Observations) -> None:
        problem = observations.problem or problem
        self.problem, self.prior, self.observations = problem, problem.prior, observations
        self.noise = observations.noise or problem.noise
        self.rows = problem.rows(observations.names)
        self.calls = self.failures = 0
        self._log_scale = np.log(observations.sigmas).sum()
        self.own_rows = problem.rows([LOG_LIKELIHOOD] if LOG_LIKELIHOOD in problem.columns else [])
        noise = self.noise.sample(np.random.default_rng(0), len(self.rows), 200)
        self.poor_fit = float(self.noise.log_density(noise).min() - self._log_scale - 10)
        if len(self.own_rows):  # a likelihood of the model's own has no known scale
            self.poor_fit = -np.inf

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        return self.evaluate(coordinates)[:2]

    @property
    def forkable(self) -> bool:
        return self.problem.forkable

    @cached_property
    def whitening(self) -> NDArray:
        """Makes standardised residuals independent, as far as the noise is Gaussian."""
        return np.linalg.inv(np.linalg.cholesky(self.noise.covariance(len(self.rows))))

    def residuals(self, outputs: NDArray) -> NDArray:
        """(observed - model) / sigma, from all of a problem's outputs."""
        residuals = outputs[self.rows]
        np.subtract(self.observations.values[:, None], residuals, out=residuals)
        residuals /= self.observations.sigmas[:, None]
        return residuals

    @property
    def misfit(self) -> Misfit | None:
        return self._misfit if 0 < len(self.rows) <= _MOST_WHITENED else None

    def _misfit(self, coordinates: NDArray) -> NDArray:
        *_, outputs, run, _ = self._run(coordinates)
        whitened = np.full((len(self.rows), coordinates.shape[1]), np.nan)
        whitened[:, run] = self.whitening @ self.residuals(outputs)
        return whitened

    def log_likelihood(self, outputs: NDArray) -> NDArray:
        """Always finite: a misfit that overflows is still a model with a solution."""
        with np.errstate(all="ignore"):
            fit = self.noise.log_density(self.residuals(outputs)) - self._log_scale
        return np.fmax(fit + outputs[self.own_rows].sum(axis=0), -1e300)

    def evaluate(self, coordinates: NDArray) -> Evaluation:
        values, log_prior, outputs, run, solved = self._run(coordinates)
        log_likelihood = np.full(len(log_prior), -np.inf)
        log_likelihood[run] = np.where(solved, self.log_likelihood(outputs), -np.inf)
        if self.prior.cuts:
            cut = run[~self.prior.cuts.allow(values | self.problem.unstack(outputs))]
            log_prior[cut] = log_likelihood[cut] = -np.inf
        return Evaluation(log_prior, log_likelihood, outputs, run)

    def _run(self, coordinates: NDArray) -> tuple[Arrays, NDArray, NDArray, NDArray, NDArray]:
        """The forward model, on only those models that are within the bounds and constraints."""
        values, log_prior = self.prior.evaluate(coordinates)
        run = np.flatnonzero(log_prior > -np.inf)
        if len(run) < len(log_prior):
            values = select(values, run)
        outputs = self.problem.simulate(self.prior.reported(values))
        solved = np.isfinite(outputs).all(axis=0)
        self.calls += len(run)
        self.failures += len(run) - int(solved.sum())
        return values, log_prior, outputs, run, solved
