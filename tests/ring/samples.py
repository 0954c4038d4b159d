"""Ring arrays with garbage above their width, and Python integers as the oracle."""

import numpy as np

from engine.ring.array import RingArray
from engine.ring.kernels import carrier

WIDTHS = [1, 3, 8, 9, 37, 64, 65, 101, 128, 129, 192, 213, 256]


def sample(rng, width, shape):
    """An array and its values, read from the raw bytes. Carry-prone words are frequent."""
    dtype = carrier(width)
    bits = 8 * dtype.itemsize
    edges = [0, 1, 2**bits - 1, 2 ** (width - 1), 2 ** (width - 1) - 1, 2 ** (bits // 2) - 1]
    size = int(np.prod(shape))
    raw = rng.bytes(size * dtype.itemsize)
    words = [
        edges[pick]
        if pick < len(edges)
        else int.from_bytes(raw[i * dtype.itemsize : (i + 1) * dtype.itemsize], "little")
        for i, pick in enumerate(rng.integers(0, 24, size))
    ]
    data = np.frombuffer(b"".join(w.to_bytes(dtype.itemsize, "little") for w in words), dtype)
    values = np.array([w % 2**width for w in words], object).reshape(shape)
    return RingArray(data.reshape(shape), width), values


def check(result, expected, width):
    expected = np.asarray(expected, object)
    assert type(result.data) is np.ndarray
    assert (result.width, result.shape) == (width, expected.shape)
    assert to_ints(result).ravel().tolist() == [v % 2**width for v in expected.flat]


def signed(values, width):
    flat = [v - 2**width if v >= 2 ** (width - 1) else v for v in values.flat]
    return np.array(flat, object).reshape(values.shape)


def end_to_end(values, bits):
    """The wire format: `bits` a value, low bit first."""
    number = sum(int(v) << i * bits for i, v in enumerate(values))
    return number.to_bytes((len(values) * bits + 7) // 8, "little")


def unaligned(buffer):
    """A read-only copy at an odd address."""
    return memoryview(b"\0" + bytes(buffer))[1:]


def to_ints(x, signed=False):
    """Python integers in an object array: from 0, or from -2^(width-1) if signed."""
    size, raw = x.data.itemsize, x.data.tobytes()
    words = [int.from_bytes(raw[at : at + size], "little") for at in range(0, len(raw), size)]
    values = np.array(words, object) % (1 << x.width)
    if signed:
        values = values - (values >> (x.width - 1) << x.width)
    return values.reshape(x.shape)
