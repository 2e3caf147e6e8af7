# ruff: noqa: E501
"""Each way to state a prior, against closed forms and scipy's own densities."""

import time

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from support import edited

import bayesinv
from bayesinv import InputError, LogUniform, Normal, Prior, Uniform
from bayesinv.core.circular import unwrap
from bayesinv.core.expressions import Expression
from bayesinv.core.prior import Cuts
from bayesinv.report.summary import parameter_table

COVARIANCE = np.array([[1.0, 0.8, 0.1], [0.8, 2.0, -0.5], [0.1, -0.5, 0.7]])


class Ramp(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x


def same_law(draws, cdf):
    """A KS test that also rejects the draws when they are stretched by a sixth."""
    wider = np.median(draws) + 1.17 * (draws - np.median(draws))
    return stats.kstest(draws, cdf).pvalue > 1e-3 > stats.kstest(wider, cdf).pvalue


def test_a_vector_takes_a_row_for_each_element():
    prior = Prior(
        {
            "tau": LogUniform(0.1, 2),
            "x": Normal([0, 10, 20], "tau"),
            "grid": Uniform(0, [1, 2], shape=(3, 2)),
            "angle": Uniform(0, "2 * pi", shape=2, periodic=True),
            "fixed": np.array([1.0, 2.0, 3.0]),
        }
    )
    p = prior.sample(3, seed=0)  # as many models as elements, so that a mixed-up axis would fit
    assert {name: x.shape[1:] for name, x in p.items()} == prior.shapes
    assert prior.labels[:4] == ("tau", "x[0]", "x[1]", "x[2]") and prior.dimension == 12
    assert (prior.normal_rows, prior.parents) == ([1, 2, 3], [0])
    assert prior.periodic_rows == {10: (0, 2 * np.pi), 11: (0, 2 * np.pi)}
    expected = (
        stats.loguniform(0.1, 2).logpdf(p["tau"])
        + stats.norm([0, 10, 20], p["tau"][:, None]).logpdf(p["x"]).sum(axis=1)
        - 3 * np.log(2)
        - 2 * np.log(2 * np.pi)
    )
    np.testing.assert_allclose(prior.log_prob(p), expected)
    np.testing.assert_allclose(prior.log_density(prior.coordinates(p)), expected)
    one = {name: x[0] for name, x in p.items()}
    turned = one | {"angle": one["angle"] + 2 * np.pi}
    np.testing.assert_allclose(prior.log_prob(turned), expected[:1])
    larger = prior.extended({"s": Uniform(0, 1)}, {"s": "m"})
    assert larger.labels == (*prior.labels, "s") and larger.periods == prior.periods


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a * x", lambda a, x: a[:, None] * x),
        ("x[0] - x[-1]", lambda a, x: x[:, 0] - x[:, -1]),
        ("x[1:] / x[:-1]", lambda a, x: x[:, 1:] / x[:, :-1]),
        ("x / sum(x)", lambda a, x: x / x.sum(axis=1, keepdims=True)),
        ("sum(x * [1, 2, 3]) + a", lambda a, x: x @ [1, 2, 3] + a),
        ("max(x) - mean(x)", lambda a, x: x.max(axis=1) - x.mean(axis=1)),
        ("diff(cumsum(sort(x)))", lambda a, x: np.sort(x)[:, 1:]),
        ("degrees(arctan2(a, -x[0]))", lambda a, x: np.degrees(np.arctan2(a, -x[:, 0]))),
        ("arcsin(a) + arccos(a)", lambda a, x: np.full(3, np.pi / 2)),
        ("hypot(a, x) % 0.3", lambda a, x: np.hypot(a[:, None], x) % 0.3),
    ],
)
def test_formulas_keep_each_model_to_itself(formula, expected):
    p = Prior({"a": Uniform(0, 1), "x": Uniform(0, 1, shape=3), "y": formula}).sample(3, seed=0)
    np.testing.assert_allclose(p["y"], expected(p["a"], p["x"]))
    np.testing.assert_allclose(Expression(formula)(p), p["y"])


