"""A joint prior fitted to draws: a Gaussian mixture, after each column is mapped by its `Margin`.

Each column is drawn given the columns before it, from a normal score (Rosenblatt 1952). So each is
a `Distribution` of its own, which can stand among other parameters in any prior.
"""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from bayesinv.core.distributions import Distribution, Shape, Values, standard_normal
from bayesinv.core.errors import InputError
from bayesinv.core.expressions import Period
from bayesinv.core.margins import Margin
from bayesinv.core.prior import Arrays, Prior, Seed

_MOST_STEPS = 80
_GRID = np.linspace(0, 1, 33)[:, None, None]


class Conditional(NamedTuple):
    """One column's mixture of normals for each model, as arrays ``(components, models)``."""

    log_weights: Any
    means: Any
    sigmas: Any

    def log_prob(self, y: NDArray) -> NDArray:
        each = standard_normal((y - self.means) / self.sigmas) - np.log(self.sigmas)
        return _log_sum(self.log_weights + each)

    def score(self, y: NDArray) -> NDArray:
        t = (y - self.means) / self.sigmas
        below, above = (_log_sum(self.log_weights + log_ndtr(side)) for side in (t, -t))
        return ndtri_exp(np.minimum(below, above)) * np.where(below < above, 1, -1)

    def quantile(self, score: Any, xp: ModuleType) -> Any:
        """The inverse of `score`. It lies among the components' own values at that score."""
        own = self.means + self.sigmas * score
        if len(self.sigmas) == 1:
            return own[0]
        # An upper tail is mirrored into a lower one, where probabilities keep their digits.
        side = xp.where(score > 0, -1.0, 1.0)
        own, weights = own * side, xp.exp(self.log_weights)
        mixture = (weights, self.means * side, self.sigmas, score * side)
        ends = own.min(axis=0), own.max(axis=0)
        if xp is not np:
            return side * _symbolic_root(*mixture, *ends, xp)
        return side * _root(*mixture, *ends, (weights * own).sum(axis=0))


class Mixture(NamedTuple):
    margins: list[Margin]
    weights: NDArray
    means: NDArray
    """Of shape ``(components, columns)``."""
    whitening: NDArray
    """The inverse of each component's lower Cholesky factor."""

    def conditional(self, earlier: list[Any], xp: ModuleType = np) -> Conditional:
        """The distribution of the next column's score, given the scores of the ``earlier``."""
        i, log_weights = len(earlier), np.log(self.weights)[:, None]
        means, sigmas = self.means[:, i, None], 1 / self.whitening[:, i, i, None]
        if earlier:
            single = len(self.weights) == 1  # and then only this column's row is needed
            rows = self.whitening[:, i if single else 0 : i + 1, :i]
            offsets = rows @ self.means[:, :i, None]
            white = xp.dot(rows.reshape(-1, i), xp.stack(earlier)).reshape((*rows.shape[:2], -1))
            white = white - offsets
            means = means - sigmas * white[:, -1]
            if not single:
                sharpness = np.log(np.diagonal(self.whitening, 0, 1, 2)[:, :i]).sum(axis=1)
                log_weights = (
                    log_weights + sharpness[:, None] - (white[:, :-1] ** 2).sum(axis=1) / 2
                )
                log_weights = log_weights - _log_sum(log_weights, xp)
        return Conditional(log_weights, means, sigmas)


