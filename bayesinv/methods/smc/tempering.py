"""One run of sequential Monte Carlo, tempered from a start to the posterior.

Each stage raises the power of the likelihood as far as the weights allow, fits a proposal,
resamples, and moves the particles until they have forgotten where they were.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Density
from bayesinv.methods.smc.population import Population
from bayesinv.methods.smc.proposal import Proposal

MOST_STAGES = 100
_MOST_SWEEPS = 40  # in one mixing
_HOPELESS_SWEEPS = 3
_MEMORY = 0.6  # the correlation with their start at which the particles count as mixed
_FINAL_MEMORY = 0.45
_REPEATED = 0.04  # the share of a particle's successive draws that may be the same
_MOST_REFITS = 8
_CREEP = 2.7  # standard errors


class Run(NamedTuple):
    coordinates: NDArray
    """Shape ``(d, draws)``. A particle's successive states are adjacent, as in a chain."""
    log_evidence: float
    """NaN if the run used up its stages before it reached the posterior."""
    drift: NDArray
    """Of each coordinate and of the fit, over the run's last moves."""


def population_size(dimension: int) -> int:
    """Enough to fit a proposal, whose coefficients grow as the square of the dimension."""
    return int(np.clip(16 * dimension**2, 1000, 8000))


def temper(
    density: Density,
    rng: np.random.Generator,
    start: Proposal | None = None,
    *,
    draws: int,
    effort: int = 1,
    advance: Callable[[float], None] = lambda share: None,
) -> Run:
    """Draws from ``density``, starting from the prior, or from ``start`` mixed with the prior.

    ``effort`` multiplies the particles, and the moves that a stage may take. ``advance`` is
    told of each share of the run that is done.
    """
    size, most = effort * population_size(density.prior.dimension), effort * _MOST_SWEEPS
    population = Population(density, rng, size, start)
    for _ in range(MOST_STAGES):
        before, weights = population.power, population.heat()
        advance(0.7 * (population.power**0.25 - before**0.25))
        population.resample(weights, iterations=5)
        # Data that nothing explains gets a quick look at the nearest models, not a polished one.
        most = min(most, _HOPELESS_SWEEPS) if population.hopeless else most
        if population.power == 1:
            break
        population.mix(_MEMORY, most)

    # Refitting to moved particles lets the proposal grow into any tail that it had left thin.
    # Particles can forget where they were while the cloud still creeps, so that must stop too.
    history = [population.state()]
    for refit in range(_MOST_REFITS):
        states = []
        for _ in range(2):
            population.mix(_FINAL_MEMORY, most)
            states.append(population.x.copy())
        population.refit(chained(states, 2 * size), iterations=15)
        advance(0.15 * (refit < 2))
        history.append(population.state())
        if population.hopeless or (
            refit and np.abs(drift(history[-3], history[-1])).max() < _CREEP
        ):
            break

    population.mix(_FINAL_MEMORY, most)
    states = [population.x.copy()]
    while len(states) * size < draws:
        population.mix(_FINAL_MEMORY, most, _REPEATED)
        states.append(population.x.copy())
    return Run(
        chained(states, draws), population.log_evidence(), drift(history[-2], population.state())
    )


def drift(before: NDArray, after: NDArray) -> NDArray:
    """The change in each row's mean, in standard errors."""
    change = after - before
    mean, error = change.mean(axis=1), change.std(axis=1) / np.sqrt(change.shape[1])
    return mean / (error + 1e-9 * np.abs(mean) + 1e-300)


def chained(states: list[NDArray], draws: int) -> NDArray:
    """Evenly spaced draws from successive states, with each particle's own states adjacent."""
    ordered = np.stack(states, axis=2).reshape(len(states[0]), -1)
    return ordered.take(np.arange(draws) * ordered.shape[1] // draws, axis=1)
