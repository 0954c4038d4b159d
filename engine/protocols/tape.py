"""Record what a party does in a primitive, so that a round can be replayed in one call of C.

A primitive's course depends only on the party's role and on its operands' layouts. So its generator
is run once, on arrays without values. That leaves a *tape*: for each round, what to read, the
material to take, a stretch of kernel calls, and what to send. A tape sends the generator's bytes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from engine.protocols.material import Bill, Kind, Material
from engine.protocols.primitive import Context, Exchange, Primitive, resume
from engine.protocols.randomness import KEY_BYTES, StepAddress, Stream, Streams, label
from engine.protocols.share import Layout, Share, Value, Words
from engine.ring import prg, traced
from engine.ring.array import RingLayout
from engine.ring.field import Field
from engine.ring.kernels import BYTE, current_path
from engine.ring.planes import BitPlanes
from engine.ring.recorder import Buffer, Pointer, Recorder, Untraceable, recording_on
from engine.ring.replay import Code, Ready, Replay, Stretch

Form = tuple[RingLayout, ...] | None
"""All that is public about a register: the layouts of its parts."""

_NUMBER_BYTES = 24
"""Room for one number in the text of an address."""


def form_of(x: Words | None, count: int | None = None) -> Form:
    """That of x, or of so many of its elements."""
    if x is None:
        return None
    if count is None:
        return tuple([RingLayout(part.width, part.shape) for part in x.parts])
    return tuple([RingLayout(part.width, (count, *part.shape[1:])) for part in x.parts])


class Message(NamedTuple):
    peer: int
    nbytes: int
    slot: int


class Need(NamedTuple):
    payer: int
    bill: Bill
    slots: Sequence[int]


@dataclass(slots=True)
class Round:
    reads: list[Message] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    sends: list[Message] = field(default_factory=list)
    begins: list[Message] = field(default_factory=list)
    """The messages that it is the first to write into."""
    releases: list[int] = field(default_factory=list)
    stretch: Stretch = field(init=False)
    is_last: bool = False
    """Whether it only reads and computes, after the primitive's own rounds."""


@dataclass(frozen=True, eq=False)
class Tape:
    code: Code
    rounds: Sequence[Round]
    results: Sequence[Form]
    operand_slots: Sequence[int]
    result_slots: Sequence[int]
    place_slot: int
    keys: Sequence[tuple[int, Callable[[Streams], Stream]]]
    sent: Mapping[int, int]
    """The bytes of one strip, by payer."""


