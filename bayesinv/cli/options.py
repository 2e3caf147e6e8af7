"""Arguments that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import bayesinv
from bayesinv.core.errors import InputError
from bayesinv.io.files import check_writable, numbered
from bayesinv.methods import METHODS

UNTRUSTED = 3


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
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Share the model's calls among N workers; -1 for every core.  "
        "[default: every core for a built-in model, one for your own]",
    ),
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop if one model takes longer than this.")
]
CheckpointFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Keeps unfinished work.  [default: hidden, beside the output]"
    ),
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


def where(workers: int | None, scheduler: str | None) -> int | str | None:
    """The ``workers`` argument of the Python interface."""
    if scheduler is None:
        return workers
    if workers is not None:
        raise InputError("give --workers or --scheduler, not both")
    if ":" not in scheduler:
        raise InputError(f"scheduler {scheduler}: check the address, which is like tcp://HOST:8786")
    return scheduler


@contextmanager
def claimed(
    chosen: Path | None, default: str, checkpoint: Path | None, inside: str = ""
) -> Iterator[tuple[Path, Any]]:
    """Where to write, and the checkpoint to use: the names given, or else the first that is free.

    A name is taken if it has a result, as the file ``inside`` it if it is a folder, or if another
    run holds its checkpoint. So a command that was interrupted comes back to the same name.
    """
    from bayesinv.execution.checkpoint import BusyError, Checkpoint

    if chosen:
        yield chosen, checkpoint
        return
    for name in numbered(Path(default)):
        if (name / inside).exists() or name.is_file():
            continue
        try:
            claim = Checkpoint.beside(name / inside, replaces=False)
        except BusyError:
            continue
        with claim:
            if not (name / inside).exists():  # which another run may just have written
                yield name, checkpoint or claim
                return
    raise InputError(f"{default}: every name like this is taken; give --out")


def destination(chosen: Path, inputs: Sequence[Path | str]) -> Path:
    """Refuse to write over an input."""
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