def test_a_derived_angle_is_periodic():
    angles = {"a": "arctan2(y, x)", "b": "a * 180 / pi", "c": "(b + 10) % turn", "d": "a * x"}
    prior = Prior({"x": Normal(0, 1), "y": Normal(0, 1)} | angles, definitions={"turn": 360})
    assert prior.periods == {"a": (-np.pi, np.pi), "b": (-180, 180), "c": (0, 360)}


@pytest.mark.parametrize(
    "law",
    [
        stats.vonmises(1.5, loc=2),
        stats.vonmises(300),
        stats.wrapcauchy(0.4),
        stats.exponnorm(2.0),
        Ramp(a=0, b=1),
        stats.rv_histogram(([1, 0, 3], [0, 1, 2, 4]), density=False),
        stats.Normal(mu=1, sigma=2),
        stats.Uniform(a=1, b=2),
        3 - 2 * stats.make_distribution(stats.gamma)(a=0.7),
        stats.truncate(stats.Normal(), 1, 3),
        stats.exp(stats.Normal()),
        stats.Mixture([stats.Normal(), stats.Normal(mu=50, sigma=1e-4)], weights=[0.7, 0.3]),
    ],
    ids=lambda law: type(getattr(law, "dist", law)).__name__,
)
def test_a_scipy_distribution_keeps_its_draws_and_density(law):
    prior = Prior({"x": law})
    coordinates = prior.sample_coordinates(20_000, seed=0)
    x = prior.parameters(coordinates)["x"]
    assert same_law(x[:2000] if isinstance(law, Ramp) else x, law.cdf)
    np.testing.assert_allclose(prior.log_prob({"x": x}), law.logpdf(x), atol=1e-9)
    np.testing.assert_allclose(prior.coordinates({"x": x}), coordinates, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "law", [stats.t(3), stats.f(5, 7), stats.beta(0.5, 3), stats.ncf(27, 27, 1)]
)
def test_values_stay_finite_and_ordered_where_scipy_breaks_down(law):
    x = Prior({"x": law}).parameters(np.linspace(-50, 50, 101)[None])["x"]
    assert np.isfinite(x).all() and (np.diff(x) >= 0).all()
    assert [law.cdf(x[44]), law.sf(x[56])] == pytest.approx([stats.norm.sf(6)] * 2, rel=1e-4)


def test_a_histogram_has_no_density_in_its_gaps_and_is_known_by_its_content():
    first, second = (
        Prior({"x": stats.rv_histogram((counts, [0, 1, 2, 4]), density=False)})
        for counts in ([1, 0, 3], [1, 0, 3.1])
    )
    density = np.exp(first.log_prob({"x": [-1, 0.5, 1.5, 3]}))
    assert density == pytest.approx([0, 0.25, 0, 0.375])
    assert repr(first) != repr(second)


def test_von_mises_is_periodic_and_about_as_fast_as_a_normal():
    prior, began = Prior({"x": stats.vonmises(2, loc=1)}), time.process_time()
    prior.sample(200_000, seed=0)
    assert time.process_time() - began < 2  # scipy's own quantiles would take minutes
    assert prior.periods == {"x": (1 - np.pi, 1 + np.pi)} and prior.periodic_rows == {0: (0, 1)}
    assert repr(prior) == "x ~ vonmises(2.0, loc=1.0)"


