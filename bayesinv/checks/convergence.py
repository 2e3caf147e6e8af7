"""Rank-normalised R-hat and bulk effective sample size (Vehtari et al. 2021).

They equal ArviZ's, whose import alone takes longer than an inversion.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from bayesinv.checks.verdict import Check
from bayesinv.core.circular import unwrap
from bayesinv.core.prior import Arrays, scalars

MOST_R_HAT = 1.01
LEAST_ESS = 400


class Convergence(NamedTuple):
    """By name, for each quantity that varies."""

    r_hat: dict[str, float]
    ess: dict[str, float]

    @property
    def worst_r_hat(self) -> float:
        return max(self.r_hat.values(), default=np.inf)

    @property
    def least_ess(self) -> float:
        return min(self.ess.values(), default=0.0)

    def checks(self) -> list[Check]:
        if not self.r_hat:
            return [Check("r_hat", False, "not converged: every draw is the same")]
        r_hat, worst = self.worst_r_hat, max(self.r_hat, key=self.r_hat.__getitem__)
        ess, least = self.least_ess, min(self.ess, key=self.ess.__getitem__)
        agree, enough = r_hat <= MOST_R_HAT, ess >= LEAST_ESS
        said = f"R-hat of {worst} is {r_hat:.3f}", f"{least} has {ess:.0f} effective draws"
        failures = (
            f"not converged: {said[0]}, above {MOST_R_HAT}; ask for more draws or a larger budget",
            f"not converged: {said[1]}, under {LEAST_ESS}; ask for more draws or a larger budget",
        )
        return [
            Check("r_hat", agree, said[0] if agree else failures[0], r_hat, MOST_R_HAT),
            Check("ess_bulk", enough, said[1] if enough else failures[1], ess, LEAST_ESS),
        ]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks())


def diagnose(
    draws: Mapping[str, NDArray], periods: Mapping[str, tuple[float, float]] | None = None
) -> Convergence:
    """``draws`` have the shape ``(independent runs, draws, ...)``. ``periods`` marks angles."""
    draws = comparable(draws, periods)
    result, scores = Convergence({}, {}), np.empty(0)
    for name, chains in draws.items():
        # What differs only by rounding, such as fractions summed to one, is a constant.
        if not np.ptp(chains) > 1e-14 * np.abs(chains).max():
            continue
        half = chains.shape[1] // 2
        split = np.concatenate([chains[:, :half], chains[:, -half:]])
        if not scores.size:  # for every whole and half rank
            scores = ndtri((np.arange(2 * split.size + 1) / 2 - 0.375) / (split.size + 0.25))
        bulk, tail = (scores[_twice_rank(x)] for x in (split, np.abs(split - np.median(split))))
        result.r_hat[name], result.ess[name] = max(_r_hat(bulk), _r_hat(tail)), _ess(bulk)
    return result


def comparable(
    draws: Mapping[str, NDArray],
    periods: Mapping[str, tuple[float, float]] | None,
    around: Mapping[str, NDArray] | None = None,
) -> Arrays:
    """Each element on its own. An angle is cut opposite its centre, or that of ``around``."""
    found: Arrays = {}
    for name, x in draws.items():
        centres = scalars({name: (around or draws)[name]}, axes=2)
        for label, chains in scalars({name: x}, axes=2).items():
            found[label] = unwrap(chains, (periods or {}).get(name), centres[label])
    return found


def _twice_rank(x: NDArray) -> NDArray:
    _, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts + 1)[inverse].reshape(x.shape)


def _r_hat(chains: NDArray) -> float:
    within, n = chains.var(axis=1, ddof=1).mean(), chains.shape[1]
    return float(np.sqrt((n - 1) / n + chains.mean(axis=1).var(ddof=1) / max(within, 1e-30)))


def _ess(chains: NDArray) -> float:
    n = chains.shape[1]
    means = chains.mean(axis=1, keepdims=True)
    padded = 2 ** int(np.ceil(np.log2(2 * n)))
    power = (np.abs(np.fft.rfft(chains - means, padded)) ** 2).mean(axis=0)
    covariance = np.fft.irfft(power)[:n] / n
    rho = 1 - (covariance[0] * n / (n - 1) - covariance) / (covariance[0] + means.var(ddof=1))
    rho[0] = 1.0
    # Geyer's initial monotone sequence.
    pairs = rho[: n - n % 2].reshape(-1, 2).sum(axis=1)
    end = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    tau = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + max(rho[2 * end], 0.0)
    return float(chains.size / max(tau, 1 / np.log10(chains.size)))
