"""Progress: a bar on a terminal or in a notebook, and a plain line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

_BAR_AFTER, _BAR_EVERY = 1.0, 0.25  # seconds
_LINE_AFTER, _MOST_BETWEEN_LINES = 10.0, 300.0
_CELLS = 20
_showing = threading.Lock()  # there is one screen
_under_way: list["Progress"] = []


def watched() -> bool:
    """Whether a new bar would be seen."""
    return (_on_terminal() or _in_notebook()) and not _showing.locked()


def _on_terminal() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty()


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


class Progress:
    """How far a run has come. Within a ``with`` block it is shown, or one that is inside it.

    The run only sets a few numbers, which a thread reads, so a quick run shows and costs nothing.
    """

    def __init__(self, stage: str = "Starting") -> None:
        self.calls = 0
        self.stage, self._share, self._expected = stage, 0.0, 0
        self._started = time.monotonic()
        self._since, self._share_then = self._started, 0.0
        self._batch = (self._started, 0, 0)
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def share(self) -> float:
        return min(max(self.calls / self._expected if self._expected else self._share, 0.0), 1.0)

    def expect(self, done: int, calls: int) -> None:
        """For a stage whose number of ``calls`` is known, of which some are already ``done``."""
        self.calls, self._expected = done, calls
        self.skipped()

    def start_batch(self, size: int) -> None:
        """Where a stage cannot tell its share, the time left in its batch is the best estimate."""
        self._batch = (time.monotonic(), self.calls, size)

    def announce(self, stage: str, share: float) -> None:
        """Name the stage that the run is in, and the share of that stage which is done."""
        fresh = stage != self.stage or share < self.share
        self.stage, self._share, self._expected = stage, share, 0
        if fresh:
            self.skipped()

    def skipped(self) -> None:
        """Say that the work so far was read from a checkpoint, and is no guide to the pace."""
        self._since, self._share_then = time.monotonic(), self.share

    def __str__(self) -> str:
        """
        >>> progress = Progress()
        >>> progress.announce("Tempering", 0.25)
        >>> progress.calls = 12345
        >>> print(progress)
        Tempering: 25%, 12,345 calls, 0 s so far
        """
        now, gained = time.monotonic(), self.share - self._share_then
        parts = [f"{self.share:.0%}"] if self.share else []
        parts += [f"{self.calls:,} calls"] if self.calls else []
        parts.append(f"{duration(now - self._started)} so far")
        began, before, size = self._batch
        if gained > 0 and self.share < 1:
            parts.append(f"about {duration((now - self._since) * (1 - self.share) / gained)} left")
        elif 0 < (done := self.calls - before) < size:
            parts.append(f"at least {duration((now - began) * (size - done) / done)} left")
        return f"{self.stage}: {', '.join(parts)}"

    def __enter__(self) -> Self:
        show = self._show_bar if watched() else self._show_lines
        _under_way.append(self)
        if _showing.acquire(blocking=False):
            self._thread = threading.Thread(target=show, daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        _under_way.remove(self)
        if self._thread:
            try:
                self._stop.set()
                self._thread.join(1.0)
            finally:
                _showing.release()

    def _innermost(self) -> "Progress":
        return [self, *_under_way][-1]

    def _show_lines(self) -> None:
        pause = _LINE_AFTER
        while not self._stop.wait(pause):
            _write(f"{self._innermost()}\n")
            pause = min(1.5 * pause, _MOST_BETWEEN_LINES)

    def _show_bar(self) -> None:
        if self._stop.wait(_BAR_AFTER):
            return
        with (_notebook_line if _in_notebook() else _terminal_line)() as show:
            while not self._stop.is_set():
                shown = self._innermost()
                show(f"[{'#' * int(_CELLS * shown.share):-<{_CELLS}}] {shown}")
                self._stop.wait(_BAR_EVERY)


@contextmanager
def _terminal_line() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True, force_jupyter=False)
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        yield lambda line: live.update(Text(line, no_wrap=True), refresh=True)


@contextmanager
def _notebook_line() -> Iterator[Callable[[str], None]]:
    """Plain text that overwrites itself, which needs no widgets. Notebooks show stderr in red."""

    def show(line: str) -> None:
        print(f"\r{line:100}", end="", flush=True)

    yield show
    show("")
    print(end="\r", flush=True)


def _write(text: str) -> None:
    """A log that is closed, or whose disk is full, must not stop the run."""
    with suppress(OSError, ValueError):
        print(text, end="", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    """
    >>> duration(42), duration(600), duration(9000)
    ('42 s', '10 min', '2.5 h')
    """
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
