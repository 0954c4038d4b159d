import asyncio
import random
from contextlib import nullcontext

import numpy as np
import pytest

from engine.errors import PeerError
from engine.net import frames
from engine.net.channel import MAX_EXTENT, WINDOW
from tests.net.cluster import Inbox, channels, until


async def test_bytes_keep_their_order_however_they_are_sent_and_read(cluster):
    here, there = channels(*await cluster.pair())
    rng = random.Random(3)
    sizes = [0, 1, 8, 1000, frames.MAX_DATA - 1, frames.MAX_DATA, 3 * frames.MAX_DATA + 5]
    calls = [[rng.randbytes(rng.choice(sizes)) for _ in range(3)] for _ in range(20)]
    for buffers in calls:
        here.send(buffers)
    expected = b"".join(b"".join(buffers) for buffers in calls)
    assert here.sent == len(expected) > WINDOW
    pieces, left = [], len(expected)
    while left:
        pieces.append(await there.read(min(rng.choice(sizes), left)))
        left -= len(pieces[-1])
    assert b"".join(pieces) == expected  # So earlier buffers stayed valid.


async def test_small_buffers_share_one_record_and_are_read_in_place(cluster):
    alice, bob = await cluster.pair()
    here, there = channels(alice, bob)
    before = alice.wire_bytes
    here.send([np.arange(4, dtype=np.uint64).reshape(2, 2), np.empty((0, 3)), np.array(7)])
    tls_record = 5 + 1 + 16  # RFC 8446, section 5.2: header, content type, tag.
    assert alice.wire_bytes - before == 40 + frames.HEADER.size + tls_record
    first = await there.read(32)
    assert there.ready(8)
    assert not there.ready(9)
    with pytest.raises(StopIteration) as finished:
        there.read(8).send(None)  # It does not suspend.
    second = finished.value.value
    assert second.obj is first.obj
    assert np.frombuffer(first, np.uint64).flags.aligned
    assert (list(first.cast("Q")), list(second.cast("q"))) == ([0, 1, 2, 3], [7])
    await until(lambda: alice.wire_bytes == bob.wire_bytes)


