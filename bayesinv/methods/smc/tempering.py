"""Sequential Monte Carlo, tempered from a start to the posterior.

Each stage raises the power of the likelihood as far as the weights allow, fits proposals,
resamples, and moves the particles until they have forgotten where they were.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.smc.particles import RUNS, Particles
from bayesinv.methods.smc.start import Evaluated

MOST_STAGES = 1000
MOST_SWEEPS = 40  # in one mixing
HOPELESS_SWEEPS = 2
_SURVIVING = 0.5  # the effective share of the particles after a stage's weighting
_MEMORY = 0.6  # the correlation with their start at which the particles count as mixed
_UNMOVED = 0.3  # the share that may still be copies then, if three sweeps can see to it
_REMEMBERED = 400  # particles of each stage, for the audit to climb from


def particle_count(dimension: int) -> int:
    """In all four runs: enough to fit a proposal to two of them."""
    return int(np.clip(180 * dimension, 600, max(3000, 30 * dimension)))


def temper(particles: Particles, calls: float) -> Evaluated:
    """Take the particles to the posterior, hurrying if that is likely to take over ``calls``.

    Gives some of the places that they passed on the way.
    """
    density, d, passed = particles.density, len(particles.points.x), []
    end, first = density.calls + calls, None
    for stage in range(MOST_STAGES):
        before = particles.power
        power = next_power(particles.gain, before, particles.size)
        affordable = (end - density.calls) / particles.size
        # With too few calls for a sweep at every stage, the stages must be fewer.
        if before and affordable < stages_left(power, d) / 2:
            power = max(power, before ** (1 - 1 / max(affordable, 1)))
        particles.heat(1.0 if stage == MOST_STAGES - 1 else power)
        passed.append(
            particles.points.take(np.arange(0, particles.size, 1 + particles.size // _REMEMBERED))
        )
        if particles.power == 1:
            break
        first = first or power
        density.announce("Tempering", 1 - math.log(power) / math.log(first))
        # Data that nothing explains get a quick look at the nearest models, not a polished one.
        most = HOPELESS_SWEEPS if particles.hopeless else MOST_SWEEPS
        # One poor fit is better replaced at the next stage than waited out.
        most = min(most, 3 * particles.sweeps + 4)
        sweeps = int(np.clip(affordable / stages_left(power, d) + 0.5, 1, most))
        particles.mix(_MEMORY, sweeps, _UNMOVED)
    return Evaluated.joined(passed)


def stages_left(power: float, dimension: int) -> float:
    """As many as a Gaussian would take that is measured in every direction."""
    kept = _SURVIVING ** (2 / dimension)
    return 1 - math.log(max(power, 1e-12)) / math.log((1 + math.sqrt(1 - kept)) / kept)


def next_power(gain: NDArray, power: float, size: int) -> float:
    """The highest that leaves weights worth `_SURVIVING` of the particles."""
    runs = gain.reshape(RUNS, -1)
    runs = runs - runs.max(axis=1, keepdims=True)
    # Out of a larger start, enough can survive to fill the population.
    wanted = min(_SURVIVING * len(gain), 0.8 * size)

    def survives(rise: float) -> bool:
        weights = np.exp(np.maximum(rise * runs, -300))
        return bool(
            wanted * (np.vecdot(weights, weights) / weights.sum(axis=1) ** 2).sum() < RUNS**2
        )

    if survives(1 - power):
        return 1.0
    low, high = -690.0, math.log(1 - power)
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if survives(math.exp(middle)) else (low, middle)
    return power + math.exp(low)