@pytest.mark.parametrize(
    ("law", "marginals"),
    [
        (stats.gamma([1, 5], scale=2), [stats.gamma(1, scale=2), stats.gamma(5, scale=2)]),
        (stats.exponnorm([1, 5]), [stats.exponnorm(1), stats.exponnorm(5)]),
        (stats.Normal(mu=[0, 3], sigma=2), [stats.norm(0, 2), stats.norm(3, 2)]),
        (
            stats.multivariate_normal([1, 2, 3], COVARIANCE),
            [stats.norm(i + 1, COVARIANCE[i, i] ** 0.5) for i in range(3)],
        ),
        (
            stats.multivariate_t([1, 2, 3], COVARIANCE, df=3),
            [stats.t(3, i + 1, COVARIANCE[i, i] ** 0.5) for i in range(3)],
        ),
        (stats.dirichlet([0.3, 2, 1]), [stats.beta(a, 3.3 - a) for a in (0.3, 2, 1)]),
    ],
)
def test_a_vector_of_scipy_keeps_its_draws_and_density(law, marginals):
    prior = Prior({"x": law})
    coordinates = prior.sample_coordinates(10_000, seed=0)
    x = prior.parameters(coordinates)["x"]
    assert all(same_law(column, one.cdf) for column, one in zip(x.T, marginals, strict=True))
    expected = law.logpdf(x.T if hasattr(law, "alpha") else x).reshape(len(x), -1).sum(axis=1)
    np.testing.assert_allclose(prior.log_prob({"x": x}), expected, atol=1e-8)
    np.testing.assert_allclose(prior.coordinates({"x": x}), coordinates, atol=1e-6)


def test_fractions_that_do_not_add_up_are_outside_a_dirichlet_prior():
    prior = Prior({"x": stats.dirichlet([1, 1, 1])})
    assert np.exp(prior.log_prob({"x": [[0.2, 0.3, 0.5], [0.2, 0.3, 0.6]]})) == pytest.approx(
        [2, 0]
    )


@pytest.mark.parametrize(
    ("parameters", "constraints", "share"),
    [
        ({"a": Uniform(0, 2), "b": Uniform("a", 1)}, [], 0.5),
        ({"a": Uniform(0, 5000), "b": Uniform("a", 1)}, [], 2e-4),
        ({"a": Uniform(-1, 3), "b": Normal(0, "a")}, [], 0.75),
        ({"x": Uniform(0, 1, shape=4)}, ["diff(x) > 0 and x < 0.5"], 1 / 24 / 16),
        ({"x": Uniform(0, 1, shape=2)}, ["x < 0.1 or x > 0.9"], 0.04),
        ({"a": Uniform(0, 1)}, ["a < 3e-5"], 3e-5),
    ],
)
def test_the_normaliser_is_right_within_its_error(parameters, constraints, share):
    prior = Prior(parameters, constraints=constraints)
    assert 0 < prior.log_acceptance_error <= 0.05
    assert abs(prior.log_acceptance - np.log(share)) < 3.5 * prior.log_acceptance_error
    assert np.isfinite(prior.log_prob(prior.sample(20, seed=0))).all()


def test_cuts_cost_one_batch_of_calls_and_extending_a_prior_costs_none():
    calls = []

    def forward(p):
        calls.append(len(p["a"]))
        return {"y": p["a"] ** 2}

    cuts = Cuts([Expression("y < 0.25", condition=True)], forward)
    prior = Prior({"a": Uniform(0, 1)}, cuts=cuts)
    assert prior.log_acceptance == pytest.approx(np.log(0.5), abs=0.015)
    larger = prior.extended({"s": Uniform(0, 1)}, {})
    assert larger.log_density(np.full((2, 1), 0.3)) == -prior.log_acceptance
    assert calls == [65_536] and prior.without_cuts().log_acceptance == 0


