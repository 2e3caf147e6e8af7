"""Arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from bayesinv.core.errors import InputError
from bayesinv.core.files import check_writable
from bayesinv.methods import METHODS

UNTRUSTED = 3

Problem = Annotated[
    str, typer.Argument(metavar="PROBLEM", help="A built-in name, FILE.toml or FILE.py:name.")
]
Observed = Annotated[
    Path,
    typer.Argument(
        metavar="OBSERVED",
        help="A table of observable,value,sigma and optionally unit. For Europa, a magnetometer file.",
    ),
]
Method = Annotated[str, typer.Option(help=f"One of: {', '.join(METHODS)}. Usually smc.")]
Raw = Annotated[bool, typer.Option("--raw", help="Give a network's own answer, uncorrected.")]
Draws = Annotated[int | None, typer.Option(help="Posterior draws.  [default: at least 4,000]")]
Seed = Annotated[int | None, typer.Option(help="Repeats a run.  [default: random, and recorded]")]
Networks = Annotated[Path | None, typer.Option(help="A folder that 'bayesinv train' wrote.")]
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


def finish(verdicts: Sequence[str]) -> None:
    if any(verdict != "trusted" for verdict in verdicts):
        raise typer.Exit(UNTRUSTED)
