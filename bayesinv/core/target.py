"""The posterior density of one problem and one set of observations."""

import threading
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.observations import Observations
from bayesinv.core.prior import Prior, select
from bayesinv.core.problem import Problem


class Density(Protocol):
    """What a sampler needs. Coordinates have the shape ``(len(prior.free), models)``."""

    prior: Prior

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        """The log prior, before normalisation, and the log likelihood: finite or -inf."""


class Evaluation(NamedTuple):
    log_prior: NDArray
    log_likelihood: NDArray
    outputs: NDArray
    """The outputs of the models that were `run`."""
    run: NDArray
    """The indices of the models within the bounds and constraints."""


class Target:
    """The exact posterior. It counts the forward calls made through it, and those that failed."""

    def __init__(self, problem: Problem, observations: Observations) -> None:
        self.problem, self.prior, self.observations = problem, problem.prior, observations
        self.noise = observations.noise or problem.noise
        index = {name: row for row, name in enumerate(problem.columns)}
        self.rows = np.array([index[name] for name in observations.names], dtype=int)
        self.calls = self.failures = 0
        self._log_scale = np.log(observations.sigmas).sum()
        self._lock = threading.Lock()

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        return self.evaluate(coordinates)[:2]

    def residuals(self, outputs: NDArray) -> NDArray:
        """(observed - model) / sigma, from all of a problem's outputs."""
        residuals = outputs[self.rows]
        np.subtract(self.observations.values[:, None], residuals, out=residuals)
        residuals /= self.observations.sigmas[:, None]
        return residuals

    def evaluate(self, coordinates: NDArray) -> Evaluation:
        values, log_prior = self.prior.evaluate(coordinates)
        run = np.flatnonzero(log_prior > -np.inf)
        if len(run) < len(log_prior):
            values = select(values, run)
        outputs = self.problem.simulate(self.prior.reported(values))
        solved = np.isfinite(outputs).all(axis=0)
        with np.errstate(all="ignore"):
            fit = self.noise.log_density(self.residuals(outputs)) - self._log_scale
        log_likelihood = np.full(len(log_prior), -np.inf)
        # A misfit that overflows is still a model with a solution.
        log_likelihood[run] = np.where(solved, np.fmax(fit, -1e300), -np.inf)
        if self.prior.cuts:
            cut = run[~self.prior.cuts.allow(values | self.problem.unstack(outputs))]
            log_prior[cut] = log_likelihood[cut] = -np.inf
        with self._lock:
            self.calls += len(run)
            self.failures += len(run) - int(solved.sum())
        return Evaluation(log_prior, log_likelihood, outputs, run)
