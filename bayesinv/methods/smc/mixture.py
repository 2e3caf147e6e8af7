"""A mixture of Student-t components, and Markov moves that leave it unchanged."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

_MOST_COMPONENTS = 16
_BROAD_WEIGHT = 0.03  # of one wide component that covers what the others miss
_BLOCK = 256


class Mixture:
    """Fitted by expectation-maximisation to weighted particles of shape ``(d, n)``.

    The degrees of freedom make (nu + d) / 2 a power of two, so that the density needs only
    repeated squaring. They are at least 10; heavy tails keep a thin arm from being lost.
    """

    def __init__(
        self, x: NDArray, weights: NDArray, rng: np.random.Generator, iterations: int
    ) -> None:
        d, effective = len(x), 1 / (weights @ weights)
        self._squarings = math.ceil(math.log2((d + 10) / 2))
        self._dof = 2.0 ** (self._squarings + 1) - d
        count = int(np.clip(effective // (20 + d * (d + 3) / 2), 1, _MOST_COMPONENTS))

        # Everything is fitted in whitened coordinates, where the moments lose no digits.
        self._centre = (x @ weights)[:, None]
        x = x - self._centre
        self._scale = _cholesky((x * weights) @ x.T)
        self._whiten = np.linalg.inv(self._scale)
        x = self._whiten @ x

        seeds = x[:, rng.choice(len(weights), count, p=weights)]
        nearest = (seeds.T @ x - 0.5 * (seeds**2).sum(axis=0)[:, None]).argmax(axis=0)
        shares = (nearest == np.arange(count)[:, None]) * weights
        for _ in range(iterations if count > 1 else 0):
            self._maximise(x, shares, effective)
            shares = self._terms(_distances(x, self._means, self._inverses))
            shares[-1] = 0.0
            shares = shares[:-1] * (weights / (shares.sum(axis=0) + 1e-300))
        self._maximise(x, shares, effective)

    def _maximise(self, x: NDArray, shares: NDArray, effective: float) -> None:
        d = len(x)
        mass, means, scatter = _moments(x, shares)
        # Each covariance leans on the pooled one by a particle's worth, so none collapses.
        prior = (scatter.sum(axis=0) + 1e-10 * np.eye(d)) / effective
        covariances = (scatter + prior) / (mass + 1 / effective)[:, None, None]
        self._weights = np.append((1 - _BROAD_WEIGHT) * mass / mass.sum(), _BROAD_WEIGHT)
        self._means = np.vstack([means, np.zeros(d)])
        self._factors = _cholesky(np.concatenate([covariances, 1.5 * np.eye(d)[None]]))
        self._inverses = np.linalg.inv(self._factors)
        log_heights = np.log(self._inverses.diagonal(0, 1, 2)).sum(axis=1)
        log_heights += np.log(self._weights + 1e-300)
        self._heights = np.exp(log_heights - log_heights.max())
        self._offset = (
            log_heights.max()
            + math.lgamma((self._dof + d) / 2)
            - math.lgamma(self._dof / 2)
            - d / 2 * math.log(self._dof * math.pi)
            - np.log(self._scale.diagonal()).sum()
        )

    def _terms(self, distances: NDArray) -> NDArray:
        return _student(distances, self._heights, self._dof, self._squarings)

    def log_density(self, y: NDArray) -> NDArray:
        distances = _distances(self._whiten @ (y - self._centre), self._means, self._inverses)
        return np.log(self._terms(distances).sum(axis=0) + 1e-300) + self._offset

    def sample(self, rng: np.random.Generator, n: int) -> NDArray:
        chosen = np.repeat(np.arange(len(self._weights)), rng.multinomial(n, self._weights))
        rng.shuffle(chosen)
        size = np.sqrt(self._dof / rng.chisquare(self._dof, n))
        return self._step(rng, np.zeros((len(self._centre), n)), chosen, 0.0, size)

    def nudge(self, rng: np.random.Generator, y: NDArray, step: float) -> NDArray:
        """A Crank-Nicolson move within a component that each particle may have come from.

        It is reversible with respect to the mixture, as `sample` is, so both are accepted by the
        same ratio. ``step`` runs from 0, no move, to 1, a fresh draw from the component.
        """
        x, (d, n) = self._whiten @ (y - self._centre), y.shape
        distances = _distances(x, self._means, self._inverses)
        cumulative = self._terms(distances) + 1e-300
        for k in range(1, len(cumulative)):
            cumulative[k] += cumulative[k - 1]
        chosen = (cumulative[:-1] < rng.random(n) * cumulative[-1]).sum(axis=0)
        spread = (self._dof + distances[chosen, np.arange(n)]) / rng.chisquare(self._dof + d, n)
        return self._step(rng, x, chosen, math.sqrt(1 - step**2), step * np.sqrt(spread))

    def _step(
        self, rng: np.random.Generator, x: NDArray, chosen: NDArray, memory: float, size: NDArray
    ) -> NDArray:
        noise = _normal(rng, x.size)
        _move(x, self._means, self._factors, chosen, memory, size, noise)
        return self._centre + self._scale @ x


def _cholesky(covariances: NDArray) -> NDArray:
    """With enough added to the diagonal that a collapsed cloud still has a factor."""
    identity = np.eye(covariances.shape[-1])
    return np.linalg.cholesky(covariances + identity * (1e-14 + 1e-12 * covariances))


def _normal(rng: np.random.Generator, n: int) -> NDArray:
    """At least ``n`` normal numbers by Box-Muller, which in SIMD is faster than numpy's own."""
    uniform = rng.random((2, (n + 1) // 2), dtype=np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - uniform[0])), 2 * np.pi * uniform[1]
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])


