import json
import shlex
import shutil

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import torch
from support import ROOT, SMALL, Linear, case, edited

import bayesinv
from bayesinv import InputError
from bayesinv.core.data import GaussianData
from bayesinv.networks import loop, regressors, store

SHIPPED = sorted((ROOT / "surrogates").glob("*/*.json"))


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_each_shipped_network_loads_for_its_problem(path):
    card = store.read_card(path)
    problem = bayesinv.load_problem(card.problem)
    assert card.domain or not card.fingerprint.mismatch(problem)
    network = store.load_weights(path, card, problem)
    assert all(weight.isfinite().all() for weight in network.parameters())
    assert card.command.startswith(f"bayesinv train {card.problem} --network {card.kind}")


def test_the_shipped_folder_is_small():
    assert 1e6 < sum(path.stat().st_size for path in (ROOT / "surrogates").rglob("*")) < 25e6


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("[5000, 8000]", "[5000, 7000]"), "another prior"),
        (("libration < 4600", "libration < 4500"), "another prior"),
        (("rigidity = 3.3", "rigidity = 3.5"), "another forward model"),
    ],
)
def test_a_network_for_another_problem_is_refused_with_a_command(tmp_path, command, change, words):
    path = edited(tmp_path, "ganymede-paper", change)
    refused = command(
        "invert",
        path,
        case(1, "observed"),
        "--method",
        "mdn",
        "--networks",
        ROOT / "surrogates/ganymede-paper",
    )
    assert refused.status == 2 and words in refused.err
    refused = command("invert", path, case(1, "observed"), "--method", "mdn")
    assert refused.status == 2 and not list(tmp_path.glob("*.nc"))
    mend = shlex.split(refused.err.partition("with: bayesinv ")[2].partition(" (in Python")[0])
    assert command(*mend, "--steps", 2, "--simulations", 300, "--batch", 8).status == 0
    assert bayesinv.load_network(bayesinv.load_problem(path), "mdn").settings.steps == 2


def test_comments_do_not_unfit_a_network(tmp_path):
    path = edited(tmp_path, "ganymede-paper", ("[parameters]", "# mine\n[parameters]"))
    assert store.find_card(bayesinv.load_problem(path), "npe")[1].problem == "ganymede-paper"


@pytest.mark.parametrize("damage", ["truncated", "missing", "card", "newer"])
def test_a_damaged_network_is_explained(tmp_path, paper, damage):
    for path in (ROOT / "surrogates/ganymede-paper").glob("emulator.*"):
        shutil.copy(path, tmp_path)
    weights, card = tmp_path / "emulator.safetensors", tmp_path / "emulator.json"
    if damage == "truncated":
        weights.write_bytes(weights.read_bytes()[:1000])
    elif damage == "missing":
        weights.unlink()
    else:
        card.write_text("[1]" if damage == "card" else '{"format_version": 99}')
    with pytest.raises(InputError, match=r"emulator\.\w+: .*(again|upgrade)"):
        bayesinv.load_network(paper, "emulator", tmp_path)


def test_other_library_versions_do_not_matter(tmp_path, paper):
    shutil.copytree(ROOT / "surrogates/ganymede-paper", tmp_path, dirs_exist_ok=True)
    card = json.loads((tmp_path / "npe.json").read_text())
    (tmp_path / "npe.json").write_text(json.dumps(card | {"versions": {"torch": "1.0"}}))
    assert bayesinv.load_network(paper, "npe", tmp_path).digest == card["weights_sha256"]


