"""emcee: independent, vectorised ensembles with differential-evolution moves."""

from collections.abc import Iterator
from functools import partial

import emcee
import numpy as np
from numpy.typing import NDArray

from bayesinv.core.progress import progress
from bayesinv.core.target import Density
from bayesinv.methods.chains import from_pilot
from bayesinv.methods.job import CHAINS, Answer, Job
from bayesinv.methods.population import memory
from bayesinv.methods.tempering import chained

_FORGOTTEN = 0.3
_CHECK_EVERY = 20
_MOST_BURN_IN = 1500
_ROUNDS = 2


def walkers(dimension: int) -> int:
    """Many, since a vectorised step costs little more for them; never under four a parameter."""
    return max(256, 4 * dimension)


def sample(job: Job) -> Iterator[Answer]:
    return from_pilot(job, job.target, partial(_sample, job, job.target))


def sample_emulator(job: Job) -> Iterator[Answer]:
    from bayesinv.methods.surrogate import Surrogate

    surrogate = Surrogate(job.view, job.network())
    return from_pilot(job, surrogate, partial(_sample, job, surrogate))


def _sample(job: Job, density: Density, start: NDArray) -> Iterator[Answer]:
    ensembles = [_Ensemble(density, start[:, chain], job.rng) for chain in range(CHAINS)]
    # Draws are kept as far apart as it took the walkers to forget the pilot.
    before = np.hstack([ensemble.x for ensemble in ensembles])
    with progress("emcee: burning in", _MOST_BURN_IN) as advance:
        for spacing in range(_CHECK_EVERY, _MOST_BURN_IN + 1, _CHECK_EVERY):  # noqa: B007
            now = np.hstack([ensemble.run(_CHECK_EVERY) for ensemble in ensembles])
            advance(_CHECK_EVERY)
            if memory(before, now) < _FORGOTTEN:
                break
    draws = job.per_chain()
    count = -(-draws // walkers(len(start)))
    for attempt in range(1, _ROUNDS + 1):
        with progress("emcee", CHAINS * count) as advance:
            chains = []
            for ensemble in ensembles:
                states = []
                for _ in range(count):
                    states.append(ensemble.run(attempt * spacing // 2))
                    advance(1)
                chains.append(chained(states, draws))
        yield Answer(np.stack(chains, axis=1), notes={"emcee_steps": ensembles[0].steps})


class _Ensemble:
    def __init__(self, density: Density, pilot: NDArray, rng: np.random.Generator) -> None:
        d, count = len(pilot), walkers(len(pilot))
        self.x, self.steps = pilot[:, np.arange(count) * pilot.shape[1] // count], 0
        usual = 2.38 / np.sqrt(2 * d)
        # Short steps follow a curved ridge, and a full one jumps between modes.
        sizes = {usual: 0.25, usual / 2.5: 0.45, usual / 8: 0.25, 1.0: 0.05}
        self._sampler = emcee.EnsembleSampler(
            count,
            d,
            lambda x: sum(density(np.ascontiguousarray(x.T))),
            moves=[(emcee.moves.DEMove(gamma0=size), share) for size, share in sizes.items()],
            vectorize=True,
        )
        legacy = np.random.RandomState(rng.integers(2**32))
        self._state = emcee.State(self.x.T.copy(), random_state=legacy.get_state())

    def run(self, steps: int) -> NDArray:
        self._state = self._sampler.run_mcmc(
            self._state, steps, store=False, skip_initial_state_check=True
        )
        self.x, self.steps = self._state.coords.T.copy(), self.steps + steps
        return self.x
