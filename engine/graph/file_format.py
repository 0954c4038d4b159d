"""A plan as a file: magic, a format version, the body's SHA-256, and the body in msgpack.

A plan may come from another organisation. Loading imports nothing and runs none of its code, and
every type is derived again by the rules that tracing uses. The checksum finds damage. It is the
plan's digest that says whether this is the plan that was agreed.

A few bytes can describe work without end, so a file is also held to limits on what the compiler
would have to do (CONTRIBUTING.md). Of the source, a file holds only base names and line numbers.
"""

import hashlib
import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgpack

from engine.errors import InputError, os_errors_as
from engine.files.durable import replacing
from engine.graph import encoding
from engine.graph.dtypes import dtype_of
from engine.graph.inputs import PUBLIC
from engine.graph.ir import Graph, Node, TensorType
from engine.graph.migration import from_version_1, from_version_2, short_keys
from engine.graph.nests import Kind
from engine.graph.operations import Family, family
from engine.graph.precision import EARLIER
from engine.graph.program import Program, receivers_of
from engine.graph.type_rules import require
from engine.net.frames import unpack_bounded

MAGIC = b"\x89hushring plan\n"
VERSION = 4
"""Version 2 has a salt for joins, in 3 the dtypes choose the format, and 4 has tables. A plan is
written as the earliest version that means the same."""
_ANALYSIS = ("whiten", "finite", "wide", "erfc", "eigh", "svd", "qr", "pseudoinverse")
MAX_BYTES = 2**30
MAX_ITEMS = 2**24
MAX_OPERATIONS = 2**18
MAX_TOTAL_ELEMENTS = 2**34
MAX_LISTED = 2**26
"""Elements of an array that the compiler itself builds: a constant, or an axis's positions."""
MAX_SCOPE = 1024

_PASSES = 4  # How often a loop's body is compiled until its ranges settle, as a rule.

_HEADER = struct.Struct(f">{len(MAGIC)}sH32s")


def program_bytes(program: Program, path: str | os.PathLike[str]) -> bytes:
    """What its file holds. `path` names it in errors."""
    try:
        _check_work(program)
    except ValueError as error:
        raise InputError(f"Cannot save {path}: {error}.") from None
    version = _version(program)
    model = {"float32 model": program.is_single_model, "weights": sorted(program.weights)}
    body: bytes = msgpack.packb(
        {
            "graph": encoding.encode_graph(program.graph, notes=True),
            "inputs": [encoding.encode_input(spec) for spec in program.specs],
            "arguments": encoding.encode_structure(program.argument_structure, notes=True),
            "result": encoding.encode_structure(program.result_structure, notes=True),
            "deliveries": list(program.deliveries.items()),
            **({"state": encoding.encode_state(program.state)} if program.state else {}),
            **(model if version > 2 else {}),
        }
    )
    if len(body) > MAX_BYTES:
        raise InputError(f"Cannot save {path}: it would pass 1 GiB. Pass large arrays as inputs.")
    return _HEADER.pack(MAGIC, version, hashlib.sha256(body).digest()) + body


def save_program(program: Program, path: str | os.PathLike[str]) -> None:
    """Write the whole file, or leave what was there."""
    content = program_bytes(program, path)
    failure = f"Cannot save the plan as {path}"
    with os_errors_as(InputError, failure), replacing(Path(path), 0o666) as file:
        file.write(content)


def load_program(path: str | os.PathLike[str]) -> Program:
    with os_errors_as(InputError, f"Cannot read the plan {path}"), Path(path).open("rb") as file:
        return read_program(file, path, os.fstat(file.fileno()).st_size)


def read_program(file: BinaryIO, path: str | os.PathLike[str], size: int) -> Program:
    """`size` is the file's, as far as it is known: a pipe has none."""
    version, body = _read_body(file, Path(path), size - _HEADER.size)
    try:
        program = _decode(unpack_bounded(body, MAX_ITEMS, use_list=False))
        program = from_version_1(program) if version == 1 else program
        return from_version_2(program) if version < 3 else program
    except (ValueError, InputError) as error:
        cause = str(error).rstrip(".") or "its body is malformed"
    except (TypeError, LookupError, OverflowError, RecursionError, SyntaxError):
        cause = "its body is malformed"
    raise InputError(f"{path} is no valid plan: {cause}.")


def _version(program: Program) -> int:
    ops = {node.op for node in program.graph.all_nodes()}
    oldest = 2 if "hash" in ops or short_keys(program) else 1
    if program.has_reals and program.pinned == EARLIER:
        return oldest
    causes = {node.attrs["cause"] for node in program.graph.all_nodes() if node.op == "fault"}
    if (
        program.has_tables
        or ops & {"sort_rows", "match", "factor", *_ANALYSIS}
        or "tiny coefficient" in causes
    ):
        return 4
    return 3 if program.has_reals else oldest


