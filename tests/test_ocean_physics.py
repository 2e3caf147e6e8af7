import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, edited

import bayesinv
from bayesinv.physics.constants import MU0, G
from bayesinv.physics.ocean import pyalma, rheology, rotation
from bayesinv.physics.ocean.induction import induction
from bayesinv.physics.ocean.tides import solve_tide

REFERENCE = pd.read_csv(DATA / "ganymede" / "forward_reference.csv")
LAYERED = bayesinv.load_problem("ganymede-layered")
# The reference models are incompressible and static, and their fluids have a viscosity.
PLAIN = [(f"bulk_modulus = {k}\n", "") for k in (9.5, 17, 130)]
PLAIN += [("viscosity = 0", "viscosity = 1e4"), ("dynamic = true", 'backend = "native"')]
PLAIN += [("k2_imag = 5e-4", "")]
ITS_G = ("period_days = 7.155", "period_days = 7.155\ngravitational_constant = 6.674e-11")
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def plain(tmp_path, *changes):
    return bayesinv.load_problem(edited(tmp_path, "ganymede-layered", *PLAIN, *changes))


def love(outputs, name):
    return outputs[name] * (1 - 1j * np.tan(np.radians(outputs[f"{name}_lag"])))


@pytest.mark.parametrize("name", ["h2", "k2"])
def test_love_numbers_match_the_reference(tmp_path, name):
    expected = REFERENCE[f"{name}_re"] + 1j * REFERENCE[f"{name}_im"]
    outputs = plain(tmp_path, ITS_G).forward(REFERENCE)
    np.testing.assert_allclose(love(outputs, name), expected, rtol=1e-9)
    other_g = plain(tmp_path).forward(REFERENCE)
    assert abs(love(other_g, name) / expected - 1).max() > 1e-6


def test_induction_and_libration_match_the_reference(tmp_path, paper):
    periods = ("periods_hours = [10.53]", "periods_hours = [10.53, 171.7]")
    ours = plain(tmp_path, periods).forward(REFERENCE)
    theirs = paper.forward(REFERENCE)
    for found, column, tolerance in [
        (ours["induction_amplitude"], "amplitude_surface_10.53h", 1e-9),
        (ours["induction_lag"], "lag_10.53h", 1e-9),
        (ours["induction_amplitude_171.7h"], "amplitude_surface_171.7h", 1e-9),
        (ours["induction_lag_171.7h"], "lag_171.7h", 1e-9),
        (theirs["induction_amplitude"], "amplitude_ocean_9.93h", 1e-9),
        (theirs["induction_lag"], "lag_9.93h", 1e-9),
        (theirs["libration"], "libration_rigid", 1e-9),
        (ours["libration"], "libration_elastic", 1e-6),
    ]:
        np.testing.assert_allclose(found, REFERENCE[column], rtol=tolerance, err_msg=column)


def test_the_pyalma_back_end_agrees(tmp_path):
    backend = ('backend = "native"', 'backend = "pyalma3"')
    slow = plain(tmp_path, backend, ITS_G)
    fast = plain(tmp_path, ITS_G)
    models, digits = fast.prior.sample(8, seed=3), mpmath.mp.dps
    for name, value in slow.forward(models).items():
        np.testing.assert_allclose(value, fast.forward(models)[name], rtol=2e-5, err_msg=name)
    assert mpmath.mp.dps == digits


@pytest.mark.parametrize("layers", [2, 3, 7, 12])
def test_any_stack_and_rheology_matches_pyalma(layers):
    rng, period = np.random.default_rng(layers), 3e5
    radius = np.cumsum(10 ** rng.uniform(3, 5.7, (layers, 4)), axis=0)
    density = -np.sort(-rng.uniform(900, 6000, (layers, 4)), axis=0)
    rigidity = 10 ** rng.uniform(9, 11, radius.shape)
    viscosity = 10 ** rng.uniform(12, 20, radius.shape)
    laws = [(["maxwell", "andrade", "newtonian", "elastic"][j % 4], 0.25) for j in range(layers)]
    viscosity[2::4] = 1e5
    omega = 2 * np.pi / period
    moduli = {
        "maxwell": rheology.maxwell(rigidity, viscosity, omega),
        "andrade": rheology.andrade(rigidity, viscosity, omega, 0.25),
        "newtonian": rheology.newtonian(viscosity, omega),
        "elastic": rheology.elastic(rigidity),
    }
    modulus = np.array([moduli[law][j] for j, (law, _) in enumerate(laws)])
    tide = solve_tide(radius, density, modulus, 6.674e-11)
    expected = pyalma.love_numbers(radius, density, rigidity, viscosity, laws, period)
    np.testing.assert_allclose([tide.h2, tide.k2], expected, rtol=1e-6)


def column(*values):
    return np.array(values)[:, None]


@seeded
@given(
    st.lists(st.floats(0, 1), max_size=6),
    st.floats(500, 8000),
    st.floats(-3, 11),
    st.floats(0, 1.5),
)
def test_a_homogeneous_sphere_is_kelvins_however_it_is_cut(cuts, rho, log_mu, phase):
    size, mu = 2e6, 10**log_mu * np.exp(1j * phase)
    radius = size * column(*sorted(cuts), 1.0)
    density = np.full_like(radius, rho)
    tide = solve_tide(radius, density, np.full(radius.shape, mu))
    stiffness = 1 + 19 * mu / (2 * rho * (4 / 3 * np.pi * G * rho * size) * size)
    np.testing.assert_allclose(
        [tide.h2[0], tide.k2[0]], np.array([2.5, 1.5]) / stiffness, rtol=1e-8
    )
    assert rotation.moment_of_inertia(radius, density) == pytest.approx(0.4)


