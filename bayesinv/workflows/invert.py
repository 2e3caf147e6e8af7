"""From a problem and its data to a result with a verdict."""

import time
from collections.abc import Sequence

import xarray as xr

from bayesinv.core.noise import Noise
from bayesinv.core.problem import Problem
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.target import Target
from bayesinv.io.files import PathLike, check_writable
from bayesinv.io.observations import Observed, data_sets
from bayesinv.io.results import save_result
from bayesinv.methods import METHODS
from bayesinv.workflows.results import as_result
from bayesinv.workflows.solving import Options, carefully, choose_method, solve, uncorrected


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
    out: PathLike | None = None,
) -> xr.DataTree:
    """The posterior of a problem's parameters, with a verdict in ``attrs["verdict"]``.

    ``observed`` is anything that `observe` takes, such as a file's path or a mapping of name to
    ``(value, sigma)``; or a list of these, one for each data set. ``noise`` replaces the problem's
    noise model. The default ``method`` is "smc", unless a prior file names another. ``draws`` is at
    least 4,000 by default. ``budget`` is the most calls of the forward model that may be made.

    A network's answer is corrected by the exact model unless ``raw`` is set. ``networks`` names a
    folder from `train`, and ``resample`` names parameters for the degeneracy check to redraw
    together. The result is also saved, if ``out`` names a file.

    >>> import bayesinv
    >>> tree = invert(bayesinv.load_problem("ganymede"), {"moi": (0.3115, 0.0028)}, seed=1)
    >>> tree.attrs["verdict"], round(float(tree["predictions"]["moi"].mean()), 2)
    ('trusted', 0.31)
    """
    started = time.perf_counter()
    method = choose_method(problem, method, budget)
    options = Options(method, resolve_seed(seed), draws, networks, resample, budget)
    if out:
        check_writable(out)
    data = data_sets(problem, observed, noise)

    def posterior(target: Target) -> xr.DataTree:
        solution = solve(target, options)
        if solution.network and (raw or not METHODS[method].has_density):
            solution = uncorrected(solution, solution.network)
        return as_result(solution)

    result = carefully(posterior, Target(problem, data))
    result.attrs["seconds"] = time.perf_counter() - started
    if out:
        save_result(result, out)
    return result
