"""Permute rows by an order that no party knows.

Each pair of parties in turn holds the table as two addends, permutes both by an order drawn from
its own key, and rejoins them. Every party misses one of the three orders.
"""

from engine.protocols.permutation import KEY_WIDTH, order_of, permute
from engine.protocols.primitive import Context, Cost, Rounds, costs, flight
from engine.protocols.replicated.dealing import HELPER, other_evaluator, rejoin, role
from engine.protocols.share import Replicated
from engine.ring.array import RingArray, RingLayout


def _cost(count: int, width: int, length: int, columns: int) -> Cost:
    one_pair = flight(*[count * length * columns * width] * 2)
    return one_pair + one_pair + one_pair


@costs(_cost, linear=False)
def shuffle(ctx: Context, x: Replicated, length: int, columns: int) -> Rounds[Replicated]:
    layout = x.layout
    for turn in range(3):
        pair = ctx.child(turn, ctx.count, ctx.width)
        joining = rejoin(pair, _permuted(pair, x, length), layout, "shuffled")
        del x  # A table may be large.
        x = yield from joining
    return x


def _permuted(pair: Context, x: Replicated, length: int) -> RingArray | None:
    """This party's addend, in the order that it draws with the other of the pair."""
    if role(pair) == HELPER:
        return None
    keys = pair.pair(other_evaluator(pair), "order", RingLayout(KEY_WIDTH, (pair.count, length)))
    return permute(x.parts[0] + x.parts[1] if role(pair) == 0 else x.parts[1], order_of(keys))
