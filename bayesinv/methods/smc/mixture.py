"""A mixture of Student-t components, and Markov moves that leave it unchanged."""

import copy
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_COMPONENTS = 16
_ITERATIONS = 8
_BROAD_WEIGHT = 0.03  # of one wide component that covers what the others miss


class _Components(NamedTuple):
    weights: NDArray
    means: NDArray
    factors: NDArray
    """Cholesky factors of the covariances."""
    inverses: NDArray

    @property
    def log_heights(self) -> NDArray:
        return np.log(self.inverses.diagonal(0, 1, 2)).sum(axis=1) + np.log(self.weights + 1e-300)

    def distances(self, x: NDArray) -> NDArray:
        """Squared Mahalanobis distances, of shape ``(components, n)``."""
        count, d = self.means.shape
        white = (self.inverses.reshape(-1, d) @ x).reshape(count, d, -1)
        white -= self.inverses @ self.means[:, :, None]
        return np.einsum("kan,kan->kn", white, white)


class Mixture:
    """Fitted by expectation-maximisation to particles of shape ``(d, n)``, whose weights sum to 1.

    Akaike's criterion chooses the number of components. Their heavy tails keep a thin arm of the
    posterior from being lost.
    """

    def __init__(
        self, x: NDArray, weights: NDArray, rng: np.random.Generator, most: int = _MOST_COMPONENTS
    ) -> None:
        d, effective = len(x), 1 / (weights @ weights)
        self._dof = 12.0 + 3 * d
        self._centre = (x @ weights)[:, None]
        x = x - self._centre
        # Everything is fitted in whitened coordinates, where the moments lose no digits.
        self._scale = _cholesky(_shrunk((x * weights) @ x.T, effective))
        self._whiten = np.linalg.inv(self._scale)
        x = self._whiten @ x

        identity, each = np.eye(d)[None], 1 + d * (d + 3) / 2
        best = _components(np.ones(1), np.zeros((1, d)), identity)
        score = -0.5 * np.einsum("an,an->n", x, x) @ weights
        most = int(min(effective // (20 + each), most))
        for count in sorted({min(most, 3), most} - {0, 1}):
            fitted, fit = _expectation_maximisation(x, weights, count, rng)
            fit -= 0.8 * (count - 1) * each / effective
            if fit < score - 0.02:
                break
            if fit > score:
                best, score = fitted, fit
        self._parts = best
        if len(best.weights) > 1:
            self._parts = _components(
                np.append((1 - _BROAD_WEIGHT) * best.weights, _BROAD_WEIGHT),
                np.vstack([best.means, np.zeros(d)]),
                np.concatenate([best.factors @ best.factors.mT, 1.5 * identity]),
            )
        self._offset = (
            math.lgamma((self._dof + d) / 2)
            - math.lgamma(self._dof / 2)
            - d / 2 * math.log(self._dof * math.pi)
            - np.log(self._scale.diagonal()).sum()
        )

    def widened(self, factor: float) -> "Mixture":
        wide, parts = copy.copy(self), self._parts
        wide._parts = parts._replace(
            factors=parts.factors * factor, inverses=parts.inverses / factor
        )
        return wide

    def _log_terms(self, distances: NDArray) -> NDArray:
        power = (self._dof + len(self._centre)) / 2
        return self._parts.log_heights[:, None] - power * np.log(1 + distances / self._dof)

    def log_density(self, y: NDArray) -> NDArray:
        distances = self._parts.distances(self._whiten @ (y - self._centre))
        terms = self._log_terms(distances)
        return (log_sum(terms) if len(terms) > 1 else terms[0]) + self._offset

    def sample(self, rng: np.random.Generator, n: int) -> NDArray:
        chosen = np.searchsorted(np.cumsum(self._parts.weights[:-1]), rng.random(n))
        size = np.sqrt(self._dof / rng.chisquare(self._dof, n))
        return self._centre + self._scale @ (
            self._parts.means.T[:, chosen] + size * self._noise(rng, chosen)
        )

    def nudge(self, rng: np.random.Generator, y: NDArray, step: NDArray) -> NDArray:
        """A Crank-Nicolson move within a component that each particle may have come from.

        It is reversible with respect to the mixture, as `sample` is, so both are accepted by the
        same ratio. A particle's ``step`` runs from 0, no move, to 1, a fresh draw.
        """
        x, (d, n) = self._whiten @ (y - self._centre), y.shape
        distances = self._parts.distances(x)
        chosen = pick(self._log_terms(distances), rng)
        spread = (self._dof + distances[chosen, np.arange(n)]) / rng.chisquare(self._dof + d, n)
        means = self._parts.means.T[:, chosen]
        x = means + np.sqrt(1 - step**2) * (x - means)
        x += step * np.sqrt(spread) * self._noise(rng, chosen)
        return self._centre + self._scale @ x

    def _noise(self, rng: np.random.Generator, chosen: NDArray) -> NDArray:
        """Normal draws, each with the covariance of its chosen component."""
        noise = rng.standard_normal((len(chosen), len(self._centre)))
        for k, factor in enumerate(self._parts.factors):
            which = np.flatnonzero(chosen == k)
            noise[which] = noise.take(which, axis=0) @ factor.T
        return noise.T


def log_sum(log_terms: NDArray) -> NDArray:
    """The log of the sum over the first axis. SciPy's takes several times as long."""
    top = np.maximum(log_terms.max(axis=0), -1e300)
    return top + np.log(np.exp(np.maximum(log_terms - top, -300)).sum(axis=0))


def pick(log_terms: NDArray, rng: np.random.Generator) -> NDArray:
    """A row for each column, with a probability in proportion to its term."""
    cumulative = np.exp(np.maximum(log_terms - log_terms.max(axis=0), -300))
    for k in range(1, len(cumulative)):
        cumulative[k] += cumulative[k - 1]
    return (cumulative[:-1] < rng.random(cumulative.shape[1]) * cumulative[-1]).sum(axis=0)


def _expectation_maximisation(
    x: NDArray, weights: NDArray, count: int, rng: np.random.Generator
) -> tuple[_Components, float]:
    """Gaussian components for whitened particles, and their mean log density there."""
    d, effective = len(x), 1 / (weights @ weights)
    # With every product of two coordinates at hand, each step is one matrix product.
    a, b = np.triu_indices(d + 1)
    padded = np.vstack([x, np.ones(x.shape[1])])
    products, moments = padded[a] * padded[b], np.empty((count, d + 1, d + 1))
    seeds = x[:, rng.choice(len(weights), count, p=weights)]
    nearest = (seeds.T @ x - 0.5 * (seeds**2).sum(axis=0)[:, None]).argmax(axis=0)
    shares = (nearest == np.arange(count)[:, None]) * weights
    for _ in range(max(_ITERATIONS, 60 // (d + 1))):
        moments[:, a, b] = moments[:, b, a] = shares @ products.T
        mass = moments[:, d, d] + 1e-100
        means = moments[:, d, :d] / mass[:, None]
        scatter = moments[:, :d, :d] - moments[:, :d, d:] * means[:, None]
        # A component with few particles leans on the pooled covariance, so that none collapses.
        few = np.exp(-(np.minimum(mass * effective / (5 * d + 10), 4) ** 2))
        lean = (1 + d) * few / effective
        scatter += lean[:, None, None] * (scatter.sum(axis=0) + 1e-9 * np.eye(d))
        parts = _components(mass / mass.sum(), means, scatter / (mass + lean)[:, None, None])
        affine = np.concatenate([parts.inverses, -parts.inverses @ means[:, :, None]], axis=2)
        coefficients = (affine.mT @ affine)[:, a, b] * np.where(a == b, -0.5, -1.0)
        log_terms = coefficients @ products + parts.log_heights[:, None]
        top = log_terms.max(axis=0)
        shares = np.exp(np.maximum(log_terms - top, -100))
        total = shares.sum(axis=0)
        shares *= weights / total
    return parts, float((top + np.log(total)) @ weights)


def _components(weights: NDArray, means: NDArray, covariances: NDArray) -> _Components:
    factors = _cholesky(covariances)
    return _Components(weights, means, factors, np.linalg.inv(factors))


def _shrunk(covariance: NDArray, effective: float) -> NDArray:
    """With the correlations shrunk as far as chance explains them (Ledoit & Wolf 2004)."""
    d, variances = len(covariance), covariance.diagonal() + 1e-12
    squares = (covariance**2 / np.outer(variances, variances)).sum() - d
    share = min(1.0, d * (d - 1) / effective / max(squares, 1e-9))
    # Squaring spares a strong correlation, unless there are too few particles to measure it.
    share = max(share**2, min(1.0, d / effective) ** 4)
    return (1 - share) * covariance + share * np.diag(variances)


def _cholesky(covariances: NDArray) -> NDArray:
    """With enough added to the diagonal that a collapsed cloud still has a factor."""
    identity = np.eye(covariances.shape[-1])
    return np.linalg.cholesky(covariances + identity * (1e-13 + 1e-11 * covariances))
