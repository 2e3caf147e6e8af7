"""Likelihoods, tables and slow models, as a user would state them."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, SMALL, Linear, draws, shared

import bayesinv
from bayesinv import InputError, Problem, Uniform
from bayesinv.core.user_model import UserModel

SCRIPT = """
import numpy as np, bayesinv
def log_likelihood(p, data):
    return (data["n"] * np.log(p["rate"][:, None]) - p["rate"][:, None]).sum(axis=1)
prior = {"rate": bayesinv.Uniform(0, 20)}
counts = bayesinv.likelihood_problem(
    prior, log_likelihood, lambda p, rng: {"n": rng.poisson(p["rate"], 3)}
)
alone = bayesinv.likelihood_problem(prior, lambda p: 12 * np.log(p["rate"]) - 3 * p["rate"])
"""
GAMMA = scipy.stats.gamma(13, scale=1 / 3)


@pytest.fixture(autouse=True)
def small_networks(monkeypatch):
    monkeypatch.setattr(
        UserModel,
        "training",
        lambda self, kind: SMALL | {"steps": 300, "simulations": 8000},
        raising=False,
    )


@pytest.fixture
def script(tmp_path):
    (tmp_path / "my.py").write_text(SCRIPT)
    (tmp_path / "n.csv").write_text("observable,value\nn[0],3\nn[1],5\nn[2],4\n")
    return tmp_path / "my.py"


@pytest.mark.parametrize("method", ["smc", "emcee", "emcee-emulator", "mdn"])
@pytest.mark.parametrize(("name", "observed"), [("counts", {"n": [3, 5, 4]}), ("alone", {})])
def test_a_log_likelihood_gives_its_closed_form(script, method, name, observed):
    result = bayesinv.invert(bayesinv.load_problem(f"{script}:{name}"), observed, method, seed=0)
    assert result.attrs["verdict"] == "trusted", result.attrs["verdict_reasons"]
    assert scipy.stats.kstest(draws(result, "rate"), GAMMA.cdf).statistic < 0.045
    assert (
        scipy.stats.kstest(draws(result, "rate"), scipy.stats.gamma(11, scale=1 / 3).cdf).statistic
        > 0.1
    )


def test_a_script_works_in_every_command(command, script, caplog):
    for words in [
        ["problems", "my.py:counts"],
        ["invert", "my.py:alone"],
        ["invert", "my.py:counts", "n.csv", "--out", "r.nc"],
        ["report", "r.nc"],
        ["compare", "my.py:alone", "--methods", "smc", "emcee", "--out", "d", "--seed", 0],
        ["simulate", "my.py:counts", "-n", 3000, "--out", "s.nc"],
        ["train", "my.py:counts", "--network", "npe", "--data", "s.nc"],
        ["compare", "my.py:counts", "n.csv", "--methods", "npe", "--out", "c", "--seed", 0],
        ["calibrate", "my.py:counts", "-n", 20, "--seed", 0],
    ]:
        assert command(*words).status == 0, words
    assert "training the" not in caplog.text  # compare found the network that train had kept
    assert list(bayesinv.load_result("r.nc")["observed_data"]["n"].values) == [3, 5, 4]
    assert "add a simulator" in command("calibrate", "my.py:alone").err
    assert "give OBSERVED" in command("invert", "my.py:counts").err
    assert "Did you mean 'counts'" in command("problems", "my.py:count").err


def test_a_network_is_trained_once_for_each_model(caplog):
    def solve(slope):
        caplog.clear()
        problem = Problem({"a": Uniform(0, 1)}, lambda p: {"y": slope * p["a"]})
        found = bayesinv.invert(problem, {"y": (0.5, 0.05)}, "mdn", seed=0)
        assert draws(found, "a").mean() == pytest.approx(0.5 / slope, abs=0.01)
        return "training the mdn" in caplog.text

    assert [solve(1), solve(1), solve(2), solve(1)] == [True, False, True, False]


def test_calibration_trains_one_network_for_many_observables(caplog):
    x = np.linspace(0, 1, 80)
    problem = Problem(
        {"a": Uniform(1, 2), "b": Uniform(1, 2)},
        lambda p: {"y": np.outer(p["a"], x) + p["b"][:, None]},
    )
    result = bayesinv.calibrate(problem, "mdn", truths=20, errors=0.1, seed=0)
    assert result.attrs["verdict"] == "trusted" and caplog.text.count("training the mdn") == 1


def test_a_table_of_simulations_is_inverted_but_not_trusted(tmp_path):
    problem = Linear.problem()
    models = problem.prior.sample(3000, seed=0)
    pd.DataFrame(models | problem.forward(models)).to_csv(
        tmp_path / "t.csv", sep=";", decimal=",", index=False
    )
    stated = bayesinv.table_problem(problem.prior, tmp_path / "t.csv", steps=600, width=32)
    result = bayesinv.invert(stated, Linear.observed, seed=0)
    assert Linear.distance(result, Linear.observed) < 0.06
    assert (
        result.attrs["verdict"] == "untrusted"
        and "no exact check was possible" in result.attrs["verdict_reasons"]
    )
    with pytest.raises(InputError, match=r"t.csv: does not span the prior of a"):
        bayesinv.table_problem({"a": Uniform(-30, 30), "b": Uniform(-5, 1)}, tmp_path / "t.csv")


TABLE = "a,Heat Flow\n" + "".join(f"{i / 200},{i * i}\n" for i in range(1, 200))


def table(folder, text):
    (folder / "t.csv").write_text(text)
    return bayesinv.table_problem({"a": Uniform(0, 1)}, folder / "t.csv", units={"Heat_flow": "W"})


def test_a_tables_labels_are_left_out_and_its_failures_are_kept(tmp_path):
    text = TABLE.replace(",4\n", ",NA\n").replace(",9\n", ",inf\n").replace("\n", ",checked,\n")
    problem = table(tmp_path, text.replace("checked,", "note,spare", 1))
    assert problem.observables == ("Heat_flow",) and problem.units["Heat_flow"] == "W"
    (outputs,) = problem.model._rows.outputs
    assert np.isnan(outputs).sum() == 2 and np.nansum(outputs) == 199 * 200 * 399 / 6 - 13


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.01,", "#DIV/0!,", "line 3: a: '#DIV/0!'"),
        ("0.01,", ",", "line 3: a: ''"),
        (",4\n", ",about 4\n", "line 3: Heat_flow: 'about 4'"),
        ("Heat Flow", "W/m2", "cannot hold an output named 'w/m2'"),
    ],
)
def test_a_tables_bad_cell_is_named(tmp_path, old, new, words):
    with pytest.raises(InputError, match=f"t.csv: .*{words}"):
        table(tmp_path, TABLE.replace(old, new))


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.integers(0, 60), st.text(',;\t "\n#.-e0k\0', max_size=4))
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, at, junk):
    try:
        problem = table(tmp_path_factory.getbasetemp(), TABLE[:at] + junk + TABLE[at:])
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        assert problem.model._rows.solved.sum() > 190


def test_a_likelihoods_data_are_read_as_people_type_them(script):
    problem, path = bayesinv.load_problem(f"{script}:counts"), script.with_name("n.csv")
    path.write_text("Counts\n\nObservable;Values\nN[2];4,0\nN[0];3\nN[1];5\n")
    assert list(bayesinv.observe(problem, path).values) == [4, 3, 5]
    path.write_text("observable,value\nn[0],3\nn[1],\nn[2],4\n")
    with pytest.raises(InputError, match=r"n.csv: the likelihood also needs n\[1\]"):
        bayesinv.observe(problem, path)


@pytest.mark.parametrize(
    ("name", "file", "mass"),
    [("europa-interior", "europa_moi.csv", 4.8e22), ("titan", "titan.csv", 1.3452e23)],
)
def test_other_moons_are_prior_files_alone(name, file, mass):
    result = bayesinv.invert(bayesinv.load_problem(name), ROOT / "examples/data" / file, seed=0)
    assert result.attrs["verdict"] == "trusted"
    profile = result["profiles"]["density"].sel(quantile=0.5)
    radius = profile["depth"][-1].item() - profile["depth"]
    weighed = (4e9 * np.pi * radius**2 * profile).integrate("depth")
    assert float(weighed) == pytest.approx(mass, rel=0.03)


@pytest.mark.parametrize(
    "task", ["two_moons", "slcp", "gaussian_mixture", "gaussian_linear_uniform"]
)
def test_sbibm_tasks_match_their_reference_posteriors(task):
    problem = bayesinv.load_problem(f"{ROOT}/examples/sbibm_tasks.py:{task}")
    x = pd.read_csv(shared("sbibm", task, "1", "observation.csv")).values[0]
    result = bayesinv.invert(problem, {"x": x if problem.stochastic else (x, 0.1**0.5)}, seed=0)
    distances = [
        max(
            scipy.stats.ks_2samp(draws(result, name), column).statistic
            for name, column in zip(problem.prior.names, reference.values.T, strict=True)
        )
        for reference in (
            pd.read_csv(shared("sbibm", task, n, "reference_posterior_samples.csv.bz2"))
            for n in "12"
        )
    ]
    assert result.attrs["verdict"] == "trusted" and distances[0] < 0.04 < 0.1 < distances[1]
