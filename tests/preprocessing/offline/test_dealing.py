"""A party may expand any stretch of its material, and no two places share a piece of a stream."""

from itertools import pairwise

import numpy as np
import pytest

from engine.preprocessing.dealer import dealing
from engine.protocols.material import AND, CHOICE, OT, PERMUTATION, TRIPLE, Kind, join

SEEDS = [bytes([party]) * dealing.SEED_BYTES for party in (0, 1)]
KINDS = [
    Kind(AND, 2),
    Kind(CHOICE, 2),
    Kind(OT, 18, (0,)),
    Kind(OT, 5, (1,)),
    Kind(TRIPLE, 256, (0, 1)),
    Kind(TRIPLE, 64, (0,), (3, 5, 1)),
    Kind(PERMUTATION, 74, (1,), (3, 1)),
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("party", [0, 1])
def test_items_are_the_same_however_they_are_cut(kind, party):
    ends = [kind.granule * end for end in (0, 1, 4, 16, 17, 50, 99)]
    pieces = [dealing.expand(SEEDS[party], kind, party, range(*end)) for end in pairwise(ends)]
    whole = dealing.expand(SEEDS[party], kind, party, range(ends[-1]))
    for found, expected in zip(join(pieces), whole, strict=True):
        assert found.layout == expected.layout
        assert found.data.tobytes() == expected.data.tobytes()


def test_no_block_is_dealt_twice():
    arrays = [
        array.data.ravel().view(np.uint8)
        for kind in KINDS
        for party, seed in enumerate(SEEDS)
        for items in (range(256), range(256, 1024))
        for array in dealing.expand(seed, kind, party, items)
    ]
    words = np.concatenate(arrays).view(np.uint64)
    assert len(np.unique(words)) == len(words) > 50_000


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_the_estimate_is_what_the_chunks_take(kind, monkeypatch):
    monkeypatch.setattr(dealing, "_CHUNK_BYTES", 1000)
    count = 1001 * kind.granule
    chunks = map(range, dealing.chunks(kind, count))
    sent = sum(dealing.correction(SEEDS, kind, items, []).nbytes for items in chunks)
    assert dealing.estimate({kind: count}) == {kind: sent}
