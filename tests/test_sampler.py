"""The default sampler, on posteriors that are known and hard, and its parts."""

import math

import numpy as np
import pytest
import scipy.stats
from densities import Box, trusted
from families import FAMILIES, as_problem, score
from support import draws

import bayesinv
from bayesinv import InputError, Prior, Problem, Uniform
from bayesinv.core.target import Target
from bayesinv.methods.smc import sampler
from bayesinv.methods.smc.evidence import bridge
from bayesinv.methods.smc.fitting import Cloud
from bayesinv.methods.smc.sampler import solve


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_is_right_and_trusted(name):
    case = FAMILIES[name](0)
    found = score(case, bayesinv.invert(as_problem(case), {}, seed=0))
    assert found.trusted
    assert found.right
    assert abs(found.log_evidence_error) < 4 * found.stated_error + 0.01


@pytest.mark.parametrize(
    ("name", "budget"), [("gaussian-6", 27_000), ("funnel-2", 14_000), ("modes-4", 48_000)]
)
def test_a_tight_budget_is_enough(name, budget):
    case = FAMILIES[name](1)
    answer = solve(density := Box.of(case), rng(), budget=budget)
    distance, error = case.errors(answer.flat.T, answer.log_evidence)
    assert density.calls <= budget
    assert trusted(answer)
    assert distance < 0.05
    assert abs(error) < 0.1


@pytest.mark.parametrize("budget", [1000, 3000, 12_000])
@pytest.mark.parametrize("name", ["banana-9", "funnel-6", "gaussian-30"])
def test_a_budget_that_is_too_small_is_spent_and_the_draws_are_untrusted(name, budget):
    answer = solve(density := Box.of(FAMILIES[name](0)), rng(), budget=budget)
    assert 0.8 * budget < density.calls <= budget
    assert not trusted(answer)
    assert answer.coordinates.shape[1:] == (4, 1000)
    assert np.isfinite(np.add(*density(answer.flat))).all()


def test_a_seed_repeats_every_call():
    def calls(seed):
        case, batches = FAMILIES["modes-4"](0), []
        box = Box(case.low, case.high, lambda x: batches.append(x) or case.log_likelihood(x))
        solve(box, rng(seed))
        return np.vstack(batches)

    np.testing.assert_array_equal(calls(3), calls(3))
    assert not np.array_equal(calls(3)[:100], calls(4)[:100])


@pytest.mark.parametrize("hinted", ["one mode", "nowhere near", "one point"])
def test_hints_may_be_incomplete_or_wrong(hinted):
    case = FAMILIES["modes-4"](2)
    exact = case.draw(rng(), 4000)
    hints = {
        "one mode": exact[exact[:, 0] < 0],
        "nowhere near": 4.5 + 0.01 * exact,
        "one point": exact[:1],
    }[hinted]
    answer = solve(Box.of(case), rng(), hints=hints.T)
    distance, error = case.errors(answer.flat.T, answer.log_evidence)
    assert trusted(answer)
    assert distance < 0.05
    assert abs(error) < 0.1


def test_good_hints_save_calls():
    case = FAMILIES["banana-9"](0)
    plain, hinted = Box.of(case), Box.of(case)
    solve(plain, rng())
    assert trusted(solve(hinted, rng(), hints=case.truth()[0][:4000].T))
    assert hinted.calls < 0.7 * plain.calls


def test_one_model_in_ten_thousand_has_a_solution():
    def log_likelihood(x):
        inside = (np.abs(x - 0.3) < 0.005).all(axis=1)
        return np.where(inside, scipy.stats.norm.logpdf(x, 0.3, 0.001).sum(axis=1), -np.inf)

    answer = solve(Box([0, 0], [1, 1], log_likelihood), rng())
    assert trusted(answer)
    assert scipy.stats.kstest(answer.flat[0], "norm", (0.3, 0.001)).statistic < 0.04
    assert answer.log_evidence == pytest.approx(0, abs=0.05)


def test_no_solution_at_all_is_said_plainly():
    with pytest.raises(InputError, match="models drawn from the prior has a solution"):
        solve(Box([0], [1], lambda x: np.full(len(x), -np.inf)), rng())


def test_data_that_nothing_explains_end_quickly():
    problem = Problem({name: Uniform(0, 1) for name in "abc"}, lambda p: {"y": p["a"] * p["b"]})
    result = bayesinv.invert(problem, {"y": (5.0, 0.01)}, seed=0)
    assert result.attrs["verdict"] == "untrusted"
    assert result.attrs["forward_calls"] < 100_000


def test_every_sign_of_eight_parameters_is_found():
    box = Box(-np.ones(8), np.ones(8), lambda x: (-0.5 * ((abs(x) - 0.5) / 0.02) ** 2).sum(axis=1))
    answer = solve(box, rng())
    assert trusted(answer)
    assert np.unique(answer.flat > 0, axis=1).shape[1] == 256
    assert answer.log_evidence == pytest.approx(8 * math.log(0.02 * math.tau**0.5), abs=0.1)


