"""Which columns of a table hold a value's error bars, limit flag and unit, told by their names."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.core.measurements import LowerLimit, UpperLimit
from bayesinv.io.numbers import MISSING, CellError
from bayesinv.io.tables import Column, Spellings, normalise
from bayesinv.io.units import agreed_unit, fits, is_unit, same_unit

_ERRORS = ["sigma", "\N{GREEK SMALL LETTER SIGMA}", "sig", "err", "error", "unc", "uncertainty"]
_ERRORS += ["sigmas", "errors", "uncertainties", "1sigma", "errorbar", "stderr", "standarderror"]
_ERRORS += ["std", "sd", "stdev", "stddev", "standarddeviation", "±", "+/"]
_SIDES = {
    "minus": ["minus", "lower", "low", "lo", "min", "neg", "down", "dn", "d", "m"],
    "plus": ["plus", "upper", "high", "hi", "max", "pos", "up", "u", "p"],
}
_ROLES = {  # by a name's words, in lower case and run together
    **dict.fromkeys(_ERRORS, "sigma"),
    **{
        name: side
        for side, words in _SIDES.items()
        for error in _ERRORS
        for name in (side, *(error + word for word in words), *(w + error for w in words[:3]))
    },
    **{"uppererr": "plus", "err1": "plus", "err2": "minus"},
    **dict.fromkeys(["unit", "units", "uom", "unitofmeasure", "unitofmeasurement"], "unit"),
    **dict.fromkeys(["mask", "masked"], "mask"),
    **{error + word: "sigma_unit" for error in _ERRORS for word in ("unit", "units")},
    **dict.fromkeys(["limit", "limits", "lim", "limitflag", "limittype"], "limit"),
    **dict.fromkeys(["upperlimit", "isupperlimit", "uplim", "uplims", "ul"], "upper_limit"),
    **dict.fromkeys(["lowerlimit", "islowerlimit", "lolim", "lolims"], "lower_limit"),
}
_TELLING = {*_ERRORS, "unit", "units", "limit", "lim", "minus", "plus", "lower", "upper"}
_TELLING |= {"var", "variance", "ivar", "weight", "weights", "cov", "covariance", "ci", "censored"}
_TELLING |= {"confidence", "percentile", "quantile"}
_FLAGS = ("limit", "upper_limit", "lower_limit")
_NO = {*MISSING, "0", "0.0", "false", "f", "no", "n", "=", "detection", "detected", "measured"}
_YES = {"1", "1.0", "true", "t", "yes", "y"}
_UPPER = {"<", "<=", "≤", "upper", "upper limit", "upper_limit", "ul"}
_LOWER = {">", ">=", "≥", "lower", "lower limit", "lower_limit", "ll"}
_TELLING_CELLS = {*_UPPER, *_LOWER, "sigma"} - {"ul", "ll"}
_LABELS = set("agtuG")  # as units, these letters are less likely than as names of bands or planets
_SIGN = re.compile(r"([<≤]|[>≥])=? *(?=[-+.,\d\N{MINUS SIGN}])")
_ONE_SIGMA = re.compile(r"(?i)±? ?(1|one)[ -]?(s|sigma|sd|\N{GREEK SMALL LETTER SIGMA})")


@dataclass(eq=False)
class Quantity:
    """A column of values, and the columns that say more about them."""

    value: Column
    others: dict[str, Column] = field(default_factory=dict)
    """By role: sigma, minus, plus, unit, sigma_unit, limit, upper_limit, lower_limit, mask."""

    @property
    def bars(self) -> list[Column]:
        return [self.others[role] for role in ("sigma", "minus", "plus") if role in self.others]

    def add(self, role: str, column: Column) -> None:
        if (other := self.others.setdefault(role, column)) is not column:
            raise InputError(
                f"two columns, {other.name} and {column.name}, give the {role} of "
                f"{self.value.name}; keep one"
            )

    def units(self, column: Column) -> str | list[str]:
        """The unit stated for the values or for an error bar: one, or one for each row."""
        heading = "" if _ONE_SIGMA.fullmatch(column.unit) else column.unit
        stated = self.others.get("unit" if column is self.value else "sigma_unit")
        if stated is None:
            return heading
        if self.value.key not in ("value", "values") and not heading:  # one quantity in every row
            filled = [cell for cell in stated.cells if cell.lower() not in MISSING]
            if len(stated.cells) > 1 and filled == [stated.cells[0]]:
                raise InputError(f"only the first row has a {stated.name}; fill it in for each row")
        blank = heading or ("SI" if stated.unit == "SI" else "")
        units = {
            cell: agreed_unit(column.name, heading, cell) if cell.lower() not in MISSING else blank
            for cell in set(stated.cells)
        }
        return [units[cell] for cell in stated.cells]

    def adopt(
        self,
        columns: Sequence[Column],
        roles: Collection[str] = ("unit", "sigma_unit", *_FLAGS, "mask"),
    ) -> None:
        """Take those of the columns that are named as this quantity's, in one of the ``roles``."""
        for column in columns:
            if (role := role_of(column.name, self.value.name)) and role in roles:
                self.add(role, column)

    def limit(self, row: int) -> tuple[str, int]:
        """A row's value, without any < or > and "" if it is masked; and its `Limit.side` or 0."""
        cell = self.value.cells[row]
        if "mask" in self.others and (flag := self.others["mask"].cells[row]).lower() not in _NO:
            if flag.lower() not in _YES:
                raise CellError(f"has the mask {flag!r}; write true to leave a value out", row)
            return "", 0
        sides = {
            _side(c.cells[row], role, row) for role, c in self.others.items() if role in _FLAGS
        }
        if sign := _SIGN.match(cell):
            cell, sides = cell[sign.end() :], sides | {_side(sign[1], "limit", row)}
        if len(sides - {0}) > 1:
            raise CellError("is marked as both an upper and a lower limit", row)
        return cell, sum(sides)

    def limits(self) -> tuple[Sequence[str], NDArray]:
        """`limit` for every row."""
        cells = self.value.cells
        if not (self.others.keys() & {*_FLAGS, "mask"} or re.search("[<>≤≥]", "".join(cells))):
            return cells, np.zeros(len(cells), int)
        cells, sides = zip(*map(self.limit, range(len(cells))), strict=True)
        return cells, np.array(sides)


