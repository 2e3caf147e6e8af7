"""Gaussian noise that is correlated between points: by a matrix, or in time."""

import copy
import hashlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core.distributions import LOG_SQRT_2PI, LogUniform
from bayesinv.core.errors import InputError, check_count
from bayesinv.core.noise import ErrorBars, Noise, Unknowns

MOST_MATRIX_ROWS = 10_000
_SAME_SIGMA = 0.02  # sigmas that were rounded still match their covariance


class CorrelatedGaussian(Noise):
    """Normal errors with a full matrix, whose rows are in the order of the data set's points.

    A matrix with ones on its diagonal is a correlation, and the points' sigmas scale it. Any other
    is a covariance, in the units that the data were given in. The sigmas must then be left out,
    be 1, or be the square roots of its diagonal.
    """

    def __init__(self, matrix: ArrayLike) -> None:
        if hasattr(matrix, "unit") or "pint" in type(matrix).__module__:
            raise InputError("give the noise matrix as plain numbers, in the unit of the data")
        try:
            given = np.atleast_2d(np.array(matrix, dtype=float))
            check_count("the noise matrix's size", len(given), 1, MOST_MATRIX_ROWS)
            with np.errstate(all="ignore"):
                self._sigmas = np.sqrt(np.diag(given))
                self._correlation = given / np.outer(self._sigmas, self._sigmas)
            self._factor = np.linalg.cholesky(self._correlation)
            valid = np.abs(self._correlation - self._correlation.T).max() < 1e-8
        except InputError:
            raise
        except (ValueError, TypeError):
            valid = False
        if not valid:
            raise InputError("the noise matrix must be square, symmetric and positive definite")
        self._text = str(given.tolist()) if len(given) <= 20 else _digest(given)

    def __repr__(self) -> str:
        return f"CorrelatedGaussian({self._text})"

    def matched(self, bars: ErrorBars, inputs: Mapping[str, Any]) -> tuple[Noise, ErrorBars]:
        super().matched(bars, inputs)
        kept, noise = _kept(len(self._sigmas), bars), copy.copy(self)
        own, typed = self._sigmas[kept], bars.sigmas / bars.scales
        if len(kept) < len(self._sigmas):
            noise._factor = np.linalg.cholesky(self._correlation[np.ix_(kept, kept)])
        if np.allclose(own, 1, rtol=1e-8) and not np.isnan(typed).all():
            return noise, bars
        unstated = np.isnan(typed).all() or np.allclose(typed, 1, rtol=1e-9)
        if not (unstated or np.allclose(typed, own, rtol=_SAME_SIGMA, atol=0)):
            i = int(np.nan_to_num(np.abs(typed / own - 1), nan=np.inf).argmax())
            raise InputError(
                f"the covariance gives point {i + 1} a sigma of {own[i]:.4g}, but the data give it "
                f"{typed[i]:.4g}; make them agree, or give a correlation matrix"
            )
        return noise, bars._replace(sigmas=own * bars.scales)

    def widened(self, bars: ErrorBars, model_errors: NDArray) -> tuple[Noise, ErrorBars]:
        noise, wider = copy.copy(self), bars.widened(model_errors)
        own = self._factor * (bars.sigmas / wider.sigmas)[:, None]
        noise._factor = np.linalg.cholesky(own @ own.T + np.diag(model_errors / wider.sigmas) ** 2)
        return noise, wider

    def scores(self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns) -> NDArray:
        from scipy.linalg import solve_triangular

        standardised = residuals / bars.sigmas[:, None]
        return solve_triangular(self._factor, standardised, lower=True, check_finite=False)

    def log_terms(self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns) -> NDArray:
        constant = np.log(bars.sigmas * np.diag(self._factor)) + LOG_SQRT_2PI
        return -0.5 * self.scores(bars, residuals, unknowns) ** 2 - constant[:, None]

    def sample(
        self, bars: ErrorBars, unknowns: Unknowns, n: int, rng: np.random.Generator
    ) -> NDArray:
        return bars.sigmas[:, None] * (self._factor @ rng.standard_normal((len(self._factor), n)))


