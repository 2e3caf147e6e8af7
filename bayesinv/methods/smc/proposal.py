"""A distribution fitted to particles, which SMC proposes its moves from."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Misfit
from bayesinv.methods.smc.edges import Edges
from bayesinv.methods.smc.mixture import Mixture
from bayesinv.methods.smc.ridge import fit_ridge
from bayesinv.methods.smc.shear import Shear


class Points(NamedTuple):
    """Coordinates, what a proposal straightens them to, and its log density there."""

    x: NDArray
    straight: NDArray
    log_density: NDArray

    def take(self, which: NDArray) -> "Points":
        return Points(*(part.take(which, axis=-1) for part in self))


class Proposal:
    """A mixture in coordinates where the particles' ridges are straight and their edges far.

    Given a ``misfit``, it may also follow a ridge by the forward model itself.
    """

    def __init__(
        self,
        x: NDArray,
        weights: NDArray,
        rng: np.random.Generator,
        iterations: int,
        misfit: Misfit | None = None,
    ) -> None:
        weights = weights / weights.sum()
        self._centre = (x @ weights)[:, None]
        y = np.ascontiguousarray(x - self._centre)
        # Squares of the raw values could overflow or underflow, whatever the units.
        reach = np.abs(y).max(axis=1, keepdims=True) + 1e-300
        self._spread = reach * np.sqrt((y / reach) ** 2 @ weights + 1e-28)[:, None]
        self._spread += 1e-16 * np.abs(self._centre)  # for a coordinate in which all are equal
        self._log_volume = np.log(self._spread).sum()
        y /= self._spread
        self.ridge, self._shear = None, Shear(y, weights)
        if misfit:
            self.ridge, self._shear = fit_ridge(
                self._shear, y, weights, lambda y: misfit(self._restore(y))
            )
        if self.ridge:
            self.ridge.straighten(y)
        self._edges = Edges(self._shear.straighten(y), weights)
        self._edges.stretch(y)
        self._mixture = Mixture(y, weights, rng, iterations)

    def locate(self, x: NDArray) -> Points:
        y = np.ascontiguousarray((x - self._centre) / self._spread)
        log_jacobian = (self.ridge.straighten(y) if self.ridge else 0.0) - self._log_volume
        log_jacobian += self._edges.stretch(self._shear.straighten(y))
        return Points(x, y, self._mixture.log_density(y) + log_jacobian)

    def sample(self, rng: np.random.Generator, n: int) -> Points:
        """Independent draws."""
        return self._bend(self._mixture.sample(rng, n))

    def nudge(self, rng: np.random.Generator, straight: NDArray, step: float) -> Points:
        """Points near these; see `Mixture.nudge`."""
        return self._bend(self._mixture.nudge(rng, straight, step))

    def _bend(self, straight: NDArray) -> Points:
        y = straight.copy()
        log_density = self._mixture.log_density(y) + self._edges.relax(y) - self._log_volume
        self._shear.bend(y)
        if self.ridge:
            log_density += self.ridge.bend(y)
        return Points(self._restore(y), straight, log_density)

    def _restore(self, y: NDArray) -> NDArray:
        # A far tail is cut off, where a point would only be rejected.
        x = np.fmin(np.fmax(y, -1e6), 1e6)
        x *= self._spread
        x += self._centre
        return x


class CrossedProposal:
    """Moves each half of a population with a `Proposal` fitted to the other half.

    A proposal that has seen the particles that it moves overrates the places where they are, and
    so drains the tails. That bias is the same in every run, where R-hat cannot see it.
    """

    def __init__(
        self,
        x: NDArray,
        weights: NDArray,
        rng: np.random.Generator,
        iterations: int,
        misfit: Misfit | None,
    ) -> None:
        halves = zip(np.hsplit(x, 2), np.split(weights, 2), strict=True)
        self._proposals = [Proposal(*half, rng, iterations, misfit) for half in halves][::-1]
        self.follows_ridge = any(proposal.ridge for proposal in self._proposals)

    def locate(self, x: NDArray, first: int) -> Points:
        """Of particles of which ``first`` are in the first half."""
        return _joined([proposal.locate(half) for proposal, half in self._paired(x, first)])

    def sample(self, rng: np.random.Generator, n: int) -> Points:
        return _joined([proposal.sample(rng, n // 2) for proposal in self._proposals])

    def nudge(self, rng: np.random.Generator, straight: NDArray, step: float) -> Points:
        halves = self._paired(straight, straight.shape[1] // 2)
        return _joined([proposal.nudge(rng, half, step) for proposal, half in halves])

    def _paired(self, x: NDArray, first: int) -> list[tuple[Proposal, NDArray]]:
        return [(self._proposals[0], x[:, :first]), (self._proposals[1], x[:, first:])]


@cache
def load_kernels() -> None:
    """Compile, or read from the cache, all that a proposal needs."""
    rng = np.random.default_rng(0)
    x = rng.random((2, 200))
    x[1] = x[0] + 0.01 * x[1]
    Proposal(x, np.ones(200), rng, 1).sample(rng, 1)


def _joined(parts: list[Points]) -> Points:
    return Points(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
