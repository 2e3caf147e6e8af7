"""The checkpoint store, the digest of a user's code, and files on a disk that fails."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import ROOT

from bayesinv import InputError
from bayesinv.core.user_code import code_digest
from bayesinv.execution.checkpoint import BusyError, Checkpoint
from bayesinv.io import files

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and users")


def python(code, *arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    words = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, env=environment, **options)


def leave(folder, seed=None, **job):
    with Checkpoint(folder) as checkpoint:
        seed = checkpoint.begin(seed, **job)
        checkpoint.put("work", [1, 2])
    return seed


def test_a_job_gets_back_its_own_records_and_seed(tmp_path, caplog):
    data = np.zeros(5000)
    seed = leave(tmp_path / "run", data=data)
    with Checkpoint(tmp_path / "run") as checkpoint:
        assert checkpoint.begin(None, data=data.copy()) == seed
        assert checkpoint.get("work") == [1, 2]
    data[2500] = 1e-300
    with Checkpoint(tmp_path / "run") as checkpoint:
        checkpoint.begin(None, data=data)
        assert checkpoint.get("work") is None and "differs in its data" in caplog.text
        checkpoint.finish()
    with Checkpoint(tmp_path / "run") as checkpoint:
        assert checkpoint.begin(None, data=0 * data) == seed  # the other job left this one alone
        checkpoint.finish()
    assert not list(tmp_path.iterdir())


def test_it_leaves_nothing_without_work_and_removes_only_its_own_files(tmp_path):
    with Checkpoint(tmp_path / "a" / "b") as checkpoint:
        checkpoint.begin(0)
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with Checkpoint(tmp_path) as checkpoint:
        checkpoint.begin(0)
        checkpoint.put("work", 1)
        checkpoint.commit()
        checkpoint.finish()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_second_writer_is_refused(tmp_path):
    other = "import sys; from bayesinv.execution.checkpoint import Checkpoint as C; C(sys.argv[1])"
    with Checkpoint(tmp_path) as checkpoint:
        checkpoint.begin(0)
        for _ in range(2):  # before the first commit, and after it
            with pytest.raises(BusyError):
                Checkpoint(tmp_path)
            assert "another run is at work" in python(other, tmp_path).stderr
            checkpoint.put("work", 1)
            checkpoint.commit()
    assert python(other, tmp_path).returncode == 0


@pytest.mark.parametrize("damage", ["cut", "overwritten", "flipped"])
def test_a_damaged_checkpoint_costs_only_its_work(tmp_path, damage):
    with Checkpoint(tmp_path) as checkpoint:
        checkpoint.begin(0)
        checkpoint.put("work", b"x" * 50_000)
    path = tmp_path / "checkpoint.sqlite"
    whole = path.read_bytes()
    spoilt = {"cut": whole[:20_000], "flipped": whole.replace(b"xx", b"xy", 1)}
    path.write_bytes(spoilt.get(damage, b"?" * 9999))
    with Checkpoint(tmp_path) as checkpoint:
        checkpoint.begin(0)
        assert checkpoint.get("work") is None
        checkpoint.put("work", 3)
        assert checkpoint.get("work") == 3


MODEL = """
import functools
import numba
import numpy as np
import helper

EDGE = 9
TABLE = np.arange(3.0)
calls, seconds, scratch, log = 0, {"spent": 0.0}, np.zeros(2), []

class Layer:
    def __init__(self, depth):
        self.depth, self.last = depth, 0.0
    def __call__(self, a):
        self.last = a
        return a * self.depth + 7

@numba.njit
def fast(a):
    return a + 11

@functools.cache
def slow(a):
    return a + 13

def make(bump):
    layer = Layer(2.5)
    def forward(a):
        "A docstring."
        global calls
        calls += 1  # a comment
        seconds["spent"] += a
        scratch[:] = a
        log.append(a)
        rare = fast(a) if a > EDGE else 0
        return layer(a) + helper.rare(a) + bump + rare + slow(a) + TABLE[1]
    return forward

model = make(0.25)
unused = 17
"""
HELPER = "def rare(a):\n    return a if a < 19 else 0\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    import runpy

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(old="", new=""):
        assert old in MODEL + HELPER
        (tmp_path / "model.py").write_text(MODEL.replace(old, new))
        (tmp_path / "helper.py").write_text(HELPER.replace(old, new))
        sys.modules.pop("helper", None)
        return runpy.run_path(str(tmp_path / "model.py"), run_name="model")["model"]

    yield run
    sys.modules.pop("helper", None)


@pytest.mark.parametrize(
    "edit",
    [
        ("EDGE = 9", "EDGE = 10"),
        ("a > EDGE", "a >= EDGE"),
        ("Layer(2.5)", "Layer(2.75)"),
        ("+ 7", "+ 70"),
        ("+ 11", "+ 110"),
        ("+ 13", "+ 130"),
        ("a < 19", "a < 190"),
        ("make(0.25)", "make(0.5)"),
        ("arange(3.0)", "arange(30.0)"),
    ],
    ids=lambda edit: edit[0],
)
def test_an_edit_to_anything_that_a_function_uses_is_noticed(load, edit):
    assert code_digest(load()) != code_digest(load(*edit))


def test_comments_other_code_and_the_functions_own_state_do_not_count(load):
    model = load()
    before = code_digest(model, tables=True)
    model(1.5)
    assert code_digest(model, tables=True) == before
    for edit in [("a comment", "more\n\n"), ("A docstring", "Text"), ("unused = 17", "other = 1")]:
        assert code_digest(load(*edit), tables=True) == before
    model.__globals__["TABLE"][2] = 5
    assert code_digest(model, tables=True) != before
    assert code_digest(np.sum) == ""


@posix
@pytest.mark.parametrize("room", [0, 500, 3000, 30_000, 500_000])
def test_a_full_disk_under_a_netcdf_file_is_one_error(tmp_path, room):
    (tmp_path / "a.nc").write_text("earlier")
    code = """
        import resource, sys, numpy as np, xarray as xr
        from bayesinv.io.netcdf import write_netcdf
        data = xr.Dataset({f"v{i}": ("x", np.ones(3000)) for i in range(20)}, {"s": ["a", "b"]})
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), -1))
        try:
            write_netcdf({"/": data, "more": data}, "a.nc")
        except ValueError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        write_netcdf({"/": data}, "b.nc")
    """
    done = python(code, room, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "") and "cannot be written" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nc", "b.nc"]
    assert (tmp_path / "a.nc").read_text() == "earlier"
    assert xr.load_dataset(tmp_path / "b.nc", engine="h5netcdf")["v19"].sum() == 3000


def test_a_file_that_another_program_holds_open_loses_neither_version(tmp_path, monkeypatch):
    path, replace = tmp_path / "a.csv", Path.replace
    path.write_text("old")

    def as_on_windows(source, target):
        if target == path:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(InputError, match=r"has it open.*a-2\.csv"), files.atomic(path) as partial:
        partial.write_text("new")
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {"a.csv": "old", "a-2.csv": "new"}
