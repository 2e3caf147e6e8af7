"""Inverting every row of a table."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf
import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from threadpoolctl import threadpool_limits

from bayesinv import __version__
from bayesinv.checks.convergence import diagnose
from bayesinv.checks.fit import unexplained
from bayesinv.core.errors import InputError, check_count
from bayesinv.core.fingerprint import Fingerprint
from bayesinv.core.observations import Observations
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.target import Target
from bayesinv.execution.cluster import map_tasks
from bayesinv.execution.parallel import check_cancelled
from bayesinv.execution.progress import progress
from bayesinv.io.files import PathLike, atomic, check_writable
from bayesinv.io.netcdf import FORMAT_VERSION
from bayesinv.io.tables import write_rows
from bayesinv.methods.importance import Library
from bayesinv.methods.job import CHAINS, DEFAULT_DRAWS
from bayesinv.methods.smc import sampler as smc
from bayesinv.problems.catalogues import Entry, read_catalogue
from bayesinv.workflows.invert import LEAST_DRAWS

MOST_DRAWS = 100_000
_BLOCK = 32  # rows in a checkpoint
_BADLY = 2.0  # sigmas
_QUANTILES = {"2.5%": 0.025, "16%": 0.16, "median": 0.5, "84%": 0.84, "97.5%": 0.975}

Record = dict[str, Any]


def catalogue(
    problem: Problem,
    table: PathLike,
    out: PathLike,
    *,
    seed: int | None = None,
    draws: int = DEFAULT_DRAWS,
    equilibrium_temperature: bool = False,
) -> tuple[list[Record], list[Entry]]:
    """The exact posterior of each row of ``table``. Gives the summaries, and the rows skipped.

    The folder ``out`` receives ``catalogue.nc``, ``catalogue.csv``, ``skipped.csv`` and, for
    planets, ``heavy-elements.png``. An interrupted run resumes when it is repeated.
    """
    check_count("draws", draws, LEAST_DRAWS, MOST_DRAWS)
    folder, per_chain = Path(out), -(-draws // CHAINS)
    for name in ("catalogue.nc", "catalogue.csv", "skipped.csv"):
        check_writable(folder / name)
        if (folder / name).resolve() == Path(table).resolve():
            raise InputError(
                f"{table}: would be overwritten; choose another folder for the results"
            )
    entries = read_catalogue(problem, table, equilibrium_temperature=equilibrium_temperature)
    skipped = [entry for entry in entries if not entry.observations]
    if not (usable := [entry for entry in entries if entry.observations]):
        raise InputError(
            f"{table}: no row can be used; the first, {entries[0].name!r}: {entries[0].skipped}"
        )

    job = msgspec.json.encode(
        [Fingerprint.of(problem), seed, draws, equilibrium_temperature, __version__]
    )
    work = folder / f".unfinished-{hashlib.sha256(job + Path(table).read_bytes()).hexdigest()[:16]}"
    seed = _remembered_seed(work, seed)
    paths = [work / f"{start}.safetensors" for start in range(0, len(usable), _BLOCK)]
    with threadpool_limits(1, "blas"):
        _solve_blocks(problem, usable, paths, per_chain, seed)
    attrs = {
        "content": "catalogue",
        "format_version": FORMAT_VERSION,
        "bayesinv_version": __version__,
        "problem": problem.about.name,
        "prior_text": problem.about.text or repr(problem.prior),
        "seed": seed,
        "equilibrium_temperature_as_1_bar": int(equilibrium_temperature),
    }
    records = _write_netcdf(problem, folder / "catalogue.nc", paths, len(usable), attrs)
    write_rows(folder / "catalogue.csv", records)
    reasons = [{"row": entry.row, "name": entry.name, "reason": entry.skipped} for entry in skipped]
    write_rows(folder / "skipped.csv", reasons, ["row", "name", "reason"])
    if {"heavy_element_mass_median", "mass_median"} <= records[0].keys():
        from bayesinv.report.population import plot_population

        plot_population(
            problem, records, "mass", "heavy_element_mass", folder / "heavy-elements.png"
        )
    shutil.rmtree(work)
    return records, skipped


def _remembered_seed(work: Path, seed: int | None) -> int:
    earlier = [int(path.stem) for path in work.glob("*.seed")]
    seed = earlier[0] if earlier else resolve_seed(seed)
    with atomic(work / f"{seed}.seed"):
        return seed


def _solve_blocks(
    problem: Problem, entries: Sequence[Entry], paths: Sequence[Path], n: int, seed: int
) -> None:
    if not (pending := [i for i, path in enumerate(paths) if not _is_whole(path)]):
        return
    observed = [entry.observations for entry in entries if entry.observations]
    library = Library(problem, observed, np.random.default_rng([seed, 0]))
    with progress("Inverting", min(len(pending) * _BLOCK, len(entries))) as advance:

        def weigh(i: int) -> _Solution:
            check_cancelled()
            return _by_library(
                problem, library, observed[i], n, np.random.default_rng([seed, 1, i])
            )

        for block in pending:
            rows = range(block * _BLOCK, min((block + 1) * _BLOCK, len(entries)))
            # SMC runs here and not among the tasks, so that one hard row has every core.
            solutions = [
                found if found.settled else _by_smc(problem, observed[i], n, (seed + i) % 2**63)
                for i, found in zip(rows, map_tasks(weigh, rows), strict=True)
            ]
            records = [
                _record(entries[i], observed[i], x) for i, x in zip(rows, solutions, strict=True)
            ]
            arrays = {
                name: np.stack([x.values[name] for x in solutions], -1)
                for name in solutions[0].values
            }
            with atomic(paths[block]) as partial:
                save_file(arrays, partial, {"records": msgspec.json.encode(records).decode()})
            advance(len(rows))


class _Solution(NamedTuple):
    values: Arrays
    method: str
    doubts: list[str]
    r_hat: float
    ess: float
    settled: bool
    """Whether SMC is not worth trying: the draws converged, or even the best fits badly."""


def _by_library(
    problem: Problem, library: Library, observed: Observations, n: int, rng: np.random.Generator
) -> _Solution:
    target = Target(problem, observed)
    models = library.posterior(target, max(1000, CHAINS * n), rng).chains(n, rng)
    return _judged(target, models.coordinates, models.outputs, "importance sampling")


def _by_smc(problem: Problem, observed: Observations, n: int, seed: int) -> _Solution:
    """One round only, so that no row can hold up the rest for long."""
    target = Target(problem, observed)
    answer = smc.runs(target, np.random.default_rng(seed), n)
    return _judged(target, answer.flat, target.evaluate(answer.flat).outputs, "smc", answer.doubts)


def _judged(
    target: Target,
    coordinates: np.ndarray,
    outputs: np.ndarray,
    method: str,
    more: Sequence[str] = (),
) -> _Solution:
    problem, named = target.problem, target.problem.unstack(outputs)
    values = problem.prior.parameters(coordinates)
    values |= {name: named[name] for name in problem.model.derived}
    values = {name: x.reshape(CHAINS, -1) for name, x in values.items()}
    convergence = diagnose(values)
    doubts = [*unexplained(target, coordinates, outputs), *more, *convergence.doubts()]
    best = np.abs(target.residuals(outputs)).max(axis=0).min()
    if doubts and best > _BADLY:
        doubts.append(f"no draw is within {_BADLY:g} sigma of every measurement")
    settled = not doubts or bool(best > _BADLY)
    return _Solution(
        values, method, doubts, convergence.worst_r_hat, convergence.least_ess, settled
    )


def _record(entry: Entry, observed: Observations, solution: _Solution) -> Record:
    record: Record = {
        "name": entry.name,
        "row": entry.row,
        "verdict": "untrusted" if solution.doubts else "trusted",
        "verdict_reasons": "; ".join(solution.doubts),
        "method": solution.method,
        "r_hat": min(solution.r_hat, 1e9),
        "ess_bulk": solution.ess,
    }
    for name, *numbers in zip(observed.names, observed.values, *observed.error_bars, strict=True):
        for end, number in zip(("", "_minus", "_plus"), numbers, strict=True):
            record[f"observed_{name}{end}"] = float(number)
    for name, x in solution.values.items():
        ordered = np.sort(x, axis=None)
        record |= {
            f"{name}_{label}": float(ordered[int(q * x.size)]) for label, q in _QUANTILES.items()
        }
    return record


def _is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "np"):
            return True
    except (OSError, SafetensorError):
        return False


def _blocks(paths: Sequence[Path]) -> Iterator[tuple[Arrays, list[Record]]]:
    for path in paths:
        with safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            yield arrays, msgspec.json.decode(file.metadata()["records"])


def _write_netcdf(
    problem: Problem, path: Path, blocks: Sequence[Path], count: int, attrs: Record
) -> list[Record]:
    """Streams the blocks into one file, and gives their records."""
    import h5py

    records: list[Record] = []
    with atomic(path) as partial, h5netcdf.File(partial, "w") as file:
        file.attrs.update(attrs)
        posterior = file.create_group("posterior")
        for arrays, more in _blocks(blocks):
            if not records:
                sizes = dict(
                    zip(("chain", "draw"), next(iter(arrays.values())).shape, strict=False)
                )
                posterior.dimensions = sizes | {"planet": count}
                for axis, size in sizes.items():
                    posterior.create_variable(axis, (axis,), data=np.arange(size))
                for name in (*problem.prior.names, *problem.model.derived):
                    chunks = (*sizes.values(), 1)
                    variable = posterior.create_variable(
                        name, (*sizes, "planet"), float, chunks=chunks
                    )
                    variable.attrs["units"] = problem.units[name] or "1"
            for name, x in arrays.items():
                posterior[name][:, :, len(records) : len(records) + len(more)] = x
            records += more
        names = np.array([record["name"] for record in records], dtype=object)
        summary = file.create_group("summary")
        summary.dimensions = {"planet": count}
        for each in (posterior, summary):
            each.create_variable("planet", ("planet",), h5py.string_dtype(), data=names)
        for column in dict.fromkeys(key for record in records for key in record if key != "name"):
            text = isinstance(records[0].get(column), str)
            data = np.array(
                [record.get(column, np.nan) for record in records], object if text else float
            )
            summary.create_variable(
                column, ("planet",), h5py.string_dtype() if text else float, data=data
            )
    return records
