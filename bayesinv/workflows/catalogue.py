"""Inverting every row of a table."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from threadpoolctl import threadpool_limits

from bayesinv import __version__
from bayesinv.core.errors import InputError, check_count
from bayesinv.core.fingerprint import Fingerprint
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.seeds import resolve_seed
from bayesinv.core.target import Target
from bayesinv.execution.cluster import map_tasks
from bayesinv.execution.parallel import check_cancelled
from bayesinv.execution.progress import progress
from bayesinv.io.catalogue_file import write_catalogue
from bayesinv.io.files import PathLike, atomic, check_writable
from bayesinv.io.netcdf import FORMAT_VERSION
from bayesinv.io.tables import write_rows
from bayesinv.methods.importance import SharedSimulations
from bayesinv.methods.job import CHAINS, DEFAULT_DRAWS
from bayesinv.problems.catalogues import Entry, catalogues_of, read_catalogue
from bayesinv.workflows.rows import Record, Row, by_shared_simulations, by_smc
from bayesinv.workflows.solving import LEAST_DRAWS

MOST_DRAWS = 100_000
_BLOCK = 32  # rows in a checkpoint


def catalogue(
    problem: Problem,
    table: PathLike,
    out: PathLike,
    *,
    seed: int | None = None,
    draws: int = DEFAULT_DRAWS,
    **options: bool,
) -> tuple[list[Record], list[Entry]]:
    """The exact posterior of each row of ``table``. Gives the summaries, and the rows skipped.

    The folder ``out`` receives ``catalogue.nc``, ``catalogue.csv``, ``skipped.csv`` and any plot
    that the problem asks for. ``options`` are as for `read_catalogue`. An interrupted run resumes when it is repeated.
    """
    check_count("draws", draws, LEAST_DRAWS, MOST_DRAWS)
    folder, per_chain = Path(out), -(-draws // CHAINS)
    for name in ("catalogue.nc", "catalogue.csv", "skipped.csv"):
        check_writable(folder / name)
        if (folder / name).resolve() == Path(table).resolve():
            raise InputError(
                f"{table}: would be overwritten; choose another folder for the results"
            )
    entries = read_catalogue(problem, table, **options)
    skipped = [entry for entry in entries if not entry.observations]
    if not (usable := [entry for entry in entries if entry.observations]):
        raise InputError(
            f"{table}: no row can be used; the first, {entries[0].name!r}: {entries[0].skipped}"
        )

    job = msgspec.json.encode(
        [Fingerprint.of(problem), seed, draws, sorted(options.items()), __version__]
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
        "options": " ".join(name for name, chosen in options.items() if chosen),
    }
    units = {name: problem.units[name] for name in (*problem.prior.names, *problem.derived)}
    records = write_catalogue(folder / "catalogue.nc", _blocks(paths), len(usable), units, attrs)
    write_rows(folder / "catalogue.csv", records)
    reasons = [{"row": entry.row, "name": entry.name, "reason": entry.skipped} for entry in skipped]
    write_rows(folder / "skipped.csv", reasons, ["row", "name", "reason"])
    if plot := catalogues_of(problem).plot:
        from bayesinv.report.population import plot_population

        plot_population(problem, records, plot.x, plot.y, folder / plot.file)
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
    shared = SharedSimulations(problem, observed, np.random.default_rng([seed, 0]))
    with progress("Inverting", min(len(pending) * _BLOCK, len(entries))) as advance:

        def weigh(i: int) -> Row:
            check_cancelled()
            rng = np.random.default_rng([seed, 1, i])
            return by_shared_simulations(Target(problem, observed[i]), shared, n, rng)

        for block in pending:
            rows = range(block * _BLOCK, min((block + 1) * _BLOCK, len(entries)))
            solutions = [
                found
                if found.settled
                else by_smc(Target(problem, observed[i]), n, np.random.default_rng([seed, 2, i]))
                for i, found in zip(rows, map_tasks(weigh, rows), strict=True)
            ]
            records = [
                {"name": entries[i].name, "row": entries[i].row, **x.record}
                for i, x in zip(rows, solutions, strict=True)
            ]
            arrays = {
                name: np.stack([x.values[name] for x in solutions], -1)
                for name in solutions[0].values
            }
            with atomic(paths[block]) as partial:
                save_file(arrays, partial, {"records": msgspec.json.encode(records).decode()})
            advance(len(rows))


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