class Fitted(Distribution):
    """One parameter of a joint prior, given the parameters before it."""

    def __init__(
        self, mixture: Mixture, shapes: Mapping[str, Shape], name: str, unit: str, source: str
    ) -> None:
        super().__init__(shape=shapes[name])
        self._mixture, self._name, self.unit, self._source = mixture, name, unit, source
        self._company, self._shape = list(shapes), shapes[name]
        self._earlier = self._company[: self._company.index(name)]
        self.names = set(self._earlier)
        start = sum(math.prod(shapes[earlier]) for earlier in self._earlier)
        self._margins = mixture.margins[start : start + math.prod(self._shape)]

    def __repr__(self) -> str:
        return f"prior_from({self._source})"

    def check_company(self, name: str, rules: Values) -> None:
        together = all(
            getattr(rules.get(other), "_mixture", None) is self._mixture for other in self._company
        )
        if len(self._company) > 1 and not (together and name == self._name):
            raise InputError(
                f"{', '.join(self._company)} are one joint prior; keep all of them under these "
                "names, or call prior_from again with the names that you want"
            )

    def bounds(self, constants: Values) -> tuple[Any, Any]:
        return self.period(constants) or tuple(np.array([m.bounds for m in self._margins]).T)

    def period(self, constants: Values) -> Period | None:
        return self._margins[0].period

    def _scores(self, given: Values) -> list[NDArray]:
        columns = [x for name in self._earlier for x in _columns(given[name])]
        return [
            margin.score(x)[0] for margin, x in zip(self._mixture.margins, columns, strict=False)
        ]

    def value(self, coordinate: Any, given: Values, xp: ModuleType = np) -> Any:
        if xp is np:
            scores = self._scores(given)
        else:  # a graph cannot work back from values, so their scores are kept beside them
            scores = given.setdefault(f"scores of {id(self._mixture)}", [])  # type: ignore[attr-defined]
        rows, values = coordinate.reshape((len(self._margins), -1)), []
        for i, margin in enumerate(self._margins):
            scores.append(self._mixture.conditional(scores, xp).quantile(rows[i], xp))
            values.append(margin.value(scores[-1], xp))
        return xp.stack(values).reshape((*self._shape, -1))

    def _elements(self, value: NDArray, given: Values) -> list[tuple[Conditional, Any, Any]]:
        """Each element's conditional distribution, its score, and the log of the score's slope."""
        scores, found = self._scores(given), []
        for margin, x in zip(self._margins, _columns(value), strict=True):
            found.append((self._mixture.conditional(scores), *margin.score(x)))
            scores.append(found[-1][1])
        return found

    def coordinate(self, value: NDArray, given: Values) -> NDArray:
        return np.reshape([law.score(y) for law, y, _ in self._elements(value, given)], value.shape)

    def log_prob(self, value: NDArray, given: Values) -> NDArray:
        return np.array([law.log_prob(y) + slope for law, y, slope in self._elements(value, given)])


class JointPrior(dict[str, Distribution]):
    """Distributions by name that belong together. As a dict, it can be joined to others."""

    def sample(self, n: int, seed: Seed = None) -> Arrays:
        return Prior(self).sample(n, seed)

    def log_prob(self, values: Mapping[str, ArrayLike]) -> NDArray:
        return Prior(self).log_prob(values)


def _columns(x: NDArray) -> NDArray:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _log_sum(terms: Any, xp: ModuleType = np) -> Any:
    peak = xp.maximum(terms.max(axis=0), -1e300)
    return peak + xp.log(xp.exp(terms - peak).sum(axis=0))


def _root(
    weights: NDArray,
    means: NDArray,
    sigmas: NDArray,
    score: NDArray,
    low: NDArray,
    high: NDArray,
    y: NDArray,
) -> NDArray:
    """Where a mixture has this score: Newton's method from ``y``, with bisection as its guard."""
    weights, live = np.broadcast_to(weights, means.shape), np.arange(len(y))
    for step in range(_MOST_STEPS):
        now, w = y[live], weights[:, live]
        t = (now - means[:, live]) / sigmas
        found = ndtri(np.minimum((w * ndtr(t)).sum(axis=0), 1))
        slope = (w / sigmas * np.exp((found * found - t * t) / 2)).sum(axis=0)
        miss = found - score[live]
        low[live] = a = np.where(miss < 0, now, low[live])
        high[live] = b = np.where(miss < 0, high[live], now)
        newton = now - miss / slope
        safe = (a <= newton) & (newton <= b) & (step < 12 or step % 3 > 0)
        y[live] = np.where(safe, newton, (a + b) / 2)
        live = live[((np.abs(miss) > 1e-7) | ~safe) & (b - a > 1e-13) & ~np.isnan(miss)]
        if not len(live):
            break
    return y


def _symbolic_root(
    weights: Any, means: Any, sigmas: Any, score: Any, low: Any, high: Any, xp: ModuleType
) -> Any:
    """The same as a graph: three searches of a grid, then a Newton step that gives the gradient."""
    from pytensor.gradient import disconnected_grad

    def miss(y: Any) -> Any:
        below = (weights * xp.erfc((means - y) / sigmas / math.sqrt(2))).sum(axis=-2)
        return (below - xp.erfc(-score / math.sqrt(2))) / 2

    for _ in range(3):
        cell = (high - low) / (len(_GRID) - 1)
        passed = (miss(low + (high - low) * _GRID[1:-1]) < 0).sum(axis=0)
        low, high = low + passed * cell, low + (passed + 1) * cell
    y, cell = disconnected_grad((low + high) / 2), disconnected_grad(cell)
    density = (weights / sigmas * xp.exp(standard_normal((y - means) / sigmas))).sum(axis=0)
    reach = 2 * cell + 1e-9
    return y - xp.clip(miss(y) / disconnected_grad(density + 1e-200), -reach, reach)
