"""Reads a table of simulations that another program wrote."""

import logging
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.core.prior import Prior
from bayesinv.io.files import PathLike, read_text
from bayesinv.io.numbers import Numbers, is_number
from bayesinv.io.tables import normalise, read_rows

MAX_BYTES = 200_000_000
_FAILED = {"", "nan", "-nan", "na", "n/a", "#n/a", "inf", "-inf"}
_log = logging.getLogger(__name__)


def read_simulation_table(path: PathLike, prior: Prior, known: Iterable[str]) -> dict[str, NDArray]:
    """Columns take the spelling of the ``known`` names. One with no number in it is left out."""
    names = {normalise(name): name for name in (*known, *prior.names)}
    free = [normalise(name) for name in prior.free]
    if not (rows := read_rows(read_text(path, MAX_BYTES), [free], {})):
        raise InputError("has no rows; give one for each simulation")
    for line, _, fault in rows:
        if fault:
            raise InputError(f"line {line} {fault}")
    number, columns = Numbers([cell for row in rows[:500] for cell in row.cells.values()]), {}
    for key in filter(None, rows[0].cells):
        name, cells = names.get(key, key), [row.cells[key] for row in rows]
        if key not in free and not any(map(is_number, cells)):
            _log.warning("%s: the column %s has no numbers, so it is not used", path, name)
            continue
        columns[name] = values = np.full(len(rows), np.nan)
        try:
            for i, cell in enumerate(cells):
                if key in free or cell.lower() not in _FAILED:
                    values[i] = number(cell)
        except InputError as error:
            raise InputError(f"line {rows[i].line}: {name}: {error}") from None
    return columns
