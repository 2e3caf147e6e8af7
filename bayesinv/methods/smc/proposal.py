"""A distribution fitted to particles, which SMC proposes its moves from."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.circular import wrap
from bayesinv.core.target import Misfit
from bayesinv.methods.smc.copula import Copula
from bayesinv.methods.smc.mixture import log_sum, pick
from bayesinv.methods.smc.ridge import fit_ridge
from bayesinv.methods.smc.shear import Shear


class Points(NamedTuple):
    """Coordinates, what a proposal straightens them to, and its log density there."""

    x: NDArray
    straight: NDArray
    """Its last row is the number of the branch that straightened each point."""
    log_density: NDArray

    def take(self, which: NDArray) -> "Points":
        return Points(*(part.take(which, axis=-1) for part in self))


class Branch:
    """One mode: a mixture, in coordinates where its ridges are straight and its marginals normal.

    Given a ``misfit``, it may also follow a ridge by the forward model itself.
    """

    def __init__(
        self, x: NDArray, weights: NDArray, rng: np.random.Generator, misfit: Misfit | None
    ) -> None:
        self.dimension, weights = len(x), weights / weights.sum()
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
        self.copula = Copula(y, weights, rng)

    def straighten(
        self, x: NDArray, rng: np.random.Generator | None = None
    ) -> tuple[NDArray, NDArray]:
        """The straightened points, and the log density at ``x``."""
        y = np.ascontiguousarray(((x - self._centre) / self._spread).clip(-1e30, 1e30))
        log_jacobian = (self.ridge.straighten(y) if self.ridge else 0.0) - self._log_volume
        log_jacobian += self._shear.straighten(y)
        straight, log_density = self.copula.straighten(y, rng)
        return straight, log_density + log_jacobian

    def bend(self, straight: NDArray) -> tuple[NDArray, NDArray]:
        """The inverse of `straighten`, with the same log density."""
        y, log_density = self.copula.bend(straight)
        log_density += self._shear.bend(y) - self._log_volume
        if self.ridge:
            log_density += self.ridge.bend(y)
        return self._restore(y), log_density

    def _restore(self, y: NDArray) -> NDArray:
        # A far tail is cut off, where a point would only be rejected.
        x = np.fmin(np.fmax(y, -1e6), 1e6)
        x *= self._spread
        x += self._centre
        return x


class Circles:
    """The rows that wrap around, each cut open at the widest gap between some particles."""

    def __init__(self, x: NDArray, periodic: Mapping[int, tuple[float, float]]) -> None:
        self._ends, self._cuts = dict(periodic), {}
        for row, (low, high) in periodic.items():
            ordered = np.sort(x[row])
            gaps = np.diff(ordered, append=ordered[0] + high - low)
            cut = ordered[gaps.argmax()] + gaps.max() / 2
            self._cuts[row] = (cut, cut + high - low)

    def opened(self, x: NDArray) -> NDArray:
        return wrap_rows(x, self._cuts)

    def closed(self, x: NDArray) -> NDArray:
        return wrap_rows(x, self._ends)

    def beyond(self, opened: NDArray) -> NDArray:
        """Which points have gone past a cut."""
        past = [
            (opened[row] < low) | (opened[row] >= high) for row, (low, high) in self._cuts.items()
        ]
        return np.any([np.zeros(opened.shape[1], dtype=bool), *past], axis=0)


class Proposal:
    """A normalised mixture of branches. `bayesinv.methods.smc.fitting.Cloud` makes one."""

    def __init__(self, branches: list[Branch], shares: NDArray, circles: Circles) -> None:
        self._branches, self._shares, self._circles = branches, shares, circles
        self.follows_ridge = any(branch.ridge for branch in branches)

    def widened(self, factor: float) -> "Proposal":
        wide = copy.copy(self)
        wide._branches = [copy.copy(branch) for branch in self._branches]
        for branch in wide._branches:
            branch.copula = branch.copula.widened(factor)
        return wide

    def locate(self, x: NDArray, rng: np.random.Generator | None = None) -> Points:
        """To be nudged, a point needs ``rng`` to draw a branch that it may have come from."""
        opened = self._circles.opened(x)
        straight, densities = zip(*(b.straighten(opened, rng) for b in self._branches), strict=True)
        if len(straight) == 1:
            return Points(x, np.vstack([straight[0], np.zeros(x.shape[1])]), densities[0])
        terms = np.array(densities) + np.log(self._shares)[:, None]
        which = pick(terms, rng) if rng else terms.argmax(axis=0)
        chosen = np.array(straight)[which, :, np.arange(len(which))].T
        return Points(x, np.vstack([chosen, which]), log_sum(terms))

    def sample(self, rng: np.random.Generator, n: int) -> Points:
        """Independent draws."""
        which = rng.choice(len(self._shares), n, p=self._shares)
        return self._draw(which, lambda copula, at: copula.sample(rng, len(which[at])))

    def nudge(self, rng: np.random.Generator, straight: NDArray, step: NDArray) -> Points:
        """Points near these, in the same branches; see `Mixture.nudge`."""
        return self._draw(
            straight[-1], lambda copula, at: copula.nudge(rng, straight[:-1, at], step[at])
        )

    def _draw(self, which: NDArray, draw: Callable[[Copula, NDArray | slice], NDArray]) -> Points:
        if len(self._branches) == 1:
            straight = draw(self._branches[0].copula, slice(None))
            x, log_density = self._branches[0].bend(straight)
        else:
            members = [np.flatnonzero(which == k) for k in range(len(self._branches))]
            x, straight = (
                np.empty((self._branches[0].dimension + more, len(which))) for more in (0, 1)
            )
            terms = np.empty((len(members), len(which)))
            for branch, at, term in zip(self._branches, members, terms, strict=True):
                if len(at):
                    straight[:, at] = draw(branch.copula, at)
                    x[:, at], term[at] = branch.bend(straight[:, at])
            for k, branch in enumerate(self._branches):
                if len(others := np.flatnonzero(which != k)):
                    terms[k, others] = branch.straighten(x[:, others])[1]
            log_density = log_sum(terms + np.log(self._shares)[:, None])
        # A draw that went past the gap in a circle is given no chance of being accepted.
        log_density[self._circles.beyond(x)] = np.inf
        return Points(self._circles.closed(x), np.vstack([straight, which]), log_density)


def joined(parts: Sequence[Points]) -> Points:
    return Points(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def wrap_rows(x: NDArray, ends: Mapping[int, tuple[float, float]]) -> NDArray:
    """With each of these rows brought between its two ends."""
    x = x.copy() if ends else x
    for row in ends:
        x[row] = wrap(x[row], ends[row])
    return x
