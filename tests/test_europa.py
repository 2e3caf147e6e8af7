from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import draws, edited, shared, worst_ks

import bayesinv
from bayesinv import InputError
from bayesinv.core.likelihood import Likelihood
from bayesinv.core.noise import ErrorBars
from bayesinv.physics.plasma import mhd
from bayesinv.problems.europa import analyses, design, flybys, magnetometer, surrogate, tracks
from bayesinv.problems.europa.noise import FlybyNoise

TRUTH = analyses.NOMINAL | {"plasma_density": 600.0, "induction_amplitude": 0.6}


@pytest.fixture(scope="module")
def europa():
    return bayesinv.load_problem("europa")


@pytest.fixture(scope="module")
def unchecked(tmp_path_factory):
    """The same problem without the seconds that rerunning the solver takes."""
    change = ("solver_checks = 2", "solver_checks = 0")
    return bayesinv.load_problem(edited(tmp_path_factory.mktemp("prior"), "europa", change))


@pytest.fixture(scope="module")
def flyby():
    return flybys.synthetic_flyby(
        flybys.planned_flyby(background=(-30, 200, -390)), TRUTH, 2.0, seed=0
    )


@pytest.fixture(scope="module")
def result(europa, flyby):
    return bayesinv.invert(europa, flyby, seed=0)


def pds_lines(count=600):
    """A synthetic table in the archive's layout, three rows to a second."""
    plan = flybys.planned_flyby(cadence=1 / 3).select(slice(5200, 5200 + count))
    return [
        f"1999-01-01T10:{i // 180:02}:{i % 180 / 3:06.3f}  55.00 -173.00 "
        f"-412.00 450.22 {x:.5f} {y:.5f} {z:.5f}"
        for i, (x, y, z) in enumerate(plan.position)
    ]


def read(tmp_path, lines, name="ORB99_EUR_EPHIO.TAB"):
    (tmp_path / name).write_text("\r\n".join(lines))
    return magnetometer.read_flyby(tmp_path / name)


HEADER = "SPACECRAFT EVENT TIME,BX,BY,BZ,B-FIELD MAGNITUDE,X,Y,Z"
COPIES = {
    "csv": lambda lines: (
        [HEADER] + [",".join(line.split()).replace(",", "Z,", 1) for line in lines]
    ),
    "bare csv": lambda lines: [",".join(line.split()) for line in lines],
    "semicolons": lambda lines: (
        ["Flyby", "", HEADER.replace(",", ";")]
        + [";".join(line.split()).replace(".", ",") for line in lines]
    ),
    "shuffled and repeated": lambda lines: lines[::-1] + lines[-3:],
}


@pytest.mark.parametrize("copy", COPIES)
def test_copies_of_a_table_read_alike(tmp_path, copy):
    clean = read(tmp_path, pds_lines())
    other = read(tmp_path, COPIES[copy](pds_lines()), "copy.csv")
    assert len(clean.time) == 20 and np.diff(clean.time) == pytest.approx(10, abs=0.01)
    np.testing.assert_array_equal(other.position, clean.position)
    np.testing.assert_array_equal(other.field, clean.field)


def test_fills_spikes_and_gaps_leave_no_trace(tmp_path):
    lines = pds_lines()
    lines[5] = lines[5].replace("-173.00", "999999.99")
    lines[40] = " ".join([*lines[40].split()[:5], "999.99999", "999.99999", "999.99999"])
    lines[70] = lines[70].replace("  55.00", " 155.00")
    found = read(tmp_path, lines[:300] + lines[420:])
    assert len(found.time) == 16 and found.radius.max() < 2
    np.testing.assert_allclose(found.field, [[55, -173, -412]] * 16)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: replace(f, field=f.field * 1e-9), "field is about 4.*nT"),
        (lambda f: replace(f, position=f.position * 1560), "not those of a flyby"),
        (lambda f: replace(f, field=f.field[:, [1, 0, 2]]), "outside the trained range.*EPhiO"),
        (lambda f: replace(f, field=f.field * 1.5), "outside the trained range"),
        (lambda f: replace(f, position=f.position + np.array([0, 0, 12])), "closest approach is 1"),
    ],
    ids=["tesla", "kilometres", "rotated", "strong", "distant"],
)
def test_a_file_that_cannot_be_used_is_explained(command, tmp_path, flyby, change, words):
    magnetometer.write_flyby(change(flyby), tmp_path / "pass.csv")
    with pytest.raises(InputError, match=f"pass.*{words}"):
        bayesinv.observe(bayesinv.load_problem("europa"), tmp_path / "pass.csv")
    assert command("invert", "europa", "pass.csv").status == 2


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.integers(0, 2), st.integers(0, 80), st.text(',;" \n#.-e0T:', max_size=3))
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, row, at, junk):
    lines = pds_lines(90)
    lines[row] = lines[row][:at] + junk + lines[row][at + 1 :]
    try:
        found = read(tmp_path_factory.getbasetemp(), lines)
    except InputError as error:
        assert "ORB99" in str(error)
    else:
        assert np.isfinite(found.field).all() and (np.diff(found.time) > 0).all()


