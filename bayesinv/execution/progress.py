"""Progress bars on a terminal or in a notebook, and silence elsewhere."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import RawValue
from typing import Any

_showing = threading.Lock()


def watched() -> bool:
    """Whether a new bar would be seen."""
    return (sys.stderr.isatty() or "ipykernel" in sys.modules) and not _showing.locked()


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. Only the outermost bar is shown."""
    if not (watched() and _showing.acquire(blocking=False)):
        yield lambda amount: None
        return
    try:
        from rich.console import Console
        from rich.progress import Progress

        done = RawValue("d")  # in memory that forked workers share

        class Bar(Progress):
            def get_renderables(self) -> Any:
                for task in self.task_ids:
                    self.update(task, completed=done.value)
                return super().get_renderables()

        with Bar(console=Console(stderr=True), transient=True) as bar:
            bar.add_task(description, total=total)
            yield lambda amount: setattr(done, "value", done.value + amount)
    finally:
        _showing.release()
