"""What a scenario's `shards` may say."""

from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from engine.config.document import Document
from engine.config.entry import Entry, Unfit, listed, parsed_address, party_or
from engine.errors import suggestion
from engine.net.address import Address
from engine.scenario.entries import SHARED, Side, TableEntry

OWN_CLUSTER = "Each party needs its own: whoever runs a cluster sees all that is in it."
_MAX_COUNT = 4096
_WAYS = (
    "sum, concatenate, a mapping from each output to one of those, FILE.py:FUNCTION, or FILE.plan"
)
_PORTS = "`ports` must be the first and the last, as in [7100, 7131]."

_Way = Literal["sum", "concatenate"]
_Program = Annotated[str, Field(pattern=r"\.py:|\.plan$")]
_Port = Annotated[int, Field(ge=1, le=65535)]
_AS_TUPLE = BeforeValidator(lambda given: tuple(listed(given)))


class Shards(Entry):
    """Read with the scenario's `parties` and `inputs`."""

    usage = "Write `shards` as {{count: 4, split: [INPUT], combine: sum}}."

    count: int = Field(ge=1, le=_MAX_COUNT, description=f"a whole number from 1 to {_MAX_COUNT}")
    split: Annotated[tuple[str, ...], _AS_TUPLE] = Field(
        (), min_length=1, description="`split` lists the inputs to cut along their rows."
    )
    """Empty if only the preprocessing is spread."""
    combine: _Way | _Program | dict[str, _Way] = Field(
        "", description=f"`combine` must be {_WAYS}."
    )
    addresses: dict[
        Annotated[str, party_or()], Annotated[Address, PlainValidator(parsed_address)]
    ] = Field(
        {},
        alias="address",
        description=f'Write the Ray clusters as {{PARTY: "HOST:PORT"}}. {OWN_CLUSTER}',
    )
    ports: Annotated[tuple[_Port, _Port], _AS_TUPLE] | None = Field(None, description=_PORTS)

    @field_validator("split")
    @classmethod
    def _can_be_cut(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        inputs: dict[str, Any] = (info.context or {})["inputs"]
        if any(isinstance(entry, Side | TableEntry) or entry.start for entry in inputs.values()):
            raise Unfit(
                "A join or a training needs all its rows at once, as a table does. Without `split` "
                "and `combine`, `shards` still spreads its preprocessing."
            )
        for name in names:
            if name not in inputs:
                raise Unfit(f"There is no input {name!r}.{suggestion(name, inputs)}")
            if inputs[name].owner == SHARED:
                raise Unfit(f"{name} is shared, and goes whole to every shard.")
        return tuple(sorted(set(names)))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.split) != ("combine" in self.model_fields_set):
            raise Unfit(f"`split` and `combine` go together. `combine` is {_WAYS}.")
        if self.ports and self.ports[0] > self.ports[1]:
            raise Unfit(_PORTS, "ports")
        return self


def require_own_addresses(document: Document, shards: Shards) -> None:
    """For a run on one machine. On several, one address may well mean different clusters."""
    for (first, one), (second, other) in combinations(shards.addresses.items(), 2):
        if one == other:
            raise document.error(
                ("shards", "address", second),
                f"{first} and {second} name the same Ray cluster. {OWN_CLUSTER}",
            )
