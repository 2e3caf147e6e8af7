"""A place for the libraries' caches where the user's home cannot be written, as in a container."""

import os
import sys
import tempfile
from pathlib import Path


def provide_caches() -> None:
    """numba, PyTensor and ArviZ refuse to load without a cache folder that they can write."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (pathlib raises if there is no home)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    if sys.platform == "win32" or (_writable(home) and _writable(cache)):
        return
    if not _writable(cache):
        try:
            cache = _private_folder()
        except OSError:
            return
        os.environ["XDG_CACHE_HOME"] = str(cache)
    if not _writable(Path(__file__).parent):
        folder = os.environ.setdefault("NUMBA_CACHE_DIR", str(cache / "numba"))
        if "numba" in sys.modules:
            sys.modules["numba"].config.CACHE_DIR = folder
    if not _writable(home):
        for name in ("MPLCONFIGDIR", "XDG_DATA_HOME"):
            os.environ.setdefault(name, str(cache / name.lower()))
        if "compiledir" not in (flags := os.environ.get("PYTENSOR_FLAGS", "")):
            own = f"base_compiledir={cache / 'pytensor'}"
            os.environ["PYTENSOR_FLAGS"] = f"{flags},{own}" if flags else own


def _writable(folder: Path) -> bool:
    """Whether the folder can be written, or made."""
    for place in (folder, *folder.parents) if folder.is_absolute() else ():
        if os.path.exists(place):  # noqa: PTH110 (pathlib raises if it may not look)
            return place.is_dir() and os.access(place, os.W_OK)
    return False


def _private_folder() -> Path:
    """The same from run to run, unless someone else has taken its name: caches hold code."""
    folder = Path(tempfile.gettempdir(), f"bayesinv-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid == os.getuid() and not status.st_mode & 0o022:
        return folder
    return Path(tempfile.mkdtemp(prefix="bayesinv-"))
