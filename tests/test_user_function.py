"""Each way that a user's function can be written, or can fail, and what it is taken to mean."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats
from support import assert_right, draws

import bayesinv
from bayesinv import InputError, ModelError, Problem, Uniform, invert, likelihood_problem
from bayesinv.core import user_function

UNIT = {"a": Uniform(0, 1)}
SAMPLE = np.array([0.45, 0.7, 0.35, 0.6, 0.4, 0.5])
MEAN = stats.norm(0.5, 0.15 / np.sqrt(6))


def terms(a):
    return -0.5 * ((SAMPLE - a) / 0.15) ** 2 - np.log(0.15 * np.sqrt(2 * np.pi))


@pytest.mark.parametrize(
    ("function", "batched"),
    [
        (lambda p: terms(p["a"]), False),
        (lambda p: terms(p["a"][:, None]), True),
        (lambda p: np.array([terms(a) for a in np.atleast_1d(p["a"])]).T, False),
        (lambda p: list(terms(p["a"])) if p["a"] > 0.1 else -np.inf, False),
        (lambda p: {"log_likelihood": terms(p["a"][:, None]), "twice": 2 * p["a"]}, True),
    ],
    ids=["one model", "a batch", "points first", "a guard", "a by-product"],
)
def test_a_term_for_each_point_is_summed_and_kept(function, batched):
    problem = likelihood_problem(UNIT, function)
    result = invert(problem, {}, seed=0)
    assert problem.model.batched == batched
    assert_right(result, "a", MEAN)
    kept = result["log_likelihood"]["data"].values.reshape(-1, 6)
    np.testing.assert_allclose(kept, terms(draws(result, "a")[:, None]))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda p: (-p["a"], p["a"] ** 2), "a tuple.*by-products"),
        (lambda p: [-p["a"], p["a"] ** 2], "a list.*by-products"),
        (lambda p: None, "is None"),
        (lambda p: np.inf, r"\+inf"),
        (lambda p: {"ll": 0.0}, "no 'log_likelihood'"),
        (lambda p, data: 0.0, "missing 1 required"),
    ],
)
def test_a_log_likelihood_that_could_be_misread_is_refused(function, words):
    with pytest.raises(InputError, match=words):
        likelihood_problem(UNIT, function)


@pytest.mark.parametrize(
    "forward",
    [
        lambda p: {"y": (10 * p["a"]).astype("float32")},
        lambda p: {"y": 10 * torch.tensor(p["a"], requires_grad=True)},
        lambda p: {"y": [10 * a for a in p["a"]]},
        lambda p: {"y": np.round(10_000 * p["a"]).astype(int) / 1000, "count": 3},
        lambda p: {"y": 10 * math.fabs(p["a"])},
        lambda p: {"y": np.sum([p["a"]] * 10)},
        lambda p: {"y": 10 * p["a"] * np.mean(p["a"]) / p["a"]},
    ],
)
def test_outputs_are_converted_at_the_boundary(forward):
    outputs = Problem(UNIT, forward).forward({"a": [0.1, 0.25, 0.5]})
    assert all(x.dtype == np.float64 and x.shape == (3,) for x in outputs.values())
    np.testing.assert_allclose(outputs["y"], [1, 2.5, 5], rtol=1e-6)


def test_an_output_with_a_unit_is_converted_and_never_stripped():
    import astropy.units as u
    import pint

    for km in (u.km, pint.UnitRegistry().km):
        stated = Problem(UNIT, lambda p, km=km: {"y": p["a"] * km}, units={"y": "m"})
        assert stated.forward({"a": 0.5})["y"] == pytest.approx(500)
        adopted = Problem(UNIT, lambda p, km=km: {"y": p["a"] * km})
        assert bayesinv.observe(adopted, {"y": (500, 10, "m")}).values == pytest.approx(0.5)
        with pytest.raises(InputError, match=r"kg|kilogram"):
            Problem(UNIT, lambda p, km=km: {"y": p["a"] * km}, units={"y": "kg"})


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (lambda p: {"y": p["typo"]}, "KeyError: 'typo'"),
        (lambda p: {"y": p["a"][:, None] * p["typo"]}, "KeyError: 'typo'"),
        (lambda p: {"C/MR2": p["a"]}, "'C/MR2'; rename"),
        (lambda p: p["a"], "must return a dict"),
        (lambda p: {"y": 1j * p["a"]}, "complex"),
        (lambda p: {"y": np.ones(3) + np.ones(4)}, "no draw .* has a solution.*broadcast"),
        (lambda p: {"y": p["a"] + np.random.default_rng().normal()}, "noise-free"),
    ],
)
def test_a_broken_forward_model_is_explained(forward, words):
    with pytest.raises(InputError, match=words):
        Problem(UNIT, forward)


def test_batched_says_how_the_function_is_called():
    seen = []

    def forward(p):
        seen.append(np.ndim(p["a"]))
        return {"y": 2 * p["a"]}

    found = {}
    for batched in (True, False, None):
        seen.clear()
        result = invert(
            Problem(UNIT, forward, batched=batched), {"y": (1, 0.1)}, seed=0, draws=1000
        )
        found[batched] = draws(result, "a")
        assert set(seen) == {True: {1}, False: {0}, None: {0, 1}}[batched]
    np.testing.assert_array_equal(found[True], found[False])
    assert stats.ks_2samp(found[True], found[None]).statistic < 0.08
    with pytest.raises(InputError, match="batched=True, but"):
        Problem(UNIT, lambda p: {"y": p["a"] - p["a"].mean()}, batched=True)


def rare_guard(p):
    return {"y": p["a"] + (100.0 if np.any(np.abs(p["a"] - 0.501) < 2e-5) else 0.0)}


def hidden_mean(p):
    """The batch matters only near the posterior, and by little beside the value."""
    near = np.abs(p["a"] - 0.5) < 0.03
    return {"y": 2459000.0 + np.where(near, np.mean(p["a"]), p["a"])}


@pytest.mark.parametrize(("forward", "offset"), [(rare_guard, 0), (hidden_mean, 2459000)])
def test_a_function_that_mixes_models_in_a_rare_branch(forward, offset, caplog):
    problem = Problem(UNIT, forward)
    assert problem.model.batched  # the trial calls could not tell
    result = invert(problem, {"y": (offset + 0.5, 0.005)}, seed=0)
    assert_right(result, "a", stats.norm(0.5, 0.005))
    assert "one model at a time" in caplog.text


def test_rounding_that_differs_in_a_batch_is_not_taken_for_mixing(caplog):
    matrix = np.random.default_rng(0).normal(size=(20, 3))
    problem = Problem({"x": Uniform(-5, 5, shape=3)}, lambda p: {"y": p["x"] @ matrix.T})
    result = invert(problem, {"y": (matrix.sum(axis=1), 1e-4)}, seed=0)
    assert result.attrs["verdict"] == "trusted" and problem.model.batched
    assert "one model at a time" not in caplog.text


def test_a_vector_function_with_two_readings_is_refused():
    def forward(p):
        return {"y": np.array([np.sum(row**2) for row in p["x"]])}

    prior = {"x": Uniform(0, 1, shape=4)}
    with pytest.raises(InputError, match="batched=True or batched=False"):
        Problem(prior, forward)
    assert Problem(prior, forward, batched=True).shapes == {"y": ()}
    assert Problem(prior, forward, batched=False).shapes == {"y": (4,)}


@pytest.mark.parametrize(
    "error",
    [NameError("oops"), KeyError("oops"), NotImplementedError("oops"), SystemExit("oops")],
    ids=repr,
)
def test_a_fault_in_one_branch_stops_the_run_and_names_the_model(error):
    def forward(p):
        if np.any(np.abs(p["a"] - 0.51) < 0.002):
            raise error
        return {"y": p["a"]}

    with pytest.raises(ModelError, match=r"oops.*\(at a = 0\.5") as stop:
        invert(Problem(UNIT, forward), {"y": (0.5, 0.02)}, seed=0)
    assert stop.value.parameters["a"] == pytest.approx(0.51, abs=0.002)
    assert "raise error" in stop.value.trace and "user_function" not in stop.value.trace.replace(
        __file__, ""
    )


def test_the_command_shows_the_users_traceback(command, tmp_path):
    (tmp_path / "my.py").write_text(
        "import sys, bayesinv\ndef f(p):\n    if 0.5 < p['a'] < 0.51:\n        sys.exit(0)\n"
        "    return -p['a']\nmine = bayesinv.likelihood_problem({'a': bayesinv.Uniform(0, 1)}, f)"
    )
    outcome = command("invert", "my.py:mine", "--seed", 0)
    assert outcome.status == 2 and "line 4, in f" in outcome.err and "at a = 0.50" in outcome.err
    assert not list(tmp_path.glob("*.nc"))


@pytest.mark.parametrize("error", [TimeoutError(), OSError(), subprocess.TimeoutExpired("x", 1)])
def test_a_passing_failure_is_retried_and_a_lasting_one_stops_the_run(error, monkeypatch):
    monkeypatch.setattr(user_function.time, "sleep", lambda seconds: None)
    calls, lasting = [], False

    def forward(p):
        calls.append(1)
        if np.any(p["a"] > 0.5) and (lasting or len(calls) % 3):
            raise error
        return {"y": p["a"]}

    problem = Problem(UNIT, forward)
    assert_right(invert(problem, {"y": (0.5, 0.1)}, seed=0), "a", stats.norm(0.5, 0.1))
    lasting = True
    with pytest.raises(ModelError, match=type(error).__name__):
        invert(problem, {"y": (0.5, 0.1)}, seed=0)


@pytest.mark.parametrize("error", [RuntimeError, ZeroDivisionError, np.linalg.LinAlgError])
def test_a_numerical_error_is_no_solution_and_is_remarked_on(error):
    def forward(p):
        if p["a"] < 0.3:
            raise error("did not converge")
        return {"y": p["a"]}

    problem = Problem(UNIT, forward)
    result = invert(problem, {"a": (0.3, 0.1)}, seed=0)  # even though no output is measured
    assert_right(result, "a", stats.halfnorm(0.3, 0.1))
    assert result.attrs["log_evidence"] == pytest.approx(np.log(0.5), abs=0.1)
    assert result.attrs["failed_forward_calls"] > 100
    assert "did not converge (at a = 0." in result.attrs["remarks"]
    assert "border the posterior" in result.attrs["remarks"]
    if error is RuntimeError:
        assert "border" not in invert(problem, {"y": (0.8, 0.02)}, seed=0).attrs["remarks"]


@pytest.mark.parametrize("observed", [{"y": ([0.5, np.nan], 0.05)}, {"a": (0.5, 0.05)}])
def test_nan_matters_only_where_it_is_measured(observed):
    def forward(p):
        spoilt = np.where(p["a"] > 0.5, np.nan, 1.0)
        return {"extra": spoilt, "y": np.stack([p["a"], spoilt], axis=-1)}

    result = invert(Problem(UNIT, forward), observed, seed=0)
    assert_right(result, "a", stats.norm(0.5, 0.05))
    unknown = np.isnan(result["predictions"]["extra"].values.ravel())
    np.testing.assert_array_equal(unknown, draws(result, "a") > 0.5)


@pytest.mark.parametrize("impossible", [-1e300, -sys.float_info.max, np.nan, "raise"])
def test_one_model_in_ten_thousand_has_a_solution(impossible):
    def log_likelihood(p):
        inside = np.abs(p["a"] - 0.3) < 5e-5
        if impossible == "raise" and not inside:
            raise ValueError("no root")
        fit = -0.5 * ((p["a"] - 0.3) / 1e-5) ** 2
        return fit if impossible == "raise" else np.where(inside, fit, impossible)

    result = invert(likelihood_problem(UNIT, log_likelihood), {}, seed=0, draws=2000)
    assert_right(result, "a", stats.norm(0.3, 1e-5), 0.06)
    assert result.attrs["log_evidence"] == pytest.approx(np.log(2.5066e-5), abs=0.2)
