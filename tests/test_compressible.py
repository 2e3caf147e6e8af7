"""Compressible and dynamic Love numbers, and the prior files that ask for them."""

import numpy as np
import pandas as pd
import pytest
from support import DATA, edited

import bayesinv
from bayesinv.physics.ocean import rheology
from bayesinv.physics.ocean.compressible import layered_love_numbers
from bayesinv.physics.ocean.tides import solve_tide

TABLE = pd.read_csv(DATA / "ganymede" / "love_layers.csv")
LAYERS = ["core", "mantle", "hp_ice", "ocean", "shell"]
TRUTH = {
    "shell_thickness": 110,
    "shell_density": 930,
    "log10_shell_viscosity": 14.5,
    "ocean_thickness": 140,
    "ocean_density": 1120,
    "ocean_conductivity": 1.5,
    "hp_ice_thickness": 560,
    "hp_ice_density": 1320,
    "core_radius": 700,
    "core_density": 6000,
}
STATIC = ("dynamic = true", "")


def layered(tmp_path, *changes):
    return bayesinv.load_problem(edited(tmp_path, "ganymede-layered", *changes))


def k2(problem, **changes):
    outputs = problem.forward(TRUTH | changes)
    return outputs["k2"] + 1j * outputs["k2_imag"]


@pytest.mark.parametrize("kind", ["", "_dynamic"])
def test_love_numbers_match_tidalpy(kind):
    for row in TABLE.to_dict("records"):
        omega = 2 * np.pi / 86400 / row["period_days"]
        radius = 1e3 * np.cumsum([row[f"{name}_thickness"] for name in LAYERS])
        density = np.array([row[f"{name}_density"] for name in LAYERS])
        rigidity, compressibility = np.zeros(5, complex), np.zeros(5)
        for j, name in ((1, "mantle"), (2, "hp_ice"), (4, "shell")):
            material = (1e9 * row[f"{name}_rigidity"], row[f"{name}_viscosity"])
            rigidity[j] = rheology.andrade(*material, omega, 1 / 3)
            compressibility[j] = 1e-9 / row[f"{name}_bulk_modulus"]
        body = (x[:, None] for x in (radius, density, rigidity, compressibility))
        found = np.ravel(layered_love_numbers(*body, omega if kind else 0.0))
        expected = [complex(row[f"{x}_real{kind}"], row[f"{x}_imag{kind}"]) for x in ("h2", "k2")]
        assert found == pytest.approx(expected, abs=1e-5), row["case"]


@pytest.mark.parametrize("layers", [1, 2, 3, 6])
def test_any_incompressible_stack_matches_the_closed_form(layers):
    rng, shape = np.random.default_rng(layers), (layers, 300)
    radius = np.cumsum(10 ** rng.uniform(3, 6, shape), axis=0)
    density = -np.sort(-rng.uniform(900, 6000, shape), axis=0)
    density[:, :30] = 3000
    rigidity = 10 ** rng.uniform(7, 11, shape) * np.exp(1j * rng.uniform(0, 1.5, shape))
    rigidity[rng.random(shape) < 0.4] = 0
    exact = solve_tide(radius, density, rigidity)
    found = layered_love_numbers(radius, density, rigidity, np.zeros(shape))
    np.testing.assert_allclose(found, [exact.h2, exact.k2], atol=2e-4)


def test_a_dynamic_ocean_split_in_two_is_unchanged():
    def solve(radius, density, rigidity):
        body = (np.array(x, float)[:, None] for x in (radius, density, rigidity))
        return layered_love_numbers(*body, np.zeros((len(radius), 1)), 1e-4)[1]

    whole = solve([2e6, 2.3e6, 2.4e6], [3000, 1000, 920], [5e10, 0, 3e9])
    for upper in (1000, 999.9999):
        split = solve([2e6, 2.1e6, 2.3e6, 2.4e6], [3000, 1000, upper, 920], [5e10, 0, 0, 3e9])
        assert split == pytest.approx(whole, abs=1e-5)


def test_a_prior_file_gives_static_and_dynamic_tides(tmp_path):
    assert k2(layered(tmp_path)) == pytest.approx(0.5009961 - 0.0231711j, abs=5e-6)
    assert k2(layered(tmp_path, STATIC)) == pytest.approx(0.5006292 - 0.0232214j, abs=5e-6)


@pytest.mark.parametrize("viscosity", [1, 100, 1e4, 1e9])
def test_a_viscous_ocean_keeps_its_drag(tmp_path, viscosity):
    changes = [STATIC, ("viscosity = 0", f"viscosity = {viscosity}"), ("k2_imag = 5e-4", "")]
    moduli = [f"bulk_modulus = {k}\n" for k in (9.5, 17, 130)]
    stiff = layered(tmp_path, *changes, *((x, "bulk_modulus = 1e12\n") for x in moduli))
    exact = layered(tmp_path, *changes, *((x, "") for x in moduli))
    models = TRUTH | {"ocean_thickness": np.geomspace(1, 300, 40)}
    found, expected = stiff.forward(models), exact.forward(models)
    assert found["k2"] == pytest.approx(expected["k2"], abs=3e-5)
    assert found["k2_lag"] == pytest.approx(expected["k2_lag"], abs=3e-3)


def test_deep_ice_that_is_too_soft_has_no_solution(tmp_path):
    soft, softer = (k2(layered(tmp_path, ("1e13", x))) for x in ("1e9", "1e7"))
    assert np.isfinite(soft) and np.isnan(softer)
    assert np.isfinite(k2(layered(tmp_path), log10_shell_viscosity=5))


@pytest.mark.parametrize(("viscosity", "passed"), [("1e13", True), ("4e8", False)])
def test_a_posterior_beside_such_ice_fails_a_check(tmp_path, viscosity, passed):
    problem = layered(tmp_path, ("1e13", viscosity))
    values = problem.prior.complete(TRUTH)
    (check,) = problem.model.review(values, problem.forward(values)).checks
    assert check.passed == passed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("viscosity = 0", "viscosity = 0\nbulk_modulus = 2"), "ocean|core.*incompressible"),
        (("bulk_modulus = 17", "bulk_modulus = 0"), "must be positive"),
        (("bulk_modulus = 17", "bulk_modulus = -1"), "must not be negative"),
        (("dynamic = true", 'backend = "pyalma3"'), "native"),
    ],
)
def test_what_cannot_be_computed_is_refused(tmp_path, change, message):
    with pytest.raises(bayesinv.InputError, match=message):
        layered(tmp_path, change)
