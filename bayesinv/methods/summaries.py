"""A few summaries in place of many observations, for a network to learn from.

The outputs are whitened by the noise, and projected on the directions in which the prior moves
them most. Under Gaussian noise next to nothing is lost; under any other, the exact correction
restores it. The summaries have independent errors of 1.
"""

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.model import Model
from bayesinv.core.observations import Observations
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.target import Target

MOST_INPUTS = 64
"""A problem with more observables than this is summarised."""
_MOST_SUMMARIES = 12
_LEAST_SPREAD = 0.3  # sigmas; a direction that the prior moves less says nothing
_SIMULATIONS = 2000


class _Summaries(Model):
    trains_on_demand = True  # they depend on the error bars, so no network could be ready

    def __init__(self, target: Target, centre: NDArray, projection: NDArray) -> None:
        self._target, self._centre, self._projection = target, centre, projection
        self.units = {f"summary_{i}": "" for i in range(len(projection))}
        self.chunk, self.training = target.problem.model.chunk, target.problem.model.training  # type: ignore[method-assign]

    def __call__(self, values: Arrays) -> Arrays:
        outputs = self._target.problem.simulate(values)
        unsolved = 0 * outputs.sum(axis=0)
        return dict(
            zip(self.units, self.project(outputs[self._target.rows]) + unsolved, strict=True)
        )

    def project(self, measurable: NDArray) -> NDArray:
        return self._projection @ (measurable - self._centre)


def for_networks(target: Target) -> Target:
    """``target`` itself if it has few observables; otherwise its summaries."""
    problem, observed = target.problem, target.observations
    if len(problem.measurable) <= MOST_INPUTS or not observed.names:
        return target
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
    model = _Summaries(target, centre, axes @ whitening)
    summaries = Observations(
        tuple(model.units), model.project(observed.values[:, None])[:, 0], np.ones(len(axes))
    )
    return Target(Problem(target.prior, model, about=problem.about), summaries)
