"""The arrays in .npy, .npz and safetensors files. None is ever unpickled."""

import io
from collections.abc import Callable, Sequence
from zipfile import ZipFile

import numpy as np

from engine.errors import InputError
from engine.files.cells import ABSENT, TEXT, Table, Vector, choose, named_table, texts, unpacking

Arrays = tuple[Sequence[str], Callable[[str], Vector]]  # Their names, and what loads one.
_TENSOR_TYPES = {"BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IUF" for size in (1, 2, 4, 8)
}


def select(arrays: Arrays, file: str, names: Sequence[str], name: str | None) -> Table | Vector:
    """One array, or the columns `names`: vectors, or the fields of one structured array."""
    titles, load = arrays
    if name is not None or not names or len(titles) == 1:
        array = load(titles[choose(titles, name, file, "array")])
        if names and array.dtype.names:
            titles, load = array.dtype.names, array.__getitem__
        elif name is not None or not names or titles == [""]:
            return array

    def take(title: str) -> tuple[Vector, Vector]:
        if (column := load(title)).ndim != 1:
            found = f"{file}: {title!r} has shape {list(column.shape)}"
            raise InputError(f"{found}, and a column has one axis. Take it with `array:`.")
        return from_array(column, file)

    return named_table(file, "row", titles, names, take)


def from_array(array: Vector, file: str) -> tuple[Vector, Vector]:
    kinds = (array != array) * np.uint8(ABSENT)
    if array.dtype.kind == "U":
        with unpacking(file, "Unicode"):  # The cast to TEXT checks the code points.
            array = np.strings.encode(array.astype(array.dtype.newbyteorder("=")).astype(TEXT))
    if array.dtype.kind in "MS":
        data = np.ascontiguousarray(array.astype("S"))
        sizes = np.strings.str_len(data) * (kinds != ABSENT)
        array = texts(data, np.arange(len(data)) * data.itemsize, sizes)
    elif array.dtype.kind not in "biuf":
        raise InputError(f"{file} holds {array.dtype}, not real numbers, integers or booleans.")
    return array, kinds


def read_npy(raw: bytes, file: str) -> Vector:
    with unpacking(file, "a .npy file of numbers"):
        array: Vector = np.lib.format.read_array(stream := io.BytesIO(raw), allow_pickle=False)
    if stream.read(1):
        raise InputError(f"{file} holds more than one array.")
    return array


def read_npz(archive: ZipFile, file: str) -> Arrays:
    def load(title: str) -> Vector:
        with unpacking(file, "a .npz file"):
            return read_npy(archive.read(f"{title}.npy"), f"{title}.npy in {file}")

    return [member.removesuffix(".npy") for member in archive.namelist()], load


def read_safetensors(raw: bytes, file: str) -> Arrays:
    from safetensors import deserialize

    with unpacking(file, "a safetensors file"):
        tensors = dict(deserialize(raw))  # type: ignore[no-untyped-call]

    def load(title: str) -> Vector:
        kind, data = tensors[title]["dtype"], tensors[title]["data"]
        if kind == "BF16":  # numpy lacks it, but it is the upper half of a float32.
            kind, data = "F32", (np.frombuffer(data, "<u2").astype("<u4") << 16).tobytes()
        if kind not in _TENSOR_TYPES:
            raise InputError(f"{file}: {title!r} is of type {kind}. Save it as float32.")
        return np.frombuffer(data, _TENSOR_TYPES[kind]).reshape(tensors[title]["shape"])

    return sorted(tensors), load
