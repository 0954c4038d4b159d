"""Two parties whose every connection goes through a forwarder."""

import asyncio
import random
import time

import pytest

from engine.errors import PeerError
from engine.net import frames, stream
from engine.net.address import Address
from engine.net.channel import WINDOW
from engine.net.shaping import Shaping
from tests.net.cluster import Inbox, channels, until

PAIR = ("alice", "bob")


class Pair:
    @classmethod
    async def open(cls, cluster, hidden=None, bob=None, **options):
        self, options = cls(), {"reconnect": 10, **options}
        self.forwarders = [await cluster.forward(name) for name in PAIR if name != hidden]
        self.members = cluster.roster(PAIR, **{hidden: {"address": None}} if hidden else {})
        self.meshes = await asyncio.gather(
            cluster.start("alice", self.members, **options),
            cluster.start("bob", self.members, **options | (bob or {})),
        )
        self.alice, self.bob = self.meshes[0].links["bob"], self.meshes[1].links["alice"]
        return self

    def each(self, fault, *arguments):
        for forwarder in self.forwarders:
            getattr(forwarder, fault)(*arguments)

    async def talk(self):
        here, there = channels(self.alice, self.bob)
        here.send([b"ping"])
        there.send([await there.read(4)])
        assert await here.read(4) == b"ping"


