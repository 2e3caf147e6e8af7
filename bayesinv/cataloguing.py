"""Inverting every row of a table."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5netcdf
import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from threadpoolctl import threadpool_limits

from bayesinv import __version__
from bayesinv.checks.convergence import diagnose
from bayesinv.checks.fit import unexplained
from bayesinv.core.cluster import map_tasks
from bayesinv.core.errors import InputError, check_count
from bayesinv.core.files import PathLike, atomic, check_writable
from bayesinv.core.fingerprint import Fingerprint
from bayesinv.core.netcdf import FORMAT_VERSION
from bayesinv.core.observations import Observations
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.progress import progress
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.tables import write_rows
from bayesinv.core.target import Target
from bayesinv.core.threads import check_cancelled
from bayesinv.inversion import LEAST_DRAWS, Inversion
from bayesinv.methods.job import CHAINS, DEFAULT_DRAWS
from bayesinv.methods.library import Library
from bayesinv.problems.catalogues import Entry, read_catalogue

MOST_DRAWS = 100_000
_BLOCK = 32  # rows in a checkpoint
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

        def solve(i: int) -> tuple[Arrays, Record]:
            check_cancelled()
            values, record = _solve(
                problem, library, observed[i], n, np.random.default_rng([seed, 1, i])
            )
            return values, {"name": entries[i].name, "row": entries[i].row} | record

        for block in pending:
            rows = range(block * _BLOCK, min((block + 1) * _BLOCK, len(entries)))
            values, records = zip(*map_tasks(solve, rows), strict=True)
            advance(len(rows))
            arrays = {
                name: np.stack([each[name] for each in values], axis=-1) for name in values[0]
            }
            with atomic(paths[block]) as partial:
                save_file(arrays, partial, {"records": msgspec.json.encode(records).decode()})


def _solve(
    problem: Problem, library: Library, observed: Observations, n: int, rng: np.random.Generator
) -> tuple[Arrays, Record]:
    target, prior = Target(problem, observed), problem.prior
    models = library.posterior(target, max(1000, CHAINS * n), rng).chains(n, rng)
    outputs = problem.unstack(models.outputs)
    values = prior.reported(prior.values(models.coordinates))
    values |= {name: outputs[name] for name in problem.model.derived}
    values = {name: x.reshape(CHAINS, n) for name, x in values.items()}
    convergence = diagnose(values)
    misfit = unexplained(target, models.coordinates, models.outputs)
    doubts, r_hat, ess = (
        misfit + convergence.doubts(),
        convergence.worst_r_hat,
        convergence.least_ess,
    )
    if method := "smc" if doubts and not misfit else "":
        result = Inversion(
            problem, observed, method, int(rng.integers(2**31)), draws=CHAINS * n
        ).result()
        values = {name: result.children["posterior"].dataset[name].values for name in values}
        doubts = result.attrs["verdict_reasons"].splitlines()
        r_hat, ess = result.attrs["r_hat"], result.attrs["ess_bulk"]
    record: Record = {
        "verdict": "untrusted" if doubts else "trusted",
        "verdict_reasons": "; ".join(doubts),
        "method": method or "importance sampling",
        "r_hat": min(r_hat, 1e9),
        "ess_bulk": ess,
    }
    for name, value, minus, plus in zip(
        observed.names, observed.values, *observed.error_bars, strict=True
    ):
        record |= {
            f"observed_{name}{end}": float(x)
            for end, x in (("", value), ("_minus", minus), ("_plus", plus))
        }
    for name, x in values.items():
        quantiles = np.sort(x, axis=None)[
            (np.array(list(_QUANTILES.values())) * x.size).astype(int)
        ]
        record |= {
            f"{name}_{label}": float(q) for label, q in zip(_QUANTILES, quantiles, strict=True)
        }
    return values, record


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
        for group in (posterior, summary):
            group.create_variable("planet", ("planet",), h5py.string_dtype(), data=names)
        for column in dict.fromkeys(key for record in records for key in record if key != "name"):
            text = isinstance(records[0].get(column), str)
            data = np.array(
                [record.get(column, np.nan) for record in records], object if text else float
            )
            summary.create_variable(
                column, ("planet",), h5py.string_dtype() if text else float, data=data
            )
    return records
