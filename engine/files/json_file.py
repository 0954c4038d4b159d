"""JSON to a table, from records or named columns, or to an array, from nested lists."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.files.cells import TEXT, Table, Vector, entry, folded, named_table, stored

_VALUE = re.compile(r"\S")


def read_json(text: str, file: str, names: Sequence[str]) -> Table | Vector:
    match _parse(text, file, names):
        case [dict() as columns]:
            return _columns(columns, file, names)
        case [[dict(), *_] as records] | ([_, _, *_] as records):
            return _records(records, file, names)
        case [data] if (array := np.array(data, object)).size:
            # numpy stops at the depth where lists differ in length, and leaves them as entries.
            sizes = np.array([len(x) if isinstance(x, list) else -1 for x in array.ravel()])
            if at := int((sizes != sizes[0]).argmax()):
                where = entry(file, array.shape, at)
                raise InputError(f"{where}: Its length differs from the first's.")
            return array
    raise InputError(f"{file} is empty, or has an empty list.")


def from_values(values: Iterable[object]) -> tuple[Vector, Vector]:
    pairs = list(map(stored, values))
    return np.array([x for x, _ in pairs], TEXT), np.array([x for _, x in pairs], np.uint8)


def _parse(text: str, file: str, names: Sequence[str]) -> list[Any]:
    """The values in the text: one, or a record on each line."""

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            which = f"the key {key!r}" if key in names else "a key"  # Another key may be data.
            raise InputError(f"{file}: An object has {which} twice. Remove one.")
        return found

    decoder, values, end = json.JSONDecoder(object_pairs_hook=members), [], 0
    try:
        while start := _VALUE.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        where = f"{file}:{error.lineno}:{error.colno}"
        raise InputError(f"{where}: Not valid JSON: {error.msg.removesuffix(' at')}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{file} nests too deeply, or has a number that is too long.") from None
    return values


def _records(records: list[Any], file: str, names: Sequence[str]) -> Table:
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"{file}, record {number}: This is not an object, as a record is.")
    titles = list(dict.fromkeys(key for record in records for key in record))

    def take(title: str) -> Any:
        alike = [other for other in titles if folded(other) == folded(title)]
        for number, record in enumerate(records if len(alike) > 1 else (), 1):
            if title not in record and any(other in record for other in alike):
                raise InputError(f"{file}, record {number}: Spell {title!r} as the others do.")
        return from_values(record.get(title) for record in records)

    return named_table(file, "record", titles, names, take)


def _columns(columns: dict[str, Any], file: str, names: Sequence[str]) -> Table:
    labels: dict[str, Any] = {}

    def take(title: str) -> Any:
        if isinstance(column := columns[title], dict):  # pandas writes {row label: value}.
            labels.update({} if labels else column)
            if column.keys() != labels.keys():
                raise InputError(f"{file}: One column has other row labels than the rest.")
            column = [column[label] for label in labels]
        return from_values(column if isinstance(column, list) else [column])

    return named_table(file, "row", list(columns), names, take)
