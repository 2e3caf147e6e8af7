"""Simulation-based calibration: a method's intervals, on synthetic data whose truths are known."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from bayesinv.checks import calibration
from bayesinv.core.circular import unwrap
from bayesinv.core.data import variable_of
from bayesinv.core.errors import check_count
from bayesinv.core.likelihood import Likelihood
from bayesinv.core.prior import Arrays, scalars
from bayesinv.core.problem import Problem
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.target import Target
from bayesinv.execution.cluster import map_tasks, remote, workers
from bayesinv.execution.progress import progress
from bayesinv.io.files import PathLike, check_writable
from bayesinv.io.observations import Observed
from bayesinv.methods import METHODS
from bayesinv.workflows.solving import Options, ask_network, carefully, solve
from bayesinv.workflows.synthetic import synthetic_data

MOST_TRUTHS = 100_000


def calibrate(
    problem: Problem,
    method: str = "smc",
    *,
    truths: int = 200,
    errors: float | Observed = 0.01,
    raw: bool = False,
    seed: int | None = None,
    networks: PathLike | None = None,
    out: PathLike | None = None,
) -> xr.Dataset:
    """Invert synthetic data from models drawn from the prior, and see where the truths fall.

    ``errors`` is a relative error on every observable, or data whose points, error bars and noise
    are borrowed. The result has each truth's ``rank``, the ``coverage`` of central intervals, a
    ``p_value`` for uniform ranks, and a verdict. The folder ``out`` receives it, with its plots.
    """
    check_count("truths", truths, 10, MOST_TRUTHS)
    options = Options(method, resolve_seed(seed), networks=networks)
    if out:
        check_writable(Path(out, "calibration.nc"))
    values, target_of = synthetic_data(problem, errors, truths, options.seed)
    true = {name: x for name, x in scalars(values).items() if np.ptp(x) > 1e-12 * abs(x).max()}
    like = target_of(0).likelihood

    def ranks_of(i: int) -> list[float]:
        own = replace(options, seed=(options.seed + i + 1) % 2**63)
        efficiency, draws = carefully(partial(_draws, own, raw, like), target_of(i))
        found = [efficiency]
        for name, x in true.items():
            # An angle is cut at a place that does not depend on its truth.
            period = problem.prior.periods.get(variable_of(name, values))
            found.append((unwrap(draws[name], period) < unwrap(x[i], period, draws[name])).mean())
        return found

    # Here each inversion uses every core; on a cluster, each worker takes whole inversions.
    # The first runs here in any case, and trains any network that the others need.
    rows, at_once = [ranks_of(0)], 4 * workers() if remote() else 1
    with progress(f"Calibrating {method}", truths - 1) as advance:
        for start in range(1, truths, at_once):
            rows += map_tasks(ranks_of, part := range(truths)[start : start + at_once])
            advance(len(part))
    efficiencies, *ranks = np.transpose(rows)
    result = calibration.assess(dict(zip(true, ranks, strict=True)))
    result["importance_efficiency"] = ("truth", efficiencies)
    result.attrs |= {
        "problem": problem.about.name,
        "method": method,
        "raw": int(raw),
        "seed": options.seed,
    }
    if out:
        from bayesinv.report.page import write_calibration

        write_calibration(result, Path(out))
    return result


def _draws(options: Options, raw: bool, like: Likelihood, target: Target) -> tuple[float, Arrays]:
    """The network's importance efficiency, or NaN, and each scalar parameter's draws."""
    method, network, coordinates = METHODS[options.method], None, None
    if method.network and (raw or not method.has_density):  # which needs no exact posterior
        network = ask_network(target, options, like)
        coordinates = network.raw.flat if network.raw else None
    if coordinates is None:
        solution = solve(target, options, like)
        network, coordinates = solution.network, solution.draws.flat
    efficiency = network.weighted.notes.get("importance_efficiency", np.nan) if network else np.nan
    return efficiency, scalars(target.prior.parameters(coordinates))
