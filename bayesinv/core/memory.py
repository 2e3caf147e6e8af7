"""The calls that a run has made, so that its final draws need not be computed again."""

import numpy as np
from numpy.typing import NDArray

MOST_NUMBERS = 12_000_000
"""Of predictions. When there are more, the half that fit the data worst are forgotten."""
_MOST_MODELS = 4_000_000
_LEAST_MODELS = 4000  # if fewer fit, they are unlikely to be the ones that are asked for


class Memory:
    """Log likelihoods and predictions of ``size`` numbers each, found by their coordinates."""

    def __init__(self, size: int) -> None:
        self.capacity = MOST_NUMBERS // size if MOST_NUMBERS // size >= _LEAST_MODELS else 0
        """How many models' predictions it holds."""
        self._fits, self._predictions = _Table(_MOST_MODELS), _Table(self.capacity)

    def add(self, coordinates: NDArray, log_likelihood: NDArray, predictions: NDArray) -> None:
        solved = np.flatnonzero(log_likelihood > -np.inf)
        keys, fits = _keys(coordinates)[solved], log_likelihood[solved]
        self._fits.add(keys, fits, np.empty((0, len(keys))))
        if self.capacity:
            self._predictions.add(keys, fits, predictions[:, solved])

    def log_likelihood(self, coordinates: NDArray) -> NDArray:
        """NaN where it is not known."""
        found, (_, fits, _) = self._fits.find(_keys(coordinates))
        known = np.full(len(found), np.nan)
        known[found] = fits
        return known

    def fill(self, coordinates: NDArray, predictions: NDArray) -> NDArray:
        """Write the columns that are known, and give the indices of the rest."""
        found, (_, _, known) = self._predictions.find(_keys(coordinates))
        if found.any():
            predictions[:, found] = known
        return np.flatnonzero(~found)


class _Table:
    """Keys, log likelihoods and columns, in batches that are joined only when needed."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._count = capacity, 0
        self._batches: list[tuple[NDArray, ...]] = []

    def add(self, *batch: NDArray) -> None:
        self._batches.append(batch)
        self._count += len(batch[0])
        if self._count > self._capacity:
            whole, self._count = self._joined(), self._capacity // 2
            best = np.argpartition(-whole[1], self._count)[: self._count]
            self._batches = [tuple(x[..., best] for x in whole)]

    def find(self, keys: NDArray) -> tuple[NDArray, tuple[NDArray, ...]]:
        if not self._count:
            return np.zeros(len(keys), dtype=bool), (np.empty(0),) * 3
        whole = self._joined()
        order = np.argsort(whole[0])
        at = order[np.searchsorted(whole[0][order], keys).clip(max=len(order) - 1)]
        found = whole[0][at] == keys
        return found, tuple(x[..., at[found]] for x in whole)

    def _joined(self) -> tuple[NDArray, ...]:
        if len(self._batches) > 1:
            columns = zip(*self._batches, strict=True)
            self._batches = [tuple(np.concatenate(parts, axis=-1) for parts in columns)]
        return self._batches[0]


def _keys(coordinates: NDArray) -> NDArray:
    """A 64-bit hash of each column."""
    keys = np.zeros(coordinates.shape[1], dtype=np.uint64)
    for row in np.ascontiguousarray(coordinates, dtype=float).view(np.uint64):
        for _ in range(2):
            keys = (keys ^ row ^ (keys >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return keys
