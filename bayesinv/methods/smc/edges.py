"""A map that spreads out particles piled against an edge, such as a prior's bound."""

import numpy as np
from numpy.typing import NDArray

_SOFTNESS = 1e-3  # the finest detail resolved at an edge, as a share of the range
_WORTH = 0.03  # the gain in log density for which a coordinate is stretched


class Edges:
    """y = asinh((x - low) / e) - asinh((high - x) / e), for coordinates that it makes more normal.

    Between the particles' extremes this is nearly the logit, which also opens the funnels that
    dependent bounds make. Unlike the logit it is defined everywhere, so no place is out of reach.
    """

    def __init__(self, x: NDArray, weights: NDArray) -> None:
        self._rows = np.arange(len(x))
        self._set_range(x)
        stretched, log_slope = self._apply(x)
        gain = log_slope @ weights + _log_spread(x, weights) - _log_spread(stretched, weights)
        self._rows = np.flatnonzero(gain > _WORTH)
        self._set_range(x[self._rows])

    def _set_range(self, x: NDArray) -> None:
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        self._middle, self._unit = (low + high) / 2, _SOFTNESS * (high - low) + 1e-14

    def _apply(self, x: NDArray) -> tuple[NDArray, NDArray]:
        offset = (x - self._middle) / self._unit
        above, below = 0.5 / _SOFTNESS + offset, 0.5 / _SOFTNESS - offset
        slope = 1 / np.sqrt(1 + above * above) + 1 / np.sqrt(1 + below * below)
        return np.arcsinh(above) - np.arcsinh(below), np.log(slope / self._unit)

    def stretch(self, x: NDArray) -> NDArray:
        """Map ``x`` in place, and give the log Jacobian."""
        x[self._rows], log_slope = self._apply(x[self._rows])
        return log_slope.sum(axis=0)

    def relax(self, y: NDArray) -> NDArray:
        """Undo `stretch` in place, and give the same log Jacobian."""
        sinh = np.sinh(np.clip(0.5 * y[self._rows], -60, 60))
        cosh2 = 1 + sinh * sinh
        outer2 = (0.5 / _SOFTNESS) ** 2 / cosh2
        root = np.sqrt(1 + outer2)
        y[self._rows] = self._middle + self._unit * root * sinh
        slope = 2 * root * np.sqrt(cosh2) / (outer2 + cosh2)
        return np.log(slope / self._unit).sum(axis=0)


def _log_spread(x: NDArray, weights: NDArray) -> NDArray:
    return 0.5 * np.log((x - (x @ weights)[:, None]) ** 2 @ weights + 1e-300)