async def converse(link, channel, seed, rounds):
    """Both sides draw the same sizes, and each its own bytes."""
    sizes, inbox = random.Random(seed), Inbox(link)
    ours, theirs = (random.Random(f"{seed}{(link.peer == 'bob') == x}") for x in (True, False))
    for turn in range(rounds):
        size = sizes.choice([1, 40, 5000, 70_000, 300_000])
        channel.send([ours.randbytes(size)])
        link.post({"turn": turn, "text": ours.randbytes(size // 4)})
        assert await channel.read(size) == theirs.randbytes(size)
        assert await inbox.next() == {"turn": turn, "text": theirs.randbytes(size // 4)}


async def survive(cluster, seed, hidden, faults, rounds=30, **options):
    pair, rng = await Pair.open(cluster, hidden, **options), random.Random(seed)
    for forwarder in pair.forwarders:
        for _ in range(10 * rounds):  # The short gaps fall within the next handshake.
            gap = rng.randint(1, rng.choice([4000, 100_000, 600_000]))
            forwarder.faults.append((gap, getattr(forwarder, rng.choice(faults))))
    links = pair.alice, pair.bob
    ends = zip(links, channels(*links), strict=True)
    await asyncio.gather(*(converse(*end, seed, rounds) for end in ends))
    assert sum(forwarder.struck for forwarder in pair.forwarders) >= rounds // 3
    assert (pair.alice.error, pair.bob.error) == (None, None)


@pytest.mark.parametrize("hidden", [None, *PAIR])
async def test_cuts_at_any_byte_lose_and_repeat_nothing(cluster, hidden):
    await survive(cluster, 1, hidden, ["cut", "cut_callers", "damage"], timeout=1.5)


async def test_a_shaped_link_heals_and_stays_shaped(cluster):
    pair = await Pair.open(cluster, shaping=Shaping(rtt_ms=40, mbit=100))
    first, talking = pair.alice.connection, asyncio.create_task(pair.talk())
    await asyncio.sleep(0.01)  # The ping is in the delay line.
    pair.each("cut")
    await talking
    began = time.monotonic()
    await pair.talk()
    assert time.monotonic() - began >= 0.04 and pair.alice.connection is not first


@pytest.mark.long
@pytest.mark.parametrize(
    ("seed", "hidden", "shaping"),
    [(2, None, Shaping(4, 400)), (3, "alice", None), (4, "bob", None)],
)
async def test_every_fault_in_turn(cluster, seed, hidden, shaping):
    faults = ["cut", "cut_callers", "damage"] * 4 + ["swallow"]
    await survive(cluster, seed, hidden, faults, 30, timeout=1.5, shaping=shaping)


@pytest.mark.parametrize("hidden", [None, *PAIR])
async def test_a_silent_link_is_dialled_again_and_a_hanging_call_too(cluster, hidden):
    pair = await Pair.open(cluster, hidden, timeout=1.2, reconnect=0.1)
    calls = sum(forwarder.calls for forwarder in pair.forwarders)
    for forwarder in pair.forwarders:
        forwarder.swallow()
        forwarder.swallows_calls = True
    talking = asyncio.create_task(pair.talk())
    await until(lambda: sum(forwarder.calls for forwarder in pair.forwarders) > calls)
    for forwarder in pair.forwarders:
        forwarder.swallows_calls = False
    await talking


async def test_silence_ends_at_timeout_and_not_at_reconnect(cluster):
    pair = await Pair.open(cluster, timeout=0.4, reconnect=0.05)
    for forwarder in pair.forwarders:
        forwarder.swallow()
        forwarder.swallows_calls = True
    assert "silent for 0.4 s" in str(await Inbox(pair.alice).next())


async def test_a_break_ends_at_each_partys_own_reconnect_and_not_at_timeout(cluster):
    pair = await Pair.open(cluster, timeout=0.2, reconnect=0.1, bob={"reconnect": 0.5})
    pair.each("down")
    assert "not back within 0.1 s (`reconnect`)" in str(await Inbox(pair.alice).next())
    assert pair.bob.error is None
    assert "not back within 0.5 s (`reconnect`)" in str(await Inbox(pair.bob).next())


async def test_our_own_stall_does_not_use_up_reconnect(cluster):
    pair = await Pair.open(cluster, reconnect=0.5)
    pair.each("down", 0.05)
    await until(lambda: pair.alice.healer.down and pair.bob.healer.down)
    time.sleep(0.55)
    await pair.talk()


async def test_without_reconnect_at_one_end_a_cut_is_final(cluster):
    pair = await Pair.open(cluster, bob={"reconnect": 0})
    await pair.talk()
    pair.each("cut")
    for link in pair.alice, pair.bob:
        assert str(await Inbox(link).next()).endswith("without a goodbye.")


async def test_nobody_waits_for_a_party_that_aborts(cluster):
    pair = await Pair.open(cluster, "bob", shaping=Shaping(10, 100))
    pair.bob.post({"in": "the delay line"})
    pair.bob.abort()
    await pair.alice.wait_closed()
    assert str(pair.alice.error) == "Lost bob: the connection ended without a goodbye."


@pytest.mark.parametrize("hidden", PAIR)
async def test_the_last_bytes_and_the_goodbye_outlive_a_cut(cluster, hidden):
    pair = await Pair.open(cluster, hidden)
    here, there = channels(pair.alice, pair.bob)
    pair.each("down", 0.05)
    here.send([b"last"])
    await pair.meshes[0].close()
    assert await there.read(4) == b"last" and pair.bob.left_in_order


async def test_a_restarted_party_is_not_taken_for_the_old_one(cluster):
    pair = await Pair.open(cluster, "alice")
    (forwarder,) = pair.forwarders
    where = cluster.sockets["bob"].getsockname()
    forwarder.down()
    pair.bob.abort()
    await pair.meshes[1].close()
    pair.alice.post({"for": "the old bob"})
    again = cluster.start("bob", pair.members, reconnect=10, listen=Address(*where))
    await asyncio.sleep(0.02)
    await forwarder.up()
    error = await Inbox(pair.alice).next()
    assert error.peer == "bob" and "bob has restarted" in str(error)
    alice, bob = await asyncio.gather(cluster.start("alice", pair.members, reconnect=10), again)
    assert alice.links["bob"].id == bob.links["alice"].id != pair.alice.id
    alice.links["bob"].post({"for": "the new bob"})
    assert await Inbox(bob.links["alice"]).next() == {"for": "the new bob"}


async def test_a_links_id_serves_only_its_own_peer(cluster):
    meshes = await asyncio.gather(*(cluster.start(n, reconnect=10) for n in cluster.members))
    alice, bob, carol = (mesh.links for mesh in meshes)
    first, carol["bob"].id = bob["alice"].connection, alice["bob"].id
    carol["bob"].healer.note_break("")
    bob["carol"].healer.redial = None
    assert "turned us away" in str(await Inbox(carol["bob"]).next())
    assert bob["alice"].connection is first and bob["alice"].error is None


async def test_what_is_kept_is_bounded_and_acknowledgements_free_it(cluster, monkeypatch):
    monkeypatch.setattr(stream, "MAX_UNACKNOWLEDGED", 2 << 20)
    pair = await Pair.open(cluster, "alice")
    here, there = channels(pair.alice, pair.bob)
    data, before = bytearray(random.Random(0).randbytes(WINDOW)), pair.alice.wire_bytes
    pair.each("swallow")
    here.send([data])
    await until(lambda: pair.alice.wire_bytes - before >= 2 << 20)
    await asyncio.sleep(0.05)
    assert pair.alice.wire_bytes - before < 3 << 20
    pair.each("cut")
    assert await there.read(WINDOW) == data

    def released():
        try:
            data.clear()  # Refused while a view of it is held.
        except BufferError:
            return False
        return True

    await until(released)


async def test_an_acknowledgement_of_what_was_never_sent_ends_the_link(cluster):
    pair = await Pair.open(cluster)
    pair.alice.connection.write(frames.pack_frame(frames.HEARTBEAT, number=1 << 40))
    with pytest.raises(PeerError, match="alice sent an acknowledgement of more"):
        await pair.bob.receive()
