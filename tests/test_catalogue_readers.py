"""The tables here are synthetic. Real exports are read where they are at hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared

import bayesinv
from bayesinv import InputError

PLAIN = """name,mass,mass_minus,mass_plus,radius,radius_sigma,equilibrium_temperature,equilibrium_temperature_sigma
=Warm b,0.84,0.03,0.15,1.05,0.04,420,16
Sharp b,2.0,0.01,0.01,1.1,0.003,,
Dense b,5.0,0.05,0.05,0.4,0.01,900,
Small b,0.01,0.001,0.001,0.2,0.01,,
Bare b,1.0,,,1.0,0.1,,
Typo b,1.o,0.1,0.1,1.0,0.1,,
Sharp b,2.0,0.01,0.01,1.1,0.003,,
"""
NASA = """# COLUMN pl_name: Planet Name
pl_name,pl_bmasse,pl_bmasseerr1,pl_bmasseerr2,pl_bmasselim,pl_bmassprov,pl_radj,pl_radjerr1,pl_radjerr2,pl_radjlim
Good b,317.83,63.566,-31.783,0,Mass,1.2,0.1,-0.1,0
a,318,30,-30,0,Msini,1.2,0.1,-0.1,0
b,318,30,-30,0,M-R relationship,1.2,0.1,-0.1,0
c,318,30,-30,1,Mass,1.2,0.1,-0.1,0
d,318,30,-30,0,Mass,1.2,,,0
e,318,30,-30,0,Mass,1.2,0.1,-0.1,-1
"""
EU = """# name,mass,mass_error_min,mass_error_max,mass_sini,radius,radius_error_min,radius_error_max,detection_type,radius_measurement_type
Good b,1,0.1,0.2,,1.2,0.1,0.1,Primary Transit,
a,,,,1,1.2,0.1,0.1,Primary Transit,
b,1,0.1,0.1,,1.2,0.1,0.1,Radial Velocity,Theoretical
c,1,inf,0,,1.2,0.1,0.1,Primary Transit,
"""
TEPCAT = """System , Teff , err , err ,  M_b ,  errup ,  errdn ,  R_b , errup , errdn
Good b , 5000 , 9 , 9 , 1.0 , 0.2 , 0.1 , 1.2 , 0.1 , 0.1
a      , 5000 , 9 , 9 , -1  , -1  , -1  , 1.2 , 0.1 , 0.1
b      , 5000 , 9 , 9 , 0.0 , 3.9 , 0.0 , 1.2 , 0.1 , 0.1
"""
FIELDS = "".join(
    f'<FIELD name="Planet {what}{part} [{unit}]"/>'
    for what, unit in (("Mass", "Mjup"), ("Radius", "Rjup"))
    for part in ("", " - Upper Unc", " - Lower Unc")
)
VOTABLE = f"""<?xml version="1.0"?><VOTABLE xmlns="urn:x"><TABLE><FIELD name="Planet Name"/>{FIELDS}
<TABLEDATA><TR><TD>Good b</TD><TD>1</TD><TD>0.2</TD><TD>0.1</TD><TD>1.2</TD><TD>0.1</TD><TD>0.1</TD></TR>
<TR><TD>a</TD><TD/><TD/><TD/><TD>1.2</TD><TD>0.1</TD><TD>0.1</TD></TR></TABLEDATA></TABLE></VOTABLE>"""


@pytest.fixture(scope="module")
def giant():
    return bayesinv.load_problem("giant")


def read(problem, tmp_path, text, **options):
    (tmp_path / "table.csv").write_text(text)
    return bayesinv.read_catalogue(problem, tmp_path / "table.csv", **options)


@pytest.mark.parametrize(
    ("text", "reasons"),
    [
        (
            NASA,
            [
                "minimum mass",
                "mass is computed",
                "mass is only a limit",
                "radius has no error",
                "radius is only a limit",
            ],
        ),
        (EU, ["minimum mass", "radius is not from a transit", "only a limit"]),
        (TEPCAT, ["no mass", "only a limit"]),
        (VOTABLE, ["no mass"]),
        ("Planet;Mass;Mass lower;Mass upper;Radius;Radius err\nGood b;1;0,1;0,2;1,2;0,1\n", []),
    ],
    ids=["nasa", "eu", "tepcat", "votable", "semicolons"],
)
def test_each_layout_gives_measurements_and_reasons(giant, tmp_path, text, reasons):
    good, *others = read(giant, tmp_path, text)
    assert (good.name, good.observations.names) == ("Good b", ("mass", "radius"))
    np.testing.assert_allclose(good.observations.values, [1, 1.2], rtol=1e-4)
    np.testing.assert_allclose(good.observations.error_bars, [[0.1, 0.1], [0.2, 0.1]], rtol=1e-4)
    for entry, reason in zip(others, reasons, strict=True):
        assert entry.observations is None and reason in entry.skipped


def test_the_equilibrium_temperature_is_used_only_when_asked(giant, tmp_path):
    assert read(giant, tmp_path, PLAIN)[0].observations.names == ("mass", "radius")
    warm, sharp, dense = (
        e.observations for e in read(giant, tmp_path, PLAIN, equilibrium_temperature=True)[:3]
    )
    assert (warm.names[2], warm.values[2], warm.sigmas[2]) == ("surface_temperature", 420, 16)
    assert len(sharp.names) == 2 and dense.sigmas[2] == 45


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,mass,radius\nb,1,1\n", "needs the columns mass, mass_minus"),
        (VOTABLE[:-30], "not a whole VOTable"),
        ("a,b\n1,2", "no header"),
    ],
)
def test_a_bad_table_is_refused(giant, tmp_path, text, words):
    with pytest.raises(InputError, match=f"table.csv: .*{words}"):
        read(giant, tmp_path, text)


@pytest.mark.parametrize(
    ("name", "least", "planet"),
    [
        ("nasa_PSCompPars_2024.08.28.csv", 690, "CoRoT-1 b"),
        ("exoplanet_eu_2025.csv", 700, "CoRoT-1 b"),
        ("tepcat_allplanets_2018.csv", 350, "CoRoT-01"),
        ("planets_dace_2026.vot", 280, "CoRoT-1 b"),
    ],
)
def test_real_exports_are_read(giant, name, least, planet):
    entries = bayesinv.read_catalogue(giant, shared("giants", "catalogues", name))
    usable = {entry.name: entry.observations for entry in entries if entry.observations}
    assert len(usable) > least and all(bool(e.observations) != bool(e.skipped) for e in entries)
    np.testing.assert_allclose(usable[planet].values, [1.03, 1.5], rtol=0.05)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.sampled_from([PLAIN, NASA, EU, TEPCAT, VOTABLE]),
    st.floats(0, 1),
    st.text(',;" \n#.-e0<\0', max_size=3),
)
def test_a_damaged_table_is_read_or_refused(giant, tmp_path_factory, text, where, junk):
    at = int(where * len(text))
    try:
        entries = read(giant, tmp_path_factory.getbasetemp(), text[:at] + junk + text[at + 1 :])
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert all(entry.skipped or (entry.observations.sigmas > 0).all() for entry in entries)
