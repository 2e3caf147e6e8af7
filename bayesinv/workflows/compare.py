"""Putting methods to the test: against each other, against known truths, against the prior."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesinv.checks import calibration
from bayesinv.checks.comparison import Grade, grade
from bayesinv.checks.degeneracy import Degeneracy, resample
from bayesinv.core.errors import InputError, check_count, unknown
from bayesinv.core.model import LOG_LIKELIHOOD
from bayesinv.core.observations import Observations, Observed, observe
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.result import group, observations_of, save_result
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.simulations import draw_block
from bayesinv.core.target import Target
from bayesinv.execution.cluster import map_tasks, remote, workers
from bayesinv.execution.progress import progress
from bayesinv.io.files import PathLike, check_writable
from bayesinv.methods import METHODS
from bayesinv.methods.neural.views import MOST_INPUTS
from bayesinv.workflows.invert import Inversion

DEFAULT_METHODS = ("smc", "emcee", "nuts", "slice", "npe", "mdn", "mc-dropout")
MOST_TRUTHS = 100_000
_log = logging.getLogger(__name__)


def compare(
    problem: Problem,
    observed: Observed,
    methods: Sequence[str] = DEFAULT_METHODS,
    *,
    out: PathLike | None = None,
    seed: int | None = None,
    **options: Any,
) -> list[Grade]:
    """Each method's raw and corrected answers, graded against ``smc``, which always runs.

    A method that fails gets a row that says why. The folder ``out`` receives a netCDF file for
    each answer, ``comparison.csv`` and ``comparison.html``. ``options`` are ``draws``,
    ``networks`` and ``resample``, as for `invert`.
    """
    for method in set(methods) - set(METHODS):
        raise unknown("method", method, METHODS)
    observed, seed = observe(problem, observed), resolve_seed(seed)
    if out:
        check_writable(Path(out, "comparison.html"))
    exact = Inversion(problem, observed, "smc", seed, **options).result()
    grades: list[Grade] = []
    for offset, method in enumerate(dict.fromkeys(["smc", *methods])):
        try:
            results = {"exact": exact}
            if offset:  # a seed of its own, or its SMC steps would repeat the reference's
                results = Inversion(problem, observed, method, seed + offset, **options).results()
        except Exception as error:
            _log.warning("%s failed: %s", method, error)
            grades.append(Grade(method, "", "failed", str(error) or type(error).__name__))
            continue
        for answer, result in results.items():
            grades.append(grade(result, answer, exact))
            if out:
                save_result(result, Path(out, f"{grades[-1].label}.nc"))
    if out:
        from bayesinv.report.page import write_comparison

        write_comparison(grades, Path(out))
    return grades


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

    ``errors`` is a relative error on every observable, or observations whose names and sigmas
    are borrowed. The result has each truth's ``rank``, the ``coverage`` of central intervals, a
    ``p_value`` for uniform ranks, and a verdict. The folder ``out`` receives it, with its plots.
    """
    check_count("truths", truths, 10, MOST_TRUTHS)
    if out:
        check_writable(Path(out, "calibration.nc"))
    seed = resolve_seed(seed)
    true, observed = _synthetic(problem, errors, truths, np.random.default_rng(seed))
    varying = [name for name, x in true.items() if np.ptp(x) > 1e-12 * abs(x).max()]

    def solve(i: int) -> list[float]:
        data = observe(problem, observed(i))
        inversion = Inversion(problem, data, method, (seed + i + 1) % 2**63, networks=networks)
        draws = inversion.draws(raw)
        return [inversion.efficiency, *((draws[name] < true[name][i]).mean() for name in varying)]

    # Here each inversion uses every core; on a cluster, each worker takes whole inversions.
    # The first runs here in any case, and trains any network that the others need.
    rows, at_once = [solve(0)], 4 * workers() if remote() else 1
    with progress(f"Calibrating {method}", truths - 1) as advance:
        for start in range(1, truths, at_once):
            rows += map_tasks(solve, part := range(truths)[start : start + at_once])
            advance(len(part))
    efficiencies, *ranks = np.transpose(rows)
    result = calibration.assess(dict(zip(varying, ranks, strict=True)))
    result["importance_efficiency"] = ("truth", efficiencies)
    result.attrs |= {"problem": problem.about.name, "method": method, "raw": int(raw), "seed": seed}
    if out:
        from bayesinv.report.page import write_calibration

        write_calibration(result, Path(out))
    return result


def _synthetic(
    problem: Problem, errors: float | Observed, n: int, rng: np.random.Generator
) -> tuple[Arrays, Callable[[int], Observed]]:
    """Models from the prior that have a solution, and a function that gives each one's data."""
    if LOG_LIKELIHOOD in problem.columns:
        raise InputError("a log likelihood alone cannot make data to calibrate on; add a simulator")
    if isinstance(errors, int | float):
        if not 0 < errors <= 1:
            raise InputError(f"a relative error must be above 0 and at most 1, not {errors}")
        template = Observations(problem.measurable, *np.ones((2, len(problem.measurable))))
    else:
        template = observe(problem, errors)
    target, prior = Target(problem, template.simulated or template), problem.prior

    def solved(size: int) -> np.ndarray:
        simulations = draw_block(target.problem, size, rng)
        return np.vstack(simulations)[:, simulations.solved]

    coordinates, outputs = np.split(prior.gather(solved, n), [prior.dimension])
    true, outputs = prior.parameters(coordinates), outputs[target.rows]
    if problem.model.stochastic:
        return true, lambda i: {name: x[i] for name, x in problem.unstack(outputs).items()}
    sigmas = np.broadcast_to(template.sigmas[:, None], outputs.shape)
    if isinstance(errors, int | float):  # with a floor, for an observable that passes through zero
        sigmas = errors * np.maximum(abs(outputs), 0.01 * outputs.std(axis=1)[:, None] + 1e-300)
    if len(outputs) > MOST_INPUTS:  # then a network serves only one set of error bars
        sigmas = np.broadcast_to(np.median(sigmas, axis=1)[:, None], outputs.shape)
    noisy = outputs + sigmas * target.noise.sample(rng, *outputs.shape)
    first = replace(template, values=noisy[:, 0], sigmas=sigmas[:, 0])
    return true, lambda i: replace(first, values=noisy[:, i], sigmas=sigmas[:, i], like=first)


def degeneracy(
    problem: Problem,
    result: xr.DataTree,
    parameters: Sequence[str],
    *,
    draws: int = 10_000,
    seed: int = 0,
) -> dict[str, Degeneracy]:
    """Redraw ``parameters`` from the prior in a result's draws, and keep what fits to 3 sigma.

    Gives, for each parameter that changed, the values that fit and the share of their range that
    the result ``missed``. It is empty if almost none of the redrawn models fit.
    """
    check_count("draws", draws, 100, 10_000_000)
    values = {name: group(result, "posterior")[name].values.ravel() for name in problem.prior.free}
    target = Target(problem, observations_of(result))
    coordinates = problem.prior.coordinates(values)
    return resample(
        target, coordinates, coordinates, parameters, draws, np.random.default_rng(seed)
    )
