"""Conversion between the unit that a user typed and a problem's own."""

import re
from functools import cache
from typing import Any

from bayesinv.core.errors import InputError

_NONE = {"", "-", "1", "none", "dimensionless", "unitless", "n/a"}
_PLANETARY = [
    "M_jup = 1.89813e27 kg = m_jup = mjup = mj = m_j = jupiter_mass",
    "M_earth = 5.9722e24 kg = m_earth = mearth = me = earth_mass",
    "R_jup = 71492 km = r_jup = rjup = rj = r_j = jupiter_radius",
    "R_earth = 6378.1 km = r_earth = rearth = re = earth_radius",
]
_NAME = r"[^\W\d]+|[%°]"
_FACTOR = rf"(?:{_NAME}|1)(?:(?:\^|\*\*)?-?\d)?"


def conversion(given: str, wanted: str) -> tuple[float, float]:
    """``(scale, offset)`` that take a value in ``given`` to ``wanted``; no unit means ``wanted``.

    >>> conversion("g/cm3", "kg/m3")[0].__round__(6)
    1000.0
    """
    given = " ".join(given.strip("[]() ").split())
    if given.lower() in ({"", wanted.lower()} if wanted else _NONE):
        return 1.0, 0.0
    import pint

    if len(given) <= 40 and re.fullmatch(rf"{_FACTOR}(?: ?[/*. ] ?{_FACTOR})*", given):
        # As typed first, because case can matter: Mm is not mm.
        for spelling in (given, given.lower()):
            try:
                source, goal = _parse(spelling), _parse(wanted)
                if _angles(source) == _angles(goal):
                    zero, one = (_registry().Quantity(x, source).m_as(goal) for x in (0.0, 1.0))
                    return one - zero, zero
            except pint.PintError:
                continue
    mend = f"give it in {wanted} or a unit of that kind" if wanted else "it has no unit"
    raise InputError(f"the unit {given!r} does not fit; {mend}")


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    for definition in _PLANETARY:
        registry.define(definition)
    return registry


def _parse(text: str) -> Any:
    return _registry().parse_units(re.sub(r"(?<=[^\W\d])(-?\d)", r"**\1", text.replace(".", " ")))


def _angles(unit: Any) -> float:
    """Pint takes an angle for a pure number, which would let degrees pass for a Love number."""
    return dict(_registry().Quantity(1.0, unit).to_root_units().unit_items()).get("radian", 0)
