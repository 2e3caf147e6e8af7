"""Complex rigidities in Pa under forcing ``exp(i omega t)``; viscosity is in Pa s."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def elastic(rigidity: ArrayLike) -> NDArray:
    """mu."""
    return np.asarray(rigidity, dtype=complex)


def newtonian(viscosity: ArrayLike, omega: float) -> NDArray:
    """i omega eta."""
    return 1j * omega * np.asarray(viscosity)


def maxwell(rigidity: ArrayLike, viscosity: ArrayLike, omega: float) -> NDArray:
    """mu / (1 + mu / (i omega eta))."""
    return _from_compliance(rigidity, 1.0, np.divide(rigidity, viscosity) / omega)


def andrade(rigidity: ArrayLike, viscosity: ArrayLike, omega: float, alpha: float) -> NDArray:
    """mu / (1 + x + Gamma(1 + alpha) x^alpha), with x = mu / (i omega eta).

    >>> complex(andrade(3.3e9, 1e30, 1e-5, 1 / 3).round(-6))
    (3300000000+0j)
    """
    x = np.divide(rigidity, viscosity) / omega
    creep = math.gamma(1 + alpha) * np.exp(alpha * np.log(x))
    angle = alpha * math.pi / 2
    return _from_compliance(rigidity, 1 + math.cos(angle) * creep, x + math.sin(angle) * creep)


def _from_compliance(rigidity: ArrayLike, storage: ArrayLike, loss: ArrayLike) -> NDArray:
    """mu / (storage - i loss), in real arithmetic, which numpy vectorises."""
    scale = rigidity / (np.square(storage) + np.square(loss))
    result = np.empty(np.shape(scale), dtype=complex)
    result.real, result.imag = scale * storage, scale * loss
    return result
