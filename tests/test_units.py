"""Units as people type them, checked against astropy's."""

import numpy as np
import pytest
import xarray as xr
from astropy import units as u
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesinv import InputError
from bayesinv.io.units import conversion, stored_unit


@pytest.mark.parametrize(
    ("typed", "wanted", "factor"),
    [
        ("mbar", "Mbar", 1e-9),
        ("Mm", "mm", 1e9),
        ("mPa", "MPa", 1e-9),
        ("Myr", "Gyr", 1e-3),
        ("KM", "m", 1e3),
        ("M", "km", 1e-3),
        ("GPA", "Pa", 1e9),
        ("gyr", "Myr", 1e3),
        ("Days", "h", 24),
        ("KG/M3", "g/cm3", 1e-3),
        ("kg m-3", "kg/m3", 1),
        ("g.cm^{-3}", "kg/m³", 1e3),
        ("mW/(m2 K)", "W m-2 K-1", 1e-3),
        ("Pa s", "Pa·s", 1),
        ("1e24 kg", "kg", 1e24),
        ("10^-3 m", "mm", 1),
        ("1/h", "1/d", 24),
        ("[km]", "m", 1e3),
        ("%", "", 0.01),
        ("ppm", "", 1e-6),
        ("-", "", 1),
        ("adu", "ADU", 1),
        ("SI", "km", 1e-3),
        ("SI", "g/cm3", 1e-3),
        ("G", "nT", 1e5),
        ("MJ", "kJ", 1e3),
        *(
            (m, "M_jup", u.earthMass.to(u.jupiterMass))
            for m in ["M_E", "Me", "m_e", "Earth masses"]
        ),
        *((r, "R_jup", u.earthRad.to(u.jupiterRad)) for r in ["R_E", "R⊕", "Rearth"]),
        *((m, "M_jup", 1) for m in ["MJ", "Mjup", "M_JUP", "Jupiter Mass"]),
    ],
)
def test_a_unit_is_converted(typed, wanted, factor):
    assert conversion(typed, wanted) == pytest.approx((factor, 0), rel=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "earthMass",
        "jupiterMass",
        "solMass",
        "earthRad",
        "jupiterRad",
        "solRad",
        "solLum",
        "AU",
        "pc",
        "yr",
        "Myr",
        "Angstrom",
        "micron",
        "mas",
        "uas",
        "arcsec",
        "deg",
        "mJy",
        "nT",
        "km/s",
        "g/cm3",
        "erg/(s cm2)",
        "mbar",
        "Ohm.m",
        "1/s",
    ],
)
def test_astropys_spellings(name):
    unit = u.Unit(name)
    base = unit.decompose()
    wanted = str(u.CompositeUnit(1, base.bases, base.powers))
    assert conversion(str(unit), wanted)[0] == pytest.approx(base.scale, rel=1e-4)


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        *[("MYR", "Gyr"), ("myr", "Myr"), ("MBAR", "Mbar"), ("mpa", "MPa"), ("MM", "mm")],
        *[("MW/M2", "W/m2"), ("M_p", "M_jup"), ("m_p", "kg"), ("m_n", "kg"), ("R_p", "km")],
        *[("Rm", "km"), ("r_inf", "1/m"), ("a_0", "km"), ("c", "km/s"), ("Pa", "yr"), ("e", "")],
        *[("deg", ""), ("Hz", "rad/s"), ("dB", ""), ("km", ""), ("-", "km"), ("0 m", "m")],
        *[("Mcounts2", "mcounts2x"), ("dex(m)", "m"), ("m**9**9**9", "m"), ("(m", "m")],
    ],
)
def test_a_doubtful_unit_is_refused_and_quoted(typed, wanted):
    with pytest.raises(InputError) as refusal:
        conversion(typed, wanted)
    assert repr(typed) in str(refusal.value)


def test_temperatures_and_arcs():
    assert conversion("°C", "K") == pytest.approx((1, 273.15))
    assert conversion("SI", "degC") == pytest.approx((1, -273.15))
    assert conversion("degF", "degC") == pytest.approx((5 / 9, -160 / 9))
    assert conversion("arcsec", "km", 2000.0) == pytest.approx((2000 * u.arcsec.to(u.rad), 0))
    assert conversion("m", "km", 2000.0) == (1e-3, 0)


@settings(derandomize=True, deadline=None, max_examples=1000, database=None)
@given(st.text("mkMsK/*^.-+2150e() °%_{}", max_size=8), st.sampled_from(["m", "K", "", "m/s"]))
def test_any_text_is_converted_or_refused(typed, wanted):
    try:
        assert conversion(typed, wanted)[0] > 0
    except InputError as error:
        assert "the unit" in str(error)


@pytest.mark.parametrize("unit", ["days", "hours", "seconds", "days since 2000-01-01"])
def test_a_stored_time_reads_back_as_a_number(tmp_path, unit):
    data = xr.Dataset({"period": ("draw", [1.5, 2.25], {"units": stored_unit(unit)})})
    data.to_netcdf(tmp_path / "x.nc", engine="h5netcdf")
    found = xr.load_dataset(tmp_path / "x.nc", engine="h5netcdf", decode_timedelta=True)["period"]
    assert found.dtype == float and np.array_equal(found, [1.5, 2.25])
    assert " " in unit or conversion(found.attrs["units"], unit) == (1, 0)
