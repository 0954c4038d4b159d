"""Typed arrays and columns: .npy, .npz, safetensors and Parquet. Nothing is ever unpickled."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.files import cells
from engine.files.cells import ABSENT, TEXT, Table, Vector, choose, named_table, texts, unpacking

Arrays = tuple[Sequence[str], Callable[[str], Vector]]  # Their names, and what loads one.
_PANDAS_ROW_LABELS = "__index_level_"
_BATCH = 1024  # rows; few, since each may repeat a long text that is stored once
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


def read_npy(raw: bytes, file: str) -> Arrays:
    with unpacking(file, "a .npy file of numbers"):
        array: Vector = np.lib.format.read_array(stream := io.BytesIO(raw), allow_pickle=False)
    if stream.read(1):
        raise InputError(f"{file} holds more than one array.")
    return [""], lambda _: array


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


def read_parquet(raw: bytes, file: str, names: Sequence[str]) -> Table:
    size = 0

    def take(title: str) -> Any:
        nonlocal size
        if titles.count(title) > 1:
            raise InputError(f"{file}: More than one column is called {title!r}.")
        kind, parts = parquet.schema_arrow.field(title).type, []
        if types.is_nested(kind):
            return np.zeros(rows), np.full(rows, cells.NESTED)
        kind = kind.value_type if types.is_dictionary(kind) else kind
        is_number = types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind)
        is_bytes = "binary" in str(kind)  # Some writers store text so.
        target = kind if is_number else pa.large_binary() if is_bytes else pa.large_string()
        for batch in parquet.iter_batches(_BATCH, columns=[title], use_threads=False):
            parts.append(batch.column(title).cast(target))
            cells.limit_unpacked(size := size + parts[-1].nbytes, raw, file)
        column = pa.chunked_array(parts, target).combine_chunks()
        kinds = column.is_null(nan_is_null=True).to_numpy(False) * np.uint8(ABSENT)
        if is_number:
            return column.fill_null(pa.scalar(0).cast(kind)).to_numpy(False), kinds
        if types.is_decimal(kind):
            column = compute.replace_substring_regex(column, r"\.0*$", "")
            has_point = compute.match_substring(column, ".").fill_null(False)
            kinds[has_point.to_numpy(False)] = cells.FRACTION
        _, offsets, data = column.buffers()
        starts = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        return texts(data, starts[:-1], np.diff(starts) * (kinds != ABSENT)), kinds

    with unpacking(file, "a Parquet file"):
        import pyarrow as pa
        from pyarrow import compute, types
        from pyarrow.parquet import ParquetFile

        options = {"page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}
        parquet = ParquetFile(pa.BufferReader(raw), **options)
        titles = [x for x in parquet.schema_arrow.names if not x.startswith(_PANDAS_ROW_LABELS)]
        rows = parquet.metadata.num_rows
        cells.limit_unpacked(8 * rows * len(names or titles), raw, file)
        table = named_table(file, "row", titles, names, take)
        if len(table.numbers) != rows:
            raise InputError(f"{file} is damaged.")
        return table
