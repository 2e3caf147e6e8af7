"""Simulation sets as netCDF files, written in constant memory and resumed if interrupted."""

import contextlib
import shutil
from pathlib import Path

import h5netcdf
import h5py
import msgspec
import numpy as np

from bayesinv.core.errors import InputError, check_count
from bayesinv.core.fingerprint import Fingerprint
from bayesinv.core.problem import Problem
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.simulations import MAX_SIMULATIONS, Simulations, stream
from bayesinv.io.files import PathLike, atomic, check_writable
from bayesinv.io.netcdf import FORMAT_VERSION, opened


class _Progress(msgspec.Struct):
    job: str
    seed: int
    done: int = 0
    failed: int = 0


def simulate(problem: Problem, n: int, out: PathLike, seed: int | None = None) -> int:
    """Write ``n`` draws from the prior and their outputs. Gives how many had no solution.

    ``out`` appears only when it is whole. Until then the work is in a hidden folder beside it, and
    the same call takes up where an interrupted one stopped.
    """
    check_count("the number of simulations", n, 1, MAX_SIMULATIONS)
    check_writable(out)
    out, fingerprint, prior = Path(out).resolve(), Fingerprint.of(problem), problem.prior
    work = out.with_name(f".{out.name}.unfinished")
    data, record = work / "data", work / "progress.json"
    state, fresh = _Progress(f"{fingerprint.label} {n} {seed}", resolve_seed(seed)), True
    with contextlib.suppress(OSError, msgspec.MsgspecError):
        earlier = msgspec.json.decode(record.read_bytes(), type=_Progress)
        if earlier.job == state.job and h5py.is_hdf5(data):
            state, fresh = earlier, False
    if fresh:
        free = shutil.disk_usage(next(folder for folder in out.parents if folder.exists())).free
        if (needed := 8 * n * (len(prior.names) + len(problem.columns))) > free:
            raise InputError(f"{out}: needs {needed / 1e9:.1f} GB; lower n or use another disk")
        record.unlink(missing_ok=True)
        _create(problem, n, data, state.seed, fingerprint)
    try:
        with h5py.File(data, "r+") as file:
            for part in stream(problem, n, state.seed, state.done):
                stop = state.done + part.outputs.shape[1]
                outputs = {_stored(problem, k): x for k, x in problem.unstack(part.outputs).items()}
                for name, x in (prior.parameters(part.coordinates) | outputs).items():
                    file[name][state.done : stop] = x
                file.flush()
                state.done, state.failed = stop, state.failed + int((~part.solved).sum())
                with atomic(record) as partial:
                    partial.write_bytes(msgspec.json.encode(state))
            file.attrs["failed_models"] = state.failed
        with atomic(out) as partial:
            data.replace(partial)
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written ({error}); repeat the command to resume"
        ) from None
    shutil.rmtree(work)
    return state.failed


def _stored(problem: Problem, output: str) -> str:
    """An output's name in the file, where it must not be taken for a parameter."""
    return f"{output} (output)" if output in problem.prior.names else output


def _create(problem: Problem, n: int, path: Path, seed: int, fingerprint: Fingerprint) -> None:
    """Every array is laid out now, so that a kill cannot catch the index half changed."""
    with atomic(path) as partial, h5netcdf.File(partial, "w") as file:
        file.dimensions["simulation"] = n
        variables: list[tuple[str, tuple[int, ...], str]]
        variables = [(name, (), problem.units[name]) for name in problem.prior.names]
        variables += [(_stored(problem, k), x, problem.units[k]) for k, x in problem.shapes.items()]
        for name, shape, unit in variables:
            axes = {f"{name}_dim_{i}": size for i, size in enumerate(shape)}
            file.dimensions.update(axes)
            variable = file.create_variable(name, ("simulation", *axes), float)
            variable.attrs["units"] = unit or "1"
            variable[0] = np.zeros(shape)
        file.attrs.update(
            content="simulations",
            format_version=FORMAT_VERSION,
            problem=problem.about.name,
            seed=seed,
            prior_text=problem.about.text or repr(problem.prior),
            fingerprint=msgspec.json.encode(fingerprint).decode(),
        )


def read_simulations(problem: Problem, path: PathLike, most: int) -> Simulations:
    """The first ``most`` models of a file that `simulate` wrote for this problem."""
    with opened(path, "simulations") as tree:
        stored = msgspec.json.decode(tree.attrs["fingerprint"], type=Fingerprint)
        if difference := stored.mismatch(problem):
            raise InputError(
                f"was simulated with {difference}; make a new set with: "
                f"bayesinv simulate {problem.about.source} -n N --out {Path(path).name}"
            )
        data = tree.to_dataset().isel(simulation=slice(most))
        n = data.sizes["simulation"]
        stored_outputs = (data[_stored(problem, name)].values for name in problem.observables)
        outputs = np.vstack([x.reshape(n, -1).T for x in stored_outputs])
        values = {name: data[name].values for name in problem.prior.free}
        return Simulations(problem.prior.coordinates(values), outputs)
