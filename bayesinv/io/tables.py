"""Delimited text as people save it: any common separator, titles, comments, decimal commas."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from bayesinv.core.errors import InputError
from bayesinv.io.files import PathLike, atomic

_DELIMITERS = ",;\t| "
_HEADER_WITHIN = 1000
_BARE_ERRORS = {"err", "erru", "errd", "errup", "errdn", "errdown"}
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_SEPARATED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # but not a spreadsheet's error, as #DIV/0!
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    fault: str = ""
    """Why its cells cannot be matched to the columns, if they cannot."""

    @classmethod
    def of(cls, line: int, header: Sequence[str], cells: Sequence[str]) -> "Row":
        fault = (
            "has more cells than the header. If its numbers contain commas, "
            "put them in quotes or separate the columns with semicolons"
        )
        named = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
        return cls(line, named, fault if any(cells[len(header) :]) else "")


def normalise(name: str) -> str:
    """A name without its case or separators.

    >>> normalise(" Induction  Lag ")
    'induction_lag'
    """
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_rows(
    text: str, signatures: Sequence[Sequence[str]], aliases: Mapping[str, str]
) -> list[Row]:
    """The rows under the first line that names every column of one of the ``signatures``.

    A bare error column such as ``err`` is named after the value that it follows: ``mass+1``.
    """
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter, names = _find_header(lines, signatures, aliases)
    header, value, since = [], "", 0
    for name in names:
        value, since = (value, since + 1) if name in _BARE_ERRORS else (name, 0)
        header.append(f"{value}+{since}" if since else name)
    for name in {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"line {start + 1}: two columns are named {name}; remove one")
    rows = []
    reader = _reader(lines[start + 1 :], delimiter)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            repeated = _names(cells[:2], aliases) == names[:2]
            if any(cells) and not _COMMENT.match(cells[0]) and not repeated:
                rows.append(Row.of(start + 1 + reader.line_num, header, cells))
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
    lines: list[str], signatures: Sequence[Sequence[str]], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    # Spaces come last, since a title such as "observable value and sigma" would pass for a header.
    for delimiter in _DELIMITERS:
        for index, line in enumerate(lines[:_HEADER_WITHIN]):
            header = _names(next(_reader([line.lstrip("# ")[:100_000]], delimiter), []), aliases)
            if len(header) > 1 and any(set(required) <= set(header) for required in signatures):
                return index, delimiter, header
    raise InputError(f"has no header that names the columns {', '.join(signatures[-1])}")


def write_rows(
    path: PathLike, rows: Sequence[Mapping[str, object]], columns: Sequence[str] = ()
) -> None:
    """A CSV file in which a spreadsheet will not take any text for a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{cell}" if risky else cell

    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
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
        marked = map(_tidy, filter(is_number, cells))
        plain = "".join(cell for cell in marked if not _GROUPED.fullmatch(cell))
        self._marks = {mark for mark in ".," if mark in plain} or {"."}

    def __call__(self, cell: str) -> float:
        text = _tidy(cell)
        if not _NUMBER.fullmatch(text):
            raise InputError(
                f"{cell!r} is not a finite number; write it like 2440.5 or 1e-4, with no unit"
            )
        if _GROUPED.fullmatch(text) and self._marks != {text[-4]}:
            raise InputError(
                f"in {cell!r} the {text[-4]!r} could mark decimals or thousands; "
                f"write {text}0 or {text[:-4]}{text[-3:]}"
            )
        return float(text.replace(",", "."))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_tidy(cell)))


def _tidy(cell: str) -> str:
    """Without thousands separators that can be nothing else, as in 2,440.5 or 2 440."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if (match := _SEPARATED.fullmatch(cell)) and (match[1] not in ".," or match[2]):
        return cell.replace(match[1], "")
    return cell