# Reassociation is kept to plain sums. Elsewhere it lets a loop's vector and scalar forms, between
# which memory addresses decide, round differently, and a seed would then not repeat.
_compiled = numba.njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
_summing = numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")


@_compiled
def _distances(x: NDArray, means: NDArray, inverses: NDArray) -> NDArray:
    """Squared Mahalanobis distances, ``(components, n)``, from lower-triangular inverses."""
    d, n = x.shape
    distances, row = np.zeros((len(means), n)), np.empty(_BLOCK)
    # Rows are taken four at a time, and these copies are padded with zeros to allow it.
    block, factors = np.zeros((d + 3) * _BLOCK), np.zeros(d + 3)
    for start in range(0, n, _BLOCK):
        size = min(_BLOCK, n - start)
        for a in range(d):
            source, copy = x[a, start:], block[a * _BLOCK :]
            for i in range(size):
                copy[i] = source[i]
        for k in range(len(means)):
            out = distances[k, start:]
            for a in range(d):
                offset = 0.0
                for b in range(d):
                    factors[b] = inverses[k, a, b]
                    offset -= factors[b] * means[k, b]
                for i in range(_BLOCK):
                    row[i] = offset
                for b in range(0, a + 1, 4):
                    f0, f1, f2, f3 = factors[b], factors[b + 1], factors[b + 2], factors[b + 3]
                    four = block[b * _BLOCK :]
                    for i in range(_BLOCK):
                        row[i] += (
                            f0 * four[i]
                            + f1 * four[i + _BLOCK]
                            + f2 * four[i + 2 * _BLOCK]
                            + f3 * four[i + 3 * _BLOCK]
                        )
                for i in range(size):
                    out[i] += row[i] * row[i]
    return distances


@_compiled
def _student(distances: NDArray, heights: NDArray, dof: float, squarings: int) -> NDArray:
    terms = np.empty_like(distances)
    for k in range(len(heights)):
        out, source = terms[k], distances[k]
        for i in range(len(out)):
            out[i] = dof / (dof + source[i])
        for _ in range(squarings):
            for i in range(len(out)):
                out[i] *= out[i]
        for i in range(len(out)):
            out[i] *= heights[k]
    return terms


@_summing
def _moments(x: NDArray, shares: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each component's mass, mean, and scatter matrix about that mean."""
    (d, n), count = x.shape, len(shares)
    mass, means, scatter = np.zeros(count), np.zeros((count, d)), np.zeros((count, d, d))
    weighted = np.empty(n)
    for k in range(count):
        share, total = shares[k], 1e-300
        for i in range(n):
            total += share[i]
        mass[k] = total
        for a in range(d):
            source, total = x[a], 0.0
            for i in range(n):
                total += share[i] * source[i]
            means[k, a] = mean = total / mass[k]
            for i in range(n):
                weighted[i] = share[i] * (source[i] - mean)
            for b in range(a + 1):
                other, mean, total = x[b], means[k, b], 0.0
                for i in range(n):
                    total += weighted[i] * (other[i] - mean)
                scatter[k, a, b] = scatter[k, b, a] = total
    return mass, means, scatter


@_compiled
def _move(
    x: NDArray,
    means: NDArray,
    factors: NDArray,
    chosen: NDArray,
    memory: float,
    size: NDArray,
    noise: NDArray,
) -> None:
    d, n = x.shape
    for i in range(n):
        k = chosen[i]
        for a in range(d):
            total = 0.0
            for b in range(a + 1):
                total += factors[k, a, b] * noise[i * d + b]
            x[a, i] = means[k, a] + memory * (x[a, i] - means[k, a]) + size[i] * total
