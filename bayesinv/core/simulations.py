"""Draws from the prior with their noise-free outputs, in memory or streamed to a netCDF file."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, check_count
from bayesinv.core.files import PathLike, atomic
from bayesinv.core.fingerprint import Fingerprint
from bayesinv.core.observations import Observations
from bayesinv.core.problem import Problem
from bayesinv.core.progress import progress
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.target import Target
from bayesinv.core.threads import map_threads

MAX_SIMULATIONS = 10**9
_BLOCK = 8192  # models that share one random stream
_BLOCKS_AT_ONCE = 16


class Simulations(NamedTuple):
    """Arrays of shape ``(rows, models)``. A model with no solution has NaN outputs."""

    coordinates: NDArray
    outputs: NDArray

    @property
    def solved(self) -> NDArray:
        return np.isfinite(self.outputs).all(axis=0)

    def select(self, which: NDArray | slice) -> "Simulations":
        return Simulations(self.coordinates[:, which], self.outputs[:, which])

    @classmethod
    def join(cls, parts: "list[Simulations]") -> "Simulations":
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))


def draw_block(problem: Problem, n: int, rng: np.random.Generator) -> Simulations:
    """``n`` simulations. The forward call that decides a cut also gives the outputs."""
    prior = problem.prior
    if not prior.cuts:
        coordinates = prior.sample_coordinates(n, rng)
        return Simulations(coordinates, problem.simulate(prior.reported(prior.values(coordinates))))
    target = Target(problem, Observations((), np.empty(0), np.empty(0)))

    def attempt(size: int) -> NDArray:
        coordinates = prior.propose(rng, size)
        log_prior, _, outputs, run = target.evaluate(coordinates)
        return np.vstack([coordinates[:, run], outputs])[:, log_prior[run] > -np.inf]

    return Simulations(*np.split(prior.gather(attempt, n), [len(prior.free)]))


def stream(problem: Problem, n: int, seed: int) -> Iterator[Simulations]:
    """Blocks that add up to ``n`` models, the same for any number of cores."""
    check_count("the number of simulations", n, 1, MAX_SIMULATIONS)

    def block(start: int) -> Simulations:
        return draw_block(problem, min(_BLOCK, n - start), np.random.default_rng([seed, start]))

    starts = range(0, n, _BLOCK)
    with progress("Simulating", n) as advance:
        for first in range(0, len(starts), _BLOCKS_AT_ONCE):
            part = Simulations.join(map_threads(block, starts[first : first + _BLOCKS_AT_ONCE]))
            advance(part.outputs.shape[1])
            yield part


def simulate(problem: Problem, n: int, out: PathLike, seed: int | None = None) -> int:
    """Write ``n`` draws from the prior and their outputs to a netCDF file, in constant memory.

    Returns how many models had no solution; their outputs are NaN.
    """
    import h5netcdf

    from bayesinv.core.netcdf import FORMAT_VERSION

    check_count("the number of simulations", n, 1, MAX_SIMULATIONS)
    prior, seed, failed = problem.prior, resolve_seed(seed), 0
    shapes = dict.fromkeys(prior.names, ()) | problem.shapes
    with atomic(out) as partial:
        needed = 8 * n * (len(prior.names) + len(problem.columns))
        if needed > shutil.disk_usage(partial).free:
            raise InputError(f"{out}: needs {needed / 1e9:.1f} GB; lower n or use another disk")
        with h5netcdf.File(partial, "w") as file:
            file.dimensions["simulation"] = n
            for name, shape in shapes.items():
                axes = {f"{name}_dim_{i}": size for i, size in enumerate(shape)}
                file.dimensions.update(axes)
                variable = file.create_variable(name, ("simulation", *axes), float)
                variable.attrs["units"] = problem.units[name] or "1"
            variables, start = {name: file[name] for name in shapes}, 0
            for coordinates, outputs in stream(problem, n, seed):
                stop = start + outputs.shape[1]
                values = problem.unstack(outputs) | prior.reported(prior.values(coordinates))
                for name, variable in variables.items():
                    variable[start:stop] = values[name]
                failed += int((~np.isfinite(outputs).all(axis=0)).sum())
                start = stop
            file.attrs.update(
                content="simulations",
                format_version=FORMAT_VERSION,
                problem=problem.about.name,
                seed=seed,
                failed_models=failed,
                prior=problem.about.text or repr(prior),
                fingerprint=msgspec.json.encode(Fingerprint.of(problem)).decode(),
            )
    return failed


def read_simulations(problem: Problem, path: PathLike, most: int) -> Simulations:
    """The first ``most`` models of a file that `simulate` wrote for this problem."""
    from bayesinv.core.netcdf import opened

    with opened(path, "simulations") as tree:
        stored = msgspec.json.decode(tree.attrs["fingerprint"], type=Fingerprint)
        if difference := stored.mismatch(problem):
            raise InputError(
                f"was simulated with {difference}; make a new set with: "
                f"bayesinv simulate {problem.about.source} -n N --out {Path(path).name}"
            )
        data = tree.to_dataset().isel(simulation=slice(most))
        n = data.sizes["simulation"]
        outputs = np.vstack([data[name].values.reshape(n, -1).T for name in problem.observables])
        values = {name: data[name].values for name in problem.prior.free}
        return Simulations(problem.prior.coordinates(values), outputs)
