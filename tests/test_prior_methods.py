"""The newer kinds of prior under each method, against closed forms and quadratures."""

import numpy as np
import pytest
from scipy import stats
from support import train_all

from bayesinv import (
    Normal,
    Prior,
    Problem,
    Uniform,
    invert,
    likelihood_problem,
    prior_from,
    save_result,
)
from bayesinv.core.prior import scalars, select
from bayesinv.report.summary import parameter_table


def test_the_symbolic_graph_matches_numpy_in_values_and_gradients():
    import pytensor
    import pytensor.tensor as pt

    from bayesinv.methods.mcmc import graph

    rng = np.random.default_rng(0)
    first = np.abs(rng.normal(size=1500)) + 4 * (rng.random(1500) < 0.3)
    draws = {"f": first, "v": first[:, None] + rng.normal(size=(1500, 2))}
    prior = Prior(
        {
            "a": Uniform(1, 2),
            "x": Normal([0, 1, 2], "a"),
            "u": Uniform("x[0]", "x[0] + a", shape=(2, 2)),
            "angle": stats.vonmises([1, 2], loc=[0, 3]),
            "g": stats.gamma([2, 3]),
            "t": stats.multivariate_t([0, 1], [[1, 0.5], [0.5, 1]], df=4),
            "w": stats.dirichlet([1, 2, 3]),
            "d": "sum(diff(sort(x)) * g) + arctan2(t[0], a) + max(cumsum(w)[:2]) + mean(u) % 1",
            **prior_from(draws, ["f", "v"]),
        }
    )
    unbounded = pt.vector(shape=(prior.dimension,))
    values = graph.parameters(prior, unbounded)
    outputs = [values[name] for name in prior.names]
    slope = pt.grad(sum(x.sum() for x in outputs), unbounded)
    compiled = pytensor.function([unbounded], [*outputs, slope], mode="FAST_COMPILE")

    def total(z):
        found = prior.parameters(prior.from_unbounded(z))
        return sum(x.reshape(len(x), -1).sum(axis=1) for x in found.values())

    for z in rng.normal(size=(5, prior.dimension, 1)):
        *found, gradient = compiled(z[:, 0])
        expected = prior.parameters(prior.from_unbounded(z))
        for name, x in zip(prior.names, found, strict=True):
            np.testing.assert_allclose(x, expected[name][0], atol=1e-4, strict=True)
        step = 1e-4 * np.eye(prior.dimension)
        numerical = (total(z + step) - total(z - step)) / 2e-4
        assert gradient == pytest.approx(numerical, rel=0.01, abs=0.01)


def draws_of(result, name):
    assert result.attrs["verdict"] == "trusted", result.attrs["verdict_reasons"]
    x = result["posterior"][name].values
    return x.reshape(-1, *x.shape[2:])


def matches(draws, grid, density):
    """Whether draws follow a density on a grid, but not once shifted by a third of a sigma."""
    cdf = np.cumsum(density) / density.sum()
    right, wrong = (
        stats.kstest(x, lambda x: np.interp(x, grid, cdf)).statistic
        for x in (draws, draws + draws.std() / 3)
    )
    return right < 0.045 < wrong


def test_a_correlated_vector_has_the_conjugate_posterior_and_evidence():
    i = np.arange(6)
    covariance, y = 0.8 ** np.abs(i - i[:, None]), np.sin(i)
    problem = Problem({"m": stats.multivariate_normal(0 * i, covariance)}, lambda p: {"y": p["m"]})
    result = invert(problem, {"y": (y, 0.5)}, seed=0)
    total = covariance + 0.25 * np.eye(6)
    gain, m = covariance @ np.linalg.inv(total), draws_of(result, "m")
    assert m.mean(axis=0) == pytest.approx(gain @ y, abs=0.04)
    assert np.cov(m.T) == pytest.approx(0.25 * gain, abs=0.02)
    evidence = stats.multivariate_normal(cov=total).logpdf(y)
    assert result.attrs["log_evidence"] == pytest.approx(evidence, abs=0.1)


def test_a_hierarchical_vector_matches_a_quadrature():
    y = np.array([2.8, 0.8, -0.3, 0.7, -1.9])
    prior = {"tau": Uniform(0, 5), "theta": Normal(0, "tau", shape=5)}
    result = invert(Problem(prior, lambda p: {"y": p["theta"]}), {"y": (y, 1.0)}, seed=0)
    tau = np.linspace(0, 5, 2001)
    density = stats.norm(0, np.hypot(1, tau)).pdf(y[:, None]).prod(axis=0)
    assert matches(draws_of(result, "tau"), tau, density)
    assert result.attrs["log_evidence"] == pytest.approx(np.log(density.mean()), abs=0.1)


def test_a_dirichlet_prior_with_counts_stays_dirichlet():
    alpha, counts = np.array([0.5, 2, 1]), np.array([0, 7, 12])
    problem = likelihood_problem({"w": stats.dirichlet(alpha)}, lambda p: np.log(p["w"]) @ counts)
    w = draws_of(invert(problem, {}, seed=0), "w")
    for x, a in zip(w.T, alpha + counts, strict=True):
        assert stats.kstest(x, stats.beta(a, 22.5 - a).cdf).statistic < 0.045


