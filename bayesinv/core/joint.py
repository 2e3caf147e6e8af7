"""Vectors whose elements are not independent, each reached from independent normal scores."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.distributions import Distribution, Values, standard_normal
from bayesinv.core.errors import InputError
from bayesinv.core.expressions import Expression, numbers
from bayesinv.core.quantiles import Tails
from bayesinv.core.tabulated import Tabulated


class MultivariateNormal(Distribution):
    def __init__(self, mean: NDArray, covariance: NDArray) -> None:
        super().__init__(shape=len(mean))
        self._mean, self._factor = numbers(mean)[:, None], _cholesky(numbers(covariance))
        self._text = f"{Expression(mean)}, {Expression(covariance)}"

    def __repr__(self) -> str:
        return f"multivariate_normal({self._text})"

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        return self._mean + xp.dot(self._factor, coordinate)

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        return self._whitened(value)

    def _whitened(self, value: NDArray) -> NDArray:
        from scipy.linalg import solve_triangular

        return solve_triangular(self._factor, value - self._mean, lower=True, check_finite=False)

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        return standard_normal(self._whitened(value)) - np.log(np.diag(self._factor))[:, None]


class MultivariateT(MultivariateNormal):
    """Once whitened, element i given those before it is a scaled Student's t with ``df + i``."""

    def __init__(self, centre: NDArray, shape_matrix: NDArray, df: float) -> None:
        from scipy.stats import t

        super().__init__(centre, shape_matrix)
        self._df, self._freedom = df, df + np.arange(len(centre))[:, None]
        self._student = t(self._freedom[:, 0])

    def __repr__(self) -> str:
        return f"multivariate_t({self._text}, df={self._df!r})"

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        scores = xp.clip(coordinate, -12, 12)  # further out, scipy's quantiles break down
        t = Tails.of(self._student).value(scores, (len(self._mean),), xp)
        growth = xp.log1p(t * t / self._freedom)
        scale = xp.sqrt(self._df / self._freedom * xp.exp(xp.cumsum(growth, axis=0) - growth))
        return super().value(t * scale, given, xp)

    def _students(self, value: NDArray) -> tuple[NDArray, NDArray]:
        """Independent t variables, and the scale of each."""
        white = self._whitened(value)
        before = np.vstack([np.zeros_like(white[:1]), np.cumsum(white[:-1] ** 2, axis=0)])
        scale = np.sqrt((self._df + before) / self._freedom)
        return white / scale, scale

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        return Tails.of(self._student).score(self._students(value)[0])

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        t, scale = self._students(value)
        return self._student.logpdf(t.T).T - np.log(scale * np.diag(self._factor)[:, None])


class Dirichlet(Distribution):
    """Fractions that add up to 1. Each takes a beta-distributed share of what the earlier left.

    The last is what remains, so it has no coordinate, and the density is that of the others.
    """

    def __init__(self, alpha: NDArray) -> None:
        self._alpha = alpha = numbers(alpha)
        if len(alpha) < 2:
            raise InputError("a Dirichlet distribution needs at least two fractions")
        super().__init__(shape=len(alpha) - 1)
        later = np.cumsum(alpha[:0:-1])[::-1]
        self._log_odds = Tails.stacked(list(map(_log_odds, alpha, later)), (len(later),))

    def __repr__(self) -> str:
        return f"dirichlet({Expression(self._alpha)})"

    def bounds(self, constants: Values) -> tuple[float, float]:
        return 0.0, 1.0

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        odds = self._log_odds.value(coordinate, (len(self._alpha) - 1,), xp)
        log_left, none = -xp.logaddexp(0, odds), xp.zeros_like(odds[:1])
        log_taken = xp.concatenate([odds + log_left, none])
        return xp.exp(log_taken + xp.concatenate([none, xp.cumsum(log_left, axis=0)]))

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        value = np.maximum(value, 1e-300)
        later = np.cumsum(value[:0:-1], axis=0)[::-1]
        return self._log_odds.score(np.log(value[:-1] / later))

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        from scipy.special import gammaln

        alpha = self._alpha
        density = (alpha - 1) @ np.log(np.maximum(value, 1e-300))
        inside = (value >= 0).all(axis=0) & (np.abs(value.sum(axis=0) - 1) < 1e-6)
        return np.where(inside, density + gammaln(alpha.sum()) - gammaln(alpha).sum(), -np.inf)


def _log_odds(a: float, b: float) -> Tails:
    """Of log(x / (1 - x)) for a beta-distributed x, which keeps the digits of both x and 1 - x."""
    from scipy.special import betaln, digamma, polygamma

    def logpdf(odds: NDArray) -> NDArray:
        return -a * np.logaddexp(0, -odds) - b * np.logaddexp(0, odds) - betaln(a, b)

    seeds = digamma(a) - digamma(b) + np.sqrt(polygamma(1, [a, b]).sum()) * np.arange(-2, 3)
    return Tails.of(Tabulated(logpdf, (-np.inf, np.inf), seeds))


def _cholesky(covariance: NDArray) -> NDArray:
    """Judged as a correlation matrix, so that the elements' units do not matter."""
    with np.errstate(all="ignore"):
        sigma = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(sigma, sigma)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
        raise InputError("the covariance matrix must be symmetric, with a positive diagonal")
    if np.linalg.eigvalsh(correlation).min() < 1e-14:
        raise InputError(
            "the covariance matrix is singular, so some elements follow from the others; "
            "leave those out, and derive them with a formula"
        )
    return sigma[:, None] * np.linalg.cholesky(correlation)
