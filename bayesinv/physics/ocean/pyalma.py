"""Love numbers from PyALMA3 (GPL-3), an independent code that works to 128 digits."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_KILOYEAR = 1000 * 365.25 * 86400
_lock = threading.Lock()  # PyALMA3 sets mpmath's global precision


def love_numbers(
    radius: NDArray,
    density: NDArray,
    rigidity: NDArray,
    viscosity: NDArray,
    laws: Sequence[tuple[str, float]],
    period: float,
    digits: int = 128,
) -> tuple[NDArray, NDArray]:
    """Complex h2 and k2, one model at a time, with PyALMA3's own G of 6.674e-11.

    ``laws`` gives each layer's rheology by name and its Andrade exponent; ``period`` is in s.
    """
    import alma
    import mpmath

    names = [name.replace("newtonian", "newton") for name, _ in laws]
    exponents = np.array([[alpha, 0.0] for _, alpha in laws])
    h2, k2 = np.full((2, radius.shape[1]), np.nan, dtype=complex)
    for i in np.flatnonzero(np.isfinite(radius[-1])):
        layers = [x[:, i].tolist() for x in (radius, density, rigidity, viscosity)]
        with _lock, mpmath.workdps(digits):
            model = alma.build_model(*layers, names, exponents, digits, verbose=False)
            h, _, k = alma.love_numbers(
                [2], [period / _KILOYEAR], "tidal", "step", 0, model, "complex", 1, verbose=False
            )
        h2[i], k2[i] = h[0, 0], k[0, 0]
    return h2, k2
