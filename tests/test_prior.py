import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, edited

import bayesinv
from bayesinv import InputError, LogUniform, Normal, Prior, Uniform

MIXED = {
    "b": Uniform("a", 3),
    "a": scipy.stats.uniform(1, 1),
    "c": LogUniform(1e-3, "b"),
    "d": Normal("a", 0.5),
    "e": scipy.stats.gamma(2.0, scale=3),
    "f": 7,
    "g": "a * f",
}


def test_ganymede_closes_its_radius_and_mass(paper):
    prior = paper.prior.without_cuts()
    p = prior.sample(20_000, seed=0)
    layers = ["mantle", "hp_ice", "ocean", "shell"]
    radius = 1e3 * np.cumsum([p["core_radius"], *(p[f"{n}_thickness"] for n in layers)], axis=0)
    density = np.array([p[f"{n}_density"] for n in ["core", *layers]])
    np.testing.assert_allclose(radius[-1], 2631.2e3)
    mass = (4 / 3 * np.pi * np.diff(radius**3, axis=0, prepend=0) * density).sum(axis=0)
    np.testing.assert_allclose(mass, 1.4819e23)
    assert (np.diff(density, axis=0) <= 0).all()
    assert np.exp(prior.log_acceptance) == pytest.approx(0.548, abs=0.006)


def test_cuts_on_outputs_are_part_of_the_prior(paper):
    assert paper.forward(paper.prior.sample(20_000, seed=0))["libration"].max() < 4600
    assert (
        paper.forward(paper.prior.without_cuts().sample(20_000, seed=0))["libration"].max() > 4600
    )


def test_the_density_is_the_product_of_the_conditionals():
    prior = Prior(MIXED)
    p, stats = prior.sample(200, seed=0), scipy.stats
    expected = (
        stats.uniform(p["a"], 3 - p["a"]).logpdf(p["b"])
        + stats.loguniform(1e-3, p["b"]).logpdf(p["c"])
        + stats.norm(p["a"], 0.5).logpdf(p["d"])
        + MIXED["e"].logpdf(p["e"])
    )
    np.testing.assert_allclose(prior.log_prob(p), expected)
    assert (prior.log_prob(p | {"b": p["a"] - 0.1}) == -np.inf).all()
    np.testing.assert_array_equal(p["g"], 7 * p["a"])


def test_a_constraint_renormalises_the_density():
    prior = Prior({"a": Uniform(0, 1), "b": Uniform(0, 1)}, constraints=["a < b"])
    assert np.exp(prior.log_prob({"a": [0.2, 0.6], "b": 0.5})) == pytest.approx([2, 0], rel=0.02)


def test_the_unbounded_space_is_standard_normal_and_inverts():
    prior = Prior(MIXED)
    coordinates = prior.sample_coordinates(5000, seed=0)
    unbounded = prior.to_unbounded(coordinates)
    assert scipy.stats.kstest(unbounded.ravel(), "norm").pvalue > 0.01
    assert scipy.stats.kstest(1.1 * unbounded.ravel(), "norm").pvalue < 1e-6
    np.testing.assert_allclose(prior.from_unbounded(unbounded), coordinates, atol=1e-12)
    assert prior.allows(prior.from_unbounded(np.clip(2 * unbounded, -7, 7))).all()


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"a": Uniform(2, 1)}, "parameter a.*rising order"),
        ({"a": LogUniform(0, 1)}, "parameter a.*positive"),
        ({"a": Normal(0, -1)}, "parameter a.*sigma"),
        ({"a": Uniform(0, "b"), "b": Uniform(0, "a")}, "depend on each other"),
        ({"a": Uniform(0, "top")}, "parameter a: unknown name 'top'"),
        ({"a": scipy.stats.poisson(3)}, "parameter a.*continuous"),
        ({"a": scipy.stats.norm}, "parameter a.*arguments"),
        ({"a": 3}, "fixed or derived"),
        ({"draw": Uniform(0, 1)}, "already taken"),
    ],
)
def test_a_bad_prior_is_refused_by_name(parameters, words):
    with pytest.raises(InputError, match=words):
        Prior(parameters)


def test_impossible_constraints_end_promptly():
    with pytest.raises(InputError, match="pass the prior's constraints"):
        Prior({"a": Uniform(0, 1)}, constraints=["a > 2"]).sample(10)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"R - shell_thickness"', "\"__import__('os').getcwd()\"", "not allowed in a formula"),
        ('"R - shell_thickness"', '"R.real"', "not allowed in a formula"),
        ('"R - shell_thickness"', '"R ^ 2"', r"\*\* for powers"),
        ('"R - shell_thickness"', '"9**9**9**9"', "no valid value"),
        ("uniform = [800, 1200]", "unifrom = [800, 1200]", "shell_density.*unifrom"),
        ("uniform = [800, 1200]", "uniform = [800]", "shell_density.*length 2"),
        ("rigidity = 3.3\n", "", "layer shell: rigidity.*needs it"),
        ("rigidity = 3.3", "rigidity = -3.3", "layer shell: rigidity.*negative"),
        ('shell_thickness = { unit = "km"', 'shell_thickness = { unit = "m"', "takes km"),
        ('rheology = "andrade"', 'rheology = "burgers"', r"layers\[0\].rheology"),
        ("2500 <= mantle_density", "2500 <= mantel_density", "Did you mean 'mantle_density'"),
        ("[tides]", "[tides", "not valid TOML.*line"),
    ],
)
def test_a_bad_prior_file_is_refused_by_field(tmp_path, old, new, words):
    with pytest.raises(InputError, match=f"edited.toml: .*{words}"):
        bayesinv.load_problem(edited(tmp_path, "ganymede-layered", (old, new)))


LINES = (ROOT / "priors" / "ganymede-paper.toml").read_text().splitlines()
JUNK = ["0", "-1", "nan", "inf", '""', '"x"', "[]", "{}", "true", "[1, 2]", '"1 / 0"', "1e400"]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(0, len(LINES) - 1), st.sampled_from([None, *JUNK]))
def test_a_damaged_prior_file_works_or_is_refused(tmp_path_factory, index, junk):
    line = "" if junk is None else f"{LINES[index].partition('=')[0]}= {junk}"
    path = tmp_path_factory.mktemp("prior") / "damaged.toml"
    path.write_text("\n".join([*LINES[:index], line, *LINES[index + 1 :]]))
    try:
        problem = bayesinv.load_problem(path)
        outputs = problem.forward(problem.prior.sample(3, seed=0))
    except InputError as error:
        assert "damaged.toml" in str(error) or "constraints" in str(error)
    else:
        assert all(x.shape == (3,) for x in outputs.values())