@pytest.mark.parametrize("reader_is_late", [False, True])
async def test_the_frames_of_one_call_are_read_in_place(cluster, reader_is_late):
    here, there = channels(*await cluster.pair())
    data = random.Random(4).randbytes(MAX_EXTENT)
    here.send([data[:5], data[5:]])
    if reader_is_late:
        await until(lambda: there.ready(MAX_EXTENT))
    pieces = [await there.read(size) for size in (8, MAX_EXTENT // 2, MAX_EXTENT // 2 - 8)]
    assert b"".join(pieces) == data
    assert len({id(piece.obj) for piece in pieces}) == 1


@pytest.mark.parametrize("fails", [False, True])
async def test_a_read_may_end_in_the_middle_of_an_extent(cluster, fails):
    alice, bob = await cluster.pair()
    _, there = channels(alice, bob)
    alice.connection.write(
        frames.pack_frame(frames.EXTENT, frames.OFFSET.pack(6), there.number),
        frames.pack_frame(frames.DATA, b"abc", there.number),
    )
    await until(lambda: there.ready(3))
    for size in (6, 7):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(there.read(size), 0.01)
    reading = asyncio.create_task(there.read(6))
    await asyncio.sleep(0)
    if fails:
        there.fail(KeyError("job"))
    alice.connection.write(frames.pack_frame(frames.DATA, b"def", there.number))
    with pytest.raises(KeyError) if fails else nullcontext():
        assert await reading == b"abcdef"


async def test_both_sides_may_send_more_than_a_window_before_reading(cluster):
    ends = channels(*await cluster.pair())
    data = np.arange(3 * WINDOW // 8)
    for end in ends:
        end.send([data])
    for received in await asyncio.gather(*(end.read(data.nbytes) for end in ends)):
        assert np.array_equal(np.frombuffer(received, data.dtype), data)


async def test_an_unread_channel_stops_at_its_window_and_blocks_nothing_else(cluster):
    alice, bob = await cluster.pair()
    (stuck, unread), (here, there) = channels(alice, bob), channels(alice, bob)
    stuck.send([bytes(2 * WINDOW)])
    drained = asyncio.create_task(stuck.drain(stuck.sent))
    await stuck.drain(WINDOW)
    here.send([b"other"])
    alice.post({"still": "here"})
    assert await there.read(5) == b"other"
    assert await Inbox(bob).next() == {"still": "here"}
    assert unread.ready(WINDOW)
    assert not unread.ready(WINDOW + 1)
    assert not drained.done()
    await unread.read(WINDOW)
    await drained


async def test_channels_take_turns(cluster):
    alice, bob = await cluster.pair()
    (bulk, bulk_end), (small, small_end) = channels(alice, bob), channels(alice, bob)
    bulk.send([bytes(WINDOW)])
    small.send([b"x"])
    await small.drain(1)
    assert bulk.backlogged
    assert await small_end.read(1) == b"x"
    assert len(await bulk_end.read(WINDOW)) == WINDOW


async def test_a_full_socket_holds_the_sender_back(cluster):
    alice, bob = await cluster.pair()
    bob.connection._transport.pause_reading()
    pairs = [channels(alice, bob) for _ in range(8)]
    data = bytes(WINDOW)
    for here, _ in pairs:
        here.send([data])
    await until(lambda: not alice.connection.writable)
    await asyncio.sleep(0.05)
    assert all(here.backlogged for here, _ in pairs)
    bob.connection._transport.resume_reading()
    for _, there in pairs:
        assert len(await there.read(WINDOW)) == WINDOW


async def test_data_may_come_before_connect_and_after_close(cluster):
    alice, bob = await cluster.pair()
    here, there = alice.channel(), bob.channel()
    here.connect(there.number)
    here.send([b"early"])
    await until(lambda: there.ready(5))
    there.connect(here.number)
    assert await there.read(5) == b"early"
    there.close()
    here.send([b"late"])
    alice.post({"link": "alive"})
    assert await Inbox(bob).next() == {"link": "alive"}
    assert not bob._channels


async def test_a_cancelled_read_consumes_nothing(cluster):
    here, there = channels(*await cluster.pair())
    here.send([b"abc"])
    await until(lambda: there.ready(3))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(there.read(6), 0.01)
    here.send([b"def"])
    assert await there.read(6) == b"abcdef"


async def test_fail_ends_pending_and_later_waits(cluster):
    here, there = channels(*await cluster.pair())
    here.send([bytes(2 * WINDOW)])
    there.send([b"ab"])
    await until(lambda: here.ready(2))
    pending = asyncio.gather(here.read(3), here.drain(here.sent), return_exceptions=True)
    await asyncio.sleep(0)
    error = KeyError("job")
    here.fail(error)
    later = asyncio.gather(here.read(1), here.drain(0), return_exceptions=True)
    assert await pending + await later == [error] * 4


async def test_what_arrived_outlives_the_link(cluster):
    alice, bob = await cluster.pair()
    here, there = channels(alice, bob)
    here.send([b"last"])
    there.send([bytes(2 * WINDOW)])
    await until(lambda: there.ready(4))
    alice.abort()
    for wait in (there.drain(there.sent), there.read(5), bob.channel().read(1)):
        with pytest.raises(PeerError, match="Lost alice"):
            await wait
    assert await there.read(4) == b"last"


async def test_a_peer_that_overruns_its_credit_is_refused(cluster):
    alice, bob = await cluster.pair()
    here, _ = channels(alice, bob)
    here.accept_credit(memoryview(frames.OFFSET.pack(2 * WINDOW)))
    here.send([bytes(WINDOW + 1)])
    assert "alice sent more data than it had credit for" in str(await Inbox(bob).next())