def test_angles_that_peak_at_their_wrap():
    box = Box([0] * 4, [1] * 4, lambda x: 200 * (np.cos(x) - 1).sum(axis=1))
    box.prior = Prior({"angle": Uniform(0, math.tau, periodic=True, shape=4)})
    answer, exact = solve(box, rng()), scipy.stats.vonmises(200)
    assert trusted(answer)
    for angle in answer.flat:
        assert scipy.stats.kstest((angle + np.pi) % math.tau - np.pi, exact.cdf).statistic < 0.045
    assert answer.log_evidence == pytest.approx(-4 * math.log(math.tau * exact.pdf(0)), abs=0.05)


def test_two_hundred_parameters():
    means = rng().uniform(0.3, 0.7, 200)
    box = Box(np.zeros(200), np.ones(200), lambda x: -0.5 * (((x - means) / 0.05) ** 2).sum(axis=1))
    answer = solve(box, rng())
    assert trusted(answer)
    scores = (answer.flat - means[:, None]) / 0.05
    assert scipy.stats.kstest((scores**2).sum(axis=0), "chi2", (200,)).statistic < 0.04
    assert answer.log_evidence == pytest.approx(200 * math.log(0.05 * math.tau**0.5), abs=0.1)


def test_a_ridge_too_thin_for_a_polynomial_is_followed(monkeypatch):
    """The posterior of a is its prior, and given a and b, c is normal about a wavy surface."""

    def surface(p):
        return np.sin(5 * p["a"]) * np.exp(p["b"])

    def invert():
        return bayesinv.invert(problem, {"y": (0, 1e-4)}, seed=0)

    problem = Problem(
        {"a": Uniform(0, 1), "b": Uniform(0, 1), "c": Uniform(-4, 4)},
        lambda p: {"y": np.sinh(p["c"] - surface(p))},
    )
    result = invert()
    found = {name: draws(result, name) for name in "abc"}
    assert result.attrs["verdict"] == "trusted"
    assert scipy.stats.kstest(found["a"], "uniform").statistic < 0.04
    assert scipy.stats.kstest((found["c"] - surface(found)) / 1e-4, "norm").statistic < 0.04
    assert result.attrs["log_evidence"] == pytest.approx(math.log(1 / 8), abs=0.06)
    monkeypatch.setattr(Target, "misfit", None)
    monkeypatch.setattr(sampler, "default_budget", lambda *_: result.attrs["forward_calls"])
    assert invert().attrs["verdict"] == "untrusted"


def ridge(n):
    a, b = rng(1).random(n), rng(2).normal(size=n)
    return np.array([a, b, np.sin(3 * a) + 0.3 * b**2 + 0.02 * rng(3).normal(size=n)])


def log_ridge(x):
    across = scipy.stats.norm.logpdf(x[2], np.sin(3 * x[0]) + 0.3 * x[1] ** 2, 0.02)
    return scipy.stats.uniform.logpdf(x[0]) + scipy.stats.norm.logpdf(x[1]) + across


def shape(name):
    """Draws ``(d, n)``, and their normalised log density."""
    if name == "ridge":
        return ridge(3000), log_ridge
    case = FAMILIES[name](0)
    return case.draw(rng(), 3000).T, lambda x: case.log_likelihood(x.T)


@pytest.mark.parametrize("name", ["ridge", "funnel-6", "modes-8", "skewed-10"])
def test_a_proposal_fits_and_draws_what_its_density_says(name):
    x, log_density = shape(name)
    proposal = Cloud(x).proposal(rng())
    y, _, log_q = proposal.sample(rng(4), 40_000)
    assert np.isclose(proposal.locate(y).log_density, log_q, atol=1e-4).mean() > 0.999
    weights = np.exp(log_density(y) - log_q)
    assert weights.mean() == pytest.approx(1, abs=0.02)
    assert weights.mean() ** 2 / np.mean(weights**2) > 0.4


def test_nudges_leave_a_proposal_unchanged():
    x = ridge(3000)
    proposal, generator = Cloud(np.hstack([x, 0.2 * x[:, :900] + 9])).proposal(rng()), rng(5)
    start, fresh = (proposal.sample(generator, 20_000) for _ in range(2))
    points = start
    for _ in range(10):
        straight = proposal.locate(points.x, generator).straight
        points = proposal.nudge(generator, straight, np.full(20_000, 0.5))
    assert abs(np.corrcoef(points.log_density, start.log_density)[0, 1]) < 0.9
    for ours, theirs in zip(
        [*points.x, points.log_density], [*fresh.x, fresh.log_density], strict=True
    ):
        assert scipy.stats.ks_2samp(ours, theirs, method="asymp").statistic < 0.02


def test_the_bridge_knows_its_own_error():
    def ratio(x):
        return 3 + scipy.stats.norm.logpdf(x) - scipy.stats.norm.logpdf(x, 1, 2)

    noise = rng().standard_normal((300, 2, 400))
    values, errors = np.array([bridge(ratio(a), ratio(1 + 2 * b)) for a, b in noise]).T
    assert values.mean() == pytest.approx(3, abs=0.01)
    assert values.std() == pytest.approx(errors.mean(), rel=0.15)
