"""Measurement noise.

A noise model describes *standardised* residuals, (observed - model) / sigma, of shape
``(observations, models)``. The error bars themselves belong to the observations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core.distributions import LOG_SQRT_2PI
from bayesinv.core.errors import InputError

MOST_TIMES = 3000


class Noise(Protocol):
    def log_density(self, residuals: NDArray) -> NDArray:
        """One normalised log density for each column."""

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        """``n`` columns of ``size`` residuals."""

    def covariance(self, size: int, residual: NDArray | None = None) -> NDArray:
        """Of the Gaussian that stands in for this noise. A ``residual`` settles any unknowns."""


@dataclass(frozen=True)
class Gaussian:
    """Independent and normal."""

    def log_density(self, residuals: NDArray) -> NDArray:
        return -0.5 * np.einsum("ij,ij->j", residuals, residuals) - len(residuals) * LOG_SQRT_2PI

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        return rng.standard_normal((size, n))

    def covariance(self, size: int, residual: NDArray | None = None) -> NDArray:
        return np.eye(size)


@dataclass(frozen=True)
class StudentT:
    """Independent, with heavy tails that tolerate outliers. Sigma is the scale of each."""

    dof: float

    def __post_init__(self) -> None:
        if not 0 < self.dof < math.inf:
            raise InputError(f"Student-t degrees of freedom must be positive, not {self.dof}")

    def log_density(self, residuals: NDArray) -> NDArray:
        nu = self.dof
        constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - 0.5 * math.log(nu * math.pi)
        return (constant - (nu + 1) / 2 * np.log1p(residuals**2 / nu)).sum(axis=0)

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        return rng.standard_t(self.dof, (size, n))

    def covariance(self, size: int, residual: NDArray | None = None) -> NDArray:
        return np.eye(size) * (self.dof + 3) / (self.dof + 1)  # the inverse Fisher information


class SplitNormal:
    """Independent, with error bars of sigma (1 - skew) below and sigma (1 + skew) above."""

    def __init__(self, skew: ArrayLike) -> None:
        self.skew = np.asarray(skew, dtype=float)

    def __repr__(self) -> str:
        return f"SplitNormal({self.skew.tolist()})"

    def log_density(self, residuals: NDArray) -> NDArray:
        skew = self.skew[:, None]  # a negative residual is a model above the value
        return Gaussian().log_density(residuals / (1 - np.sign(residuals) * skew))

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        skew = self.skew[:, None]
        above = rng.random((size, n)) < (1 + skew) / 2
        return np.abs(rng.standard_normal((size, n))) * np.where(above, -1 - skew, 1 - skew)

    def covariance(self, size: int, residual: NDArray | None = None) -> NDArray:
        return np.diag((1 + np.abs(self.skew)) ** 2)


class CorrelatedGaussian:
    """Normal with a full matrix, its rows in the order of the observations.

    The matrix is the correlation where the observations carry their sigmas, or the covariance
    where each sigma is given as 1.
    """

    def __init__(self, matrix: ArrayLike) -> None:
        self._matrix = np.atleast_2d(np.array(matrix, dtype=float))
        try:
            self._factor = np.linalg.cholesky(self._matrix)
            scale = np.sqrt(np.diag(self._matrix))
            valid = np.abs((self._matrix - self._matrix.T) / np.outer(scale, scale)).max() < 1e-8
        except np.linalg.LinAlgError:
            valid = False
        if not valid:
            raise InputError("the noise matrix must be square, symmetric and positive definite")
        self._whiten = np.linalg.inv(self._factor)
        self._log_scale = np.log(np.diag(self._factor)).sum()

    def __repr__(self) -> str:
        return f"CorrelatedGaussian({self._matrix.tolist()})"

    def log_density(self, residuals: NDArray) -> NDArray:
        return Gaussian().log_density(self._whiten @ residuals) - self._log_scale

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        return self._factor @ rng.standard_normal((size, n))

    def covariance(self, size: int, residual: NDArray | None = None) -> NDArray:
        return self._matrix


class CorrelatedInTime:
    """White noise of the stated sigma plus a drift of unknown size and time scale.

    The covariance is I + a^2 exp(-|t_i - t_j| / tau). Both unknowns are summed out over
    log-spaced grids: ``a``, in sigmas, between the ``amplitudes``, and ``tau`` between the
    ``timescales``, in the unit of ``times``. Several ``series`` at the same times, one after
    another, share them. A ``trend`` is the degree of a polynomial, unknown in each series, that is
    integrated out under a flat prior. ``known`` is a covariance over the times that is added to I.
    """

    def __init__(
        self,
        times: ArrayLike,
        timescales: tuple[float, float],
        amplitudes: tuple[float, float] = (0.1, 30.0),
        series: int = 1,
        trend: int | None = None,
        known: NDArray | float = 0.0,
    ) -> None:
        times, terms = np.asarray(times, dtype=float), 0 if trend is None else trend + 1
        valid = times.ndim == 1 and np.isfinite(times).all() and terms < len(times) <= MOST_TIMES
        if not (valid and min(*timescales, *amplitudes, series) > 0):
            raise InputError(
                f"give up to {MOST_TIMES:,} finite times, and positive time scales and amplitudes"
            )
        self._text = (
            f"CorrelatedInTime({len(times)} times, {timescales}, {amplitudes}, {series}, {trend})"
        )
        powers = np.vander((times - times.mean()) / (np.ptp(times) or 1), terms)
        self._trends, rest = np.hsplit(np.linalg.qr(powers, "complete")[0], [terms])
        kernels = np.exp(
            -np.abs(times[:, None] - times) / np.geomspace(*timescales, 8)[:, None, None]
        )
        factor = np.linalg.cholesky(rest.T @ (np.eye(len(times)) + known) @ rest)
        whitened = np.linalg.solve(factor, rest.T)
        spectrum, axes = np.linalg.eigh(whitened @ kernels @ whitened.T)
        # The bases take residuals to independent parts, and the modes take those back.
        self._series, self._bases, self._modes = series, axes.mT @ whitened, rest @ factor @ axes
        # One variance for each time scale, amplitude and eigenvector.
        self._variances = 1 + np.geomspace(*amplitudes, 64)[:, None] ** 2 * spectrum[:, None, :]
        log_scales = 0.5 * np.log(self._variances) + np.log(np.diag(factor))
        self._constant = -series * (log_scales + LOG_SQRT_2PI).sum(axis=2, keepdims=True)

    def __repr__(self) -> str:
        return self._text

    def _terms(self, residuals: NDArray) -> NDArray:
        """The log density for each time scale, amplitude and column."""
        power = sum((self._bases @ part) ** 2 for part in np.split(residuals, self._series))
        return self._constant - 0.5 / self._variances @ power

    def log_density(self, residuals: NDArray) -> NDArray:
        density = np.empty(residuals.shape[1])
        for start in range(0, len(density), 256):
            terms = self._terms(residuals[:, start : start + 256])
            peak = terms.max(axis=(0, 1))
            density[start : start + 256] = peak + np.log(
                np.exp(np.maximum(terms - peak, -50)).mean(axis=(0, 1))
            )
        return density

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        scale, amplitude = (rng.integers(count, size=n) for count in self._variances.shape[:2])
        spread = np.sqrt(self._variances[scale, amplitude]).T
        draws = np.empty((self._series, size // self._series, n))
        for index, modes in enumerate(self._modes):
            own = spread[:, scale == index]
            draws[..., scale == index] = modes @ (
                own * rng.standard_normal((self._series, *own.shape))
            )
        return draws.reshape(size, n)

    def covariance(self, size: int, residual: NDArray | None = None) -> NDArray:
        weights = np.ones(self._variances.shape[:2])
        if residual is not None:
            terms = self._terms(residual[:, None])[..., 0]
            weights = np.exp(terms - terms.max())
        variances = (weights[..., None] * self._variances).sum(axis=1) / weights.sum()
        one = (self._modes * variances[:, None] @ self._modes.mT).sum(axis=0)
        return np.kron(np.eye(self._series), one + 1e8 * self._trends @ self._trends.T)


@dataclass(frozen=True)
class Joint:
    """Independent groups of observations, one after another: each group's size and its noise."""

    parts: Sequence[tuple[int, Noise]]

    def _split(self, residuals: NDArray) -> list[NDArray]:
        return np.split(residuals, np.cumsum([size for size, _ in self.parts[:-1]], dtype=int))

    def log_density(self, residuals: NDArray) -> NDArray:
        pairs = zip(self.parts, self._split(residuals), strict=True)
        return np.sum([noise.log_density(part) for (_, noise), part in pairs], axis=0)

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        return np.vstack([noise.sample(rng, own, n) for own, noise in self.parts])

    def covariance(self, size: int, residual: NDArray | None = None) -> NDArray:
        from scipy.linalg import block_diag

        residuals = [None] * len(self.parts) if residual is None else self._split(residual)
        pairs = zip(self.parts, residuals, strict=True)
        return block_diag(*(noise.covariance(own, part) for (own, noise), part in pairs))
