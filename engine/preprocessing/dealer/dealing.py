"""What the dealer and the parties compute alike from a bill and a seed.

Each array of a kind is one stream for the whole job, in which an item has a fixed place. So the
dealer works in chunks of its own, while a party expands just the items that a primitive takes.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from math import prod
from typing import Any

import numpy as np

from engine.protocols.material import KEPT, MASK_KEY_BYTES, Bill, Kind, MaskKeys, Material
from engine.protocols.share import Layout, Value
from engine.ring import prg
from engine.ring.array import RingArray
from engine.ring.kernels import BYTE, Array, carrier
from engine.ring.planes import BitPlanes, PlaneLayout

SEED_BYTES = 32
_CHUNK_BYTES = 2 << 20
_MAX_ITEM_BYTES = 1 << 34
_MAX_KINDS = 4096
_BLOCK = 16


@lru_cache(maxsize=_MAX_KINDS)
def item_bytes(kind: Kind) -> float:
    """What an item takes at the party that has more of it, with any lasting mask."""
    whole = kind.triple
    return max(whole.nbytes(0, 64), whole.nbytes(1, 64), 64 * 8 * (whole.granule == 1)) / 64


def items_in(nbytes: int, kind: Kind) -> int:
    """At least a granule. A power of two lines up with the executor's slices."""
    size = 1 << int(nbytes / item_bytes(kind)).bit_length() >> 1
    return max(size - size % kind.granule, kind.granule)


def chunks(kind: Kind, count: int) -> Iterator[int]:
    """How many items each correction has."""
    size = items_in(_CHUNK_BYTES, kind)
    for start in range(0, count, size):
        yield min(size, count - start)


def expand(seed: bytes, kind: Kind, party: int, items: range) -> Material:
    """A party's arrays, without the correction."""
    layouts = kind.layouts(party, len(items))[: -1 if party == kind.completed_by else None]
    arrays: list[Value] = []
    for at, layout in enumerate(layouts):
        name = repr((*kind, at)).encode()
        stream = blake2b(name, key=seed, digest_size=prg.SEED_BYTES).digest()
        if isinstance(layout, PlaneLayout):
            data = _rows(stream, prod(layout.shape), items.start // 8, len(items) // 8)
            arrays.append(BitPlanes(data.reshape(*layout.shape, -1), len(items)))
        else:
            dtype = carrier(layout.width)
            size = prod(layout.shape[1:]) * dtype.itemsize
            data = _rows(stream, 1, items.start * size, len(items) * size)
            arrays.append(RingArray(data.view(dtype).reshape(layout.shape), layout.width))
    return tuple(arrays)


def _rows(stream: bytes, rows: int, start: int, size: int) -> Array:
    """So many bytes of each row, end to end. Row r begins at the stream's block 2^64 r."""
    block, early = divmod(start, _BLOCK)
    data = np.empty(_BLOCK + rows * size, BYTE)
    for row in reversed(range(rows)):  # The early bytes of a block fall on the row before.
        at = _BLOCK + row * size
        prg.fill(stream, data[at - early : at + size], (row << 64) + block)
    return data[_BLOCK:]


def correction(seeds: list[bytes], kind: Kind, items: range, keys: Sequence[MaskKeys]) -> Array:
    """Packed for the wire. A kept triple needs each party's `keys`."""
    held = [expand(seeds[party], kind, party, items) for party in (0, 1)]
    for party in (0, 1) if kind.name == KEPT else ():
        if (at := kind.mask_at(party)) is not None:
            masks = kind.masks(keys[party][kind.mask.number], len(items))
            held[party] = (*held[party][:at], masks, *held[party][at:])
    value: Value = kind.completion(*held)
    return value.pack()


def correction_layout(kind: Kind, count: int) -> Layout:
    return kind.layouts(kind.completed_by, count)[-1]


def estimate(bill: Bill) -> dict[Kind, int]:
    """The bytes of the corrections."""
    sizes = {}
    for kind, count in bill.items():
        size = items_in(_CHUNK_BYTES, kind)
        whole, last = (correction_layout(kind, n).nbytes for n in (size, count % size))
        sizes[kind] = count // size * whole + last
    return sizes


def write_bill(bill: Bill) -> list[Any]:
    return [[*kind, count] for kind, count in sorted(bill.items())]


def read_keys(rows: list[Any], bill: Bill) -> dict[int, bytes]:
    """Raises ValueError unless there is a key for each lasting mask of the bill."""
    keys = dict(rows)
    if keys.keys() != {kind.mask.number for kind in bill if kind.name == KEPT} or not all(
        isinstance(key, bytes) and len(key) == MASK_KEY_BYTES for key in keys.values()
    ):
        raise ValueError("an order without the keys of its masks")
    return keys


def write_keys(keys: MaskKeys, bill: Bill) -> list[Any]:
    return [[n, keys[n]] for n in sorted({kind.mask.number for kind in bill if kind.name == KEPT})]


def read_bill(rows: list[Any]) -> dict[Kind, int]:
    """Raises ValueError unless every row is a kind that exists, with a count."""
    bill = {}
    for name, width, sides, dims, count in rows:
        kind = Kind.read(name, width, sides, dims)
        if type(count) is not int or count <= 0 or count % kind.granule:
            raise ValueError("a malformed count")
        if max(kind.triple.nbytes(party, kind.granule) for party in (0, 1)) > _MAX_ITEM_BYTES:
            raise ValueError("an item is too large")
        bill[kind] = count
    if not len(rows) == len(bill) <= _MAX_KINDS:
        raise ValueError("too many kinds, or one kind twice")
    return bill
