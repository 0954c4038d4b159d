"""From an ONNX file to a `Network`. The file is data: nothing in it is run or unpickled."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError, os_errors_as
from engine.graph.dtypes import Array
from engine.models.classical import ML_DOMAIN, settle_encoder
from engine.models.extras import extra
from engine.models.network import Network, OnnxNode, Signature
from engine.models.quantised import SPELLED_OUT, spell_out, tidy_dynamic_levels
from engine.models.registry import OPERATORS

OWN_DOMAIN = "hushring"
_DOMAINS = ("", "ai.onnx", ML_DOMAIN)
_MICROSOFT = (*SPELLED_OUT, "DynamicQuantizeLSTM", "DequantizeLinear", "QuantizeLinear")
# Attributes that may hold weights. They become the node's next inputs.
_LIFTED = {
    "Binarizer": ("threshold",),
    "ConstantOfShape": ("value",),
    "Imputer": ("imputed_value_floats", "imputed_value_int64s"),
    "LabelEncoder": ("keys_int64s", "keys_floats", "values_int64s", "values_floats", "defaults"),
    "LinearClassifier": ("coefficients", "intercepts"),
    "LinearRegressor": ("coefficients", "intercepts"),
    "OneHotEncoder": ("cats_int64s",),
    "Scaler": ("offset", "scale"),
}


def load(source: Any) -> Any:
    """ONNX's ModelProto, with its external data."""
    onnx = extra("onnx")
    if isinstance(source, onnx.ModelProto):
        if any(_external_tensors(source)):
            raise InputError("The model's weights are in other files. Pass the model's path.")
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Pass an ONNX file's path or a ModelProto, not {type(source).__name__}.")
    path, proto = Path(source), onnx.ModelProto()
    undecodable = import_module("google.protobuf.message").DecodeError
    with os_errors_as(InputError, f"Cannot read the model {path}"), suppress(undecodable):
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    if not proto.graph.output:
        raise InputError(
            f"{path} is no ONNX model, or is damaged. Checkpoints such as .pt and .pkl are never "
            "loaded, since they can run code: export the model to ONNX, or use from_torch."
        )
    for tensor in _external_tensors(proto):
        _read_external(tensor, path)
    return proto


def _external_tensors(proto: Any) -> Iterator[Any]:
    nodes = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    tensors = [*proto.graph.initializer, *(a.t for node in nodes for a in node.attribute)]
    return (tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL)


