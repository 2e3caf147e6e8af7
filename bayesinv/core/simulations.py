"""Draws from the prior with their noise-free outputs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.problem import Problem, Run
from bayesinv.core.target import Target

MAX_SIMULATIONS = 10**9


class Simulations(NamedTuple):
    """Arrays of shape ``(rows, models)``. A model with no solution has NaN outputs."""

    coordinates: NDArray
    outputs: NDArray

    @property
    def solved(self) -> NDArray:
        return np.isfinite(self.outputs).all(axis=0)

    def select(self, which: NDArray | slice) -> "Simulations":
        return Simulations(self.coordinates[:, which], self.outputs[:, which])

    @classmethod
    def join(cls, parts: "list[Simulations]") -> "Simulations":
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))


def draw_block(
    problem: Problem, n: int, rng: np.random.Generator, run: Run = Problem.simulate
) -> Simulations:
    """``n`` simulations. The forward call that decides a cut also gives the outputs."""
    prior = problem.prior
    if not prior.cuts:
        coordinates = prior.sample_coordinates(n, rng)
        return Simulations(coordinates, run(problem, prior.parameters(coordinates)))
    target = Target(problem, (), run)

    def attempt(size: int) -> NDArray:
        coordinates = prior.propose(rng, size)
        log_prior, _, outputs, inside = target.evaluate(coordinates)
        return np.vstack([coordinates[:, inside], outputs])[:, log_prior[inside] > -np.inf]

    return Simulations(*np.split(prior.gather(attempt, n), [prior.dimension]))
