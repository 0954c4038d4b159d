"""What a scenario file may say about its program, inputs and outputs.

Loading a scenario opens no other file and runs no code. Each field's description ends the
sentence "`key` must be ...", which is all that an error shows: a `value` may be secret.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from engine.config.cluster import read_parties, read_settings, unknown_party
from engine.config.document import Document, Location
from engine.config.settings import Settings
from engine.config.yaml_file import read_yaml
from engine.errors import ConfigError, suggestion

# As in engine.graph.inputs, which a local run's parent would wait for numpy to import.
PUBLIC = "public"
SHARED = "shared"

_Pair = Annotated[list[int | float], Field(min_length=2, max_length=2)]


class InputEntry(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    owner: str = Field(description="a party's name, public or shared")
    file: str | None = Field(None, min_length=1, description="the path of a file")
    value: Any = Field(None, repr=False)
    column: str | None = Field(None, description="one name, in quotes if it is a number")
    columns: list[str] | None = Field(None, min_length=1, description="a list of names")
    decimal: Literal[".", ","] | None = Field(None, description='"." or ","')
    shape: list[NonNegativeInt] | None = Field(None, description="a list of sizes, as in [100, 3]")
    dtype: Literal["real", "integer", "boolean"] = Field(
        "real", description="real, integer or boolean"
    )
    range: _Pair | list[_Pair] | None = Field(
        None, description="[low, high], or a list of one such pair for each column"
    )
    missing: bool = Field(False, description="true or false")


class ModelEntry(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    file: str = Field(min_length=1, description="the path of an ONNX file")
    owner: str = Field(description="the name of the party that has the weights")
    skeleton: str | None = Field(None, min_length=1, description="the path of a skeleton")
    range: _Pair | None = Field(None, description="[low, high]")


_Entry = TypeVar("_Entry", InputEntry, ModelEntry)


class Options(NamedTuple):
    """A scenario file, with what the command line changes in it."""

    file: str
    settings: Mapping[str, Any]
    inputs: Mapping[str, str]
    approve: str | None = None


@dataclass(frozen=True)
class Scenario:
    document: Document
    options: Options
    parties: tuple[str, ...]
    settings: Settings
    program: str
    """Empty if there is a model."""
    inputs: Mapping[str, InputEntry]
    outputs: list[str] | dict[str, list[str]] | None
    model: ModelEntry | None = None

    def holders(self, name: str) -> tuple[str, ...]:
        """The parties that supply an input."""
        owner = self.inputs[name].owner
        return self.parties if owner in (PUBLIC, SHARED) else (owner,)

    def file_of(self, name: str, party: str) -> Path | None:
        if name in self.options.inputs:
            return Path(self.options.inputs[name].replace("{party}", party)).expanduser()
        written = self.inputs[name].file
        return None if written is None else self.document.path(written.replace("{party}", party))


def load_scenario(options: Options) -> Scenario:
    document = read_yaml(Path(options.file))
    parties = [entry.name for entry in read_parties(document)]
    settings = read_settings(document, options.settings, len(parties))
    program, model = document.data.get("program", ""), _model(document, parties)
    if model is None and not (isinstance(program, str) and program):
        raise document.error(("program",), "`program` must be FILE.py:FUNCTION, or a plan file.")
    written = document.data.get("inputs")
    if not isinstance(written, dict) or not written:
        raise document.error(
            ("inputs",), "`inputs` must map each parameter of the program to its owner and data."
        )
    inputs = {name: _input(document, name, parties) for name in written}
    for name in options.inputs:
        if name not in inputs:
            hint = suggestion(name, inputs) or f" The inputs are {', '.join(inputs)}."
            raise ConfigError(f"--input: {options.file} has no input {name!r}.{hint}")
    outputs = _outputs(document, parties)
    return Scenario(document, options, tuple(parties), settings, program, inputs, outputs, model)


def _model(document: Document, parties: list[str]) -> ModelEntry | None:
    if "model" not in document.data:
        return None
    if "program" in document.data:
        raise document.error(("model",), "Give `program` or `model`, not both.")
    given = document.data["model"]
    if not isinstance(given, dict):
        raise document.error(("model",), "Write the model as {file: FILE.onnx, owner: PARTY}.")
    entry = _validated(document, ("model",), given, ModelEntry)
    if entry.owner not in parties:
        raise document.error(("model", "owner"), unknown_party(entry.owner, parties))
    return entry


def _validated(
    document: Document, location: Location, given: dict[str, Any], form: type[_Entry]
) -> _Entry:
    document.refuse_unknown(location, given, form.model_fields)
    try:
        return form.model_validate(given)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        message = f"`{key}` of {location[-1]} must be {form.model_fields[key].description}."
        raise document.error((*location, key), message) from None


def _input(document: Document, name: str, parties: list[str]) -> InputEntry:
    location = ("inputs", name)
    given = document.data["inputs"][name]
    if not isinstance(given, dict):
        raise document.error(location, f"Write {name} as {{owner: PARTY, file: FILE}}.")
    if any(key[:1].isdigit() for key in given):  # {value: 1,200} has a key "200".
        raise document.error(location, "Write numbers without commas, as in 1200.5.")
    entry = _validated(document, location, given, InputEntry)
    if entry.owner not in (*parties, PUBLIC, SHARED):
        raise document.error((*location, "owner"), _unknown(entry.owner, parties, PUBLIC, SHARED))
    for first, second in ("file", "value"), ("column", "columns"):
        if first in given and second in given:
            raise document.error((*location, second), f"Give `{first}` or `{second}`, not both.")
    if entry.owner == SHARED:
        for key in given.keys() & {"value", "column", "columns", "decimal"}:
            raise document.error(
                (*location, key), f"A shared input is a saved Secret, and takes no `{key}`."
            )
    return entry


def _outputs(document: Document, parties: list[str]) -> list[str] | dict[str, list[str]] | None:
    def receivers(location: Location, given: object) -> list[str]:
        names = [given] if isinstance(given, str) else given
        if not isinstance(names, list) or not names:
            raise document.error(location, "Receivers are a party, a list of parties, or shared.")
        for index, name in enumerate(names):
            if name not in (*parties, SHARED):
                raise document.error((*location, index), _unknown(name, parties, SHARED))
        if SHARED in names and len(names) > 1:
            raise document.error(location, "An output that stays shared has no other receiver.")
        return names

    outputs = document.data.get("outputs")
    if isinstance(outputs, dict):
        return {key: receivers(("outputs", key), given) for key, given in outputs.items()}
    return None if outputs is None else receivers(("outputs",), outputs)


def _unknown(name: object, parties: list[str], *words: str) -> str:
    return unknown_party(name, [*parties, *words] if suggestion(name, words) else parties)
