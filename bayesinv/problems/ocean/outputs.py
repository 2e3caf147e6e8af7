"""The names under which every model of an icy moon gives its complex responses."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.prior import Arrays


def period_suffixes(hours: Sequence[float]) -> dict[str, float]:
    """The periods of induction, by the ending of their outputs' names.

    >>> period_suffixes([11.23, 85.2])
    {'': 11.23, '_85.2h': 85.2}
    """
    return {f"_{period:g}h" if i else "": period for i, period in enumerate(hours)}


def love_outputs(h2: NDArray, k2: NDArray) -> Arrays:
    return {
        name + ending: part
        for name, x in (("h2", h2), ("k2", k2))
        for ending, part in (("", x.real), ("_imag", x.imag), ("_lag", lag(x)))
    }


def induction_outputs(response: NDArray, suffix: str) -> Arrays:
    return {
        f"induction_amplitude{suffix}": np.abs(response),
        f"induction_lag{suffix}": lag(response),
    }


def lag(response: NDArray) -> NDArray:
    """Degrees, positive for a lag. Contiguous copies let numpy use its SIMD arctangent."""
    return np.arctan2(-response.imag, response.real.copy()) * (180 / math.pi)
