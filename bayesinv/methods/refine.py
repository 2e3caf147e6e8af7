"""For a slow forward model: the exact posterior within a small budget of calls.

An emulator is trained on draws from the prior, then retrained on draws from its own posterior,
under error bars that shrink to the true ones. The exact model then weights that posterior's draws.
Whatever the weights or the audit show the emulator to lack, it is trained on in turn.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.convergence import diagnose
from bayesinv.checks.verdict import Check
from bayesinv.core.errors import InputError
from bayesinv.core.simulations import Simulations
from bayesinv.core.target import Target
from bayesinv.methods.audit import missed
from bayesinv.methods.audit.weighted import audit_weighted
from bayesinv.methods.job import CHAINS, Answer, Job, View
from bayesinv.methods.neural.correction import MOST_PARETO_K, NetworkDraws
from bayesinv.methods.neural.emulated import EmulatedDensity
from bayesinv.methods.neural.views import misfit_view, reduced_view
from bayesinv.methods.smc import sampler as smc
from bayesinv.methods.smc.start import Evaluated
from bayesinv.networks.emulator import Emulator
from bayesinv.networks.loop import fit, seeded
from bayesinv.networks.settings import settings_for

_MOST_PLANNED = 30_000  # calls that the shares below divide; any more are kept for working on
_PRIOR_SHARE, _ROUND_SHARE, _TRIAL_SHARE, _AUDIT_SHARE = 0.15, 0.08, 0.1, 0.2
_WIDENINGS = (6.0, 2.5, 1.5)  # of the error bars, in each round
_STEPS_EACH = 100  # of training, for each parameter; the last emulator gets twice as many
_MOST_EMULATED = 200  # points; with more, the emulator learns only their misfit
_LENIENCY = 3.0  # weights can remove draws past an edge, but cannot restore those short of it
_POOR_EFFICIENCY = 0.4
_LEAST_ESS = 1000  # with fewer, chance alone can put a marginal a KS distance of 0.06 out
_LEAST_BATCH = 25 * CHAINS
_MOST_BATCHES = 20
_EMULATED_EACH = 100_000  # calls of an emulator in sampling it, for each parameter


def sample(job: Job) -> Iterator[Answer]:
    target, rng, budget = job.target, job.rng, job.budget or 0
    target.remember()
    plan = min(budget - target.calls, _MOST_PLANNED)
    trainer = _Trainer(target, rng, int(_PRIOR_SHARE * plan))
    for done, widening in enumerate(_WIDENINGS):
        target.announce("Refining an emulator", done / len(_WIDENINGS))
        wide = _sampled(trainer.density(widening), rng, 2000, None).flat
        trainer.add(wide[:, rng.permutation(wide.shape[1])[: int(_ROUND_SHARE * plan)]])

    density, audit, reserve = trainer.density(), missed.UNFINISHED, int(_AUDIT_SHARE * plan)
    weighted, answer, size, hints = None, None, max(int(_TRIAL_SHARE * plan), _LEAST_BATCH), None
    for _ in range(_MOST_BATCHES):
        if (size := min(size, budget - target.calls - reserve)) < _LEAST_BATCH:
            break
        target.announce("Weighting the emulator's draws", target.calls / budget)
        batch = _weighted(job, density, size, hints)
        first, weighted = weighted is None, weighted.joined(batch) if weighted else batch
        if not weighted.valid.any(axis=1).all():
            break
        answer, lacking = weighted.by_importance(), list[NDArray]()
        if not audit.passed:
            calls = min(reserve, budget - target.calls)
            audit, lacking = audit_weighted(target, rng, answer.flat, trainer.searched, calls)  # type: ignore[assignment]
        left = budget - target.calls
        reserve = 0 if audit.passed else min(reserve, left // 3)
        checks = [*_checks(job, answer, weighted), *weighted.answer.checks]
        answer = replace(answer, checks=(*checks, audit), notes=answer.notes | weighted.notes)
        if audit.passed and all(check.passed for check in checks) and _ample(job, answer):
            break
        poor = first and weighted.efficiency < _POOR_EFFICIENCY and left > 3 * size
        if poor or (lacking and not audit.passed and left > 2 * _LEAST_BATCH):
            taught = [x[:, rng.permutation(x.shape[1])[: size // 2]] for x in lacking]
            hints = np.hstack([answer.flat[:, ::4], *lacking])
            trainer.add(np.hstack([weighted.answer.flat[:, weighted.valid.ravel()], *taught]))
            density, weighted = trainer.density(), None
        else:
            size = int(np.clip(4 * _LEAST_ESS / max(weighted.efficiency, 0.01), size, plan))
    yield answer or trainer.nearest(job.per_chain())


def _sampled(
    density: EmulatedDensity, rng: np.random.Generator, n: int, hints: NDArray | None
) -> Answer:
    return smc.solve(
        density, rng, n, density.calls + _EMULATED_EACH * density.prior.dimension + 50 * n, hints
    )


def _weighted(job: Job, density: EmulatedDensity, n: int, hints: NDArray | None) -> NetworkDraws:
    """About ``n`` draws from the emulator's posterior, by four independent runs."""
    each = n // CHAINS
    found = _sampled(density, job.rng, max(2 * CHAINS * each, 2000), hints)
    x = found.coordinates[..., np.arange(each) * found.coordinates.shape[2] // each]
    log_density = np.add(*density(x.reshape(len(x), -1))).reshape(CHAINS, each)
    checks = tuple(x for x in found.checks if not x.passed)  # weights are only as good as the draws
    answer = Answer(
        x, None, log_density, density.log_integral(found), notes=found.notes, checks=checks
    )
    return NetworkDraws(job, answer)


def _checks(job: Job, answer: Answer, weighted: NetworkDraws) -> list[Check]:
    shape, ess = answer.notes["pareto_k"], weighted.efficiency * weighted.valid.size
    least = min(_LEAST_ESS, job.per_chain())
    found = [
        (
            "pareto_k",
            shape < MOST_PARETO_K,
            f"the weights' Pareto k is {shape:.2f}",
            shape,
            MOST_PARETO_K,
        ),
        (
            "weights",
            ess >= least,
            f"the weighted draws are worth {ess:.0f} independent ones",
            ess,
            least,
        ),
    ]
    poor = "the emulator is too poor to be corrected: {}; raise the budget"
    return [
        Check(name, passed, text if passed else poor.format(text), figure, limit)
        for name, passed, text, figure, limit in found
    ]


def _ample(job: Job, answer: Answer) -> bool:
    found = diagnose(answer.values(job.target.prior), job.target.prior.periods)
    return found.passed and found.least_ess >= job.wanted_ess


class _Trainer:
    """The models that have been run, round by round, and emulators of them."""

    def __init__(self, target: Target, rng: np.random.Generator, scouts: int) -> None:
        self._target, self._rng = target, rng
        # A cut on an output costs a call to decide, so it is learnt as a failure is.
        self._prior = target.prior.without_cuts()
        likelihood = target.likelihood
        plain = likelihood.fixed_noise and not likelihood.has_own_terms
        plain &= all(x.data.bars.symmetric and not x.noise.heavy_tailed for x in likelihood.sets)
        self._by_residuals = plain and 0 < len(likelihood.rows) <= _MOST_EMULATED
        self._rounds: list[Simulations] = []
        self._fits: list[NDArray] = []
        x = self._prior.sample_coordinates(scouts, rng)
        self.add(x)
        self.searched = Evaluated(x, self._prior.evaluate(x)[1], self._fits[0])
        if self._rounds[0].solved.sum() < 50:
            raise InputError(
                "almost no model has a solution; narrow the prior, or raise the budget"
            )

    def add(self, x: NDArray) -> None:
        """Run these models, unless they have been run already."""
        target, likelihood = self._target, self._target.likelihood
        fits = target.recall_log_likelihood(x)
        solved = fits > -np.inf
        outputs = np.full((len(likelihood.rows) if self._by_residuals else 1, len(fits)), np.nan)
        outputs[:, solved] = (
            target.recall(x[:, solved])[likelihood.rows] if self._by_residuals else fits[solved]
        )
        self._rounds.append(Simulations(x, outputs))
        self._fits.append(fits)

    def density(self, widening: float = 1.0) -> EmulatedDensity:
        """The newest round counts twice, and a held-out part of it gives the emulator's error."""
        view, rounds = self._view()
        newest = rounds[-1].select(self._rng.permutation(rounds[-1].outputs.shape[1]))
        held = max(20, newest.outputs.shape[1] // 10)
        test, newest = newest.select(slice(held)), newest.select(slice(held, None))
        training = Simulations.join([*rounds[:-1], newest, newest])
        if test.solved.sum() < 10:
            test = training
        # Its error matters where the posterior is, so the models that fit worst do not count.
        misfits = (((test.outputs.T - view.data.values) / view.data.sigmas) ** 2).sum(axis=1)
        near = test.select(misfits <= np.nanquantile(misfits, 0.7))
        steps = int(np.clip(_STEPS_EACH * self._prior.dimension, 300, 2000))
        steps *= 2 if widening == 1 else 1
        with seeded(seed := int(self._rng.integers(2**31))):
            settings = settings_for("emulator", {"steps": steps, "batch": 256})
            emulator = Emulator(view.problem.replace(prior=self._prior), settings)
        emulator.adapt(training)
        fit(emulator, emulator.rows(training), emulator.rows(test), seed)
        emulator.assess(near)
        emulator.leniency = _LENIENCY
        data = view.data._replace(sigmas=widening * view.data.sigmas)
        return EmulatedDensity(emulator, data, self._target.announce)

    def _view(self) -> tuple[View, list[Simulations]]:
        """What the emulator learns: the measured points, or else one number for their misfit."""
        likelihood = self._target.likelihood
        if self._by_residuals:
            view = reduced_view(likelihood, lambda x: x[likelihood.rows], likelihood.values)
            return view._replace(data=likelihood.points_as_gaussian(view.data.names)), self._rounds
        view, misfit = misfit_view(likelihood, max(fits.max() for fits in self._fits))
        return view, [part._replace(outputs=misfit(part.outputs)) for part in self._rounds]

    def nearest(self, each: int) -> Answer:
        """The best models that were run, for when none of the emulator's has a solution."""
        x, fits = Simulations.join(self._rounds).coordinates, np.concatenate(self._fits)
        best = np.argsort(-fits)[np.arange(CHAINS * each) % 50]
        reason = "the emulator is too poor to be corrected; raise the budget"
        return Answer(
            x[:, best].reshape(len(x), CHAINS, -1),
            notes={"stand_in": "the best models that were run"},
            checks=(Check("weights", False, reason),),
        )
