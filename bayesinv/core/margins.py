"""A smooth map that takes one column of draws from between its bounds to the whole real line."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp

from bayesinv.core.circular import window, wrap
from bayesinv.core.expressions import Period
from bayesinv.core.quantiles import interpolated

_WORTH_A_WARP = 10.0  # the gain in log likelihood that a logarithm or an arcsinh must bring
_AT_THE_BOUND = -40.0  # the log probability given to a value that rounding has put on its bound


class Margin(NamedTuple):
    """The normal score of a value under a truncated normal distribution of the warped value.

    Far from any bound this is a straight line, so a normal distribution stays exactly normal. Where
    draws pile up against a bound it is like a probit, and their scores are nearly normal too.
    """

    bounds: Period
    period: Period | None
    """For a periodic value, whose ``bounds`` then lie within the turn that holds the draws."""
    warp: str
    """Either "none", or "log" for values that span decades, or "arcsinh" for heavy tails."""
    origin: float
    width: float
    """The warp acts on ``(value - origin) / width``."""
    centre: float = 0.0
    sigma: float = 1.0

    @classmethod
    def fit(cls, draws: NDArray, bounds: Period | None, period: Period | None) -> "Margin":
        """``bounds`` are any that are known. Others are found where the draws end abruptly."""
        if period:
            bounds = window(draws, period)
            draws = wrap(draws, bounds)
        elif bounds is None:  # draws of one sign keep it, and fractions stay fractions
            least, most = draws.min(), draws.max()
            top = 0.0 if most <= 0 else 1.0 if least >= 0 and most <= 1 else np.inf
            bounds = (0.0 if least >= 0 else -np.inf, top)
        ordered = np.sort(draws)
        low, high = _lower_bound(ordered, bounds[0]), -_lower_bound(-ordered[::-1], -bounds[1])
        lower, median, upper = np.quantile(ordered, [0.25, 0.5, 0.75])
        plain = cls((low, high), period, "none", median, (upper - lower) / 2)
        options = [plain, plain._replace(warp="arcsinh")]
        if ordered[0] > 0 and not period:
            options.append(cls((max(low, 0.0), high), None, "log", 0.0, median))
        fits = [option._fitted(draws) for option in options]
        return max(fits, key=lambda fit: fit[0] - _WORTH_A_WARP * (fit[1].warp != "none"))[1]

    def _fitted(self, draws: NDArray) -> tuple[float, "Margin"]:
        """The greatest log likelihood, and the margin that has it."""
        from scipy.optimize import minimize

        warped, log_slope = self._warped(draws)
        mean, spread = warped.mean(), warped.std()

        def trial(p: NDArray) -> Margin:
            sigma = spread * math.exp(p[1])
            return self._replace(centre=mean + p[0] * sigma, sigma=sigma)

        def misfit(p: NDArray) -> float:
            return (p[0] ** 2 + math.exp(-2 * p[1])) / 2 + p[1] + _log_between(*trial(p)._ends())

        best = minimize(misfit, [0, 0], method="L-BFGS-B", bounds=[(-6, 6), (0, 2.3)])
        return float(log_slope.sum() - len(draws) * (best.fun + np.log(spread))), trial(best.x)

    def _warped(self, value: NDArray) -> tuple[NDArray, NDArray]:
        """The warped value, and the log of the warp's slope."""
        u = (value - self.origin) / self.width
        with np.errstate(all="ignore"):
            if self.warp == "log":
                return np.log(u), -np.log(u * self.width)
            if self.warp == "arcsinh":
                return np.arcsinh(u), -np.log(np.hypot(1, u) * self.width)
        return u, np.full_like(u, -np.log(self.width))

    def _ends(self) -> NDArray:
        return (self._warped(np.array(self.bounds))[0] - self.centre) / self.sigma

    def score(self, value: NDArray) -> tuple[NDArray, NDArray]:
        """The score, and the log of its slope, which is -inf outside the bounds."""
        low, high = self.bounds
        if self.period:
            spare = (np.ptp(self.period) - (high - low)) / 2
            value = wrap(value, (low - spare, high + spare))
        (warped, log_slope), (a, b) = self._warped(np.clip(value, low, high)), self._ends()
        y = t = (warped - self.centre) / self.sigma
        if np.isfinite([a, b]).any():
            log_mass = _log_between(a, b)
            below, above = _log_between(a, t), _log_between(t, b)
            tail = np.minimum(below, above) - log_mass
            y = ndtri_exp(np.where(tail == -np.inf, np.minimum(_AT_THE_BOUND, -t * t), tail))
            y = np.where(below < above, y, -y)
            log_slope = log_slope + (y - t) * (y + t) / 2 - log_mass
        inside = (low <= value) & (value <= high)
        return y, np.where(inside, log_slope - np.log(self.sigma), -np.inf)

    def value(self, score: Any, xp: ModuleType = np) -> Any:
        """The inverse of `score`."""
        t = score
        if np.isfinite(self._ends()).any():
            if xp is np:
                t = self._truncated(score)
            else:
                t = interpolated(self._truncated, (-12, 12), score, (), xp)
                t += score - xp.clip(score, -12, 12)
        u = self.centre + self.sigma * t
        u = xp.exp(u) if self.warp == "log" else xp.sinh(u) if self.warp == "arcsinh" else u
        value = xp.clip(self.origin + self.width * u, *self.bounds)
        return wrap(value, self.period, xp) if self.period else value

    def _truncated(self, score: NDArray) -> NDArray:
        """The quantile of the truncated normal, found from whichever tail keeps its digits."""
        a, b = self._ends()
        below = np.logaddexp(log_ndtr(a), _log_between(a, b) + log_ndtr(score))
        above = np.logaddexp(log_ndtr(-b), _log_between(a, b) + log_ndtr(-score))
        return ndtri_exp(np.minimum(below, above)) * np.where(below < above, 1, -1)


def _log_between(a: Any, b: Any) -> Any:
    """The log of a standard normal's probability from ``a`` to ``b``."""
    with np.errstate(all="ignore"):
        mirrored = a + b > 0
        small, large = log_ndtr(np.where(mirrored, -b, a)), log_ndtr(np.where(mirrored, -a, b))
        return large + np.log(-np.expm1(np.fmin(small - large, 0)))


def _lower_bound(ordered: NDArray, known: float) -> float:
    """The ``known`` bound, or a higher one at which the sorted draws start abruptly.

    At a hard edge the lowest draws are evenly spaced, so the first quarter of any run of them takes
    up a quarter of its length. In a normal tail it takes more than half.
    """
    k, x = int(np.clip(math.sqrt(len(ordered)), 20, len(ordered) // 5)), ordered - ordered[0]
    if not (x[k] < 0.38 * x[4 * k] and x[k // 4] < 0.55 * x[k]):
        return known
    spacing, first = x[k] / k, float(ordered[0])
    reach = 10 * spacing  # the true edge is almost surely this close below the first draw
    if first - known <= reach or not reach > 0:
        return known
    digits = -math.ceil(math.log10(5 * reach))
    rounded = round(first, digits)
    return rounded if 0 <= first - rounded <= reach else first - spacing / 20
