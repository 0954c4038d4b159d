"""Every kind of material, made over TLS and held against `Kind.completion`."""

import asyncio

import pytest

from engine.preprocessing.generator import estimate
from engine.preprocessing.ot import switching, triples
from engine.protocols.material import AND, CHOICE, OT, PERMUTATION, TRIPLE, Kind, count_of
from engine.ring.windows import Axis, Convolution
from tests.preprocessing.ot.parties import check, make

SIDES = [(0,), (1,), (0, 1)]


def every_kind(width, count=24):
    kinds = [Kind(OT, width, (0,)), Kind(OT, width, (1,)), Kind(AND, width), Kind(CHOICE, width)]
    return dict.fromkeys(kinds + [Kind(TRIPLE, width, sides) for sides in SIDES], count)


def matrices(width, *shapes, count=2):
    return {Kind(TRIPLE, width, sides, dims): count for dims in shapes for sides in SIDES}


async def made_and_checked(connection, bill):
    """As a connection's first job, whose traffic is what `estimate` gives."""
    offline_channels = connection.offline_channels()
    sources = connection.sources(bill, offline_channels)
    check(bill, await make(sources, bill))
    for source, offline in zip(sources, offline_channels, strict=True):
        assert source.traffic.total() == offline.bytes_sent
    traffic, expected = sources[0].traffic + sources[1].traffic, estimate(bill)
    assert traffic.total() == sum(expected.values())
    assert {kind: traffic[kind] for kind in bill} == pytest.approx(expected, abs=8)
    return sources


async def test_every_kind_at_every_width(connection):
    bill = {kind: 8 for width in range(1, 129) for kind in every_kind(width)}
    await made_and_checked(connection, bill)


async def test_every_path_makes_every_kind(connection, path):
    bill = every_kind(2, 1000) | every_kind(64, 600) | every_kind(100) | matrices(64, (3, 4, 5))
    await made_and_checked(connection, bill)


@pytest.mark.parametrize("width", [1, 7, 33, 64, 65, 128, 150, 256])
async def test_matrices(connection, width):
    shapes = (1, 1, 1), (2, 3, 5), (5, 3, 2), (1, 9, 1), (4, 1, 4), (2, 0, 3), (0, 2, 3), (3, 2, 0)
    await made_and_checked(connection, matrices(width, *shapes))


async def test_matrices_cut_along_each_axis(connection, monkeypatch):
    monkeypatch.setattr(triples, "BATCH", 64 * 10)
    bill = matrices(64, (2, 2, 23), (23, 2, 2), (2, 7, 3), (3, 2, 3), (1, 2, 2), count=3)
    await made_and_checked(connection, bill)


@pytest.mark.parametrize(("width", "tile"), [(5, 1000), (64, 7), (128, 40), (256, 40)])
async def test_convolutions_cut_into_tiles(connection, monkeypatch, width, tile):
    monkeypatch.setattr(triples, "BATCH", width * tile)
    convolutions = [
        Convolution(2, 2, 2, 2, (Axis(4, 2, 1, 2, 1, 2),)),
        Convolution(1, 3, 1, 1, (Axis(3, 2, 2, 1, 1, 0), Axis(2, 1), Axis(2, 2))),
        Convolution(0, 1, 1, 2, (Axis(3, 2),)),
    ]
    await made_and_checked(connection, matrices(width, *(each.dims for each in convolutions)))


async def test_one_large_matrix_goes_in_small_messages(connection):
    bill = {Kind(TRIPLE, 64, (0,), (1, 2, 30_000)): 1}
    offline_channels = connection.offline_channels()
    sizes, send = [], offline_channels[1].channel.send
    offline_channels[1].channel.send = lambda buffers: (
        sizes.extend(map(len, buffers)),
        send(buffers),
    )
    check(bill, await make(connection.sources(bill, offline_channels), bill))
    assert sum(sizes) > 15e6 and max(sizes) < 3e6


def tables(width, *shapes, count=3):
    return {Kind(PERMUTATION, width, (side,), dims): count for dims in shapes for side in (0, 1)}


@pytest.mark.parametrize("width", [1, 7, 33, 64, 65, 128, 150, 256])
async def test_permutations(connection, width):
    shapes = (0, 2), (3, 0), (1, 2), (2, 1), (3, 3), (8, 2), (101, 5)
    await made_and_checked(connection, tables(width, *shapes))


async def test_permutations_that_need_no_transfer(connection):
    await made_and_checked(connection, tables(64, (1, 2)))


async def test_permutations_cut_anywhere(connection, monkeypatch):
    monkeypatch.setattr(switching, "BATCH", 52)
    await made_and_checked(connection, tables(37, (2, 1), (3, 2), (21, 3), (5, 20), count=9))


async def test_many_small_tables_share_their_flights(connection):
    sources = await made_and_checked(connection, tables(64, (5, 1), count=10_000))
    assert sources[0].rounds < 16


async def test_one_long_table_goes_in_small_messages(connection):
    bill = {Kind(PERMUTATION, 128, (0,), (40_001, 2)): 1}
    offline_channels = connection.offline_channels()
    sizes, send = [], offline_channels[1].channel.send
    offline_channels[1].channel.send = lambda buffers: (
        sizes.extend(map(len, buffers)),
        send(buffers),
    )
    check(bill, await make(connection.sources(bill, offline_channels), bill))
    assert sum(sizes) > 15e6 and max(sizes) < 3e6


def test_the_smaller_operand_chooses():
    tall, wide = (Kind(TRIPLE, 64, (0,), dims) for dims in [(100, 3, 2), (2, 3, 100)])
    assert triples.cots(tall) == triples.cots(wide) == 64 * 6
    assert (triples.senders(tall), triples.senders(wide)) == ([0], [1])


async def test_a_bill_of_several_ferret_iterations(connection):
    bill = {Kind(CHOICE, 2): 2_400_000, Kind(AND, 2): 900_000, Kind(TRIPLE, 64, (0, 1)): 20_001}
    await made_and_checked(connection, bill)


async def test_chunks_are_small_and_end_with_the_bill(connection):
    kind = Kind(OT, 64, (1,))
    sources = connection.sources({kind: 600_001})
    counts = []
    while sum(counts) < 600_001:
        first, second = await asyncio.gather(*[source.fetch(kind) for source in sources])
        assert count_of(first) == count_of(second)
        counts.append(count_of(first))
    assert sum(counts) == 600_001 and kind.nbytes(1, max(counts)) < 5e6
    with pytest.raises(RuntimeError, match="than its bill holds"):
        await sources[0].fetch(kind)


async def test_a_small_job_is_cheap(connection):
    bill = {Kind(CHOICE, 2): 168, Kind(AND, 2): 160, Kind(AND, 1): 40, Kind(OT, 64, (0,)): 8}
    first = await made_and_checked(connection, bill)
    second = connection.sources(bill)
    check(bill, await make(second, bill))
    assert (first[0].rounds, second[0].rounds) == (5, 3)
    assert (
        sum(source.traffic.total() for source in second) == 127 * (168 * 3 + 400 + 8 + 2 * 128) // 8
    )
