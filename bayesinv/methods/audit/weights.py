"""The audit by weights: importance sampling must give the same marginals as the draws.

This catches a mode with the wrong weight, a tail cut short, or a hole at a bound.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.fitting import Cloud
from bayesinv.methods.smc.start import Evaluated

MOST_DISTANCE = 0.05
_FALSE_ALARMS = 0.002
_SIZES = (2000, 4000, 12_000, 30_000)  # of successive batches, while the answer is in doubt
_CLEAR = 0.035


def compare(
    labels: Sequence[str], draws: Evaluated, fresh: Evaluated, log_weights: NDArray
) -> Check:
    """The largest Kolmogorov-Smirnov distance from ``fresh`` points with importance weights.

    ``draws`` may have more coordinates than log likelihoods.
    """
    top = log_weights.max()
    weights = np.exp(log_weights - top) if np.isfinite(top) else np.ones(len(log_weights))
    kept = np.flatnonzero(weights > 1e-9)
    fresh, weights = fresh.take(kept), weights[kept] / weights[kept].sum()
    chance = math.log(2 * (len(labels) + 1) / _FALSE_ALARMS) / 2
    found = []
    for name, ours, theirs in zip(
        [*labels, "the log likelihood"],
        [*draws.x, draws.log_likelihood],
        [*fresh.x, fresh.log_likelihood],
        strict=True,
    ):
        # Rounding must not tell apart the points of a plateau.
        ours, order = np.sort(ours), np.argsort(theirs)
        at = ours[:: 1 + len(ours) // 200]
        at = at + 1e-9 * (name not in labels) * (1 + np.abs(at))
        below = np.append(0, np.cumsum(weights[order]))[np.searchsorted(theirs[order], at, "right")]
        distance = float(np.abs(below - np.searchsorted(ours, at, "right") / len(ours)).max())
        limit = max(MOST_DISTANCE, math.sqrt(chance * (weights @ weights + 1 / len(ours))))
        found.append((distance / limit, distance, limit, name))
    _, distance, limit, name = max(found)
    message = (
        f"importance sampling and the draws differ on {name} by a KS distance of {distance:.2f}"
    )
    if distance > limit:
        message = f"the audit found that {message}, so a mode or a tail has the wrong weight"
    return Check("audit", distance <= limit, message, distance, limit)


def sample_and_compare(
    density: Capped, rng: np.random.Generator, x: NDArray, draws: Evaluated
) -> Check:
    """For all the coordinates ``x``, of which ``draws`` are those that have been evaluated."""
    proposal = Cloud(x, periodic=density.prior.periodic_rows).proposal(rng)
    wide = proposal.widened(1 + 1 / math.sqrt(len(x)))
    batches, log_weights = [], []
    for size in _SIZES:
        quarter = max(min(size, density.left) // 4, 50)
        drawn = proposal.sample(rng, 3 * quarter), wide.sample(rng, quarter)
        points = np.hstack([part.x[:, part.log_density < np.inf] for part in drawn])
        batches.append(Evaluated.at(density, points))
        mixed = [math.log(3) + proposal.locate(points).log_density, wide.locate(points).log_density]
        log_weights.append(batches[-1].height - np.logaddexp(*mixed))
        fresh = Evaluated.joined(batches)
        check = compare(density.prior.labels, draws._replace(x=x), fresh, np.hstack(log_weights))
        if check.figure < _CLEAR or not check.passed or density.left < 200:
            break
    return check
