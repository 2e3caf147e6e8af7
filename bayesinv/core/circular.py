"""Draws of a periodic quantity, such as an angle, whose range has ends that are the same point."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The circle is cut away from its own ends only if that takes this share off the draws' variance:
# the first figure for many draws, and the second for few, whose variance is noisy.
_LEAST_GAIN = (0.15, 0.6)


def wrap(x: Any, period: Sequence[float], xp: ModuleType = np) -> NDArray:
    """The same points on the circle, within ``[low, high)``.

    >>> wrap(np.array([-10.0, 10.0, 360.0]), (0, 360))
    array([350.,  10.,   0.])
    """
    low, high = period
    turned = xp.where((low <= x) & (x < high), x, low + (x - low) % (high - low))
    return xp.where(turned >= high, low, turned)  # which rounding can bring about


def window(draws: ArrayLike, period: Sequence[float]) -> tuple[float, float]:
    """The one whole turn in which the draws are least spread, and that holds their median.

    The median stays within ``period``. Draws that are spread evenly keep ``period`` itself.
    """
    (low, high), x = period, np.ravel(draws).astype(float)
    x, turn = np.sort(wrap(x[np.isfinite(x)], period)) - low, high - low
    if len(x) < 2:
        return low, high
    # The variance after the lowest 0, 1, 2, ... draws have been moved up by one turn.
    moved, before = np.arange(len(x)) / len(x), (np.cumsum(x) - x) / len(x)
    variance = x.var() + turn**2 * moved * (1 - moved) + 2 * turn * (before - moved * x.mean())
    best = int(variance.argmin())
    by_chance = np.clip(4.5 / np.sqrt(len(x)), *_LEAST_GAIN)
    if not variance[best] < (1 - by_chance) * variance[0]:
        return low, high
    cut = low + (x[best - 1] + x[best]) / 2
    return (cut, cut + turn) if 2 * best < len(x) else (cut - turn, cut)


def unwrapped(variable: Any, around: Any = None) -> Any:
    """A result's xarray variable with its draws `unwrap`ped, if it has the attribute "periodic"."""
    period, reference = variable.attrs.get("periodic"), variable if around is None else around
    if period is None:
        return variable
    return variable.copy(data=unwrap(variable.values, period, reference.values))


def unwrap(x: ArrayLike, period: Sequence[float] | None, around: ArrayLike | None = None) -> Any:
    """``x`` moved by whole turns so that ordinary quantiles, variances and ranks make sense.

    The turn is the `window` of the draws ``around``, which are ``x`` itself by default. With no
    ``period``, ``x`` comes back as it is.

    >>> unwrap([358.0, 1.0, 3.0], (0, 360))
    array([-2.,  1.,  3.])
    """
    if period is None:
        return x
    return wrap(np.asarray(x, dtype=float), window(x if around is None else around, period))
