"""Every call to ArviZ, for both of its interfaces: 0.23 on Python 3.11, and 1 on later ones."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

# Version 0.23 announces its successor when it is imported, by this package or by PyMC.
warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing a major refactor", FutureWarning)


def load() -> tuple[Any, bool]:
    """The module, and whether it has the interface of version 1."""
    import arviz

    return arviz, not arviz.__version__.startswith("0.")


def group(trace: Any, name: str) -> xr.Dataset:
    """One group of what a sampler returned, be it an InferenceData or a DataTree."""
    found = trace[name]
    return found.to_dataset() if isinstance(found, xr.DataTree) else found


def pareto_smooth(log_weights: NDArray) -> tuple[NDArray, float]:
    """Smoothed log weights whose largest is 0, and the shape k of their tail."""
    arviz, modern = load()
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the caller judges k
        if modern:
            from arviz_stats.base import array_stats

            try:
                smoothed, shape = array_stats.psislw(-log_weights)  # it takes log likelihoods
            except ValueError:  # a tail too short or too flat to fit, for which 0.23 gives inf
                smoothed, shape = log_weights, np.inf
        else:
            smoothed, shape = arviz.psislw(log_weights.copy())
    return smoothed - smoothed.max(), float(np.nan_to_num(shape, nan=np.inf, posinf=np.inf))


def plot(kind: str, draws: Mapping[str, NDArray]) -> Any:
    """A "trace", "rank" or "pair" figure of arrays ``(chain, draw)``, keyed by their labels."""
    arviz, modern = load()
    import matplotlib.pyplot as plt

    # A DataTree takes a slash in a name for a path, and units have slashes.
    slash = "\N{DIVISION SLASH}" if modern else "/"
    data, n = _dataset({name.replace("/", slash): x for name, x in draws.items()}), len(draws)
    rows = -(-n // 3)
    size = {"trace": (11, 1.3 * n + 0.5), "rank": (11, 2 * rows), "pair": (1.3 * n + 2,) * 2}[kind]
    with warnings.catch_warnings(), plt.rc_context({"font.size": 8}):
        warnings.simplefilter("ignore")
        if modern:
            function = {"trace": "plot_trace_dist", "rank": "plot_rank", "pair": "plot_pair"}[kind]
            with arviz.rc_context({"plot.max_subplots": n * n + 2 * n}):
                figure = (
                    getattr(arviz, function)(
                        xr.DataTree.from_dict({"posterior": data}),
                        backend="matplotlib",
                        figure_kwargs={"figsize": size},
                        **({"col_wrap": 3} if kind == "rank" else {}),
                    )
                    .viz["figure"]
                    .item()
                )
        else:
            options: dict[str, dict[str, Any]] = {
                "trace": {"compact": False},
                "rank": {"grid": (rows, min(n, 3))},
                "pair": {"marginals": True, "scatter_kwargs": {"s": 1.5, "alpha": 0.3}},
            }
            with arviz.rc_context({"plot.max_subplots": n * n + 2 * n}):
                axes = getattr(arviz, f"plot_{kind}")(data, figsize=size, **options[kind])
            figure = next(axis for axis in np.ravel(axes) if axis is not None).figure
    for axis in figure.axes:
        axis.tick_params(labelsize=7)
        for text in (axis.title, axis.xaxis.label, axis.yaxis.label):
            text.set_fontsize(8)
    plt.close(figure)
    return figure


def _dataset(draws: Mapping[str, NDArray]) -> xr.Dataset:
    data = xr.Dataset({name: (("chain", "draw"), x) for name, x in draws.items()})
    return data.assign_coords({axis: np.arange(size) for axis, size in data.sizes.items()})
