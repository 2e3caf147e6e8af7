"""emcee: independent, vectorised ensembles with differential-evolution moves."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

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


class _Ensemble(NamedTuple):
    x: NDArray
    spacing: int = 0
    """Steps between kept draws; 0 until it has burnt in."""
    steps: int = 0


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
    count = walkers(len(pilot))
    start = pilot[..., np.arange(count) * pilot.shape[2] // count]
    ensembles = [_Ensemble(start[:, chain]) for chain in range(CHAINS)]
    for _ in range(_ROUNDS):
        runs = []
        for chain, rng in enumerate(job.rng.spawn(CHAINS)):
            density.announce("emcee", chain / CHAINS)
            runs.append(_run(density, rng, ensembles[chain], job.per_chain()))
        chains, ensembles = [draws for draws, _ in runs], [ensemble for _, ensemble in runs]
        yield Answer(
            np.stack(chains, axis=1), notes={"emcee_steps": max(e.steps for e in ensembles)}
        )


def _run(
    density: Density,
    rng: np.random.Generator,
    ensemble: _Ensemble,
    draws: int,
) -> tuple[NDArray, _Ensemble]:
    """One chain's draws, and the ensemble from which a more thorough round would start."""
    (d, count), (_, spacing, steps) = ensemble.x.shape, ensemble
    usual = 2.38 / np.sqrt(2 * d)
    # Short steps follow a curved ridge, and a full one jumps between modes.
    sizes = {usual: 0.25, usual / 2.5: 0.45, usual / 8: 0.25, 1.0: 0.05}
    sampler = emcee.EnsembleSampler(
        count,
        d,
        lambda x: sum(density(np.ascontiguousarray(x.T))),
        moves=[(emcee.moves.DEMove(gamma0=size), share) for size, share in sizes.items()],
        vectorize=True,
    )
    legacy = np.random.RandomState(rng.integers(2**32))
    state = emcee.State(ensemble.x.T.copy(), random_state=legacy.get_state())
    walk = sampler.sample(state, iterations=None, store=False, skip_initial_state_check=True)

    def after(steps: int) -> NDArray:
        for _ in range(steps):
            now = next(walk)
        return now.coords.T.copy()

    if not spacing:  # draws are kept half as far apart as it takes to forget the pilot
        for steps in range(_CHECK_EVERY, _MOST_BURN_IN + 1, _CHECK_EVERY):  # noqa: B007
            if memory(ensemble.x, after(_CHECK_EVERY)) < _FORGOTTEN:
                break
        spacing = steps // 2
    states, needed = [], -(-draws // count)
    for _ in range(needed):
        states.append(after(spacing))
    return chained(states, draws), _Ensemble(states[-1], 2 * spacing, steps + needed * spacing)