class CorrelatedInTime(Noise):
    """White noise of the stated sigmas, plus a drift of unknown size and time scale.

    The covariance is sigma_i sigma_j (delta_ij + a^2 exp(-|t_i - t_j| / tau)). The data set gains
    two parameters with log-uniform priors: ``drift_amplitude``, a, between the ``amplitudes``, and
    ``drift_timescale``, tau, between the ``timescales``, in the unit of ``times``. Equal ends fix
    one. ``times`` may be the name of one of the model's inputs.

    Several ``series`` at the same times, given one after another, share both parameters. ``trend``
    is the degree of a polynomial in time, unknown in each series. The likelihood is then that of
    the data with the polynomial projected out (the restricted likelihood).
    """

    def __init__(
        self,
        times: ArrayLike | str,
        timescales: tuple[float, float],
        amplitudes: tuple[float, float] = (0.1, 30.0),
        series: int = 1,
        trend: int | None = None,
    ) -> None:
        check_count("series", series, 1, 10_000)
        check_count("the trend's degree", trend or 0, 0, 10)
        self._ranges = {"drift_amplitude": amplitudes, "drift_timescale": timescales}
        for name, ends in (("timescales", timescales), ("amplitudes", amplitudes)):
            if np.shape(ends) != (2,) or not 0 < ends[0] <= ends[1] < np.inf:
                raise InputError(f"{name}: give the least and the greatest, both positive")
        self._times = times if isinstance(times, str) else _as_times(times)
        self._series, self._terms = series, 0 if trend is None else trend + 1
        shown = times if isinstance(times, str) else f"times {_digest(self._times)}"
        self._text = f"CorrelatedInTime({shown}, {timescales}, {amplitudes}, {series}, {trend})"
        self._parts: list[_Series] = []

    def __repr__(self) -> str:
        return self._text

    @property
    def unknowns(self) -> Mapping[str, Any]:
        return {role: a if a == b else LogUniform(a, b) for role, (a, b) in self._ranges.items()}

    def matched(self, bars: ErrorBars, inputs: Mapping[str, Any]) -> tuple[Noise, ErrorBars]:
        super().matched(bars, inputs)
        if not isinstance(self._times, str):
            kept = _kept(self._series * len(self._times), bars)
            which, times = kept // len(self._times), self._times[kept % len(self._times)]
        elif self._times in inputs:
            times = _as_times(inputs[self._times])
            which = np.flatnonzero(bars.present) * self._series // len(bars.present)
        else:
            raise InputError(f"the model has no input named {self._times}; give the times instead")
        noise = copy.copy(self)
        members = (np.flatnonzero(which == series) for series in np.unique(which))
        noise._parts = [_Series(rows, times[rows], self._terms) for rows in members]
        return noise, bars

    def _filtered(
        self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns
    ) -> tuple[NDArray, NDArray]:
        """Independent standard scores, and the log of the density's factor for each."""
        scores, log_factors = np.empty((2, *residuals.T.shape))
        for part in self._parts:
            rows = part.rows
            scores[:, rows], log_factors[:, rows] = part.filter(
                residuals[rows].T, bars.sigmas[rows], unknowns
            )
        return scores.T, log_factors.T

    def scores(self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns) -> NDArray:
        return self._filtered(bars, residuals, unknowns)[0]

    def log_terms(self, bars: ErrorBars, residuals: NDArray, unknowns: Unknowns) -> NDArray:
        scores, log_factors = self._filtered(bars, residuals, unknowns)
        return log_factors - 0.5 * scores * scores

    def sample(
        self, bars: ErrorBars, unknowns: Unknowns, n: int, rng: np.random.Generator
    ) -> NDArray:
        noise = rng.standard_normal((len(bars.sigmas), n))
        for part in self._parts:
            memory = part.memory(unknowns, n)
            drift = np.sqrt(1 - memory**2) * rng.standard_normal(memory.shape)
            _compiled(_accumulate)(drift, memory)
            noise[part.rows] += unknowns["drift_amplitude"] * drift.T
        return bars.sigmas[:, None] * noise