RADIUS = column(7e5, 1.8e6, 2.4e6, 2.5e6, 2.63e6)
DENSITY = column(6000.0, 3300, 1300, 1100, 920)
MODULUS = column(0.1j, 5e10 + 1e8j, 4e7 + 1e8j, 0.1j, 3e9 + 2e8j)


@seeded
@given(
    st.integers(0, 4), st.sampled_from([0.0, 1e-6, 1e-4]), st.floats(800, 8000), st.floats(6, 11)
)
def test_a_vanishing_layer_changes_nothing(at, thickness, rho, log_mu):
    top = (RADIUS[at - 1, 0] if at else 0.0) + thickness
    parts = zip((RADIUS, DENSITY, MODULUS), (top, rho, 10**log_mu), strict=True)
    with_it = solve_tide(*(np.insert(array, at, new, axis=0) for array, new in parts))
    without = solve_tide(RADIUS, DENSITY, MODULUS)
    np.testing.assert_allclose([with_it.h2, with_it.k2], [without.h2, without.k2], rtol=1e-5)


@seeded
@given(st.integers(0, 3))
def test_equal_densities_are_no_special_case(j):
    equal, close = DENSITY.copy(), DENSITY.copy()
    equal[j], close[j] = DENSITY[j + 1], DENSITY[j + 1] * (1 + 1e-11)
    assert solve_tide(RADIUS, equal, MODULUS).k2 == pytest.approx(
        solve_tide(RADIUS, close, MODULUS).k2
    )
    rigidity = column(0, 5e10, 6.6e9, 0, 3.3e9)
    first, second = (
        rotation.elastic_libration(RADIUS, d, rigidity, 3, 1e-3, 6e5) for d in (equal, close)
    )
    assert first == pytest.approx(second, rel=1e-5)


def test_a_shell_split_in_two_librates_as_one():
    rigidity = column(0, 5e10, 6.6e9, 0, 3.3e9)
    split = [
        np.insert(x, 4, new, axis=0)
        for x, new in ((RADIUS, 2.55e6), (DENSITY, 920), (rigidity, 3.3e9))
    ]
    whole = rotation.elastic_libration(RADIUS, DENSITY, rigidity, 3, 1e-3, 6e5)
    assert rotation.elastic_libration(*split, 3, 1e-3, 6e5) == pytest.approx(whole)


def libration(radius, mass, hydrosphere, eccentricity, days, shells, stiffer=1.0):
    """In m and in degrees, for ice on water on rock."""
    ones = np.ones(len(shells))
    r = 1e3 * np.array([(radius - hydrosphere) * ones, radius - np.array(shells), radius * ones])
    outer = 925 * (r[2] ** 3 - r[1] ** 3) + 1025 * (r[1] ** 3 - r[0] ** 3)
    density = np.array([(mass / (4 / 3 * np.pi) - outer) / r[0] ** 3, 1025 * ones, 925 * ones])
    rigidity = stiffer * np.outer([40e9, 0, 3.3e9], ones)
    metres = rotation.elastic_libration(r, density, rigidity, 1, eccentricity, days * 86400)
    return metres, np.degrees(metres / r[2])


def test_coupled_libration_of_enceladus_and_europa():
    enceladus = (252.1, 1.0802e20, 60, 0.0047, 1.370218, [10, 20, 30])
    assert libration(*enceladus)[1] == pytest.approx([0.2714, 0.1144, 0.0759], abs=5e-5)
    assert libration(*enceladus, 1e9)[1] == pytest.approx([0.2979, 0.1186, 0.0776], abs=5e-5)
    europa = libration(1560.8, 4.8e22, 130, 0.0094, 3.551, [5, 20, 50])
    assert europa[0] == pytest.approx([151.6, 142.7, 136.0], abs=0.05)


def test_a_libration_may_be_observed_as_an_angle():
    angle = {"name": "libration", "value": 2e-4, "sigma": 1e-5, "unit": "deg"}
    data = bayesinv.observe(LAYERED, pd.DataFrame([angle]))
    assert data.values == pytest.approx(np.radians(2e-4) * 2631.2e3)


def test_induction_of_a_solid_sphere_and_of_stacked_shells():
    zero, middle, top = np.array([[0.0], [1.2e6], [1.5e6]])
    x = mpmath.sqrt(2j * mpmath.pi / 4e4 * MU0 * 0.01) * top[0]
    expected = complex(-mpmath.besselj(2.5, x) / mpmath.besselj(0.5, x))
    assert induction(zero, top, 0.01, 4e4)[0] == pytest.approx(expected, rel=1e-12)
    inner = induction(zero, middle, 0.01, 4e4)
    assert induction(middle, top, 0.01, 4e4, inner)[0] == pytest.approx(expected, rel=1e-12)
    assert induction(middle, top, 0.0, 4e4, inner) == pytest.approx(inner * 0.8**3)
    assert induction(top, top, 1.0, 4e4) == 0


@pytest.mark.parametrize("compressible", [False, True])
def test_a_batch_gives_each_model_its_own_answer(tmp_path, compressible):
    ganymede = LAYERED if compressible else plain(tmp_path)
    models = ganymede.prior.sample(9000, seed=0)
    models["ocean_thickness"][5] = -1.0
    together = ganymede.forward(models)
    assert all(
        np.isnan(values[5]) and np.isfinite(values).sum() == 8999 for values in together.values()
    )
    for i in (0, 63, 64, 4096, 8999):
        alone = ganymede.forward({name: models[name][i] for name in ganymede.prior.free})
        assert {k: v[0] for k, v in alone.items()} == pytest.approx(
            {k: v[i] for k, v in together.items()}
        )
