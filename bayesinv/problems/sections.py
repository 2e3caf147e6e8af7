"""Checking the tables of a prior file against their types."""

from typing import Annotated, Any

import msgspec

from bayesinv.core.errors import InputError

Formula = float | str
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e30)]


class Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A table in which a misspelt key is an error."""


def convert(table: Any, kind: Any) -> Any:
    """Check parsed TOML against a type."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}; see docs/prior-files.md".replace("`$.", "`")) from None
