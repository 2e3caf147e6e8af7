"""The evidence, by bridge sampling (Meng & Wong 1996) between a posterior and a proposal."""

import math

import numpy as np
from numpy.typing import NDArray


def bridge(ours: NDArray, fresh: NDArray) -> tuple[float, float]:
    """The log evidence, and its error if all the draws are independent.

    Both arguments are logs of the unnormalised posterior over the proposal: ``ours`` at draws from
    the posterior, and ``fresh`` at draws from the proposal. Unlike the product of the tempering's
    mean weights, it has no error that grows with the number of stages.
    """
    log_z, odds = float(np.median(ours)), len(fresh) / len(ours)
    for _ in range(50):
        above = 1 / (1 + odds * np.exp((log_z - fresh).clip(-200, 200)))
        below = 1 / (np.exp((ours - log_z).clip(-200, 200)) + odds)
        change = math.log(above.mean() / below.mean())
        log_z += change
        if abs(change) < 1e-4:
            break
    variance = sum(terms.var() / terms.mean() ** 2 / len(terms) for terms in (above, below))
    return log_z, math.sqrt(variance) if np.isfinite(fresh).any() else math.inf
