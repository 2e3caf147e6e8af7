"""Posterior draws from particles that have been tempered, and the checks on them."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.convergence import diagnose
from bayesinv.checks.verdict import Check
from bayesinv.methods.smc.evidence import bridge
from bayesinv.methods.smc.fitting import most_fitted
from bayesinv.methods.smc.particles import RUNS, Particles, chained, state, stranded
from bayesinv.methods.smc.start import Evaluated
from bayesinv.methods.smc.tempering import HOPELESS_SWEEPS, MOST_SWEEPS

MOST_LAG = 0.02
_MOST_SHARE = 0.02  # that one fresh draw may stand for
MOST_EVIDENCE_ERROR = 0.2
_LEAST_ESS = 1200  # with fewer, chance alone can put a marginal a KS distance of 0.06 out
_WANTED_R_HAT = 1.007
_MEMORY = 0.4
_MOST_REFITS = 12
_LEAN = 0.5


def most_drift(dimension: int) -> float:
    """In standard errors. Chance gives more among more parameters."""
    return 4 + 0.2 * math.log(dimension + 1)


class Checks(NamedTuple):
    ess: Check
    drift: Check
    tails: Check
    evidence: Check


class Draws:
    """Successive states of the particles, starting after their present one."""

    def __init__(self, particles: Particles) -> None:
        self.particles, self._before = particles, particles.points
        self._states: list[Evaluated] = []
        self._ratios: list[NDArray] = []  # of the latest states, since the proposals were fitted
        self.fresh = particles.fresh
        self.mixed = True
        """Whether each of the latest states had time to forget the one before."""

    def __len__(self) -> int:
        return len(self._states) * self.particles.size

    def extend(
        self, draws: int, calls: float, most: int = MOST_SWEEPS, unmoved: float = 1.0
    ) -> "Draws":
        """Take states for ``draws`` more, or as many as ``calls`` pay for, but at least one."""
        particles, self._ratios, self.mixed = self.particles, [], True
        end = particles.density.calls + calls
        most = HOPELESS_SWEEPS if particles.hopeless else most
        for left in range(-(-draws // particles.size), 0, -1):
            affordable = (end - particles.density.calls) / particles.size
            if affordable < 1 and self._ratios:
                break
            sweeps = int(np.clip(affordable / left, 1, most))
            self.mixed &= particles.mix(_MEMORY, sweeps, unmoved)
            self._states.append(particles.points)
            self._ratios.append(particles.ratio)
        self.fresh = particles.fresh
        vars(self).pop("points", None)
        return self

    @cached_property
    def points(self) -> Evaluated:
        """Run by run, with each particle's states adjacent, so that the ESS counts repeats."""
        return _chained(self._states)

    @property
    def weighted(self) -> tuple[Evaluated, NDArray]:
        """The latest fresh draws from the proposals, run by run, and their log weights."""
        points, ratios = zip(*self.fresh, strict=True)
        return _chained(list(points)), chained(list(ratios))

    def chains(self, draws: int) -> NDArray:
        """Of shape ``(d, RUNS, draws / RUNS)``."""
        return chained([self.points.x.reshape(len(self.points.x), RUNS, -1)], -(-draws // RUNS))

    def _unvisited(self) -> tuple[Evaluated, NDArray, float]:
        """Fresh draws where the proposals are thin, and the mass there that the particles lack.

        Gives all the draws, the share of the posterior that each of those few stands for (the rest
        get 0), and how much of their total the particles do not hold.
        """
        (fresh, ratios), ours = self.weighted, chained(self._ratios)
        log_evidence = bridge(ours, ratios)[0]
        thin = max(log_evidence + 1, float(np.quantile(ours, 0.9)))
        shares = np.exp((ratios - log_evidence).clip(-50, 50)) / len(ratios)
        shares = np.where(ratios > thin, np.minimum(shares, _MOST_SHARE), 0.0)
        return fresh, shares, float(shares.sum() - np.mean(ours > thin))

    def lag(self) -> float:
        """The least share of the posterior that importance weights show the particles to lack."""
        if not self.fresh:
            return 0.0
        _, shares, lacking = self._unvisited()
        return max(0.0, lacking - 1.5 * math.sqrt(shares @ shares + 0.1 / len(self)))

    def refit(self) -> None:
        """Fit new proposals to the latest states, leaning toward where the old ones were thin."""
        last = slice(
            -int(
                np.clip(
                    most_fitted(len(self._before.x)) // self.particles.size, 1, len(self._ratios)
                )
            ),
            None,
        )
        states, ratios = _chained(self._states[last]), chained(self._ratios[last])
        weights = np.exp(_LEAN * (ratios - np.median(ratios)).clip(0, 3))
        stuck = stranded(ratios)
        if self.lag():
            fresh, shares, lacking = self._unvisited()
            weights = _paired(weights / weights.sum(), shares * lacking / shares.sum())
            states, stuck = Evaluated(*map(_paired, states, fresh)), _paired(stuck, shares < 0)
        self.particles.refit(states, weights, stuck)

    def drift(self, before: Evaluated | None = None) -> float:
        """The largest change since ``before`` in a mean or a spread, in standard errors."""
        before = before or self._before
        start = state(before)
        middle = np.median(start, axis=1, keepdims=True)
        unit = np.abs(start - middle).mean(axis=1, keepdims=True) + 1e-300

        def features(points: Evaluated) -> NDArray:
            z = ((state(points) - middle) / unit).clip(-4, 4)
            return np.vstack([z, np.abs(z)])

        later = self._states[len(self._states) // 2 :]
        change = np.mean([features(points) for points in later], axis=0) - features(before)
        # Neighbours may be copies of one particle, so the error is taken from blocks of them.
        blocks = np.array(
            [part.mean(axis=1) for part in np.array_split(change, min(100, start.shape[1]), axis=1)]
        )
        errors = blocks.std(axis=0) / math.sqrt(len(blocks))
        return float((np.abs(blocks.mean(axis=0)) / (errors + 1e-9)).max())

    def evidence(self) -> tuple[float, float]:
        """The log evidence and its error, before the prior's constraints are allowed for."""
        stages = self.particles.log_evidences
        found = [(float(stages.mean()), max(float(stages.std(ddof=1)) / math.sqrt(RUNS), 0.1))]
        if self.fresh:
            ours = np.split(chained(self._ratios), RUNS)
            fresh = np.split(self.weighted[1], RUNS)
            values, errors = np.array([bridge(*run) for run in zip(ours, fresh, strict=True)]).T
            # Four runs measure their scatter poorly, and the bridge's error ignores correlations.
            error = math.sqrt((values.var(ddof=1) + np.mean(errors**2)) / RUNS)
            found.append((float(values.mean()), float(error)))
        return found[-1] if found[-1][1] < 2 * found[0][1] else found[0]

    def checks(self, draws: int) -> tuple[Checks, bool]:
        """The checks on this many draws, and whether they pass with room to spare."""
        labels = [*self.particles.density.prior.labels, "the log likelihood"]
        rows = chained([state(self.points).reshape(len(labels), RUNS, -1)], -(-draws // RUNS))
        found = diagnose(dict(zip(labels, rows, strict=True)))
        least, drift, error = min(_LEAST_ESS, 0.3 * draws), self.drift(), self.evidence()[1]
        lag, most = self.lag(), most_drift(len(labels) - 1)
        checks = Checks(
            _check("smc_draws", found.least_ess >= least, found.least_ess, least,
                   f"the runs are worth {found.least_ess:.0f} independent draws"),
            _check("smc_drift", drift <= most, drift, most,
                   f"the particles drifted by {drift:.1f} standard errors as they were drawn"),
            _check("smc_tails", lag <= MOST_LAG, lag, MOST_LAG,
                   f"the particles lack a share of {lag:.2g} of the posterior in its tails"),
            _check("evidence", error <= MOST_EVIDENCE_ERROR, error, MOST_EVIDENCE_ERROR,
                   f"the log evidence has an error of {error:.2g}"),
        )  # fmt: skip
        ample = found.least_ess >= min(draws / 2, 2400) and (
            found.worst_r_hat <= _WANTED_R_HAT or draws < _LEAST_ESS
        )
        return checks, ample and drift < most - 0.7 and all(check.passed for check in checks)


def _chained(states: list[Evaluated]) -> Evaluated:
    return Evaluated(*(chained(list(parts)) for parts in zip(*states, strict=True)))


def _paired(first: NDArray, second: NDArray) -> NDArray:
    """Both arrays' columns, with those of each pair of runs still together."""
    halves = [part.reshape(*part.shape[:-1], 2, -1) for part in (first, second)]
    return np.concatenate(halves, axis=-1).reshape(*first.shape[:-1], -1)


def _check(name: str, passed: bool, figure: float, limit: float, found: str) -> Check:
    advice = f"not converged: {found}, against a limit of {limit:.4g}; raise the budget"
    return Check(name, bool(passed), found if passed else advice, figure, limit)


def settle(particles: Particles, calls: float) -> Draws:
    """Move the particles and refit their proposals until the cloud has stopped creeping.

    Refitting lets a proposal grow into any tail that it had left thin.
    """
    end, history = particles.density.calls + calls, [particles.points]
    usual = particles.sweeps
    for refit in range(_MOST_REFITS):
        # Sweeps with a poor proposal achieve little, so the first refits come early.
        most = min((usual + 1) * (refit + 2) // 2, MOST_SWEEPS) if refit < 5 else MOST_SWEEPS
        draws = Draws(particles).extend(
            2 * particles.size, (end - particles.density.calls) / 3, most
        )
        history.append(particles.points)
        tested = (draws.mixed or most == MOST_SWEEPS) and (refit or particles.fresh_rate > 0.5)
        still = (
            tested
            and draws.drift(history[max(refit - 1, 0)]) < most_drift(len(draws.points.x)) - 1
            and draws.lag() < MOST_LAG / 2
        )
        draws.refit()
        if still or particles.hopeless or end - particles.density.calls < 2 * particles.size:
            break
    return draws
