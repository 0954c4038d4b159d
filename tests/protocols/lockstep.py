"""Run a primitive for all its parties in lock step, without sockets, and keep what each one saw.

Every message goes through `pack` and `unpack`, and every run is held to its declared `Cost`:
its bytes, its rounds and its material. For a primitive that asks for material as it goes, those are
bounds. Each array of material is a mask of the party that gets it.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from hashlib import blake2b
from types import SimpleNamespace
from typing import NamedTuple

from engine.protocols.material import padded
from engine.protocols.primitive import Context
from engine.protocols.randomness import Stream
from engine.protocols.share import Share
from engine.ring.array import RingArray
from engine.ring.field import Field
from engine.ring.planes import BitPlanes, PlaneLayout, from_bits
from tests.protocols.table import COMMON

_STEP_DEPTH = 3
LARGE_PRIME = 3 * 2**50 + 25
"""Far from any power of two, so that random bits cannot pass for a uniform residue."""


class Mask(NamedTuple):
    primitive: str
    holders: tuple | str
    name: str


@dataclass
class View:
    """All that one party has seen. `sent` follows from the rest."""

    given: list = field(default_factory=list)
    """Its operands, and any material that it was dealt."""
    masks: list = field(default_factory=list)
    received: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    events: list = field(default_factory=list)
    """What it drew, sent and received, in order, without the contents."""


class Randomness:
    """Every stream of a run, from one seed. The privacy tests override `draw`."""

    def __init__(self, seed):
        self._seed = seed
        self.layouts = {}

    def draw(self, mask, address, layout):
        self.layouts[mask] = layout
        key = blake2b(repr((self._seed, mask.holders)).encode(), digest_size=32).digest()
        return Stream(key).draw(address, mask.name, layout)


class _WatchedStream:
    def __init__(self, randomness, primitive, holders, view):
        self._randomness, self._view = randomness, view
        self._primitive, self._holders = primitive, holders

    def draw(self, address, name, layout):
        if path := address[_STEP_DEPTH:]:  # Each child's mask can then be spoiled on its own.
            address, name = address[:_STEP_DEPTH], f"{name} in {path}"
        mask = Mask(self._primitive, self._holders, name)
        value = self._randomness.draw(mask, address, layout)
        self._view.masks.append(value)
        self._view.events.append(("draw", mask, layout))
        return value


class _CountingContext(Context):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.taken = Counter()

    def child(self, tag, count, width, material=None):
        child = _CountingContext(
            self.me, count, width, self._streams, (*self._address, tag), material
        )
        if not self._material:  # Otherwise the parent has taken what it hands on.
            child.taken = self.taken
        return child

    def take(self, kind, count):
        self.taken[kind] += count
        return super().take(kind, count)


def _by_element(layout, count):
    """Plane material is one long row. This has a row for each plane of `count` elements."""
    if not isinstance(layout, PlaneLayout):
        return layout
    if layout.count % padded(count):  # A level of a sort has a count of its own.
        count = layout.count
    return PlaneLayout((*layout.shape, layout.count // padded(count)), count)


def _by_item(value):
    """Undo `_by_element`."""
    if not isinstance(value, BitPlanes):
        return value
    data = value.data.reshape(*value.shape[:-1], -1)
    return BitPlanes(data, 8 * data.shape[-1])


class Parties:
    """The parties of one protocol. Each `call` is a step, with an address of its own."""

    def __init__(self, entry, randomness, turn=0, execution=0, prime=LARGE_PRIME):
        self.entry, self.field = entry, Field(prime)
        self.views = [View() for _ in range(entry.parties)]
        self._randomness = randomness
        self._turn = turn
        self._execution = execution
        self._step = 0

    def share(self, value, observer=0):
        """A share for each party. The one part that `observer` lacks makes up the sum."""
        count, held = self.entry.parties, self.entry.protocol.parts
        if not self.entry.protocol.hides:
            return [Share(value)] * count
        part = Mask("operand", (observer,), "part")
        parts = [self._randomness.draw(part, self._address(), value.layout) for _ in range(count)]
        parts[observer - 1] = value - sum(parts, value.layout.zeros()) + parts[observer - 1]
        shares = [Share(*[parts[(me + i) % count] for i in range(held)]) for me in range(count)]
        for view, share in zip(self.views, shares, strict=True):
            view.given += share.parts
        return shares

    def own(self, value, owner):
        self.views[owner].given.append(value)
        return [Share(value) if me == owner else None for me in range(self.entry.parties)]

    def factor(self, addends, holder):
        """Residues as `residues.multiply` takes them: all parties' addends, or the holder's."""
        count, width = addends[0].size, addends[0].width
        if holder is None:
            x = [self.own(addend, me)[me] for me, addend in enumerate(addends)]
        else:
            x = self.own(addends[holder], holder)
            if self.entry.protocol.multiplies_private:
                return x
        return self.call("residues.share", count, width, x, owner=holder)

    def public(self, value):
        contexts = self._contexts("public", value.shape[0], value.width)
        return [self.entry.protocol.public(ctx, value) for ctx in contexts]

    def reconstruct(self, shares):
        """The secret, once every copy of every part is found to agree."""
        firsts = [share.parts[0] for share in shares]
        hides = self.entry.protocol.hides
        for me, share in enumerate(shares):
            assert len(share.parts) == self.entry.protocol.parts
            for i, part in enumerate(share.parts):
                original = firsts[(me + i) % len(shares) if hides else 0]
                assert part.layout == original.layout
                assert bytes(part.pack()) == bytes(original.pack())
        return sum(firsts[1:], firsts[0]) if hides else firsts[0]

    def call(self, name, count, width, *operands, **options):
        """Each party's result. An operand is a list, by party."""
        primitive = self.entry.primitive(name)
        if name == "conjoin":
            fan, planes = operands[1][0].layout.shape
            cost, options = primitive.cost(count, planes, fan), {"name": "and"}
        else:
            cost = primitive.cost(count, width, **options)
        contexts = self._contexts(name, count, width, None if name == "sort" else cost.material)
        running = [
            primitive.run(ctx, *[operand[ctx.me] for operand in operands], **options)
            for ctx in contexts
        ]
        requests = []

        def supply(bill):
            requests.append(Counter(bill))
            return self._stocks(name, self._address(), bill, count)

        results, size, rounds = self._drive(running, supply)
        material = sum(requests, Counter()) if name == "sort" else Counter(cost.material)
        if name == "sort":
            assert size <= cost.bytes and rounds <= cost.rounds, f"{name} runs past its cost"
            assert material <= Counter(cost.material), f"{name} runs past its bill"
        else:
            assert (size, rounds) == (cost.bytes, cost.rounds), f"{name} declares another cost"
        for ctx in contexts:
            assert ctx.taken == material, f"{name} declares other material"
        return results

    def _address(self):
        self._step += 1
        return self._execution, self._step, self._turn

    def _contexts(self, primitive, count, width, bill=None):
        address = self._address()
        return [
            _CountingContext(me, count, width, self._streams(primitive, me), address, stock)
            for me, stock in enumerate(self._stocks(primitive, address, bill, count))
        ]

    def _stocks(self, primitive, address, bill, count):
        stocks = [{} for _ in self.views]
        for kind, items in (+Counter(bill)).items():
            dealt = self._deal(primitive, address, kind, items, count)
            for me, arrays in enumerate(dealt):
                self.views[me].given += arrays
                stocks[me][kind] = tuple(map(_by_item, arrays))
                assert tuple(x.layout for x in stocks[me][kind]) == kind.layouts(me, items)
        return stocks

    def _deal(self, primitive, address, kind, items, count):
        """Each party's arrays: all uniform, but for the one that follows from the others."""
        dealt = []
        for me in range(self.entry.parties):
            layouts = kind.layouts(me, items)[: -1 if me == kind.completed_by else None]
            dealt.append(
                [
                    self._randomness.draw(
                        Mask(primitive, (me,), f"{kind}, array {at}"),
                        address,
                        _by_element(layout, count),
                    )
                    for at, layout in enumerate(layouts)
                ]
            )
        dealt[kind.completed_by].append(kind.completion(*dealt))
        return dealt

    def _streams(self, primitive, me):
        def stream(holders):
            return _WatchedStream(self._randomness, primitive, holders, self.views[me])

        peers = set(range(self.entry.parties)) - {me}
        pairs = {peer: stream(tuple(sorted((me, peer)))) for peer in peers}
        return SimpleNamespace(
            private=stream((me,)), common=stream(COMMON), pairs=pairs, field=self.field
        )

    def _drive(self, running, supply):
        replies, size, rounds = [None] * len(running), 0, 0
        while True:
            exchanges, results = [], []
            for generator, reply in zip(running, replies, strict=True):
                try:
                    exchanges.append(generator.send(reply))
                except StopIteration as finished:
                    results.append(finished.value)
            if results:
                assert not exchanges, "the parties yield different numbers of times"
                return results, size, rounds
            assert all(exchange.needs == exchanges[0].needs for exchange in exchanges)
            if exchanges[0].needs is not None:
                replies = [[stock] for stock in supply(exchanges[0].needs)]
                continue
            links = defaultdict(deque)
            for me, exchange in enumerate(exchanges):
                for peer, value in exchange.send:
                    assert peer != me
                    payload = bytes(value.pack())
                    links[me, peer].append((value.layout, payload))
                    self.views[me].sent.append(value)
                    self.views[me].events.append(("send", rounds, peer, len(payload)))
                    size += len(payload)
            replies = [self._deliver(links, me, e.expect, rounds) for me, e in enumerate(exchanges)]
            assert not any(links.values()), "a message was not read in its round"
            rounds += 1

    def _deliver(self, links, me, expected, when):
        values = []
        for peer, layout in expected:
            sent_as, payload = links[peer, me].popleft()
            assert (sent_as, len(payload)) == (layout, layout.nbytes)
            values.append(layout.unpack(payload))
            self.views[me].events.append(("receive", when, peer, len(payload)))
        self.views[me].received += values
        return values


def as_planes(shares):
    """Shared bits of shape (count, ...) as planes of shape (...)."""

    def convert(bits):
        return from_bits(RingArray(bits.data.transpose(*range(1, bits.data.ndim), 0), 1))

    return [share.map(convert) for share in shares]


def flat(shares):
    return [share.map(lambda part: part.reshape((part.size,))) for share in shares]
