"""Posterior draws from particles that have been tempered, and the checks on them."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.convergence import diagnose
from bayesinv.checks.verdict import Check
from bayesinv.methods.smc.evidence import bridge
from bayesinv.methods.smc.particles import RUNS, Particles, chained, state
from bayesinv.methods.smc.start import Evaluated
from bayesinv.methods.smc.tempering import HOPELESS_SWEEPS, MOST_SWEEPS

MOST_DRIFT = 4.0  # standard errors
MOST_EVIDENCE_ERROR = 0.2
_LEAST_ESS = 1000  # with fewer, chance alone can put a marginal a KS distance of 0.06 out
_WANTED_R_HAT = 1.007
_MEMORY = 0.4
_REPEATED = 0.035  # the share of a particle's successive draws that may be the same
_MOST_REFITS = 8
_MOST_FITTED = 8000  # states


class Draws:
    """Successive states of the particles, under one pair of proposals."""

    def __init__(self, particles: Particles) -> None:
        self._particles = particles
        self._states: list[Evaluated] = []
        self._ratios: list[NDArray] = []

    def extend(
        self, count: int, calls: float, forgotten: float = _MEMORY, unmoved: float = 1.0
    ) -> "Draws":
        """Take ``count`` more states, or as many as about ``calls`` pay for, but at least one."""
        particles = self._particles
        end = particles.density.calls + calls
        most = HOPELESS_SWEEPS if particles.hopeless else round(MOST_SWEEPS * _MEMORY / forgotten)
        for left in range(count, 0, -1):
            sweeps = (end - particles.density.calls) / particles.size
            if sweeps < 1 and self._states:
                break
            particles.mix(forgotten, int(np.clip(sweeps / left, 1, most)), unmoved)
            self._states.append(particles.points)
            self._ratios.append(particles.ratio)
        self.fresh = particles.fresh
        vars(self).pop("points", None)
        return self

    @cached_property
    def points(self) -> Evaluated:
        """Run by run, with each particle's states adjacent, so that the ESS counts repeats."""
        return Evaluated(*(chained(list(parts)) for parts in zip(*self._states, strict=True)))

    def chains(self, draws: int) -> NDArray:
        """Of shape ``(d, RUNS, draws / RUNS)``."""
        return chained([self.points.x.reshape(len(self.points.x), RUNS, -1)], -(-draws // RUNS))

    def refit(self) -> None:
        """Fit new proposals to the latest states, leaning toward where the old ones were thin."""
        last = slice(-max(1, _MOST_FITTED // self._particles.size), None)
        parts = zip(*self._states[last], strict=True)
        ratios = chained(self._ratios[last])
        lean = np.exp(0.5 * (ratios - np.median(ratios)).clip(0, 2.5))
        self._particles.refit(Evaluated(*(chained(list(part)) for part in parts)), lean)

    def drift(self, before: Evaluated) -> float:
        """The largest change since ``before`` in a mean or a spread, in standard errors."""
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
        stages = self._particles.log_evidences
        found = [(float(stages.mean()), max(float(stages.std(ddof=1)) / math.sqrt(RUNS), 0.1))]
        if self.fresh:
            ours = np.split(chained(self._ratios), RUNS)
            fresh = np.split(chained([ratio for _, ratio in self.fresh]), RUNS)
            values, errors = np.array([bridge(*run) for run in zip(ours, fresh, strict=True)]).T
            error = max(values.std(ddof=1), np.sqrt(np.mean(errors**2))) / math.sqrt(RUNS)
            found.append((float(values.mean()), float(error)))
        return found[-1] if found[-1][1] < 2 * found[0][1] else found[0]

    def checks(self, draws: int, before: Evaluated) -> tuple[tuple[Check, ...], bool]:
        """The checks on this many draws, and whether they pass with room to spare."""
        labels = [*self._particles.density.prior.labels, "the log likelihood"]
        rows = chained([state(self.points).reshape(len(labels), RUNS, -1)], -(-draws // RUNS))
        found = diagnose(dict(zip(labels, rows, strict=True)))
        least, drift, error = min(_LEAST_ESS, draws / 4), self.drift(before), self.evidence()[1]
        most_drift = MOST_DRIFT + 0.2 * math.log(len(labels))
        checks = (
            _check("smc_draws", found.least_ess >= least, found.least_ess, least,
                   f"the runs are worth {found.least_ess:.0f} independent draws"),
            _check("smc_drift", drift <= most_drift, drift, most_drift,
                   f"the particles drifted by {drift:.1f} standard errors as they were drawn"),
            _check("evidence", error <= MOST_EVIDENCE_ERROR, error, MOST_EVIDENCE_ERROR,
                   f"the log evidence has an error of {error:.2g}"),
        )  # fmt: skip
        ample = found.least_ess >= min(draws / 2, 2400) and (
            found.worst_r_hat <= _WANTED_R_HAT or draws < _LEAST_ESS
        )
        return checks, ample and all(check.passed for check in checks)


def _check(name: str, passed: bool, figure: float, limit: float, found: str) -> Check:
    advice = f"not converged: {found}, against a limit of {limit:.4g}; raise the budget"
    return Check(name, bool(passed), found if passed else advice, figure, limit)


def settle(particles: Particles, calls: float) -> Draws:
    """Move the particles and refit their proposals until the cloud has stopped creeping.

    Refitting lets a proposal grow into any tail that it had left thin.
    """
    end, history = particles.density.calls + calls, [particles.points]
    for refit in range(_MOST_REFITS):
        draws = Draws(particles).extend(2, (end - particles.density.calls) / 2)
        history.append(particles.points)
        easy = particles.fresh_rate > 0.5
        still = (easy or refit) and draws.drift(history[max(refit - 1, 0)]) < MOST_DRIFT - 1
        draws.refit()
        if still or particles.hopeless or end - particles.density.calls < 2 * particles.size:
            break
    return draws


def collect(particles: Particles, draws: int, calls: float, effort: int) -> Draws:
    """At least ``draws`` draws, if the calls allow; ``effort`` spaces them further apart."""
    count = max(2, -(-draws // particles.size))
    return Draws(particles).extend(count, calls, _MEMORY / effort, _REPEATED)
