"""Inverting every row of a table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save
from threadpoolctl import threadpool_limits

from bayesinv import __version__
from bayesinv.core.data import Observations
from bayesinv.core.errors import InputError, check_count
from bayesinv.core.model_error import describe_model_error
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.target import Target
from bayesinv.execution.long_run import Place, long_run
from bayesinv.execution.parts import run_parts
from bayesinv.execution.placement import Workers
from bayesinv.execution.runner import Runner
from bayesinv.io.catalogue_file import write_catalogue
from bayesinv.io.files import PathLike, check_writable
from bayesinv.io.netcdf import FORMAT_VERSION
from bayesinv.io.tables import write_rows
from bayesinv.methods.job import CHAINS, DEFAULT_DRAWS
from bayesinv.problems.catalogue_files import catalogues_of, read_catalogue
from bayesinv.problems.catalogues import Entry
from bayesinv.workflows.rows import Record, share_simulations, solve_row
from bayesinv.workflows.solving import LEAST_DRAWS, describe_data

MOST_DRAWS = 100_000
_BLOCK = 32  # rows that are written at a time
_Stored = tuple[bytes, Record]
"""A row's draws, in the safetensors format, and its summary."""


def catalogue(
    problem: Problem,
    table: PathLike,
    out: PathLike,
    *,
    seed: int | None = None,
    draws: int = DEFAULT_DRAWS,
    workers: Workers = None,
    time_limit: float | None = None,
    checkpoint: Place = None,
    **options: bool,
) -> tuple[list[Record], list[Entry]]:
    """The exact posterior of each row of ``table``. Gives the summaries, and the rows skipped.

    The folder ``out`` receives ``catalogue.nc``, ``catalogue.csv``, ``skipped.csv`` and any plot
    that the problem asks for. ``options`` are as for `read_catalogue`. An interrupted run resumes
    when it is repeated. ``workers``, ``time_limit`` and ``checkpoint`` are as for `invert`.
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

    observed = [entry.observations for entry in usable if entry.observations]

    def job() -> dict[str, object]:
        return describe_data(observed) | {"options": draws}

    place = (folder / "catalogue.nc", checkpoint, workers, time_limit)
    with (
        long_run(problem, "Inverting", seed, job, *place) as (run, seed),
        threadpool_limits(1, "blas"),
    ):
        rows = _solve(problem, observed, per_chain, seed, run)
        attrs = {
            "content": "catalogue",
            "format_version": FORMAT_VERSION,
            "bayesinv_version": __version__,
            "problem": problem.about.name,
            "prior_text": problem.about.text or repr(problem.prior),
            "model_error": describe_model_error(problem),
            "seed": seed,
            "options": " ".join(name for name, chosen in options.items() if chosen),
        }
        units = {name: problem.units[name] for name in (*problem.prior.names, *problem.derived)}
        records = write_catalogue(
            folder / "catalogue.nc", _blocks(usable, rows), len(usable), units, attrs
        )
        write_rows(folder / "catalogue.csv", records)
        reasons = [
            {"row": entry.row, "name": entry.name, "reason": entry.skipped} for entry in skipped
        ]
        write_rows(folder / "skipped.csv", reasons, ["row", "name", "reason"])
        if plot := catalogues_of(problem).plot:
            from bayesinv.report.population import plot_population

            plot_population(problem, records, plot.x, plot.y, folder / plot.file)
    return records, skipped


def _solve(
    problem: Problem, observed: Sequence[Observations], n: int, seed: int, run: Runner
) -> Iterator[_Stored]:
    run.confirm(problem)
    shared = share_simulations(problem, observed, seed, run)

    def solve(i: int) -> _Stored:
        row = solve_row(Target(problem, observed[i], run), shared, n, seed, i)
        arrays = {name: np.ascontiguousarray(x) for name, x in row.values.items()}
        return save(arrays), {name: np.asarray(x).item() for name, x in row.record.items()}

    return run_parts(run, solve, len(observed), _Stored, threads=True)


def _blocks(
    entries: Sequence[Entry], rows: Iterator[_Stored]
) -> Iterator[tuple[Arrays, list[Record]]]:
    for start in range(0, len(entries), _BLOCK):
        block = list(zip(entries[start : start + _BLOCK], rows, strict=False))
        draws = [load(packed) for _, (packed, _) in block]
        yield (
            {name: np.stack([each[name] for each in draws], -1) for name in draws[0]},
            [{"name": entry.name, "row": entry.row, **record} for entry, (_, record) in block],
        )
