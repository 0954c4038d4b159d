"""A plan's state: default values of public inputs, which are saved with it."""

from typing import Any

from engine.errors import InputError
from engine.graph.dtypes import Array
from engine.graph.inputs import PUBLIC, SHARED, Input, dtype_holding, holds_single, numeric_array
from engine.graph.nests import KeyPath, is_numbers, map_leaves, path_name

STATE_IS_PUBLIC = (
    "State is saved in the plan file, which is public. Secret state is a SHARED input that is also "
    "a SHARED output, and each party keeps its part with Secret.save."
)


def declare_public(value: Any, at: KeyPath) -> Any:
    """Public Inputs that fit `value`, nested alike. A list of plain numbers is one array."""

    def declared(path: KeyPath, leaf: Any) -> Input:
        array = numeric_array(leaf, path_name(at + path), exact=False)
        return Input(PUBLIC, array.shape, dtype_holding(array), single=holds_single(leaf))

    return map_leaves(declared, value, is_numbers)


def accept_default(name: str, spec: Input, value: Any) -> Array:
    """A checked, read-only copy of an input's default."""
    if spec.owner != PUBLIC:
        whose = "is shared" if spec.owner == SHARED else f"belongs to {spec.owner}"
        raise InputError(f"Input {name} {whose}, so it cannot have state. {STATE_IS_PUBLIC}")
    array = spec.accept(value, name)
    array.flags.writeable = False
    return array