def flag_is_set(cell: str) -> bool:
    return cell.lower() not in _NO


def _side(cell: str, role: str, row: int) -> int:
    flag = cell.lower()
    if flag in _NO:
        return 0
    if flag in _UPPER or flag in {"limit": {"1", "1.0"}, "upper_limit": _YES}.get(role, ()):
        return UpperLimit.side
    if flag in _LOWER or flag in {"limit": {"-1", "-1.0"}, "lower_limit": _YES}.get(role, ()):
        return LowerLimit.side
    raise CellError(f"has the limit flag {cell!r}; write upper or lower, or leave it empty", row)


def role_of(name: str, stem: str = "") -> str | None:
    """What a column of this name says about the values named ``stem``; with none, about any.

    >>> role_of("flux_err", "flux"), role_of("e_Flux", "flux"), role_of("Units"), role_of("flux")
    ('sigma', 'sigma', 'unit', None)
    """
    if normalise(stem) not in normalise(name):
        return None
    name, stem = (
        normalise(re.sub(r"\+$", "plus", re.sub("(?<!/)-$", "minus", name))),
        normalise(stem),
    )
    if stem and name in (f"e_{stem}", f"d{stem}", f"l_{stem}"):  # e_ and l_ are CDS's prefixes
        return "limit" if name[0] == "l" else "sigma"
    rests = [name.removeprefix(stem), name.removesuffix(stem)]
    roles = [_ROLES.get(re.sub("[_.]", "", rest)) for rest in rests if not stem or rest != name]
    return next(filter(None, roles), None)


