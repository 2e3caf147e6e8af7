"""Splits a cloud of particles where it has clear gaps, so that each mode gets a fit of its own."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

MOST_BRANCHES = 16
_MANY = 4
_SHARP = 8.0  # the reach of a clump's nearest neighbours, over its own width
_APART = 2.6  # the gap between two groups' means, over the sum of their standard deviations
_LEAST = 6  # particles in a group


def partitions(x: NDArray, heights: NDArray | None = None) -> list[list[NDArray]]:
    """The ways of grouping the particles that are worth comparing; usually there is only one."""
    everyone = [np.arange(x.shape[1])]
    found = [_split(everyone, lambda at: _cut(x[:, at], None if heights is None else heights[at]))]
    finer = _split(found[0], lambda at: _clump(x[:, at]))
    if len(finer) > len(found[0]):
        found.append(_split(finer, lambda at: _cut(x[:, at], None)))
    # Modes on a lattice, as from signs that the data cannot tell, are better fitted as one.
    return [*found, everyone] if len(found[0]) >= _MANY else found


def _split(groups: list[NDArray], cut: Callable[[NDArray], NDArray | None]) -> list[NDArray]:
    """Cut the groups and their parts, the largest first, for as long as they can be cut."""
    waiting = list(groups)
    found: list[NDArray] = []
    while waiting:
        waiting.sort(key=len)
        group = waiting.pop()
        part = None if len(found) + len(waiting) + 1 >= MOST_BRANCHES else cut(group)
        if part is None:
            found.append(group)
        else:
            waiting += [group[part], group[~part]]
    return found


def _clump(x: NDArray) -> NDArray | None:
    """Which particles are in the largest clump that stands sharply out of a sparse background."""
    ordered, n = np.sort(x, axis=1), x.shape[1]
    size = int(0.8 * n)
    while size >= max(2 * _LEAST, n / 40):
        flank = max(size // 4, _LEAST)
        padded = np.hstack(
            [np.full((len(x), flank), -np.inf), ordered, np.full((len(x), flank), np.inf)]
        )
        low, high = ordered[:, : n - size + 1], ordered[:, size - 1 :]
        sides = np.minimum(
            low - padded[:, : n - size + 1], padded[:, 2 * flank + size - 1 :] - high
        )
        with np.errstate(all="ignore"):
            contrast = np.where(high > low, sides / (high - low), 0.0)
        row, at = np.unravel_index(contrast.argmax(), contrast.shape)
        width = high[row, at] - low[row, at]
        inside = (x[row] >= low[row, at] - width) & (x[row] <= high[row, at] + width)
        if contrast[row, at] > _SHARP and inside.sum() <= n - _LEAST:
            return inside
        size = int(size / 1.5)
    return None


def _cut(x: NDArray, heights: NDArray | None) -> NDArray | None:
    """Which particles lie below the clearest gap along a coordinate or a principal axis.

    A gap in ``heights``, the log density, parts a narrow mode from a broad one around it.
    """
    n = x.shape[1]
    if n < 4 * _LEAST:
        return None
    x = standardised(x)
    axes = np.linalg.eigh(x @ x.T)[1][:, -3:]
    views = np.vstack([x, axes.T @ x, *([] if heights is None else [standardised(heights[None])])])
    ordered = np.sort(views, axis=1)
    sums, squares = np.cumsum(ordered, axis=1), np.cumsum(ordered**2, axis=1)
    below = np.arange(_LEAST, n - _LEAST + 1)
    kept = slice(_LEAST - 1, n - _LEAST)
    low, high = sums[:, kept] / below, (sums[:, -1:] - sums[:, kept]) / (n - below)
    spreads = np.sqrt(np.abs(squares[:, kept] / below - low**2))
    spreads += np.sqrt(np.abs((squares[:, -1:] - squares[:, kept]) / (n - below) - high**2))
    apart = (high - low) / (spreads + 1e-7)
    # A tail's last few particles are also far from the mean, but no gap sets them apart.
    gaps = ordered[:, _LEAST + 1 : n - _LEAST + 2] - ordered[:, _LEAST - 2 : n - _LEAST - 1]
    apart[gaps * np.minimum(below, n - below) < 25 * spreads] = 0.0
    view, at = np.unravel_index(apart.argmax(), apart.shape)
    lower = views[view] <= ordered[view, below[at] - 1]
    return lower if apart[view, at] > _APART and not lower.all() else None


def standardised(x: NDArray) -> NDArray:
    """Rows of zero mean and unit variance, in any units. A constant row becomes zeros."""
    x = x - x.mean(axis=1, keepdims=True)
    x /= np.abs(x).max(axis=1, keepdims=True) + 1e-300
    return x / (x.std(axis=1, keepdims=True) + 1e-30)
