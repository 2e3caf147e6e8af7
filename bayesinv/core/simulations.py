"""Draws from the prior with their noise-free outputs."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import check_count
from bayesinv.core.problem import Problem
from bayesinv.core.target import Run, Target
from bayesinv.execution.cluster import map_tasks, remote, workers
from bayesinv.execution.progress import progress

MAX_SIMULATIONS = 10**9
_PART_SECONDS = 0.2  # a part grows until it takes this long, which repays saving it
_PART_NUMBERS = 4_000_000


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


def stream(problem: Problem, n: int, seed: int, done: int = 0) -> Iterator[Simulations]:
    """Parts that add up to ``n`` models, less those ``done``; the same for any number of cores."""
    check_count("the number of simulations", n, 1, MAX_SIMULATIONS)
    # A block shares one random stream. A user's model may be slow, so its blocks are small.
    size = 8192 if problem.compiled else 256

    def block(start: int) -> Simulations:
        return draw_block(problem, min(size, n - start), np.random.default_rng([seed, start]))

    starts = range(done, n, size)
    at_once = workers() if problem.compiled or remote() else 1
    with progress("Simulating", n - done) as advance:
        while starts:
            began = time.perf_counter()
            part = Simulations.join(map_tasks(block, starts[:at_once]))
            starts = starts[at_once:]
            numbers = part.coordinates.size + part.outputs.size
            if time.perf_counter() - began < _PART_SECONDS and 2 * numbers < _PART_NUMBERS:
                at_once *= 2
            advance(part.outputs.shape[1])
            yield part
