"""``problems``, ``invert``, ``catalogue`` and ``report``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import bayesinv
from bayesinv.cli import options


def problems(
    problem: Annotated[str | None, typer.Argument(help="Describe this one in full.")] = None,
) -> None:
    """List the problems, or one problem's names, units, ranges and trained networks."""
    if problem:
        from bayesinv.report.description import describe

        print(describe(bayesinv.load_problem(problem)))
        return
    from bayesinv.problems.loading import titles

    for name, title in titles().items():
        print(f"{name:16}{title}")


def invert(
    problem: options.Problem,
    observed: options.Observed = None,
    more: Annotated[
        list[Path] | None, typer.Argument(help="More data sets, to invert jointly.")
    ] = None,
    method: options.Method = "",
    raw: options.Raw = False,
    draws: options.Draws = None,
    seed: options.Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.nc", help="[default: a new file, OBSERVED-METHOD.nc]"),
    ] = None,
    networks: options.Networks = None,
    resample: options.Resample = "",
    budget: Annotated[
        int | None, typer.Option(help="The most forward calls, for a slow model.")
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    time_limit: options.TimeLimit = None,
    checkpoint: options.CheckpointFolder = None,
) -> None:
    """Find the posterior, save it as netCDF, and say whether to trust it.

    If it is interrupted, the same command resumes it.
    """
    from bayesinv.workflows.solving import choose_method

    stated = bayesinv.load_problem(problem)
    method = choose_method(stated, method, budget)
    given = options.observed_or_none(stated, [observed, *(more or ())])
    inputs = [str(observed), *map(str, more or ()), problem, problem.rpartition(":")[0]]
    default = f"{observed.stem if observed else stated.about.name}-{method}.nc"
    with options.claimed(out, default, checkpoint) as (out, store):
        result = bayesinv.invert(
            stated,
            given,
            method,
            seed=seed,
            draws=draws,
            raw=raw,
            networks=networks,
            resample=options.names(resample),
            budget=budget,
            out=options.destination(out, inputs),
            workers=options.where(workers, scheduler),
            time_limit=time_limit,
            checkpoint=store,
        )
    print(f"{bayesinv.summarise(result)}\nWrote {out}")
    options.finish([result.attrs["verdict"]])


def catalogue(
    problem: options.Problem,
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="An archive's export, or your own.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Receives the results.")],
    equilibrium_temperature: Annotated[
        bool, typer.Option("--equilibrium-temperature", help="Take it for the 1-bar temperature.")
    ] = False,
    draws: Annotated[int, typer.Option(help="For each planet.")] = 4000,
    seed: options.Seed = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    time_limit: options.TimeLimit = None,
    checkpoint: options.CheckpointFolder = None,
) -> None:
    """Invert every planet in a table. If it is interrupted, the same command resumes it.

    The exit status is 3 if any planet is untrusted.
    """
    records, skipped = bayesinv.catalogue(
        bayesinv.load_problem(problem),
        table,
        out,
        seed=seed,
        draws=draws,
        equilibrium_temperature=equilibrium_temperature,
        workers=options.where(workers, scheduler),
        time_limit=time_limit,
        checkpoint=checkpoint,
    )
    verdicts = [record["verdict"] for record in records]
    print(
        f"Inverted {len(records)}: {verdicts.count('trusted')} trusted, "
        f"{verdicts.count('untrusted')} untrusted"
    )
    print(f"Skipped {len(skipped)}")
    for reason, count in Counter(entry.skipped for entry in skipped).most_common(12):
        print(f"{count:7}  {reason}")
    print(f"Wrote catalogue.nc, catalogue.csv and skipped.csv in {out}")
    options.finish(verdicts)


def report(
    file: Annotated[Path, typer.Argument(metavar="FILE.nc", help="A result of 'invert'.")],
    out: Annotated[Path | None, typer.Option(help="[default: FILE.html]")] = None,
    figures: Annotated[Path | None, typer.Option(help="A folder for each plot as PNG.")] = None,
) -> None:
    """Summarise a result, and write one HTML page with its plots."""
    result = bayesinv.load_result(file)
    out = options.destination(out or file.with_suffix(".html"), [file])
    bayesinv.write_report(result, out, figures)
    print(f"{bayesinv.summarise(result)}\nWrote {out}")
    options.finish([result.attrs["verdict"]])
