"""The columns of a Parquet file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.files import cells

_PANDAS_ROW_LABELS = "__index_level_"
_BATCH = 1024  # rows; few, since each may repeat a long text that is stored once


def read_parquet(raw: bytes, file: str, names: Sequence[str]) -> cells.Table:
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
        kinds = column.is_null(nan_is_null=True).to_numpy(False) * np.uint8(cells.ABSENT)
        if is_number:
            return column.fill_null(pa.scalar(0).cast(kind)).to_numpy(False), kinds
        if types.is_decimal(kind):
            column = compute.replace_substring_regex(column, r"\.0*$", "")
            has_point = compute.match_substring(column, ".").fill_null(False)
            kinds[has_point.to_numpy(False)] = cells.FRACTION
        _, offsets, data = column.buffers()
        starts = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        return cells.texts(data, starts[:-1], np.diff(starts) * (kinds != cells.ABSENT)), kinds

    with cells.unpacking(file, "a Parquet file"):
        import pyarrow as pa
        from pyarrow import compute, types
        from pyarrow.parquet import ParquetFile

        options = {"page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}
        parquet = ParquetFile(pa.BufferReader(raw), **options)
        titles = [x for x in parquet.schema_arrow.names if not x.startswith(_PANDAS_ROW_LABELS)]
        rows = parquet.metadata.num_rows
        cells.limit_unpacked(8 * rows * len(names or titles), raw, file)
        table = cells.named_table(file, "row", titles, names, take)
        if len(table.numbers) != rows:
            raise InputError(f"{file} is damaged.")
        return table
