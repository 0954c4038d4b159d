"""What the dealer and the parties compute alike from a bill and a seed."""

from collections.abc import Iterator, Sequence
from typing import Any

from engine.protocols.material import KEPT, MASK_KEY_BYTES, Bill, Kind, MaskKeys, Material
from engine.protocols.randomness import Stream
from engine.protocols.share import Layout, Value
from engine.ring.kernels import Array

SEED_BYTES = 32
_CHUNK_BYTES = 2 << 20
_MAX_ITEM_BYTES = 1 << 34
_MAX_KINDS = 4096


def chunks(kind: Kind, count: int) -> Iterator[int]:
    """The size of each chunk. A power of two lines up with the executor's slices."""
    whole = kind.triple
    item_bytes = max(whole.nbytes(0, 64), whole.nbytes(1, 64), 64 * 8 * (whole.granule == 1)) / 64
    size = 1 << int(_CHUNK_BYTES / item_bytes).bit_length() >> 1
    size = max(size - size % kind.granule, kind.granule)
    for start in range(0, count, size):
        yield min(size, count - start)


def expand(seed: Stream, kind: Kind, party: int, chunk: int, count: int) -> Material:
    """A party's arrays, without the correction."""
    layouts = kind.layouts(party, count)[: -1 if party == kind.completed_by else None]
    name = repr(tuple(kind))
    return tuple(seed.draw((chunk, at), name, layout) for at, layout in enumerate(layouts))


def correction(
    seeds: list[Stream], kind: Kind, chunk: int, count: int, keys: Sequence[MaskKeys] = ()
) -> Array:
    """Packed for the wire. A kept triple needs each party's `keys`."""
    held = [expand(seeds[party], kind, party, chunk, count) for party in (0, 1)]
    for party in (0, 1) if kind.name == KEPT else ():
        if (at := kind.mask_at(party)) is not None:
            masks = kind.masks(keys[party][kind.mask.number], count)
            held[party] = (*held[party][:at], masks, *held[party][at:])
    value: Value = kind.completion(*held)
    return value.pack()


def correction_layout(kind: Kind, count: int) -> Layout:
    return kind.layouts(kind.completed_by, count)[-1]


def estimate(bill: Bill) -> dict[Kind, int]:
    """The bytes of the corrections."""
    return {
        kind: sum(correction_layout(kind, size).nbytes for size in chunks(kind, count))
        for kind, count in bill.items()
    }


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
