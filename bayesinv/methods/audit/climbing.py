"""Climbs to peaks of the posterior, many at once, and the shapes of the peaks.

Everything here is in the prior's unbounded space, where no peak is at a bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.start import Evaluated

_STRIDES = np.array([3.0, 1.0, 0.3, 0.05])  # of each quasi-Newton step, all tried at once
_LONGEST = 1.0  # of a step, in the prior's standard deviations
_LEVEL = 0.02  # a gain in log density that counts as none
_FLOOR = -1e250


class Peak(NamedTuple):
    """A Gaussian in the unbounded space, with the posterior's height and curvature at one point."""

    z: NDArray
    axes: NDArray
    """Its principal axes as columns, each one standard deviation long."""
    log_mass: float


def evaluate(density: Capped, z: NDArray) -> tuple[NDArray, Evaluated]:
    """The log posterior density of ``z``, of shape ``(d, ...)``, and the flattened points."""
    points = Evaluated.at(density, density.prior.from_unbounded(z.reshape(len(z), -1)))
    fit = np.maximum(points.log_likelihood, _FLOOR).reshape(z.shape[1:])
    return fit - 0.5 * (z**2 + np.log(2 * np.pi)).sum(axis=0), points


def _never(points: Evaluated) -> NDArray:
    return np.zeros(len(points.log_prior), dtype=bool)


@np.errstate(all="ignore")
def climb(
    density: Capped, x: NDArray, arrived: Callable[[Evaluated], NDArray] = _never
) -> Evaluated:
    """Where BFGS ends from each column of ``x``. A climb stops early once it has ``arrived``."""
    z = density.prior.to_unbounded(x).clip(-8, 8)
    d, n = z.shape
    height, ends = evaluate(density, z)
    at_home = arrived(ends)  # those that start among the draws go on to the very top
    inverse = np.tile(np.eye(d), (n, 1, 1))
    steps, slopes, stalls = np.zeros((n, d)), np.zeros((n, d)), np.zeros(n)
    small, reach = np.full(n, 1e-4), np.full(n, 0.1)
    for iteration in range(min(30 + 4 * d, 150)):
        if not len(at := np.flatnonzero(stalls < 3)):
            break
        shifted = z[:, at, None] + small[at, None] * np.eye(d)[:, None]
        nearby = evaluate(density, shifted)[0]
        slope = (
            np.where(nearby > _FLOOR, nearby - height[at, None], 0).clip(-1e100, 1e100)
            / small[at, None]
        )
        inverse[at] = _updated(inverse[at], steps[at], slopes[at] - slope, iteration == 1)
        step = np.einsum("nab,nb->na", inverse[at], slope)
        step *= np.minimum(1, reach[at] / (np.abs(step).max(axis=1) + 1e-300))[:, None]
        trials = z[:, at, None] + np.nan_to_num(step).T[:, :, None] * _STRIDES
        heights, points = evaluate(density, trials)
        best, each = heights.argmax(axis=1), np.arange(len(at))
        gain = heights[each, best] - height[at]
        rose, length = gain > 0, np.abs(step).max(axis=1) * _STRIDES[best]
        slopes[at], steps[at] = slope, step * (rose * _STRIDES[best])[:, None]
        reach[at] = np.where(
            rose, np.minimum(10 * length, _LONGEST), 0.02 * np.abs(step).max(axis=1)
        )
        small[at] = (1e-3 * reach[at]).clip(1e-7, 1e-4)
        stalls[at] = np.where(gain < _LEVEL, stalls[at] + 1, 0)
        if len(up := at[rose]):
            reached = points.take((each * len(_STRIDES) + best)[rose])
            z[:, up], height[up] = trials[:, each, best][:, rose], heights[each, best][rose]
            ends.x[:, up], ends.log_prior[up], ends.log_likelihood[up] = reached
            stalls[up[arrived(reached) & ~at_home[up]]] = 3
    return ends


def _updated(inverse: NDArray, step: NDArray, change: NDArray, rescale: bool) -> NDArray:
    """The BFGS update of inverse Hessians, for the climbs whose last step showed a curvature."""
    overlap = np.vecdot(step, change)
    rho = np.where(overlap > 1e-12, 1 / overlap, 0.0)[:, None, None]
    if rescale:
        scale = np.where(overlap > 1e-12, 10 * overlap / np.vecdot(change, change), 1.0)
        inverse = inverse * np.minimum(scale, 1)[:, None, None]
    moved = np.einsum("nab,nb->na", inverse, change)
    cross = step[:, :, None] * moved[:, None]
    along = (1 + rho * np.vecdot(change, moved)[:, None, None]) * step[:, :, None] * step[:, None]
    updated = inverse + rho * (along - cross - cross.mT)
    return np.where(np.isfinite(updated).all(axis=(1, 2))[:, None, None], updated, inverse)


def shapes(density: Capped, x: NDArray) -> list[Peak]:
    """Laplace's approximation at each column of ``x``, from differences over about its width."""
    if not x.size:
        return []
    z = density.prior.to_unbounded(x).clip(-8, 8)
    (d, n), identity = z.shape, np.eye(len(z))
    height = evaluate(density, z)[0]
    widths, fall = _widths(
        density, z, height, np.tile(identity, (n, 1, 1)), np.full((n, d), 0.02), 0.3
    )
    a, b = np.triu_indices(d, 1)
    curvature = fall[:, :, None] * identity
    if d > 1:
        shifts = (identity[:, a] + identity[:, b])[:, None] * widths.T[:, :, None]
        corners = evaluate(density, z[:, :, None, None] + np.stack([shifts, -shifts], axis=-1))[0]
        both = (2 * height[:, None] - corners.sum(axis=2) - fall[:, a] - fall[:, b]) / 2
        most = np.sqrt(fall[:, a] * fall[:, b])
        both = np.where(np.abs(both) < 3 * most + 1, both.clip(-most, most), 0.0)
        curvature[:, a, b] = curvature[:, b, a] = both
    precisions, directions = np.linalg.eigh(curvature / widths[:, :, None] / widths[:, None])
    # Along a curved ridge there is no curvature at the point itself, so each axis is measured anew.
    guess = np.maximum(np.abs(precisions), 4.0) ** -0.5
    widths, fall = _widths(density, z, height, directions, guess, 1.0)
    spreads = np.minimum(widths / np.sqrt(fall), 1.0)  # none is wider than the prior
    log_masses = height + np.log(spreads * np.sqrt(2 * np.pi)).sum(axis=1)
    return [
        Peak(*peak) for peak in zip(z.T, directions * spreads[:, None], log_masses, strict=True)
    ]


def _widths(
    density: Capped, z: NDArray, height: NDArray, axes: NDArray, widths: NDArray, wanted: float
) -> tuple[NDArray, NDArray]:
    """Steps along each of the ``axes``, and their second differences, which are near ``wanted``."""
    for power in (0.5, 0.35, 0.25, 0.0):
        shifts = (axes * widths[:, None]).transpose(1, 0, 2)
        sides = evaluate(density, z[:, :, None, None] + np.stack([shifts, -shifts], axis=-1))[0]
        # Where one side falls off a cliff, or has no solution, the other tells the width.
        falls = height[:, None, None] - sides
        gentle = np.abs(falls).min(axis=2)
        cliff = falls.max(axis=2) > 20 * (gentle + 0.02)
        fall = np.where(cliff, 2 * gentle, np.abs(falls.sum(axis=2))).clip(1e-9, 1e4)
        widths = (widths * (wanted / fall).clip(1e-3, 100) ** power).clip(1e-9, 0.5)
    return widths, fall
