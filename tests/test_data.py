"""Every way to state data, against a closed form or a quadrature."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import SMALL, assert_right, quadrature

import bayesinv
from bayesinv import (
    CorrelatedGaussian,
    CorrelatedInTime,
    Gaussian,
    InputError,
    LowerLimit,
    Problem,
    StudentT,
    Uniform,
    UpperLimit,
    invert,
    observe,
)
from bayesinv.core import draws as pointwise
from bayesinv.core.noise import ErrorBars
from bayesinv.core.target import Target
from bayesinv.core.user_model import UserModel
from bayesinv.io import arviz

LEVEL = Problem({"mu": Uniform(-5, 5)}, lambda p: {"y": p["mu"]}, units={"y": "m", "mu": "m"})
Y = np.array([0.9, 1.4, 0.2, 1.9, 0.8, 1.0, -0.3, 1.6])
TIME = np.array([0.0, 0.5, 2.0, 2.5, 4.0, 7.0, 7.5, 9.0])


def line(p, t):
    return {"y": np.multiply.outer(p["slope"], t) + np.asarray(p["level"])[..., None]}


LINE = {"level": Uniform(-5, 5), "slope": Uniform(-1, 1)}
UNITS = {"y": "m", "t": "d", "level": "m"}


def summed(log_pdf):
    return log_pdf.sum(axis=-1)


def test_repeats_a_measured_parameter_and_limits_together():
    observed = [
        {"y": [(0.9, 0.5), (1.4, 0.7)]},
        {"mu": (80, 60, "cm"), "y": UpperLimit(1.1, 0.2)},
        {"y": LowerLimit(500, 100, "mm")},
    ]
    result = invert(LEVEL, observed, seed=0)
    cdf, log_evidence = quadrature(
        lambda mu: (
            summed(stats.norm.logpdf([0.9, 1.4, 0.8], mu[:, None], [0.5, 0.7, 0.6]))
            + stats.norm.logcdf((1.1 - mu) / 0.2)
            + stats.norm.logcdf((mu - 0.5) / 0.1)
        ),
        (-5, 5),
        points=4000,
    )
    assert_right(result, "mu", cdf)
    error = result.attrs["log_evidence_error"]
    assert 0 < error < 0.1 and result.attrs["log_evidence"] == pytest.approx(log_evidence, abs=0.1)
    terms = result["log_likelihood"]["data"]
    assert list(terms["observable"].values) == ["y", "y", "mu", "y", "y"]
    np.testing.assert_allclose(terms.sum("point"), result["sample_stats"]["data_log_likelihood"])
    np.testing.assert_allclose(result["log_prior"]["joint"], np.log(0.1))
    assert list(result["constant_data"]["y_limit"].values) == [0, 0, 1, -1]
    assert result["posterior_predictive"]["y"].shape[2:] == result["observed_data"]["y"].shape


def test_a_limit_that_no_model_meets_is_untrusted():
    result = invert(LEVEL, {"y": UpperLimit(-9, 0.1)}, seed=0)
    assert "explains the data: y < -9" in result.attrs["verdict_reasons"]
    assert invert(LEVEL, {"y": UpperLimit(9, 0.1)}, seed=0).attrs["verdict"] == "trusted"


@pytest.mark.parametrize(
    ("noise", "width", "sigma"),
    [
        (Gaussian(jitter="s"), lambda s: np.hypot(0.3, s), 0.3),
        (Gaussian(scale="s"), lambda s: 0.3 * s, 0.3),
        (Gaussian(jitter="s"), lambda s: s, None),
        (StudentT(4, jitter="s"), lambda s: np.hypot(0.3, s), 0.3),
    ],
    ids=["jitter", "scale", "no error bars", "heavy tails"],
)
def test_a_jitter_or_a_scale_is_inferred(noise, width, sigma):
    problem = Problem({"mu": Uniform(-5, 5), "s": Uniform(0, 6)}, lambda p: {"y": p["mu"]})
    observed = {"y": (Y, sigma)} if sigma else pd.DataFrame({"y": Y})
    result = invert(problem, observed, noise=noise, seed=0)
    shape = stats.t(4) if isinstance(noise, StudentT) else stats.norm()
    mu, s, log_evidence = quadrature(
        lambda mu, s: (
            summed(shape.logpdf((Y - mu[..., None]) / width(s)[..., None])) - 8 * np.log(width(s))
        ),
        (-5, 5),
        (0, 6),
    )
    assert_right(result, "mu", mu)
    assert_right(result, "s", s)
    assert result.attrs["log_evidence"] == pytest.approx(log_evidence, abs=0.15)


def test_two_instruments_each_have_their_own_noise():
    first = observe(LEVEL, {"y": (Y, 0.1)}, Gaussian(jitter=Uniform(0, 3)))
    result = invert(LEVEL, [first, {"y": ([0.5, 0.7, 4.0], 0.2)}], noise=StudentT(3), seed=0)
    mu, jitter, log_evidence = quadrature(
        lambda mu, s: (
            summed(stats.norm.logpdf(Y, mu[..., None], np.hypot(0.1, s)[..., None]))
            + summed(stats.t.logpdf([0.5, 0.7, 4.0], 3, mu[..., None], 0.2))
        ),
        (-5, 5),
        (0, 3),
        points=600,
    )
    assert_right(result, "mu", mu)
    assert_right(result, "jitter_1", jitter)
    assert result["posterior"]["jitter_1"].attrs["units"] == "m"
    assert result.attrs["log_evidence"] == pytest.approx(log_evidence, abs=0.15)


def log_likelihood(problem, observed, noise=None, **values):
    target = Target(problem, observe(problem, observed, noise))
    return target(target.prior.coordinates(values))[1]


def test_a_jitter_in_another_unit_is_converted():
    prior, units = {"mu": Uniform(-5, 5), "s": Uniform(0, 99)}, {"y": "m", "z": "kg", "s": "cm"}
    problem = Problem(prior, lambda p: {"y": p["mu"], "z": p["mu"]}, units=units)
    found = log_likelihood(problem, {"y": (1, 0.3)}, Gaussian(jitter="s"), mu=0.0, s=40.0)
    assert found == pytest.approx(stats.norm.logpdf(1, 0, 0.5))
    with pytest.raises(InputError, match="one jitter cannot serve"):
        observe(problem, {"y": (1, 0.3), "z": (1, 0.3)}, Gaussian(jitter="s"))
    with pytest.raises(InputError, match="jitter: unknown parameter 'ss'"):
        invert(problem, {"y": (1, 0.3)}, noise=Gaussian(jitter="ss"))


@pytest.mark.parametrize("noise", [None, Gaussian(), StudentT(3)], ids=repr)
def test_unequal_error_bars_are_kept_under_any_independent_noise(noise):
    shape, mu = stats.t(3) if isinstance(noise, StudentT) else stats.norm(), np.array([-0.3, 2.0])
    found = log_likelihood(LEVEL, {"y": (0, (0.2, 1.8))}, noise, mu=mu)
    assert found == pytest.approx(shape.logpdf(mu / [0.2, 1.8]))
    with pytest.raises(InputError, match="need independent noise"):
        observe(LEVEL, {"y": (0, (0.2, 1.8))}, CorrelatedGaussian([[1]]))


@pytest.mark.parametrize("sigmas", [[0.2, 0.5, 0.3], 1.0, None], ids=["its own", "ones", "none"])
@pytest.mark.parametrize(("unit", "size"), [("m", 1), ("km", 1000)])
def test_a_covariance_is_used_once_and_follows_gaps(sigmas, unit, size):
    covariance = np.array([[0.04, 0.05, 0.03], [0.05, 0.25, 0.0], [0.03, 0.0, 0.09]])
    table = pd.DataFrame({"observable": "y", "value": [1.0, np.nan, 0.5], "unit": unit})
    observed = table.assign(sigma=sigmas) if sigmas else table
    expected = stats.multivariate_normal([0.7, 0.7], size**2 * covariance[::2, ::2])
    found = log_likelihood(LEVEL, observed, CorrelatedGaussian(covariance), mu=0.7)
    assert found == pytest.approx(expected.logpdf([size, size / 2]))


def test_a_noise_matrix_must_fit():
    with pytest.raises(InputError, match="positive definite"):
        CorrelatedGaussian([[1, 2], [2, 1]])
    with pytest.raises(InputError, match="for 2 observations, but 1"):
        observe(LEVEL, {"y": (0.3, 1)}, CorrelatedGaussian(np.eye(2)))
    with pytest.raises(InputError, match=r"point 2 a sigma of 0.3, but the data give it 0.5"):
        observe(LEVEL, {"y": ([0, 1], [0.3, 0.5])}, CorrelatedGaussian(0.09 * np.eye(2)))


@pytest.mark.parametrize("trend", [None, 0, 2])
def test_noise_correlated_in_time_matches_the_dense_density(trend):
    rng = np.random.default_rng(0)
    times, sigmas = rng.permutation([*TIME, 2.0]), rng.uniform(0.1, 0.9, 18)
    values = np.ma.masked_array(rng.normal(size=18), np.arange(18) == 11)
    noise = CorrelatedInTime(times, (1, 9), (0.5, 4), series=2, trend=trend)
    found = log_likelihood(
        LEVEL, {"y": (values, sigmas)}, noise, mu=0.3, drift_amplitude=2.0, drift_timescale=3.0
    )
    one = np.eye(9) + 4 * np.exp(-abs(times - times[:, None]) / 3)
    covariance, kept = np.kron(np.eye(2), one) * np.outer(sigmas, sigmas), ~values.mask
    rest = np.eye(17)
    if trend is not None:
        rest = scipy.linalg.null_space(np.kron(np.eye(2), np.vander(times, trend + 1))[kept].T)
    expected = stats.multivariate_normal(cov=rest.T @ covariance[np.ix_(kept, kept)] @ rest)
    assert found == pytest.approx(expected.logpdf((values.compressed() - 0.3) @ rest))


def test_a_drift_of_unknown_size_is_integrated_over():
    result = invert(LEVEL, {"y": (Y, 0.3)}, noise=CorrelatedInTime(TIME, (2, 2), (0.3, 10)), seed=0)

    def dense(mu, log_size):
        drift = np.exp(2 * log_size)[..., None, None] * np.exp(-abs(TIME - TIME[:, None]) / 2)
        covariance, residuals = 0.09 * (np.eye(8) + drift), (Y - mu[..., None])[..., None]
        squares = (residuals.mT @ np.linalg.solve(covariance, residuals))[..., 0, 0]
        return -0.5 * (squares + np.linalg.slogdet(2 * np.pi * covariance)[1])

    mu, size, log_evidence = quadrature(dense, (-5, 5), np.log([0.3, 10]), points=150)
    assert_right(result, "mu", mu)
    assert_right(result, "drift_amplitude", lambda x: size(np.log(x)))
    assert result.attrs["log_evidence"] == pytest.approx(log_evidence, abs=0.15)


@pytest.mark.parametrize(
    ("noise", "skew"),
    [
        (Gaussian(jitter=0.4, scale=2), 0.6),
        (StudentT(3), 0.0),
        (CorrelatedGaussian([[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]]), 0.0),
        (CorrelatedInTime([3, 0, 1], (2, 2), (3, 3)), 0.0),
    ],
    ids=repr,
)
def test_each_noise_draws_what_its_density_says(noise, skew):
    noise, bars = noise.matched(ErrorBars.plain([0.2, 1, 3])._replace(skews=np.full(3, skew)), {})
    found = noise.sample(bars, noise.unknowns, 100_000, np.random.default_rng(0))
    narrow = stats.norm(0, 0.7 * bars.sigmas[:, None] * 0.5).logpdf(found).sum(axis=0)
    ratio = np.exp(narrow - noise.log_density(bars, found, noise.unknowns))
    assert ratio.mean() == pytest.approx(1, abs=5 * ratio.std() / 316) and ratio.std() < 30
    if not skew:
        scores = noise.scores(bars, found, noise.unknowns)
        assert stats.kstest(scores.ravel(), "norm").statistic < 0.005
        np.testing.assert_allclose(np.cov(scores), np.eye(3), atol=0.02)


@pytest.mark.parametrize("far", [40.0, 1e6])
def test_an_outlier_under_heavy_tails_is_only_remarked_on(far):
    result = invert(LEVEL, {"y": ([*Y, far], 0.6)}, noise=StudentT(4), seed=0)
    cdf, _ = quadrature(lambda mu: summed(stats.t.logpdf([*Y, far], 4, mu[:, None], 0.6)), (-5, 5))
    assert_right(result, "mu", cdf)
    assert f"1 outlier by more than the noise explains: y = {far:g}" in result.attrs["remarks"]
    everything = invert(LEVEL, {"y": (Y + far, 0.6)}, noise=StudentT(4), seed=0)
    assert "no model in the prior explains" in everything.attrs["verdict_reasons"]


def test_a_small_set_that_nothing_explains_is_not_hidden_by_a_large_one():
    many = {"y": (np.random.default_rng(0).normal(size=2000), 1.0)}
    result = invert(LEVEL, [many, {"mu": (7, 1.0)}], seed=0, draws=1000)
    assert "explains the data: mu = 7" in result.attrs["verdict_reasons"]


@pytest.mark.parametrize("sigma", ["0", ""])
def test_a_missing_sigma_is_named(tmp_path, sigma):
    (tmp_path / "in.csv").write_text(f"observable,value,sigma\ny,1,1\ny,0.5,{sigma}\n")
    with pytest.raises(InputError, match=f"in.csv: line 3: the sigma of y is {sigma or 'empty'}"):
        observe(LEVEL, tmp_path / "in.csv")


def test_a_gap_is_left_out_and_said_so(tmp_path):
    (tmp_path / "in.csv").write_text("observable,value,sigma\ny,1,0.5\ny,,0.1\n")
    result = invert(LEVEL, tmp_path / "in.csv", seed=0)
    assert_right(result, "mu", stats.norm(1, 0.5))
    assert "in.csv: line 3: y has no value" in result.attrs["remarks"]


def test_data_read_for_one_problem_serve_another_in_its_own_units():
    other = Problem({"b": Uniform(0, 900)}, lambda p: {"y": p["b"]}, units={"y": "cm"})
    assert_right(invert(other, observe(LEVEL, {"y": (2, 0.1)}), seed=0), "b", stats.norm(200, 10))
    with pytest.raises(InputError, match="unknown observable 'mu'"):
        invert(other, observe(LEVEL, {"mu": (2, 0.1)}))


def test_a_log_likelihood_takes_several_sets_and_a_measured_parameter():
    problem = bayesinv.likelihood_problem(
        {"rate": Uniform(0, 20)},
        lambda p, data: stats.poisson.logpmf(data["n"], p["rate"][:, None]),
        lambda p, rng: {"n": rng.poisson(p["rate"], 2)},
    )
    result = invert(problem, [{"n": [3, 5]}, {"n": [4, 7]}], seed=0)
    assert_right(result, "rate", stats.gamma(20, scale=1 / 4))
    assert result["log_likelihood"]["data"].sizes["point"] == result["observed_data"]["n"].size == 4
    both = log_likelihood(problem, [{"n": [3, 5]}, {"rate": (4, 1)}], rate=5.0)
    assert both == pytest.approx(stats.poisson.logpmf([3, 5], 5).sum() + stats.norm.logpdf(1))


def test_the_command_takes_several_files_of_x_y_and_sigma(command, tmp_path):
    (tmp_path / "my.py").write_text(
        "import bayesinv as b\n"
        "mine = b.Problem({'level': b.Uniform(-5, 5), 'slope': b.Uniform(-1, 1)},"
        f"\n    lambda p, t: {{'y': p['level'][:, None] + p['slope'][:, None] * t}}, units={UNITS})"
    )
    pd.DataFrame({"t": TIME[3:], "y": Y[3:], "sigma": 0.7}).to_csv(tmp_path / "a.csv", index=False)
    hours = {"t [h]": 24 * TIME[:3], "y [cm]": 100 * Y[:3], "sigma [cm]": 70}
    pd.DataFrame(hours).to_csv(tmp_path / "b.csv", index=False)
    assert (
        command("invert", "my.py:mine", "a.csv", "b.csv", "--out", "r.nc", "--seed", 0).status == 0
    )
    result = bayesinv.load_result(tmp_path / "r.nc")
    best, covariance = np.polyfit(TIME, Y, 1, w=np.full(8, 1 / 0.7), cov="unscaled")
    assert_right(result, "slope", stats.norm(best[0], covariance[0, 0] ** 0.5))
    np.testing.assert_allclose(
        xr.load_datatree(tmp_path / "r.nc")["observed_data"]["y_dim_0"], TIME
    )
    assert command("report", "r.nc").status == 0
    assert "must give t for each point" in command("problems", "my.py:mine").out
    assert "given twice" in command("invert", "my.py:mine", "a.csv", "./a.csv").err
    library, modern = arviz.load()
    score = library.loo(library.from_netcdf(tmp_path / "r.nc"))
    assert -12 < (score.elpd if modern else score.elpd_loo) < -9


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.permutations(range(8)),
    st.sets(st.integers(1, 7)),
    st.sampled_from([("m", 1), ("km", 1e-3), ("mm", 1e3)]),
    st.sampled_from([("d", 1), ("h", 24)]),
    st.sampled_from([True, False, None]),
    st.sampled_from([(Gaussian(), stats.norm()), (StudentT(3), stats.t(3))]),
)
def test_the_posterior_does_not_depend_on_how_the_data_are_stated(
    order, cuts, unit, clock, batched, noise
):
    """The order of the rows, their division into sets, their units, and the form of the calls."""
    problem = Problem(LINE, line, units=UNITS, batched=batched)
    times, sigmas = np.r_[TIME[:7], 2.0], np.linspace(0.2, 0.9, 8)
    columns = {
        f"t [{clock[0]}]": times * clock[1],
        f"y [{unit[0]}]": Y * unit[1],
        f"sigma [{unit[0]}]": sigmas * unit[1],
    }
    sets = [pd.DataFrame(columns).iloc[rows] for rows in np.split(np.array(order), sorted(cuts))]
    values = problem.prior.sample(20, seed=0)
    expected = summed(noise[1].logpdf((Y - line(values, times)["y"]) / sigmas) - np.log(sigmas))
    np.testing.assert_allclose(log_likelihood(problem, sets, noise[0], **values), expected)


@pytest.mark.parametrize("method", ["emcee", "mdn", "emcee-emulator"])
@pytest.mark.parametrize("jitter", [False, True])
def test_other_methods_take_repeats_limits_and_a_jitter(method, jitter, monkeypatch):
    small = SMALL | {"steps": 200, "simulations": 5000}
    monkeypatch.setattr(UserModel, "training", lambda self, kind: small, raising=False)
    first = observe(LEVEL, {"y": (Y, 0.6)}, Gaussian(jitter=Uniform(0, 1)) if jitter else None)
    result = invert(LEVEL, [first, {"mu": UpperLimit(1.1, 0.2)}], method, seed=0)
    cdf, *_ = quadrature(
        lambda mu, s: (
            summed(stats.norm.logpdf(Y, mu[..., None], np.hypot(0.6, jitter * s)[..., None]))
            + stats.norm.logcdf((1.1 - mu) / 0.2)
        ),
        (-5, 5),
        (0, 1),
    )
    assert_right(result, "mu", cdf)


def test_a_long_series_keeps_memory_and_its_result_bounded(monkeypatch):
    monkeypatch.setattr(pointwise, "MOST_POINTWISE", 1_000_000)
    times = np.linspace(0, 1, 5000)
    values = np.random.default_rng(0).normal(0.3 * times)
    problem = Problem({"slope": Uniform(-1, 1)}, lambda p, t: {"y": np.outer(p["slope"], t)})
    tracemalloc.start()
    result = invert(problem, {"t": times, "y": (values, 1.0)}, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6  # the three pointwise groups of all the draws would take 480 MB
    assert_right(
        result, "slope", stats.norm(values @ times / (times @ times), (times @ times) ** -0.5)
    )
    kept = result["log_likelihood"]["y"]
    assert kept.shape == (4, 50, 5000)
    total = result["sample_stats"]["data_log_likelihood"].sel(draw=kept["draw"])
    np.testing.assert_allclose(kept.sum("point"), total)


def test_calibration_with_error_bars_that_depend_on_the_truth():
    problem = Problem(
        {"a": bayesinv.LogUniform(0.01, 100)}, lambda p: {f"y{i}": p["a"] for i in range(3)}
    )
    result = bayesinv.calibrate(problem, truths=60, errors=0.4, seed=0)
    assert result.attrs["verdict"] == "trusted"
    assert float(result["coverage"].sel(level=0.9).item()) > 0.78


def test_libration_may_be_an_angle(ganymede):
    found = observe(ganymede, {"libration": (1e-4, 1e-5, "deg")})
    assert (*found.values, *found.sigmas) == pytest.approx(2631.2e3 * np.radians([1e-4, 1e-5]))
