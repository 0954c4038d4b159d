"""Who sends how much to whom, in each round of a primitive.

A primitive declares only its total. But it does no I/O, and its messages' sizes do not depend on
the data, so each party's generator can be run alone, on a few zeros, to see where they go.
"""

from collections import Counter
from collections.abc import Iterator

from engine.compiler.schedule import Call
from engine.protocols.primitive import Context, Exchange, resume
from engine.protocols.randomness import Streams
from engine.protocols.share import Share, Words
from engine.ring.array import RingLayout

Flight = dict[tuple[int, int], float]
"""One round: for each sender and receiver, their fraction of all the primitive's bytes."""

_ELEMENTS = 8


def flights(step: Call, parties: int, parts: int) -> list[Flight]:
    """For the step's first slice. `parts` is how many arrays a party holds of a shared value."""
    rounds: list[Counter[tuple[int, int]]] = [Counter() for _ in range(step.slice_costs[0].rounds)]
    for me in range(parties):
        for sent, messages in zip(rounds, _messages(step, me, parties, parts), strict=False):
            for peer, size in messages:
                sent[me, peer] += size
    total = sum(sent.total() for sent in rounds) or 1
    return [{link: size / total for link, size in sent.items()} for sent in rounds]


def _messages(step: Call, me: int, parties: int, parts: int) -> Iterator[list[tuple[int, int]]]:
    if step.bounded:  # A sort's course depends on its shuffle. Its links are about equally busy.
        while True:
            yield [((me - 1) % parties, 1)]
    if step.name == "multiply":  # Too large to rehearse: a party sends one array for each mask.
        yield [(1 - me, mask.nbytes) for kind in step.bill for mask in kind.layouts(me, 1)[:-1]]
        return
    bill = step.primitive.cost(_ELEMENTS, step.width, **step.options).material
    material = {
        kind: tuple(layout.zeros() for layout in kind.layouts(me, count))
        for kind, count in bill.items()
    }
    streams = Streams(b"", dict.fromkeys(range(parties), b""))
    ctx = Context(me, _ELEMENTS, step.width, streams, (0,), material)
    generator = step.primitive.run(ctx, *_operands(step, me, parts), **step.options)
    received = None
    while isinstance(exchange := resume(generator, received), Exchange):
        yield [(peer, value.layout.nbytes) for peer, value in exchange.send]
        received = [layout.zeros() for _, layout in exchange.expect]


def _operands(step: Call, me: int, parts: int) -> list[Words | None]:
    if step.name == "input" and me != step.options["owner"]:
        return [None]
    if step.name in ("input", "reshare", "truncate product"):  # These are not yet sharings.
        parts = 1
    widths = {"lift": [1], "both": [1, 1], "select": [1, step.width]}.get(step.name, [step.width])
    return [Share(*[RingLayout(width, (_ELEMENTS,)).zeros()] * parts) for width in widths]
