"""The distributions of `scipy.stats` as priors."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.distributions import Distribution, LogUniform, Normal, Uniform, Values
from bayesinv.core.errors import InputError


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

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        return self._frozen.logpdf(value)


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
