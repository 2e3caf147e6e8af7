"""A mixture of Student-t components with fitted marginals, and a wide one that has none.

Fitted marginals put a wall wherever the particles end, even if the posterior goes on. Moves from
them alone are then nearly all accepted while a funnel's neck stays empty. The wide component knows
no walls, so it keeps testing them.
"""

import copy
import math

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.smc.marginals import Marginals
from bayesinv.methods.smc.mixture import Mixture

_WIDE_SHARE = 0.07


class Copula:
    """Fitted to particles of shape ``(d, n)``, whose weights sum to 1.

    A *straight* point has normal scores for coordinates, and one more row, which is 1 if the
    point counts as coming from the wide component.
    """

    def __init__(self, x: NDArray, weights: NDArray, rng: np.random.Generator) -> None:
        self._wide = Mixture(x, weights, rng, most=1).widened(math.sqrt(1 + 3 / math.sqrt(len(x))))
        self._marginals = Marginals(x, weights)
        self._marginals.straighten(y := x.copy())
        self._mixture = Mixture(y, weights, rng)

    def widened(self, factor: float) -> "Copula":
        wide = copy.copy(self)
        wide._mixture, wide._wide = self._mixture.widened(factor), self._wide.widened(factor)
        return wide

    def straighten(self, x: NDArray, rng: np.random.Generator | None) -> tuple[NDArray, NDArray]:
        """The straight points, and the log density at ``x``. Only `nudge` needs the last row."""
        straight = np.vstack([x, np.zeros(x.shape[1])])
        log_jacobian = self._marginals.straighten(straight[:-1])
        log_density, wide = self._log_density(x, straight[:-1], log_jacobian)
        if rng:
            straight[-1] = rng.random(len(wide)) < np.exp(wide - log_density)
        return straight, log_density

    def bend(self, straight: NDArray) -> tuple[NDArray, NDArray]:
        """The inverse of `straighten`, with the same log density."""
        log_jacobian = self._marginals.bend(x := straight[:-1].copy())
        return x, self._log_density(x, straight[:-1], log_jacobian)[0]

    def _log_density(
        self, x: NDArray, y: NDArray, log_jacobian: NDArray
    ) -> tuple[NDArray, NDArray]:
        """The whole, and the wide component's part."""
        wide = self._wide.log_density(x) + math.log(_WIDE_SHARE)
        close = self._mixture.log_density(y) + log_jacobian + math.log(1 - _WIDE_SHARE)
        return np.logaddexp(close, wide), wide

    def sample(self, rng: np.random.Generator, n: int) -> NDArray:
        straight = np.vstack([self._mixture.sample(rng, n), rng.random(n) < _WIDE_SHARE])
        if len(at := np.flatnonzero(straight[-1])):
            self._marginals.straighten(x := np.ascontiguousarray(self._wide.sample(rng, len(at))))
            straight[:-1, at] = x
        return straight

    def nudge(self, rng: np.random.Generator, straight: NDArray, step: NDArray) -> NDArray:
        """See `Mixture.nudge`."""
        moved = np.vstack([self._mixture.nudge(rng, straight[:-1], step), straight[-1]])
        if len(at := np.flatnonzero(straight[-1])):
            self._marginals.bend(x := straight[:-1].take(at, axis=1))
            self._marginals.straighten(
                x := np.ascontiguousarray(self._wide.nudge(rng, x, step[at]))
            )
            moved[:-1, at] = x
        return moved
