"""Finding the user's own code behind a model, so that an edit to it is noticed."""

import ast
import dis
import functools
import inspect
import linecache
import math
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bayesinv.core.digest import digest

_MOST_OBJECTS, _MOST_DEPTH = 20_000, 60
_PACKAGE = Path(__file__).resolve().parents[1]
_WRAPPED = ("__wrapped__", "py_func", "pyfunc", "fget", "__func__")
"""Where decorators, numba, ``np.vectorize`` and the like keep the function that they wrap."""
_ITEM = "[]"

in_worker = ContextVar("in_worker", default=False)
"""A worker has only a copy of the code, whose digest may differ. The main process checks it."""

Names = tuple[str, ...]
"""The variables, attributes and keys by which a value was reached."""


@functools.lru_cache(maxsize=4096)
def is_users(filename: str) -> bool:
    """Whether a source file is the user's own, and not Python's, a library's or this package's."""
    if filename.startswith("<"):  # typed at a prompt, unless it is Python's own
        return not filename.startswith(("<frozen", "<built-in"))
    path = Path(os.path.realpath(filename))
    installed = (_PACKAGE, Path(sysconfig.get_path("stdlib")).resolve())
    return not (
        {"site-packages", "dist-packages"} & set(path.parts)
        or any(map(path.is_relative_to, installed))
    )


def is_users_module(module: object) -> bool:
    filename = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(filename, str) and is_users(filename)


def code_digest(model: object, tables: bool = False) -> str:
    """Of the user's code that ``model`` can reach, or "" if there is none.

    It covers the functions' instructions, the top-level statements that assign the names they use,
    and the real numbers and switches that they refer to; with ``tables``, also those in arrays and
    dictionaries. Comments and layout do not count. Nor do whole numbers, text and lists as they
    stand at run time, which are often counters, file names and logs; a change in one that matters
    shows in the outputs of trial models.
    """
    if in_worker.get():
        return ""
    walk = _Walk()
    walk.visit((), model, False)
    constants = [
        (names[-1], value)
        for names, value in walk.values
        if not walk.changing.intersection(names)
        and (tables or not (_ITEM in names or isinstance(value, np.ndarray)))
    ]
    parts = sorted(walk.code | set(map(digest, constants)))
    return f"{sys.implementation.cache_tag} {digest(parts)}" if walk.code else ""


def same_code(first: str, second: str) -> bool:
    """Digests that different versions of Python made, or missing ones, pass uncompared."""
    return first == second or first.partition(" ")[0] != second.partition(" ")[0]


class _Walk:
    def __init__(self) -> None:
        self.code: set[str] = set()
        self.values: list[tuple[Names, Any]] = []
        self.changing: set[str] = set()
        """Names that the code changes as it runs. They are its state, and not its constants."""
        self._seen: dict[tuple[int, bool], object] = {}

    def visit(self, names: Names, value: Any, users: bool) -> None:
        """``users`` says whether it is the user's code that refers to ``value``."""
        if isinstance(value, bool | float | np.floating | np.ndarray):
            if users and (isinstance(value, np.ndarray) or math.isfinite(value)):
                self.values.append((names, value))
            return
        if (id(value), users) in self._seen or len(self._seen) > _MOST_OBJECTS:
            return
        self._seen[id(value), users] = value
        if len(names) < _MOST_DEPTH:
            members = self._function(value) if type(value) is FunctionType else _held(value, users)
            for name, member, theirs in members:
                # What a function refers to does not depend on how the function was reached.
                before = ("",) * len(names) if type(value) is FunctionType else names
                self.visit((*before, *name), member, theirs)

    def _function(self, function: FunctionType) -> Iterator[tuple[Names, Any, bool]]:
        code = function.__code__
        generated = code.co_filename == "<string>" and code.co_name.startswith("__")
        users = is_users(code.co_filename) and not generated
        members: list[tuple[str, Any]] = [("", getattr(function, "__wrapped__", None))]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                members.append((name, cell.cell_contents))
            except ValueError:  # a variable that has no value yet
                continue
        if users:
            bodies = list(_nested(code))
            self.code.add(digest([_instructions(body) for body in bodies]))
            if code.co_name not in ("__init__", "__post_init__"):
                self.changing.update(name for body in bodies for name in _changed(body))
            members += [
                ("defaults", function.__defaults__),
                *(function.__kwdefaults__ or {}).items(),
            ]
            mentioned = sorted({name for body in bodies for name in body.co_names})
            for space in _namespaces(function, mentioned, [value for _, value in members]):
                members += [(name, space[name]) for name in mentioned if name in space]
                statements = _assignments(str(space.get("__file__")))
                self.code.update(digest(statements[x]) for x in mentioned if x in statements)
        return (((name,), member, users) for name, member in members)


