"""Named arrays with the models along their first axis, some of which are vectors."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core.errors import InputError


def select(values: dict[str, NDArray], which: NDArray | slice | int) -> dict[str, NDArray]:
    """Some draws of each array. Scalars stay as they are."""
    return {name: value[which] if np.ndim(value) else value for name, value in values.items()}


def scalars(values: Mapping[str, NDArray], axes: int = 1) -> dict[str, NDArray]:
    """Split each vector into its elements. The first ``axes`` of an array run over the draws.

    >>> list(scalars({"a": np.zeros(5), "x": np.zeros((5, 2))}))
    ['a', 'x[0]', 'x[1]']
    """
    found: dict[str, NDArray] = {}
    for name, x in values.items():
        labels = element_names(name, x.shape[axes:])
        flat = x.reshape(*x.shape[:axes], len(labels))
        found |= {label: flat[..., i] for i, label in enumerate(labels)}
    return found


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """
    >>> element_names("y", ()), element_names("y", (2,))
    (['y'], ['y[0]', 'y[1]'])
    """
    return [f"{name}[{i}]" for i in range(int(np.prod(shape)))] if shape else [name]


def flattened_models(
    values: Mapping[str, ArrayLike], shapes: Mapping[str, tuple[int, ...]]
) -> tuple[dict[str, NDArray], tuple[int, ...]]:
    """Arrays of shape ``(models, *shape)``, and the shape of the grid that the models came in.

    The axes before each parameter's own are broadcast, so a value for one model is shared by all.
    """
    if missing := [name for name in shapes if name not in values]:
        raise InputError(f"no value for {', '.join(missing)}")
    arrays, grids = {name: np.asarray(values[name], dtype=float) for name in shapes}, {}
    for name, x in arrays.items():
        grids[name] = x.shape[: x.ndim - len(shapes[name])]
        if x.shape != grids[name] + shapes[name]:
            raise InputError(
                f"{name} has the shape {x.shape}; "
                f"give {shapes[name]} for one model, or a row of them for each"
            )
    try:
        grid = np.broadcast_shapes((1,), *grids.values())
    except ValueError:
        listed = ", ".join(f"{size} of {name}" for name, size in grids.items())
        raise InputError(f"give equally many values of each parameter, not {listed}") from None
    flat = {
        name: np.array(np.broadcast_to(x, grid + shapes[name])).reshape(-1, *shapes[name])
        for name, x in arrays.items()
    }
    return flat, grid


def broadcast_models(
    values: Mapping[str, ArrayLike], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, NDArray]:
    """The arrays of `flattened_models`."""
    return flattened_models(values, shapes)[0]
