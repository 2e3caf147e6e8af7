"""Drawing by rejection, and measuring the share of draws that are kept."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

LEAST_ACCEPTANCE = 1e-5
_BATCH = 16_384
_WANTED, _ENOUGH = 10_000, 400  # passes, for errors of 0.01 and 0.05 in the log of the share

Refusal = Callable[[int, int], Exception]
"""The error to raise when only so many of so many draws were kept."""


def hopeless(kept: int, tried: int) -> bool:
    """Whether the share that is kept is surely below `LEAST_ACCEPTANCE`."""
    return kept + 3 * math.sqrt(kept) + 5 < LEAST_ACCEPTANCE * tried


def gather(attempt: Callable[[int], NDArray], n: int, refusal: Refusal) -> NDArray:
    """``n`` columns, where ``attempt(size)`` gives those of ``size`` draws that it accepts."""
    parts: list[NDArray] = []
    kept = tried = 0
    while kept < n:
        if hopeless(kept, tried):
            raise refusal(kept, tried)
        size = min(_BATCH, -(-(n - kept) * (tried + 1) // (kept + 1)))
        size += size // 16 if tried else 0
        parts.append(attempt(size))
        kept, tried = kept + parts[-1].shape[1], tried + size
    return np.concatenate(parts, axis=1)[:, :n]


def log_share(batches: Iterator[NDArray], cheap: int, refusal: Refusal) -> tuple[float, float]:
    """The log of the share of True in endless batches, and its standard error.

    The error is at most 0.01 if ``cheap`` draws can achieve that, and otherwise at most 0.05.
    """
    kept = tried = 0
    while kept < (_WANTED if tried < cheap else _ENOUGH):
        if hopeless(kept, tried):
            raise refusal(kept, tried)
        passed = next(batches)
        kept, tried = kept + int(passed.sum()), tried + len(passed)
    return math.log(kept / tried), math.sqrt((1 - kept / tried) / kept)
