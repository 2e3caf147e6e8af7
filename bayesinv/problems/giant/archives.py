"""Tables of many objects: the exoplanet archives as downloaded, or a plain table.

Every row becomes either observations or a reason why it has none. Minimum masses, limits and
values computed from a model or a relation are not measurements.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from xml.etree import ElementTree

from bayesinv.core.errors import InputError, located
from bayesinv.core.observations import Observations, observe
from bayesinv.core.problem import Problem
from bayesinv.io.files import PathLike, read_text
from bayesinv.io.tables import Numbers, Row, normalise, read_rows

MAX_BYTES = 200_000_000
MAX_ROWS = 200_000
ASSUMED_TEMPERATURE_ERROR = 0.05
"""Of an equilibrium temperature that a table gives without an error bar."""
_EQUILIBRIUM = "equilibrium_temperature"
_BLANK = {"", "nan", "inf", "-inf", "null", "none", "na", "n/a", "-", "--"}


class Entry(NamedTuple):
    row: int
    """The line of the file, or in a VOTable the number of the row."""
    name: str
    observations: Observations | None
    skipped: str = ""


class _Quantity(NamedTuple):
    """The columns of a value and of its lower and upper errors."""

    value: str
    minus: str
    plus: str
    unit: str = ""


class _Layout(NamedTuple):
    name: str
    quantities: dict[str, list[_Quantity]]
    """For each observable, its columns in order of preference."""
    vet: Callable[[Mapping[str, str]], str] = lambda cells: ""
    """Why a row's values are not measurements, if they are not."""


def _vet_nasa(cells: Mapping[str, str]) -> str:
    provenance = cells.get("pl_bmassprov", "").lower()
    flagged = [key for key, flag in cells.items() if key.endswith("lim") and flag.strip("0.")]
    if cells.get("default_flag", "1").startswith("0"):
        return "not the archive's default solution for this planet"
    if provenance == "msini":
        return "only a minimum mass, M sin i"
    if provenance.startswith("m-r") or cells.get("discoverymethod") == "Imaging":
        return "the mass is computed from a relation or a model"
    if (
        "calculated"
        in (cells.get("pl_radj_reflink", "") + cells.get("pl_rade_reflink", "")).lower()
    ):
        return "the radius is computed from a relation"
    for prefixes, quantity in (
        (("pl_bmass", "pl_mass"), "mass"),
        (("pl_radj", "pl_rade"), "radius"),
    ):
        if any(key.startswith(prefixes) for key in flagged):
            return f"the {quantity} is only a limit"
    if "pl_bmassprov" not in cells and not any(key.startswith("pl_mass") for key in cells):
        return "without the pl_bmassprov column, the mass may be a minimum or computed"
    return ""


def _vet_exoplanet_eu(cells: Mapping[str, str]) -> str:
    mass, minimum = cells["mass"], cells.get("mass_sini", "")
    how = {key: cells.get(f"{key}_measurement_type", "") for key in ("mass", "radius")}
    transits = "Transit" in how["radius"] + cells.get("detection_type", "Transit")
    if cells.get("planet_status") == "Retracted":
        return "retracted"
    # The two are rightly equal for a planet that is seen edge on.
    if minimum and (not mass or (mass == minimum and not transits)):
        return "only a minimum mass, M sin i"
    if how["mass"] == "Theoretical" or (how["mass"] == "Spectrum" and not transits):
        return "the mass is computed from a relation or a model"
    if cells["radius"] and (how["radius"] in ("Theoretical", "Flux") or not transits):
        return "the radius is not from a transit, so it may be computed"
    return ""


def _nasa(stem: str, unit: str = "") -> _Quantity:
    return _Quantity(stem, f"{stem}err2", f"{stem}err1", unit)


def _eu(stem: str) -> list[_Quantity]:
    return [_Quantity(stem, f"{stem}_error_min", f"{stem}_error_max")]


def _tepcat(stem: str) -> list[_Quantity]:
    """Its error columns share a few names, and are told apart by the value that they follow."""
    return [_Quantity(stem, f"{stem}+2", f"{stem}+1")]


def _planets(stem: str, unit: str) -> list[_Quantity]:
    parts = ("", "lower unc ", "upper unc ")
    return [_Quantity(*(normalise(f"{stem} {part}[{unit}]") for part in parts))]


_ARCHIVES = {
    ("pl_name",): _Layout(
        "pl_name",
        {
            "mass": [
                _nasa(f"pl_{best}mass{letter}", unit)
                for best in ("b", "")
                for letter, unit in (("j", ""), ("e", "M_earth"))
            ],
            "radius": [_nasa("pl_radj"), _nasa("pl_rade", "R_earth")],
            _EQUILIBRIUM: [_nasa("pl_eqt")],
        },
        _vet_nasa,
    ),
    ("name", "mass", "radius", "mass_sini"): _Layout(
        "name",
        {"mass": _eu("mass"), "radius": _eu("radius"), _EQUILIBRIUM: _eu("temp_calculated")},
        _vet_exoplanet_eu,
    ),
    ("system", "m_b", "r_b"): _Layout(
        "system", {"mass": _tepcat("m_b"), "radius": _tepcat("r_b"), _EQUILIBRIUM: _tepcat("teq")}
    ),
    ("planet_name", "planet_mass_[mjup]"): _Layout(
        "planet_name",
        {
            "mass": _planets("planet mass", "mjup"),
            "radius": _planets("planet radius", "rjup"),
            _EQUILIBRIUM: _planets("equilibrium temperature", "k"),
        },
    ),
}
_ERRORS = [("minus", "plus"), ("error_min", "error_max"), ("lower", "upper")]
_ERRORS += [(word, word) for word in ("sigma", "error", "err")]


