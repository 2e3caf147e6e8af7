"""Reading text within a limit, and writing so that a file is either whole or untouched."""

import os
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayesinv.core.errors import InputError, RunError

PathLike = str | os.PathLike[str]


class WriteError(RunError):
    """The system refused to write a file, as when the disk is full."""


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


def numbered(path: Path) -> Iterator[Path]:
    """``a.nc``, ``a-2.nc``, ``a-3.nc`` and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{n}") for n in range(2, 1_000_000))


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path that replaces ``path`` only if the block finishes."""
    check_writable(path)
    path = Path(path).resolve()
    stem = f".{zlib.crc32(os.fsencode(path.name)):08x}"
    partial = path.with_name(f"{stem}-{secrets.token_hex(6)}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        try:
            made = partial.stat()
            yield partial
            partial.chmod(made.st_mode)  # some writers replace the file with a private one
            try:
                publish(partial, path)
            except PermissionError:
                spare = partial.replace(next(x for x in numbered(path) if not x.exists()))
                raise InputError(
                    f"{path}: cannot be replaced, perhaps because another program has it open; "
                    f"the new file is {spare.name}"
                ) from None
        finally:
            partial.unlink(missing_ok=True)
        for left in path.parent.glob(f"{stem}-*.partial"):
            with suppress(OSError):
                if left.stat().st_mtime < made.st_mtime:  # by a run that was killed
                    left.unlink()


def publish(finished: Path, path: Path) -> None:
    """Move a file into place once it is on the disk. If that fails, it stays where it was."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    for pause in (0.05, 0.2, 0.5):  # on Windows, a virus scanner holds a new file for a moment
        try:
            finished.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    finished.replace(path)


@contextmanager
def writing(path: PathLike, mend: str = "") -> Iterator[None]:
    """Turn the system's refusal to write, as on a full disk, into one `InputError`."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"{path}: cannot be written ({error.strerror or error}){mend}") from None
