"""Whatever the method or the workflow, a lost mode is found again or the result is untrusted."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support import SMALL, Linear, assert_right, draws

import bayesinv
from bayesinv import InputError, Problem, Uniform, invert
from bayesinv.methods.job import CHAINS, Answer
from bayesinv.methods.mcmc import ensemble
from bayesinv.workflows import solving

PRIOR = {"x": Uniform(-5, 5), "y": Uniform(-5, 5)}
OBSERVED = {"u": (0.0, 0.2), "v": (0.0, 0.3)}
NARROW_SHARE = 1 / 5


def two_modes(p):
    """A broad solution at x = 2, and one a quarter as wide at x = -3."""
    return {"u": np.where(p["x"] > 0, p["x"] - 2, 4 * (p["x"] + 3)), "v": p["y"]}


def assert_both_modes(x):
    assert (x < 0).mean() == pytest.approx(NARROW_SHARE, abs=0.04)
    assert stats.kstest(x[x < 0], stats.norm(-3, 0.05).cdf).statistic < 0.12


def test_chains_that_agree_on_one_mode_are_caught_and_mended(monkeypatch):
    def crippled(job):
        found = job.rng.normal([2, 0], [0.2, 0.3], (CHAINS, 1000, 2))
        yield Answer(np.moveaxis(found, 2, 0).copy())

    monkeypatch.setattr(ensemble, "sample", crippled)
    result = invert(Problem(PRIOR, two_modes), OBSERVED, "emcee", seed=0)
    assert result.attrs["verdict"] == "trusted" and "SMC went on" in result.attrs["remarks"]
    assert_both_modes(draws(result, "x"))

    # Without the audit, the same chains pass every other check.
    monkeypatch.setattr(solving, "audit", lambda *given: (solving.Check("audit", True, ""), None))
    result = invert(Problem(PRIOR, two_modes), OBSERVED, "emcee", seed=0)
    assert result.attrs["verdict"] == "trusted" and draws(result, "x").min() > 0


def test_a_network_that_never_saw_a_mode_is_corrected_and_its_raw_answer_is_refused(tmp_path):
    problem = Problem(PRIOR, two_modes)
    bayesinv.simulate(problem, 20_000, tmp_path / "all.nc", seed=0)
    seen = xr.load_dataset(tmp_path / "all.nc", engine="h5netcdf")
    seen.isel(simulation=seen["x"] > 0).to_netcdf(tmp_path / "half.nc", engine="h5netcdf")
    bayesinv.train(
        problem, "mdn", data=tmp_path / "half.nc", out=tmp_path, **SMALL | {"steps": 300}
    )
    result = invert(problem, OBSERVED, "mdn", networks=tmp_path, seed=0)
    assert result.attrs["verdict"] == "trusted"
    assert_both_modes(draws(result, "x"))
    raw = invert(problem, OBSERVED, "mdn", networks=tmp_path, seed=0, raw=True)
    assert raw.attrs["verdict"] == "untrusted" and (draws(raw, "x") < 0).mean() < 0.02


def test_refine_keeps_both_modes():
    result = invert(Problem(PRIOR, two_modes), OBSERVED, "refine", budget=6000, seed=0)
    assert (result.attrs["method"], result.attrs["verdict"]) == ("refine", "trusted")
    assert_both_modes(draws(result, "x"))
    assert result.attrs["log_evidence"] == pytest.approx(np.log(1.25 / 100), abs=0.15)


@pytest.mark.parametrize(("budget", "method"), [(4000, "refine"), (10_000, "smc")])
def test_a_log_likelihood_keeps_to_its_budget(budget, method):
    calls = []

    def log_likelihood(p):
        calls.append(np.size(p["x"]))
        return -0.5 * ((p["x"] - 1) / 0.2) ** 2 - 0.5 * ((p["y"] - p["x"] ** 2) / 0.3) ** 2

    problem = bayesinv.likelihood_problem(PRIOR, log_likelihood)
    calls.clear()
    result = invert(problem, {}, budget=budget, seed=0)
    assert result.attrs["method"] == method
    assert sum(calls) == result.attrs["forward_calls"] <= budget
    assert_right(result, "x", stats.norm(1, 0.2))
    with pytest.raises(InputError, match="cannot keep to a budget"):
        invert(problem, {}, "emcee", budget=budget)


def test_a_budget_is_spent_before_a_result_is_refused():
    result = invert(Linear.problem(), Linear.observed, budget=1000, seed=0)
    assert result.attrs["verdict"] == "untrusted" and "budget" in result.attrs["verdict_reasons"]
    assert 850 < result.attrs["forward_calls"] <= 1000


def test_a_catalogue_keeps_both_modes_and_a_tables_rows_are_never_trusted(tmp_path):
    rows = {"name": ["loose", "tight"], "u": 0, "u_sigma": [0.2, 0.004], "v": 0, "v_sigma": 0.3}
    pd.DataFrame(rows).to_csv(table := tmp_path / "t.csv", index=False)
    problem = Problem(PRIOR, two_modes)
    records, _ = bayesinv.catalogue(problem, table, tmp_path / "exact", seed=0)
    assert [record["verdict"] for record in records] == ["trusted"] * 2
    found = xr.load_datatree(tmp_path / "exact/catalogue.nc", engine="h5netcdf")["posterior"]["x"]
    np.testing.assert_allclose((found < 0).mean(["chain", "draw"]), NARROW_SHARE, atol=0.04)

    models = problem.prior.sample(1000, seed=0)
    emulated = bayesinv.table_problem(PRIOR, models | problem.forward(models), steps=100, width=16)
    records, _ = bayesinv.catalogue(emulated, table, tmp_path / "table", seed=0, draws=400)
    assert all("no exact check was possible" in record["verdict_reasons"] for record in records)
