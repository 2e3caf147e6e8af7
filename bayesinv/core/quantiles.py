"""Distributions that are reached from a normal score through their quantiles."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.circular import wrap
from bayesinv.core.distributions import Distribution, Shape, Values
from bayesinv.core.expressions import Period, models_first, models_last

Function = Callable[[NDArray], NDArray]


class Tails(NamedTuple):
    """The probability below and above a value, and their inverses, named as in `scipy.stats`.

    They take arrays with the models along the first axis, and pass NaN through.
    """

    cdf: Function
    sf: Function
    ppf: Function
    isf: Function

    @classmethod
    def of(cls, source: Any) -> "Tails":
        return cls(source.cdf, source.sf, source.ppf, source.isf)

    @classmethod
    def stacked(cls, elements: Sequence["Tails"], shape: Shape) -> "Tails":
        """Of a vector, from those of its elements."""

        def each(functions: Sequence[Function]) -> Function:
            def function(x: NDArray) -> NDArray:
                columns = zip(functions, x.reshape(len(x), len(functions)).T, strict=True)
                return np.stack([f(column) for f, column in columns], -1).reshape(len(x), *shape)

            return function

        return cls(*map(each, zip(*elements, strict=True))) if shape else elements[0]

    def value(self, score: Any, shape: Shape, xp: ModuleType = np) -> Any:
        """The value at a normal score. Here the models run along the last axis."""
        from scipy.special import ndtr

        if xp is not np:
            return interpolated(lambda knots: self.value(knots, shape), (-8, 8), score, shape, xp)
        # Each tail is found from its own end, where the probability has all its digits.
        score = models_first(score)
        tail, upper = ndtr(-np.abs(score)), score > 0
        if shape:
            above, below = np.where(upper, tail, np.nan), np.where(upper, np.nan, tail)
            return models_last(np.where(upper, self.isf(above), self.ppf(below)))
        value = np.empty_like(tail)
        value[upper], value[~upper] = self.isf(tail[upper]), self.ppf(tail[~upper])
        return value

    def reach(self, shape: Shape) -> float:
        """The largest score to which the quantiles hold. Far out, many of scipy's break down."""
        for reach in (30.0, 12.0, 8.0):
            with (
                warnings.catch_warnings(record=True, action="always") as said,
                suppress(OverflowError),
            ):
                scores = np.broadcast_to(np.linspace(-reach, reach, 61), (*shape, 61))
                with np.errstate(all="ignore"):
                    values = self.value(scores, shape)
                if np.isfinite(values).all() and (np.diff(values) >= 0).all() and not said:
                    return reach
        return 7.0

    def score(self, value: NDArray) -> NDArray:
        """The inverse of `value`."""
        from scipy.special import ndtri

        below, above = self.cdf(models_first(value)), self.sf(models_first(value))
        return models_last(np.where(below < 0.5, ndtri(below), -ndtri(above)))


def interpolated(function: Function, ends: Period, x: Any, shape: Shape, xp: ModuleType) -> Any:
    """An elementwise function for a symbolic graph, which cannot call scipy, as a fine table."""
    cells, size = 4000 if shape else 16_000, int(np.prod(shape))
    knots = np.broadcast_to(np.linspace(*ends, cells + 1), (*shape, cells + 1))
    with np.errstate(all="ignore"):
        table = xp.as_tensor(np.ravel(function(knots)))
    position = xp.clip((x - ends[0]) * (cells / (ends[1] - ends[0])), 0, cells - 1e-9)
    cell = xp.floor(position).astype("int64")
    i = cell + (np.arange(size).reshape(*shape, 1) * (cells + 1) if shape else 0)
    return table[i] + (position - cell) * (table[i + 1] - table[i])


class Quantiles(Distribution):
    """Any continuous distribution of a number, or of a vector's independent elements."""

    def __init__(
        self, text: str, tails: Tails, logpdf: Function, support: tuple[Any, Any], shape: Shape
    ) -> None:
        super().__init__(shape=shape)
        self._text, self._tails, self._logpdf, self._support = text, tails, logpdf, support
        self._shape, self._reach = shape, tails.reach(shape)

    def __repr__(self) -> str:
        return self._text

    def bounds(self, constants: Values) -> tuple[Any, Any]:
        return self._support

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        return self._tails.value(xp.clip(coordinate, -self._reach, self._reach), self._shape, xp)

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        return self._tails.score(value)

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        return models_last(self._logpdf(models_first(value)))


class Circular(Quantiles):
    """A distribution on a circle, whose ``support`` is one turn.

    If it reaches the ends of that turn, its coordinate is the probability below the value, which
    ``wraps`` as the value does. If it is concentrated far from them, a normal score serves better.
    """

    def __init__(self, *arguments: Any, wraps: bool) -> None:
        super().__init__(*arguments)
        (start, stop), self._wraps = self._support, wraps
        self._turn = turn = float(np.max(stop - start))
        self._start = np.broadcast_to(start, self._shape)[..., None]
        alike = not np.ptp(start)
        self._period = (
            (float(np.min(start)), float(np.max(stop))) if alike else (-turn / 2, turn / 2)
        )

    def interval(self, given: Values, xp: ModuleType = np) -> tuple[Any, Any] | None:
        return (0.0, 1.0) if self._wraps else None

    def bounds(self, constants: Values) -> Period:
        return self._period

    def period(self, constants: Values) -> Period:
        return self._period

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        if not self._wraps:
            value = super().value(coordinate, given, xp)
        elif xp is np:
            value = self._quantile(coordinate)
        else:
            value = interpolated(self._quantile, (0, 1), coordinate, self._shape, xp)
        return wrap(value, self._period, xp)

    def _quantile(self, share: NDArray) -> NDArray:
        return models_last(self._tails.ppf(models_first(share)))

    def _within_turn(self, value: NDArray) -> NDArray:
        return self._start + (value - self._start) % self._turn

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        value = self._within_turn(value)
        if self._wraps:
            return np.minimum(models_last(self._tails.cdf(models_first(value))), 1)
        return super().coordinate(value, given)

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        return super().log_prob(self._within_turn(value), given)