@pytest.mark.parametrize(
    "law",
    [
        stats.rv_histogram(([1, 0, 3], [0, 1, 2, 4]), density=False),
        stats.Mixture([stats.Normal(), 0.1 * stats.Normal() + 3], weights=[0.7, 0.3]),
    ],
)
def test_a_prior_with_a_gap_matches_a_quadrature(law):
    result = invert(Problem({"x": law}, lambda p: {"y": p["x"]}), {"y": (1.4, 0.8)}, seed=0)
    x = np.linspace(-4, 6, 10_001)
    density = law.pdf(x) * stats.norm(x, 0.8).pdf(1.4)
    assert matches(draws_of(result, "x"), x, density)
    assert result.attrs["log_evidence"] == pytest.approx(np.log(density.sum() * 1e-3), abs=0.1)


def direction(p):
    return {"c": np.cos(p["angle"]), "s": np.sin(p["angle"])}


@pytest.mark.parametrize("kappa", [0, 1.5])
def test_an_angle_at_its_wrap_has_a_von_mises_posterior(kappa):
    law = stats.vonmises(kappa) if kappa else Uniform(-np.pi, np.pi, periodic=True)
    result = invert(Problem({"angle": law}, direction), {"c": (-1, 0.2), "s": (0, 0.2)}, seed=0)
    angle = np.linspace(0, 2 * np.pi, 4001)
    density = np.exp((kappa - 25) * np.cos(angle))
    assert matches(draws_of(result, "angle") % (2 * np.pi), angle, density)
    low, high = map(float, parameter_table(result).rows[0][3].split(" to "))
    assert high - low == pytest.approx(2 / np.sqrt(25 - kappa), abs=0.04)


def test_inverting_one_data_set_and_then_another_is_inverting_both(tmp_path):
    def forward(p):
        return {"sum": p["mass"] + p["radius"] ** 2, "mass_seen": p["mass"], "r": p["radius"]}

    prior = {"mass": Uniform(0, 3), "radius": Uniform(-2, 2)}
    first, second = {"sum": (1.5, 0.2), "mass_seen": (0.1, 0.4)}, {"r": (0.4, 1.0)}
    earlier = invert(Problem(prior, forward, units={"mass": "kg"}), first, seed=0)
    save_result(earlier, tmp_path / "earlier.nc")
    known = prior_from(tmp_path / "earlier.nc", ["mass", "radius"])
    later = invert(Problem(known, forward), second, seed=0)

    mass, radius = np.linspace(0.0015, 2.9985, 1000), np.linspace(-2, 2, 1001)
    outputs = forward({"mass": mass[:, None], "radius": radius})
    density = 1.0
    for name, (value, sigma) in (first | second).items():
        density = density * stats.norm(value, sigma).pdf(outputs[name])
    assert matches(draws_of(later, "mass"), mass, density.sum(axis=1))
    assert matches(draws_of(later, "radius"), radius, density.sum(axis=0))
    assert draws_of(later, "mass").min() >= 0 and later["posterior"]["mass"].units == "kg"
    evidence = earlier.attrs["log_evidence"] + later.attrs["log_evidence"]
    assert evidence == pytest.approx(np.log(density.mean()), abs=0.1)


def test_the_evidence_of_no_data_is_zero_whatever_the_bounds_and_constraints_refuse():
    prior = Prior({"a": Uniform(0, 2), "b": Uniform("a", 1)}, constraints=["b < 0.2"])
    result = invert(likelihood_problem(prior, lambda p: 0 * p["a"]), {}, seed=0)
    assert result.attrs["log_evidence"] == pytest.approx(0, abs=0.1)
    assert result.attrs["log_evidence_error"] >= prior.log_acceptance_error > 0


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A problem with every newer kind of parameter, its networks, and weighted prior draws."""
    rng = np.random.default_rng(0)
    first = np.abs(rng.normal(size=2000)) + 3 * (rng.random(2000) < 0.4)
    prior = {
        "angle": Uniform(0, 2 * np.pi, periodic=True),
        "x": Normal([0, 1], 1),
        "w": stats.dirichlet([2, 2, 2]),
        "total": "sum(x)",
        **prior_from({"f": first, "g": first + rng.normal(size=2000)}, ["f", "g"]),
    }

    def forward(p):
        return direction(p) | {"y": p["x"], "share": p["w"][:, 0], "h": p["g"]}

    problem = Problem(prior, forward, batched=True)
    observed = {"c": (1, 0.3), "s": (0, 0.3), "y": ([1, 0], 1), "share": (0.5, 0.2), "h": (3, 1.5)}
    before = problem.prior.sample(200_000, seed=0)
    outputs = forward(before)
    terms = [stats.norm(*observed[n]).logpdf(x).reshape(len(x), -1) for n, x in outputs.items()]
    weights = np.exp(np.hstack(terms).sum(axis=1))
    chosen = rng.choice(len(weights), 8000, p=weights / weights.sum())
    folder = train_all(problem, tmp_path_factory.mktemp("mixed"))
    return problem, observed, folder, scalars(select(before, chosen))


@pytest.mark.parametrize("method", ["smc", "npe", "mdn", "nuts", "mc-dropout"])
def test_every_method_takes_every_kind_of_parameter(mixed, method):
    problem, observed, folder, expected = mixed
    result = invert(problem, observed, method, seed=0, networks=folder)
    found = scalars({name: x.values for name, x in result["posterior"].items()}, axes=2)
    assert found.keys() == expected.keys()
    assert np.mean(np.cos(found["angle"]) > 0.5) > 0.9  # near the wrap, and not opposite it
    if method != "mc-dropout":  # which gives no posterior
        assert result.attrs["verdict"] == "trusted", result.attrs["verdict_reasons"]
        for name, x in expected.items():
            assert stats.ks_2samp(found[name].ravel(), x).statistic < 0.06, name