def gather(
    columns: Sequence[Column], values: Sequence[Column], places: Collection[Column] = ()
) -> tuple[list[Quantity], list[Column]]:
    """A `Quantity` for each of ``values`` and then of ``places``, and the columns left over.

    A column with a bare name such as ``sigma`` belongs to the only value, or, if the name is
    repeated, to the value that it follows. It never belongs to a place, such as a time.
    """
    quantities = {column: Quantity(column) for column in (*values, *places)}
    left, previous, keys = [], None, [column.key for column in columns]
    for column in columns:
        if column in quantities:
            previous = column
            continue
        role, repeated = role_of(column.name), keys.count(column.key) > 1
        owners = [] if role else [owner for owner in quantities if role_of(column.name, owner.name)]
        if len(owners) > 1:  # T_err is not the error of t
            owners = [o for o in owners if o.name in re.split(r"[\s_-]", column.name)] or owners
            owners = owners if len(owners) == 1 else []
        if owners:
            role = role_of(column.name, owners[0].name)
        elif role and repeated:
            owners = [previous] if previous else []
        elif role and len(values) == 1:
            owners = [values[0]]
        if owners and role:
            quantities[owners[0]].add(role, column)
        else:
            left.append(column)
            previous = None
    for quantity in quantities.values():
        if ("minus" in quantity.others) != ("plus" in quantity.others):
            name = quantity.value.name
            raise InputError(f"has only one of the error bars of {name}; give minus and plus")
    return list(quantities.values()), left


def take_suffix_units(columns: Sequence[Column], units: Mapping[str, str]) -> None:
    """Read a name such as ``period_s`` as ``period [s]``, if the table has no plain ``period``."""
    keys = {column.key for column in columns}
    for column in columns:
        name, unit = with_suffix_unit(column.name, units)
        if unit and not keys & {normalise(name), f"{normalise(name)}_max"}:
            suffix = column.name[len(name) :]
            for other in columns:  # period_s_err and period_err_s go with it
                head, found, tail = other.name.partition(suffix)
                if found and (other is column or role_of(head + tail, name)):
                    other.name = head + tail
                    other.state_unit(unit)


def with_suffix_unit(heading: str, units: Mapping[str, str]) -> tuple[str, str]:
    """The heading without an ending that is a unit of the quantity it names, and that unit."""
    spellings = Spellings(units)
    for gap in () if spellings.get(heading) else re.finditer("[_ ](?:in[_ ])?", heading[:100]):
        stem, rest = heading[: gap.start()], heading[gap.end() :]
        if (name := spellings.get(stem)) and units[name] and not role_of(rest):
            for unit in (rest, rest.replace("_", " ")):
                if fits(unit, units[name]):
                    return stem, unit
    return heading, ""


def is_error_or_unit(name: str) -> bool:
    """Whether a column's name suggests an error bar, a limit flag or a unit, of any quantity."""
    return bool(role_of(name) or _words(name) & _TELLING or re.search("(?i)err(or)?$|^err", name))


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_\d]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def check_unused_units(columns: Sequence[Column], wanted: Collection[str]) -> None:
    """Refuse to pass over a column of units, told by its name or by its cells.

    ``wanted`` are the units of the quantities that are used. Cells that would change none of those,
    such as the names of filters, are not units.
    """
    check_unused([column for column in columns if _words(column.name) & {"unit", "units"}])
    for column in columns:
        cells = {cell for cell in column.cells[:200] if cell.lower() not in MISSING}
        brief = len(cells) <= 20 and all(len(cell) <= 20 for cell in cells)
        if column.has_numbers or not brief or not all(map(is_unit, cells)):
            continue
        for cell, unit in itertools.product(sorted(cells - _LABELS), set(wanted) - {""}):
            if fits(cell, unit) and not same_unit(cell, unit):
                raise InputError(
                    f"the column {column.name!r} seems to hold units, such as {cell!r}; "
                    "name it as NAME_unit, or remove it"
                )


def check_unused(columns: Sequence[Column]) -> None:
    """Refuse to pass over a column that seems to hold an error bar, a limit flag or a unit."""
    for column in columns:
        cells = {cell.lower() for cell in set(column.cells)} - MISSING
        detections = "detect" in column.key and cells <= _YES | _NO and len(cells) > 1
        if cells and (is_error_or_unit(column.name) or detections or cells & _TELLING_CELLS):
            raise InputError(
                f"the column {column.name!r} seems to hold an error bar, a limit or a unit, but of "
                "no quantity that can be used; name it as NAME_sigma, NAME_minus, NAME_plus, "
                "NAME_limit or NAME_unit, or remove it"
            )
