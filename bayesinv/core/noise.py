"""Measurement noise.

A noise model describes *standardised* residuals, (observed - model) / sigma, of shape
``(observations, models)``. The error bars themselves belong to the observations.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core.distributions import LOG_SQRT_2PI
from bayesinv.core.errors import InputError


class Noise(Protocol):
    def log_density(self, residuals: NDArray) -> NDArray:
        """One normalised log density for each column."""

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        """``n`` columns of ``size`` residuals."""

    def covariance(self, size: int) -> NDArray:
        """The covariance of the Gaussian that stands in for this noise beside a surrogate."""


@dataclass(frozen=True)
class Gaussian:
    """Independent and normal."""

    def log_density(self, residuals: NDArray) -> NDArray:
        return -0.5 * np.einsum("ij,ij->j", residuals, residuals) - len(residuals) * LOG_SQRT_2PI

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        return rng.standard_normal((size, n))

    def covariance(self, size: int) -> NDArray:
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

    def covariance(self, size: int) -> NDArray:
        return np.eye(size) * (self.dof + 3) / (self.dof + 1)  # the inverse Fisher information


class SplitNormal:
    """Independent, with unequal error bars: sigma (1 - skew) below a value and sigma (1 + skew) above."""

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

    def covariance(self, size: int) -> NDArray:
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

    def covariance(self, size: int) -> NDArray:
        return self._matrix


class CorrelatedInTime:
    """White noise of the stated sigma plus a drift of unknown size and time scale.

    The covariance is I + a^2 exp(-|t_i - t_j| / tau). Both unknowns are summed out over
    log-spaced grids: ``a``, in sigmas, between the ``amplitudes``, and ``tau`` between the
    ``timescales``, in the unit of ``times``.
    """

    def __init__(
        self,
        times: ArrayLike,
        timescales: tuple[float, float],
        amplitudes: tuple[float, float] = (0.1, 30.0),
    ) -> None:
        times = np.asarray(times, dtype=float)
        if not (np.isfinite(times).all() and times.ndim == 1 and min(*timescales, *amplitudes) > 0):
            raise InputError("give finite times, and positive time scales and amplitudes")
        self._text = f"CorrelatedInTime({times.tolist()}, {timescales}, {amplitudes})"
        gaps = np.abs(times[:, None] - times)
        spectrum, self._bases = np.linalg.eigh(
            np.exp(-gaps / np.geomspace(*timescales, 12)[:, None, None])
        )
        # One variance for each time scale, amplitude and eigenvector.
        self._variances = 1 + np.geomspace(*amplitudes, 48)[:, None] ** 2 * spectrum[:, None, :]
        self._constant = -(0.5 * np.log(self._variances) + LOG_SQRT_2PI).sum(axis=2, keepdims=True)

    def __repr__(self) -> str:
        return self._text

    def log_density(self, residuals: NDArray) -> NDArray:
        power = (self._bases.mT @ residuals) ** 2
        terms = self._constant - 0.5 / self._variances @ power
        peak = terms.max(axis=(0, 1))
        return peak + np.log(np.exp(terms - peak).mean(axis=(0, 1)))

    def sample(self, rng: np.random.Generator, size: int, n: int) -> NDArray:
        scale, amplitude = (rng.integers(count, size=n) for count in self._variances.shape[:2])
        draws = np.sqrt(self._variances[scale, amplitude]).T * rng.standard_normal((size, n))
        for index, basis in enumerate(self._bases):
            draws[:, scale == index] = basis @ draws[:, scale == index]
        return draws

    def covariance(self, size: int) -> NDArray:
        return (self._bases * self._variances.mean(axis=1)[:, None] @ self._bases.mT).mean(axis=0)
