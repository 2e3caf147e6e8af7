"""Arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import bayesinv
from bayesinv.core.errors import InputError
from bayesinv.execution.cluster import cluster
from bayesinv.io.files import check_writable
from bayesinv.methods import METHODS

UNTRUSTED = 3


def _connect(context: typer.Context, address: str | None) -> str | None:
    """The cluster is in use for as long as the command runs."""
    context.with_resource(cluster(address))
    return address


Problem = Annotated[
    str, typer.Argument(metavar="PROBLEM", help="A built-in name, FILE.toml or FILE.py:name.")
]
Observed = Annotated[
    Path | None,
    typer.Argument(
        metavar="OBSERVED",
        help="A table of observable,value,sigma,unit. For Europa, a magnetometer file.",
    ),
]
Method = Annotated[str, typer.Option(help=f"One of: {', '.join(METHODS)}. Usually smc.")]
Raw = Annotated[bool, typer.Option("--raw", help="Give a network's own answer, uncorrected.")]
Draws = Annotated[int | None, typer.Option(help="Posterior draws.  [default: at least 4,000]")]
Seed = Annotated[int | None, typer.Option(help="Repeats a run.  [default: random, and recorded]")]
Networks = Annotated[Path | None, typer.Option(help="A folder that 'bayesinv train' wrote.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.", callback=_connect)
]
Resample = Annotated[
    str, typer.Option(metavar="A,B", help="Parameters for the degeneracy check to redraw together.")
]


def names(*texts: str) -> list[str]:
    """
    >>> names("a,b", "c")
    ['a', 'b', 'c']
    """
    return " ".join(texts).replace(",", " ").split()


def destination(chosen: Path | None, default: str, inputs: Sequence[Path | str] = ()) -> Path:
    """Where to write: never over an input, and over an older file only if it was named."""
    if chosen is None:
        first = Path(default)
        numbered = (first.with_stem(f"{first.stem}-{n}") for n in range(2, 1_000_000))
        chosen = next(path for path in numbered if not path.exists()) if first.exists() else first
    for given in map(Path, inputs):
        if chosen.exists() and given.exists() and chosen.samefile(given):
            raise InputError(f"{chosen}: is an input of this command; give --out another name")
    check_writable(chosen)
    return chosen


def observed_or_none(problem: "bayesinv.Problem", files: Sequence[Path | None]) -> Any:
    """What to observe: one file, several, or nothing for a likelihood that holds its own data."""
    from bayesinv.core.model import LOG_LIKELIHOOD

    if not (given := [file for file in files if file]) and LOG_LIKELIHOOD not in problem.shapes:
        raise InputError("give OBSERVED, the file of measurements")
    return given[0] if len(given) == 1 else given or {}


def finish(verdicts: Sequence[str]) -> None:
    if any(verdict != "trusted" for verdict in verdicts):
        raise typer.Exit(UNTRUSTED)
