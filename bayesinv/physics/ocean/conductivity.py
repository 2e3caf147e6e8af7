"""The electrical conductivity of NaCl brine."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def conductivity(molality: ArrayLike, pressure: ArrayLike, temperature: ArrayLike) -> NDArray:
    """In S/m, from mol/kg, Pa and K.

    A fit to Pan et al. (2021), McCleskey et al. (2012) and Adams and Hall (1931), which it misses
    by 11%, 1% and 10% (RMS). They disagree with each other by some 35% near 400 MPa.

    >>> float(conductivity(0.1, 1e5, 298.15).round(2))
    1.05
    """
    u, y = np.divide(pressure, 1e9), np.sqrt(molality)
    t = 100 / np.subtract(temperature, 150) - 100 / 123.15
    salt = 1.906 - 0.827 * y / (1 + y) + 0.047 * y * y
    return molality * np.exp(salt - 4.663 * t - 0.869 * u + (0.249 - 0.73 * t) * u / (u + 0.3))