def test_models_without_a_solution_are_not_blamed_on_constraints():
    prior, rng = Prior({"a": Uniform(0, 1)}, constraints=["a < 0.9"]), np.random.default_rng(0)

    def solved_below(limit):
        return lambda n: (x := prior.propose(rng, n))[:, x[0] < limit]

    assert prior.gather(solved_below(5e-5), 200).shape == (1, 200)
    with pytest.raises(InputError, match="have a solution") as error:
        prior.gather(solved_below(0), 200)
    assert "constraints" not in str(error.value)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        (lambda: {"x": Uniform([0, 0], [1, 1, 1])}, "x: .*shapes"),
        (lambda: {"x": Uniform([0, 0], 1, shape=3)}, "x: .*shapes"),
        (lambda: {"x": Uniform([0, 2], [1, 1])}, "x: .*rising order"),
        (lambda: {"x": Uniform([0, np.nan], 1)}, "finite numbers"),
        (lambda: {"x": Uniform(0, 1, shape=10**9)}, "from 1 to 200"),
        (lambda: {"x": Uniform(0, 1, shape=150), "y": Normal("x", 1)}, "from 1 to 200"),
        (lambda: {"x": Uniform(0, "a", periodic=True)}, "x: .*constants"),
        (lambda: {"x": Uniform(0, 1, periodic=360)}, "True or False"),
        (lambda: {"x": "a[0]"}, "x: .*only a vector"),
        (lambda: {"x": "mean(a)"}, "x: .*needs a vector"),
        (lambda: {"x": Normal(0, 1, shape=2), "y": "x[2]"}, "y: .*outside"),
        (lambda: {"x": Normal(0, 1, shape=2), "y": "x[a]"}, "y: .*whole number"),
        (lambda: {"x": Normal(0, 1, shape=2), "y": "x + [1, 2, 3]"}, "y: .*different lengths"),
        (lambda: {"x": (0, 1)}, "x: .*Uniform"),
        (lambda: {"x": [0, 1]}, "x: .*Uniform"),
        (lambda: {"x": stats.wishart(3, np.eye(2))}, "x: .*prior_from"),
        (lambda: {"x": stats.multinomial(3, [0.5, 0.5])}, "x: .*joint"),
        (lambda: {"x": stats.gamma([1, -1])}, "x: .*valid arguments"),
        (lambda: {"x": stats.Normal(mu=0, sigma=-1)}, "x: .*valid arguments"),
        (lambda: {"x": Ramp(a=0, b=2)}, "x: .*integrate to 1"),
        (
            lambda: {"x": stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True)},
            "x: .*singular",
        ),
    ],
)
def test_what_cannot_be_a_prior_is_refused(parameters, words):
    with pytest.raises(InputError, match=words):
        Prior({"a": Uniform(0, 1)} | parameters())


def test_an_angle_near_its_wrap_has_a_circular_interval():
    rng = np.random.default_rng(0)

    def group(draws):
        return xr.Dataset({"angle": (("chain", "draw"), draws % 360, {"periodic": [0, 360]})})

    groups = {"posterior": rng.normal(2, 5, (4, 50_000)), "prior": rng.uniform(0, 360, (1, 4000))}
    result = xr.DataTree.from_dict({name: group(x) for name, x in groups.items()})
    assert parameter_table(result).rows[0][2:5] == ["2.0", "-3.0 to 7.0", "-7.8 to 11.8"]
    np.testing.assert_array_equal(unwrap(groups["prior"], (0, 360)), groups["prior"])
    few = rng.uniform(0, 360, (50, 100))
    assert all((unwrap(x, (0, 360)) == x).all() for x in few)
    opposite = unwrap((rng.normal(0, 1, 1000) + 180 * (np.arange(1000) % 2)) % 360, (0, 360))
    assert np.ptp(opposite) < 190  # neither mode is cut in two


def with_parameters(tmp_path, lines):
    path = edited(tmp_path, "ganymede-paper", ("[parameters]\n", f"[parameters]\n{lines}\n"))
    return bayesinv.load_problem(path).prior


