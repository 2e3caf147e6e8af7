"""A network in place of the MHD solver: its training, its valid region, and its use on a flyby."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.io.files import PathLike, packaged
from bayesinv.networks import store
from bayesinv.networks.examples import TrainingData
from bayesinv.physics.plasma import mhd
from bayesinv.problems.europa.design import RANGES
from bayesinv.problems.europa.tracks import Tracks, read_tracks

if TYPE_CHECKING:
    from torch import Tensor

    from bayesinv.networks.fields import FieldNetwork

DISTANCES = (1.0, 1.1, 1.5, 2.5, 4.0, 8.0)
_UNIT = 20.0  # nT in one unit of a network's output
_NODES = (9, 5, 5, 2)  # for each condition; the field is nearly linear in the last
_RANK = 48
_NEAR_ZERO = 10.0  # nT; a trained range that comes this close to zero meets its mirror image


class Domain(msgspec.Struct, frozen=True):
    """What a surrogate was trained on, as its card records it."""

    low: list[float]
    """The four conditions, then the mirrored background."""
    high: list[float]
    reach: float
    solver: dict[str, float]
    """Empty if the runs came from another code."""

    def scaled(self, conditions: NDArray, background: NDArray) -> tuple[NDArray, NDArray]:
        ends = _logarithmic(np.array([self.low, self.high]))
        values = _logarithmic(np.hstack([conditions, background]))
        width = np.where(ends[1] > ends[0], ends[1] - ends[0], 1.0)
        scaled = (3 * (values - ends.mean(axis=0)) / width).astype(np.float32)
        return scaled[:, :4], scaled[:, 4:]


def mirror(background: NDArray) -> tuple[NDArray, NDArray]:
    """Signs for positions and for fields that take a background to Bx >= 0 and By <= 0.

    Both symmetries are exact: y to -y flips By, and z to -z flips Bx and By.
    """
    x, y = np.where(background[..., 0] < 0, -1.0, 1.0), np.where(background[..., 1] > 0, -1.0, 1.0)
    return np.stack([np.ones_like(x), x * y, x], axis=-1), np.stack(
        [x, y, np.ones_like(x)], axis=-1
    )


class Surrogate:
    """The network predicts b, and the induced dipole is added exactly."""

    def __init__(self, kind: str, folder: Path | None = None) -> None:
        self._path = (folder or packaged("surrogates") / "europa") / f"{kind}.json"

    @cached_property
    def card(self) -> store.Card:
        return store.read_card(self._path)

    @cached_property
    def domain(self) -> Domain:
        try:
            return msgspec.convert(self.card.domain, Domain)
        except msgspec.ValidationError as error:
            raise InputError(
                f"{self._path}: is not a surrogate's card ({error}); train it again"
            ) from None

    @cached_property
    def _network(self) -> "FieldNetwork":
        return store.load_weights(self._path, self.card, None)

    def check_fits(self, conditions: NDArray, solver: mhd.Solver) -> None:
        """Refuse a prior whose draws leave the training, and a solver that is not the parent."""
        mend = (
            "or make a surrogate with 'bayesinv mhd PROBLEM --out runs' and "
            "'bayesinv train PROBLEM "
            f"--network {self.card.kind} --data runs/tracks.nc --out DIR', and set surrogate_folder"
        )
        for name, low, high, x in zip(
            RANGES, self.domain.low, self.domain.high, conditions.T, strict=False
        ):
            if x.min() < low or x.max() > high:
                raise InputError(
                    f"the surrogate knows {name} from {low:.3g} to {high:.3g}; "
                    f"narrow its prior, {mend}"
                )
        for name, trained in self.domain.solver.items():
            if not np.isclose(getattr(solver, name), trained, rtol=1e-6, atol=0):
                raise InputError(
                    f"the surrogate was trained with {name} = {trained:g}; restore that, {mend}"
                )

    def check_background(self, background: NDArray) -> None:
        low, high = np.array(self.domain.low[4:]), np.array(self.domain.high[4:])
        low[0], high[1] = (0 if abs(end) < _NEAR_ZERO else end for end in (low[0], high[1]))
        if not np.array_equal(np.clip(seen := background * mirror(background)[1], low, high), seen):
            raise InputError(
                f"the background field, {np.round(background).tolist()} nT, is "
                "outside the trained range: "
                f"|Bx| {low[0]:.0f} to {high[0]:.0f}, |By| {-high[1] + 0:.0f} to {-low[1]:.0f}, "
                f"Bz {low[2]:.0f} to {high[2]:.0f}. Check that the frame is "
                "EPhiO, or train a surrogate for it"
            )

    def error_covariance(self, position: NDArray) -> NDArray:
        """In nT^2 a component: the held-out error at each distance, correlated over a radius."""
        shells = [(a + b) / 2 for a, b in pairwise(DISTANCES)]
        scores = [self.card.scores.get(_shell_score(*ends)) for ends in pairwise(DISTANCES)]
        known = np.array([pair for pair in zip(shells, scores, strict=True) if pair[1] is not None])
        sigma = np.sqrt(np.pi / 2) * np.interp(np.linalg.norm(position, axis=1), *known.T)
        return np.outer(sigma, sigma) * np.exp(
            -np.linalg.norm(position - position[:, None], axis=-1)
        )

    def predict(self, conditions: NDArray, position: NDArray, background: NDArray) -> NDArray:
        """b from the network itself, ``(models, points, 3)``."""
        from bayesinv.networks.base import in_blocks

        flip_position, flip_field = mirror(background)
        seen = np.broadcast_to(background * flip_field, (len(conditions), 3))
        inputs = (
            *self.domain.scaled(conditions, seen),
            _hinted(position * flip_position, conditions, seen),
        )
        return _UNIT * flip_field * in_blocks(self._network, *inputs, size=4).numpy()

    def along(self, position: NDArray, background: NDArray) -> Callable[[NDArray], NDArray]:
        """A function from conditions ``(models, 4)`` to the perturbation ``(models, points, 3)``.

        The network is asked once, on a Chebyshev grid of conditions. After that a model costs only
        its polynomial's terms and two thin matrix products.
        """
        ends = _logarithmic(np.array([self.domain.low[:4], self.domain.high[:4]]))
        middle, half = ends.mean(axis=0), np.diff(ends, axis=0)[0] / 2 + 1e-12
        nodes = np.stack(
            np.meshgrid(*map(chebyshev.chebpts1, _NODES), indexing="ij"), axis=-1
        ).reshape(-1, 4)
        at = middle + half * nodes
        at[:, :3] = np.exp(at[:, :3])
        induced = at[:, 3, None, None] * mhd.dipole(position, background)
        fields = (self.predict(at, position, background) + induced).reshape(len(at), -1)
        left, sizes, shapes = np.linalg.svd(fields, full_matrices=False)
        weights, shapes = np.linalg.solve(_terms(nodes), (left * sizes)[:, :_RANK]), shapes[:_RANK]

        def perturbation(conditions: NDArray) -> NDArray:
            unit = (_logarithmic(conditions) - middle) / half
            unit[np.abs(unit) > 1.01] = np.nan  # beyond the training there is no answer
            return (_terms(unit) @ weights @ shapes).reshape(len(conditions), -1, 3)

        return perturbation


def _logarithmic(conditions: NDArray) -> NDArray:
    return np.column_stack([np.log(conditions[:, :3]), conditions[:, 3:]])


def _terms(unit: NDArray) -> NDArray:
    terms = np.ones((len(unit), 1))
    for x, count in zip(unit.T[::-1], _NODES[::-1], strict=True):
        terms = (chebyshev.chebvander(x, count - 1)[:, :, None] * terms[:, None]).reshape(
            len(unit), -1
        )
    return terms


def _hinted(position: NDArray, conditions: NDArray, background: NDArray) -> NDArray:
    """Positions, each followed by where its Alfven characteristic meets the moon's plane.

    The wings' sharp edges then stay put as the field and the plasma density tilt them.
    """
    strength = np.linalg.norm(background, axis=1)[:, None, None]
    direction = background[:, None] / strength
    alfven = 0.2181 * strength / np.sqrt(conditions[:, :1, None])
    height = (position * direction).sum(axis=-1, keepdims=True)
    foot = position - height * direction
    foot[..., :1] -= np.abs(height) / (alfven + np.sign(height) * direction[..., :1])
    offset = np.linalg.norm(foot, axis=-1, keepdims=True)
    hints = [
        foot * np.arcsinh(offset) / (offset + 1e-9),
        np.tanh(2 * (offset - 1.1)),
        np.tanh(height),
        np.abs(height) / 3,
    ]
    return np.concatenate(
        [np.broadcast_to(position, foot.shape), *hints], axis=-1, dtype=np.float32
    )


def split(runs: NDArray) -> NDArray:
    """For each entry, by its run: 0 to test on, 1 to validate on, more to train on."""
    return np.unique(runs, return_inverse=True)[1] % 10


def training_data(path: PathLike) -> TrainingData:
    """The three sets share no run."""
    import torch

    from bayesinv.networks.base import in_blocks

    tracks, solver = read_tracks(path)
    flip_position, flip_field = mirror(tracks.background)
    tracks = tracks._replace(
        background=tracks.background * flip_field,
        position=tracks.position * flip_position[:, None].astype("f4"),
        perturbation=tracks.perturbation * flip_field[:, None].astype("f4"),
    )
    inputs = np.hstack([tracks.conditions, tracks.background])
    reach = round(float(np.nanmax(np.linalg.norm(tracks.position, axis=-1))), 2)
    domain = Domain(inputs.min(axis=0).tolist(), inputs.max(axis=0).tolist(), reach, solver)
    part = split(tracks.run)

    def rows(some: Tracks) -> "tuple[Tensor, ...]":
        induced = some.conditions[:, 3, None, None] * mhd.dipole(
            some.position, some.background[:, None]
        )
        direction = some.background / np.linalg.norm(some.background, axis=1, keepdims=True)
        arrays = (
            _hinted(some.position, some.conditions, some.background),
            (some.perturbation - induced) / _UNIT,
            direction,
        )
        return tuple(
            torch.tensor(x).float()
            for x in (*domain.scaled(some.conditions, some.background), *arrays)
        )

    def assess(network: "FieldNetwork") -> dict[str, float]:
        test = rows(tracks.select(part == 0))
        error = _UNIT * (in_blocks(network, *test[:3], size=32) - test[3]).abs().numpy()
        return error_scores(error, test[2][..., :3].norm(dim=-1).numpy())

    validation = rows(
        tracks.select(np.flatnonzero(part == 1)[:: max(1, (part == 1).sum() // 1000)])
    )
    return TrainingData(
        rows(tracks.select(part > 1)),
        validation,
        assess,
        len(np.unique(tracks.run)),
        msgspec.to_builtins(domain),
    )


def _shell_score(inner: float, outer: float) -> str:
    return f"mean_absolute_error.{inner:g}_to_{outer:g}_radii"


def error_scores(error: NDArray, radius: NDArray) -> dict[str, float]:
    """Mean absolute errors ``(tracks, points, 3)`` by component, and by distance."""
    scores = {
        f"mean_absolute_error.b{axis}": np.nanmean(error[..., k]) for k, axis in enumerate("xyz")
    }
    for inner, outer in pairwise(DISTANCES):
        if (within := (inner <= radius) & (radius < outer)).any():
            scores[_shell_score(inner, outer)] = error[within].mean()
    return {name: float(score) for name, score in scores.items()}