def test_another_frame_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="is in the ESPRH frame"):
        read(tmp_path, pds_lines(), "ORB99_EUR_ESPRH.TAB")


def test_the_noise_ignores_a_background_and_matches_scipy():
    time, rng = np.sort(np.random.default_rng(0).uniform(0, 100, 12)), np.random.default_rng(1)
    noise, bars = FlybyNoise(time, (20, 20), (3, 3), np.diag(time)), ErrorBars.plain([2.0] * 36)
    residuals = rng.normal(size=(36, 1))
    drift = np.tile(5 + 0.3 * time - 0.01 * time**2, 3)[:, None]
    found = noise.log_density(bars, residuals, {})
    assert noise.log_density(bars, residuals + drift, {}) == pytest.approx(found)
    rest = scipy.linalg.null_space(np.vander(time / 100, 3).T)
    covariance = 4 * (np.diag(1 + time) + 9 * np.exp(-abs(time - time[:, None]) / 20))
    contrasts = scipy.stats.multivariate_normal(cov=rest.T @ covariance @ rest)
    assert found == pytest.approx(contrasts.logpdf(residuals.reshape(3, 12) @ rest).sum())


def test_heavy_tails_in_the_prior_file_are_used_or_refused(tmp_path, flyby):
    change = ("[parameters]", "student_t = 4\n[parameters]")
    with pytest.raises(InputError, match="student_t"):
        bayesinv.load_problem(edited(tmp_path, "europa", change))
    problem = bayesinv.load_problem(edited(tmp_path, "europa-paper", change))
    (found,) = Likelihood(problem, [bayesinv.observe(problem, flyby)]).sets
    assert found.noise == bayesinv.StudentT(4)


@pytest.mark.parametrize(("kind", "allowed"), [("field", 1.3), ("transformer", 6)])
def test_the_surrogates_follow_the_solver_on_a_new_run(kind, allowed):
    plan = flybys.planned_flyby(25, 40, -30, 70, background=(-30, 200, -390))
    exact = flybys.synthetic_flyby(plan, TRUTH, 0.0).field - plan.field
    track = surrogate.Surrogate(kind).along(plan.position, plan.field[0])
    right, wrong = track(np.array([list(TRUTH.values()), [150, 1e7, 50, 1]]))
    assert np.abs(right - exact).mean() < allowed < np.abs(wrong - exact).mean()


def test_padding_does_not_reach_the_transformers_other_points():
    network = surrogate.Surrogate("transformer")._network
    inputs = (torch.zeros(1, 4), torch.zeros(1, 3))
    positions = 1 + torch.linspace(0, 2, 45).reshape(1, 5, 9)
    padded = torch.cat([positions, torch.full((1, 3, 9), torch.nan)], dim=1)
    torch.testing.assert_close(
        network(*inputs, padded)[:, :5], network(*inputs, positions), atol=1e-4, rtol=1e-4
    )


def test_a_solver_made_flyby_is_recovered(result):
    assert result.attrs["verdict"] == "trusted" and result.attrs["solver_rms"] < 2
    for name, truth in TRUTH.items():
        assert 0.002 < (draws(result, name) < truth).mean() < 0.998
    assert draws(result, "induction_amplitude").std() < 0.06
    assert (
        draws(result, "log10_combination").std() < 0.3 * result["prior"]["log10_combination"].std()
    )


def test_the_verdict_catches_a_surrogate_that_is_off(europa, flyby, monkeypatch):
    monkeypatch.setattr(mhd, "solve", lambda solver, point: np.zeros((3, 62, 62, 62)))
    doubted = bayesinv.invert(europa, flyby, seed=0)
    assert (
        doubted.attrs["verdict"] == "untrusted"
        and "MHD solver differs" in doubted.attrs["verdict_reasons"]
    )


