"""A plan as a file: magic, a format version, the body's SHA-256, and the body in msgpack.

A plan may come from another organisation. Loading imports nothing and runs none of its code, and
every type is derived again by the rules that tracing uses. The checksum finds damage. It is the
plan's digest that says whether this is the plan that was agreed.

Limits: 1 GiB a file, 32 axes and 2^40 elements an array, 2^40 steps a loop, loops 16 deep and
containers 32 deep. Of the source, a file holds only base names and line numbers.
"""

import hashlib
import os
import secrets
import struct
from pathlib import Path
from typing import Any

import msgpack

from engine.errors import InputError
from engine.graph import encoding
from engine.graph.operations import require
from engine.graph.program import Program, receivers_of
from engine.graph.structure import Kind

MAGIC = b"\x89hushring plan\n"
VERSION = 1
MAX_BYTES = 2**30

_HEADER = struct.Struct(f">{len(MAGIC)}sH32s")


def save_program(program: Program, path: str | os.PathLike[str]) -> None:
    """Write the whole file, or leave what was there."""
    body = msgpack.packb(
        {
            "graph": encoding.encode_graph(program.graph, notes=True),
            "inputs": [encoding.encode_input(spec) for spec in program.specs],
            "arguments": encoding.encode_structure(program.argument_structure, notes=True),
            "result": encoding.encode_structure(program.result_structure, notes=True),
            "deliveries": list(program.deliveries.items()),
        }
    )
    if len(body) > MAX_BYTES:
        raise InputError(f"Cannot save {path}: it would pass 1 GiB. Make large constants inputs.")
    draft = Path(path).parent / f".{secrets.token_hex(8)}.draft"
    try:
        with draft.open("xb") as file:
            try:
                file.write(_HEADER.pack(MAGIC, VERSION, hashlib.sha256(body).digest()))
                file.write(body)
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot save the plan as {path}: {error.strerror}.") from None


def load_program(path: str | os.PathLike[str]) -> Program:
    try:
        body = _read_body(Path(path))
    except OSError as error:
        raise InputError(f"Cannot read the plan {path}: {error.strerror}.") from None
    try:
        return _decode(msgpack.unpackb(body, use_list=False))
    except (ValueError, InputError) as error:
        cause = str(error).rstrip(".") or "its body is malformed"
    except (TypeError, LookupError, OverflowError, RecursionError, SyntaxError):
        cause = "its body is malformed"
    raise InputError(f"{path} is no valid plan: {cause}.")


def _read_body(path: Path) -> bytes:
    with path.open("rb") as file:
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
        while chunk := file.read(2**20):
            body += chunk
            if len(body) > MAX_BYTES:
                raise InputError(f"The plan {path} is larger than the limit of 1 GiB.")
    if version < 1 or hashlib.sha256(body).digest() != checksum:
        raise InputError(f"The plan {path} is damaged or cut short.")
    return bytes(body)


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
    return Program(graph, specs, arguments, result, deliveries)
