"""A distribution fitted to particles, which SMC proposes its moves from."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Misfit
from bayesinv.methods.smc.branches import branches
from bayesinv.methods.smc.marginals import Marginals
from bayesinv.methods.smc.mixture import Mixture, log_sum, pick
from bayesinv.methods.smc.ridge import fit_ridge
from bayesinv.methods.smc.shear import Shear

_LEAST_SHARE = 0.02  # of the draws, for any branch


class Points(NamedTuple):
    """Coordinates, what a proposal straightens them to, and its log density there."""

    x: NDArray
    straight: NDArray
    """Its last row is the number of the branch that straightened each point."""
    log_density: NDArray

    def take(self, which: NDArray) -> "Points":
        return Points(*(part.take(which, axis=-1) for part in self))


class _Branch:
    """One mode: a mixture, in coordinates where its ridges are straight and its marginals normal.

    Given a ``misfit``, it may also follow a ridge by the forward model itself.
    """

    def __init__(
        self, x: NDArray, weights: NDArray, rng: np.random.Generator, misfit: Misfit | None
    ) -> None:
        weights = weights / weights.sum()
        self._centre = (x @ weights)[:, None]
        y = np.ascontiguousarray(x - self._centre)
        # Squares of the raw values could overflow or underflow, whatever the units.
        reach = np.abs(y).max(axis=1, keepdims=True) + 1e-200
        self._spread = reach * np.sqrt((y / reach) ** 2 @ weights + 1e-28)[:, None]
        self._spread += 1e-15 * np.abs(self._centre)  # for a coordinate in which all are equal
        self._log_volume = np.log(self._spread).sum()
        y /= self._spread
        self.ridge, self._shear = None, Shear(y, weights)
        if misfit and self._shear.rows:
            self.ridge, self._shear = fit_ridge(
                self._shear, y, weights, lambda y: misfit(self._restore(y))
            )
        if self.ridge:
            self.ridge.straighten(y)
        self._shear.straighten(y)
        self._marginals = Marginals(y, weights)
        self._marginals.straighten(y)
        self.mixture = Mixture(y, weights, rng)

    def straighten(self, x: NDArray) -> tuple[NDArray, NDArray]:
        """The straightened points, and the log density at ``x``."""
        y = np.ascontiguousarray(((x - self._centre) / self._spread).clip(-1e30, 1e30))
        log_jacobian = (self.ridge.straighten(y) if self.ridge else 0.0) - self._log_volume
        log_jacobian += self._shear.straighten(y) + self._marginals.straighten(y)
        return y, self.mixture.log_density(y) + log_jacobian

    def bend(self, straight: NDArray) -> tuple[NDArray, NDArray]:
        """The inverse of `straighten`, with the same log density."""
        y = straight.copy()
        log_density = self.mixture.log_density(y) + self._marginals.bend(y) - self._log_volume
        log_density += self._shear.bend(y)
        if self.ridge:
            log_density += self.ridge.bend(y)
        return self._restore(y), log_density

    def _restore(self, y: NDArray) -> NDArray:
        # A far tail is cut off, where a point would only be rejected.
        x = np.fmin(np.fmax(y, -1e6), 1e6)
        x *= self._spread
        x += self._centre
        return x


class _Cloud(NamedTuple):
    """The distinct particles, with each periodic row opened at its widest gap, in groups."""

    x: NDArray
    weights: NDArray
    columns: NDArray
    """Where each was among the particles as given."""
    groups: list[NDArray]
    circles: list[tuple[int, float, float, float]]
    """Each periodic row, its low end, its period and its gap."""

    @classmethod
    def of(
        cls,
        x: NDArray,
        weights: NDArray,
        heights: NDArray | None,
        periodic: Mapping[int, tuple[float, float]],
    ) -> "_Cloud":
        # Copies of one particle are merged, so that the weights tell how much is known.
        new = np.append(True, (x[:, 1:] != x[:, :-1]).any(axis=0))
        weights = np.bincount(np.cumsum(new) - 1, weights)
        kept = weights > 1e-4 * weights.max()
        columns, weights = np.flatnonzero(new)[kept], weights[kept]
        x = x.take(columns, axis=1)
        circles = [
            (row, low, high - low, _widest_gap(x[row], high - low))
            for row, (low, high) in periodic.items()
        ]
        x = _wrapped(x, [(row, gap, period) for row, _, period, gap in circles])
        groups = branches(x, None if heights is None else heights[columns])
        return cls(x, weights / weights.sum(), columns, groups, circles)


class Proposal:
    """A normalised density, fitted to weighted particles of shape ``(d, n)``.

    Each well separated group of them gets a branch of its own. ``heights`` are the target's log
    densities at the particles, if known. A row in ``periodic`` is opened at its widest gap.
    """

    def __init__(
        self,
        x: NDArray,
        weights: NDArray,
        rng: np.random.Generator,
        *,
        misfit: Misfit | None = None,
        heights: NDArray | None = None,
        periodic: Mapping[int, tuple[float, float]] | None = None,
    ) -> None:
        cloud = _Cloud.of(x, weights, heights, periodic or {})
        self._fit(cloud, cloud.groups, rng, misfit)

    @classmethod
    def crossed(
        cls,
        x: NDArray,
        weights: NDArray,
        rng: np.random.Generator,
        misfit: Misfit | None,
        heights: NDArray,
        periodic: Mapping[int, tuple[float, float]],
    ) -> list["Proposal"]:
        """A proposal for each half of the particles, fitted to the other half.

        A branch that the other half has hardly seen is fitted to both, or none could leave it.
        """
        cloud, proposals = _Cloud.of(x, weights, heights, periodic), []
        for other in (cloud.columns >= len(weights) // 2, cloud.columns < len(weights) // 2):
            groups = [
                group[other[group]]
                if other[group].sum() > max(len(group) / 4, 3 * len(x))
                else group
                for group in cloud.groups
            ]
            proposals.append(cls.__new__(cls))
            proposals[-1]._fit(cloud, groups, rng, misfit)
        return proposals

    def _fit(
        self,
        cloud: "_Cloud",
        groups: list[NDArray],
        rng: np.random.Generator,
        misfit: Misfit | None,
    ) -> None:
        self._circles = cloud.circles
        wrapped = (lambda x: misfit(self._closed(x))) if misfit and len(groups) <= 3 else None
        self._branches = [_Branch(cloud.x[:, at], cloud.weights[at], rng, wrapped) for at in groups]
        shares = np.array([cloud.weights[group].sum() for group in cloud.groups]) + _LEAST_SHARE
        self._shares = shares / shares.sum()
        self.follows_ridge = any(branch.ridge for branch in self._branches)

    def widened(self, factor: float) -> "Proposal":
        wide = copy.copy(self)
        wide._branches = [copy.copy(branch) for branch in self._branches]
        for branch in wide._branches:
            branch.mixture = branch.mixture.widened(factor)
        return wide

    def locate(self, x: NDArray, rng: np.random.Generator | None = None) -> Points:
        """To be nudged, a point needs ``rng`` to draw a branch that it may have come from."""
        opened = self._opened(x)
        straight, densities = zip(*(b.straighten(opened) for b in self._branches), strict=True)
        if len(straight) == 1:
            return Points(x, np.vstack([straight[0], np.zeros(x.shape[1])]), densities[0])
        terms = np.array(densities) + np.log(self._shares)[:, None]
        which = pick(terms, rng) if rng else terms.argmax(axis=0)
        chosen = np.array(straight)[which, :, np.arange(len(which))].T
        return Points(x, np.vstack([chosen, which]), log_sum(terms))

    def sample(self, rng: np.random.Generator, n: int) -> Points:
        """Independent draws."""
        which = rng.choice(len(self._shares), n, p=self._shares)
        return self._draw(which, lambda mixture, at: mixture.sample(rng, len(which[at])))

    def nudge(self, rng: np.random.Generator, straight: NDArray, step: NDArray) -> Points:
        """Points near these, in the same branches; see `Mixture.nudge`."""
        return self._draw(
            straight[-1], lambda mixture, at: mixture.nudge(rng, straight[:-1, at], step[at])
        )

    def _draw(self, which: NDArray, draw: Callable[[Mixture, NDArray | slice], NDArray]) -> Points:
        if len(self._branches) == 1:
            straight = draw(self._branches[0].mixture, slice(None))
            x, log_density = self._branches[0].bend(straight)
        else:
            members = [np.flatnonzero(which == k) for k in range(len(self._branches))]
            x, straight = np.empty((2, len(self._branches[0]._centre), len(which)))
            terms = np.empty((len(members), len(which)))
            for branch, at, term in zip(self._branches, members, terms, strict=True):
                if len(at):
                    straight[:, at] = draw(branch.mixture, at)
                    x[:, at], term[at] = branch.bend(straight[:, at])
            for k, branch in enumerate(self._branches):
                if len(others := np.flatnonzero(which != k)):
                    terms[k, others] = branch.straighten(x[:, others])[1]
            log_density = log_sum(terms + np.log(self._shares)[:, None])
        # A draw that went past the gap in a circle is given no chance of being accepted.
        for row, _, period, gap in self._circles:
            log_density[(x[row] < gap) | (x[row] >= gap + period)] = np.inf
        return Points(self._closed(x), np.vstack([straight, which]), log_density)

    def _opened(self, x: NDArray) -> NDArray:
        return _wrapped(x, [(row, gap, period) for row, _, period, gap in self._circles])

    def _closed(self, x: NDArray) -> NDArray:
        return _wrapped(x, [circle[:3] for circle in self._circles])


def joined(parts: Sequence[Points]) -> Points:
    return Points(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _wrapped(x: NDArray, circles: Sequence[tuple[int, float, float]]) -> NDArray:
    x = x.copy() if circles else x
    for row, start, period in circles:
        x[row] = start + (x[row] - start) % period
    return x


def _widest_gap(angles: NDArray, period: float) -> float:
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + period)
    return float(ordered[gaps.argmax()] + gaps.max() / 2)