def test_a_prior_file_states_every_kind(tmp_path):
    rng = np.random.default_rng(0)
    a = rng.normal(5000, 100, 3000)
    table = np.column_stack([a, a / 100 + rng.normal(0, 0.5, 3000)])
    np.savetxt(tmp_path / "draws.csv", table, delimiter=",", header="a [m],b", comments="")
    prior = with_parameters(
        tmp_path,
        """
        angle = { unit = "deg", uniform = [0, 360], periodic = true }
        x = { normal = [[1, 2, 3], "0.1 * core_radius / R"] }
        t = { truncated_normal = [0, 1, 0, inf], shape = 2 }
        g = { distribution = "gamma", arguments = { a = 2, scale = 3 }, shape = 2 }
        c = { distribution = "cauchy", arguments = { loc = 1 }, truncate = [0, 5] }
        m = { distribution = "multivariate_normal", arguments = { mean = [0, 1], cov = [[1, 0.5], [0.5, 1]] } }
        w = { distribution = "dirichlet", arguments = { alpha = [1, 2, 3] } }
        h = { histogram = { edges = [0, 1, 3], weights = [1, 1] } }
        two = { mixture = [{ weight = 1, distribution = "norm" }, { weight = 3, distribution = "uniform", arguments = { loc = 10 } }] }
        k = { equals = [1, 2] }
        size = { unit = "km", prior_from = "draws.csv", column = "a" }
        b = { prior_from = "draws.csv" }
        """,
    )
    p, cauchy = prior.sample(8000, seed=0), stats.cauchy(1).cdf
    assert prior.periods == {"angle": (0, 360)} and (p["k"] == [1, 2]).all()
    assert p["x"].mean(axis=0) == pytest.approx([1, 2, 3], abs=0.01)
    assert same_law(p["t"][:, 1], stats.halfnorm.cdf)
    assert same_law(p["g"][:, 1], stats.gamma(2, scale=3).cdf)
    assert same_law(p["c"], lambda x: (cauchy(x) - cauchy(0)) / (cauchy(5) - cauchy(0)))
    assert same_law(p["w"][:, 2], stats.beta(3, 3).cdf)
    assert same_law(p["h"], lambda x: np.interp(x, [0, 1, 3], [0, 0.5, 1]))
    assert same_law(p["two"], lambda x: (stats.norm.cdf(x) + 3 * stats.uniform(10).cdf(x)) / 4)
    assert np.corrcoef(p["m"].T)[0, 1] == pytest.approx(0.5, abs=0.03)
    assert prior.units["size"] == "km" and p["size"].mean() == pytest.approx(5, abs=0.01)
    assert np.corrcoef(p["size"], p["b"])[0, 1] == pytest.approx(1.25**-0.5, abs=0.02)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("normal = [0, 1], periodic = true", "periodic does not go with normal"),
        ("uniform = [0, 1], periodic = [0, 1]", "True or False"),
        ("uniform = [0, 1], normal = [0, 1]", "exactly one"),
        ("uniform = [0, 1], shape = 0", "whole number"),
        ('uniform = [[0, "a"], 1]', "finite numbers"),
        ('distribution = "gama"', "Did you mean 'gamma'"),
        ('distribution = "poisson"', "unknown continuous"),
        ('distribution = "gamma"', "do not suit"),
        ('distribution = "norm", arguments = { mean = 1 }', "do not suit.*mean"),
        ('distribution = "norm", arguments = { scale = -1 }, truncate = [0, 1]', "do not suit"),
        ('distribution = "expon", truncate = [-2, -1]', "leaves nothing"),
        ('distribution = "dirichlet", arguments = { alpha = [1, -1] }', "do not suit"),
        ('distribution = "multivariate_normal", arguments = { cov = [[1, 2], [2, 1]] }', "suit"),
        ("mixture = []", "1 to 100"),
        ("histogram = { edges = [0, 1], weights = [1, 1] }", "one more"),
        ('prior_from = "absent.nc"', "absent.nc: there is no such file"),
    ],
)
def test_a_bad_parameter_in_a_file_is_refused(tmp_path, table, words):
    with pytest.raises(InputError, match=f"edited.toml: parameter x: .*{words}"):
        with_parameters(tmp_path, f"x = {{ {table} }}")
