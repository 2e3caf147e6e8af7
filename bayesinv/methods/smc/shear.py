"""A triangular map that straightens a cloud of particles' curved ridges, and opens its funnels.

Where the other coordinates predict one coordinate's mean or its spread, the mean is subtracted and
the spread divided out. That coordinate is then set aside and the search repeats, so the map is
undone by taking the steps in the opposite order.
"""

import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.smc import regression
from bayesinv.methods.smc.regression import Regression

_WORTH = 0.4  # the gain in log density for which a coordinate's mean is subtracted
_WORTH_SCALING = 0.04  # and that for which its spread is divided out
_THIN = 2.0  # the gain beyond which cubic terms are tried
_LEAST_PARTICLES = 40
_SOFTNESS = 1e-3  # the finest detail resolved at the tip of a funnel, as a share of the range


class _Step(NamedTuple):
    row: int
    terms: NDArray
    coefficients: NDArray
    """Of the mean's terms."""
    features: NDArray
    slopes: NDArray
    """Of the log spread, on these rows of `Shear._spread_features`."""
    level: float


class Shear:
    """Fitted to weighted particles of shape ``(d, n)``, each coordinate of unit variance."""

    def __init__(self, x: NDArray, weights: NDArray) -> None:
        self._steps: list[_Step] = []
        self._low, self._high = x.min(axis=1), x.max(axis=1)
        d, effective = len(x), 1 / (weights @ weights)
        if d < 2 or effective < _LEAST_PARTICLES:
            return
        fit = Regression(x, weights, regression.quadratic_terms(d), effective)
        features = self._spread_features(x, np.arange(3 * d))
        self._means = features @ weights
        features -= self._means[:, None]
        self._units = np.sqrt(features**2 @ weights) + 1e-15
        features /= self._units[:, None]
        order, gains = _ordered(fit, x, features, weights)
        if (
            order
            and gains[0] > _THIN
            and (terms := regression.cubic_terms(d, order[0])) is not None
        ):
            fit = Regression(x, weights, terms, effective)
        free = np.ones(d, dtype=bool)
        for row in order:
            free[row] = False
            self._steps.append(self._step(fit, x, row, free, features, weights))

    def _step(
        self,
        fit: Regression,
        x: NDArray,
        row: int,
        free: NDArray,
        features: NDArray,
        weights: NDArray,
    ) -> _Step:
        """The mean and the spread of one coordinate, given the ``free`` ones."""
        chosen, _ = fit.select(row, free)
        coefficients, usable = fit.solve(row, chosen), np.tile(free, 3)
        sizes = _log_sizes(x[row] - coefficients @ fit.values[chosen])
        used, slopes = _spread_fit(sizes, features, usable, weights)
        # A funnel's axis is known best from its neck, so the mean is refitted under each spread.
        before = 0.0
        for _ in range(4):
            log_spread = slopes @ features[used]
            if (log_spread - before) ** 2 @ weights < 0.1:
                break
            before, precisions = log_spread, weights * np.exp(-2 * log_spread.clip(-12, 12))
            terms = fit.terms[np.union1d(chosen, np.arange(len(x) + 1))]
            fit = Regression(x, precisions / precisions.sum(), terms, 1 / (weights @ weights))
            chosen, _ = fit.select(row, free)
            coefficients = fit.solve(row, chosen)
            sizes = _log_sizes(x[row] - coefficients @ fit.values[chosen])
            used, slopes = _spread_fit(sizes, features, usable, weights)
        slopes = slopes / self._units[used]
        level = float(slopes @ self._means[used])
        return _Step(row, fit.terms[chosen], coefficients, used, slopes, level)

    def _spread_features(self, x: NDArray, which: NDArray) -> NDArray:
        """Of these: each coordinate, its log distance from its least value, and from its most."""
        kind, rows = np.divmod(which[:, None], len(self._low))
        low, high = self._low[rows], self._high[rows]
        share = (x[rows[:, 0]] - low) / (high - low + 1e-300)
        distance = np.where(kind == 1, share, 1 - share).clip(0, 2)
        return np.where(kind == 0, share.clip(-1, 2), np.log(distance + _SOFTNESS))

    @property
    def rows(self) -> list[int]:
        """The sheared coordinates, thinnest first."""
        return [step.row for step in self._steps]

    def split(self, count: int) -> "tuple[Shear, Shear]":
        """The means alone of the first ``count`` of the `rows`, and the whole map of the rest."""
        first, rest = copy.copy(self), copy.copy(self)
        first._steps = [step._replace(slopes=np.empty(0)) for step in self._steps[:count]]
        rest._steps = self._steps[count:]
        return first, rest

    def straighten(self, x: NDArray) -> NDArray:
        """Map ``x`` in place, and give the log Jacobian."""
        inputs, log_jacobian = regression.inputs(x), np.zeros(x.shape[1])
        for step in self._steps:
            x[step.row] -= regression.predict(inputs, step.terms, step.coefficients)
            if len(step.slopes):
                log_spread = self._log_spread(inputs, step)
                x[step.row] *= np.exp(-log_spread)
                log_jacobian -= log_spread
        return log_jacobian

    def bend(self, y: NDArray) -> NDArray:
        """Undo `straighten` in place, and give the same log Jacobian."""
        inputs, log_jacobian = regression.inputs(y), np.zeros(y.shape[1])
        for step in reversed(self._steps):
            if len(step.slopes):
                log_spread = self._log_spread(inputs, step)
                y[step.row] *= np.exp(log_spread)
                log_jacobian -= log_spread
            y[step.row] += regression.predict(inputs, step.terms, step.coefficients)
            inputs[step.row] = y[step.row].clip(-regression.FAR, regression.FAR)
        return log_jacobian

    def _log_spread(self, x: NDArray, step: _Step) -> NDArray:
        return (step.slopes @ self._spread_features(x, step.features) - step.level).clip(-20, 20)