def _namespaces(function: FunctionType, mentioned: list[str], closure: list) -> list[dict]:
    """A function's global variables, and those of the user's modules that it mentions."""
    spaces = [function.__globals__]
    candidates = [*closure, *map(sys.modules.get, mentioned)]
    for space in spaces:  # which grows, with each module once
        for module in (*candidates, *map(space.get, mentioned)):
            own = isinstance(module, ModuleType) and is_users_module(module)
            if own and not any(vars(module) is known for known in spaces):
                spaces.append(vars(module))
    return spaces


def _held(value: Any, users: bool) -> Iterator[tuple[Names, Any, bool]]:
    """What an object other than a function holds, and whether each member is the user's."""
    if value is None or isinstance(value, ModuleType | str | bytes | int | set):
        return
    if isinstance(value, tuple):
        yield from (((str(i),), x, users) for i, x in enumerate(value))
    elif isinstance(value, list):
        yield from ((("",), x, users) for x in value[:100] if callable(x))
    elif isinstance(value, dict):
        yield from (((_ITEM, key), x, users) for key, x in list(value.items()) if type(key) is str)
    elif isinstance(value, functools.partial):
        yield from ((("",), value.func, users), (("arguments",), value.args, True))
        yield from (((key,), x, True) for key, x in value.keywords.items())
    elif isinstance(value, MethodType):
        yield from ((("",), value.__func__, users), (("",), value.__self__, users))
    else:
        kinds = (value if isinstance(value, type) else type(value)).__mro__
        own = [kind for kind in kinds if _is_users_class(kind)]
        yield from (((key,), x, True) for kind in own for key, x in vars(kind).items())
        if isinstance(value, type):
            return
        if own or type(value).__module__.startswith("bayesinv."):
            attributes = getattr(value, "__dict__", {})
            yield from (((key,), x, bool(own)) for key, x in list(attributes.items()))
        for key in _WRAPPED:
            wrapped = inspect.getattr_static(value, key, None)
            if inspect.ismemberdescriptor(wrapped):
                wrapped = getattr(value, key, None)
            if callable(wrapped):
                yield ("",), wrapped, users


def _changed(code: CodeType) -> Iterator[str]:
    """The outer variables and the attributes that code assigns to, or to an item of."""
    steps = list(dis.get_instructions(code))

    def start(step: dis.Instruction) -> object:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    items = {start(step) for step in steps if step.opname in ("STORE_SUBSCR", "STORE_SLICE")}
    for step in steps:
        action, _, place = step.opname.partition("_")
        if place in ("GLOBAL", "DEREF", "ATTR") and (action == "STORE" or start(step) in items):
            yield step.argval


def _is_users_class(kind: type) -> bool:
    """A script that was run by its path leaves no module behind, and a notebook's has no file."""
    module = sys.modules.get(kind.__module__)
    if kind.__module__.partition(".")[0] in sys.stdlib_module_names - {"__main__"}:
        return False
    if module is None or kind.__module__ == "__main__":
        return bool(kind.__flags__ & (1 << 9))  # made by a class statement, and not compiled
    return is_users_module(module)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[Any]:
    """Without line numbers, and without constants that no instruction uses, as a docstring."""
    return [
        (step.opname, None if isinstance(step.argval, CodeType) else step.argval)
        for step in dis.get_instructions(code)
        if step.opname != "NOP"
    ]


def _assignments(filename: str) -> dict[str, list[str]]:
    """The text of the top-level statements of a source file that assign each name."""
    linecache.checkcache(filename)
    return _parsed("".join(linecache.getlines(filename))) if filename.endswith(".py") else {}


@functools.lru_cache(maxsize=64)
def _parsed(source: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # the file is being edited
        return found
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for node in (node for target in targets for node in ast.walk(target)):
                if isinstance(node, ast.Name):
                    found.setdefault(node.id, []).append(ast.unparse(statement))
    return found
