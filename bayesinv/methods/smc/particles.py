"""The particles of four SMC runs, and the Metropolis-Hastings moves that mix them.

The runs step together, so that the model gets large batches, but no particle passes from one run to
another. Each pair of runs moves by a proposal fitted to the other pair. A proposal that has seen
the particles that it moves overrates the places where they are, and so drains the tails.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.fitting import Cloud
from bayesinv.methods.smc.proposal import Points, joined, wrap_rows
from bayesinv.methods.smc.start import Evaluated, Start

RUNS = 4
_NEAR_ACCEPTANCE = 0.3
_GOOD_ACCEPTANCE = 0.35  # above this, nearly every move is a fresh draw
_POOR_ACCEPTANCE = 0.15  # below this, a fit may spend calls on following a ridge
_UNFITTED_EVERY = 8  # sweeps


class Particles:
    """Draws from base^(1 - power) posterior^power, where the base is the prior or a guide.

    Each run has a quarter of the columns of ``points``.
    """

    def __init__(self, density: Capped, rng: np.random.Generator, start: Start, size: int) -> None:
        self.density, self.rng, self._guide = density, rng, start.guide
        self.size = size - size % RUNS
        solved = start.points.x.shape[1]
        self.points = start.points.take(np.arange(max(solved - solved % RUNS, RUNS)) % solved)
        self._base = self._base_at(self.points)
        self.power = 0.0
        self.log_evidences = np.full(RUNS, math.log(solved / start.tried))
        """Of each run, from the product of its stages' mean weights."""
        self.fresh: list[tuple[Evaluated, NDArray]] = []
        """The latest fresh draws from the present proposals, with their log importance weights."""
        self.fresh_rate, self._near_rate, self._step = 0.5, 0.3, 0.5
        self.sweeps = 2
        """How many the latest mixing took."""
        self._sweeps, self._follows_ridge = 0, False

    def _base_at(self, points: Evaluated) -> NDArray:
        return self._guide.log_density(points) if self._guide else points.log_prior

    def _tempered(self, points: Evaluated, base: NDArray) -> NDArray:
        with np.errstate(invalid="ignore"):
            return np.fmax((1 - self.power) * base + self.power * points.height, -np.inf)

    @property
    def gain(self) -> NDArray:
        """What a rise in the power multiplies, to give each particle's log weight."""
        return self.points.log_prior - self._base + self.points.log_likelihood

    @property
    def ratio(self) -> NDArray:
        """The log of the target over the proposal, at each particle."""
        return self._tempered(self.points, self._base) - self._fitted

    @property
    def hopeless(self) -> bool:
        """Whether the best fit that further cooling could reach would still be a poor one."""
        reach = (len(self.points.x) + 10) / max(self.power, 1e-290)
        return bool(self.points.log_likelihood.max() + reach < self.density.poor_fit)

    def heat(self, power: float) -> None:
        """Raise the power, fit proposals to the weighted particles, and resample each run."""
        gain, rise = self.gain.reshape(RUNS, -1), power - self.power
        top = gain.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(rise * (gain - top), -60))
        self.log_evidences += rise * top[:, 0] + np.log(weights.mean(axis=1))
        weights /= weights.sum(axis=1, keepdims=True)
        ratios = self.ratio if self.power else np.zeros(weights.size)
        self.power = power
        heights = self._tempered(self.points, self._base)
        self._fit(self.points.x, weights.ravel(), heights, stranded(ratios))
        each = [systematic(run, self.size // RUNS, self.rng) for run in weights]
        self._keep((np.array(each) + gain.shape[1] * np.arange(RUNS)[:, None]).ravel())

    def refit(self, states: Evaluated, weights: NDArray, stuck: NDArray) -> None:
        """Fit proposals to states of the particles, the first pair of runs' in the first half."""
        self._fit(states.x, weights, states.height, stuck)
        self._keep(np.arange(self.size))

    def _fit(self, x: NDArray, weights: NDArray, heights: NDArray, stuck: NDArray) -> None:
        misfit, scale = self.density.misfit, math.sqrt(self.power)
        wanted = (self.fresh_rate < _POOR_ACCEPTANCE or self._follows_ridge) and not self.hopeless
        tempered = (lambda x: scale * misfit(x)) if misfit and wanted else None
        cloud = Cloud(x, weights, heights, self.density.prior.periodic_rows, tempered)
        self._proposals = cloud.crossed(self.rng, stuck)
        self._follows_ridge = any(proposal.follows_ridge for proposal in self._proposals)
        self.fresh = []

    def _keep(self, chosen: NDArray) -> None:
        self.points, self._base = self.points.take(chosen), self._base[chosen]
        _, self._straight, self._fitted = self._locate(self.points.x, np.arange(self.size))

    def _locate(self, x: NDArray, which: NDArray) -> Points:
        pairs = np.split(which, [np.searchsorted(which, self.size // 2)])
        both = zip(self._proposals, pairs, strict=True)
        return joined([p.locate(x.take(at, axis=1), self.rng) for p, at in both if len(at)])

    def mix(self, forgotten: float, most: int, unmoved: float = 1.0) -> bool:
        """Sweep until nothing is correlated with its start by more than ``forgotten``.

        No more than the share ``unmoved`` may still be where they were. Says if that was achieved.
        """
        before = state(self.points)
        for sweeps in range(1, most + 1):
            self._sweep()
            self.sweeps = sweeps
            if sweeps < 6 or sweeps % 2 == 0 or sweeps == most:
                now = state(self.points)
                # The last few that have not moved are the dearest, and are not waited for long.
                moved = np.mean(before[0] == now[0]) <= (
                    unmoved if sweeps < 3 else max(unmoved, 0.2)
                )
                if moved and memory(before, now) < forgotten:
                    return True
        return False

    def _sweep(self) -> None:
        self._sweeps += 1
        # The kind of move that travels further gets three turns in four.
        fresh_is_better = self.fresh_rate > 0.25 * self._near_rate * self._step**2
        if self.fresh_rate > _GOOD_ACCEPTANCE or fresh_is_better == bool(self._sweeps % 4):
            self.move_afresh()
        else:
            self._move_nearby()
        if self._sweeps % _UNFITTED_EVERY == 0 and self.fresh_rate <= _GOOD_ACCEPTANCE:
            self.move_unfitted()

    def move_afresh(self) -> None:
        """An independent draw from the proposal, which can cross between modes."""
        drawn = joined([p.sample(self.rng, self.size // 2) for p in self._proposals])
        self.fresh_rate, points, ratio = self._move(drawn)
        self.fresh = [*self.fresh[-15:], (points, ratio)]

    def _move_nearby(self) -> None:
        steps = np.minimum(self._step * np.exp(self.rng.normal(0, 0.5, self.size)), 1.0)
        pairs = zip(self._proposals, np.hsplit(self._straight, 2), np.hsplit(steps, 2), strict=True)
        self._near_rate, _, _ = self._move(joined([p.nudge(self.rng, y, s) for p, y, s in pairs]))
        self._step = min(0.9, self._step * math.exp(1.5 * (self._near_rate - _NEAR_ACCEPTANCE)))

    def _move(self, drawn: Points) -> tuple[float, Evaluated, NDArray]:
        """Accept or reject each draw. Gives the rate, and the draws with their `ratio`."""
        points = Evaluated.at(self.density, drawn.x)
        base = self._base_at(points)
        ratio = self._tempered(points, base) - drawn.log_density
        moved = self._accepted(ratio - self.ratio)
        self._replace(moved, points, base, drawn.take(moved))
        return len(moved) / self.size, points, ratio

    def move_unfitted(self) -> None:
        """A move that needs no proposal, and so can reach what the proposal leaves out.

        Half the particles add a difference between two of the other pair's (differential
        evolution). The rest shift one parameter, and carry along those that it bounds.
        """
        prior, rng, n, x = self.density.prior, self.rng, self.size, self.points.x
        sizes = 10 ** rng.uniform(-2.5, 0.3, n)
        others = rng.integers(n // 2, size=(2, n)) + n // 2 * (np.arange(n) < n // 2)
        trial = x + np.minimum(sizes, 1) * (x[:, others[0]] - x[:, others[1]])
        at, log_odds = np.flatnonzero(rng.random(n) < 0.5), np.zeros(n)
        z, each = prior.to_unbounded(x[:, at]), np.arange(len(at))
        rows = rng.choice([*range(len(x)), *prior.parents, *prior.parents], len(at))
        before = z[rows, each]
        z[rows, each] += sizes[at] * rng.standard_normal(len(at))
        trial[:, at] = prior.from_unbounded(z)
        trial = wrap_rows(trial, prior.periodic_rows)
        points = Evaluated.at(self.density, trial)
        base = self._base_at(points)
        with np.errstate(invalid="ignore"):
            volume = self.points.log_prior[at] - points.log_prior[at]
            log_odds[at] = volume + 0.5 * (before**2 - z[rows, each] ** 2)
            log_odds += self._tempered(points, base) - self._tempered(self.points, self._base)
        if len(moved := self._accepted(log_odds)):
            self._replace(moved, points, base, self._locate(trial, moved))

    def _accepted(self, log_odds: NDArray) -> NDArray:
        return np.flatnonzero(log_odds > -self.rng.standard_exponential(self.size))

    def _replace(self, moved: NDArray, points: Evaluated, base: NDArray, located: Points) -> None:
        chosen = np.zeros(self.size, dtype=bool)
        chosen[moved] = True
        both = zip(points, self.points, strict=True)
        self.points = Evaluated(*(np.where(chosen, new, old) for new, old in both))
        self._base = np.where(chosen, base, self._base)
        _, self._straight[:, moved], self._fitted[moved] = located


def stranded(ratios: NDArray) -> NDArray:
    """The particles where the proposals are thinnest, in any run that has far too many there."""
    thin = (ratios > np.quantile(ratios, 0.96)).reshape(RUNS, -1)
    shares = thin.mean(axis=1, keepdims=True)
    return (thin & (shares > 1.5 * np.median(shares) + 0.025)).ravel()


def state(points: Evaluated) -> NDArray:
    """The coordinates, and under them the log likelihood, with a floor beneath outliers."""
    return np.vstack([points.x, np.maximum(points.log_likelihood, -1e100)])


def systematic(weights: NDArray, n: int, rng: np.random.Generator) -> NDArray:
    """``n`` indices in rising order, each appearing in proportion to its weight."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (rng.random() + np.arange(n)) / n * cumulative[-1])


def chained(states: list[NDArray], draws: int | None = None) -> NDArray:
    """Evenly spaced draws from successive states, with each particle's own states adjacent."""
    ordered = np.stack(states, axis=-1).reshape(*states[0].shape[:-1], -1)
    n = ordered.shape[-1]
    return ordered.take(np.arange(draws) * n // draws, axis=-1) if draws else ordered


def memory(before: NDArray, now: NDArray) -> float:
    """The largest correlation of a row with its earlier self.

    The outer 2% are clipped, or a few particles in a distant mode would outweigh all the rest.
    """
    ordered = np.sort(before[:, ::4], axis=1)
    outlying = ordered.shape[1] // 50
    ends = ordered[:, [outlying]], ordered[:, [-1 - outlying]]
    unit = np.maximum(ends[1] - ends[0], 1e-300)
    a, b = ((x.clip(*ends) - ends[0]) / unit for x in (before, now))
    a, b = (x - x.mean(axis=1, keepdims=True) for x in (a, b))
    return float((np.vecdot(a, b) / (np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)) + 1e-300)).max())
