import base64
import functools
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import ROOT, draws

import bayesinv
from bayesinv.execution import simulation_files
from bayesinv.io import arviz

MOI = ROOT / "examples/data/ganymede_moi.csv"
SCRIPT = """
import bayesinv, scipy.stats
mine = bayesinv.Problem(
    {"a": scipy.stats.uniform(-1, 2)},
    lambda p: {"=<b>y": p["a"] ** 3},
    units={"a": "<script>$x"},
)
"""


@pytest.fixture(scope="module")
def result(ganymede):
    return bayesinv.invert(ganymede, MOI, seed=1)


def test_problems(command):
    assert "ganymede-paper" in command("problems").out
    described = command("problems", "ganymede").out
    assert re.search(r"molality +mol/kg +LogUniform\(0.01", described)
    assert "Trained networks: emulator, npe, mdn, dropout" in described


def test_invert_gives_the_python_result_and_keeps_earlier_files(command, tmp_path, result):
    first, second = (command("invert", "ganymede", MOI, "--seed", seed) for seed in (1, 2))
    assert (first.status, second.status) == (0, 0)
    assert re.search(r"core_radius +km .* 1\.\dx", first.out) and "Verdict: trusted" in first.out
    saved = bayesinv.load_result(tmp_path / "ganymede_moi-smc.nc")
    xr.testing.assert_identical(saved["posterior"].dataset, result["posterior"].dataset)
    assert bayesinv.load_result(tmp_path / "ganymede_moi-smc-2.nc").attrs["seed"] == 2


