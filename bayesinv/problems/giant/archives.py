"""Catalogues of planets: the exoplanet archives as downloaded, or a plain table.

Minimum masses, limits and values computed from a model or a relation are not measurements, so a
row that has only those is skipped.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from bayesinv.core.data import Observations
from bayesinv.core.errors import InputError
from bayesinv.core.problem import Problem
from bayesinv.io.columns import Quantity, check_unused_units, flag_is_set, role_of
from bayesinv.io.numbers import MISSING
from bayesinv.io.observations import observe
from bayesinv.io.tables import Table
from bayesinv.io.units import conversion
from bayesinv.problems.catalogues import Catalogues, Layout, Plot, Reading, plain_quantities, reader

ASSUMED_TEMPERATURE_ERROR = 0.05
"""Of an equilibrium temperature that a table gives without an error bar."""
_EQUILIBRIUM = "equilibrium_temperature"
_REQUIRED = ("mass", "radius")


class _Columns(NamedTuple):
    """Where an archive keeps a value and its errors, and the unit that it uses for them."""

    value: str
    unit: str
    minus: str = ""
    plus: str = ""
    """With no names for these, they are the two columns after the value: plus, then minus."""


class _Archive(NamedTuple):
    signature: tuple[str, ...]
    """Columns that tell it from the others. The first holds the planets' names."""
    quantities: dict[str, list[_Columns]]
    """For each observable, its columns in order of preference."""
    vet: Callable[[Mapping[str, str]], str] = lambda cells: ""
    """Why a row's values are not measurements, if they are not."""


def _vet_nasa(cells: Mapping[str, str]) -> str:
    provenance = cells.get("pl_bmassprov", "").lower()
    references = cells.get("pl_radj_reflink", "") + cells.get("pl_rade_reflink", "")
    if cells.get("default_flag") and not flag_is_set(cells["default_flag"]):
        return "not the archive's default solution for this planet"
    if provenance == "msini":
        return "only a minimum mass, M sin i"
    if provenance.startswith("m-r") or cells.get("discoverymethod") == "Imaging":
        return "the mass is computed from a relation or a model"
    if "calculated" in references.lower():
        return "the radius is computed from a relation"
    for quantity in _REQUIRED:
        if any(flag_is_set(cells.get(f"{c.value}lim", "")) for c in _NASA.quantities[quantity]):
            return f"the {quantity} is only a limit"
    if "pl_bmassprov" not in cells and not any(key.startswith("pl_mass") for key in cells):
        return "without the pl_bmassprov column, the mass may be a minimum or computed"
    return ""


def _vet_exoplanet_eu(cells: Mapping[str, str]) -> str:
    mass, minimum = cells["mass"], cells.get("mass_sini", "")
    how = {  # older exports say "detection" for "measurement"
        key: (
            cells.get(f"{key}_measurement_type") or cells.get(f"{key}_detection_type", "")
        ).lower()
        for key in _REQUIRED
    }
    transits = "transit" in how["radius"] + cells.get("detection_type", "transit").lower()
    if cells.get("planet_status", "").lower() == "retracted":
        return "retracted"
    # The two are rightly equal for a planet that is seen edge on.
    if minimum and (not mass or (mass == minimum and not transits)):
        return "only a minimum mass, M sin i"
    if how["mass"] == "theoretical" or (how["mass"] == "spectrum" and not transits):
        return "the mass is computed from a relation or a model"
    if cells["radius"] and (how["radius"] in ("theoretical", "flux") or not transits):
        return "the radius is not from a transit, so it may be computed"
    return ""


def _named(mass: str, radius: str, temperature: str, *errors: str) -> dict[str, list[_Columns]]:
    """The columns of an archive that uses Jupiter's units. ``errors`` are suffixes."""
    stems = {"mass": (mass, "M_jup"), "radius": (radius, "R_jup"), _EQUILIBRIUM: (temperature, "K")}
    return {
        name: [_Columns(stem, unit, *(stem + error for error in errors))]
        for name, (stem, unit) in stems.items()
    }


def _nasa(**units: str) -> list[_Columns]:
    return [_Columns(stem, unit, f"{stem}err2", f"{stem}err1") for stem, unit in units.items()]


_NASA = _Archive(
    ("pl_name",),
    {
        "mass": _nasa(pl_bmassj="M_jup", pl_bmasse="M_earth", pl_massj="M_jup", pl_masse="M_earth"),
        "radius": _nasa(pl_radj="R_jup", pl_rade="R_earth"),
        _EQUILIBRIUM: _nasa(pl_eqt="K"),
    },
    _vet_nasa,
)
_ARCHIVES = [
    _NASA,
    *(
        _Archive(
            ("name", "mass", "radius", telling),
            _named("mass", "radius", "temp_calculated", "_error_min", "_error_max"),
            _vet_exoplanet_eu,
        )
        for telling in ("mass_sini", "mass_measurement_type", "mass_detection_type")
    ),
    _Archive(("system", "m_b", "r_b"), _named("m_b", "r_b", "teq")),  # TEPCat
    _Archive(  # PlanetS
        ("planet_name", "planet_mass"),
        _named("planet_mass", "planet_radius", _EQUILIBRIUM, "_lower_unc", "_upper_unc"),
    ),
]


