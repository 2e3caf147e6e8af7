"""The posterior of one row of a catalogue, and its line in the summary."""

from typing import Any, NamedTuple

import numpy as np

from bayesinv.checks.exact import examine
from bayesinv.checks.review import review
from bayesinv.checks.verdict import Check, judge
from bayesinv.core.circular import unwrap
from bayesinv.core.data import Observations, variable_of
from bayesinv.core.draws import evaluate_draws
from bayesinv.core.prior import Arrays, scalars
from bayesinv.core.target import Target
from bayesinv.methods.importance import SharedSimulations
from bayesinv.methods.job import CHAINS, Answer
from bayesinv.methods.smc import sampler as smc

_QUANTILES = {"2.5%": 0.025, "16%": 0.16, "median": 0.5, "84%": 0.84, "97.5%": 0.975}
Record = dict[str, Any]


class Row(NamedTuple):
    values: Arrays
    """Every parameter and derived output, with the shape ``(chains, draws, ...)``."""
    record: Record
    settled: bool
    """Whether more work is of no use: the row is trusted, or no model explains it."""


def by_shared_simulations(
    target: Target, shared: SharedSimulations, n: int, rng: np.random.Generator
) -> Row:
    models = shared.posterior(target, max(1000, CHAINS * n), rng).chains(n, rng)
    return _judged(target, Answer(models.coordinates.reshape(-1, CHAINS, n)), "importance sampling")


def by_smc(target: Target, n: int, rng: np.random.Generator) -> Row:
    return _judged(target, smc.solve(target, rng, CHAINS * n), "smc")


def _judged(target: Target, answer: Answer, method: str) -> Row:
    draws = evaluate_draws(target, answer.coordinates)
    found = examine(target, draws)
    checks: list[Check] = [*found.checks, *answer.checks]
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
    return Row(draws.by_chain(), record, judge(checks).trusted or not found.explained)


def _observed(data: Observations) -> Record:
    return {
        f"observed_{name}{end}": float(number)
        for name, *numbers in zip(data.names, data.values, *data.error_bars, strict=True)
        for end, number in zip(("", "_minus", "_plus"), numbers, strict=True)
    }
