"""The particles of one SMC run, and the Metropolis-Hastings moves that mix them."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Density
from bayesinv.execution.parallel import check_cancelled
from bayesinv.methods.smc.proposal import CrossedProposal, Points, Proposal

_SURVIVING = 0.5  # the effective share of the particles after a stage's weighting
_PRIOR_SHARE = 0.2  # of a guided start, so that it cannot miss what the prior would find
_NEAR_ACCEPTANCE = 0.3
_BRIDGE_SWEEPS = 10
_POOR_ACCEPTANCE = 0.2  # below this, a fit may spend forward calls on following a ridge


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
        self._follows_ridge, self._carry_rate = False, 1.0
        self._fresh_ratios: list[NDArray] = []
        state = np.ascontiguousarray(density.prior.gather(self._attempt, size))
        self.x: NDArray
        self.x, self._base, self._gain = state[:-2], state[-2], state[-1]

    def _attempt(self, n: int) -> NDArray:
        x = self._density.prior.propose(self._rng, n)
        if self._start:
            guided = self._rng.random(n) > _PRIOR_SHARE
            x[:, guided] = self._start.sample(self._rng, n).x[:, guided]
        base, gain = self._evaluate(x)
        return np.vstack([x, base, gain]).compress(gain > -np.inf, axis=1)

    def _evaluate(self, x: NDArray) -> tuple[NDArray, NDArray]:
        log_prior, log_likelihood = self._density(x)
        if not self._start:
            return log_prior, log_likelihood
        guide = math.log(1 - _PRIOR_SHARE) + self._start.locate(x).log_density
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

    def resample(self, weights: NDArray, iterations: int) -> None:
        """Fit a proposal to the weighted particles, and draw equally weighted ones from them."""
        self._fit(self.x, weights, iterations)
        half = self._size // 2
        first, second = (systematic(part, half, self._rng) for part in np.split(weights, 2))
        self._keep(np.concatenate([first, half + second]))

    def refit(self, x: NDArray, iterations: int) -> None:
        """Fit a proposal to several states of the particles, each particle's being adjacent."""
        self._fit(x, np.ones(x.shape[1]), iterations)
        self._keep(np.arange(self._size))

    def _fit(self, x: NDArray, weights: NDArray, iterations: int) -> None:
        misfit, scale = self._density.misfit, math.sqrt(self.power)
        wanted = (self._fresh_rate < _POOR_ACCEPTANCE or self._follows_ridge) and not self.hopeless
        tempered = (lambda x: scale * misfit(x)) if misfit and wanted else None
        self._proposal = CrossedProposal(x, weights, self._rng, iterations, tempered)
        self._follows_ridge, self._fresh_ratios = self._proposal.follows_ridge, []

    def _keep(self, chosen: NDArray) -> None:
        distinct, copies = np.unique(chosen, return_inverse=True)
        self.x, self._straight, self._fitted = self._locate(self.x, distinct).take(copies)
        self._base, self._gain = self._base[chosen], self._gain[chosen]

    def _locate(self, x: NDArray, which: NDArray) -> Points:
        return self._proposal.locate(x.take(which, axis=1), int((which < self._size // 2).sum()))

    def mix(self, forgotten: float, most: int, unmoved: float = 1.0) -> None:
        """Sweep until no coordinate is correlated with its start by more than ``forgotten``.

        No more than the share ``unmoved`` of the particles may still be where they were.
        """
        before = self.x.copy()
        for sweeps in range(1, most + 1):
            self._sweep()
            due = (sweeps < 6 or sweeps % 2 == 0) and np.mean(before == self.x) <= unmoved
            if due and memory(before, self.x) < forgotten:
                break

    def _sweep(self) -> None:
        check_cancelled()
        self._sweeps += 1
        # The kind of move that travels further gets three turns in four.
        fresh_is_better = self._fresh_rate > 0.25 * self._near_rate * self._step**2
        if fresh_is_better == bool(self._sweeps % 4):
            self._move_afresh()
        else:
            self._move_nearby()
        due = self._sweeps % (4 if self._carry_rate > 0.02 else 32) == 0
        if due and self.power == 1 and self._density.prior.parents:
            self._move_with_the_prior()

    def _move_afresh(self) -> None:
        self._fresh_rate, ratio = self._move(self._proposal.sample(self._rng, self._size))
        self._fresh_ratios = [*self._fresh_ratios[1 - _BRIDGE_SWEEPS :], ratio]

    def _move_nearby(self) -> None:
        self._near_rate, _ = self._move(self._proposal.nudge(self._rng, self._straight, self._step))
        self._step = min(0.95, self._step * math.exp(1.5 * (self._near_rate - _NEAR_ACCEPTANCE)))

    def _move(self, points: Points) -> tuple[float, NDArray]:
        """Accept or reject each point. Gives the rate, and log(density / proposal) at them."""
        base, gain = self._evaluate(points.x)
        with np.errstate(invalid="ignore"):
            ratio = base + self.power * gain - points.log_density
            moved = self._accepted(ratio - self._ratio())
        self._replace(moved, points.take(moved), base, gain)
        return len(moved) / self._size, ratio

    def _move_with_the_prior(self) -> None:
        """Shift a parameter that bounds others, and carry them along. This enters their funnel."""
        prior, rng = self._density.prior, self._rng
        z, at = prior.to_unbounded(self.x), np.arange(self._size)
        rows = rng.choice(prior.parents, self._size)
        before = z[rows, at]
        z[rows, at] += 0.6 * rng.standard_normal(self._size)
        base, gain = self._evaluate(x := prior.from_unbounded(z))
        with np.errstate(invalid="ignore"):
            volume = prior.evaluate(self.x)[1] - prior.evaluate(x)[1]
            shift = volume + 0.5 * (before**2 - z[rows, at] ** 2)
            moved = self._accepted(base + gain - self._base - self._gain + shift)
        self._replace(moved, self._locate(x, moved), base, gain)
        self._carry_rate = len(moved) / self._size

    def _accepted(self, log_odds: NDArray) -> NDArray:
        return np.flatnonzero(log_odds > -self._rng.standard_exponential(self._size))

    def _replace(self, moved: NDArray, points: Points, base: NDArray, gain: NDArray) -> None:
        self.x[:, moved], self._straight[:, moved], self._fitted[moved] = points
        self._base[moved], self._gain[moved] = base[moved], gain[moved]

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
    """The largest correlation of a coordinate with its earlier self.

    The outer 2% are clipped, or a few particles in a distant mode would outweigh all the rest.
    """
    ordered = np.sort(before[:, ::4], axis=1)
    outlying = ordered.shape[1] // 50
    ends = ordered[:, [outlying]], ordered[:, [-1 - outlying]]
    a, b = (x - x.mean(axis=1, keepdims=True) for x in (before.clip(*ends), now.clip(*ends)))
    spreads = np.sqrt(np.vecdot(a, a)) * np.sqrt(np.vecdot(b, b))
    return float((np.vecdot(a, b) / (spreads + 1e-300)).max())
