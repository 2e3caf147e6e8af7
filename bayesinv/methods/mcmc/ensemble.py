"""emcee: independent, vectorised ensembles with differential-evolution moves."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import emcee
import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Density
from bayesinv.methods.job import CHAINS, Answer, Job
from bayesinv.methods.mcmc.chains import from_pilot
from bayesinv.methods.smc.particles import chained, memory

_FORGOTTEN = 0.3
_CHECK_EVERY = 20
_MOST_BURN_IN = 1500
_ROUNDS = 2


class _SeparateMove(emcee.moves.DEMove):
    """Moves each of several ensembles by its own walkers alone, so that they stay independent.

    They then share one sampler, and so one batch of calls at each step.
    """

    def __init__(self, size: float) -> None:
        super().__init__(gamma0=size, randomize_split=False)

    def get_proposal(self, s: NDArray, c: list[NDArray], random: Any) -> tuple[NDArray, NDArray]:
        move, ensembles = (
            super().get_proposal,
            zip(np.split(s, CHAINS), np.split(c[0], CHAINS), strict=True),
        )
        proposals, factors = zip(
            *(move(own, [others], random) for own, others in ensembles), strict=True
        )
        return np.concatenate(proposals), np.concatenate(factors)


def walkers(dimension: int) -> int:
    """Many, since a vectorised step costs little more for them; never under four a parameter."""
    return max(256, 4 * dimension)


def sample(job: Job) -> Iterator[Answer]:
    return from_pilot(job, job.target, partial(_sample, job, job.target))


def sample_emulator(job: Job) -> Iterator[Answer]:
    from bayesinv.methods.neural.emulated import EmulatedDensity

    emulated = EmulatedDensity(job.network(), job.view.data, job.target.announce)
    return from_pilot(job, emulated, partial(_sample, job, emulated))


def _sample(job: Job, density: Density, pilot: NDArray) -> Iterator[Answer]:
    d, count = len(pilot), walkers(len(pilot))
    start = pilot[..., np.arange(count) * pilot.shape[2] // count].reshape(d, -1)
    usual = 2.38 / np.sqrt(2 * d)
    # Short steps follow a curved ridge, and a full one jumps between modes.
    sizes = {usual: 0.25, usual / 2.5: 0.45, usual / 8: 0.25, 1.0: 0.05}
    sampler = emcee.EnsembleSampler(
        CHAINS * count,
        d,
        lambda x: sum(density(np.ascontiguousarray(x.T))),
        moves=[(_SeparateMove(size), share) for size, share in sizes.items()],
        vectorize=True,
    )
    legacy = np.random.RandomState(job.rng.integers(2**32))
    state = emcee.State(start.T.copy(), random_state=legacy.get_state())
    walk = sampler.sample(state, iterations=None, store=False, skip_initial_state_check=True)

    def after(steps: int) -> NDArray:
        return next(islice(walk, steps - 1, None)).coords.T.copy()

    # Draws are kept half as far apart as it takes to forget the pilot.
    for steps in range(_CHECK_EVERY, _MOST_BURN_IN + 1, _CHECK_EVERY):
        density.announce("emcee's burn-in", steps / _MOST_BURN_IN)
        if memory(start, after(_CHECK_EVERY)) < _FORGOTTEN:
            break
    spacing, needed = steps // 2, -(-job.per_chain() // count)
    for _ in range(_ROUNDS):
        states = []
        for i in range(needed):
            density.announce("emcee", i / needed)
            states.append(after(spacing).reshape(d, CHAINS, count))
        steps, spacing = steps + needed * spacing, 2 * spacing
        yield Answer(chained(states, job.per_chain()), notes={"emcee_steps": steps})
