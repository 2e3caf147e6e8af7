"""The particles of one SMC run, and the Metropolis-Hastings moves that mix them."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.parallel import check_cancelled
from bayesinv.core.target import Density
from bayesinv.methods.proposal import CrossedProposal, Proposal

_SURVIVING = 0.4  # the effective share of the particles after a stage's weighting
_PRIOR_SHARE = 0.2  # of a guided start, so that it cannot miss what the prior would find
_NEAR_ACCEPTANCE = 0.3
_BRIDGE_SWEEPS = 10


class Population:
    """Particles for the density exp(base + power gain), which at a power of 1 is the posterior.

    Its two halves are resampled apart, for the sake of `CrossedProposal`.
    """

    def __init__(
        self, density: Density, rng: np.random.Generator, size: int, start: Proposal | None
    ) -> None:
        self._density, self._rng, self._size, self._start = density, rng, size, start
        self.power, self._step, self._sweeps = 0.0, 0.5, 0
        self._fresh_rate, self._near_rate = 0.5, 0.0
        self._fresh_ratios: list[NDArray] = []
        state = np.ascontiguousarray(density.prior.gather(self._attempt, size))
        self.x, self._base, self._gain = state[:-2], state[-2], state[-1]

    def _attempt(self, n: int) -> NDArray:
        x = self._density.prior.propose(self._rng, n)
        if self._start:
            guided = self._rng.random(n) > _PRIOR_SHARE
            x[:, guided] = self._start.sample(self._rng, n)[0][:, guided]
        base, gain = self._evaluate(x)
        return np.vstack([x, base, gain]).compress(gain > -np.inf, axis=1)

    def _evaluate(self, x: NDArray) -> tuple[NDArray, NDArray]:
        log_prior, log_likelihood = self._density(x)
        if not self._start:
            return log_prior, log_likelihood
        guide = math.log(1 - _PRIOR_SHARE) + self._start.log_density(x)
        base = np.logaddexp(guide, math.log(_PRIOR_SHARE) + log_prior)
        return base, log_prior + log_likelihood - base

    def heat(self) -> NDArray:
        """Raise the power, and give the particles' new weights."""
        halves = self._gain.reshape(2, -1)
        gain, rise = (halves - halves.max(axis=1, keepdims=True)).ravel(), 1 - self.power

        def survives(rise: float) -> bool:
            weights = np.exp(np.maximum(rise * gain, -300))
            return bool(weights.sum() ** 2 > _SURVIVING * self._size * (weights @ weights))

        if survives(rise):
            self.power = 1.0
        else:
            low, high = -700.0, math.log(rise)
            for _ in range(16):
                middle = (low + high) / 2
                low, high = (middle, high) if survives(math.exp(middle)) else (low, middle)
            rise = math.exp(low)
            self.power += rise
        return np.exp(np.maximum(rise * gain, -60))

    @property
    def hopeless(self) -> bool:
        """Whether the best fit that further cooling could reach would still be a poor one."""
        reach = (len(self.x) + 10) / self.power
        return not self._start and self._gain.max() + reach < self._density.poor_fit

    def state(self) -> NDArray:
        """The coordinates, and under them the log density, with a floor beneath outliers."""
        density = self._base + self._gain
        return np.vstack([self.x, np.maximum(density, density.max() - 1000)])

    def fit(self, x: NDArray, weights: NDArray, iterations: int) -> None:
        self._proposal = CrossedProposal(x, weights, self._rng, iterations)
        self._fitted = self._proposal.log_density(self.x)
        self._fresh_ratios = []

    def resample(self, weights: NDArray) -> None:
        half = self._size // 2
        first, second = (systematic(part, half, self._rng) for part in np.split(weights, 2))
        chosen = np.concatenate([first, half + second])
        self.x, self._fitted = self.x.take(chosen, axis=1), self._fitted[chosen]
        self._base, self._gain = self._base[chosen], self._gain[chosen]

    def mix(self, forgotten: float, most: int) -> int:
        """Sweep until no coordinate is correlated with its start by more than ``forgotten``."""
        before = self.x.copy()
        for sweeps in range(1, most + 1):
            self.sweep(1)
            due = sweeps < 6 or sweeps % 2 == 0
            if due and memory(before, self.x) < forgotten:
                break
        return sweeps

    def sweep(self, count: int) -> None:
        for _ in range(count):
            check_cancelled()
            self._sweeps += 1
            # The kind of move that travels further gets three turns in four.
            fresh_is_better = self._fresh_rate > 0.25 * self._near_rate * self._step**2
            if fresh_is_better == bool(self._sweeps % 4):
                self._move_afresh()
            else:
                self._move_nearby()
            if self.power == 1 and self._sweeps % 4 == 0 and self._density.prior.parents:
                self._move_with_the_prior()

    def _move_afresh(self) -> None:
        self._fresh_rate, ratio = self._move(*self._proposal.sample(self._rng, self._size))
        self._fresh_ratios = [*self._fresh_ratios[1 - _BRIDGE_SWEEPS :], ratio]

    def _move_nearby(self) -> None:
        self._near_rate, _ = self._move(*self._proposal.nudge(self._rng, self.x, self._step))
        self._step = min(0.95, self._step * math.exp(1.5 * (self._near_rate - _NEAR_ACCEPTANCE)))

    def _move_with_the_prior(self) -> None:
        """Shift a parameter that bounds others, and carry them along. This enters their funnel."""
        prior, rng = self._density.prior, self._rng
        z, at = prior.to_unbounded(self.x), np.arange(self._size)
        rows = rng.choice(prior.parents, self._size)
        before = z[rows, at]
        z[rows, at] += 0.6 * rng.standard_normal(self._size)
        x = prior.from_unbounded(z)
        with np.errstate(invalid="ignore"):
            volume = prior.evaluate(self.x)[1] - prior.evaluate(x)[1]
        fitted = self._proposal.log_density(x)
        self._move(x, fitted, fitted - self._fitted + volume + 0.5 * (before**2 - z[rows, at] ** 2))

    def _move(
        self, x: NDArray, fitted: NDArray, shift: NDArray | float = 0.0
    ) -> tuple[float, NDArray]:
        """Accept or reject ``x``. Gives the rate, and log(density / proposal) at ``x``.

        ``shift`` corrects the odds of a move that is not reversible with respect to the proposal.
        """
        base, gain = self._evaluate(x)
        with np.errstate(invalid="ignore"):
            ratio = base + self.power * gain - fitted
            odds = ratio - self._ratio() + shift
        moved = np.flatnonzero(odds > -self._rng.standard_exponential(self._size))
        self.x[:, moved], self._fitted[moved] = x[:, moved], fitted[moved]
        self._base[moved], self._gain[moved] = base[moved], gain[moved]
        return len(moved) / self._size, ratio

    def _ratio(self) -> NDArray:
        return self._base + self.power * self._gain - self._fitted

    def log_evidence(self) -> float:
        """By bridge sampling (Meng & Wong 1996) between the particles and fresh draws.

        Unlike the product of the stages' mean weights, its error does not grow with their number.
        """
        if self.power < 1:
            return math.nan
        self._move_afresh()
        ours, fresh = self._ratio(), np.fmax(np.concatenate(self._fresh_ratios), -np.inf)
        log_z, odds = float(np.median(ours)), len(fresh) / len(ours)
        with np.errstate(over="ignore"):
            for _ in range(50):
                above = (1 / (1 + odds * np.exp(log_z - fresh))).mean()
                below = (1 / (np.exp(ours - log_z) + odds)).mean()
                change = math.log(max(above, 1e-100) / max(below, 1e-100))
                log_z += change
                if abs(change) < 1e-3:
                    break
        return log_z - self._density.prior.log_acceptance


def systematic(weights: NDArray, n: int, rng: np.random.Generator) -> NDArray:
    """``n`` indices in rising order, each appearing in proportion to its weight."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (rng.random() + np.arange(n)) / n * cumulative[-1])


def memory(before: NDArray, now: NDArray) -> float:
    """The largest correlation of a coordinate with its earlier self."""
    a, b = (x - x.mean(axis=1, keepdims=True) for x in (before, now))
    spreads = np.sqrt(np.vecdot(a, a)) * np.sqrt(np.vecdot(b, b))
    return float((np.vecdot(a, b) / (spreads + 1e-300)).max())
