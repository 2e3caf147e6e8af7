"""Moment of inertia, and the forced libration of a shell that floats on an ocean."""

import numba
import numpy as np
from numpy.typing import NDArray

from bayesinv.physics.constants import G
from bayesinv.physics.ocean.tides import solve_tide

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_compiled
def radial_moment(radius: NDArray, density: NDArray, power: int, first: int = 0) -> NDArray:
    """The sum of rho (r_top^power - r_bottom^power) over layers from ``first``; power is 3 or 5."""
    layers, models = radius.shape
    total = np.zeros(models)
    for j in range(first, layers):
        top, bottom, rho, hollow = radius[j], radius[max(j - 1, 0)], density[j], 1.0 * (j > 0)
        for i in range(models):
            a, b = top[i], hollow * bottom[i]
            total[i] += rho[i] * (a**5 - b**5 if power == 5 else a**3 - b**3)
    return total


def moment_of_inertia(radius: NDArray, density: NDArray) -> NDArray:
    """C / (M R^2) of spherical layers.

    >>> moment_of_inertia(np.array([[1e6]]), np.array([[1e3]])).round(12)
    array([0.4])
    """
    mass = radial_moment(radius, density, 3, 0)
    return 0.4 * radial_moment(radius, density, 5, 0) / (mass * radius[-1] ** 2)


def rigid_libration(
    radius: NDArray,
    density: NDArray,
    ocean: int,
    eccentricity: float,
    flattening: tuple[float, float],
) -> NDArray:
    """The amplitude in m at the equator of a rigid shell above layer ``ocean``.

    6 e R beta (I_shell + rho_ocean r_ocean^5) / ((1 + 2 alpha / 3) I_shell), after Baland and
    Van Hoolst (2010). ``flattening`` is the polar alpha and the equatorial beta, shared by the
    shell's interfaces, and I_shell is its fifth radial moment.
    """
    polar, equatorial = flattening
    shell = radial_moment(radius, density, 5, ocean + 1)
    squared = radius[ocean] ** 2
    displaced = density[ocean] * squared * squared * radius[ocean]
    return (
        6 * eccentricity * equatorial / (1 + 2 * polar / 3) * radius[-1] * (1 + displaced / shell)
    )


def elastic_libration(
    radius: NDArray,
    density: NDArray,
    rigidity: NDArray,
    ocean: int,
    eccentricity: float,
    period: float,
    gravity: float = G,
) -> NDArray:
    """The amplitude in m at the equator of an elastic shell above layer ``ocean``.

    The torque on the shell's hydrostatic figure, less the part that its tidal bulge cancels,
    over the shell's inertia; the deep interior is taken not to librate. ``rigidity`` is real,
    and zero for fluids. ``period`` is the orbit's, in s.
    """
    static = solve_tide(radius, density, np.zeros_like(rigidity), gravity).h
    tidal = solve_tide(radius, density, rigidity, gravity).h
    mass = 4 * np.pi / 3 * radial_moment(radius, density, 3, 0)
    surface_gravity = gravity * mass / radius[-1] ** 2
    torque = _torque(radius, density, static, tidal, surface_gravity, ocean, gravity)
    inertia = 8 * np.pi / 15 * radial_moment(radius, density, 5, ocean + 1)
    tide = 0.75 * (2 * np.pi / period) ** 2 * radius[-1] ** 2 / surface_gravity
    return eccentricity * radius[-1] * tide * np.abs(torque) / inertia


@_compiled
def _torque(
    radius: NDArray,
    density: NDArray,
    static: NDArray,
    tidal: NDArray,
    surface_gravity: NDArray,
    ocean: int,
    gravity: float,
) -> NDArray:
    """The torque on the shell over e n^2, per metre of equilibrium tide."""
    layers, models = radius.shape
    # The tide plus the deep interior's figure, as multiples of the tide, are 1 + deep / r^5.
    deep_static, deep_tidal, torque = np.zeros(models), np.zeros(models), np.zeros(models)
    surface = radius[layers - 1]
    for j in range(layers):
        r, rho, z0, z = radius[j], density[j], static[j], tidal[j]
        above, covered = density[min(j + 1, layers - 1)], 1.0 * (j + 1 < layers)
        if j < ocean:
            for i in range(models):
                pull = 0.8 * np.pi * gravity * (rho[i] - above[i]) * r[i] ** 4
                pull *= surface[i] ** 2 / surface_gravity[i]
                deep_static[i] += pull * z0[i]
                deep_tidal[i] += pull * z[i]
            continue
        in_shell = 1.0 * (j > ocean)
        for i in range(models):
            outer = covered * above[i]
            figure = z0[i] - z[i] + (z0[i] * deep_tidal[i] - z[i] * deep_static[i]) / r[i] ** 5
            inertial = (in_shell * rho[i] - outer) * z[i]
            torque[i] += 16 * np.pi / 15 * r[i] ** 4 * (6 * (rho[i] - outer) * figure + inertial)
    return torque
