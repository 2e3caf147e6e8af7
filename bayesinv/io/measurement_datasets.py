"""Measurements in an xarray Dataset."""

from typing import Any

from bayesinv.core.errors import InputError
from bayesinv.core.measurements import Measurements
from bayesinv.io.columns import (
    gather,
)
from bayesinv.io.measurement_tables import (
    check_rest,
    from_table,
    place_columns,
    value_columns,
    wide_form,
)
from bayesinv.io.points import Names, Points, assemble
from bayesinv.io.table_sources import variable_column, variables_table


def from_dataset(dataset: Any, names: Names) -> Measurements:
    """Each measured variable, with its error bars and coordinates, is a table in wide form."""
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    columns = [variable_column(name, variable) for name, variable in variables.items()]
    if not dataset.data_vars:
        raise InputError("has no variables at its top level; give a Dataset of the measurements")
    if dataset.attrs.keys() & {"unit", "units"}:
        raise InputError("states units for the whole Dataset; put them in each variable's attrs")
    if any(column.key == "observable" for column in columns) and len(dataset.sizes) == 1:
        return from_table(variables_table(variables, dataset.sizes), names)
    keys, places = dict(zip(columns, variables, strict=True)), place_columns(columns, names)
    data = [c for c in columns if keys[c] in dataset.data_vars and c not in places.values()]
    outputs = value_columns(data, names)
    quantities, unused = gather(columns, list(outputs), list(places.values()))
    found: list[Points] = []
    remarks = check_rest(quantities[len(outputs) :], [c for c in unused if c in data], names)
    for quantity, (name, _) in zip(quantities, outputs.values(), strict=False):
        sizes, shape = variables[keys[quantity.value]].sizes, names.expected.shapes.get(name)
        if shape and len(shape) > 1 and tuple(sizes.values()) != shape:
            raise InputError(f"{name} has the shape {dict(sizes)}, but the model's is {shape}")
        own = [keys[column] for column in (quantity.value, *quantity.others.values())]
        for key in (key for key in own if not set(variables[key].dims) <= set(sizes)):
            raise InputError(f"{key} has dimensions that {name} lacks; give it the same ones")
        own += [keys[c] for c in places.values() if set(variables[keys[c]].dims) <= set(sizes)]
        points, more = wide_form(
            variables_table({key: variables[key] for key in own}, sizes), names
        )
        found, remarks = found + points, remarks + more
    return assemble(found, names.expected, remarks)