@pytest.mark.parametrize(
    ("row", "more", "words"),
    [
        ("mio,0.31,0.01,", [], "unknown observable 'mio'"),
        ("moi,0.31,0,", [], "sigma of moi"),
        ("libration,7,1,s", [], "unit 's'"),
        ("moi,0.31,0.01,", ["--method", "hmc"], "unknown method"),
        ("moi,0.31,0.01,", ["--draws", 10**9], "draws must be"),
        ("moi,0.31,0.01,", ["--seed", -1], "seed must be"),
        ("moi,0.31,0.01,", ["--resample", "core"], "unknown parameter 'core'"),
        ("moi,0.31,0.01,", ["--out", "in.csv"], "is an input"),
        ("moi,0.31,0.01,", ["--out", "in.csv/x.nc"], "cannot write"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(command, tmp_path, row, more, words):
    (tmp_path / "in.csv").write_text(f"observable,value,sigma,unit\n{row}\n")
    outcome = command("invert", "ganymede", "in.csv", *more)
    assert outcome.status == 2 and words in outcome.err and outcome.err.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("sigma", [0.0028, 1e-7])
def test_impossible_data_exits_3_and_is_named(command, tmp_path, sigma):
    (tmp_path / "in.csv").write_text(f"observable,value,sigma\nk2,0.5,0.05\nmoi,0.45,{sigma}\n")
    outcome = command("invert", "ganymede", "in.csv", "--out", "r.nc", "--seed", 0)
    assert outcome.status == 3 and "explains the data: moi = 0.45" in outcome.out
    assert bayesinv.load_result(tmp_path / "r.nc").attrs["verdict"] == "untrusted"


def test_arviz_opens_a_result(tmp_path, result):
    bayesinv.save_result(result, tmp_path / "r.nc")
    library, _ = arviz.load()
    opened = library.from_netcdf(tmp_path / "r.nc")
    assert float(library.rhat(opened)["core_radius"]) < 1.01
    assert opened.posterior["core_radius"].attrs["units"] == "km"
    replicated, model = (result[group]["moi"] for group in ("posterior_predictive", "predictions"))
    assert float((replicated - model).std()) == pytest.approx(0.0028, rel=0.05)


def test_save_load_and_save_again_are_equal(tmp_path, result):
    tree = result.copy()
    tree.attrs = tree.attrs | {"a": None, "b": True, "c": {"d": [1, None]}, "e": Path("x/y")}
    bayesinv.save_result(tree, tmp_path / "1.nc")
    first = bayesinv.load_result(tmp_path / "1.nc")
    bayesinv.save_result(first, tmp_path / "1.nc")
    xr.testing.assert_identical(bayesinv.load_result(tmp_path / "1.nc"), first)
    assert (first.attrs["a"], first.attrs["c"], first.attrs["e"]) == (
        "null",
        '{"d": [1, null]}',
        "x/y",
    )
    np.testing.assert_array_equal(draws(first, "core_radius"), draws(result, "core_radius"))


@pytest.mark.parametrize("kind", ["truncated", "foreign", "text", "simulations", "absent"])
def test_a_file_that_is_no_result_is_explained(command, tmp_path, result, ganymede, kind):
    path = tmp_path / "r.nc"
    if kind == "truncated":
        bayesinv.save_result(result, path)
        path.write_bytes(path.read_bytes()[:200_000])
    elif kind == "foreign":
        xr.Dataset({"x": ("t", [1.0])}).to_netcdf(path, engine="h5netcdf")
    elif kind == "text":
        path.write_text("hello")
    elif kind == "simulations":
        bayesinv.simulate(ganymede, 10, path)
    outcome = command("report", "r.nc")
    assert outcome.status == 2 and outcome.err.startswith("error: r.nc: ")


def test_simulate_matches_the_forward_model(tmp_path, paper):
    bayesinv.simulate(paper, 140_001, tmp_path / "s.nc", seed=0)
    data = xr.load_dataset(tmp_path / "s.nc", engine="h5netcdf")
    assert len(np.unique(data["core_radius"])) == 140_001 and data["libration"].max() < 4600
    for name, expected in paper.forward(data).items():
        np.testing.assert_allclose(data[name], expected, rtol=1e-12)


def test_an_interrupted_simulate_harms_no_earlier_file_and_resumes(tmp_path, paper, monkeypatch):
    out, n = tmp_path / "s.nc", 3_000_000
    out.write_text("earlier")
    record = tmp_path / ".s.nc.unfinished/checkpoint.sqlite"
    words = [
        sys.executable,
        "-m",
        "bayesinv",
        "simulate",
        "ganymede-paper",
        "-n",
        str(n),
        "--out",
        out,
    ]
    # A job that a shell runs in the background ignores Ctrl-C, and its children inherit that.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        for _ in range(12_000):
            if record.exists() and re.search(rb"done[^\0]", record.read_bytes()):
                break
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0 and out.read_text() == "earlier"

    blocks, starts = simulation_files._blocks, []
    monkeypatch.setattr(
        simulation_files, "_blocks", lambda *given: starts.append(given[3]) or blocks(*given)
    )
    bayesinv.simulate(paper, n, out)
    assert starts[0] > 0 and list(tmp_path.iterdir()) == [out]
    resumed = xr.load_dataset(out, engine="h5netcdf")
    bayesinv.simulate(paper, n, out, int(resumed.attrs["seed"]))
    assert resumed.identical(xr.load_dataset(out, engine="h5netcdf"))


def test_the_report_is_one_page_and_users_text_stays_text(command, tmp_path):
    (tmp_path / "my.py").write_text(SCRIPT)
    (tmp_path / "in.csv").write_text("observable,value,sigma\n=<b>y,0.1,0.1\n")
    outcome = command(
        "compare",
        "my.py:mine",
        "in.csv",
        "--methods",
        "npe,emcee",
        "--out",
        "c",
        "--networks",
        "none",
    )
    assert outcome.status == 3 and re.search(r"npe +failed", outcome.out)
    assert re.search(r"emcee +exact .* trusted", outcome.out)
    assert command("report", "c/smc.nc").status == 0
    page = (tmp_path / "c/smc.html").read_text()
    assert "<script>" not in page and "<b>" not in page and "&lt;script&gt;" in page
    images = re.findall(r'src="data:image/png;base64,([^"]+)"', page)
    assert len(images) == page.count("src=") == 4
    assert all(base64.b64decode(image).startswith(b"\x89PNG") for image in images)


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"numpy", "numba", "xarray"}),
        (
            ["invert", "ganymede", str(MOI)],
            {"torch", "pymc", "sbi", "matplotlib", "arviz", "distributed"},
        ),
    ],
)
def test_commands_load_only_what_they_use(tmp_path, words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "bayesinv", *words]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded and not loaded & unwanted
