"""What can be chosen about a network, and the defaults of each kind. Importing this is cheap."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from bayesinv.core.errors import InputError, unknown


def _within(least: float, most: float) -> msgspec.Meta:
    return msgspec.Meta(ge=least, le=most)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Settings of every kind of network."""

    width: Annotated[int, _within(4, 4096)] = 128
    depth: Annotated[int, _within(1, 16)] = 3
    """Hidden layers."""
    simulations: Annotated[int, _within(100, 20_000_000)] = 200_000
    steps: Annotated[int, _within(1, 100_000_000)] = 4000
    """The most optimiser steps; training stops sooner if it no longer helps."""
    batch: Annotated[int, _within(8, 65_536)] = 1024
    learning_rate: Annotated[float, _within(1e-6, 1)] = 4e-3


class PosteriorSettings(Settings, frozen=True, kw_only=True):
    """Settings of a network that gives a posterior density."""

    components: Annotated[int, _within(1, 64)] = 8
    """Gaussians in an MDN, or transforms in a flow."""
    relative_error: Annotated[float, _within(1e-6, 1)] = 0.01
    """Half of the training is near these errors. The rest covers all sizes of error."""
    inputs: tuple[str, ...] = ()
    """The only observables to be used, always together. By default, any subset of them all."""


DEFAULTS: dict[str, Settings] = {
    "emulator": Settings(),
    "npe": PosteriorSettings(components=5, steps=3000),
    "mdn": PosteriorSettings(),
    "dropout": Settings(depth=4, learning_rate=2e-3),
    "point": Settings(depth=4),
    "field": Settings(width=192, depth=4, steps=8000, batch=64),
    "transformer": Settings(width=32, depth=2, steps=24_000, batch=8, learning_rate=1e-3),
}
FIELD_KINDS = ("field", "transformer")
"""These stand in for a solver of a field in space, and learn from its output along tracks."""


def advised_settings(model: object, kind: str) -> Mapping[str, Any]:
    """Settings that suit a model better than the defaults, if it has a method ``training``."""
    return model.training(kind) if hasattr(model, "training") else {}


def settings_for(kind: str, changes: dict[str, Any]) -> Settings:
    """The defaults of ``kind``, with ``changes`` checked and applied."""
    if kind not in DEFAULTS:
        raise unknown("network", kind, DEFAULTS)
    defaults = msgspec.structs.asdict(DEFAULTS[kind])
    for name in changes.keys() - defaults.keys():
        raise unknown(f"{kind} setting", name, defaults)
    try:
        return msgspec.convert(defaults | changes, type(DEFAULTS[kind]))
    except msgspec.ValidationError as error:
        raise InputError(f"{kind} settings: {error}".replace("`$.", "`")) from None
