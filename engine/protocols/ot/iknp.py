"""OT extension by Ishai, Kilian, Nissim and Petrank (CRYPTO 2003).

Think of the COTs as the rows of a matrix of bits. For each column the receiver expands both keys
of a base OT, keeps the first stream as T, and sends the XOR of the two with its choices r. The
sender can expand just one key, the one that its bit of delta chose, so r stays hidden. Adding the
message where that bit is set gives it Q = T XOR r delta.

A job extends once in each direction, from seeds bound to its nonce, so no stream is ever reused.
"""

import os

import numpy as np

from engine.protocols.ot import base
from engine.protocols.ot.messages import derive, receive, send
from engine.protocols.primitive import Rounds
from engine.ring import prg
from engine.ring.kernels import BYTE, WORD, Array
from engine.ring.planes import BitPlanes


def traffic(count: int) -> int:
    return base.COUNT * _column_bytes(count)


def as_sender(peer: int, chosen: base.Chosen, nonce: bytes, count: int) -> Rounds[Array]:
    columns = _expand(chosen.keys, nonce, count)
    message = yield from receive(peer, traffic(count))
    masks = np.array([255 * (chosen.delta >> i + 1 & 1) for i in range(base.COUNT)], BYTE)
    columns ^= message.reshape(columns.shape) & masks[:, None]
    return _rows(np.zeros(_column_bytes(count), BYTE), columns, count)


def as_receiver(peer: int, offered: base.Offered, nonce: bytes, count: int) -> Rounds[Array]:
    choices = prg.expand(os.urandom(16), _column_bytes(count))
    columns, others = (_expand(keys, nonce, count) for keys in zip(*offered.pairs, strict=True))
    yield from send(peer, columns ^ others ^ choices)
    return _rows(choices, columns, count)


def _column_bytes(count: int) -> int:
    return (count + 7) // 8


def _expand(keys: tuple[bytes, ...], nonce: bytes, count: int) -> Array:
    return np.array([prg.expand(derive(key, nonce), _column_bytes(count)) for key in keys])


def _rows(lowest: Array, columns: Array, count: int) -> Array:
    planes = BitPlanes(np.vstack([lowest, columns]), count)
    return planes.to_ring().data.view(WORD).reshape(count, 2)
