"""A table as its owner prepares it for a join: a number for each row's key, and the columns.

The numbers are digests, so that keys of any length cost the same. They have 288 bits, so nobody can
find two keys with one digest, and the join shortens them under its job's salt. They are secret
inputs like any other: anyone who saw a digest could test guesses against it.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.graph.dtypes import Array
from engine.graph.hashing import DIGEST_LIMBS, LIMB_BITS
from engine.graph.inputs import Input

UNIQUE, REPEATING, COLUMNS = "key", "repeating_key", "columns"
"""The plan names the kind of key, so a table whose keys were not held to it cannot be passed."""


def keyed_input(
    owner: str, rows: int, columns: Mapping[str, Any] | Sequence[str], repeats: bool = False
) -> dict[str, Any]:
    """Declare, for `trace`, a table that its owner will pass as `keyed(...)`.

    `columns` lists names, or maps each to the `dtype`, `range` and `missing` of an `Input`.
    """
    if isinstance(columns, str):
        raise InputError(f"columns is a list of names. Write [{columns!r}].")
    options = columns if isinstance(columns, Mapping) else dict.fromkeys(columns, None)
    for name, given in options.items():
        if not isinstance(given or {}, Mapping) or set(given or {}) - {"dtype", "range", "missing"}:
            raise InputError(f"Describe the column {name!r} by a dict of dtype, range and missing.")
    key = Input(owner, (rows, DIGEST_LIMBS), int, (0, (1 << LIMB_BITS) - 1))
    specs = {name: Input(owner, (rows,), **(given or {})) for name, given in options.items()}
    return {REPEATING if repeats else UNIQUE: key, COLUMNS: specs}


def keyed(key: Any, columns: Mapping[str, Any], repeats: bool = False) -> dict[str, Any]:
    """An owner's table, ready for `join`. `key` has an entry for each row, or is a dict of such.

    An entry is text, which counts without the spaces around it, or an integer, which counts as its
    digits. Empty keys are refused, and so are equal ones unless `repeats` is set.
    """
    hashes = hash_keys(list(key.values()) if isinstance(key, Mapping) else [key], repeats)
    arrays = {name: np.asarray(columns[name]) for name in columns}
    for name, array in arrays.items():
        if array.shape != (len(hashes),):
            raise InputError(
                f"The column {name!r} has shape {array.shape}, but there are {len(hashes)} keys."
            )
    return {REPEATING if repeats else UNIQUE: hashes, COLUMNS: arrays}


def hash_keys(
    parts: Sequence[Any], repeats: bool, place: Callable[[int], str] = "row {}".format
) -> Array:
    """Each row's digest, from a list of key columns. `place` names a row by its position."""
    if not parts or any(isinstance(part, str) or not hasattr(part, "__len__") for part in parts):
        raise InputError("A key is a column, with an entry for each row, or a dict of columns.")
    if len(lengths := {len(part) for part in parts}) > 1:
        raise InputError(f"The key's columns differ in length: {sorted(lengths)}.")
    first_seen: dict[bytes, int] = {}

    def encoded() -> Iterator[bytes]:
        for row, entries in enumerate(zip(*parts, strict=True)):
            key = b"".join([_encode(entry, row, place) for entry in entries])
            if not repeats and first_seen.setdefault(key, row) != row:
                raise InputError(
                    f"The key in {place(row)} repeats that in {place(first_seen[key])}. Remove "
                    "one, or set `repeats` for this table. Only one table of a join may have it."
                )
            yield key

    return _digests(encoded())


def digests(texts: Iterable[str]) -> Array:
    """Of texts just as they are."""
    return _digests(map(_with_length, texts))


def _digests(keys: Iterable[bytes]) -> Array:
    joined = bytearray()
    for key in keys:
        # Stored Secrets may hold the first two limbs alone, so those are a hash of their own.
        joined += blake2b(key, digest_size=16, person=b"hushring join").digest()
        joined += blake2b(key, digest_size=32, person=b"hushring join").digest()
    words = np.frombuffer(joined, "<u8").reshape(-1, DIGEST_LIMBS)
    return np.asarray(words >> np.uint64(64 - LIMB_BITS), np.int64)


def _with_length(text: str) -> bytes:
    """So that ("ab", "c") is not ("a", "bc")."""
    encoded = text.encode(errors="surrogatepass")
    return len(encoded).to_bytes(8, "little") + encoded


def _encode(entry: object, row: int, place: Callable[[int], str]) -> bytes:
    if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
        entry = str(entry)
    if entry is None or (isinstance(entry, float) and entry != entry):
        entry = ""
    if not isinstance(entry, str):
        raise InputError(
            f"The key in {place(row)} is a {type(entry).__name__}. Keys are text or integers: "
            "read the column as text."
        )
    text = unicodedata.normalize("NFC", entry.strip())
    if not text:
        raise InputError(f"The key in {place(row)} is empty. Fill it in, or remove the row.")
    return _with_length(text)
