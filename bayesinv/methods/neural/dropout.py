"""MC dropout with noise on the inputs, as in the Ganymede study. It has no density to correct."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.job import CHAINS, Answer, Job

_FILLERS = 50_000


def sample(job: Job) -> Iterator[Answer]:
    network, target, rng = job.network(), job.view, job.rng
    prior, observed, size = target.prior, target.observations, len(target.problem.columns)
    needed = target.problem.rows(target.problem.measurable)

    def draw(per_chain: int) -> Answer:
        n = CHAINS * per_chain
        if not observed.names:  # with no input, all that the network could know is the prior
            return Answer(prior.sample_coordinates(n, rng).reshape(-1, CHAINS, per_chain))
        inputs = (
            np.empty((size, n)) if len(target.rows) == len(needed) else _plausible_outputs(job, n)
        )
        noise = target.noise.sample(rng, len(target.rows), n)
        inputs[target.rows] = observed.values[:, None] + observed.sigmas[:, None] * noise
        predicted = network.sample(inputs[needed], int(rng.integers(2**31)))
        return Answer(prior.coordinates(predicted).reshape(-1, CHAINS, per_chain), redraw=draw)

    yield draw(job.per_chain())


def _plausible_outputs(job: Job, n: int) -> NDArray:
    """The network needs every observable. Those not measured come from prior models that fit."""
    target = job.view
    _, log_likelihood, outputs, run = target.evaluate(target.prior.propose(job.rng, _FILLERS))
    weights = np.exp(log_likelihood[run] - log_likelihood.max())
    return outputs[:, job.rng.choice(len(run), n, p=weights / weights.sum())]
