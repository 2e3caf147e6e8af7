"""Named arrays as the rows of one matrix."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.prior import Arrays, element_names


class Layout:
    """A matrix has one row for each element of each variable, and one column for each model.

    >>> Layout({"a": (), "y": (2,)}).labels
    ('a', 'y[0]', 'y[1]')
    """

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes, self.slices, self.size = dict(shapes), {}, 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(n for name, shape in self.shapes.items() for n in element_names(name, shape))

    def rows(self, labels: Sequence[str]) -> NDArray:
        index = {label: row for row, label in enumerate(self.labels)}
        return np.array([index[label] for label in labels], dtype=int)

    def empty(self, n: int) -> NDArray:
        """A matrix for ``n`` models. Its longer axis is contiguous, which makes numpy fastest."""
        return np.empty((self.size, n), order="F" if self.size > n else "C")

    def stack(self, arrays: Arrays) -> NDArray:
        """The matrix, from arrays of shape ``(models, *shape)``."""
        blocks = [arrays[name].reshape(len(arrays[name]), -1).T for name in self.shapes]
        return np.concatenate(blocks, out=self.empty(blocks[0].shape[1]))

    def unstack(self, matrix: NDArray) -> Arrays:
        return {
            name: matrix[self.slices[name]].T.reshape(matrix.shape[1], *shape)
            for name, shape in self.shapes.items()
        }
