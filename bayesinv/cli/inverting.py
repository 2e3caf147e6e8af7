"""``problems``, ``invert`` and ``report``."""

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
    observed: options.Observed,
    method: options.Method = "smc",
    raw: options.Raw = False,
    draws: options.Draws = None,
    seed: options.Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.nc", help="[default: a new file, OBSERVED-METHOD.nc]"),
    ] = None,
    networks: options.Networks = None,
    resample: options.Resample = "",
) -> None:
    """Find the posterior, save it as netCDF, and say whether to trust it."""
    stated = bayesinv.load_problem(problem)
    observations = bayesinv.observe(stated, observed)
    inputs = [str(observed), problem, problem.rpartition(":")[0]]
    out = options.destination(out, f"{observed.stem}-{method}.nc", inputs)
    result = bayesinv.invert(
        stated,
        observations,
        method,
        seed=seed,
        draws=draws,
        raw=raw,
        networks=networks,
        resample=options.names(resample),
    )
    bayesinv.save_result(result, out)
    print(f"{bayesinv.summarise(result)}\nWrote {out}")
    options.finish([result.attrs["verdict"]])


def report(
    file: Annotated[Path, typer.Argument(metavar="FILE.nc", help="A result of 'invert'.")],
    out: Annotated[Path | None, typer.Option(help="[default: FILE.html]")] = None,
    figures: Annotated[Path | None, typer.Option(help="A folder for each plot as PNG.")] = None,
) -> None:
    """Summarise a result, and write one HTML page with its plots."""
    result = bayesinv.load_result(file)
    out = options.destination(out or file.with_suffix(".html"), "", [file])
    bayesinv.write_report(result, out, figures)
    print(f"{bayesinv.summarise(result)}\nWrote {out}")
    options.finish([result.attrs["verdict"]])
