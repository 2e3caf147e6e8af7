"""From a problem and its observations to a result with a verdict."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from bayesinv.checks import degeneracy
from bayesinv.checks.agreement import disagreement
from bayesinv.checks.convergence import LEAST_ESS, Convergence, diagnose
from bayesinv.checks.fit import unexplained
from bayesinv.core.errors import InputError, check_count, unknown
from bayesinv.core.model import Review
from bayesinv.core.noise import Noise
from bayesinv.core.observations import Observations, Observed, observe
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.result import build_result
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.target import Evaluation, Target
from bayesinv.io.files import PathLike
from bayesinv.methods import METHODS
from bayesinv.methods.job import Answer, Job
from bayesinv.methods.neural.correction import Weighed

LEAST_DRAWS, MOST_DRAWS = 100, 1_000_000
LEAST_BUDGET = 1000
_LEAST_EFFICIENCY = 0.05
_PACKAGES = "bayesinv numpy scipy xarray numba emcee torch sbi pymc nutpie arviz"


def invert(
    problem: Problem,
    observed: Observed,
    method: str | None = None,
    *,
    seed: int | None = None,
    draws: int | None = None,
    raw: bool = False,
    noise: Noise | None = None,
    networks: PathLike | None = None,
    resample: Sequence[str] = (),
    budget: int | None = None,
) -> xr.DataTree:
    """The posterior of a problem's parameters, with a verdict in ``attrs["verdict"]``.

    ``observed`` is the path of a table, or a mapping of name to ``(value, sigma)`` or
    ``(value, sigma, unit)``. The default ``method`` is "smc", unless a prior file names another.
    ``draws`` is at least 4,000 by default. A network's answer is corrected to the exact posterior
    unless ``raw`` is set. ``noise`` replaces the problem's noise model, ``networks`` names a folder
    from `train`, and ``resample`` names parameters for the degeneracy check to redraw together. A
    ``budget`` of forward calls, for a slow model, selects the method "refine".

    >>> import bayesinv
    >>> tree = invert(bayesinv.load_problem("ganymede"), {"moi": (0.3115, 0.0028)}, seed=1)
    >>> tree.attrs["verdict"], round(float(tree["predictions"]["moi"].mean()), 2)
    ('trusted', 0.31)
    """
    inversion = Inversion(
        problem,
        observe(problem, observed, noise),
        choose_method(problem, method, budget),
        seed,
        draws=draws,
        networks=networks,
        resample=resample,
        budget=budget,
    )
    return inversion.result(raw)


def choose_method(problem: Problem, method: str | None, budget: int | None) -> str:
    if budget is None:
        return method or problem.about.method
    check_count("the budget", budget, LEAST_BUDGET, MOST_DRAWS)
    if method and method != "refine":
        raise InputError(f"{method} cannot keep to a budget; use refine, or give no budget")
    return "refine"


class _Judged(NamedTuple):
    answer: Answer
    evaluation: Evaluation
    convergence: Convergence
    misfit: list[str]
    survey: tuple[dict[str, float], list[str]] | None = None

    @property
    def doubts(self) -> list[str]:
        failed = [check.message for check in self.answer.checks if not check.passed]
        return [*self.misfit, *self.answer.doubts, *failed, *self.convergence.doubts()]


class Inversion:
    """One run of one method, from which both the raw and the corrected result can be had."""

    def __init__(
        self,
        problem: Problem,
        observed: Observations,
        method: str,
        seed: int | None,
        *,
        draws: int | None = None,
        networks: PathLike | None = None,
        resample: Sequence[str] = (),
        budget: int | None = None,
    ) -> None:
        started = time.perf_counter()
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        if draws is not None:
            check_count("draws", draws, LEAST_DRAWS, MOST_DRAWS)
        if resample:
            degeneracy.check_names(problem.prior, resample)
        self._method, self._seed, self._resample = method, resolve_seed(seed), resample
        self._target = Target(problem, observed)
        kind = METHODS[method].network
        self._job = job = Job(
            self._target, draws, _generator(self._seed, 0), networks, kind, budget
        )
        if kind:
            job.provide()  # which refuses, if it must, before the slow imports
        module, function = METHODS[method].function.rsplit(".", 1)
        sample: Callable[[Job], Iterator[Answer]]
        sample = getattr(import_module(f"bayesinv.methods.{module}"), function)

        self._answers, self._seconds = sample(job), time.perf_counter() - started
        self._weighed: Weighed | None = None
        self._raw: Answer | None = None
        if kind:
            with self._working():
                self._weighed = Weighed(job, self._run_on_network(self._answers))
                self._raw, self._answers = self._weighed.raw(), self._weighed.corrected()

    @property
    def efficiency(self) -> float:
        """The network's importance efficiency, or NaN."""
        return self._weighed.notes.get("importance_efficiency", np.nan) if self._weighed else np.nan

    def draws(self, raw: bool) -> Arrays:
        """The parameters alone. For a raw answer this skips the exact check."""
        own = self._raw if self._is_raw(raw) else None
        return (own or self._exact.answer).values(self._target.prior)

    def results(self) -> dict[str, xr.DataTree]:
        """Every answer that the method has: "exact", or "raw" and perhaps "corrected"."""
        if not self._weighed:
            return {"exact": self.result()}
        return {"raw": self.result(True)} | (
            {} if self._is_raw(False) else {"corrected": self.result()}
        )

    def result(self, raw: bool = False) -> xr.DataTree:
        judged, target, rng = self._exact, self._target, _generator(self._seed, 1)
        review = self._review
        started, calls, raw = time.perf_counter(), target.calls, self._is_raw(raw)
        notes, doubts = dict(judged.answer.notes), judged.doubts
        with threadpool_limits(1, "blas"):
            if self._weighed and raw:
                judged, notes, doubts = self._graded(self._weighed)
            if self._weighed or self._resample:
                missed, gaps = judged.survey or self._survey(judged.answer, self._exact.answer)
                notes |= {f"degeneracy_missed_{name}": share for name, share in missed.items()}
                doubts = [*judged.misfit, *gaps, *doubts]
            doubts, notes = [*doubts, *review.doubts], notes | dict(review.notes)
            tree = build_result(
                target,
                judged.answer.coordinates,
                judged.evaluation,
                review,
                judged.answer.prior_draws,
                rng,
            )
        if judged.answer.log_evidence is not None:
            notes["log_evidence"] = judged.answer.log_evidence
        loaded = [name for name in _PACKAGES.split() if name in sys.modules]
        tree.attrs |= {
            "method": self._method,
            "raw": int(raw),
            "seed": self._seed,
            "verdict": "untrusted" if doubts else "trusted",
            "verdict_reasons": "\n".join(dict.fromkeys(doubts)),
            "r_hat": judged.convergence.worst_r_hat,
            "ess_bulk": judged.convergence.least_ess,
            "forward_calls": target.calls,
            "failed_forward_calls": target.failures,
            "seconds": self._seconds + time.perf_counter() - started,
            **notes,
            **{f"{name}_version": str(sys.modules[name].__version__) for name in loaded},
        }
        target.calls = calls  # so that another result of this run counts only its own checks
        return tree

    def _is_raw(self, asked: bool) -> bool:
        return bool(self._weighed) and (asked or not METHODS[self._method].has_density)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """The chains are the unit of parallel work, and one BLAS thread keeps a seed repeatable."""
        started = time.perf_counter()
        with threadpool_limits(1, "blas"):
            yield
        self._seconds += time.perf_counter() - started

    @cached_property
    def _exact(self) -> _Judged:
        """The first exact answer that has converged, or the last within the method's budget."""
        with self._working():
            for answer in self._answers:
                judged = self._judge(answer)
                if judged.misfit:
                    break
                if not self._enough(answer, judged.convergence, self._job.wanted_ess):
                    continue
                if not (self._weighed and answer.weighted):
                    break
                # Weights cannot restore a tail that the network missed, but SMC steps can.
                missed, gaps = self._survey(answer, answer)
                judged = judged._replace(survey=(missed, gaps))
                if not gaps:
                    break
        return judged

    def _survey(self, answer: Answer, exact: Answer) -> tuple[dict[str, float], list[str]]:
        rng = _generator(self._seed, 2)
        return degeneracy.survey(self._target, answer.flat, exact.flat, self._resample, rng)

    @cached_property
    def _review(self) -> Review:
        problem, exact = self._target.problem, self._exact
        with self._working():
            values = problem.prior.parameters(exact.answer.flat)
            return problem.model.review(values, problem.unstack(exact.evaluation.outputs))

    def _graded(self, weighed: Weighed) -> tuple[_Judged, dict[str, Any], list[str]]:
        """The network's own answer, which is trusted only if the exact posterior bears it out."""
        exact, prior = self._exact, self._target.prior
        notes = weighed.answer.notes | weighed.notes
        if self._raw is None:
            doubt = (
                "almost none of the network's draws are in the prior, so SMC's stand in for them"
            )
            return exact, notes | {"stand_in": "SMC"}, [*exact.doubts, doubt]
        # Whether the data can be explained is a matter for the exact posterior.
        judged = self._judge(self._raw)._replace(misfit=exact.misfit)
        doubts = judged.doubts + [
            f"the exact check is {doubt}" for doubt in exact.doubts[len(exact.misfit) :]
        ]
        notes["ks_to_exact"], name = disagreement(
            self._raw.values(prior), exact.answer.values(prior)
        )
        if name:
            doubts += [
                f"the network disagrees with the exact forward model on {name} "
                f"(KS distance up to {notes['ks_to_exact']:.2f})"
            ]
        elif weighed.answer.log_density is not None and weighed.efficiency < _LEAST_EFFICIENCY:
            doubts += [
                "the network's marginals are right but its joint distribution is not: "
                f"importance efficiency {weighed.efficiency:.1%}, under {_LEAST_EFFICIENCY:.0%}"
            ]
        return judged, notes, doubts

    def _run_on_network(self, answers: Iterator[Answer]) -> Answer:
        for answer in answers:
            convergence = diagnose(answer.values(self._target.prior))
            if self._enough(answer, convergence, LEAST_ESS):
                break
        notes = {
            "network_r_hat": convergence.worst_r_hat,
            "network_ess_bulk": convergence.least_ess,
        }
        return replace(answer, notes=answer.notes | notes)

    def _enough(self, answer: Answer, convergence: Convergence, ess: float) -> bool:
        if answer.flat.shape[1] < LEAST_ESS:  # no amount of work could earn trust
            return True
        settled = not (answer.doubts or convergence.doubts())
        return settled and convergence.least_ess >= ess

    def _judge(self, answer: Answer) -> _Judged:
        evaluation = answer.evaluation or self._target.evaluate(answer.flat)
        problem, shape = self._target.problem, answer.coordinates.shape[1:]
        outputs = problem.unstack(evaluation.outputs)
        derived = {name: outputs[name].reshape(shape) for name in problem.model.derived}
        convergence = diagnose(answer.values(problem.prior) | derived)
        return _Judged(
            answer,
            evaluation,
            convergence,
            unexplained(self._target, answer.flat, evaluation.outputs),
        )


def _generator(seed: int, purpose: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([seed, purpose]))
