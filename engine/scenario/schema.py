"""What a scenario file may say about its program, inputs and outputs.

Loading a scenario opens no other file and runs no code.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from engine.config.cluster import (
    CONTRIBUTORS,
    MIN_CONTRIBUTORS,
    read_contributors,
    read_parties,
    read_settings,
)
from engine.config.document import Document, Location
from engine.config.entry import Entry, Unfit, party_or
from engine.config.settings import Settings
from engine.config.yaml_file import read_yaml
from engine.scenario.entries import PUBLIC as PUBLIC
from engine.scenario.entries import SHARED as SHARED
from engine.scenario.entries import InputEntry, ModelEntry, Side, TableColumn, TableEntry
from engine.scenario.join_inputs import read_sides, resolve_files
from engine.scenario.shards_entry import Shards

Outputs = list[str] | dict[str, list[str]] | None


class Options(NamedTuple):
    """A scenario file, with what the command line changes in it."""

    file: str
    settings: Mapping[str, Any]
    inputs: Mapping[str, str]
    approve: str | None = None
    party: str | None = None
    inbox: str | None = None


@dataclass(frozen=True)
class Scenario:
    document: Document
    options: Options
    parties: tuple[str, ...]
    settings: Settings
    program: str
    """Empty if there is a model."""
    inputs: Mapping[str, InputEntry]
    """A join is here as its tables, each a `Side`."""
    outputs: Outputs
    model: ModelEntry | None = None
    repeat: int = 1
    roles: Mapping[str, str] = field(default_factory=dict)
    shards: Shards | None = None
    min_group: int | None = None
    contributors: tuple[str, ...] = ()
    min_contributors: int = MIN_CONTRIBUTORS

    @property
    def contributed(self) -> list[str]:
        """The contributors' inputs."""
        owned = (name for name, entry in self.inputs.items() if entry.owner == CONTRIBUTORS)
        return list(owned) if self.contributors else []

    @property
    def is_split(self) -> bool:
        return bool(self.shards and self.shards.split)

    @property
    def state(self) -> str | None:
        """The input that has a `start`."""
        return next((name for name, entry in self.inputs.items() if entry.start), None)

    def holders(self, name: str) -> tuple[str, ...]:
        """The parties that supply an input."""
        owner = self.inputs[name].owner
        if name in self.contributed:
            return ()
        return self.parties if owner in (PUBLIC, SHARED) else (owner,)

    def location(self, name: str) -> Location:
        entry = self.inputs[name]
        if isinstance(entry, Side):
            return ("inputs", entry.join, "join", entry.position)
        return ("inputs", name)

    def file_of(self, name: str, reader: str) -> Path | None:
        blank = "{contributor}" if name in self.contributed else "{party}"
        if name in self.options.inputs:
            return Path(self.options.inputs[name].replace(blank, reader)).expanduser()
        written = self.inputs[name].file
        return None if written is None else self.document.path(written.replace(blank, reader))


def _listed_receivers(given: object) -> list[Any]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list) or not names:
        raise Unfit("Receivers are a party, a list of parties, or shared.")
    return names


def _shared_alone(names: list[str]) -> list[str]:
    if SHARED in names and len(names) > 1:
        raise Unfit("An output that stays shared has no other receiver.")
    return names


_Receivers = Annotated[
    list[Annotated[Any, party_or(SHARED)]],
    BeforeValidator(_listed_receivers),
    AfterValidator(_shared_alone),
]


class _Computation(Entry):
    program: str = Field(
        "", min_length=1, description="`program` must be FILE.py:FUNCTION, or a plan file."
    )
    inputs: dict[str, Any] = Field(
        min_length=1,
        description="`inputs` must map each parameter of the program to its owner and data.",
    )


class _Runs(Entry):
    outputs: _Receivers | None = None
    repeat: int = Field(
        1, ge=1, le=10**9, description="`repeat` must be a whole number from 1 to 10^9."
    )
    min_group: int | None = Field(
        None, ge=1, description="`min_group` must be a whole number from 1."
    )
    min_contributors: int = Field(
        MIN_CONTRIBUTORS, ge=1, description="`min_contributors` must be a whole number from 1."
    )
    roles: dict[str, Annotated[Any, party_or()]] = Field(
        {}, description="Write `roles` as {NAME IN THE PLAN: PARTY}."
    )


class _RunsByOutput(_Runs):
    outputs: dict[str, _Receivers]  # type: ignore[assignment]


