"""The posterior of one row of a catalogue, and its line in the summary."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesinv.checks.convergence import LEAST_ESS
from bayesinv.checks.exact import examine
from bayesinv.checks.review import review
from bayesinv.checks.verdict import judge
from bayesinv.core.circular import unwrap
from bayesinv.core.data import Observations, variable_of
from bayesinv.core.draws import evaluate_draws
from bayesinv.core.model import DependsOnData
from bayesinv.core.prior import Arrays, scalars
from bayesinv.core.problem import Problem, Run
from bayesinv.core.target import Target
from bayesinv.methods.importance import SharedSimulations
from bayesinv.methods.job import CHAINS, Answer
from bayesinv.methods.smc import sampler as smc
from bayesinv.workflows.solving import carefully

_MOST_CALLS = 100_000  # of SMC for each parameter, so that no row holds up the rest for long
_QUANTILES = {"2.5%": 0.025, "16%": 0.16, "median": 0.5, "84%": 0.84, "97.5%": 0.975}
Record = dict[str, Any]


class Row(NamedTuple):
    values: Arrays
    """Every parameter and derived output, with the shape ``(chains, draws, ...)``."""
    record: Record


def share_simulations(
    problem: Problem, observed: Sequence[Observations], seed: int, run: Run
) -> SharedSimulations | None:
    """None where each data set changes the model or the prior, so that nothing can be shared."""
    unknowns = problem.noise.unknowns.values()
    if isinstance(problem.model, DependsOnData) or not all(
        isinstance(x, str | int | float) for x in unknowns
    ):
        return None
    return carefully(
        lambda target: SharedSimulations(target, observed, np.random.default_rng([seed, 0])),
        Target(problem, (), run),
    )


def solve_row(target: Target, shared: SharedSimulations | None, n: int, seed: int, i: int) -> Row:
    """Row ``i``, with ``n`` draws in each chain. SMC takes over if the shared simulations fail."""

    def work(target: Target) -> Row:
        rng = np.random.default_rng([seed, 1, i])
        answer, hints = shared.posterior(target, n, rng) if shared else (None, None)
        if answer:
            row, passed = _judged(target, answer, "importance sampling")
            if passed:
                return row
        budget = target.calls + _MOST_CALLS * target.prior.dimension + 100 * n
        return _judged(target, smc.solve(target, rng, CHAINS * n, budget, hints), "smc")[0]

    return carefully(work, target)


def _judged(target: Target, answer: Answer, method: str) -> tuple[Row, bool]:
    """The row with the verdict that `invert` would give, and whether its sampling passed."""
    draws = evaluate_draws(target, answer.coordinates)
    found = examine(target, draws)
    checks = [*found.checks, *answer.checks]
    verdict = judge([*checks, *review(target.problem, draws).checks])
    record: Record = {
        "verdict": verdict.attrs["verdict"],
        "verdict_reasons": "; ".join(verdict.reasons),
        "method": method,
        "r_hat": min(found.convergence.worst_r_hat, 1e9),
        "ess_bulk": found.convergence.least_ess,
        **_observed(target.likelihood.given[0]),
    }
    for name, x in scalars(draws.values).items():
        ordered = np.sort(unwrap(x, target.prior.periods.get(variable_of(name, draws.values))))
        record |= {
            f"{name}_{label}": float(ordered[int(q * x.size)]) for label, q in _QUANTILES.items()
        }
    record["remarks"] = "; ".join(verdict.remarks)
    too_few = draws.log_likelihood.size < 2 * LEAST_ESS  # then SMC could earn no more trust
    sampled = [*found.fit, *answer.checks] if too_few else checks
    return Row(draws.by_chain(), record), judge(sampled).trusted


def _observed(data: Observations) -> Record:
    return {
        f"observed_{name}{end}": float(number)
        for name, *numbers in zip(data.names, data.values, *data.error_bars, strict=True)
        for end, number in zip(("", "_minus", "_plus"), numbers, strict=True)
    }
