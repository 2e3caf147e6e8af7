"""What the model misses along a flyby, treated as noise that is correlated in time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.distributions import LOG_SQRT_2PI
from bayesinv.core.noise import ErrorBars, Noise, Unknowns

COMPONENTS = 3
_BACKGROUND_TERMS = 3


class FlybyNoise(Noise):
    """White noise, the surrogate's error, and a drift, around an unknown quadratic in time.

    In units of the white noise, each component's covariance is I + known + a^2 exp(-|dt| / tau).
    The drift's size a and time scale tau are summed out over log-spaced grids between the
    ``amplitudes`` and the ``timescales``. The quadratic is projected out, so the likelihood is the
    density of the three fewer numbers that are left.
    """

    separable = False

    def __init__(
        self,
        times: NDArray,
        timescales: tuple[float, float],
        amplitudes: tuple[float, float],
        known: NDArray,
    ) -> None:
        self._text = f"FlybyNoise({len(times)} times, {timescales}, {amplitudes})"
        powers = np.vander((times - times.mean()) / np.ptp(times), _BACKGROUND_TERMS)
        rest = np.linalg.qr(powers, "complete")[0][:, _BACKGROUND_TERMS:]
        kernels = np.exp(
            -np.abs(times[:, None] - times) / np.geomspace(*timescales, 8)[:, None, None]
        )
        factor = np.linalg.cholesky(rest.T @ (np.eye(len(times)) + known) @ rest)
        whitened = np.linalg.solve(factor, rest.T)
        spectrum, axes = np.linalg.eigh(whitened @ kernels @ whitened.T)
        # The bases take residuals to independent parts, and the modes take those back.
        self._bases, self._modes, self._rest = axes.mT @ whitened, rest @ factor @ axes, rest
        # One variance for each time scale, amplitude and eigenvector.
        self._variances = 1 + np.geomspace(*amplitudes, 64)[:, None] ** 2 * spectrum[:, None, :]
        log_scales = 0.5 * np.log(self._variances) + np.log(np.diag(factor))
        self._constant = -COMPONENTS * (log_scales + LOG_SQRT_2PI).sum(axis=2, keepdims=True)
        self._whitening: tuple[Any, NDArray] | None = None

    def __repr__(self) -> str:
        return self._text

    def matched(self, bars: ErrorBars, inputs: Mapping[str, Any]) -> tuple[Noise, ErrorBars]:
        return self, bars

    def _terms(self, bars: ErrorBars, residuals: NDArray) -> NDArray:
        """The log density of the standardised residuals, by time scale, amplitude and model."""
        parts = np.split(residuals / bars.sigmas[:, None], COMPONENTS)
        return self._constant - 0.5 / self._variances @ sum((self._bases @ x) ** 2 for x in parts)

    def log_terms(self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns) -> NDArray:
        density = np.empty(residuals.shape[1])
        for start in range(0, len(density), 256):
            terms = self._terms(bars, residuals[:, start : start + 256])
            peak = terms.max(axis=(0, 1))
            density[start : start + 256] = peak + np.log(
                np.exp(np.maximum(terms - peak, -50)).mean(axis=(0, 1))
            )
        return density[None] - COMPONENTS * self._rest.shape[1] * np.log(bars.sigmas).mean()

    def scores(self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns) -> NDArray:
        """Under the drift that suits the best of these models."""
        if not residuals.shape[1]:
            return residuals
        best = np.nan_to_num(self.log_density(bars, residuals, unknowns), nan=-np.inf).argmax()
        return self.whiten(bars, residuals, unknowns, np.nan_to_num(residuals[:, best]))

    def whiten(
        self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns, typical: NDArray | None
    ) -> NDArray:
        key = None if typical is None else typical.tobytes()
        if not (found := self._whitening) or found[0] != key:
            weights = np.ones(self._variances.shape[:2])
            if typical is not None:
                terms = self._terms(bars, typical[:, None])[..., 0]
                weights = np.exp(terms - terms.max())
            variances = (weights[..., None] * self._variances).sum(axis=1) / weights.sum()
            covariance = (self._modes * variances[:, None] @ self._modes.mT).sum(axis=0)
            factor = np.linalg.cholesky(self._rest.T @ covariance @ self._rest)
            found = self._whitening = key, self._rest @ np.linalg.solve(factor, self._rest.T)
        parts = np.split(residuals / bars.sigmas[:, None], COMPONENTS)
        return np.vstack([found[1] @ part for part in parts])

    def sample(
        self, bars: ErrorBars, unknowns: Unknowns, n: int, rng: np.random.Generator
    ) -> NDArray:
        scale, amplitude = (rng.integers(count, size=n) for count in self._variances.shape[:2])
        spread = np.sqrt(self._variances[scale, amplitude]).T
        draws = np.empty((COMPONENTS, len(self._rest), n))
        for index, modes in enumerate(self._modes):
            own = spread[:, scale == index]
            draws[..., scale == index] = modes @ (
                own * rng.standard_normal((COMPONENTS, *own.shape))
            )
        return bars.sigmas[:, None] * draws.reshape(-1, n)
