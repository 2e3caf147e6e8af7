"""The giant-planet equations under scipy's solve_ivp and brentq, sharing only the tables."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from bayesinv.physics.constants import BAR, G
from bayesinv.physics.giant import equation_of_state as tables

X = tables.nodes(tables.PRESSURES)


def row(table, grid, at):
    position = (at - grid[0]) / grid[1]
    i = min(int(position), grid[2] - 2)
    return table[i] + (position - i) * (table[i + 1] - table[i])


@np.errstate(all="ignore")
def radius(eos, mass, core_mass, z, surface_temperature, spin, rtol=1e-5):
    """In m, or NaN. Searches for the pressure at the core's boundary, and at the centre."""
    log_t, gas, heavy = row(
        eos.adiabats, tables.SURFACE_TEMPERATURES, np.log(surface_temperature)
    ).T
    envelope = np.log((1 - z) * np.exp(gas) + z * np.exp(heavy))

    def slopes(x, state, log_volume):
        r, m = np.exp(np.minimum(state, 200))
        volume = np.exp(np.interp(x, X, log_volume))
        change = -BAR * np.exp(x) * volume / (r * max(G * m / r**2 - 2 / 3 * spin**2 * r, 1e-9))
        return change, 4 * np.pi * r**3 / (volume * m) * change

    def unbound(x, state, log_volume):
        return np.log(G / spin**2 * 1.5) + state[1] - 3 * state[0] - 1e-3

    unbound.terminal = True
    options = {"rtol": rtol / 100, "atol": rtol, "events": unbound}

    def core(depth, x0):
        """ln r and ln m at x0, in a core whose centre is ``depth`` higher in x."""
        table = row(eos.core, tables.TEMPERATURES, np.interp(x0, X, log_t))
        centre, span = x0 + depth, 1e-4 * depth
        rho = np.exp(-np.interp(centre, X, table))
        r = np.sqrt(span * BAR * np.exp(centre) / (2 / 3 * np.pi * G * rho**2))
        start = np.log([r, 4 / 3 * np.pi * rho * r**3])
        return solve_ivp(slopes, (centre - span, x0), start, args=(table,), **options).y[:, -1]

    def shoot(x0):
        ends = (-7, np.log(max(20 - x0, 1)))
        if not core(np.exp(ends[0]), x0)[1] < np.log(core_mass) < core(np.exp(ends[1]), x0)[1]:
            return np.nan, np.nan
        depth = brentq(lambda d: core(np.exp(d), x0)[1] - np.log(core_mass), *ends, xtol=rtol)
        outer = solve_ivp(slopes, (x0, 0), core(np.exp(depth), x0), args=(envelope,), **options)
        return (
            (np.nan, np.nan)
            if outer.status
            else (np.exp(outer.y[0, -1]), outer.y[1, -1] - np.log(mass))
        )

    above = max(15.0, min(24.0, 19 + 2 * np.log(mass / 1.9e27)))
    for below in np.arange(above, 4, -0.7)[1:]:
        if shoot(below)[1] < 0:
            root = brentq(lambda x: np.nan_to_num(shoot(x)[1], nan=1.0), below, above, xtol=rtol)
            size, excess = shoot(root)
            return size if abs(excess) < 1e-3 else np.nan
        above = below
    return np.nan
