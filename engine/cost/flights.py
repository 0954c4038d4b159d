"""Who sends how many bytes to whom, in each round of a primitive: read off each party's tape."""

from collections import Counter

from engine.compiler.builder import EVERYONE, NOBODY
from engine.compiler.schedule import Call, Operand, strip_length
from engine.protocols.randomness import KEY_BYTES, Streams
from engine.protocols.tape import Form, Recording, messages_of
from engine.ring.array import RingLayout

Flight = Counter[tuple[int, int]]
"""One round: the bytes for each sender and receiver."""


def flights(step: Call, number: int, parties: int, parts: int) -> list[Flight]:
    """For one slice. `parts` is how many arrays a party holds of a shared value."""
    cost, length = step.slice_costs[number], strip_length(step)
    rounds = [Flight() for _ in range(cost.rounds)]
    strips, rest = divmod(len(step.slices[number]), length)
    turn, streams = number % parties, Streams(bytes(KEY_BYTES), {}, bytes(KEY_BYTES))
    try:
        for count, times in (length, strips), (rest, int(rest > 0)):
            for me in [*range(turn, parties), *range(turn)] if times else ():
                forms = [_form(x, count, me, parts) for x in step.operand_types]
                call = step.primitive, count, step.width, step.options, forms, turn
                sends = messages_of(*call, Recording(me, streams, 1))
                for flight, messages in zip(rounds, sends, strict=True):
                    flight.update({(me, peer): times * nbytes for peer, nbytes, _ in messages})
    except TypeError:  # A sort's course depends on its shuffle. Its links are about equally busy.
        share = cost.bytes // (cost.rounds * parties)
        return [Flight({(me, (me - 1) % parties): share for me in range(parties)})] * cost.rounds
    return rounds


def _form(operand: Operand, count: int, me: int, parts: int) -> Form:
    if operand.holder not in (NOBODY, EVERYONE, me):
        return None
    is_sharing = operand.holder == NOBODY and not operand.raw
    return (RingLayout(operand.width, (count, *operand.item)),) * (parts if is_sharing else 1)
