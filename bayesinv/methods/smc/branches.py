"""Splits a cloud of particles where it has clear gaps, so that each mode gets a fit of its own."""

import numpy as np
from numpy.typing import NDArray

MOST_BRANCHES = 12
_APART = 2.6  # the gap between two groups' means, over the sum of their standard deviations
_LEAST = 6  # particles in a group


def branches(x: NDArray, heights: NDArray | None = None) -> list[NDArray]:
    """The indices of each group. A gap in ``heights``, the log density, splits nested modes."""
    waiting, found = [np.arange(x.shape[1])], []
    while waiting:
        group = waiting.pop(0)
        full = len(found) + len(waiting) + 1 >= MOST_BRANCHES
        lower = None if full else _cut(x[:, group], None if heights is None else heights[group])
        if lower is None:
            found.append(group)
        else:
            waiting += [group[lower], group[~lower]]
    return found


def _cut(x: NDArray, heights: NDArray | None) -> NDArray | None:
    """Which particles lie below the clearest gap along a coordinate or a principal axis."""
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
