"""The way in: read, validate, fold, fuse, and part the weights from the architecture."""

import inspect
import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from engine.errors import InputError, TraceError, suggestion
from engine.models.extras import extra
from engine.models.folding import fold_batch_norms, fold_constants
from engine.models.forests import rewrite_forests
from engine.models.fusing import cast_levels, fuse
from engine.models.fusing_norms import fuse_divisions
from engine.models.language.model import LanguageModel, is_language
from engine.models.model import Model
from engine.models.reading import load, read_network
from engine.models.secrecy import take_weights
from engine.models.skeleton import decode_skeleton, is_skeleton
from engine.models.validation import validate


def from_onnx(path_or_model: Any) -> Model:
    """A model or a skeleton, from a file or from an `onnx.ModelProto`."""
    proto = load(path_or_model)
    try:
        return _import(proto)
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(f"The model is damaged: {error}.") from None


def _import(proto: Any) -> Model:
    if is_skeleton(proto):
        network = decode_skeleton(proto)
        if is_language(network):
            return LanguageModel(network, None)
        validate(network)
        fuse_divisions(network)  # An older skeleton has its `Deviation` nodes alone.
        return Model(network, None)
    network = read_network(proto)
    rewrite_forests(network)
    validate(network)
    cast_levels(network)
    origins = fold_constants(network)
    fold_batch_norms(network, origins)
    fuse(network)
    weights = take_weights(network, origins)
    network.name_nodes()
    return Model(network, weights)


def from_torch(module: Any, example: Any) -> Model:
    """A `torch.nn.Module` in evaluation mode, as it runs on `example`.

    The example is a tensor, a tuple of them, or a dict by the names of `forward`'s parameters.
    The first axis of each may later have any length.
    """
    torch, onnx = extra("torch"), extra("onnx")
    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"from_torch takes a torch.nn.Module, not {type(module).__name__}. It loads no "
            "checkpoint, since a pickled one can run code."
        )
    named = {name: _tensor(name, x) for name, x in _named(module, example).items()}
    file, by_keyword = io.BytesIO(), list(named) if isinstance(example, Mapping) else []
    try:
        with _exportable(module, by_keyword) as returned, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            # The TorchScript exporter takes a second where torch.export takes many. We fold
            # for ourselves, which keeps the parameters' names.
            torch.onnx.export(
                module,
                tuple(named.values()),
                file,
                input_names=list(named),
                dynamic_axes={name: {0: "batch"} for name, x in named.items() if x.ndim},
                do_constant_folding=False,
                dynamo=False,
                opset_version=20,
            )
    except Exception as error:  # It may come from anywhere in the user's module.
        raise TraceError(f"PyTorch cannot export this module: {error}") from error
    proto = onnx.load_from_string(file.getvalue())
    for node in proto.graph.node:
        if node.op_type == "Resize":
            node.attribute.append(onnx.helper.make_attribute("like_torch", 1))
    _name_outputs(proto.graph, returned[-1] if returned else None)
    return from_onnx(proto)


@contextmanager
def _exportable(module: Any, keywords: list[str]) -> Iterator[list[Any]]:
    """Hide `forward`'s defaults, which the exporter would turn into inputs, and note its results.

    Afterwards each part has its own mode again, where the exporter gives them all the same.
    """
    forward, is_own = module.forward, "forward" in vars(module)
    modes = {part: part.training for part in module.modules()}
    returned: list[Any] = []

    def call(*tensors: Any) -> Any:
        by_name = dict(zip(keywords, tensors, strict=False))
        with _as_when_not_traced():
            returned.append(forward(**by_name) if keywords else forward(*tensors))
        return returned[-1]

    module.forward = call
    try:
        yield returned
    finally:
        module.forward = forward
        if not is_own:
            del module.forward
        for part, mode in modes.items():
            part.training = mode


def _as_when_not_traced() -> Any:
    """A context that spells out the functions which the exporter lacks, or computes otherwise.

    Under a trace `interpolate` takes float32, where 90 rows at a scale of 0.7 make 63 and not 62.
    `cosine_similarity` would multiply two sums of squares, which soon overflows.
    """
    torch = extra("torch")
    functional = torch.nn.functional

    def sized(x: Any, /, **options: Any) -> Any:
        scales = options["scale_factor"]
        scales = scales if isinstance(scales, list | tuple) else [scales] * (x.ndim - 2)
        sizes = [  # With an axis, since the exporter narrows a product of two scalars.
            (x.size(axis).double() * torch.full((1,), scale, dtype=torch.float64)).long()[0]
            for axis, scale in zip(range(2, x.ndim), scales, strict=True)
        ]
        options |= {"size": sizes, "scale_factor": None, "recompute_scale_factor": None}
        return functional.interpolate(x, **options)

    def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
        squares = (input * input).mean(tuple(range(-len(normalized_shape), 0)), keepdim=True)
        y = input / torch.sqrt(squares + (torch.finfo(input.dtype).eps if eps is None else eps))
        return y if weight is None else y * weight

    def cosine(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
        x, y = (functional.normalize(x, 2, dim, eps) for x in torch.broadcast_tensors(x1, x2))
        return (x * y).sum(dim)

    spelled = {
        functional.rms_norm: rms_norm,
        torch.rms_norm: rms_norm,
        torch.cosine_similarity: cosine,
    }

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc, name-defined]
        def __torch_function__(
            self, fn: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            named = kwargs or {}
            recomputes = named.get("recompute_scale_factor") and named.get("size") is None
            if fn is functional.interpolate and recomputes:
                fn = sized
            return spelled.get(fn, fn)(*args, **named)

    return Mode()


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


def _name_outputs(graph: Any, result: Any) -> None:
    """The exporter numbers the outputs. Call them by the keys of the module's result, if any."""
    count = len(graph.output)
    names = ["output"] if count == 1 else [f"output{at}" for at in range(count)]
    if isinstance(result, Mapping) and len(result) == count:
        names = [str(key) for key in result]
    taken = {x.name for x in (*graph.input, *graph.initializer)}
    made = {name for node in graph.node for name in node.output}
    renamed = {
        old.name: new
        for old, new in zip(graph.output, names, strict=True)
        if old.name in made and new not in taken | made
    }
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for output in graph.output:
        output.name = renamed.get(output.name, output.name)