class Recording:
    """One party's, for replays at addresses of `depth` numbers.

    `streams` gives the field and the lasting draws, which become constants of the tape.
    """

    def __init__(self, me: int, streams: Streams, depth: int) -> None:
        self._me, self._recorder = me, Recorder(current_path())
        self._place = self._recorder.bind(_NUMBER_BYTES * depth)
        self._keys: list[tuple[Buffer, Callable[[Streams], Stream]]] = []
        self.rounds = [Round()]
        self._inbox: dict[int, Buffer] = {}
        self._outbox: dict[int, Buffer] = {}
        self._outputs: list[Buffer] = []
        self._operand_slots: list[int] = []
        self._sent: Counter[int] = Counter()
        self.streams = cast(Streams, _TracedStreams(self, streams))

    def running(self) -> AbstractContextManager[None]:
        return recording_on(self._recorder)

    def operand(self, form: Form) -> Words | None:
        return Share(*[self._bound(x, self._operand_slots) for x in form]) if form else None

    def call(
        self,
        primitive: Primitive[Any],
        count: int,
        width: int,
        options: Mapping[str, Any],
        operands: Sequence[Words | None],
        address: StepAddress,
    ) -> Generator[None, None, Words | None]:
        """Record a primitive, a round at each step.

        The address starts with an offset from the last number of a replay's. That is its *payer*.
        """
        payer = address[0]
        material = self._material(primitive.cost(count, width, **options).material, payer)
        ctx = Context(self._me, count, width, self.streams, address, material)
        generator, received = primitive.run(ctx, *operands, **options), None
        while isinstance(outcome := resume(generator, received), Exchange):
            if outcome.needs is not None:
                raise Untraceable("its course depends on what it opens")
            for peer, value in outcome.send:
                self._sent[payer] += value.layout.nbytes
                traced.put(value.pack(), *self._extend(self._outbox, peer, value.layout.nbytes))
            yield
            received = [layout.unpack(self._read(peer, layout)) for peer, layout in outcome.expect]
        result: Words | None = outcome
        return result

    def end_round(self) -> None:
        self._close_round()
        self.rounds.append(Round())
        self._recorder.stretches.append([])

    def finish(self, results: Sequence[Words | None]) -> Tape:
        self._close_round()
        self.rounds[-1].is_last, slots = True, []
        for part in (part for x in results if x for part in x.parts):
            slots.append(len(self._recorder.bound))
            self._outputs.append(self._recorder.bind(part.data.nbytes))
            traced.put(part.data, self._outputs[-1], 0)
        code = Code(self._recorder, self._outputs, [key for key, _ in self._keys])
        _plan_lifetimes(self.rounds, code.stretches)
        keys = [(_slot(key), pick) for key, pick in self._keys]
        forms, ends = [form_of(x) for x in results], (self._operand_slots, slots)
        return Tape(code, self.rounds, forms, *ends, _slot(self._place), keys, self._sent)

    def key(self, pick: Callable[[Streams], Stream]) -> Buffer:
        self._keys.append((self._recorder.bind(KEY_BYTES), pick))
        return self._keys[-1][0]

    def draw(self, key: Buffer, address: StepAddress, name: str, layout: Layout) -> Value:
        """As `Stream.draw`. A draw without an address is the same wherever the replay runs."""
        seed, note = traced.empty(BYTE, (prg.SEED_BYTES,)), self._recorder.hr_seed
        if address:
            tail = label((0, *address[1:]), name).removeprefix(b"((0")
            note(seed.pointer(True), Pointer(key), Pointer(self._place), address[0], _text(tail))
        else:
            note(seed.pointer(True), Pointer(key), 0, 0, _text(label((), name)))
        return layout.holding(prg.traced_stream(seed, *layout.storage))

    def _bound(self, layout: Layout, slots: list[int]) -> Any:
        dtype, shape = layout.storage
        slots.append(len(self._recorder.bound))
        buffer = self._recorder.bind(dtype.itemsize * prod(shape))
        return layout.holding(traced.empty(dtype, shape, buffer))

    def _material(self, bill: Bill, payer: int) -> dict[Kind, Material]:
        slots: list[int] = []
        material = {
            kind: tuple(self._bound(layout, slots) for layout in kind.layouts(self._me, count))
            for kind, count in bill.items()
            if count
        }
        if material:
            self.rounds[-1].needs.append(Need(payer, bill, slots))
        return material

    def _extend(self, box: dict[int, Buffer], peer: int, nbytes: int) -> tuple[Buffer, int]:
        """A round's messages to or from one peer lie end to end."""
        if peer not in box:
            box[peer] = self._recorder.bind(0)
        box[peer].nbytes += nbytes
        return box[peer], box[peer].nbytes - nbytes

    def _read(self, peer: int, layout: Layout) -> traced.Traced:
        data = traced.empty(BYTE, (layout.nbytes,))
        data.buffer.home, data.buffer.offset = self._extend(self._inbox, peer, layout.nbytes)
        return data

    def _close_round(self) -> None:
        ending = self.rounds[-1]
        self._outputs += self._outbox.values()
        for messages, box in (ending.reads, self._inbox), (ending.sends, self._outbox):
            messages += [Message(peer, x.nbytes, _slot(x)) for peer, x in box.items()]
            box.clear()


_Call = tuple[Primitive[Any], int, int, Mapping[str, Any], Sequence[Form], int, Recording]
"""A primitive with its count, width, options and operands, the turn, and where to record it."""


def record(*call: *_Call) -> Tape:
    """The tape of one primitive. Raises TypeError if it has none."""
    recording = call[-1]
    with recording.running():
        return recording.finish([_go_through(*call)])


def messages_of(*call: *_Call) -> list[list[Message]]:
    """What that tape would send in each of the primitive's rounds."""
    recording = call[-1]
    with recording.running():
        _go_through(*call)
    return [each.sends for each in recording.rounds[:-1]]


def _go_through(
    primitive: Primitive[Any],
    count: int,
    width: int,
    options: Mapping[str, Any],
    operands: Sequence[Form],
    turn: int,
    recording: Recording,
) -> Words | None:
    given = [recording.operand(form) for form in operands]
    rounds = recording.call(primitive, count, width, options, given, (0, turn))
    while True:
        try:
            next(rounds)
        except StopIteration as finished:
            result: Words | None = finished.value
            return result
        recording.end_round()


