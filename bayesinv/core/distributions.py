"""One parameter's distribution, given the parameters that it depends on.

Each has a *coordinate* in which it is either uniform on an interval or standard normal: the value
itself for `Uniform`, its logarithm for `LogUniform`, the normal score for the rest. Ridges in a
posterior are at their straightest in these coordinates, and no tail is heavy.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.core.expressions import Expression

Values = Mapping[str, Any]
LOG_SQRT_2PI = 0.5 * float(np.log(2 * np.pi))


class Distribution:
    """Arguments are numbers, or formulas in other parameters."""

    def __init__(self, *arguments: float | str) -> None:
        self.arguments = [Expression(argument) for argument in arguments]
        self.names = {name for argument in self.arguments for name in argument.names}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.arguments))})"

    def interval(self, given: Values, xp: ModuleType = np) -> tuple[Any, Any] | None:
        """The ends of a uniform coordinate, or None for a standard normal one."""
        return None

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        return coordinate

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        return value

    def log_slope(self, value: NDArray, given: Values) -> NDArray | float:
        """log d(coordinate) / d(value)."""
        return 0.0


class Uniform(Distribution):
    def __init__(self, low: float | str, high: float | str) -> None:
        super().__init__(low, high)

    def interval(self, given: Values, xp: ModuleType = np) -> tuple[Any, Any]:
        return self.arguments[0](given, xp), self.arguments[1](given, xp)


class LogUniform(Uniform):
    def interval(self, given: Values, xp: ModuleType = np) -> tuple[Any, Any]:
        low, high = super().interval(given, xp)
        return xp.log(low), xp.log(high)

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        return xp.exp(coordinate)

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        return np.log(value)

    def log_slope(self, value: NDArray, given: Values) -> NDArray:
        return -np.log(value)


class Normal(Distribution):
    def __init__(self, mean: float | str, sigma: float | str) -> None:
        super().__init__(mean, sigma)

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        return self.arguments[0](given, xp) + self.arguments[1](given, xp) * coordinate

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        return (value - self.arguments[0](given)) / self.arguments[1](given)

    def log_slope(self, value: NDArray, given: Values) -> NDArray:
        return -np.log(self.arguments[1](given))


class Frozen(Distribution):
    """A frozen continuous distribution of `scipy.stats`, mapped through its quantiles."""

    def __init__(self, frozen: Any) -> None:
        super().__init__()
        self._frozen = frozen

    def __repr__(self) -> str:
        frozen = self._frozen
        arguments = [f"{float(argument)!r}" for argument in frozen.args]
        arguments += [f"{key}={float(argument)!r}" for key, argument in sorted(frozen.kwds.items())]
        return f"{frozen.dist.name}({', '.join(arguments)})"

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        from scipy.special import ndtr

        if xp is not np:  # a symbolic graph cannot call scipy, and gets a fine table
            knots = np.linspace(-8, 8, 16001)
            table = xp.as_tensor(self.value(knots, given))
            position = (xp.clip(coordinate, -8, 7.999) + 8) * 1000
            below = xp.floor(position).astype("int64")
            return table[below] + (position - below) * (table[below + 1] - table[below])
        # Each tail is found from its own end, where the probability has all its digits.
        tail, upper = ndtr(-np.abs(coordinate)), coordinate > 0
        value = np.empty_like(tail)
        value[upper], value[~upper] = self._frozen.isf(tail[upper]), self._frozen.ppf(tail[~upper])
        return value

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        from scipy.special import ndtri

        below = self._frozen.cdf(value)
        return np.where(below < 0.5, ndtri(below), -ndtri(self._frozen.sf(value)))

    def log_slope(self, value: NDArray, given: Values) -> NDArray:
        return self._frozen.logpdf(value) + 0.5 * self.coordinate(value, given) ** 2 + LOG_SQRT_2PI


def from_scipy(frozen: Any) -> Distribution:
    """The closest `Distribution` to a frozen scipy one.

    >>> import scipy.stats
    >>> from_scipy(scipy.stats.uniform(-1, 2))
    Uniform(-1.0, 1.0)
    """
    if not (hasattr(frozen, "dist") and hasattr(frozen.dist, "pdf")):
        raise InputError(
            "give one continuous distribution with its arguments, such as scipy.stats.norm(0, 1); "
            "a number to fix the parameter; or a formula to derive it"
        )
    low, high = frozen.support()
    if np.ndim(low) or not low < high:
        raise InputError(f"scipy.stats.{frozen.dist.name} needs valid, scalar arguments")
    match frozen.dist.name:
        case "uniform":
            return Uniform(float(low), float(high))
        case "loguniform" | "reciprocal" if np.isclose(frozen.median() ** 2 / (low * high), 1):
            return LogUniform(float(low), float(high))
        case "norm":
            return Normal(float(frozen.mean()), float(frozen.std()))
    return Frozen(frozen)
