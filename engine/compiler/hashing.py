"""The universal hash of `graph.hashing`, on one party's rows or on shared ones.

A party hashes its own rows alone, and sends nothing. On shares the sums are local too, as the salt
is public. Taking their top bits exactly costs two comparisons for each piece, and opens nothing.
"""

from math import prod

import numpy as np

from engine.compiler.builder import NOBODY, Wire, joint_holder
from engine.compiler.context import Lowering
from engine.compiler.integers import extend, floor_shift
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import Flags, Marked
from engine.compiler.number import Number
from engine.graph.hashing import LIMB_BITS, PIECE_BITS, PIECES, SALT_BITS, shorten
from engine.graph.ir import Node
from engine.ring.array import RingArray


def _row_marks(flags: Flags, node: Node, digests: Marked, salt: Marked) -> Wire | None:
    row, anywhere = flags.any(digests.mark, digests.shape, 1), salt.mark
    for axis in reversed(range(len(salt.shape))):
        anywhere = flags.any(anywhere, salt.shape[: axis + 1], axis)
    return flags.either(row and row.reshape((digests.shape[0], 1)), anywhere)


@Lowers("hash", _row_marks)
def universal(ctx: Lowering, node: Node, digests: Number, salt: Number) -> Number:
    ring, words = ctx.format.ring, [x.wire.narrow(64) for x in (digests, salt)]

    def in_plain(*operands: RingArray) -> RingArray:
        return RingArray.from_ints(shorten(*(x.data.view(np.int64) for x in operands)), ring)

    if joint_holder(digests.wire.holder, salt.wire.holder) == NOBODY:
        wire = _on_shares(ctx, digests, *words)
    else:
        shape, work = node.results[0].shape, prod(digests.shape) * PIECES
        wire = ctx.builder.local("hash", in_plain, words, None, shape, ring, work)
    return digests.holding(wire, Interval(0, (1 << LIMB_BITS) - 1))


def _on_shares(ctx: Lowering, like: Number, digests: Wire, salt: Wire) -> Wire:
    factors = (salt.along(0, 0) << SALT_BITS) + salt.along(0, 1)
    sums = digests @ factors.along(0, slice(-1)) + factors.along(0, -1)
    # In a wider ring, up to three parts add up to the sum plus a multiple of 2^64.
    wide = like.holding(sums.widen(max(ctx.format.ring, 128)), Interval(0, 3 << 64))
    tops = floor_shift(ctx, wide, 64 - PIECE_BITS)
    pieces = extend(ctx.builder, tops, PIECE_BITS, ctx.format.ring)
    low, middle, high = (pieces.along(1, slice(at, at + 2)) for at in range(0, PIECES, 2))
    return low + (middle << PIECE_BITS) + (high << 2 * PIECE_BITS)
