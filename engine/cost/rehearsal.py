"""Who sends how much to whom, in each round of a primitive.

A primitive declares only its total. But it does no I/O, and its messages' sizes do not depend on
the data, so each party's generator can be run alone to see where they go. It runs on a few
zeros, in the shapes that it declares as its sample.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from engine.compiler.schedule import Call
from engine.protocols.primitive import Context, Exchange, OperandType, resume
from engine.protocols.randomness import Streams
from engine.protocols.share import Share, Words
from engine.ring.array import RingLayout

Flight = dict[tuple[int, int], float]
"""One round: for each sender and receiver, their fraction of all the primitive's bytes."""

_ELEMENTS = 8


def flights(step: Call, parties: int, parts: int, turn: int = 0) -> list[Flight]:
    """For slice number `turn`. `parts` is how many arrays a party holds of a shared value."""
    rounds: list[Counter[tuple[int, int]]] = [Counter() for _ in range(step.slice_costs[0].rounds)]
    for me in [*range(turn, parties), *range(turn)]:
        for sent, messages in zip(rounds, _messages(step, me, parties, parts, turn), strict=False):
            for peer, size in messages:
                sent[me, peer] += size
    total = sum(sent.total() for sent in rounds) or 1
    return [{link: size / total for link, size in sent.items()} for sent in rounds]


def _messages(
    step: Call, me: int, parties: int, parts: int, turn: int
) -> Iterator[list[tuple[int, int]]]:
    if step.bounded:  # A sort's course depends on its shuffle. Its links are about equally busy.
        while True:
            yield [((me - 1) % parties, 1)]
    operands, options = step.primitive.sample(step.width, **step.options)
    bill = step.primitive.cost(_ELEMENTS, step.width, **options).material
    material = {
        kind: tuple(layout.zeros() for layout in kind.layouts(me, count))
        for kind, count in bill.items()
    }
    streams = Streams(b"", dict.fromkeys(range(parties), b""), b"")
    streams.kept = defaultdict(lambda: streams.private)
    ctx = Context(me, _ELEMENTS, step.width, streams, (turn,), material)
    generator = step.primitive.run(ctx, *[_zeros(x, me, parts) for x in operands], **options)
    received = None
    while isinstance(exchange := resume(generator, received), Exchange):
        yield [(peer, value.layout.nbytes) for peer, value in exchange.send]
        received = [layout.zeros() for _, layout in exchange.expect]


def _zeros(operand: OperandType, me: int, parts: int) -> Words | None:
    if operand.holder not in (None, me):
        return None
    part = RingLayout(operand.width, (_ELEMENTS, *operand.item)).zeros()
    return Share(*[part] * (parts if operand.holder is None and not operand.raw else 1))
