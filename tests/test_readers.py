"""Measurements in every form that a user may give them. All the data here are synthetic."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from astropy import units as u
from astropy.table import MaskedColumn, QTable, Table
from astropy.utils.masked import Masked
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesinv import InputError, Prior, Uniform
from bayesinv.core.measurements import Expected, LowerLimit, UpperLimit
from bayesinv.io.arrays import WithUnit
from bayesinv.io.measurements import read_measurements
from bayesinv.problems.europa.magnetometer import read_flyby
from bayesinv.problems.simulation_tables import read_simulation_table

NAN = np.nan
PINT = pint.UnitRegistry()
MOON = Expected(
    dict.fromkeys(["moi", "k2", "k2_lag", "libration", "surface"], ()),
    {"moi": "", "k2": "", "k2_lag": "deg", "libration": "m", "surface": "K"},
    radii={"libration": 2.6e6},
)
GRID = Expected(
    {"depth": (3,), "pair": (2,), "sigma": ()},
    {"depth": "m", "pair": "", "sigma": ""},
    axes={"depth": ("period", "s", np.array([600.0, 60.0, 6.0]))},
)
GRID_ALONE = Expected({"depth": (3,)}, {}, axes=GRID.axes)
VECTOR = Expected({"depth": (3,), "sigma": ()}, {"depth": "m", "sigma": ""})
SERIES = Expected({"flux": None, "a": ()}, {"flux": "Jy", "t": "d", "a": "m"}, inputs=("t",))
CLEAN = "observable,value,sigma\nk2,0.54,0.0001\nk2_lag,2.5,0.25\nlibration,2440.5,10\n"
VARIANTS = {
    "semicolons": "observable;value;sigma\nk2;0,54;0,0001\nk2_lag;2,5;0,25\nlibration;2440,5;10\n",
    "quoted commas": 'observable,value,sigma\nk2,"0,54","1E-4"\nk2_lag,"2,5","0,25"\nlibration,"2440,5",10',
    "thousands": CLEAN.replace("2440.5", '"2,440.5"'),
    "title": "Ganymede; observable value and sigma, 2031\n\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "case": CLEAN.upper().replace("K2_LAG", "K2 Lag"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "    "),
    "padded": CLEAN.replace(",", " , ").replace("\n", ",,\n"),
    "comments": "# from Juice\n# " + CLEAN + "# moi,0.31,0.01\n",
    "reordered": "sigma,note,Observable,value\n0.0001,a,k2,0.54\n0.25,,k2_lag,2.5\n10,c,libration,2440.5",
    "units": "observable,value,sigma,unit\nk2,54,0.01,%\nk2_lag,150,15,arcmin\nlibration,2.4405,0.01,KM",
    "Unit (SI)": "observable,value,sigma,Unit (SI)\nk2,0.54,1e-4,\nk2_lag,2.5,.25,deg\nlibration,2.4405,.01,km",
    "unit by the name": CLEAN.replace("libration,2440.5,10", "libration [km],2.4405,0.01"),
    "the sigma's own unit": "observable,value,unit,sigma,sigma unit\nk2,0.54,,1e-4,\nk2_lag,2.5,deg,15,arcmin\nlibration,2.4405,km,10,m",
    "unit in a comment": "# libration in km\n" + CLEAN.replace("2440.5,10", "2.4405,0.01"),
    "a rule": CLEAN.replace("sigma\n", "sigma\n,-,-\n").replace("libration", "---,---\nlibration"),
    "harmless comments": "# From k2 (a), libration in m; 3 Earth radii away\n" + CLEAN,
    "one sigma": CLEAN.replace("sigma", "Error (1-sigma)"),
    "markdown": "|" + CLEAN.replace(",", "|").replace("\n", "|\n|")[:-1],
    "one wide row": "k2,k2_err,k2_lag (deg),e_k2_lag,libration/km,libration_sigma [m]\n0.54,1e-4,2.5,0.25,2.4405,10",
    "own units": "observable,value,sigma,Units\nk2,0.54,1e-4,-\nk2_lag,2.5,.25,°\nlibration,2440.5,10,M",
}


@pytest.fixture
def read(tmp_path):
    def read(expected, content):
        path = tmp_path / "observed.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_measurements(path, expected)

    return read


def check(found, names, values, minus, plus=None, limits=0, **inputs):
    assert found.names == tuple(names.split())
    for actual, wanted in [
        (found.values, values),
        (found.minus, minus),
        (found.plus, minus if plus is None else plus),
        (found.limits, limits),
        *((found.inputs[name], inputs[name]) for name in inputs),
    ]:
        np.testing.assert_allclose(actual, np.broadcast_to(wanted, len(found.names)), rtol=1e-12)


# Tables in long form


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(read, variant):
    check(
        read(MOON, VARIANTS[variant]), "k2 k2_lag libration", [0.54, 2.5, 2440.5], [1e-4, 0.25, 10]
    )


def test_repeats_limits_gaps_and_unequal_bars_keep_their_order(read):
    found = read(
        MOON,
        "observable,value,sigma,minus,plus,limit\nk2,0.5,0.1\nmoi,<0.3,0.02\nk2,0.6,,-0.1,0.2\n"
        "\nk2_lag,3,1,,,lower\nmoi,,0.1\nk2,0.7,,,,\nk2,0.8,0",
    )
    values, limits = [0.5, 0.3, 0.6, 3, NAN, 0.7, 0.8], [0, 1, 0, -1, 0, 0, 0]
    minus, plus = [0.1, 0.02, 0.1, 1, NAN, NAN, 0], [0.1, 0.02, 0.2, 1, NAN, NAN, 0]
    check(found, "k2 moi k2 k2_lag moi k2 k2", values, minus, plus, limits)
    assert list(found.lines) == [2, 3, 4, 6, 7, 8, 9]


def test_long_form_with_elements_inputs_or_no_sigma(read):
    check(
        read(VECTOR, "observable,value\ndepth[2],5\nDepth[0],4"), "depth[2] depth[0]", [5, 4], NAN
    )
    found = read(SERIES, "observable,t [h],value,sigma\nflux,12,1,.1\na,,2,.2\nflux,48,3,.3")
    check(found, "flux a flux", [1, 2, 3], [0.1, 0.2, 0.3], t=[0.5, NAN, 2])


def test_an_angle_is_converted_by_the_radius_and_an_offset_spares_the_sigma(read):
    found = read(MOON, "observable,value,sigma,unit\nlibration,0.01,0.001,deg\nsurface,-170,2,degC")
    arc = 2.6e6 * np.pi / 180
    check(found, "libration surface", [0.01 * arc, 103.15], [0.001 * arc, 2])
    np.testing.assert_allclose(found.scales, [arc, 1])


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("k3,0.5,0.1", "line 3: unknown observable 'k3'"),
        ("k2,nan,0.1", "line 3: the value of k2.*not a finite number"),
        ("k2,inf,0.1", "line 3: the value of k2.*not a finite number"),
        ("k2,1_0,0.1", "line 3: the value of k2.*not a finite number"),
        ("k2,1e999,0.1", "line 3: the value of k2 is inf"),
        ("k2,0.5,-0.1", "line 3: the sigma of k2 is -0.1"),
        ("k2,0.5,2%", "line 3: the sigma of k2.*no unit"),
        ("k2,0.5,0.1,deg", "line 3: k2: the unit 'deg' does not fit"),
        ("k2,0,5,0,1", "line 3 has more cells"),
        ("libration,7,1,kg", "line 3: libration: the unit 'kg' does not fit; give it in m"),
        ("libration,7,1,m**9**9**9", "does not fit"),
        ("libration [km],7,1,m", "both 'km' and 'm'"),
        ('libration,"2,440",10', "could mark decimals or thousands"),
        ('k2,"0.5,0.1', "check the quotes"),
    ],
)
def test_a_bad_row_is_named(read, row, words):
    with pytest.raises(InputError, match=f"observed.csv: .*{words}"):
        read(MOON, f"observable,value,sigma,unit\nmoi,0.31,0.01\n{row}\n")


@pytest.mark.parametrize(
    ("expected", "content", "words"),
    [
        (MOON, "", "no header"),
        (MOON, "moi,0.31,0.01\n", "no header"),
        (MOON, "observable,value,sigma\n", "no measurement"),
        (MOON, "observable,value,sigma\nk2,,1", "no measurement"),
        (MOON, "observable,value,sigma,value\nmoi,1,1,2", "two columns"),
        (MOON, "observable,value,sigma,error\nmoi,1,1,2", "two columns"),
        (MOON, CLEAN.encode("utf-16"), "UTF-8"),
        (MOON, "observable,value,sigma,sys_err\nk2,1,1,2", "'sys_err' seems to hold"),
        (MOON, "observable,value,lower,upper\nk2,1,0.5,2", "'lower' seems to hold"),
        (MOON, "observable,value,sigma,kind\nk2,1,1,upper limit", "'kind' seems to hold"),
        (MOON, "observable,value,sigma,limit\nk2,1,1,True", "line 2.*write upper or lower"),
        (MOON, "observable,value,sigma (%)\nk2,1,1", "in '%', but its value is not"),
        (MOON, "observable,value,sigma [km]\nlibration,1,1", "in 'km', but its value is not"),
        (MOON, "observable,value,sigma (2 sigma)\nk2,1,1", "'2 sigma'"),
        (MOON, "observable,value,sigma,\nlibration,1,1,km", "seems to hold units, such as 'km'"),
        (MOON, "observable,value,sigma,confidence\nk2,1,1,95%", "'confidence' seems to hold"),
        (MOON, "observable,value,plus\nk2,1,1", "only one of the error bars"),
        (MOON, "observable,value,minus,plus\nk2,1,1,", "line 2: k2 has only one"),
        (MOON, "k2,moi,sigma\n1,1,1", "'sigma' seems to hold"),
        (MOON, "k2,k2_err,k3,k3_err\n1,1,1,1", "'k3_err' seems to hold"),
        (SERIES, "t,t_err,flux,flux_err\n1,1,1,1", "t is taken to be exact"),
        (SERIES, "time,flux,flux_err\n1,1,1", "needs t at each point"),
        (SERIES, "t,flux,flux_err\n1,1,1\n,2,1", "line 3: .* has no t"),
        (SERIES, "# units: mJy\nt,flux,err\n1,1,1", "t: the unit 'mJy' does not fit|1 units for 3"),
        (SERIES, "# made from flux in mJy\nt,flux,err\n1,1,1", "comment suggests the unit 'mJy'"),
        (SERIES, "t,flux,err,unit\n1,1,1,mJy\n2,1,1,", "only the first row has a unit"),
        (SERIES, "t,flux,err,detected\n1,1,1,1\n2,1,1,0", "'detected' seems to hold"),
        (SERIES, "t flux err airmass\n1 2 3 4\n2 3 4", "line 3 has too few cells"),
        (SERIES, "t,flux [Jy],err (2 Jy)\n1,1,1", "'2 Jy' does not fit"),
        (SERIES, "t,flux,weight\n1,1,1", "'weight' seems to hold"),
        (SERIES, "t,flux,err\nd,ADU,ADU\n1,1,1", "'ADU' does not fit"),
        (SERIES, "t,flux,err\n1,1,1\nt [h],flux,err\n2,1,1", "other units"),
        (SERIES, "t,flux,flux_err,a,a_err\n1,1,1,5,1\n2,2,1,5,1", "same value in 2 rows"),
        (VECTOR, "x,y,sigma\n1,1,1\n2,2,1", "2 rows, but the model predicts 3"),
        (GRID, "period,depth,sigma\n61,1,1", "line 2: .*period = 61 s; the nearest.* is 60"),
        (GRID, "x,y,sigma\n1,1,1", "unknown observable|'sigma'"),
        (GRID, "pair [km],sigma\n1,1\n2,1", "'km' does not fit, since the problem states no unit"),
        (SERIES, b"\x89HDF\r\n\x1a\n", "damaged netCDF"),
        (SERIES, "<VOTABLE><RESOURCE>", "not a whole VOTable"),
    ],
    ids=lambda x: str(x)[:30] if isinstance(x, str) else "",
)
def test_a_bad_file_is_named(read, expected, content, words):
    with pytest.raises(InputError, match=f"observed.csv: .*({words})"):
        read(expected, content)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("bayesinv.io.measurements.MAX_BYTES", 50)
    with pytest.raises(InputError, match="limit"):
        read(MOON, CLEAN)


# Tables in wide form

LIGHT_CURVES = {
    "headings": "t [h],flux [mJy],flux_err [mJy]\n12,1000,100\n48,3000,200",
    "the value's heading": "T (h),Flux (mJy),sigma\n12,1000,100\n48,3000,200",
    "spaces": "# t [h] flux [mJy] dflux\n12 1000 100\n48 3000 200",
    "a second row": "t,flux,err\nh,mJy,Jy\n12,1000,0.1\n48,3000,0.2",
    "a commented second row": "# t flux err\n# [h] [mJy] [mJy]\n12 1000 100\n48 3000 200",
    "a row above": "h;mJy;mJy\nt;flux;err\n12;1000;100\n48;3000;200",
    "a labelled comment": "# units: h, mJy, mJy\nt,flux,err\n12,1000,100\n48,3000,200",
    "a general comment": "Night 1; all values in mJy\nt [h],flux,err\n12,1000,100\n48,3000,200",
    "comments": "# t: time since noon [h]\n# Fluxes and errors in mJy.\nt,flux,err\n12,1000,100\n48,3000,200",
    "suffixes": "t_h,flux_mJy,flux_err_mJy\n12,1000,100\n48,3000,200",
    "unit columns": "t,t_unit,flux,sigma,unit\n12,h,1,0.1,Jy\n2,d,3000,200,mJy",
    "generic names": "Flux, by night\nx,y,yerr\n0.5,1,0.1\n2,3,0.2",
    "ipac": "|t     |flux  |e_flux|\n|double|double|double|\n|h     |mJy   |mJy   |\n 12     1000   100\n 48     3000   200\n",
}


@pytest.mark.parametrize("form", LIGHT_CURVES)
def test_a_unit_is_used_wherever_it_is_stated(read, form):
    check(read(SERIES, LIGHT_CURVES[form]), "flux flux", [1, 3], [0.1, 0.2], t=[0.5, 2])


@pytest.mark.parametrize("form", ["Table", "QTable", "ascii.ecsv", "votable", "ascii.ipac"])
def test_astropy_tables_and_their_files(tmp_path, form):
    flux = MaskedColumn([1000.0, 7, 3000], mask=[0, 1, 0], unit="mJy")
    table = Table({"t": [12, 24, 48] * u.h, "flux": flux, "flux_err": [0.1, 1, 0.2] * u.Jy})
    if "Table" not in form:
        table.write(tmp_path / "table.txt", format=form)
    observed = {"Table": table, "QTable": QTable(table)}.get(form, tmp_path / "table.txt")
    check(
        read_measurements(observed, SERIES),
        "flux " * 3,
        [1, NAN, 3],
        [0.1, NAN, 0.2],
        t=[0.5, 1, 2],
    )


def test_rows_match_a_grid_in_any_order_or_else_by_position(read):
    found = read(GRID, "period [min],depth [km],sigma\n0.1,3,0.3\n10,1,0.1\n0.1,4,0.4")
    check(found, "depth[2] depth[0] depth[2]", [3000, 1000, 4000], [300, 100, 400])
    assert not found.remarks
    check(read(GRID_ALONE, "x,y,sigma\n6,3,1\n600,1,1"), "depth[2] depth[0]", [3, 1], 1)
    found = read(VECTOR, "x,y,sigma\n7,1,.1\n8,nan,.2\n9,>3,.3")
    check(found, "depth[0] depth[1] depth[2]", [1, NAN, 3], [0.1, NAN, 0.3], limits=[0, 0, -1])
    assert "by their order" in found.remarks[-1] and "not used: x" in found.remarks[0]


def test_several_outputs_and_names_that_differ_only_in_case(read):
    expected = Expected({}, {"t": ""}, inputs=("t",), any_output=True)
    for text in ("t,T,T_err,v,v_err\n1,2,3,4,5", "t,T,err,v,err\n1,2,3,4,5"):
        check(read(expected, text), "T v", [2, 4], [3, 5], t=1)
    check(read(expected, "t,v,err,airmass\n1,2,3,4"), "v", 2, 3, t=1)


def test_a_column_named_like_a_parameter_and_columns_of_flags(read):
    expected = Expected({"y": (3,), "x": (), "sigma": ()}, {})
    found = read(expected, "x,l_y,y,sigma,mask\n1,,4,.1,0\n2,<,5,.2,False\n3,,6,.3,True")
    check(found, "y[0] y[1] y[2]", [4, 5, NAN], [0.1, 0.2, NAN], limits=[0, 1, 0])


def test_a_number_with_its_own_error():
    @dataclass
    class Uncertain:  # as the uncertainties package has it, inside pint's Measurement too
        nominal_value: float
        std_dev: float

    found = read_measurements(
        {"libration": [WithUnit(Uncertain(2, 0.1), "km"), Uncertain(3, 1)]}, MOON
    )
    check(found, "libration libration", [2000, 3], [100, 1])


def test_data_frames():
    frame = pd.DataFrame({"t": [0.5, 1, 2], "flux": [1, None, 3], "flux_err": 0.1})
    for form in (frame, frame.set_index("t"), frame.convert_dtypes(), frame.to_records(False)):
        check(
            read_measurements(form, SERIES),
            "flux " * 3,
            [1, NAN, 3],
            [0.1, NAN, 0.1],
            t=[0.5, 1, 2],
        )
    long = pd.DataFrame(
        {"value": [2.125, 1], "sigma": 0.5, "unit": [None, "km"]}, ["k2", "libration"]
    )
    check(read_measurements(long, MOON), "k2 libration", [2.125, 1000], [0.5, 500])


@pytest.mark.parametrize("engine", [None, "h5netcdf", "scipy"])
def test_datasets_and_their_files(tmp_path, engine):
    observed = xr.Dataset(
        {
            "flux": ("t", [1000, NAN, 3000], {"units": "mJy"}),
            "flux_sigma": ((), 0.1, {"units": "Jy"}),
            "a": ((), 2.0, {"units": "km"}),
            "a_sigma": 0.5,
        },
        {"t": ("t", [12.0, 24, 48], {"units": "hours"})},
    )
    if engine:
        observed.to_netcdf(observed := tmp_path / "observed.nc", engine=engine)
    found = read_measurements(observed, SERIES)
    check(found, "flux flux flux a", [1, NAN, 3, 2000], [0.1, NAN, 0.1, 500], t=[0.5, 1, 2, NAN])


def test_reading_takes_linear_time(read):
    seconds = []
    for count in (10_000, 100_000):
        text = "t,flux,flux_err\n" + "".join(f"{i / 7},{i % 9}.25,0.1\n" for i in range(count))
        start = time.process_time()
        assert read(SERIES, text).inputs["t"][-1] == (count - 1) / 7
        seconds.append(time.process_time() - start)
    assert seconds[1] < min(30 * seconds[0], 5)


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(
    st.sampled_from([(MOON, CLEAN), *((SERIES, text) for text in LIGHT_CURVES.values())]),
    st.floats(0, 1),
    st.text(',;\t "\n\r#.-e0k\0é<[(|/', max_size=4),
)
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, sample, where, junk):
    (expected, text), path = sample, tmp_path_factory.getbasetemp() / "observed.csv"
    at = int(where * len(text))
    path.write_text(text[:at] + junk + text[at:], encoding="utf-8")
    try:
        found = read_measurements(path, expected)
    except InputError as error:
        assert "observed.csv" in str(error)
    else:
        assert np.isfinite(found.values).any() and not (found.minus < 0).any()


# Tables of simulations, and magnetometer files


def test_a_table_of_simulations_is_converted_and_names_its_outputs_units(tmp_path):
    prior = Prior({"a": Uniform(0, 1)}, units={"a": "km"})
    (path := tmp_path / "t.csv").write_text(
        "a [m],Heat,heat_unit,T(core),Radius (km)\n500,2,kW,3,4\n250,NA,,5,6\n100,7,W,8,9"
    )
    columns = {"a": [500, 250, 100] * u.m, "heat": [2, NAN, 0.007] * u.kW}
    columns |= {"t(core)": [3, 5, 8], "radius": [4, 6, 9] * u.km}
    for source in (path, columns, QTable(columns)):
        found, units = read_simulation_table(source, prior, {"heat": "W"})
        assert units == {"a": "km", "heat": "W", "t(core)": "", "radius": "km"}
        wanted = [[0.5, 0.25, 0.1], [2000, NAN, 7], [3, 5, 8], [4, 6, 9]]
        np.testing.assert_allclose([found[name] for name in units], wanted)
    with pytest.raises(
        InputError, match="a: the unit 'm' does not fit, since the problem states no"
    ):
        read_simulation_table(path, Prior({"a": Uniform(0, 1)}), {})
    path.write_text("# made from heat in kW\na,heat\n1,2")
    assert read_simulation_table(path, prior, {})[1]["heat"] == ""
    path.write_text("a,y\n1,2 W")
    with pytest.raises(InputError, match="line 2: y: '2 W' is not"):
        read_simulation_table(path, prior, {})
    path.write_text("a,y,z,unit\n1,2,3,km")
    with pytest.raises(InputError, match="'unit' seems to hold"):
        read_simulation_table(path, prior, {})


@pytest.mark.parametrize(
    ("header", "field", "length"),
    [
        ("", 1, 1),
        ("UTC,Bx (nT),B_y [nT],bz_nt,B,X (Re),Y [R_E],z_radii\r", 1, 1),
        ("time,bx [T],by [T],bz [T],b,x_km,y [km],z (KM)\r", 1e-9, 1560),
        ("time,bx,by,bz,b,x,y,z\rUTC,uT,uT,uT,uT,m,m,m\r", 1e-3, 1.56e6),
    ],
)
def test_a_magnetometer_file_in_any_unit_with_bare_carriage_returns(
    tmp_path, header, field, length
):
    position = np.array([[0.004 * second - 0.1, 1.3, 0.2] for second in range(50)])
    rows = [
        [f"1996-12-19T06:33:{second:02}.000", *(field * np.array([55, -173, -412, 450])), *place]
        for second, place in enumerate(length * position)
    ]
    text = "\r".join(("," if header else "  ").join(map(str, row)) for row in rows)
    (tmp_path / "pass.TAB").write_text(header + text, newline="")
    flyby = read_flyby(tmp_path / "pass.TAB")
    np.testing.assert_allclose(flyby.field, [[55, -173, -412]] * 5)
    np.testing.assert_allclose(flyby.position, position.reshape(5, 10, 3).mean(axis=1))


# Mappings


@pytest.mark.parametrize(
    ("form", "values", "minus", "plus", "limits"),
    [
        ((2, 0.1), [2], 0.1, None, 0),
        ([2, 0.1], [2], 0.1, None, 0),
        (2, [2], NAN, None, 0),
        ((2, "km"), [2000], NAN, None, 0),
        ((None, 0.1), [NAN], NAN, None, 0),
        ((2, 0.1, "km"), [2000], 100, None, 0),
        ((2, 0.1, u.km), [2000], 100, None, 0),
        ((2, (0.1, 0.3)), [2], 0.1, 0.3, 0),
        ((2, [0.1, 0.3], "km"), [2000], 100, 300, 0),
        ((2 * u.km, 10 * u.m), [2000], 10, None, 0),
        ((2 * u.km, (10 * u.m, 0.02 * u.km)), [2000], 10, 20, 0),
        ((2 * PINT.km, 10 * PINT.cm), [2000], 0.1, None, 0),
        ((2 * PINT.km, 0.1), [2000], 100, None, 0),
        (UpperLimit(2, 0.1, "km"), [2000], 100, None, 1),
        (LowerLimit([2, 3], 0.1), [2, 3], 0.1, None, -1),
        ([(2, 0.1), (3, 0.2)], [2, 3], [0.1, 0.2], None, 0),
        (([2, 3], [0.1, 0.2]), [2, 3], [0.1, 0.2], None, 0),
        (([2, 3], 0.1), [2, 3], 0.1, None, 0),
        (([2, 3], ([0.1, 0.2], [0.3, 0.4])), [2, 3], [0.1, 0.2], [0.3, 0.4], 0),
        ([[2, 0.1], [3, 0.2], [4, 0.3]], [2, 3, 4], [0.1, 0.2, 0.3], None, 0),
        ([(2, (0.1, 0.3)), (3, 0.2)], [2, 3], [0.1, 0.2], [0.3, 0.2], 0),
        ([(2, 0.1, "km"), UpperLimit(3, 0.2)], [2000, 3], [100, 0.2], None, [0, 1]),
        (([2 * u.km, 3 * u.m], 1 * u.m), [2000, 3], 1, None, 0),
    ],
)
def test_forms_of_a_scalar(form, values, minus, plus, limits):
    found = read_measurements({"libration": form}, MOON)
    check(found, "libration " * len(values), values, minus, plus, limits)


@pytest.mark.parametrize(
    "form",
    [
        ([1, NAN, 3], 0.1),
        ([1, None, 3], [0.1, None, 0.1]),
        (np.ma.masked_equal([1, 2, 3], 2), 0.1),
        ([1, 2, 3], np.ma.masked_equal([0.1, -9, 0.1], -9)),
        (Masked([1e-3, 2, 3e-3] * u.km, [False, True, False]), 0.1 * u.m),
        (MaskedColumn([100, 2, 300], mask=[0, 1, 0], unit="cm"), 10),
        (PINT.Quantity(np.ma.masked_equal([100, 2, 300], 2), "cm"), 10),
        (pd.Series([1, None, 3], dtype="Int64"), pd.Series([0.1] * 3)),
        (xr.DataArray([100, NAN, 300], attrs={"units": "cm"}), 10),
        (
            xr.DataArray([3, 1, NAN], {"period": ("i", [6, 600, 60])}, "i").sortby("period", False),
            0.1,
        ),
        [(1, 0.1), None, (300, 10, "cm")],
    ],
)
def test_gaps_in_a_vector(form):
    found = read_measurements({"depth": form}, GRID)
    check(found, "depth[0] depth[1] depth[2]", [1, NAN, 3], [0.1, NAN, 0.1])


def test_pairs_of_sigmas_on_vectors():
    depth, pair = "depth[0] depth[1] depth[2]", "pair[0] pair[1]"
    check(read_measurements({"depth": ([1, 2, 3], (0.1, 0.2))}, GRID), depth, [1, 2, 3], 0.1, 0.2)
    for form in (([1, 2], (0.1, 0.2)), ((1, 2), (0.1, 0.2)), [[1, 2], [0.1, 0.2]]):
        check(read_measurements({"pair": form}, GRID), pair, [1, 2], [0.1, 0.2])
    found = read_measurements({"pair": ([1, 2], ([0.1, 0.2], [0.3, 0.4]))}, GRID)
    check(found, pair, [1, 2], [0.1, 0.2], [0.3, 0.4])
    values_alone = Expected({"pair": (2,)}, {}, error_bars=False)
    check(read_measurements({"pair": (1, 2)}, values_alone), pair, [1, 2], NAN)


def test_inputs_and_grids_as_keys_or_coordinates():
    flux = xr.DataArray([1, 3], {"t": ("t", [12, 48], {"units": "h"})}, "t")
    for observed in (
        {"t": [0.5, 2], "flux": ([1, 3], 0.1)},
        {"flux": ([1, 3], 0.1), "t": ([12, 48], "h")},
        {"t": [12, 48] * u.h, "flux": [(1, 0.1), (3, 0.1)]},
        {"t": np.array([12, 48], "timedelta64[h]"), "flux": ([1, 3], 0.1)},
        {"flux": (flux, 0.1)},
        {"flux": (pd.Series([1, 3], pd.Index([0.5, 2], name="t")), 0.1)},
    ):
        found = read_measurements({**observed, "a": (5, 1)}, SERIES)
        check(found, "flux flux a", [1, 3, 5], [0.1, 0.1, 1], t=[0.5, 2, NAN])
    found = read_measurements({"period": [6, 600], "depth": ([3, 1], 0.1)}, GRID)
    check(found, "depth[2] depth[0]", [3, 1], 0.1)


def test_an_offset_applies_to_the_value_only():
    for form in ((PINT.Quantity(20, "degC"), PINT.Quantity(2, "degC")), (20 * u.deg_C, 2 * u.K)):
        check(read_measurements({"surface": form}, MOON), "surface", 293.15, 2)


@pytest.mark.parametrize(
    ("expected", "observed", "words"),
    [
        (MOON, {"moi": ("a", 1)}, "moi: give"),
        (MOON, {"moi": (NAN, 1)}, "moi is nan"),
        (MOON, {"moi": (1j, 1)}, "moi: give"),
        (MOON, {"moi": (1, -1)}, "sigma of moi is -1"),
        (MOON, {"moi": (1, np.inf)}, "sigma of moi is inf"),
        (MOON, {"moi": (1, (0, 1))}, "only one of its error bars"),
        (MOON, {"moi": (1, 0.1, 0.2)}, "moi: give"),
        (MOON, {"moi": ((1, 0.1), (2, 0.2))}, "two pairs could be"),
        (MOON, {"moi": [[1, 0.1], [2, 0.2]]}, "two pairs could be"),
        (MOON, {"moi": np.ones((2, 2))}, "two pairs could be"),
        (MOON, {"moi": ([1, 2], (0.1, 0.2))}, "two sigmas could be"),
        (MOON, {"moi": (1 * u.km, 1 * u.km)}, "'km' does not fit"),
        (MOON, {"libration": (1 * u.one, 1)}, "'dimensionless' does not fit"),
        (MOON, {"libration": (1, 1 * u.km)}, "but its value is not"),
        (MOON, {"libration": (1 * u.km, 1, "m")}, "both 'km' and 'm'"),
        (GRID, {"pair": [(1, 0.1), (2, 0.2)]}, "two pairs could be"),
        (GRID, {"depth": ([1, 2], 1)}, r"depth: give .* of shape \(3,\)"),
        (GRID, {"depth[3]": (1, 1)}, r"depth\[0\] to depth\[2\]"),
        (GRID, {"depth": (pd.Series([1, 2, 3]), pd.Series([1, 2, 3])[::-1])}, "same order"),
        (SERIES, {"flux": ([1, 2], 1)}, "needs t at each point"),
        (SERIES, {"t": [1, 2, 3], "flux": ([1, 2], 1)}, "2 points, but t has 3"),
        (SERIES, {"t": ([1, 2], [1, 1]), "flux": ([1, 2], 1)}, "with no sigma"),
        (SERIES, {"t": np.array(["2030-01-01"], "M8[D]"), "flux": ([1], 1)}, "t as numbers"),
        (MOON, xr.Dataset({"libration": 1}, attrs={"units": "km"}), "each variable's attrs"),
        (MOON, 3, "give observations as"),
    ],
)
def test_a_bad_mapping_is_named(expected, observed, words):
    with pytest.raises(InputError, match=words):
        read_measurements(observed, expected)
