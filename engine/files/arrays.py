"""The arrays in .npy, .npz and safetensors files. None is ever unpickled."""

import io
import sys
import zipfile
import zlib
from collections.abc import Callable, Sequence
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from engine.errors import InputError
from engine.files.cells import ABSENT, Table, Vector, choose, named_table, texts

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_TENSOR_TYPES = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IUF" for size in (1, 2, 4, 8)
}


class Arrays(NamedTuple):
    file: str
    titles: list[str]
    load: Callable[[int], Vector]

    def one(self, name: str | None) -> Vector:
        if self.titles == [""]:
            return self.load(0)
        return self.load(choose(self.titles, name, self.file, "array"))

    def table(self, names: Sequence[str], name: str | None) -> Table:
        """Named vectors, or the fields of one structured array."""
        titles, load = self.titles, self.load
        if name is not None or len(titles) == 1:
            array = self.one(name)
            if fields := array.dtype.names:
                titles, load = list(fields), lambda index: array[fields[index]]
            elif name is not None or titles == [""]:
                raise InputError(f"{self.file} is an array, which has no named columns.")

        def take(index: int) -> Any:
            if (column := load(index)).ndim != 1:
                found = f"{self.file}: {titles[index]!r} has shape {list(column.shape)}"
                raise InputError(f"{found}, and a column has one axis. Take it with `array:`.")
            return from_array(column, self.file)

        return named_table(self.file, "row", titles, names, take)


def from_array(array: Vector, file: str) -> tuple[Vector, Vector]:
    kinds = (array != array) * np.uint8(ABSENT)
    if array.dtype.kind in "UMS":
        if array.dtype.kind == "U":
            array = np.strings.encode(array, errors="surrogatepass")
        data = np.ascontiguousarray(array.astype("S"))
        array = texts(data, np.arange(len(data)) * data.itemsize, np.strings.str_len(data))
    elif array.dtype.kind not in "biuf":
        raise InputError(f"{file} holds {array.dtype}, not real numbers, integers or booleans.")
    return array, kinds


def read_npy(raw: bytes, file: str) -> Arrays:
    return Arrays(file, [""], lambda _: _npy(raw, file))


def read_npz(archive: zipfile.ZipFile, file: str) -> Arrays:
    members = archive.infolist()

    def load(index: int) -> Vector:
        try:
            raw = archive.read(members[index])
        except ZIP_ERRORS:
            raise InputError(f"{file} is damaged.") from None
        return _npy(raw, f"{members[index].filename} in {file}")

    return Arrays(file, [member.filename.removesuffix(".npy") for member in members], load)


def read_safetensors(raw: bytes, file: str) -> Arrays:
    from safetensors import SafetensorError, deserialize

    try:
        tensors = sorted(deserialize(raw))  # type: ignore[no-untyped-call]
    except SafetensorError:
        raise InputError(f"{file} is damaged, or is not a safetensors file.") from None

    def load(index: int) -> Vector:
        name, tensor = tensors[index]
        kind, data, shape = tensor["dtype"], tensor["data"], tensor["shape"]
        if kind == "BF16":  # numpy lacks it, but it is the upper half of a float32.
            kind, data = "F32", (np.frombuffer(data, "<u2").astype("<u4") << 16).tobytes()
        if kind not in _TENSOR_TYPES:
            raise InputError(f"{file}: {name!r} is of type {kind}. Save it as float32.")
        return np.frombuffer(data, _TENSOR_TYPES[kind]).reshape(shape)

    return Arrays(file, [name for name, _ in tensors], load)


def _npy(raw: bytes, file: str) -> Vector:
    stream = io.BytesIO(raw)
    try:
        array: Vector = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, EOFError, MemoryError, OverflowError, SyntaxError, TokenError, TypeError):
        raise InputError(f"{file} is damaged, or is not a .npy file of numbers.") from None
    if stream.read(1):
        raise InputError(f"{file} holds more than one array.")
    for part in [array[field] for field in array.dtype.names or ()] or [array]:
        if part.dtype.kind == "U":  # numpy makes a broken str of a code point that is too large.
            points = np.frombuffer(part.tobytes(), part.dtype.byteorder + "u4")
            if points.max(initial=0) > sys.maxunicode:
                raise InputError(f"{file} is damaged.")
    return array
