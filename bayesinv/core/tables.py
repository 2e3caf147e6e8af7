"""Delimited text as people save it: any common separator, titles, comments, decimal commas."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from bayesinv.core.errors import InputError
from bayesinv.core.files import PathLike, atomic

_DELIMITERS = ",;\t| "
_HEADER_WITHIN = 100
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


def normalise(name: str) -> str:
    """A name without its case or separators.

    >>> normalise(" Induction  Lag ")
    'induction_lag'
    """
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_rows(text: str, required: Collection[str], aliases: Mapping[str, str]) -> list[Row]:
    """The rows under the first line that names every ``required`` column."""
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter, header = _find_header(lines, required, aliases)
    for name in {*required, *aliases.values()}:
        if header.count(name) > 1:
            raise InputError(f"line {start + 1}: two columns give the {name}; remove one")
    rows = []
    reader = _reader(lines[start + 1 :], delimiter)
    try:
        for raw in reader:
            line, cells = start + 1 + reader.line_num, [cell.strip() for cell in raw]
            if not any(cells) or cells[0].startswith("#") or _names(cells, aliases) == header:
                continue
            if any(cells[len(header) :]):
                raise InputError(
                    f"line {line} has more cells than the header. If its numbers contain commas, "
                    "put them in quotes or separate the columns with semicolons"
                )
            cells += [""] * (len(header) - len(cells))
            rows.append(Row(line, dict(zip(header, cells, strict=False))))
    except csv.Error as error:
        raise InputError(f"line {start + 1 + reader.line_num}: {error}; check the quotes") from None
    return rows


def _reader(lines: list[str], delimiter: str) -> "csv._reader":  # type: ignore[name-defined]
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=len(lines) > 1)


def _names(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    return [aliases.get(name, name) for name in map(normalise, cells)]


def _find_header(
    lines: list[str], required: Collection[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    # Spaces come last, since a title such as "observable value and sigma" would pass for a header.
    for delimiter in _DELIMITERS:
        for index, line in enumerate(lines[:_HEADER_WITHIN]):
            header = _names(next(_reader([line.lstrip("# ")[:100_000]], delimiter), []), aliases)
            if set(required) <= set(header):
                return index, delimiter, header
    raise InputError(f"has no header; its first line should be {','.join(required)}")


def write_rows(path: PathLike, rows: Sequence[Mapping[str, object]]) -> None:
    """A CSV file in which a spreadsheet will not take any text for a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{cell}" if risky else cell

    columns = list(dict.fromkeys(name for row in rows for name in row))
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [map(inert, columns), *([inert(row.get(name)) for name in columns] for row in rows)]
        )


class Numbers:
    """Reads the numbers of one file, whose cells together show its decimal mark.

    >>> Numbers(["1,5", "2,440"])("2,440")
    2.44
    """

    def __init__(self, cells: Collection[str]) -> None:
        marked = [cell for cell in map(_tidy, cells) if _NUMBER.fullmatch(cell)]
        plain = "".join(cell for cell in marked if not _GROUPED.fullmatch(cell))
        self._marks = {mark for mark in ".," if mark in plain} or {"."}

    def __call__(self, cell: str) -> float:
        text = _tidy(cell)
        if not _NUMBER.fullmatch(text):
            raise InputError(
                f"{cell!r} is not a finite number; write it like 2440.5 or 1e-4, "
                "with no unit and no thousands separator"
            )
        if _GROUPED.fullmatch(text) and self._marks != {text[-4]}:
            raise InputError(
                f"in {cell!r} the {text[-4]!r} could mark decimals or thousands; "
                f"write {text}0 or {text[:-4]}{text[-3:]}"
            )
        return float(text.replace(",", "."))


def _tidy(cell: str) -> str:
    return cell.replace("\N{MINUS SIGN}", "-")
