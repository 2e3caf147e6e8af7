"""The distance between two sets of draws."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.convergence import comparable, diagnose

TOLERANCE = 0.05


def ks_distance(first: NDArray, second: NDArray) -> float:
    """The Kolmogorov-Smirnov distance: the largest gap between two cumulative distributions.

    >>> ks_distance(np.arange(10), np.arange(10) + 3)
    0.3
    """
    first, second = np.sort(first, axis=None), np.sort(second, axis=None)
    both = np.concatenate([first, second])
    below, other = (np.searchsorted(x, both, side="right") / len(x) for x in (first, second))
    return round(float(np.abs(below - other).max()), 12)


def disagreement(
    draws: Mapping[str, NDArray], reference: Mapping[str, NDArray]
) -> tuple[float, str]:
    """The largest KS distance, and the name of a quantity that is off by more than chance allows.

    Arrays have the shape ``(independent runs, draws)``. The name is "" if the two agree.
    """
    draws, reference = comparable(draws, None), comparable(reference, None)
    ours, theirs = diagnose(draws).ess, diagnose(reference).ess
    distances = {name: ks_distance(draws[name], reference[name]) for name in theirs}
    off = {
        name: distance
        for name, distance in distances.items()
        if distance > max(TOLERANCE, 2 * np.sqrt(1 / ours.get(name, np.inf) + 1 / theirs[name]))
    }
    return max(distances.values(), default=0.0), max(off, key=off.__getitem__, default="")