def _read_body(file: BinaryIO, path: Path, size: int) -> tuple[int, bytes]:
    header = file.read(_HEADER.size)
    if not header.startswith(MAGIC):
        raise InputError(f"{path} is not a plan file.")
    if len(header) < _HEADER.size:
        raise InputError(f"The plan {path} is damaged or cut short.")
    _, version, checksum = _HEADER.unpack(header)
    if version > VERSION:
        raise InputError(
            f"The plan {path} has format version {version}, and this release reads up to "
            f"{VERSION}. Upgrade Hushring."
        )
    body = bytearray()
    while size <= MAX_BYTES and (chunk := file.read(2**20)):
        body += chunk
        size = len(body)
    if size > MAX_BYTES:
        raise InputError(f"The plan {path} is larger than the limit of 1 GiB.")
    if version < 1 or hashlib.sha256(body).digest() != checksum:
        raise InputError(f"The plan {path} is damaged or cut short.")
    return version, bytes(body)


def _decode(data: Any) -> Program:
    graph = encoding.decode_graph(data["graph"])
    specs = tuple(map(encoding.decode_input, data["inputs"]))
    arguments = encoding.decode_structure(data["arguments"])
    result = encoding.decode_structure(data["result"])
    deliveries = {path: receivers_of(names) for path, names in data["deliveries"]}
    require(
        arguments.kind == Kind.DICT
        and all(isinstance(name, str) for name in arguments.children)
        and len(arguments.paths()) == len(specs)
        and graph.parameters == tuple(spec.type for spec in specs),
        "its inputs do not match its graph",
    )
    require(len(result.paths()) == len(graph.results) > 0, "its outputs do not match its graph")
    for path in result.paths():
        holders = sum(path[:n] in deliveries for n in range(len(path) + 1))
        require(holders == 1, "an output lacks one clear set of receivers")
    state = encoding.decode_state(data.get("state", ()))
    is_single_model, weights = data.get("float32 model", False), frozenset(data.get("weights", ()))
    require(
        type(is_single_model) is bool and weights <= set(range(len(specs))),
        "what it says of its model is malformed",
    )
    program = Program(graph, specs, arguments, result, deliveries, state, is_single_model, weights)
    for at, value in state.items():
        require(0 <= at < len(specs) and specs[at].owner == PUBLIC, "its state is no public input")
        name, spec = program.inputs[at]
        require(dtype_of(value.dtype) == spec.dtype, f"its state for {name} is not {spec.dtype}")
        spec.checked(value, name)
    _check_work(program)
    return program


def _check_work(program: Program) -> None:
    operations, elements = 0, sum(map(_size, program.graph.parameters))
    for node, passes in _nodes(program.graph, set(), 1):
        require(len(node.scope) <= MAX_SCOPE, f"a scope's name has over {MAX_SCOPE:,} characters")
        operations += passes
        elements += sum(map(_size, node.results))
    require(
        operations <= MAX_OPERATIONS,
        f"it has over {MAX_OPERATIONS:,} operations, each counted {_PASSES} times for each loop "
        "around it",
    )
    require(elements <= MAX_TOTAL_ELEMENTS, "its arrays have over 2^34 elements in all")


def _nodes(graph: Graph, constants: set[int], passes: int) -> Iterator[tuple[Node, int]]:
    """Each node, with how often it is compiled, if what the compiler lists for it fits."""
    types = graph.types()
    for node, numbers in graph.numbered():
        listed = 0
        if node.op == "constant":
            constants.update(numbers)
        elif family(node) is Family.MOVE and node.operands[0] in constants:
            constants.update(numbers)
            listed = _size(node.results[0])
        elif node.op in ("argmax", "argmin", "sort", "sort_rows", "match", "gather"):
            axis = node.attrs.get("axis", 1 if node.op == "gather" else -1)
            listed = types[node.operands[0]].shape[axis]
        elif node.op == "scan":
            given = {at for at, operand in enumerate(node.operands) if operand in constants}
            captured = given - set(range(node.attrs["carries"] + node.attrs["sliced"]))
            yield from _nodes(node.attrs["body"], captured, passes * _PASSES)
        require(listed <= MAX_LISTED, f"its {node.op} would list over 2^26 constants or positions")
        yield node, passes


def _size(kind: TensorType) -> int:
    return math.prod(length or 1 for length in kind.shape)
