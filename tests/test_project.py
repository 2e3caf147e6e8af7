"""The docs' examples run, and imports go one way."""

import ast
import graphlib
import re
import runpy
import shlex
import shutil
import sys

import pytest
from support import ROOT, SMALL

import bayesinv
from bayesinv.core.user_model import UserModel

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    "cli",
    "workflows",
    "report",
    "problems",
    "methods",
    "checks",
    "networks",
    "execution",
    "io",
    "core",
    "physics",
]


def imports():
    """The modules of ours that each of ours imports, at the top or inside a function."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "bayesinv").rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                named = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[module] |= {name if name in paths else node.module for name in named}
            elif isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
        graph[module] &= paths.keys() - {"bayesinv"}
    return graph


def test_imports_go_one_way_and_make_no_circle():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100
    for module, imported in graph.items():
        if (layer := [*module.split("."), ""][1]) in LAYERS:
            allowed = LAYERS[LAYERS.index(layer) :]
            allowed = allowed if layer in ("problems", "physics") else allowed[:-1]
            assert {name.split(".")[1] for name in imported} <= set(allowed), module


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, command, tmp_path, monkeypatch):
    """Python and console blocks run. Those marked "sh" take minutes, or need other files."""
    monkeypatch.setattr(
        UserModel, "training", lambda self, kind: SMALL | {"steps": 200}, raising=False
    )
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    text, names = page.read_text(), {}
    for kind, code in re.findall(r"```(python|console)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(code, names)
        for line in re.findall(r"^\$ bayesinv (.*)", code, re.MULTILINE):
            assert (
                command(
                    *shlex.split(line), *(["--seed", 0] if line.startswith("invert") else [])
                ).status
                == 0
            ), line
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists(), link


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert [
        name for name in bayesinv.__all__ if f"`{name}" not in text or not getattr(bayesinv, name)
    ] == []


def test_the_demo(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["ganymede.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/ganymede.py"))
    for name in ("measured", "synthetic-juice"):
        assert bayesinv.load_result(tmp_path / f"{name}.nc").attrs["verdict"] == "trusted"
        assert len(list((tmp_path / name).glob("*.png"))) == 6
    assert "SYNTHETIC" in (tmp_path / "synthetic-juice.html").read_text()
