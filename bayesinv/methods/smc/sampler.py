"""The default method: four runs of tempered SMC on the exact model, with an audit.

The runs are tempered from the prior, and the audit then searches for mass that they lack. If it
finds some, or the runs disagree, they start again from a guide fitted to all that is known.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.core.errors import InputError
from bayesinv.core.target import Density
from bayesinv.methods.audit import missed, weights
from bayesinv.methods.job import DEFAULT_DRAWS, Answer, Job
from bayesinv.methods.smc.budget import Capped, OutOfCallsError
from bayesinv.methods.smc.draws import Draws, collect, settle
from bayesinv.methods.smc.particles import RUNS, Particles, chained
from bayesinv.methods.smc.start import Evaluated, Guide, Start, search_prior
from bayesinv.methods.smc.tempering import next_power, particle_count, stages_left, temper

_MOST_ATTEMPTS = 30
_MOST_PARTICLES = 32_000
_LEAST_PARTICLES = 64
_EFFORTS = (1, 2, 3)
_MOST_DRAWS = 12_000  # unless more are asked for


def default_budget(dimension: int, draws: int) -> int:
    """Two million calls for each parameter, up to 30 million; more if many draws are asked for."""
    return min(2_000_000 * dimension, 30_000_000) + 100 * draws


def sample(job: Job, hints: NDArray | None = None) -> Iterator[Answer]:
    yield solve(job.target, job.rng, job.draws, job.budget, hints)


def solve(
    density: Density,
    rng: np.random.Generator,
    draws: int | None = None,
    budget: int | None = None,
    hints: NDArray | None = None,
    *,
    audited: bool = True,
) -> Answer:
    """Draws from ``density``, in four runs, with the log evidence and the checks on both.

    It works on until the checks pass, or until the next batch would take ``density.calls`` past
    ``budget``. ``hints``, of shape ``(d, n)``, are where another method puts the posterior; they
    may be wrong or incomplete.
    """
    allowed = density.calls + default_budget(density.prior.dimension, draws or DEFAULT_DRAWS)
    solver = _Solver(Capped(density, budget or allowed), rng, draws, audited)
    try:
        solver.run(hints)
    except OutOfCallsError:
        solver.stop()
    answer, prior = solver.answer, density.prior
    if answer.log_evidence is None:
        return answer
    error = math.hypot(answer.notes["log_evidence_error"], prior.log_acceptance_error)
    log_evidence = answer.log_evidence - prior.log_acceptance
    return replace(answer, log_evidence=log_evidence, notes={"log_evidence_error": error})


class _Solver:
    """Holds the best answer so far, so that there is one whenever the calls run out."""

    def __init__(
        self, density: Capped, rng: np.random.Generator, draws: int | None, audited: bool
    ) -> None:
        self._density, self._rng, self._draws, self._audited = density, rng, draws, audited
        self._calls_before = density.calls
        self._particles: Particles | None = None
        self._answer: Answer | None = None

    @property
    def answer(self) -> Answer:
        if self._answer is None:
            raise InputError("the budget is already spent, so nothing could be sampled; raise it")
        return self._answer

    def run(self, hints: NDArray | None) -> None:
        density, rng, d = self._density, self._rng, self._density.prior.dimension
        size = particle_count(d)
        density.announce("Searching the prior", 0.0)
        wanted = missed.search_size(d) if self._audited else size
        start = searched = search_prior(density, rng, max(1, min(wanted, density.left // 4)))
        groups = (
            [] if hints is None or not hints.size else [hints[:, :: 1 + hints.shape[1] // 8000]]
        )
        for attempt in range(_MOST_ATTEMPTS):
            if groups:
                guided = Guide(groups, rng).start(
                    density, rng, min(size, max(density.left // 8, 16))
                )
                start = guided if guided.points.x.shape[1] >= 2 * RUNS else searched
            if not start.points.x.size:
                raise InputError(
                    f"none of {start.tried:,} models drawn from the prior has a solution; check "
                    "the model, or narrow the prior to where it works"
                )
            self._particles = particles = Particles(
                density, rng, start, self._affordable(start, size)
            )
            passed = temper(particles, 0.55 * density.left)
            settled = settle(particles, 0.3 * density.left)
            found = missed.NOT_AUDITED
            if self._audited:
                found = missed.search(density, rng, settled.points, searched.points, passed)
            # A little mass can be the tip of much more, so the first such find is followed too.
            spare = not attempt and density.left > density.calls - self._calls_before
            if found.hints and (spare or not found.check.passed):
                unfinished = missed.UNFINISHED if found.check.passed else found.check
                self._keep(settled, (unfinished,), self._draws or DEFAULT_DRAWS)
                groups = [settled.points.x, *found.hints]
            elif self._finish(particles, found.check):
                return
            else:
                groups, size = [self.answer.flat], min(2 * size, _MOST_PARTICLES)

    def _affordable(self, start: Start, size: int) -> int:
        """Fewer particles, if the budget would not give this many a sweep or two at each stage."""
        stages = 4.0
        if not start.guide and (gain := start.points.log_likelihood).size >= RUNS:
            power = next_power(gain[: len(gain) - len(gain) % RUNS], 0.0, size)
            stages += stages_left(power, self._density.prior.dimension)
        return int(np.clip(0.55 * self._density.left / stages, _LEAST_PARTICLES, size))

    def _finish(self, particles: Particles, searched: Check) -> bool:
        """Draw from the settled particles, and say whether nothing more is to be done."""
        density = self._density
        # After a long tempering, more draws add little to the cost.
        count = self._draws or int(
            np.clip((density.calls - self._calls_before) // 50, DEFAULT_DRAWS, _MOST_DRAWS)
        )
        count = self._draws or -(-count // particles.size) * particles.size
        for effort in _EFFORTS:
            density.announce("Drawing", 0.0)
            before = particles.points
            draws = collect(particles, count, density.left, effort)
            checks, ample = draws.checks(count, before)
            if self._audited:
                audit = searched
                if searched.passed and draws.fresh:
                    fresh, log_weights = zip(*draws.fresh, strict=True)
                    weighed = weights.compare(
                        density.prior.labels,
                        draws.points,
                        Evaluated.joined(fresh),
                        np.hstack(log_weights),
                    )
                    audit = searched if weighed.passed else weighed
                checks, ample = (*checks, audit), ample and audit.passed
            self._keep(draws, checks, count)
            if ample or particles.hopeless:
                return True
            draws.refit()
        return False

    def _keep(self, draws: Draws, checks: tuple[Check, ...], count: int) -> None:
        """An answer that passed is only replaced by another that passes, or that shows it wrong."""
        passed = all(check.passed for check in checks)
        refuted = any(check.name == "audit" and not check.passed for check in checks)
        if passed or refuted or not self._answer or not all(c.passed for c in self._answer.checks):
            log_evidence, error = draws.evidence()
            notes = {"log_evidence_error": error}
            self._answer = Answer(draws.chains(count), log_evidence, notes=notes, checks=checks)

    def stop(self) -> None:
        """With no answer yet, the particles as they stand are the best that there is."""
        if self._answer or not self._particles:
            return
        x, each = self._particles.points.x, -(-(self._draws or DEFAULT_DRAWS) // RUNS)
        message = (
            f"not converged: the budget of {self._density.cap:,} calls ran out before the "
            "posterior was sampled and audited; raise it"
        )
        check = Check("budget", False, message, self._density.calls, self._density.cap)
        self._answer = Answer(chained([x.reshape(len(x), RUNS, -1)], each), checks=(check,))
