"""JSON to a table, from records or named columns, or to an array, from nested lists."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from engine.errors import InputError
from engine.files.cells import Table, array_table, entry, folded, from_values, named_table

_MAX_DIMENSIONS = 32


def read_json(text: str, file: str, names: Sequence[str]) -> Table:
    match data := _parse(text, file, names):
        case dict():
            return _columns(data, file, names)
        case [dict(), *_]:
            return _records(data, file, names)
    return _array(data, file, names)


def _parse(text: str, file: str, names: Sequence[str]) -> Any:
    """The one value in the text, or the list of records if it has one on each line."""
    if not text.strip():
        raise InputError(f"{file} is empty.")
    decoder = json.JSONDecoder(object_pairs_hook=partial(_object, file, names))
    skipped = 0
    try:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data" or not text.lstrip().startswith("{"):
                raise
        records = []
        for line in text.split("\n"):
            records += [decoder.decode(line)] if line.strip() else []
            skipped += 1
        return records
    except json.JSONDecodeError as error:
        where = f"{file}:{skipped + error.lineno}:{error.colno}"
        raise InputError(f"{where}: Not valid JSON: {error.msg.removesuffix(' at')}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{file} nests too deeply, or has a number that is too long.") from None


def _array(data: Any, file: str, names: Sequence[str]) -> Table:
    shape: list[int] = []
    level = [data]
    while any(isinstance(item, list) for item in level):
        length = len(level[0]) if isinstance(level[0], list) else -1
        for at, item in enumerate(level):
            if (len(item) if isinstance(item, list) else -1) != length:
                raise InputError(f"{entry(file, shape, at)}: Its length differs from the first's.")
        if not length or len(shape) == _MAX_DIMENSIONS:
            raise InputError(f"{file} has an empty list, or nests too deeply.")
        shape.append(length)
        level = [inner for item in level for inner in item]
    return array_table(file, tuple(shape), from_values(level), names)


def _object(file: str, names: Sequence[str], pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        which = f"the key {key!r}" if key in names else "a key"  # Another key may be data.
        raise InputError(f"{file}: An object has {which} twice. Remove one.")
    return members


def _records(records: list[Any], file: str, names: Sequence[str]) -> Table:
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"{file}, record {number}: This is not an object, unlike the first.")
    titles = list(dict.fromkeys(key for record in records for key in record))

    def take(index: int) -> Any:
        title = titles[index]
        alike = [other for other in titles if folded(other) == folded(title)]
        for number, record in enumerate(records if len(alike) > 1 else (), 1):
            if title not in record and any(other in record for other in alike):
                raise InputError(f"{file}, record {number}: Spell {title!r} as the others do.")
        return from_values(record.get(title) for record in records)

    return named_table(file, "record", titles, names, take)


def _columns(columns: dict[str, Any], file: str, names: Sequence[str]) -> Table:
    titles = list(columns)
    labels: dict[str, Any] = {}

    def take(index: int) -> Any:
        column = columns[titles[index]]
        if isinstance(column, dict):  # pandas writes each column as {row label: value}.
            labels.update({} if labels else column)
            if column.keys() != labels.keys():
                raise InputError(f"{file}: Column {index + 1} has other row labels than the rest.")
            column = [column[label] for label in labels]
        return from_values(column if isinstance(column, list) else [column])

    return named_table(file, "row", titles, names, take)
