"""NPE and the MDN: a trained network gives the posterior's draws and density directly."""

from collections.abc import Iterator

import numpy as np

from bayesinv.core.distributions import LOG_SQRT_2PI
from bayesinv.methods.job import CHAINS, Answer, Job


def sample(job: Job) -> Iterator[Answer]:
    network, prior = job.network(), job.target.prior

    def draw(n: int) -> Answer:
        seed = int(job.rng.integers(2**31))
        unbounded, log_density = network.draw(job.view.data, CHAINS * n, seed)
        coordinates = prior.from_unbounded(unbounded)
        # The density of the coordinates: both spaces give a draw the same odds against the prior.
        standard = -(0.5 * unbounded**2 + LOG_SQRT_2PI).sum(axis=0)
        with np.errstate(all="ignore"):
            log_density += prior.evaluate(coordinates)[1] - standard
        return Answer(
            coordinates.reshape(-1, CHAINS, n),
            log_density=log_density.reshape(CHAINS, n),
            log_normaliser=0.0,
            redraw=draw,
        )

    yield draw(job.per_chain() * 5 // 4)  # some will break a constraint
