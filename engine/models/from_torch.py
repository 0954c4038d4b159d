"""From a `torch.nn.Module` to a model, through PyTorch's ONNX exporter."""

import inspect
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from engine.errors import InputError, TraceError, suggestion
from engine.models.extras import extra
from engine.models.importing import from_onnx
from engine.models.model import Model
from engine.models.tidying import tidied, translations


def from_torch(module: Any, example: Any) -> Model:
    """A `torch.nn.Module` in evaluation mode, as it runs on `example`.

    The example is a tensor, a tuple of them, or a dict by the names of `forward`'s parameters.
    The first axis of each may later have any length.
    """
    torch = extra("torch")
    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"from_torch takes a torch.nn.Module, not {type(module).__name__}. It loads no "
            "checkpoint, since a pickled one can run code."
        )
    extra("onnxscript", "torch")
    named = {name: _tensor(name, x) for name, x in _named(module, example).items()}
    by_keyword = list(named) if isinstance(example, Mapping) else []
    try:
        with _quiet(), _evaluating(module), _positional(module, by_keyword) as output_names:
            exported, branches = _export_for_any_batch(module, named)
            proto = tidied(exported)
    except Exception as error:  # It may come from anywhere in the user's module.
        cause = error.__cause__ or error
        raise TraceError(f"PyTorch cannot export this module: {cause}") from error
    if branches:
        warnings.warn("The module branches on values. The model keeps the example's path.", None, 2)
    _name_tied_weights(proto.graph, module)
    _name_outputs(proto.graph, output_names)
    return from_onnx(proto)


def _export_for_any_batch(module: Any, named: dict[str, Any]) -> tuple[Any, bool]:
    """Shortcuts that hold only for one row would stay in the graph, so that row is repeated."""
    torch = extra("torch")
    if {len(x) for x in named.values() if x.ndim} == {1}:
        doubled = {name: torch.cat([x, x]) if x.ndim else x for name, x in named.items()}
        with suppress(Exception):  # Some modules take nothing but one row.
            return _export(module, doubled)
    return _export(module, named)


def _export(module: Any, named: dict[str, Any]) -> tuple[Any, bool]:
    """The `ONNXProgram`, and whether it had to follow the example's values."""
    torch, example = extra("torch"), tuple(named.values())
    axes = (tuple({0: torch.export.Dim.AUTO} if x.ndim else None for x in example),)
    export = partial(
        torch.onnx.export,
        input_names=list(named),
        custom_translation_table=translations(),
        dynamo=True,
        opset_version=20,
        optimize=False,  # It would merge equal weights and drop zeros, which a skeleton would show.
        verbose=False,
    )
    try:
        return export(module, example, dynamic_shapes=axes), False
    except torch.onnx.OnnxExporterError as error:
        undecided = torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode
        if not isinstance(error.__cause__, undecided):
            raise
    # `draft_export` does the same, but leaves a log with the values in the temporary directory.
    with import_module("torch._functorch.config").patch(fake_tensor_propagate_real_tensors=True):
        return export(module, example, dynamic_shapes=axes), True


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own affairs, and prints its graph when it fails."""
    names = (
        "torch",
        "torch.onnx",
        "torch.export",
        "torch.fx.experimental.symbolic_shapes",
        "onnx_ir",
        "onnxscript",
    )
    loggers = [logging.getLogger(name) for name in names]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


@contextmanager
def _positional(module: Any, keywords: list[str]) -> Iterator[list[str]]:
    """Make `forward` take tensors in order and give a flat tuple. It notes the results' keys."""
    torch, forward, is_own = extra("torch"), module.forward, "forward" in vars(module)
    keys: list[str] = []

    def tensors_in(result: Any) -> list[Any]:
        if isinstance(result, Mapping | tuple | list):
            parts = result.values() if isinstance(result, Mapping) else result
            return [x for part in parts for x in tensors_in(part)]
        return [result] if isinstance(result, torch.Tensor) else []

    def call(*tensors: Any) -> Any:
        by_name = dict(zip(keywords, tensors, strict=False))
        result = forward(**by_name) if keywords else forward(*tensors)
        if isinstance(result, Mapping):
            keys[:] = [str(key) for key, part in result.items() if tensors_in(part)]
        return tuple(tensors_in(result))

    module.forward = call
    try:
        yield keys
    finally:
        module.forward = forward
        if not is_own:
            del module.forward


def _named(module: Any, example: Any) -> dict[str, Any]:
    """The example's parts by name, in the order of `forward`'s parameters."""
    parameters = inspect.signature(module.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if not isinstance(example, Mapping):
        parts = example if isinstance(example, tuple | list) else [example]
        return {names[at] if at < len(names) else f"input{at}": x for at, x in enumerate(parts)}
    for name in example:
        if name not in names:
            raise InputError(f"The module takes no input {name!r}.{suggestion(name, names)}")
    return {name: example[name] for name in names if name in example}


def _tensor(name: str, x: Any) -> Any:
    torch = extra("torch")
    if isinstance(x, np.ndarray):
        return torch.tensor(x, dtype=torch.get_default_dtype() if x.dtype.kind == "f" else None)
    if not isinstance(x, torch.Tensor):
        raise InputError(f"The example's {name} is {type(x).__name__}, not a tensor or an array.")
    return x


def _name_tied_weights(graph: Any, module: Any) -> None:
    """A tensor with several names goes by its first, as in `named_parameters`."""
    first: dict[int, str] = {}
    state = module.state_dict(keep_vars=True)
    renamed = {name: first.setdefault(id(x), name) for name, x in state.items()}
    for tensor in graph.initializer:
        tensor.name = renamed.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]


def _name_outputs(graph: Any, keys: list[str]) -> None:
    """The exporter names outputs after operations. Call them by the result's keys, if any."""
    count = len(graph.output)
    names = ["output"] if count == 1 else [f"output{at}" for at in range(count)]
    names = keys if len(keys) == count else names
    taken = {x.name for x in (*graph.input, *graph.initializer)}
    made = {name for node in graph.node for name in node.output}
    renamed = {name: f"{name}'" for name in made.intersection(names)}
    for old, new in zip(graph.output, names, strict=True):
        if old.name in made and new not in taken:
            renamed[old.name] = new
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for output in graph.output:
        output.name = renamed.get(output.name, output.name)
