"""The checked door to the arithmetic of Gilboa's product, u v = the sum of 2^i u_i v.

For bit i of u, the sender has the pads m0 and m1, and the chooser has u_i and the pad that it
picks. The sender sends v + m0 - m1 and keeps -m0. The chooser keeps its pad, plus the message if
u_i is set. The two add up to u_i v, which is needed in its low width - i bits only.

Each u multiplies a whole vector v, so pads are bytes of shape (bit and element, vector).
"""

from engine.ring.array import RingArray
from engine.ring.kernels import (
    BYTE,
    WORD,
    Array,
    checked_input,
    current_path,
    new_output,
    sized,
    word_for,
)


def word_bytes(width: int) -> int:
    """The bytes of pad that each product takes."""
    return word_for(width).itemsize


def message_bytes(width: int, products: int) -> int:
    return sum((products * bits + 7) // 8 for bits in range(1, width + 1))


def offer(m0: Array, m1: Array, values: RingArray) -> tuple[Array, RingArray]:
    """The message and the sender's shares, for values of shape (element, vector)."""
    width, (elements, length) = values.width, values.shape
    kernel, word = sized("hr_offer", word_for(width)), word_for(width)
    pads = [checked_input(m, BYTE, (width * elements, length * word.itemsize)) for m in (m0, m1)]
    source = checked_input(values.data.astype(word, copy=False), word, values.shape)
    message, message_out = new_output(BYTE, (message_bytes(width, values.size),))
    shares, shares_out = new_output(word, values.shape)
    kernel(current_path(), message_out, shares_out, *pads, source, width, values.size)
    return message, _narrow(shares, width)


def accept(cots: Array, pads: Array, message: Array, width: int) -> tuple[RingArray, RingArray]:
    """The u that the COTs' low bits spell, and the chooser's shares."""
    elements, length = len(cots) // width, pads.shape[-1] // word_bytes(width)
    kernel, word = sized("hr_accept", word_for(width)), word_for(width)
    sources = (
        checked_input(message, BYTE, (message_bytes(width, elements * length),)),
        checked_input(pads, BYTE, (width * elements, length * word.itemsize)),
        checked_input(cots, WORD, (width * elements, 2)),
    )
    factors, factors_out = new_output(word, (elements,))
    shares, shares_out = new_output(word, (elements, length))
    kernel(current_path(), factors_out, shares_out, *sources, width, elements, length)
    return _narrow(factors, width), _narrow(shares, width)


def _narrow(words: Array, width: int) -> RingArray:
    return RingArray(words, 8 * words.itemsize).resize(width)
