"""Places from which a climb may reach a peak that the draws lack.

A narrow mode holds little of the prior, but its basin is far larger. A point in that basin fits
better than the known modes predict, and a valley lies between it and them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.prior import Prior
from bayesinv.methods.audit.climbing import Peak
from bayesinv.methods.smc.branches import partitions, standardised
from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.start import Evaluated

_ALONG = np.array([0.03, 0.15, 0.5])  # where a valley is looked for, on the way to a known mode
_MOST_TERMS, _MOST_FITTED = 240, 3000  # of a quadratic, and the points that it is fitted to
_OUTLYING = 6.0
_CANDIDATES = 5  # that are tested for a valley, for each climb


class Hill(NamedTuple):
    """The quadratic that a known mode predicts for the log density."""

    centre: NDArray
    whiten: NDArray
    top: float

    @classmethod
    def of_draws(cls, draws: Evaluated) -> list["Hill"]:
        hills = []
        for group in max(partitions(draws.x, draws.height), key=len):
            x, heights = draws.x[:, group], draws.height[group]
            centre = x.mean(axis=1)
            top = float(np.median(heights)) + len(x) / 2
            hills.append(cls(centre, _whitening((x - centre[:, None]) / np.sqrt(len(group))), top))
        return hills

    @classmethod
    def of_peak(cls, prior: Prior, peak: Peak, top: float) -> "Hill":
        x = prior.from_unbounded(peak.z[:, None] + np.pad(0.1 * peak.axes, ((0, 0), (1, 0))))
        return cls(x[:, 0], _whitening(10 * (x[:, 1:] - x[:, :1])), top)

    def distances(self, x: NDArray) -> NDArray:
        """Squared, in standard deviations."""
        white = (self.whiten @ (x - self.centre[:, None])).clip(-1e100, 1e100)
        return np.einsum("an,an->n", white, white)


def _whitening(offsets: NDArray) -> NDArray:
    """For the covariance ``offsets @ offsets.T``, in any units."""
    unit = np.abs(offsets).max(axis=1) + 1e-150
    scaled = offsets / unit[:, None]
    covariance = scaled @ scaled.T
    few = 1e-10 if offsets.shape[1] >= len(unit) else 0.1
    covariance += np.diag(few * covariance.diagonal() + 1e-12)
    return np.linalg.inv(np.linalg.cholesky(covariance)) / unit


def variations(prior: Prior, rng: np.random.Generator, x: NDArray, n: int) -> NDArray:
    """Draws with a few parameters changed: redrawn, mirrored, swapped, or sent toward a bound.

    Among many parameters, these reach an alias that no draw from the whole prior would come near.
    """
    z = prior.to_unbounded(x[:, rng.integers(x.shape[1], size=n)])
    d, each, kind = len(z), np.arange(n), rng.random(n)
    changed = rng.random((d, n)) < rng.choice([0.0, 1.0, 2.5], n) / max(d, 3)
    changed[rng.integers(d, size=n), each] = True
    new = rng.standard_normal((d, n)) * np.where(kind < 0.1, 2.5, 1.0)
    new = np.where(kind > 0.9, -z, new)
    new = np.where((kind > 0.8) & (kind <= 0.9), z + 0.2 * new, new)
    z = np.where(changed, new, z)
    swapped = each[(kind > 0.1) & (kind < 0.15)]
    a, b = rng.integers(d, size=(2, len(swapped)))
    z[a, swapped], z[b, swapped] = z[b, swapped], z[a, swapped]
    return prior.from_unbounded(z)


class Leads:
    """Groups of evaluated points away from the draws, from which each start is taken only once."""

    def __init__(self, groups: Sequence[Evaluated], hills: Sequence[Hill]) -> None:
        self._points = Evaluated.joined(groups)
        self._group = np.repeat(np.arange(len(groups)), [group.x.shape[1] for group in groups])
        n = len(self._group)
        self._unused, self._nearest = np.ones(n, dtype=bool), np.zeros(n, dtype=int)
        self._predicted, self._distances = np.full(n, -np.inf), np.full(n, np.inf)
        self.hills: list[Hill] = []
        for hill in hills:
            self.add(hill)

    def add(self, hill: Hill) -> None:
        distances = hill.distances(self._points.x)
        predicted = hill.top - distances / 2
        self._nearest[predicted > self._predicted] = len(self.hills)
        self._predicted = np.maximum(self._predicted, predicted)
        self._distances = np.minimum(self._distances, distances)
        self.hills.append(hill)

    def take(self, density: Capped, count: int) -> NDArray:
        """The coordinates of up to ``count`` starts."""
        lists = self._ranked(_CANDIDATES * count // 4)
        if not lists:
            return self._points.x[:, :0]
        ranks = np.concatenate([np.arange(len(part)) / weight for part, weight in lists])
        candidates = np.concatenate([part for part, _ in lists])[np.argsort(ranks, kind="stable")]
        candidates = candidates[np.sort(np.unique(candidates, return_index=True)[1])][
            : _CANDIDATES * count
        ]
        points = self._points.take(candidates)
        homes = np.array([hill.centre for hill in self.hills]).T[:, self._nearest[candidates]]
        path = points.x[:, None] + _ALONG[:, None] * (homes - points.x)[:, None]
        heights = Evaluated.at(density, path.reshape(len(homes), -1)).height.reshape(
            len(_ALONG), -1
        )
        heights = np.vstack([points.height, heights])
        valley = (heights[1:] < heights[:-1] - 1e-6).any(axis=0)
        valley[: count // 4] = True  # the best leads are followed in any case
        chosen = candidates[valley][:count]
        self._unused[chosen] = self._unused[candidates[~valley]] = False
        return self._points.x[:, chosen]

    def _ranked(self, length: int) -> list[tuple[NDArray, float]]:
        """Lists of the most promising points, each with its share of the climbs."""
        d, heights, lists = len(self._points.x), self._points.height, []
        top = max(heights.max(initial=-np.inf), *(hill.top for hill in self.hills)) + d
        for group in np.unique(self._group):
            at = np.flatnonzero(self._unused & (self._group == group) & (self._distances > d))
            if len(at) < 20:
                continue
            # No mode is quite Gaussian, so a point is judged beside others with a like prediction.
            fall, expected = np.log(top - heights[at]), np.log(top - self._predicted[at])
            powers = np.vander((expected - expected.mean()) / (expected.std() + 1e-9), 3)
            excess = (
                powers @ np.linalg.solve(powers.T @ powers + 1e-6 * np.eye(3), fall @ powers) - fall
            )
            lists.append((at[np.argsort(-excess)[:length]], 1.0 if group else 2.0))
            if not group and len(unexplained := self._unexplained(at, top - heights[at])):
                lists.append((unexplained[:length], 2.0))
            if len(far := at[self._distances[at] > 3 * d + 20]):
                lists.append((far[np.argsort(-heights[far])[:length]], 1.0))
        return lists

    def _unexplained(self, at: NDArray, fall: NDArray) -> NDArray:
        """These points, by how far each is above a quadratic fitted to those nearest its own hill.

        Far from a mode, that predicts much better than the covariance of its draws does.
        """
        excess = np.zeros(len(at))
        for hill in np.unique(self._nearest[at]):
            own = np.flatnonzero(self._nearest[at] == hill)
            excess[own] = _above_quadratic(self._points.x[:, at[own]], fall[own])
        return at[np.argsort(-excess)][: np.count_nonzero(excess > _OUTLYING)]


def bumps(near: Evaluated, hills: Sequence[Hill], count: int) -> NDArray:
    """The coordinates of points among the draws that stand out above their mode's smooth shape."""
    if not near.x.size:
        return near.x
    nearest = np.argmax([hill.top - hill.distances(near.x) / 2 for hill in hills], axis=0)
    fall, excess = near.height.max() + 10 + len(near.x) - near.height, np.zeros(len(nearest))
    for hill in np.unique(nearest):
        own = np.flatnonzero(nearest == hill)
        excess[own] = _above_quadratic(near.x[:, own], fall[own])
    return near.x[:, np.argsort(-excess)[: min(count, np.count_nonzero(excess > _OUTLYING))]]


def _above_quadratic(x: NDArray, fall: NDArray) -> NDArray:
    """How much less each point falls than a quadratic predicts, in units of the usual miss."""
    d, n = x.shape
    if (d + 1) * (d + 2) / 2 > min(_MOST_TERMS, n / 4):
        return np.zeros(n)
    a, b = np.triu_indices(d + 1)
    x, fall = np.vstack([standardised(x), np.ones(n)]), fall / np.median(fall)
    some = slice(None, None, 1 + n // _MOST_FITTED)
    terms = x[a, some] * x[b, some] / fall[some]
    weights = np.ones(terms.shape[1])
    for _ in range(3):  # outliers, which are what is sought, count for less and less
        gram = (terms * weights) @ terms.T
        gram += np.diag(1e-10 * gram.diagonal() + 1e-300)
        coefficients = np.linalg.solve(gram, terms @ weights)
        misses = np.abs(coefficients @ terms - 1)
        scatter = np.median(misses) + 1e-6
        weights = 1 / (1 + (misses / (3 * scatter)) ** 2)
    form = np.zeros((d + 1, d + 1))
    form[a, b] = coefficients
    return (np.einsum("an,an->n", x, form @ x) / fall - 1) / scatter
