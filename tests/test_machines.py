"""Machines that differ from a developer's: a read-only home, unusual settings of torch."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import ROOT, SMALL, Linear

import bayesinv
from bayesinv.networks import loop

# Permissions mean nothing to root, so the package's folder refuses in another way.
READ_ONLY = """
import os, sys, tempfile
package, access, temporary = sys.argv[1], os.access, tempfile.TemporaryFile
os.access = lambda path, mode: not str(path).startswith(package) and access(path, mode)
def refusing(*arguments, dir="", **options):
    if dir.startswith(package):
        raise PermissionError(dir)
    return temporary(*arguments, dir=dir, **options)
tempfile.TemporaryFile = refusing
import numba
import bayesinv.physics.ocean.tides
import pymc, arviz, matplotlib.figure
"""


@pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX home")
def test_it_runs_with_a_read_only_install_and_home(tmp_path):
    environment = {"HOME": "/dev/null/home", "TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    words = [sys.executable, "-c", READ_ONLY, str(ROOT / "bayesinv")]
    done = subprocess.run(
        words, env=environment | {"PATH": os.environ["PATH"]}, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert list(tmp_path.glob("bayesinv-*/numba/*"))


def test_every_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.split("[>=]", line)[0].lower() for line in project["dependencies"]}
    imported = set()
    for path in (ROOT / "bayesinv").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [x.name for x in node.names]
                imported |= {name.partition(".")[0] for name in names}
    others = imported - sys.stdlib_module_names - {"bayesinv", "distributed"}  # an extra
    packages = {"alma": "pyalma3", "sklearn": "scikit-learn"}
    assert {packages.get(name, name).replace("_", "-") for name in others} <= declared


def train(folder):
    bayesinv.train(Linear.problem(), "mdn", out=folder, **SMALL | {"steps": 30, "simulations": 500})


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="an older torch")
def test_training_leaves_a_programs_own_precision(tmp_path):
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        train(tmp_path)
        assert products.fp32_precision == "tf32"
    finally:
        products.fp32_precision = before


def test_an_unusable_gpu_leaves_training_to_the_cpu(tmp_path, monkeypatch, caplog):
    def broken():
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    for name in ("current_device", "get_rng_state"):
        monkeypatch.setattr(torch.cuda, name, broken)
    train(tmp_path)
    assert "training on the CPU" in caplog.text


def test_threads_do_not_share_torchs_random_numbers():
    def draw(seed):
        with loop.seeded(seed):
            return [torch.randn(20_000).sum().item() for _ in range(30)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, range(8))) == list(map(draw, range(8)))
