"""Draws from the prior with their noise-free outputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.cluster import map_tasks, workers
from bayesinv.core.errors import check_count
from bayesinv.core.observations import Observations
from bayesinv.core.problem import Problem
from bayesinv.core.progress import progress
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


def draw_block(problem: Problem, n: int, rng: np.random.Generator) -> Simulations:
    """``n`` simulations. The forward call that decides a cut also gives the outputs."""
    prior = problem.prior
    if not prior.cuts:
        coordinates = prior.sample_coordinates(n, rng)
        return Simulations(coordinates, problem.simulate(prior.reported(prior.values(coordinates))))
    target = Target(problem, Observations((), np.empty(0), np.empty(0)))

    def attempt(size: int) -> NDArray:
        coordinates = prior.propose(rng, size)
        log_prior, _, outputs, run = target.evaluate(coordinates)
        return np.vstack([coordinates[:, run], outputs])[:, log_prior[run] > -np.inf]

    return Simulations(*np.split(prior.gather(attempt, n), [len(prior.free)]))


def stream(problem: Problem, n: int, seed: int, done: int = 0) -> Iterator[Simulations]:
    """Parts that add up to ``n`` models, less those ``done``; the same for any number of cores."""
    check_count("the number of simulations", n, 1, MAX_SIMULATIONS)
    # A block shares one random stream. A user's model may be slow, so its blocks are small.
    size, each = (8192, 4) if problem.model.thread_safe else (256, 1)

    def block(start: int) -> Simulations:
        return draw_block(problem, min(size, n - start), np.random.default_rng([seed, start]))

    starts, at_once = range(done, n, size), each * workers()
    with progress("Simulating", n - done) as advance:
        for first in range(0, len(starts), at_once):
            part = Simulations.join(map_tasks(block, starts[first : first + at_once]))
            advance(part.outputs.shape[1])
            yield part
