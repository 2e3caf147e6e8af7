"""Numbers as people write them in tables: decimal commas, thousands separators, missing values."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError

MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "\N{EM DASH}"}
"""What stands in a cell that has no value, in lower case."""
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_SEPARATED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class CellError(InputError):
    """A cell that cannot be read, with its position in the column."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class Numbers:
    """Reads the numbers of one file, whose cells together show its decimal mark.

    >>> Numbers(["1,5", "2,440"])("2,440")
    2.44
    """

    def __init__(self, *columns: Collection[str]) -> None:
        def shown(mark: str) -> bool:
            cells = (_tidy(cell) for column in columns for cell in column if mark in cell)
            return any(mark in c and is_number(c) and not _GROUPED.fullmatch(c) for c in cells)

        self._marks = {"."} if not shown(",") else {",", "."} if shown(".") else {","}

    def __call__(self, cell: str) -> float:
        text = _tidy(cell)
        if not _NUMBER.fullmatch(text):
            raise not_a_number(cell)
        if _GROUPED.fullmatch(text) and self._marks != {text[-4]}:
            raise InputError(
                f"in {cell!r} the {text[-4]!r} could mark decimals or thousands; "
                f"write {text}0 or {text[:-4]}{text[-3:]}"
            )
        return float(text.replace(",", "."))

    def column(self, cells: Sequence[str], missing: Collection[str] = MISSING) -> NDArray:
        """Every cell as a number, with NaN for those that are ``missing``."""
        values = np.full(len(cells), np.nan)
        if self._marks == {"."} and "_" not in "".join(cells):  # Python reads 1_0 as 10
            with suppress(ValueError):
                values = np.array([float(cell or "nan") for cell in cells])
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            try:
                values[row] = np.nan if cells[row].lower() in missing else self(cells[row])
            except InputError as error:
                raise CellError(str(error), row) from None
        return values


def not_a_number(cell: str) -> InputError:
    return InputError(
        f"{cell[:80]!r} is not a finite number; write it like 2440.5 or 1e-4, with no unit"
    )


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_tidy(cell)))


def _tidy(cell: str) -> str:
    """Without thousands separators that can be nothing else, as in 2,440.5 or 2 440."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if (match := _SEPARATED.fullmatch(cell)) and (match[1] not in ".," or match[2]):
        return cell.replace(match[1], "")
    return cell