def _ordered(
    fit: Regression, x: NDArray, features: NDArray, weights: NDArray
) -> tuple[list[int], list[float]]:
    """The coordinates worth shearing, best first, and the log density that each gains."""
    d = len(x)
    free, gains, needs = np.ones(d, dtype=bool), np.zeros(d), np.zeros((d, d + 1), dtype=bool)

    def screen(row: int) -> NDArray:
        chosen, left = fit.select(row, free & (np.arange(d) != row), 24 if d <= 16 else 8)
        gains[row], needs[row] = -0.5 * np.log(left), False
        needs[row, fit.terms[chosen, :3]] = True
        return chosen

    residuals = x.copy()
    for row in range(d):
        chosen = screen(row)
        residuals[row] -= fit.solve(row, chosen) @ fit.values[chosen]
    # The variance of a log spread is about what dividing by that spread gains.
    sizes = _log_sizes(np.array([residuals, x - np.median(x, axis=1, keepdims=True)]))
    scaling = ((sizes * weights) @ features.T) ** 2
    scaling = scaling.reshape(2, d, 3, d).max(axis=2) * (1 - np.eye(d))
    scaling = np.maximum(scaling[0], scaling[1] - gains[:, None] - _WORTH)
    scaling[scaling < max(_WORTH_SCALING, 25 * (weights @ weights))] = 0.0
    order, gained = [], []
    for _ in range(d - 1):
        possible = scaling * free * free[:, None]
        opened = possible.max(axis=1)
        # A coordinate that is set aside can no longer open the others' funnels.
        closed = np.bincount(possible.argmax(axis=1), opened, d)
        worth = free & ((gains > _WORTH) | (opened > 0))
        if not worth.any():
            break
        row = int(np.where(worth, gains + opened - closed, -np.inf).argmax())
        order.append(row)
        gained.append(float(gains[row]))
        free[row] = False
        for other in np.flatnonzero(free & needs[:, row]):
            screen(int(other))
    return order, gained


def _log_sizes(residuals: NDArray) -> NDArray:
    return np.log(np.abs(residuals) + 1e-12)


def _spread_fit(
    sizes: NDArray, features: NDArray, usable: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """The few standardised ``features`` that predict the residuals' log sizes, and their slopes."""
    used: list[int] = []
    slopes, left = np.empty(0), sizes - sizes @ weights
    # A straight line is preferred, since it carries on beyond the particles.
    preference = usable * np.repeat([1.0, 0.8, 0.8], len(usable) // 3)
    for _ in range(3):
        explained = preference * (features @ (weights * left)) ** 2
        if explained.max() < max(16 * (weights @ weights) * (left**2 @ weights), 0.01):
            break
        used.append(int(explained.argmax()))
        weighted = features[used] * weights
        slopes = np.linalg.solve(
            weighted @ features[used].T + 1e-12 * np.eye(len(used)), weighted @ sizes
        )
        left = sizes - sizes @ weights - slopes @ features[used]
    return np.array(used, dtype=int), slopes
