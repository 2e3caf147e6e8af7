"""Vectors whose elements are not independent, each reached from independent normal scores."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.distributions import Distribution, Values, standard_normal
from bayesinv.core.errors import InputError
from bayesinv.core.expressions import Expression, numbers
from bayesinv.core.quantiles import Tails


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
        t = Tails.of(self._student).value(coordinate, (len(self._mean),), xp)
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
        from scipy.stats import beta

        self._alpha = alpha = numbers(alpha)
        if len(alpha) < 2:
            raise InputError("a Dirichlet distribution needs at least two fractions")
        super().__init__(shape=len(alpha) - 1)
        later = np.cumsum(alpha[:0:-1])[::-1]
        self._taken, self._left = (
            Tails.of(beta(*p)) for p in [(alpha[:-1], later), (later, alpha[:-1])]
        )

    def __repr__(self) -> str:
        return f"dirichlet({Expression(self._alpha)})"

    def bounds(self, constants: Values) -> tuple[float, float]:
        return 0.0, 1.0

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        shape = (len(self._alpha) - 1,)
        taken = self._taken.value(coordinate, shape, xp)
        left = 1 - taken
        if xp is np and (slim := left < 1e-4).any():  # which the subtraction leaves few digits
            left[slim] = self._left.value(np.where(slim, -coordinate, np.nan), shape)[slim]
        whole = xp.ones_like(taken[:1])
        remaining = xp.exp(xp.cumsum(xp.log(xp.maximum(left, 1e-300)), axis=0))
        return xp.concatenate([taken, whole]) * xp.concatenate([whole, remaining])

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        value = np.maximum(value, 1e-300)
        remaining = np.cumsum(value[::-1], axis=0)[::-1]
        taken, left = value[:-1] / remaining[:-1], remaining[1:] / remaining[:-1]
        return np.where(taken < left, self._taken.score(taken), -self._left.score(left))

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        from scipy.special import gammaln

        alpha = self._alpha
        density = (alpha - 1) @ np.log(np.maximum(value, 1e-300))
        inside = (value >= 0).all(axis=0) & (np.abs(value.sum(axis=0) - 1) < 1e-6)
        return np.where(inside, density + gammaln(alpha.sum()) - gammaln(alpha).sum(), -np.inf)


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
