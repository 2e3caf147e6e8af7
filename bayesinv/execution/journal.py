"""The calls that a run has finished, kept in its checkpoint.

A method is determined by its seed. So a run resumes by starting again with the same seed, and
taking the outputs of each batch from here for as long as they are known. A batch is filed under a
digest of its parameters, so a run that takes another course is slower, but never wrong.
"""

import logging
import shutil
from collections.abc import Callable, Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from bayesinv.core.digest import digest
from bayesinv.core.fingerprint import agree, thinned
from bayesinv.core.prior import Arrays
from bayesinv.execution.checkpoint import Checkpoint

_ALWAYS_KEPT = 4e6  # bytes; beyond them, only outputs that are dearer to compute than to store
_BYTES_PER_SECOND = 20e6
_MOST_BYTES = 20e9
_WITNESS_EVERY, _MOST_WITNESSES, _WITNESSES_IN_A_TASK = 50, 500, 16
_log = logging.getLogger(__name__)


class _Calls(msgspec.Struct, array_like=True):
    start: int
    stop: int
    outputs: bytes


class _Witness(msgspec.Struct, array_like=True):
    """One model that a resumed run calls again, to see that the function still gives the same."""

    parameters: dict[str, tuple[list[int], bytes]]
    outputs: bytes


class Journal:
    """Of one model, whose records are filed under ``name``."""

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        self._checkpoint, self._name = checkpoint, name
        self._kept = self._models = 0
        self.replaying = False
        """Whether an earlier run left calls that can be used."""
        self._room = min(_MOST_BYTES, shutil.disk_usage(checkpoint.folder).free / 2)

    def verify(self, evaluate: Callable[[Arrays], NDArray]) -> None:
        """Call a sample of the earlier models again. If any has changed, drop all of the work.

        This notices edits that the job's digest cannot, as to a file that the model reads.
        """
        witnesses = self._checkpoint.under(f"witness/{self._name}/", _Witness, _MOST_WITNESSES)
        if not witnesses:
            return
        values = {
            name: np.array([np.frombuffer(x.parameters[name][1]).reshape(shape) for x in witnesses])
            for name, (shape, _) in witnesses[0].parameters.items()
        }
        stored = np.transpose([np.frombuffer(witness.outputs) for witness in witnesses])
        self.replaying = agree(stored, thinned(evaluate(values)), 1e-6, 1e-6)
        if not self.replaying:
            _log.warning("starting afresh: the model no longer gives the outputs in the checkpoint")
            self._checkpoint.forget()

    def key(self, values: Arrays) -> str:
        return f"{self._name}/{digest(values)[:24]}"

    def recall(self, key: str) -> Iterator[tuple[slice, NDArray]]:
        """The parts of a batch that are known, each with its outputs."""
        for calls in self._checkpoint.under(f"calls/{key}/", _Calls):
            self._kept += len(calls.outputs)
            outputs = np.frombuffer(calls.outputs).reshape(-1, calls.stop - calls.start)
            yield slice(calls.start, calls.stop), outputs

    def worthwhile(self, size: int, seconds: float) -> bool:
        """Whether to keep ``size`` bytes that took so long to compute."""
        return self._kept + size < _ALWAYS_KEPT or size < _BYTES_PER_SECOND * seconds

    def keep(self, key: str, values: Arrays, part: slice, outputs: NDArray, seconds: float) -> None:
        """Record the ``outputs`` of one ``part`` of a batch."""
        if self._kept > self._room:
            return
        self._kept += outputs.nbytes
        if self._kept > self._room:
            _log.warning(
                "the checkpoint has reached %.2g GB, and keeps no more calls", self._room / 1e9
            )
        n = outputs.shape[1]
        for i in range(
            -self._models % _WITNESS_EVERY, n, max(_WITNESS_EVERY, n // _WITNESSES_IN_A_TASK)
        ):
            model = {name: np.asarray(x[part.start + i], float) for name, x in values.items()}
            parameters = {name: (list(x.shape), x.tobytes()) for name, x in model.items()}
            witness = _Witness(parameters, thinned(outputs[:, i]).tobytes())
            self._checkpoint.put(f"witness/{self._name}/{digest(model)[:16]}", witness, 0.0)
        self._models += n
        calls = _Calls(part.start, part.stop, outputs.tobytes())
        self._checkpoint.put(f"calls/{key}/{part.start:012}", calls, seconds)

    def clear(self, witnesses: bool = False) -> None:
        """Drop the calls, once what was made of them is stored."""
        for kind in ("calls", "witness")[: 1 + witnesses]:
            self._checkpoint.forget(f"{kind}/{self._name}/")
        self._kept = 0
