"""A distribution fitted to particles, which SMC proposes its moves from."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.edges import Edges
from bayesinv.methods.mixture import Mixture
from bayesinv.methods.shear import Shear


class Proposal:
    """A mixture in coordinates where the particles' ridges are straight and their edges far."""

    def __init__(
        self, x: NDArray, weights: NDArray, rng: np.random.Generator, iterations: int
    ) -> None:
        weights = weights / weights.sum()
        self._centre = (x @ weights)[:, None]
        x = x - self._centre
        # Squares of the raw values could overflow or underflow, whatever the units.
        reach = np.abs(x).max(axis=1, keepdims=True) + 1e-300
        self._spread = reach * np.sqrt((x / reach) ** 2 @ weights + 1e-28)[:, None]
        self._log_volume = np.log(self._spread).sum()
        x /= self._spread
        self._shear = Shear(x, weights)
        y = self._shear.straighten(np.ascontiguousarray(x))
        self._edges = Edges(y, weights)
        self._edges.stretch(y)
        self._mixture = Mixture(y, weights, rng, iterations)

    def log_density(self, x: NDArray) -> NDArray:
        y, log_jacobian = self._straighten(x)
        return self._mixture.log_density(y) + log_jacobian - self._log_volume

    def sample(self, rng: np.random.Generator, n: int) -> tuple[NDArray, NDArray]:
        """Independent draws and their log density."""
        return self._bend(self._mixture.sample(rng, n))

    def nudge(self, rng: np.random.Generator, x: NDArray, step: float) -> tuple[NDArray, NDArray]:
        """Points near ``x`` and their log density; see `Mixture.nudge`."""
        return self._bend(self._mixture.nudge(rng, self._straighten(x)[0], step))

    def _straighten(self, x: NDArray) -> tuple[NDArray, NDArray]:
        y = self._shear.straighten((x - self._centre) / self._spread)
        return y, self._edges.stretch(y)

    def _bend(self, y: NDArray) -> tuple[NDArray, NDArray]:
        log_density = self._mixture.log_density(y) + self._edges.relax(y) - self._log_volume
        # A polynomial of a far tail may overflow; such a point is merely rejected.
        x = np.fmin(np.fmax(self._shear.bend(y), -1e6), 1e6)
        return self._centre + self._spread * x, log_density


class CrossedProposal:
    """Moves each half of a population with a `Proposal` fitted to the other half.

    A proposal that has seen the particles that it moves overrates the places where they are, and
    so drains the tails. That bias is the same in every run, where R-hat cannot see it.
    """

    def __init__(
        self, x: NDArray, weights: NDArray, rng: np.random.Generator, iterations: int
    ) -> None:
        halves = zip(np.hsplit(x, 2), np.split(weights, 2), strict=True)
        self._proposals = [Proposal(*half, rng, iterations) for half in halves][::-1]

    def log_density(self, x: NDArray) -> NDArray:
        return np.concatenate([proposal.log_density(half) for proposal, half in self._paired(x)])

    def sample(self, rng: np.random.Generator, n: int) -> tuple[NDArray, NDArray]:
        return _joined([proposal.sample(rng, n // 2) for proposal in self._proposals])

    def nudge(self, rng: np.random.Generator, x: NDArray, step: float) -> tuple[NDArray, NDArray]:
        return _joined([proposal.nudge(rng, half, step) for proposal, half in self._paired(x)])

    def _paired(self, x: NDArray) -> list[tuple[Proposal, NDArray]]:
        half = x.shape[1] // 2
        return [(self._proposals[0], x[:, :half]), (self._proposals[1], x[:, half:])]


@cache
def load_kernels() -> None:
    """Compile, or read from the cache, all that a proposal needs."""
    rng = np.random.default_rng(0)
    x = rng.random((2, 200))
    x[1] = x[0] + 0.01 * x[1]
    Proposal(x, np.ones(200), rng, 1).nudge(rng, x, 0.5)


def _joined(parts: list[tuple[NDArray, NDArray]]) -> tuple[NDArray, NDArray]:
    points, densities = zip(*parts, strict=True)
    return np.concatenate(points, axis=1), np.concatenate(densities)
