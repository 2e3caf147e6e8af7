"""Refusing values that a caller gave, and that would have no effect."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, unknown

_ROUNDING = 1e-3  # of the largest value, so that a table written to a few digits still agrees


def unused_names(given: Any, used: Collection[str], known: Collection[str]) -> list[str]:
    """The ``known`` names that were given, and are not ``used``.

    An unknown name in a dict is an error. A DataFrame or a Dataset may have other columns.
    """
    rest = [name for name in given.keys() if name not in used]  # noqa: SIM118 (a Series too)
    for name in rest:
        if name not in known and isinstance(given, dict):
            raise unknown("parameter", str(name), used)
    return [name for name in rest if name in known]


def check_agreement(
    given: Any,
    names: Sequence[str],
    computed: Mapping[str, NDArray],
    grid: tuple[int, ...],
    which: NDArray | slice = slice(None),
) -> None:
    """Refuse any of these that differs from its computed value in ``which`` of the models.

    ``computed`` has a row for each model, and ``grid`` is the shape that the models came in.
    """
    n = int(np.prod(grid))
    for name in (name for name in names if name in computed):
        own = np.asarray(computed[name], dtype=float)
        own = own if own.ndim else np.full(n, own)
        try:
            stated = np.asarray(given[name], dtype=float)
            if stated.size != own.size:
                stated = np.broadcast_to(stated, grid + own.shape[1:])
            stated, own = stated.reshape(own.shape)[which], own[which]
        except (TypeError, ValueError):
            found = "the values given for it do not match the models"
        else:
            slack = _ROUNDING * np.abs(own[np.isfinite(own)]).max(initial=0.0)
            if not (wrong := np.isfinite(own) & ~np.isclose(stated, own, 0, slack)).any():
                continue
            found = f"it comes to {own[wrong][0]:.6g}, not {stated[wrong][0]:.6g}"
        raise InputError(
            f"{name} is not a free parameter of this problem: {found}. Leave it out, or use a "
            "prior in which it is free"
        )
