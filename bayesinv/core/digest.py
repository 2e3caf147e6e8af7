"""A short, repeatable summary of data, for noticing that it has changed."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

_MOST_DEPTH = 40


def digest(data: object) -> str:
    """Of plain data: numbers, text, arrays, and containers and objects that hold them.

    >>> digest({"a": np.zeros(9999)}) == digest({"a": np.eye(1, 9999, 5000)[0]})
    False
    """
    total = hashlib.sha256()
    for part in _data_parts(data, _MOST_DEPTH):
        total.update(part)
    return total.hexdigest()


def _data_parts(data: Any, depth: int) -> Iterator[Any]:
    members: Any = ()
    if isinstance(data, np.ndarray) and not data.dtype.hasobject:
        yield repr((data.shape, data.dtype.str)).encode()
        yield data.tobytes()
    elif isinstance(data, bytes):
        yield data
    elif data is None or isinstance(data, str | int | float | complex | np.generic | PurePath):
        yield f"{data.item() if isinstance(data, np.generic) else data!r},".encode()
    elif isinstance(data, Mapping):
        members = data.items()
    elif isinstance(data, list | tuple | np.ndarray):
        members = data
    elif hasattr(type(data), "__array__"):
        members = (np.asarray(data),)
    elif isinstance(data, set | frozenset):
        members = sorted(data, key=repr)
    else:
        members = (type(data).__name__, getattr(data, "__dict__", None))
    yield b"("
    for member in members if depth else ():
        yield from _data_parts(member, depth - 1)
    yield b")"