def _read_external(tensor: Any, model: Path) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    try:
        path = (model.parent / location).resolve()
        if not _belongs(path, Path(location), model) or not path.is_file():
            raise ValueError("it is no file in the model's folder")
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        length = int(entries.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size:
            raise ValueError("it is too short")
        with path.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except (OSError, ValueError) as error:
        raise InputError(f"{model} keeps {tensor.name} in {location!r}, but {error}.") from None
    tensor.data_location = tensor.DEFAULT
    del tensor.external_data[:]


def _belongs(target: Path, location: Path, model: Path) -> bool:
    """Whether a file is in the model's folder, or is linked from there into the model's cache."""
    if target.is_relative_to(model.parent.resolve()):
        return True
    if location.is_absolute() or ".." in location.parts or not model.is_symlink():
        return False
    # Hugging Face links a snapshot's files into <cache>/<repository>/blobs/, and some of those on
    # into <cache>/blobs/<prefix>/.
    first = (model.parent / model.readlink()).parent.resolve()
    stores = [folder for folder in (first, first.parent) if folder.name == "blobs"]
    stores += [store.parent.parent / "blobs" for store in stores]
    return target.parent == model.resolve().parent or any(map(target.is_relative_to, stores))


def read_network(proto: Any) -> Network:
    if proto.functions:
        proto = import_module("onnx.inliner").inline_local_functions(proto)
    graph = proto.graph
    opset = max((o.version for o in proto.opset_import if o.domain in _DOMAINS[:2]), default=13)
    ml_opset = max((o.version for o in proto.opset_import if o.domain == ML_DOMAIN), default=1)
    constants = {tensor.name: array_of(tensor) for tensor in graph.initializer}
    inputs = {x.name: signature_of(x) for x in graph.input if x.name not in constants}
    network = Network(inputs, [x.name for x in graph.output], [], constants)
    network.has_double_weights = any(
        x.dtype == np.float64 and x.ndim > 1 for x in constants.values()
    )
    types = {x.name: x.type.tensor_type.elem_type for x in graph.input}
    types.update({tensor.name: tensor.data_type for tensor in graph.initializer})
    for source in graph.node:
        op = _operator_of(source)
        node = OnnxNode(
            op, [*source.input], [*source.output], attributes_of(source), *_place(source)
        )
        if op == "Constant" and "sparse_value" not in node.attributes:
            (value,) = node.attributes.values() or [np.zeros(0, int)]
            constants[node.outputs[0]] = _numbered(np.asarray(value))
            types[node.outputs[0]] = source.attribute[0].t.data_type
            network.literals.update(node.outputs if np.size(value) == 1 else ())
            continue
        if op in ("Cast", "Identity"):
            types[node.outputs[0]] = node.attributes.get("to", types.get(node.inputs[0], 0))
        if op == "QuantizeLinear" and any(node.inputs[2:]):
            node.attributes["output_dtype"] = types.get(node.inputs[2], "unknown")
        elif op == "QuantizeLinear":
            node.attributes["output_dtype"] = node.attributes.get("output_dtype") or 2
        elif op == "LabelEncoder":
            settle_encoder(node, ml_opset)
        for part in spell_out(node, types):
            _modernise(part, opset, network)
            network.nodes.append(part)
    tidy_dynamic_levels(network)
    network.prune()
    return network


def _operator_of(node: Any) -> str:
    is_known = node.domain == "com.microsoft" and node.op_type in _MICROSOFT
    return str(
        node.op_type if is_known or node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
    )


def _place(node: Any) -> tuple[str, str, str]:
    """The path of a node's module, its name in there, and its call. Any of them may be empty."""
    *parts, name = _printable(node.name).split("/")
    notes = {entry.key: entry.value for entry in node.metadata_props}
    if scopes := notes.get("pkg.torch.onnx.name_scopes"):
        # torch.export writes "['', 'stage', 'stage.0', 'conv2d']": the modules, then the call.
        *_, module, call = "", "", *re.findall(r"'([^']*)'", _printable(scopes))
        parts = [module]
    else:
        # TorchScript writes "/stage/stage.0/Conv": an item of a list repeats the list's name.
        parents, call = ["", *parts], ""
        parts = [part.removeprefix(f"{up}.") for up, part in zip(parents, parts, strict=False)]
    return "/".join(level for part in parts for level in part.split(".") if level), name, call


def _printable(text: Any) -> str:
    return "".join(c if c.isprintable() else "?" for c in str(text))


def _modernise(node: OnnxNode, opset: int, network: Network) -> None:
    """Put the node in the form that its operator takes."""
    attributes = node.attributes
    attributes.pop("consumed_inputs", None)  # a hint about memory, before opset 6
    if node.op == "Resize" and opset < 11:
        node.op = "Upsample"
    elif node.op == "Split":
        attributes["num_outputs"] = len(node.outputs)
    elif node.op == "ConstantOfShape":
        attributes.setdefault("value", 0.0)
    elif node.op == "LinearClassifier" and "classlabels_strings" in attributes:
        attributes["classlabels_ints"] = [*range(len(attributes.pop("classlabels_strings")))]
    for key in _LIFTED.get(node.op, ()):
        value = attributes.pop(key, None)
        wish = f"{node.name or node.op}.{key}"
        node.inputs.append("" if value is None else network.add_constant(wish, np.asarray(value)))
    if node.op in OPERATORS and "opset" in OPERATORS[node.op].takes:
        attributes["opset"] = opset


def attributes_of(node: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return array_of(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    onnx = extra("onnx")
    given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    return {name: plain(value) for name, value in given.items() if value != []}


def array_of(tensor: Any) -> Array:
    if tensor.data_location == tensor.EXTERNAL:
        raise ValueError(f"{tensor.name} is kept in another file")
    return _numbered(extra("onnx").numpy_helper.to_array(tensor))


def _numbered(x: Array) -> Array:
    """No secret is text, so the labels of classes are replaced by their positions."""
    if x.dtype.kind == "c":
        raise ValueError("it holds complex numbers")
    return np.arange(x.size).reshape(x.shape) if x.dtype.kind in "OSU" else x


def signature_of(value: Any) -> Signature:
    kind = value.type.tensor_type
    dtype = kind.elem_type and extra("onnx").helper.tensor_dtype_to_np_dtype(kind.elem_type)
    if kind.elem_type and dtype.kind == "O":
        raise InputError(
            f"The model's input {value.name} is text, and a model takes no secret text. Agree on a "
            "number for each category, fit the model on those numbers, and export it again."
        )
    if not kind.elem_type or dtype.kind == "c" or not kind.HasField("shape"):
        raise InputError(f"The model's input {value.name} is no array of numbers with known axes.")
    sizes = (d.dim_value if d.HasField("dim_value") else -1 for d in kind.shape.dim)
    return tuple(None if n < 0 else n for n in sizes), dtype
