"""MC dropout with noise on the inputs, as in the Ganymede study. It has no density to correct."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.simulations import draw_block
from bayesinv.methods.job import CHAINS, Answer, Job

_FILLERS = 50_000


def sample(job: Job) -> Iterator[Answer]:
    network, (problem, data), rng = job.network(), job.view, job.rng
    prior, given, needed = problem.prior, problem.rows(data.names), problem.rows(problem.measurable)

    def draw(per_chain: int) -> Answer:
        n = CHAINS * per_chain
        if not data.names:  # with no input, all that the network could know is the prior
            return Answer(prior.sample_coordinates(n, rng).reshape(-1, CHAINS, per_chain))
        complete = len(given) == len(needed)
        inputs = np.empty((len(problem.columns), n)) if complete else _plausible_outputs(job, n)
        noise = np.linalg.cholesky(data.correlation) @ rng.standard_normal((len(given), n))
        inputs[given] = data.values[:, None] + data.sigmas[:, None] * noise
        predicted = network.sample(inputs[needed], int(rng.integers(2**31)))
        return Answer(prior.coordinates(predicted).reshape(-1, CHAINS, per_chain), redraw=draw)

    yield draw(job.per_chain())


def _plausible_outputs(job: Job, n: int) -> NDArray:
    """The network needs every observable. Those not measured come from prior models that fit."""
    problem, data = job.view
    models = draw_block(problem, _FILLERS, job.rng, job.target.run)
    job.target.calls += _FILLERS
    outputs = models.outputs[:, models.solved]
    residuals = (outputs[problem.rows(data.names)] - data.values[:, None]) / data.sigmas[:, None]
    squares = (residuals * np.linalg.solve(data.correlation, residuals)).sum(axis=0)
    weights = np.exp(0.5 * (squares.min() - squares))
    return outputs[:, job.rng.choice(len(weights), n, p=weights / weights.sum())]
