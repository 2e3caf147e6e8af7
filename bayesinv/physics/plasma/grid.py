"""The stretched, staggered grid of the MHD solver, in moon radii."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_EVEN_TO = 1.35
_SUBDIVISIONS = 8


class Grid:
    """One axis serves x, y and z: spacing ``dx`` near the moon, then wider until past ``box``."""

    def __init__(self, dx: float, box: float) -> None:
        widths = [dx] * math.ceil(_EVEN_TO / dx)
        while sum(widths) < box:
            widths.append(widths[-1] * (1 + 1.2 * dx))
        half = np.cumsum([0.0, *widths])
        self.dx, self.box, self.size = dx, box, 2 * len(widths)
        self.faces = np.concatenate([-half[:0:-1], half])
        self.centres = (self.faces[1:] + self.faces[:-1]) / 2
        self.widths = np.diff(self.faces)
        self.gaps = np.diff(self.centres, prepend=2 * self.centres[0] - self.centres[1])
        """From the centre below each cell to its own."""

    @cached_property
    def points(self) -> NDArray:
        """Cell centres, ``(size, size, size, 3)``."""
        return np.stack(np.meshgrid(*[self.centres] * 3, indexing="ij"), axis=-1)

    @cached_property
    def fluid(self) -> NDArray:
        return np.linalg.norm(self.points, axis=-1) >= 1

    def cell_means(self, density: Callable[[NDArray, NDArray], NDArray]) -> NDArray:
        """``density(r, x)`` in each fluid cell, conserving a layer far thinner than a cell."""
        near, radius, x, cell = self._skin
        r = np.maximum(np.linalg.norm(self.points, axis=-1), 1)
        coarse = np.where(self.fluid & ~near, density(r, self.points[..., 0]), 0.0)
        fine = np.bincount(cell, density(radius, x), near.size) / _SUBDIVISIONS**3
        return coarse + fine.reshape(near.shape)

    @cached_property
    def _skin(self) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """The cells near the surface; and r, x and the receiving cell of their sub-points."""
        near = np.abs(np.linalg.norm(self.points, axis=-1) - 1) < 1.8 * self.dx
        steps = ((np.arange(_SUBDIVISIONS) + 0.5) / _SUBDIVISIONS - 0.5) * self.dx
        offsets = np.stack(np.meshgrid(*[steps] * 3), axis=-1).reshape(-1, 3)
        points = (self.points[near][:, None] + offsets).reshape(-1, 3)
        radius = np.linalg.norm(points, axis=1)
        points, radius = points[radius >= 1], radius[radius >= 1]
        cell, lost = np.zeros(len(points), dtype=int), np.arange(len(points))
        for lift in np.arange(12) * self.dx / 4:  # out of a solid cell, to the first fluid one
            index = np.searchsorted(self.faces, points[lost] * (1 + lift)) - 1
            cell[lost] = np.ravel_multi_index(tuple(index.T), near.shape)
            lost = lost[~self.fluid.ravel()[cell[lost]]]
        return near, radius, points[:, 0].copy(), cell

    def interpolate(self, field: NDArray, points: NDArray) -> NDArray:
        """A field ``(3, size, size, size)``, stored on each cell's lower faces, at ``(..., 3)``."""
        from scipy.ndimage import map_coordinates

        index = np.arange(self.size)
        on_faces, on_centres = (
            np.interp(points, x, index) for x in (self.faces[:-1], self.centres)
        )
        at = [
            np.moveaxis(np.where(own, on_faces, on_centres), -1, 0) for own in np.eye(3, dtype=bool)
        ]
        return np.stack(
            [map_coordinates(field[k], at[k], float, order=1) for k in range(3)], axis=-1
        )
