"""An imported model: a function of its weights and its inputs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError, os_errors_as, suggestion
from engine.files.durable import replacing
from engine.graph.dtypes import Array
from engine.graph.inputs import Input, numeric_array
from engine.graph.recording import ModelUse, current_recording, is_tracing
from engine.graph.scopes import scope
from engine.graph.source_lines import standing_at
from engine.graph.tracer import Tracer, emit, holds_secret, lift
from engine.models.network import Network, Signature, widened
from engine.models.registry import evaluate
from engine.models.secrecy import has_epsilon, single_precision
from engine.models.skeleton import encode_skeleton


class Model:
    """What `from_onnx` and `from_torch` give. Call it as `model(weights, *inputs)`."""

    def __init__(self, network: Network, weights: dict[str, Array] | None) -> None:
        self._network, self._weights = network, weights

    @property
    def weights(self) -> dict[str, Array]:
        """The folded weights, in float64. A skeleton has none."""
        if self._weights is None:
            raise InputError("This is a skeleton, without weights. Their owner needs the model.")
        return self._weights

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return dict(self._network.weight_shapes)

    def weight_inputs(self, owner: str, range: Any = None) -> dict[str, Input]:
        """The weights as `trace` takes them. They are shared in the model's own format."""
        return {
            name: Input(owner, shape, range=range, single=self._network.is_single, is_weight=True)
            for name, shape in self._network.weight_shapes.items()
        }

    @property
    def inputs(self) -> dict[str, Signature]:
        """The shape and dtype of each input, in order, with None for an axis of any length."""
        return dict(self._network.inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self._network.outputs)

    def save_skeleton(self, path: str | os.PathLike[str]) -> None:
        """Write the architecture without the weights, for `from_onnx` at the other parties."""
        content, path = encode_skeleton(self._network), Path(path)
        with os_errors_as(InputError, f"Cannot write the skeleton {path}"):
            is_stream = path.exists() and not path.is_file()  # a pipe, which cannot be replaced
            with path.open("wb") if is_stream else replacing(path.resolve(), 0o666) as file:
                file.write(content)

    def __repr__(self) -> str:
        kind = "skeleton" if self._weights is None else "model"
        return f"<{kind} from {', '.join(self.inputs)} to {', '.join(self.output_names)}>"

    def __call__(self, weights: Mapping[str, Any], *inputs: Any) -> Any:
        """The output, or a tuple if there are several. It works on secrets and on plain arrays."""
        network = self._network
        values = {**network.constants, **fit_weights(network, weights), **self._fit_inputs(inputs)}
        for name in sorted(network.literals):
            if isinstance(values[name], Tracer):
                values[name] = emit("detach", values[name])
        single, is_guarded = single_precision(network), has_epsilon(network)
        last_reader = {name: node for node in network.nodes for name in node.inputs}
        for node in network.nodes:
            with scope(node.scope), standing_at(f"layer {node.scope.replace('/', '.')}"):
                given = values
                if is_guarded and node.op == "Log" and holds_secret(x := values[node.inputs[0]]):
                    # Whoever imports a model cannot change its epsilon, so it is not refused.
                    given = {node.inputs[0]: emit("tolerance", x)}
                values.update(evaluate(node, given, single))
            for name in set(node.inputs).difference(network.outputs, [""]):
                if last_reader[name] is node:
                    del values[name]
        results = tuple(values[name] for name in network.outputs)
        return results[0] if len(results) == 1 else results

    def _fit_inputs(self, inputs: tuple[Any, ...]) -> dict[str, Any]:
        declared = self._network.inputs
        if len(inputs) != len(declared):
            raise InputError(
                f"After its weights the model takes {', '.join(declared) or 'nothing'}, "
                f"but it was given {len(inputs)} input{'s' * (len(inputs) != 1)}."
            )
        return {n: fit(x, f"input {n}", declared[n]) for n, x in zip(declared, inputs, strict=True)}


def has_weights(model: Model) -> bool:
    return model._weights is not None


def fit_weights(network: Network, weights: Mapping[str, Any]) -> dict[str, Any]:
    """A trace also notes that the model is used."""
    shapes, real = network.weight_shapes, np.dtype(float)
    if not isinstance(weights, Mapping):
        raise InputError("A model takes its weights first: model(model.weights, *inputs).")
    for name in weights:
        if name not in shapes:
            raise InputError(f"The model has no weight {name!r}.{suggestion(name, shapes)}")
    if missing := [name for name in shapes if name not in weights]:
        raise InputError(f"Missing weights: {', '.join(missing)}.")
    if is_tracing():
        current_recording().models.append(ModelUse(network.is_single, shapes))
    return {n: fit(weights[n], f"weight {n}", (shape, real)) for n, shape in shapes.items()}


def fit(given: Any, title: str, signature: Signature) -> Any:
    shape, dtype = signature[0], widened(np.zeros(0, signature[1])).dtype
    x: Tracer | Array
    x = lift(given) if holds_secret(given) else widened(numeric_array(given, title, exact=False))
    if x.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, x.shape, strict=True)):
        raise InputError(f"The model's {title} has the shape {shape}, not {x.shape}.")
    if x.dtype.kind == "f" and dtype.kind != "f":
        kind = "booleans" if dtype.kind == "b" else "integers"
        raise InputError(f"The model's {title} takes {kind}, not reals. Declare its dtype.")
    return x if x.dtype == dtype else x.astype(dtype)
