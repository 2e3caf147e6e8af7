"""Reading text within a limit, and writing so that a file is either whole or untouched."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayesinv.core.errors import InputError

PathLike = str | os.PathLike[str]


def packaged(folder: str) -> Path:
    """``priors`` or ``surrogates``: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_bytes(path: PathLike, most_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path") from None
    if len(content) > most_bytes:
        raise InputError(f"is larger than the limit of {most_bytes / 1e6:g} MB; check the path")
    return content


def read_text(path: PathLike, most_bytes: int) -> str:
    return decode(read_bytes(path, most_bytes))


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None


def check_writable(path: PathLike) -> None:
    """Refuse a destination before the work is done, and without creating anything."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give a file name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot write in {folder}; choose another place")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path that replaces ``path`` only if the block finishes."""
    check_writable(path)
    path = Path(path).resolve()
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        try:
            mode = partial.stat().st_mode
            yield partial
            partial.chmod(mode)  # some writers replace the file with a private one
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from None