def read_catalogue(
    problem: Problem, path: PathLike, *, equilibrium_temperature: bool = False
) -> list[Entry]:
    """One entry for each row. ``equilibrium_temperature`` takes it for the one at 1 bar."""
    planets = {"mass", "radius"} <= set(problem.measurable)
    with located(path):
        text = read_text(path, MAX_BYTES)
        signatures = [*(_ARCHIVES if planets else ()), ("name",)]
        votable = text.lstrip().startswith("<")
        rows = list(_votable(text)) if votable else read_rows(text, signatures, {"planet": "name"})
        if not 0 < len(rows) <= MAX_ROWS:
            raise InputError(f"has {len(rows):,} rows; give between 1 and {MAX_ROWS:,}")
        columns = rows[0].cells.keys()
        archive = next((key for key in signatures[:-1] if columns >= set(key)), None)
        layout = _ARCHIVES[archive] if archive else _plain(problem)
        required = ("mass", "radius") if planets else ()
        present = {}
        for name, options in layout.quantities.items():
            if name == _EQUILIBRIUM and not equilibrium_temperature:
                continue
            if found := [option for option in options if columns >= set(option[:3])]:
                present[name] = found
            elif name in required or name == _EQUILIBRIUM or options[0].value in columns:
                raise InputError(f"needs the columns {', '.join(options[0][:3])}; add them")
        if not present or layout.name not in columns:
            raise InputError(
                f"needs a name column, and columns for {', '.join(problem.measurable)}"
            )
    used = {column for options in present.values() for option in options for column in option[:3]}
    number, entries, seen = Numbers([row.cells[c] for row in rows for c in used]), [], set()
    for row in rows:
        name = row.cells[layout.name]
        try:
            if reason := row.fault or layout.vet(row.cells) or (name in seen and "a repeated name"):
                raise InputError(reason)
            if not name or "\0" in name or name.lower() in ("total", "sum", "mean", "average"):
                raise InputError("no name, or not that of an object")
            observed = _measurements(row.cells, present, required, number, bool(archive))
            entries.append(
                Entry(row.line, name, observe(problem, _within_prior(problem, observed)))
            )
            seen.add(name)
        except InputError as error:
            entries.append(Entry(row.line, name, None, str(error).removeprefix("observations: ")))
    return entries


def _plain(problem: Problem) -> _Layout:
    stems = {name: normalise(name) for name in (*problem.measurable, _EQUILIBRIUM)}
    quantities = {
        name: [_Quantity(stem, f"{stem}_{minus}", f"{stem}_{plus}") for minus, plus in _ERRORS]
        for name, stem in stems.items()
    }
    return _Layout("name", quantities)


def _measurements(
    cells: Mapping[str, str],
    quantities: Mapping[str, list[_Quantity]],
    required: tuple[str, ...],
    number: Numbers,
    archive: bool,
) -> dict[str, tuple]:
    observed: dict[str, tuple] = {}
    for name, options in quantities.items():
        given = next((option for option in options if cells[option.value]), options[0])
        with located(name):
            value, minus, plus = (
                math.nan if cells[column].lower() in _BLANK else number(cells[column])
                for column in given[:3]
            )
        # An archive marks what is missing with -1, and may put a minus sign on a lower error.
        if math.isnan(value) or (archive and value < 0):
            if name in required:
                raise InputError(f"no {name}")
            continue
        if name == _EQUILIBRIUM:
            name = "surface_temperature"
            if not (abs(minus) > 0 and plus > 0):
                minus = plus = ASSUMED_TEMPERATURE_ERROR * value
        if name in required and (value == 0 or (minus == 0) != (plus == 0)):
            raise InputError(f"the {name} is only a limit")
        if not (abs(minus) > 0 and plus > 0):
            raise InputError(f"the {name} has no error bar, so it may be computed or a limit")
        observed.setdefault(name, (value, (abs(minus), plus), given.unit))
    if not observed:
        raise InputError("no measurement")
    return observed


def _within_prior(problem: Problem, observed: dict[str, tuple]) -> Observations:
    """A planet whose mass is not a giant's is another kind of object, not a failed fit."""
    observations = observe(problem, observed)
    rule = problem.prior.distributions.get("mass")
    if "mass" in observed and rule and not rule.names and (ends := rule.interval({})):
        (low, high) = (rule.value(end, {}) for end in ends)
        mass = observations.values[observations.names.index("mass")]
        if not low * (1 - 1e-12) <= mass <= high * (1 + 1e-12):
            raise InputError(
                f"the mass is outside the prior's {low:g} to {high:g} {problem.units['mass']}"
            )
    return observations


def _votable(text: str) -> Iterator[Row]:
    if "<!ENTITY" in text:
        raise InputError("declares XML entities, which no archive uses; download it again")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"is not a whole VOTable ({error}); download it again") from None
    if root.find(".//{*}TABLEDATA") is None:
        raise InputError("is not a VOTable with its rows as text; download it as CSV")
    header = [normalise(field.get("name", "")) for field in root.iterfind(".//{*}FIELD")]
    for number, row in enumerate(root.iterfind(".//{*}TR"), start=1):
        yield Row.of(number, header, [(cell.text or "").strip() for cell in row])
