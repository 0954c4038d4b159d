"""A scenario's `model`: an ONNX network in place of a program, with its weights as one more input.

Only the owner needs the weights. The others need the architecture, which a skeleton gives them.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from engine.errors import ConfigError, Error, InputError, suggestion
from engine.graph.dtypes import dtype_of
from engine.graph.inputs import Input
from engine.models.importing import from_onnx
from engine.models.language.model import LanguageModel, from_transformers
from engine.models.model import Model, has_weights
from engine.scenario.entries import InputEntry, ModelEntry
from engine.scenario.schema import Scenario


@dataclass(frozen=True)
class ModelProgram:
    scenario: Scenario
    entry: ModelEntry
    model: Model

    @property
    def function(self) -> Callable[..., Any]:
        """One output is the `result`. Several go by the model's names for them."""

        def infer(**given: Any) -> Any:
            inputs = [given[name] for name in self.model.inputs]
            if self.entry.generate and isinstance(self.model, LanguageModel):
                options = self.entry.generate.model_dump()
                return self.model.generate(given[self._weights_name], inputs[0], **options)
            result = self.model(given[self._weights_name], *inputs)
            names = self.model.output_names
            return dict(zip(names, result, strict=True)) if len(names) > 1 else result

        return infer

    def specs(self, others: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs of `function`, in the model's order whatever the file's."""
        for name, (shape, _) in self.model.inputs.items():
            given = others[name].shape
            fixed = [None if size is None else got for size, got in zip(shape, given, strict=False)]
            if len(given) != len(shape) or tuple(fixed) != tuple(shape):
                wanted = ", ".join("any" if size is None else str(size) for size in shape)
                is_column = len(given) == 1 and tuple(shape[1:]) == (1,)
                hint = " Write `columns: [NAME]` for `column: NAME`." * is_column
                raise self.scenario.document.error(
                    ("inputs", name),
                    f"The model takes {name!r} in the shape [{wanted}], not {list(given)}.{hint}",
                )
        inputs = {name: others[name] for name in self.model.inputs}
        return {self._weights_name: self._weight_specs(), **inputs}

    def weights(self, party: str) -> dict[str, Any]:
        """What the party passes to a run beside its inputs: at the owner, the checked weights."""
        if party != self.entry.owner:
            return {}
        try:
            weights = self.model.weights
            for name, spec in self._weight_specs().items():
                spec.checked(weights[name], name)
        except Error as error:
            where = self.scenario.document.where(("model",))
            raise InputError(f"{where}: {party} cannot supply the weights.\n{error}") from None
        return {self._weights_name: weights}

    @property
    def _weights_name(self) -> str:
        name = "weights"
        while name in self.model.inputs:
            name += "_"
        return name

    def _weight_specs(self) -> dict[str, Input]:
        with self.scenario.document.blaming(("model", "range")):
            return self.model.weight_inputs(self.entry.owner, self.entry.range)


def with_model(
    scenario: Scenario, entry: ModelEntry, party: str | None
) -> tuple[Scenario, ModelProgram]:
    """The model as `party` reads it, and the scenario with the dtypes that the model takes."""
    document = scenario.document
    has_model = os.access(document.path(entry.file), os.R_OK)
    key, written = "file", entry.file
    if entry.skeleton and not (has_model and party in (None, entry.owner)):
        key, written = "skeleton", entry.skeleton
    if not document.path(written).exists():
        raise document.error(
            ("model", key),
            f"There is no file {document.path(written)}. Parties other than {entry.owner} need "
            "only a `skeleton`, which `hushring model skeleton` writes.",
        )
    with document.blaming(("model", key)):
        model = _read(document.path(written))
    if entry.generate and not isinstance(model, LanguageModel):
        message = "Only a language model generates. Give the folder that transformers saved."
        raise document.error(("model", "generate"), message)
    for name in scenario.inputs:
        if name not in model.inputs:
            hint = suggestion(name, model.inputs) or f" It takes {', '.join(model.inputs)}."
            raise document.error(("inputs", name), f"The model has no input {name!r}.{hint}")
    inputs = {name: _completed(scenario, name, dtype) for name, (_, dtype) in model.inputs.items()}
    return replace(scenario, inputs=inputs), ModelProgram(scenario, entry, model)


def write_skeleton(file: Path, out: Path | None) -> Path:
    out = out or file.with_suffix(".skeleton.onnx")
    model = _read(file)
    if os.path.isfile(out) and not _holds_skeleton(out):  # It may be some weights' only copy.
        raise ConfigError(f"{out} exists and is no skeleton. Remove it, or choose another --out.")
    model.save_skeleton(out)
    return out


def _read(path: Path) -> Model:
    return from_transformers(path) if path.is_dir() else from_onnx(path)


def _holds_skeleton(file: Path) -> bool:
    try:
        return not has_weights(from_onnx(file))
    except Error:
        return False


def _completed(scenario: Scenario, name: str, dtype: Any) -> InputEntry:
    if name not in scenario.inputs:
        raise scenario.document.error(("inputs",), f"The model needs the input {name!r}.")
    entry = scenario.inputs[name]
    if "dtype" in entry.model_fields_set:
        return entry
    return entry.model_copy(update={"dtype": dtype_of(dtype).value})
