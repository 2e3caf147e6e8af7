"""Several methods on the same data, each graded against the exact posterior."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import xarray as xr

from bayesinv.checks.comparison import Grade, grade
from bayesinv.core.errors import ModelError, unknown
from bayesinv.core.noise import Noise
from bayesinv.core.problem import Problem
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.target import Target
from bayesinv.io.files import PathLike, check_writable
from bayesinv.io.observations import Observed, data_sets
from bayesinv.io.results import save_result
from bayesinv.methods import METHODS
from bayesinv.workflows.results import as_result
from bayesinv.workflows.solving import Options, carefully, solve, uncorrected

DEFAULT_METHODS = ("smc", "emcee", "nuts", "slice", "npe", "mdn", "mc-dropout")
_log = logging.getLogger(__name__)


def compare(
    problem: Problem,
    observed: Observed,
    methods: Sequence[str] = DEFAULT_METHODS,
    *,
    out: PathLike | None = None,
    seed: int | None = None,
    draws: int | None = None,
    noise: Noise | None = None,
    networks: PathLike | None = None,
    resample: Sequence[str] = (),
) -> list[Grade]:
    """Each method's raw and corrected answers, graded against ``smc``, which always runs.

    A method that fails gets a row that says why. The folder ``out`` receives a netCDF file for
    each answer, ``comparison.csv`` and ``comparison.html``. The rest is as for `invert`.
    """
    for method in set(methods) - set(METHODS):
        raise unknown("method", method, METHODS)
    first = Options("smc", resolve_seed(seed), draws, networks, resample)
    if out:
        check_writable(Path(out, "comparison.html"))
    target, grades = Target(problem, data_sets(problem, observed, noise)), []
    for offset, method in enumerate(dict.fromkeys(["smc", *methods])):
        # Each has a seed of its own, or its SMC steps would repeat those of the reference.
        options = replace(first, method=method, seed=first.seed + offset)
        try:
            results = carefully(partial(_answers, options), target.fresh())
        except Exception as error:
            if not offset or isinstance(error, ModelError):
                raise
            _log.warning("%s failed: %s", method, error)
            grades.append(Grade(method, "", "failed", str(error) or type(error).__name__))
            continue
        if not offset:
            exact = results["exact"]
        for answer, result in results.items():
            grades.append(grade(result, answer, exact))
            if out:
                save_result(result, Path(out, f"{grades[-1].label}.nc"))
    if out:
        from bayesinv.report.page import write_comparison

        write_comparison(grades, Path(out))
    return grades


def _answers(options: Options, target: Target) -> dict[str, xr.DataTree]:
    """Every answer that a method has: "exact", or "raw" and perhaps "corrected"."""
    started, results = time.perf_counter(), {}

    def keep(answer: str, result: xr.DataTree) -> None:
        result.attrs["seconds"], results[answer] = time.perf_counter() - started, result

    solution = solve(target, options)
    if METHODS[options.method].has_density:
        keep("corrected" if solution.network else "exact", as_result(solution))
    if solution.network:
        keep("raw", as_result(uncorrected(solution, solution.network)))
    return dict(reversed(results.items()))
