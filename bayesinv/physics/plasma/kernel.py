"""The time steps of the MHD solver, in code units and float32.

Density, velocity and pressure sit at cell centres, the field b on faces, and E and J on edges, so
that div b stays zero. An index names a cell, its lower faces and its lower edges. One step sweeps
the planes of constant x once, keeping J and E for only two planes, which stay in the cache.

A plane is one flat array of several fields. The kernel is compiled for each grid size, so that
every offset is a constant, which is what lets the compiler vectorise these loops.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

# The fields in a plane of each array.
RHO, UX, UY, UZ, PRESSURE, STATE_FIELDS = range(6)
B, VACUUM, MAGNETIC_FIELDS = 0, 3, 6  # each has three components
APPLIED, EDGE_WEIGHT, NEUTRALS, SPONGE, FLUID, FIXED_FIELDS = 0, 3, 6, 7, 8, 9
_J, _CELL_E, _EDGE_E, _WORK_FIELDS = 0, 3, 6, 9
# Reciprocals of a cell's width, of the gap below it and of the span across it, along y and z.
WIDTH_Y, WIDTH_Z, GAP_Y, GAP_Z, SPAN_Y, SPAN_Z, INNER, METRIC_FIELDS = range(8)

_f = np.float32
_ZERO, _QUARTER, _THIRD, _HALF, _TWO_THIRDS, _ONE = map(_f, (0, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 1))
_inlined = numba.njit(inline="always")


def layout(size: int) -> tuple[int, int]:
    """The padding before a plane's first field, and the stride from one field to the next."""
    pad = 16 * (size // 16 + 1)
    return pad, (
        size * size + pad
    ) // 32 * 32 + 48  # an odd number of cache lines, so that sets are shared


@_inlined
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@_inlined
def _face(own: float, other: float, fluid: float, inward: float) -> tuple[Any, Any, Any]:
    """The rates of inflow and outflow through a face, and its net inward rate."""
    speed = inward * (own + _HALF * fluid * (other - own))
    return fluid * _larger(speed, _ZERO), _larger(-speed, _ZERO), speed


@_inlined
def _carried(rates: tuple, down: NDArray, up: NDArray, q: NDArray, at: int, n: int) -> float:
    """What comes in through a cell's six faces, each at its rate, of the field ``at``."""
    r0, r1, r2, r3, r4, r5 = rates
    along_x = r0 * down[at] + r1 * up[at]
    return along_x + r2 * q[at - n] + r3 * q[at + n] + r4 * q[at - 1] + r5 * q[at + 1]


@cache
def stepper(size: int) -> Callable[..., None]:
    """The compiled ``advance`` for a grid of ``size`` cells a side."""
    pad, s = layout(size)
    n, cells = size, size * size

    @numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
    def advance(
        old: NDArray,
        new: NDArray,
        magnetic: NDArray,
        fixed: NDArray,
        metric: NDArray,
        along_x: NDArray,
        constants: NDArray,
    ) -> None:
        """One step, from the fluid in ``old`` to ``new``. Arrays have a ghost plane at each end."""
        dt, light2, damping, rho0, p0, loading, slow, fast, recombination = constants
        rate = _ONE / dt
        # Restating the shapes makes the distances between planes constants too.
        old = old.reshape((n + 2, pad + STATE_FIELDS * s))
        magnetic = magnetic.reshape((n + 2, pad + MAGNETIC_FIELDS * s))
        fixed = fixed.reshape((n + 2, pad + FIXED_FIELDS * s))
        ring = np.zeros((3, pad + _WORK_FIELDS * s), np.float32)
        before, work, after = ring[0], ring[1], ring[2]
        for i in range(1, n + 1):
            b = magnetic[i]
            b_up = magnetic[i + 1]
            c = fixed[i]
            c_down = fixed[i - 1]
            c_up = fixed[i + 1]
            wx, gx, span_x, inner_x = along_x[0, i], along_x[1, i], along_x[2, i], along_x[3, i]

            # J = curl b, in the next plane.
            gx_up = along_x[1, i + 1]
            for m in range(pad, pad + cells):
                gy, gz = metric[GAP_Y * s + m], metric[GAP_Z * s + m]
                bx, by, bz = b_up[m], b_up[s + m], b_up[2 * s + m]
                after[m] = (bz - b_up[2 * s - n + m]) * gy - (by - b_up[s - 1 + m]) * gz
                after[s + m] = (bx - b_up[m - 1]) * gz - (bz - b[2 * s + m]) * gx_up
                after[2 * s + m] = (by - b[s + m]) * gx_up - (bx - b_up[m - n]) * gy

            # The field and the force in each cell. The force waits in the rows of the edges' E.
            for m in range(pad, pad + cells):
                bx = c[m] + _HALF * (b[m] + b_up[m])
                by = c[s + m] + _HALF * (b[s + m] + b[s + n + m])
                bz = c[2 * s + m] + _HALF * (b[2 * s + m] + b[2 * s + 1 + m])
                x, y, z, w = m, s + m, 2 * s + m, EDGE_WEIGHT * s
                jx = c[w + x] * work[x] + c[w + x + 1] * work[x + 1]
                jx += c[w + x + n] * work[x + n] + c[w + x + n + 1] * work[x + n + 1]
                jy = c[w + y] * work[y] + c[w + y + 1] * work[y + 1]
                jy += c_up[w + y] * after[y] + c_up[w + y + 1] * after[y + 1]
                jz = c[w + z] * work[z] + c[w + z + n] * work[z + n]
                jz += c_up[w + z] * after[z] + c_up[w + z + n] * after[z + n]
                work[_CELL_E * s + x], work[_EDGE_E * s + x] = bx, jy * bz - jz * by
                work[_CELL_E * s + y], work[_EDGE_E * s + y] = by, jz * bx - jx * bz
                work[_CELL_E * s + z], work[_EDGE_E * s + z] = bz, jx * by - jy * bx

            # The fluid, upwind and with every loss implicit; then each cell's E = -u x B.
            q, down, up, out = old[i], old[i - 1], old[i + 1], new[i]
            for m in range(pad, pad + cells):
                x, y, z, p, f = UX * s + m, UY * s + m, UZ * s + m, PRESSURE * s + m, FLUID * s + m
                rho, ux, uy, uz, pressure = q[m], q[x], q[y], q[z], q[p]
                wy, wz = metric[WIDTH_Y * s + m], metric[WIDTH_Z * s + m]
                a0, o0, v0 = _face(ux, down[x], c_down[f], wx)
                a1, o1, v1 = _face(ux, up[x], c_up[f], -wx)
                a2, o2, v2 = _face(uy, q[y - n], c[f - n], wy)
                a3, o3, v3 = _face(uy, q[y + n], c[f + n], -wy)
                a4, o4, v4 = _face(uz, q[z - 1], c[f - 1], wz)
                a5, o5, v5 = _face(uz, q[z + 1], c[f + 1], -wz)
                f0, f1, f2, f3 = a0 * down[m], a1 * up[m], a2 * q[m - n], a3 * q[m + n]
                f4, f5 = a4 * q[m - 1], a5 * q[m + 1]
                inflow, outflow = f0 + f1 + f2 + f3 + f4 + f5, o0 + o1 + o2 + o3 + o4 + o5
                squeeze = _TWO_THIRDS * (v0 + v1 + v2 + v3 + v4 + v5)

                bx = work[_CELL_E * s + m]
                by = work[(_CELL_E + 1) * s + m]
                bz = work[(_CELL_E + 2) * s + m]
                speed2 = ux * ux + uy * uy + uz * uz
                sponge = c[SPONGE * s + m]
                neutrals = c[NEUTRALS * s + m]
                source, loss = loading * neutrals, recombination * rho
                collisions = neutrals * np.sqrt(slow + fast * speed2)
                drag = source + rho * collisions
                # The field's inertia caps the Alfven speed, and only hastens the steady state.
                inertia = _larger(rho, (bx * bx + by * by + bz * bz) / light2) * rate

                fluxes = (f0, f1, f2, f3, f4, f5)
                px = _carried(fluxes, down, up, q, x, n)
                py = _carried(fluxes, down, up, q, y, n)
                pz = _carried(fluxes, down, up, q, z, n)
                heat = _carried((a0, a1, a2, a3, a4, a5), down, up, q, p, n)
                px -= span_x * (c_up[f] * (up[p] - pressure) - c_down[f] * (down[p] - pressure))
                py -= metric[SPAN_Y * s + m] * (
                    c[f + n] * (q[p + n] - pressure) - c[f - n] * (q[p - n] - pressure)
                )
                pz -= metric[SPAN_Z * s + m] * (
                    c[f + 1] * (q[p + 1] - pressure) - c[f - 1] * (q[p - 1] - pressure)
                )

                # Solid cells have no velocity or pressure, and the outermost keep upstream values.
                live = inner_x * metric[INNER * s + m]
                held, live = _ONE - live, live * c[f]
                scale = live / (inertia + inflow + drag + sponge * rho)
                ux = held + scale * (inertia * ux + px + work[_EDGE_E * s + m] + sponge * rho)
                uy = scale * (inertia * uy + py + work[(_EDGE_E + 1) * s + m])
                uz = scale * (inertia * uz + pz + work[(_EDGE_E + 2) * s + m])
                rho = (_THIRD * rate * rho + inflow + source + sponge * rho0) / (
                    _THIRD * rate + outflow + loss + sponge
                )
                heat += (
                    (rate + _larger(squeeze, _ZERO)) * pressure
                    + _THIRD * drag * speed2
                    + sponge * p0
                )
                cooling = rate + outflow + _larger(-squeeze, _ZERO) + collisions + loss + sponge
                out[m] = rho0 + live * (_larger(rho, _f(0.02) * rho0) - rho0)
                out[x], out[y], out[z], out[p] = ux, uy, uz, held * p0 + live * heat / cooling
                work[_CELL_E * s + m] = uz * by - uy * bz
                work[(_CELL_E + 1) * s + m] = ux * bz - uz * bx
                work[(_CELL_E + 2) * s + m] = uy * bx - ux * by

            # E on edges.
            for m in range(pad, pad + cells):
                x, y, z = _CELL_E * s + m, (_CELL_E + 1) * s + m, (_CELL_E + 2) * s + m
                gy, gz = metric[GAP_Y * s + m], metric[GAP_Z * s + m]
                ex = work[x] + work[x - 1] + work[x - n] + work[x - n - 1]
                ey = work[y] + work[y - 1] + before[y] + before[y - 1]
                ez = work[z] + work[z - n] + before[z] + before[z - n]
                eta_x = _QUARTER / _larger(wx, _larger(gy, gz))
                eta_y = _QUARTER / _larger(metric[WIDTH_Y * s + m], _larger(gx, gz))
                eta_z = _QUARTER / _larger(metric[WIDTH_Z * s + m], _larger(gx, gy))
                w = EDGE_WEIGHT * s + m
                work[_EDGE_E * s + m] = c[w] * ex + eta_x * work[m]
                work[(_EDGE_E + 1) * s + m] = c[s + w] * ey + eta_y * work[s + m]
                work[(_EDGE_E + 2) * s + m] = c[2 * s + w] * ez + eta_z * work[2 * s + m]

            # An edge that touches no fluid is a vacuum with slow light, steady only at J = 0.
            if along_x[4, i]:
                for m in range(pad, pad + 3 * s):
                    inside, current = c[EDGE_WEIGHT * s + m] == _ZERO, work[m]
                    vacuum = b[VACUUM * s + m] + (dt * light2 * current if inside else _ZERO)
                    outside = work[_EDGE_E * s + m]
                    b[VACUUM * s + m] = vacuum
                    work[_EDGE_E * s + m] = vacuum + damping * current if inside else outside

            # Faraday's law, one plane behind, whose old field nothing needs any more.
            if i > 2:
                b_down, wx_down = magnetic[i - 1], along_x[0, i - 1]
                for m in range(pad, pad + cells):
                    x, y, z = _EDGE_E * s + m, (_EDGE_E + 1) * s + m, (_EDGE_E + 2) * s + m
                    wy, wz = metric[WIDTH_Y * s + m], metric[WIDTH_Z * s + m]
                    keep = metric[INNER * s + m] / (_ONE + dt * c_down[SPONGE * s + m])
                    curl_x = (before[z + n] - before[z]) * wy - (before[y + 1] - before[y]) * wz
                    curl_y = (before[x + 1] - before[x]) * wz - (work[z] - before[z]) * wx_down
                    curl_z = (work[y] - before[y]) * wx_down - (before[x + n] - before[x]) * wy
                    b_down[m] = keep * (b_down[m] - dt * curl_x)
                    b_down[s + m] = keep * (b_down[s + m] - dt * curl_y)
                    b_down[2 * s + m] = keep * (b_down[2 * s + m] - dt * curl_z)

            for m in range(pad, pad + 3 * s):
                work[m] = after[m]
            for m in range(pad + (_CELL_E + 1) * s, pad + _WORK_FIELDS * s):
                before[m] = work[m]

    return advance
