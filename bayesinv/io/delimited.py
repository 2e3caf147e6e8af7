"""Delimited text as people save it: any common separator, a title, comments, a row of units."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator

from bayesinv.core.errors import InputError
from bayesinv.io.numbers import MISSING, is_number
from bayesinv.io.tables import Column, Table, normalise, split_unit
from bayesinv.io.units import is_unit

Recogniser = Callable[[list[str]], float]
"""Given the names on a line, how much they look like the header that is wanted; 0 if not at all."""

_DELIMITERS = (
    ",;\t| "  # spaces last, since a title such as "value and sigma" could pass for a header
)
_HEADER_WITHIN = 1000  # lines, of 100 characters on average
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # but not a spreadsheet's error, as #DIV/0!
_UNITS_LABEL = re.compile(r"(?i)^(#?)\s*units?\s*[:=]")
_RULE = re.compile(r"[-=:+ ]+")  # a line under the header, or a row that states no units
_TOO_FEW = "has too few cells to tell which are empty; put - or nan in each empty one"
_TOO_MANY = (
    "has more cells than the header. If its numbers contain commas, "
    "put them in quotes or separate the columns with semicolons"
)


def read_delimited(lines: list[str], recognise: Recogniser, wanted: str) -> Table:
    """The rows under the header. ``wanted`` says what a header needs, if none is found."""
    start, delimiter, headings = _find_header(lines, recognise, wanted)
    width, names = len(headings), [normalise(split_unit(cell)[0]) for cell in headings]
    cells: list[str] = []
    numbers: list[int] = []
    comments, faults, first = lines[:start], {}, normalise(headings[0])[:1]
    short = {}
    reader = _reader(lines[start + 1 :], delimiter, strict=True)
    try:
        for row in reader:
            row, line = [cell.strip() for cell in row], start + 1 + reader.line_num
            if not any(row) or ((not numbers or "---" in row[0]) and _RULE.fullmatch("".join(row))):
                continue
            if row[0].startswith("#") and _COMMENT.match(row[0]):
                comments.append(lines[line - 1])
                continue
            if row[0][:1].casefold() == first and _repeats(row, names, delimiter):
                if _units(_headings(row, delimiter)) != _units(headings):
                    raise InputError(f"line {line} repeats the header with other units; use one")
                continue
            if len(row) != width:
                if any(row[width:]):
                    faults[len(numbers)] = _TOO_MANY
                elif delimiter == " ":
                    short[len(numbers)] = len(row)
                row = (row + [""] * width)[:width]
            cells += row
            numbers.append(line)
    except csv.Error as error:
        raise InputError(f"line {start + 1 + reader.line_num}: {error}; check the quotes") from None
    columns = [Column.headed(cell, cells[i::width]) for i, cell in enumerate(headings)]
    table = Table(columns, numbers, faults=faults, comments=comments[:_HEADER_WITHIN])
    needed = max((i + 1 for i, column in enumerate(columns) if column.has_numbers), default=0)
    faults |= {row: _TOO_FEW for row, length in short.items() if length < needed}
    _take_unit_rows(table, lines, start, delimiter)
    return table


def _take_unit_rows(table: Table, lines: list[str], start: int, delimiter: str) -> None:
    """Read a row of units just under or over the header, which may be written as a comment."""
    numeric = [column.has_numbers for column in table.columns]
    below = range(start + 1, table.rows[:3][-1] if table.rows else 0)
    for index in (*range(max(start - 1, 0), start), *below):
        cells = _split(_UNITS_LABEL.sub(r"\1", lines[index]), delimiter)
        if delimiter == " ":
            cells = re.findall(r"\[.*?\]|\(.*?\)|\S+", " ".join(cells))
        if any(is_number(cell) and cell != "1" for cell in cells):
            if index + 1 in table.rows[:3]:
                return
            continue
        if _are_units(cells, numeric, index + 1 in table.rows[:3]):
            if len(cells) != len(numeric) and (delimiter == " " or any(cells[len(numeric) :])):
                raise InputError(
                    f"line {index + 1} has {len(cells)} units for {len(numeric)} columns; "
                    "give one for each, with - for none"
                )
            for column, cell in zip(table.columns, cells, strict=False):
                if cell.lower() not in (*MISSING, "unit", "units"):
                    column.state_unit(cell)
            table.comments = [line for line in table.comments if line != lines[index]]
            table.drop(index + 1)


def _are_units(cells: list[str], numeric: list[bool], among_rows: bool) -> bool:
    """Whether cells with no number in them are units, and not a title or a row of bad values."""
    pairs = list(zip(cells, numeric, strict=False))
    over_numbers = [c for c, number in pairs if number and c.lower() not in {*MISSING, "1"}]
    labels = [c for c, number in pairs if not number and c.lower() not in MISSING]
    if not over_numbers or not (among_rows or len(cells) > 1 or len(numeric) == 1):
        return False
    if among_rows and not all(numeric) and not labels:
        return True
    if all(cell[0] + cell[-1] in ("[]", "()") for cell in over_numbers):
        return True
    full = among_rows or len(cells) == len(numeric)
    return (any if full and (among_rows or len(cells) > 2) and " " not in "".join(cells) else all)(
        map(is_unit, over_numbers)
    )


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> "csv._reader":  # type: ignore[name-defined]
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line.lstrip("# ")[:100_000]], delimiter), [])]


def _headings(cells: list[str], delimiter: str) -> list[str]:
    """Where spaces separate the columns, a unit in brackets stays with the name before it."""
    if delimiter != " ":
        return cells
    headings: list[str] = []
    for cell in cells:
        last = headings[-1] if headings else ""
        if last and (cell[:1] in "[(" or sum(map(last.count, "[(")) > sum(map(last.count, "])"))):
            headings[-1] += f" {cell}"
        else:
            headings.append(cell)
    return headings


def _units(headings: list[str]) -> list[str]:
    return [unit for _, unit in map(split_unit, headings) if unit]


def _repeats(row: list[str], names: list[str], delimiter: str) -> bool:
    return [normalise(split_unit(cell)[0]) for cell in _headings(row, delimiter)[:2]] == names[:2]


def _find_header(
    lines: list[str], recognise: Recogniser, wanted: str
) -> tuple[int, str, list[str]]:
    alone = None  # a header of one column, which every delimiter gives
    for delimiter in _DELIMITERS:
        found = list(_candidates(lines, delimiter, recognise))
        if several := [candidate for candidate in found if len(candidate[2]) > 1]:
            _, index, headings = max(several, key=lambda candidate: candidate[0])
            return index, delimiter, headings
        alone = alone or (found and (found[0][1], ";", found[0][2]))
    if alone:
        return alone
    raise InputError(f"has no header that names {wanted}")


def _candidates(
    lines: list[str], delimiter: str, recognise: Recogniser
) -> Iterator[tuple[tuple[float, ...], int, list[str]]]:
    """Lines that could be the header, with their ranks. A comment ranks below a plain line."""
    last, read = _HEADER_WITHIN, 0
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        if index > last or read > 100 * _HEADER_WITHIN:
            return
        read += len(line)
        headings = _headings(_split(line, delimiter), delimiter)
        if not (headings and (score := recognise([split_unit(cell)[0] for cell in headings]))):
            continue
        below = [
            _split(text, delimiter)
            for text in lines[index + 1 : index + 50]
            if text.strip() and not text.startswith("#")
        ]
        # A title that holds this delimiter is no header if the rows below do not hold it.
        if len(headings) == 1 or not below or 2 * sum(len(row) > 1 for row in below) >= len(below):
            last = min(last, index + 50)
            fits = any(len(row) == len(headings) for row in below)
            yield (score, fits, not line.startswith("#")), index, headings
