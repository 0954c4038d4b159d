import asyncio
import time

import pytest

from engine.errors import PeerError
from engine.net import frames, link
from engine.net.channel import MAX_EXTENT, WINDOW
from engine.net.shaping import Shaping
from tests.net.cluster import Inbox, channels, until


async def test_messages_are_held_in_order_and_the_goodbye_comes_last(cluster):
    alice, bob = await cluster.pair()
    assert (alice.peer, alice.hello, bob.peer) == ("bob", {"from": "bob"}, "alice")
    assert (alice.certificate,) == cluster.members["bob"].certificates
    assert (bob.certificate,) == cluster.members["alice"].certificates
    ours = Inbox(alice)
    messages = [{"n": 0}, {"big": bytes(frames.MAX_MESSAGE - 100)}, {"n": 2}]
    for message in messages:
        alice.post(message)
    await alice.close()
    alice.post({"too": "late"})
    theirs = Inbox(bob)
    assert [await theirs.next() for _ in messages] == messages
    assert await theirs.next() is bob.error
    assert (bob.error.peer, str(bob.error)) == ("alice", "alice closed the connection.")
    assert theirs.events.empty()
    assert ours.events.empty()
    assert alice.error is None


async def test_close_flushes_channels(cluster):
    alice, bob = await cluster.pair()
    here, there = channels(alice, bob)
    here.send([bytes(2 * WINDOW)])
    _, data = await asyncio.gather(alice.close(), there.read(2 * WINDOW))
    assert len(data) == 2 * WINDOW
    assert "closed the connection" in str(bob.error)


async def test_blame_names_the_lost_party_and_waits_for_no_data(cluster):
    alice, bob = await cluster.pair()
    here, _ = channels(alice, bob)
    here.send([bytes(2 * WINDOW)])
    await alice.close(blame="carol")
    error = await Inbox(bob).next()
    assert (error.peer, str(error)) == ("carol", "alice left because it lost carol.")


async def test_close_gives_up_on_data_that_is_never_read(cluster):
    alice, bob = await cluster.pair(alice={"timeout": 0.2})
    here, _ = channels(alice, bob)
    here.send([bytes(2 * WINDOW)])
    await asyncio.wait_for(alice.close(), 10)
    assert (await Inbox(bob).next()).peer == "alice"


async def test_a_handler_that_raises_fails_the_link_without_quoting(cluster):
    alice, bob = await cluster.pair()
    losses = []
    bob.start(lambda message: int(message["n"]), losses.append)
    alice.post({"n": "private"})
    alice.post({"n": "private"})
    await bob.wait_closed()
    assert [str(error) for error in losses] == ["alice sent a malformed message."]


def extent(size):
    return frames.pack_frame(frames.EXTENT, frames.OFFSET.pack(size), 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (frames.HEADER.pack(frames.MESSAGE, 0, 2**32 - 1), "over the limit"),
        (frames.HEADER.pack(frames.DATA, 1, frames.MAX_DATA + 1), "over the limit"),
        (frames.HEADER.pack(99, 0, 0), "unknown kind"),
        (frames.pack_frame(frames.DATA, b"x", 2), "never opened"),
        (frames.pack_frame(frames.CREDIT, b"x", 1), "malformed credit"),
        (frames.pack_frame(frames.MESSAGE, b"\xc1"), "malformed message"),
        (frames.pack_frame(frames.HELLO), "second hello"),
        (extent(MAX_EXTENT + 1), "malformed extent"),
        (extent(2) + frames.pack_frame(frames.DATA, b"x", 1) + extent(2), "malformed extent"),
        (extent(2) + frames.pack_frame(frames.DATA, b"xyz", 1), "more data than it had announced"),
    ],
    ids=[
        "message",
        "data",
        "kind",
        "channel",
        "credit",
        "msgpack",
        "hello",
        "long",
        "open",
        "over",
    ],
)
async def test_bad_frames_end_the_link(cluster, data, cause):
    alice, bob = await cluster.pair()
    bob.channel()
    inbox = Inbox(bob)
    alice.connection.write(data)
    error = await inbox.next()
    assert error.peer == "alice"
    assert cause in str(error)


async def test_a_damaged_record_ends_the_link(cluster):
    alice, bob = await cluster.pair()
    alice.connection._transport.write(b"\x17\x03\x03\x00\x20" + bytes(32))
    assert "The link to alice broke" in str(await Inbox(bob).next())


async def test_messages_are_limited_in_size_and_while_held(cluster, monkeypatch):
    monkeypatch.setattr(link, "MAX_HELD_BYTES", 1 << 20)
    alice, bob = await cluster.pair()
    with pytest.raises(ValueError, match="is over"):
        alice.post({"big": bytes(frames.MAX_MESSAGE)})
    for _ in range(3000):
        alice.post({})
    await bob.wait_closed()
    assert "over 1 MiB of messages" in str(bob.error)


async def test_heartbeats_suit_the_less_patient_side(cluster):
    alice, bob = await cluster.pair(alice={"timeout": 0.4}, bob={"timeout": 600})
    await asyncio.sleep(0.7)
    assert (alice.error, bob.error) == (None, None)


async def test_our_own_stall_is_not_blamed_on_the_peer(cluster):
    alice, bob = await cluster.pair(timeout=0.3)
    await asyncio.sleep(0.05)
    time.sleep(0.45)
    await asyncio.sleep(0.1)
    assert (alice.error, bob.error) == (None, None)


async def test_a_silent_peer_is_lost(cluster):
    alice, bob = await cluster.pair(alice={"timeout": 0.2})
    bob._timer.cancel()
    with pytest.raises(PeerError, match=r"Lost bob: it was silent for 0\.2 s"):
        await alice.channel().read(1)


async def test_shaping_delays_and_paces(cluster):
    here, there = channels(*await cluster.pair(shaping=Shaping(rtt_ms=40, mbit=80)))
    started = time.monotonic()
    here.send([b"ping"])
    there.send([await there.read(4)])
    assert await here.read(4) == b"ping"
    assert time.monotonic() - started >= 0.04
    started = time.monotonic()
    here.send([bytes(1_500_000)])
    assert here.backlogged
    await there.read(1_500_000)
    assert time.monotonic() - started >= 0.02 + 0.15


async def test_a_slow_link_is_not_a_silent_one(cluster):
    alice, bob = await cluster.pair(shaping=Shaping(rtt_ms=0, mbit=1), timeout=0.4)
    here, there = channels(alice, bob)
    here.send([bytes(75_000)])
    await until(lambda: there.ready(75_000) or bob.error)
    assert bob.error is None