def test_two_flybys_say_more_than_one(unchecked, flyby, result):
    second = flybys.synthetic_flyby(flybys.planned_flyby(50, 10, 60), TRUTH, 2.0, seed=1)
    joint = bayesinv.invert(unchecked, [flyby, second], seed=0)
    assert set(joint["observed_data"].data_vars) == {
        f"b{axis}_{i}" for axis in "xyz" for i in (1, 2)
    }
    assert (
        np.log(draws(joint, "plasma_density")).std()
        < 0.9 * np.log(draws(result, "plasma_density")).std()
    )
    assert "no exact check" in joint.attrs["verdict_reasons"]


@pytest.mark.parametrize("method", ["mdn", "emcee-emulator"])
def test_networks_train_themselves_for_a_flyby(unchecked, flyby, result, method, monkeypatch):
    small = {"simulations": 5000, "steps": 200, "batch": 256, "width": 48}
    monkeypatch.setattr(type(unchecked.model), "training", lambda self, kind: small)
    found = bayesinv.invert(unchecked, flyby, method, seed=1)
    assert worst_ks(found, result["posterior"].dataset[list(TRUTH)].to_dataframe()) < 0.06
    assert found.attrs["verdict_reasons"].count("\n") == 0  # only that the solver was not rerun


@pytest.mark.parametrize(
    ("name", "best"),
    [("ORB04_EUR_EPHIO.csv", (10.6, 6.4, 8.0)), ("ORB14_EUR_EPHIO_excerpt.TAB", (1.6, 1.0, 1.1))],
)
def test_galileos_flybys(europa, name, best):
    found = bayesinv.invert(europa, shared("europa", name), seed=0)
    assert found.attrs["verdict"] == "trusted"
    assert np.linalg.norm(found.attrs["residual_rms"]) < 1.1 * np.linalg.norm(best)
    assert np.quantile(draws(found, "induction_amplitude"), 0.025) > 0.5


def test_leaps_analyses(europa, flyby):
    survey = analyses.survey(europa, flyby, cut=2.5, draws=4000)
    assert 5 < survey.sizes["accepted"] < 400
    assert survey["plasma_density"].min() < 600 < survey["plasma_density"].max()
    sweep = analyses.density_sweep(europa, flyby, others=TRUTH | {"induction_amplitude": 0})
    assert (np.diff(np.linalg.norm(sweep, axis=1).max(axis=1)) > 0).all()
    assert analyses.importance(europa, flyby).sel(component="bx").idxmax() == "plasma_density"
    with pytest.raises(InputError, match="raise the cut"):
        analyses.survey(europa, flyby, cut=0.1, draws=100)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("[100, 2400]", "[100, 9000]"), "knows plasma_density from"),
        (("5e-8", "9e-8"), "trained with recombination_rate"),
    ],
)
def test_a_surrogate_is_not_used_outside_its_training(tmp_path, flyby, change, words):
    with pytest.raises(InputError, match=f"{words}.*bayesinv mhd"):
        bayesinv.invert(bayesinv.load_problem(edited(tmp_path, "europa", change)), flyby)


@pytest.mark.parametrize("kind", ["field", "transformer"])
def test_training_on_another_codes_output(tmp_path, europa, kind):
    """The other code here is a formula, with tracks of unequal length."""
    points, rng = design.conditions(40) * 5, np.random.default_rng(0)
    position, inputs = tracks.straight_passes(200, rng), np.array([point[:4] for point in points])
    position[::3, 30:] = np.nan
    background = np.array([point.background for point in points])
    field = inputs[:, 3, None, None] * mhd.dipole(position, background[:, None]) + 5 * np.log(
        inputs[:, :1, None]
    )
    along = ("track", "point", "component")
    variables = {name: ("track", x) for name, x in zip(design.RANGES, inputs.T, strict=True)}
    variables |= {"run": ("track", np.arange(200) % 40), "background": (along[::2], background)}
    xr.Dataset(
        variables | {"position": (along, position), "perturbation": (along, field)}
    ).to_netcdf(tmp_path / "t.nc", engine="h5netcdf")
    card = bayesinv.train(
        europa, kind, data=tmp_path / "t.nc", out=tmp_path, steps=320, width=32, batch=8
    )
    assert (
        card.scores["mean_absolute_error.bx"] < 0.75 * np.abs(5 * np.log(inputs[:, 0] / 490)).mean()
    )
    assert (card.simulations, card.domain["solver"]) == (40, {})
