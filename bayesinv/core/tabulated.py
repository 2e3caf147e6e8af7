"""Fast quantiles of a distribution for which only the density is quick to compute."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_TOLERANCE = 1e-5
_MOST_KNOTS = 40_000
_MOST_HALVINGS = 64


class Tabulated:
    """A density whose logarithm is linear between knots, so that it integrates in closed form.

    Knots start at the ``seeds``, which lie where the mass is, and spread toward the ends of the
    ``support``. A cell is halved until its middle matches ``logpdf``: to about 1e-4 in the bulk,
    and 10% where only 1e-16 of the mass lies. The methods are those of `scipy.stats`.
    """

    def __init__(
        self, logpdf: Callable[[NDArray], NDArray], support: tuple[float, float], seeds: NDArray
    ) -> None:
        with np.errstate(all="ignore"):
            knots, heights = _refined(logpdf, _first_knots(support, seeds))
            self._rising = _Cells(knots, heights)
            self._falling = _Cells(-knots[::-1], heights[::-1])
        self.mass = self._rising.mass
        """The integral of the density, which is 1 if the knots have found all of it."""

    def ppf(self, share: NDArray) -> NDArray:
        return self._rising.quantile(share)

    def isf(self, share: NDArray) -> NDArray:
        return -self._falling.quantile(share)

    def cdf(self, x: NDArray) -> NDArray:
        return self._rising.share(x)

    def sf(self, x: NDArray) -> NDArray:
        return self._falling.share(-x)


class _Cells:
    """The cells that hold any mass, summed from the left."""

    def __init__(self, knots: NDArray, heights: NDArray) -> None:
        rise, width = np.diff(heights), np.diff(knots)
        rise = np.clip(np.where(np.abs(rise) < 1e-12, 1e-12, rise), -700, 700)
        peak = np.exp(np.maximum(heights[:-1], heights[1:]))
        masses = peak * width * -np.expm1(-np.abs(rise)) / np.abs(rise)
        held = np.isfinite(heights[:-1] + heights[1:]) & (masses > 0)
        self.mass = float(masses[held].sum())
        self._left, self._width, self._rise = knots[:-1][held], width[held], rise[held]
        self._shares, self._growth = masses[held] / self.mass, np.expm1(rise[held])
        self._below = np.append(0, np.cumsum(self._shares)[:-1])

    def quantile(self, share: NDArray) -> NDArray:
        i = np.searchsorted(self._below[1:], share, "right")
        part = np.minimum((share - self._below[i]) / self._shares[i], 1)
        along = np.minimum(np.log1p(part * self._growth[i]) / self._rise[i], 1)
        return self._left[i] + self._width[i] * along

    def share(self, x: NDArray) -> NDArray:
        i = np.searchsorted(self._left[1:], x, "right")
        along = np.clip((x - self._left[i]) / self._width[i], 0, 1)
        return self._below[i] + self._shares[i] * np.expm1(along * self._rise[i]) / self._growth[i]


def _first_knots(support: tuple[float, float], seeds: NDArray) -> NDArray:
    """The seeds, and steps from their middle that double outward or halve toward an end."""
    seeds = seeds[np.isfinite(seeds)]
    if len(np.unique(seeds)) < 2:
        raise ValueError("the seeds do not show how wide the distribution is")
    middle, doubling = np.median(seeds), 2.0 ** np.arange(100)
    parts = [seeds]
    for end in support:
        if np.isfinite(end):
            parts += [end + (middle - end) / doubling, np.array([np.nextafter(end, middle)])]
        else:
            parts.append(middle + np.sign(end) * np.ptp(seeds) * doubling)
    knots = np.unique(np.concatenate(parts))
    return knots[(support[0] < knots) & (knots < support[1])]


def _refined(logpdf: Callable[[NDArray], NDArray], knots: NDArray) -> tuple[NDArray, NDArray]:
    def log_height(x: NDArray) -> NDArray:
        found = np.asarray(logpdf(x), dtype=float)
        return np.where(np.isfinite(found), found, -np.inf)

    heights, doubted = log_height(knots), np.arange(len(knots) - 1)
    for _ in range(_MOST_HALVINGS):
        if not len(doubted) or len(knots) > _MOST_KNOTS:
            break
        left, right = knots[doubted], knots[doubted + 1]
        middle = left + (right - left) / 2
        trio = np.array([heights[doubted], log_height(middle), heights[doubted + 1]])
        error = np.fmin(np.abs(trio[1] - (trio[0] + trio[2]) / 2), 1)
        mass = np.exp(trio.max(axis=0)) * (right - left)
        split = (error * mass**0.25 > _TOLERANCE) & (left < middle) & (middle < right)
        at = doubted[split] + 1
        knots, heights = np.insert(knots, at, middle[split]), np.insert(heights, at, trio[1, split])
        added = at + np.arange(len(at))
        doubted = np.column_stack([added - 1, added]).ravel()
    return knots, heights