@pytest.mark.parametrize("kind", ["mdn", "dropout"])
def test_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch, kind):
    problem, settings = Linear.problem(), SMALL | {"steps": 100}
    bayesinv.train(problem, kind, out=tmp_path / "whole", **settings)
    step, taken = loop._step, []

    def failing(*arguments):
        taken.append(1)
        if len(taken) == 60:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(loop, "_step", failing)
    with pytest.raises(KeyboardInterrupt):
        bayesinv.train(problem, kind, out=tmp_path / "broken", **settings)
    bayesinv.train(problem, kind, out=tmp_path / "broken", **settings)
    assert len(taken) == 110
    whole, broken = (tmp_path / name / f"{kind}.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()
    assert not list(tmp_path.rglob(".*"))


def test_interrupted_training_keeps_its_simulations(tmp_path):
    fast, calls, limit = Linear.problem(), [], [np.inf]

    def forward(p):
        calls.append(len(p["a"]))
        if sum(calls) > limit[0]:
            raise KeyboardInterrupt
        return fast.forward(p)

    problem, settings = bayesinv.Problem(fast.prior, forward), SMALL | {"steps": 30}
    bayesinv.train(problem, "mdn", out=tmp_path / "whole", **settings)
    unbroken, limit[0] = sum(calls), sum(calls) + 17_000
    with pytest.raises(KeyboardInterrupt):
        bayesinv.train(problem, "mdn", out=tmp_path / "broken", **settings)
    calls.clear()
    bayesinv.train(problem, "mdn", out=tmp_path / "broken", **settings)
    assert 0 < sum(calls) < 0.6 * unbroken
    whole, broken = (tmp_path / name / "mdn.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()
    assert sorted(path.name for path in broken.parent.iterdir()) == ["mdn.json", "mdn.safetensors"]


def test_an_output_may_share_a_parameters_name(tmp_path):
    problem = bayesinv.Problem({"x": bayesinv.Uniform(1, 2)}, lambda p: {"x": 10 * p["x"]})
    bayesinv.train(problem, "emulator", out=tmp_path, **SMALL | {"steps": 100})
    emulator = bayesinv.load_network(problem, "emulator", tmp_path)
    assert float(emulator({"x": 1.5})["x"]) == pytest.approx(15, abs=0.3)


def test_training_stops_early_once_it_overfits(tmp_path, paper):
    settings = {"simulations": 100, "steps": 3000, "batch": 64, "width": 64}
    assert bayesinv.train(paper, "point", out=tmp_path, **settings).steps < 1500


def test_training_from_a_simulation_file(tmp_path, command):
    assert command("simulate", "ganymede", "-n", "3e3", "--out", "set.nc", "--seed", 0).status == 0
    words = ["--network", "emulator", "--data", "set.nc", "--out", "nets", "--steps", 5]
    assert command("train", "ganymede", *words).status == 0
    assert store.read_card(tmp_path / "nets/emulator.json").simulations == 3000
    refused = command("train", "ganymede-paper", *words)
    assert refused.status == 2 and "set.nc: was simulated with another prior" in refused.err


def test_dropout_drops_two_units_in_a_hundred():
    with loop.seeded(0):
        kept = regressors._SparseDropout()(torch.ones(2000, 128))
    assert (kept == 0).double().mean().item() == pytest.approx(0.02, abs=0.001)
    assert kept.mean().item() == pytest.approx(1, abs=0.001)


def test_the_point_estimate_beats_the_published_errors(paper):
    truth = paper.prior.sample(100_000, seed=123)
    predicted = bayesinv.load_network(paper, "point").predict(paper.forward(truth))
    limits = [2.8 / 2, 11.5, 0.05, 9.5, 6.0, 0.1 / 2, 39.8, 18.8]
    for name, limit in zip(paper.prior.names, limits, strict=False):
        assert np.abs(predicted[name] - truth[name]).mean() < limit, name


def test_the_emulator_is_one_function_in_torch_and_in_a_users_pymc_model(paper):
    emulator = bayesinv.load_network(paper, "emulator")
    model = {name: x[0] for name, x in paper.prior.sample(1, seed=4).items()}
    exact = paper.forward(model)
    observed = {name: (exact[name][0], 0.01 * exact[name][0]) for name in ("h2", "libration")}
    for name, value in emulator(model).items():
        assert value.item() == pytest.approx(exact[name][0], rel=0.005)

    thickness = torch.tensor(model["shell_thickness"] + 1, requires_grad=True)
    expected = emulator.log_likelihood(model | {"shell_thickness": thickness}, observed)
    expected.backward()
    with pm.Model() as mine:
        variable = pm.Flat("d")
        pm.Potential(
            "fit", emulator.log_likelihood(model | {"shell_thickness": variable}, observed)
        )
    point = {"d": thickness.item()}
    assert mine.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(expected.item(), abs=1e-2)
    assert mine.compile_dlogp(mode="FAST_COMPILE")(point) == pytest.approx(
        thickness.grad.item(), rel=1e-2
    )


def test_the_emulators_error_widens_the_likelihood(paper):
    emulator = bayesinv.load_network(paper, "emulator")
    data = (GaussianData.independent(("k2",), np.array([0.5]), sigma) for sigma in (1e-9, 0.1))
    widths = [1 / abs(emulator.gaussian(each)[1]).max() for each in data]
    assert 2e-5 < widths[0] < 2e-3
    assert widths[1] == pytest.approx(0.1, rel=1e-3)


def test_the_emulator_refuses_a_value_that_it_would_ignore(paper):
    values = paper.prior.sample(1, seed=0) | {"molality": 0.5}
    with pytest.raises(InputError, match="unknown parameter 'molality'"):
        bayesinv.load_network(paper, "emulator")(values)


def test_any_torch_module_has_gradients_in_pytensor():
    with loop.seeded(0):
        module = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    x, at = pt.dvector(), torch.tensor([0.1, -0.4, 2.0], requires_grad=True)
    cost = (bayesinv.TorchOp(module)(x) ** 2).sum()
    value, gradient = pytensor.function([x], [cost, pt.grad(cost, x)], mode="FAST_COMPILE")(
        at.tolist()
    )
    expected = (module(at) ** 2).sum()
    expected.backward()
    assert value == pytest.approx(expected.item())
    np.testing.assert_allclose(gradient, at.grad, rtol=1e-5)