class _Series:
    """Points that share one drift, in order of time. Its arrays are ``(models, points)``."""

    def __init__(self, rows: NDArray, times: NDArray, terms: int) -> None:
        order = np.argsort(times, kind="stable")
        times = times[order]
        if len(np.unique(times)) < terms or len(times) <= terms:
            raise InputError(f"a trend of degree {terms - 1} needs more times; lower its degree")
        # A slice spares a copy of every residual in the usual case, a series that is in order.
        in_order = np.array_equal(rows[order], np.arange(rows[0], rows[-1] + 1))
        self.rows = slice(rows[0], rows[-1] + 1) if in_order else rows[order]
        self._gaps = np.diff(times, prepend=-np.inf)
        powers = np.vander((times - times.mean()) / (np.ptp(times) or 1), terms)
        self._trends = np.linalg.qr(powers)[0].T if terms else powers.T

    def memory(self, unknowns: Unknowns, n: int) -> NDArray:
        """The correlation of the drift at each point with that at the point before."""
        exponents = np.broadcast_to(-1 / unknowns["drift_timescale"], n)[:, None] * self._gaps
        return np.exp(np.maximum(exponents, -100, out=exponents), out=exponents)

    def filter(
        self, residuals: NDArray, sigmas: NDArray, unknowns: Unknowns
    ) -> tuple[NDArray, NDArray]:
        n, points = residuals.shape
        series = np.empty((1 + len(self._trends), n, points))
        np.divide(residuals, sigmas, out=series[0])
        series[1:] = self._trends[:, None] / sigmas
        power = np.full(n, 1.0) * unknowns["drift_amplitude"] ** 2
        log_factors = np.log(_compiled(_kalman)(series, self.memory(unknowns, n), power))
        log_factors -= np.log(sigmas) + LOG_SQRT_2PI
        for k in range(1, len(series)):  # Gram-Schmidt takes each trend out of the other series
            trend = series[k]
            length = np.vecdot(trend, trend)[:, None]
            for other in (series[0], *series[k + 1 :]):
                other -= trend * (np.vecdot(trend, other)[:, None] / length)
            log_factors += (LOG_SQRT_2PI - 0.5 * np.log(length)) / points
        return series[0], log_factors


def _kalman(series: NDArray, memory: NDArray, power: NDArray) -> NDArray:
    """Whiten each of ``series`` in place with a Kalman filter, in time linear in their length.

    Gives one over the standard deviation of each point's prediction from the points before it.
    """
    count, n, points = series.shape
    sharpness, gains = np.empty((n, points)), np.empty(points)
    for j in range(n):
        variance = power[j]
        for i in range(points):
            expected = power[j] + memory[j, i] ** 2 * (variance - power[j])
            variance = gains[i] = expected / (1 + expected)
            sharpness[j, i] = 1 / np.sqrt(1 + expected)
        for k in range(count):
            drift = 0.0
            for i in range(points):
                predicted = memory[j, i] * drift
                surprise = series[k, j, i] - predicted
                drift = predicted + gains[i] * surprise
                series[k, j, i] = surprise * sharpness[j, i]
    return sharpness


def _accumulate(steps: NDArray, memory: NDArray) -> None:
    for j in range(len(steps)):
        for i in range(1, steps.shape[1]):
            steps[j, i] += memory[j, i] * steps[j, i - 1]


@cache
def _compiled(function: Callable[..., Any]) -> Any:
    import numba

    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def _kept(size: int, bars: ErrorBars) -> NDArray:
    """Which of a noise model's ``size`` rows have data. It may cover the gaps, or omit them."""
    if size == len(bars.present):
        return np.flatnonzero(bars.present)
    if size != len(bars.sigmas):
        raise InputError(
            f"the noise model is for {size} observations, but {len(bars.present)} are given"
        )
    return np.arange(size)


def _as_times(times: Any) -> NDArray:
    given = np.asarray(getattr(times, "magnitude", times))
    if given.dtype.kind not in "iuf" or given.ndim != 1 or not np.isfinite(given).all():
        raise InputError("give the times as finite numbers, in the unit of the time scales")
    return given.astype(float)


def _digest(array: Any) -> str:
    return f"{array.shape}, sha256 {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"
