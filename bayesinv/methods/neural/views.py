"""A problem as a network sees it: a few observables with Gaussian errors, on the same prior.

The exact correction restores whatever a view loses.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.model import Model
from bayesinv.core.observations import Observations
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.target import Target
from bayesinv.methods.smc.tempering import temper

MOST_INPUTS = 64
"""A problem with more observables than this is summarised."""
_MOST_SUMMARIES = 12
_LEAST_SPREAD = 0.3  # sigmas; a direction that the prior moves less says nothing
_SIMULATIONS = 2000


class _View(Model):
    """Functions of a problem's outputs, each with an error of 1."""

    trains_on_demand = True  # they depend on the data, so no network could be ready

    def __init__(self, problem: Problem, reduce: Callable[[NDArray], NDArray], size: int) -> None:
        self._problem, self._reduce, self.chunk = problem, reduce, problem.model.chunk
        self.units = {f"summary_{i}": "" for i in range(size)}

    def __call__(self, values: Arrays) -> Arrays:
        outputs = self._problem.simulate(values)
        with np.errstate(invalid="ignore"):
            unsolved = 0 * outputs.sum(axis=0)  # NaN where there is no solution
            reduced = self._reduce(outputs) + unsolved
        return dict(zip(self.units, reduced, strict=True))

    def training(self, kind: str) -> Mapping[str, Any]:
        return self._problem.model.training(kind)


def view_for(target: Target, kind: str) -> Target:
    problem, observed = target.problem, target.observations
    if observed.simulated and kind != "emulator":
        return Target(problem, observed.simulated)
    if len(target.own_rows):
        reduce, values = _misfit(target)
    elif len(problem.measurable) > MOST_INPUTS and observed.names:
        reduce, values = _summaries(target)
    else:
        return target
    model = _View(problem, reduce, len(values))
    seen = Observations(tuple(model.units), values, np.ones(len(values)))
    return Target(Problem(target.prior, model, about=problem.about), seen)


def _misfit(target: Target) -> tuple[Callable[[NDArray], NDArray], NDArray]:
    """Any likelihood, as that of observing 0 +- 1 for sqrt(2 (peak - log likelihood))."""
    peak = target(temper(target, np.random.default_rng(0), draws=1000).coordinates)[1].max() + 1

    def reduce(outputs: NDArray) -> NDArray:
        return np.sqrt(2 * (peak - target.log_likelihood(outputs)).clip(0, 1e12))[None]

    return reduce, np.zeros(1)


def _summaries(target: Target) -> tuple[Callable[[NDArray], NDArray], NDArray]:
    """Many observations, whitened and projected on the directions that the prior moves most."""
    observed = target.observations
    target = Target(target.problem, observed.like) if observed.like else target
    _, log_likelihood, outputs, run = target.evaluate(
        target.prior.sample_coordinates(_SIMULATIONS, 0)
    )
    best = target.residuals(outputs)[:, log_likelihood[run].argmax()]
    outputs = outputs[target.rows][:, log_likelihood[run] > -np.inf]
    whitening = (
        np.linalg.inv(np.linalg.cholesky(target.noise.covariance(len(best), best)))
        / observed.sigmas
    )
    centre = outputs.mean(axis=1, keepdims=True)
    white = whitening @ (outputs - centre)
    variances, axes = (x[..., ::-1] for x in np.linalg.eigh(white @ white.T / white.shape[1]))
    axes = axes[:, : np.clip((variances > _LEAST_SPREAD**2).sum(), 1, _MOST_SUMMARIES)].T
    axes *= np.sign(axes @ white[:, :1])  # an eigenvector's sign is otherwise arbitrary
    projection = axes @ whitening
    values = projection @ (observed.values - centre[:, 0])
    return lambda x: projection @ (x[target.rows] - centre), values