class Archives(Catalogues):
    """NASA's Exoplanet Archive, exoplanet.eu, TEPCat, PlanetS, and plain tables of planets."""

    name_columns = ("pl_name", "name", "planet", "planet_name", "system")

    def __init__(self, problem: Problem) -> None:
        if {"mass", "heavy_element_mass"} <= {*problem.prior.names, *problem.derived}:
            self.plot = Plot("mass", "heavy_element_mass", "heavy-elements.png")

    @staticmethod
    def suit(problem: Problem) -> bool:
        """Whether the problem predicts a mass and a radius, in units that it states."""
        return all(name in problem.measurable and problem.unit(name) for name in _REQUIRED)

    def layout(self, problem: Problem, table: Table, **options: Any) -> Layout:
        """The option ``equilibrium_temperature`` takes that temperature for the one at 1 bar."""
        units = {name: problem.unit(name) for name in problem.measurable}
        if options.pop(_EQUILIBRIUM, False):
            units[_EQUILIBRIUM] = "K"
        self.check_options(options)
        keys = {column.key for column in table.columns}
        archive = next((a for a in _ARCHIVES if keys >= set(a.signature)), None)
        if archive:
            readers = _archive_readers(table, archive, units)
        else:
            plain = plain_quantities(table, units, without_bars=[_EQUILIBRIUM])
            readers = {
                name: [reader(table, plain[name], units[name])] for name in units if name in plain
            }
        for name in units.keys() & {*_REQUIRED, _EQUILIBRIUM} - readers.keys():
            stem = archive.quantities[name][0].value if archive else name
            raise InputError(f"needs the column {stem}, with its error bars; add them")
        vetted = {column.key: column.cells for column in table.columns} if archive else {}

        def observe_row(row: int) -> Observations:
            cells = {key: "" if c[row].lower() in MISSING else c[row] for key, c in vetted.items()}
            if archive and (reason := archive.vet(cells)):
                raise InputError(reason)
            readings = {name: _preferred(choices, row) for name, choices in readers.items()}
            return _within_prior(problem, _measurements(readings, bool(archive)))

        names = table.get(archive.signature[0]) if archive else None
        return Layout(names or self.names(table), observe_row)


def _archive_readers(
    table: Table, archive: _Archive, units: Mapping[str, str]
) -> dict[str, list[Callable[[int], Reading]]]:
    readers: dict[str, list[Callable[[int], Reading]]] = {}
    for name, choices in archive.quantities.items():
        for choice in choices if name in units else ():
            if (value := table.get(choice.value)) is None:
                continue
            after = [*table.columns[table.columns.index(value) + 1 :], None, None]
            plus, minus = map(table.get, (choice.plus, choice.minus)) if choice.plus else after[:2]
            quantity = Quantity(value)
            if plus and minus and (choice.plus or (role_of(plus.name) and role_of(minus.name))):
                quantity.others = {"minus": minus, "plus": plus}
            elif name != _EQUILIBRIUM:
                continue
            quantity.adopt(table.columns)
            readers.setdefault(name, []).append(reader(table, quantity, units[name], choice.unit))
    check_unused_units([column for column in table.columns if role_of(column.name)], ())
    return readers


def _preferred(choices: list[Callable[[int], Reading]], row: int) -> Reading:
    for read in choices:
        if not math.isnan((reading := read(row)).value):
            break
    return reading


def _measurements(readings: Mapping[str, Reading], from_archive: bool) -> dict[str, tuple]:
    observed: dict[str, tuple] = {}
    for name, reading in readings.items():
        # An archive marks what is missing with -1.
        if math.isnan(reading.value) or (from_archive and reading.value < 0):
            if name in _REQUIRED:
                raise InputError(f"no {name}")
        elif name == _EQUILIBRIUM:
            if not reading.limit:  # the mass and radius of such a planet are still of use
                name = "surface_temperature"
                observed.setdefault(name, _with_error_bars(reading).measurement(name))
        else:
            one_sided = reading.value == 0 or (reading.minus == 0) != (reading.plus == 0)
            limit = reading.limit or (name in _REQUIRED and one_sided)
            observed[name] = reading._replace(limit=limit).measurement(name)
    return observed


def _with_error_bars(temperature: Reading) -> Reading:
    if temperature.has_error_bars:
        return temperature
    scale, offset = conversion(temperature.units[0], "K")
    kelvin = temperature.value * scale + offset
    error = ASSUMED_TEMPERATURE_ERROR * kelvin
    return Reading(kelvin, error, error, ("K", "K", "K"), limit=False)


def _within_prior(problem: Problem, observed: dict[str, tuple]) -> Observations:
    """A planet whose mass is not a giant's is another kind of object, not a failed fit."""
    observations = observe(problem, observed)
    low, high = problem.prior.bounds.get("mass", (-math.inf, math.inf))
    mass = observations.values[observations.names.index("mass")]
    if not low * (1 - 1e-12) <= mass <= high * (1 + 1e-12):
        raise InputError(
            f"the mass is outside the prior's {low:g} to {high:g} {problem.units['mass']}"
        )
    return observations