class Playing:
    """One replay of a tape, on a strip at each of the addresses.

    In each round, `receive` and `supply` give what it `reads` and `needs`. Then `replay.run` makes
    its `calls`, in any thread, and `end_round` follows.
    """

    __slots__ = ("_later", "_outbox", "_replay", "round", "strips")

    def __init__(
        self,
        tape: Tape,
        streams: Streams,
        addresses: Sequence[StepAddress],
        operands: Sequence[Any],
        results: Sequence[Any],
    ) -> None:
        """`operands` and `results` are the data of all their parts, one strip after another."""
        self.strips, self._later = len(addresses), iter(tape.rounds[1:])
        self.round = tape.rounds[0]
        self._outbox: dict[int, Any] = {}
        self._replay = replay = Replay(tape.code, self.strips)
        room = tape.code.sizes[tape.place_slot]
        replay.bind(tape.place_slot, b"".join([_place(address, room) for address in addresses]))
        for slot, pick in tape.keys:
            replay.bind(slot, pick(streams).key)
        for slot, data in zip(tape.operand_slots, operands, strict=True):
            replay.bind(slot, np.ascontiguousarray(data))
        for slot, data in zip(tape.result_slots, results, strict=True):
            replay.bind(slot, data, True)

    def receive(self, message: Message, data: memoryview) -> None:
        self._replay.bind(message.slot, data)

    def supply(self, need: Need, material: Mapping[Kind, Material]) -> None:
        arrays = [x for kind, count in need.bill.items() if count for x in material[kind]]
        for slot, x in zip(need.slots, arrays, strict=True):
            data = x.data
            if self.strips > 1 and isinstance(x, BitPlanes):  # Its items lie along the last axis.
                data = data.reshape(-1, self.strips, data.shape[-1] // self.strips).swapaxes(0, 1)
            self._replay.bind(slot, np.ascontiguousarray(data))

    def calls(self) -> list[Ready]:
        replay, outbox = self._replay, self._outbox
        for _, nbytes, slot in self.round.begins:
            outbox[slot] = np.empty(nbytes * self.strips, BYTE)
            replay.bind(slot, outbox[slot])
        return replay.calls(self.round.stretch)

    def end_round(self) -> list[tuple[int, Any]]:
        """Its message for each peer."""
        this, replay, outbox = self.round, self._replay, self._outbox
        for slot in this.releases:
            replay.release(slot)
        self.round = next(self._later, this)
        return [(peer, outbox.pop(slot)) for peer, _, slot in this.sends]


class _TracedStream:
    def __init__(self, recording: Recording, pick: Callable[[Streams], Stream]) -> None:
        self._recording, self._pick = recording, pick
        self._key: Buffer | None = None

    def draw(self, address: StepAddress, name: str, layout: Layout) -> Value:
        self._key = self._key or self._recording.key(self._pick)
        return self._recording.draw(self._key, address, name, layout)


class _ByNumber(dict[int, _TracedStream]):
    def __init__(
        self, recording: Recording, pick: Callable[[Streams], Mapping[int, Stream]]
    ) -> None:
        self._recording, self._pick = recording, pick

    def __missing__(self, number: int) -> _TracedStream:
        pick = self._pick
        self[number] = _TracedStream(self._recording, lambda streams: pick(streams)[number])
        return self[number]


class _TracedStreams:
    """Stands in for `Streams`. Each replay binds the keys of its own job."""

    def __init__(self, recording: Recording, connection: Streams) -> None:
        self.private = _TracedStream(recording, attrgetter("private"))
        self.common = _TracedStream(recording, attrgetter("common"))
        self.pairs = _ByNumber(recording, attrgetter("pairs"))
        self.kept = _ByNumber(recording, attrgetter("kept"))
        self.lasting, self._connection = connection.lasting, connection

    @property
    def field(self) -> Field:
        return self._connection.field


def _plan_lifetimes(rounds: Sequence[Round], stretches: Sequence[Stretch]) -> None:
    """A message or material is held from its first use to its last."""
    uses = defaultdict(list)
    for number, (each, stretch) in enumerate(zip(rounds, stretches, strict=True)):
        each.stretch = stretch
        for slot in stretch.slots:
            uses[slot].append(number)
    for number, each in enumerate(rounds):
        for message in each.sends:
            rounds[min([number, *uses[message.slot]])].begins.append(message)
        slots = [message.slot for message in each.reads + each.sends]
        for slot in slots + [slot for need in each.needs for slot in need.slots]:
            rounds[max([number, *uses[slot]])].releases.append(slot)


def _place(address: StepAddress, room: int) -> bytes:
    """As `hr_seed` takes it: the last number, and how a label begins up to there."""
    text = b"((" + b"%d, " * (len(address) - 1) % address[:-1]
    # Too long a text would not fit its slot.
    return address[-1].to_bytes(8, "little") + text.ljust(room - 9, b"\0") + b"\0"


def _text(text: bytes) -> Any:
    return np.frombuffer(text + b"\0", BYTE)


def _slot(buffer: Buffer) -> int:
    assert buffer.slot is not None
    return buffer.slot