def load_scenario(options: Options) -> Scenario:
    document = read_yaml(Path(options.file))
    data, parties = document.data, [entry.name for entry in read_parties(document)]
    settings = read_settings(document, options.settings, len(parties))
    model = shards = None
    if "model" in data:
        if "program" in data:
            raise document.error(("model",), "Give `program` or `model`, not both.")
        model = ModelEntry.read(document, ("model",), "model", data["model"], parties=parties)
    written = _among(_Computation, data if model else {"program": "", **data})
    computation = _Computation.read(document, (), "", written)
    contributors = tuple(entry.name for entry in read_contributors(document))
    _require_contributed_tables(document, computation.inputs, parties)
    inputs = _inputs(document, computation.inputs, parties + [CONTRIBUTORS] * bool(contributors))
    files = resolve_files(options.inputs, inputs, options.party, options.file)
    form = _RunsByOutput if isinstance(data.get("outputs"), dict) else _Runs
    run = form.read(document, (), "", _among(form, data), parties=parties)
    _require_one_state(document, inputs)
    if "shards" in data:
        shards = Shards.read(
            document, ("shards",), "shards", data["shards"], parties=parties, inputs=inputs
        )
    scenario = Scenario(
        document,
        options._replace(inputs=files),
        tuple(parties),
        settings,
        computation.program,
        inputs,
        run.outputs,
        model,
        run.repeat,
        run.roles,
        shards,
        run.min_group,
        contributors,
        run.min_contributors,
    )
    _require_sound_study(scenario)
    return scenario


def _require_contributed_tables(
    document: Document, written: Mapping[str, Any], parties: list[str]
) -> None:
    for name, given in written.items() if CONTRIBUTORS not in parties else ():
        sides = given.get("join") if isinstance(given, dict) else None
        for entry in sides if isinstance(sides, list) else [given]:
            if not isinstance(entry, dict) or entry.get("owner") != CONTRIBUTORS:
                continue
            if CONTRIBUTORS not in document.data:
                raise document.error(("inputs", name), "List the `contributors`, as the parties.")
            if sides or not {"table", "rows"} <= entry.keys():
                raise document.error(
                    ("inputs", name),
                    "Contributors' input needs a `table` of columns, and the most `rows` of each.",
                )


def _require_sound_study(scenario: Scenario) -> None:
    document, count = scenario.document, len(scenario.contributors)
    if not count:
        if "min_contributors" in document.data:
            raise document.error(("min_contributors",), "There are no `contributors`.")
        return
    if not scenario.contributed:
        raise document.error((CONTRIBUTORS,), "No input has `owner: contributors`.")
    if scenario.min_contributors > count:
        message = f"`min_contributors` is {scenario.min_contributors}, and only {count} are listed."
        raise document.error(("min_contributors",), message)
    if scenario.shards:
        raise document.error(("shards",), "A study with `contributors` takes no `shards`.")
    for name, entry in scenario.inputs.items():
        if entry.owner == SHARED:
            message = "A study takes no shared input, since its contributors could not approve it."
            raise document.error(("inputs", name), message)


def _among(form: type[Entry], data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: data[key] for key in form.model_fields if key in data}


def _inputs(
    document: Document, written: Mapping[str, Any], parties: list[str]
) -> dict[str, InputEntry]:
    inputs: dict[str, InputEntry] = {}
    for name, given in written.items():
        location = ("inputs", name)
        if isinstance(given, dict) and "table" in given:
            inputs[name] = _table(document, name, given, parties)
            continue
        if not (isinstance(given, dict) and "join" in given):
            inputs[name] = InputEntry.read(document, location, name, given, parties=parties)
            continue
        if "model" in document.data:
            raise document.error(location, "A join needs a `program`, not a `model`.")
        for side in read_sides(document, name, given, parties):
            if (full := f"{name}.{side.label}") in (*written, *inputs):
                raise document.error(location, f"Two inputs go by the name {full!r}.")
            inputs[full] = side
    return inputs


def _table(document: Document, name: str, given: Any, parties: list[str]) -> TableEntry:
    location = ("inputs", name)
    if "model" in document.data:
        raise document.error(location, "A table needs a `program`, not a `model`.")
    entry = TableEntry.read(document, location, name, given, parties=parties)
    written = entry.table if isinstance(entry.table, dict) else dict.fromkeys(entry.table)
    columns = {
        label: TableColumn.read(document, (*location, "table", label), label, own or {})
        for label, own in written.items()
    }
    return entry.model_copy(update={"table": columns, "shape": entry.rows and [entry.rows]})


def _require_one_state(document: Document, inputs: Mapping[str, InputEntry]) -> None:
    states = [name for name, entry in inputs.items() if entry.start]
    if states and "model" in document.data:
        raise document.error(("inputs", states[0]), "`start` needs a `program`, not a `model`.")
    if len(states) > 1:
        raise document.error(
            ("inputs", states[1], "start"),
            f"Only one input has a `start`. Make {states[1]} a part of {states[0]}.",
        )
    if "repeat" in document.data and not states:
        raise document.error(("repeat",), "`repeat` needs a state: a shared input with a `start`.")
