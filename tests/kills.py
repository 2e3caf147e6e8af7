"""Kill each command at random moments, fill the disk under it, and compare what it ends with.

Usage: python tests/kills.py KILLS [COMMAND ...]   (POSIX only)

Each run is a fork of this process, which has already loaded the libraries. A limit on the size of
files stands in for a full disk.
"""

import io
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="agg")

import xarray as xr
from support import edited

from bayesinv import cli

MODEL = """
import os, time
import bayesinv

def forward(p):
    n = len(p["a"])
    time.sleep(n * float(os.environ["SECONDS_A_CALL"]))
    with open("calls", "ab") as log:
        log.write(b"." * n)
    return {"y": p["a"] ** 2}

problem = bayesinv.Problem({"a": bayesinv.Uniform(0.1, 1)}, forward, batched=True)
"""
FILES = {
    "my.py": MODEL,
    "in.csv": "observable,value,sigma\ny,0.3,0.05\n",
    "rows.csv": "name,y,y_sigma\n" + "".join(f"r{i},{0.2 + i / 50},0.05\n" for i in range(20)),
}
COMMANDS = {
    "invert": "invert my.py:problem in.csv --seed 1",
    "budget": "invert my.py:problem in.csv --seed 1 --budget 6000 --out out/a.nc",
    "compare": "compare my.py:problem in.csv --methods emcee --draws 400 --seed 1 --out out",
    "calibrate": "calibrate my.py:problem -n 10 --relative-error 0.2 --seed 1",
    "catalogue": "catalogue my.py:problem rows.csv --draws 1000 --seed 1 --out out",
    "simulate": "simulate my.py:problem -n 40000 --seed 1 --out out/a.nc",
    "train": "train my.py:problem --network mdn --simulations 9000 --steps 200 --width 8 --out out",
    "mhd": "mhd edited.toml --runs 4 --out out",
}
MODEL_SECONDS = 4.0  # of a whole run


def run(words):
    """The exit status, and what was said on stderr."""
    sys.argv, said = ["bayesinv", *words.split()], io.StringIO()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(said):
            cli.main()
    except SystemExit as stop:
        return stop.code, said.getvalue()


def forked(words, kill_after=None, room=None):
    """The exit status, or None if it was killed."""
    if not (child := os.fork()):
        status = 1
        try:
            if room is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
                Path("calls").unlink(missing_ok=True)
                Path("calls").symlink_to(os.devnull)
            status, said = run(words)
            if status == 2 and (said.count("error: ") != 1 or "cannot be written" not in said):
                print(said, flush=True)
                status = 1
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(status)
    deadline = time.monotonic() + (kill_after or 600)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
        time.sleep(0.005)
    status = os.waitstatus_to_exitcode(ended[1])
    return None if status == -signal.SIGKILL and kill_after else status


def prepare(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in (FILES | {"calls": ""}).items():
        (folder / name).write_text(text)
    edited(folder, "europa", ("box = 16", "box = 10\nduration = 1"))


def outputs():
    """What is in the folder. Hidden files count, so that anything left behind shows."""
    found = {}
    for path in sorted(Path().rglob("*")):
        if path.suffix == ".nc":
            with xr.open_datatree(path, engine="h5netcdf") as tree:
                found[str(path)] = {
                    (node.path, name): x.values.tolist()
                    if x.dtype.kind in "OU"
                    else x.values.tobytes()
                    for node in tree.subtree
                    for name, x in node.variables.items()
                }
        elif "__pycache__" not in path.parts:
            exact = path.suffix == ".safetensors" or path.name == "catalogue.csv"
            found[str(path)] = path.read_bytes() if exact else None
    return found


def written(expected):
    """A run may be killed after its last output, and a command with no --out then starts anew."""
    return all(Path(name).exists() for name in expected)


def test(name, kills, folder, rng):
    words = COMMANDS[name]
    os.environ["SECONDS_A_CALL"] = "0"
    prepare(folder)
    with chdir(folder):
        good, said = run(words)
        assert good in (0, 3), said
        expected, calls = outputs(), Path("calls").stat().st_size
        largest = max(path.stat().st_size for path in Path().rglob("*") if path.name != "calls")
    pace = MODEL_SECONDS / max(calls, 1)
    os.environ["SECONDS_A_CALL"], done, repeats, span = str(pace), 0, [0.0], MODEL_SECONDS
    while done < kills:
        prepare(folder)
        with chdir(folder):
            before, limit = done, span / 2
            while (
                status := forked(words, rng.uniform(0.01, limit) if done < kills else None)
            ) is None:
                done, limit = done + 1, 1.15 * limit
                if "--out" not in words and written(expected):
                    break
            else:
                assert status == good, f"{name}: exit status {status}"
                found = outputs()
                assert found == expected, f"{name}: {found.keys() ^ expected.keys() or 'differs'}"
            assert outputs().items() >= expected.items(), name
            repeats.append((Path("calls").stat().st_size - calls) / max(done - before, 1))
            span *= 1 if done > before else 0.7
    os.environ["SECONDS_A_CALL"] = "0"
    rooms = [int(largest * rng.uniform(0, 1) ** 2) for _ in range(-(-kills // 4))]
    for room in rooms:
        prepare(folder)
        with chdir(folder):
            assert (status := forked(words, room=room)) == 2, f"{name}: {status}, with {room} bytes"
            assert forked(words) == good and outputs() == expected, f"{name}: after a full disk"
    worst = max(repeats)
    print(
        f"{name}: {done} kills and {len(rooms)} full disks ended with the same result; "
        f"a kill repeated up to {worst / max(calls, 1):.1%} of the calls, or {worst * pace:.2f} s",
        flush=True,
    )
    assert worst <= 0.1 * calls or worst * pace < 2


if __name__ == "__main__":
    names, rng = sys.argv[2:] or list(COMMANDS), random.Random(0)
    each = -(-int(sys.argv[1]) // len(names))
    with tempfile.TemporaryDirectory() as temporary:
        tempfile.tempdir = os.environ["XDG_DATA_HOME"] = temporary
        for name in names:
            test(name, each, Path(temporary, "work"), rng)
