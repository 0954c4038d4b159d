import numpy as np
import pytest

from engine.ring.array import RingLayout
from engine.ring.planes import (
    BitPlanes,
    PlaneLayout,
    from_bits,
    join_planes,
    slice_bits,
    stack_planes,
)
from tests.ring.samples import WIDTHS, check, end_to_end, sample, unaligned

pytestmark = pytest.mark.filterwarnings("error")


def sample_planes(seed, shape, count):
    """Planes with garbage in their padding, and their bits."""
    data = np.random.default_rng(seed).integers(0, 256, (*shape, (count + 7) // 8), np.uint8)
    elements = np.arange(count)
    return BitPlanes(data, count), data[..., elements // 8] >> elements % 8 & 1


def check_planes(planes, bits):
    assert (*planes.shape, planes.count) == bits.shape
    check(planes.to_bits(), bits, 1)


@pytest.mark.parametrize("width", WIDTHS)
def test_slicing_transposes_the_bits(width, path):
    rng = np.random.default_rng(3)
    for count in (0, 1, 63, 65, 512, 1100):
        x, values = sample(rng, width, (count,))
        planes = slice_bits(x)
        check_planes(planes, np.array([values >> i & 1 for i in range(width)]))
        check(planes.to_ring(), values, width)
        check(slice_bits(x[::-2]).to_ring(), values[::-2], width)
        check((~planes)[width // 2 :].to_ring(), ~values >> width // 2, width - width // 2)


@pytest.mark.parametrize("count", [0, 1, 13, 64])
def test_gates_and_shapes(count):
    (x, xs), (y, ys) = sample_planes(1, (2, 3), count), sample_planes(2, (3,), count)
    for result in (x ^ y, x + y, x - y):
        check_planes(result, xs ^ ys)
    for result in (x & y, x * y):
        check_planes(result, xs & ys)
    check_planes(~x, 1 - xs)
    check_planes(x[1, 2], xs[1, 2])
    check_planes(x[..., ::2], xs[:, ::2])
    check_planes(x[[1, 1, 0]], xs[[1, 1, 0]])
    check_planes(x.reshape((-1,)), xs.reshape(6, count))
    check_planes(join_planes([x, x[:, :1]], axis=-1), np.concatenate([xs, xs[:, :1]], 1))
    check_planes(stack_planes([y, x[0]]), np.stack([ys, xs[0]]))
    check_planes(x.layout.zeros(), np.zeros_like(xs))
    check_planes(x.layout.ones(), np.ones_like(xs))
    check_planes(from_bits(x.to_bits() + 1 + 1), xs)  # the carries are garbage
    assert len(x) == 2


def test_padding_is_never_packed():
    for count in [*range(140), 1001]:
        for shape in [(), (0,), (5,), (2, 3)]:
            x, bits = sample_planes(count, shape, count)
            packed = x.pack()
            assert bytes(packed) == end_to_end(bits.ravel(), 1)
            assert len(packed) == x.layout.nbytes
            check_planes(x.layout.unpack(unaligned(packed)), bits)
        assert bytes(x[:, ::-2].pack()) == end_to_end(bits[:, ::-2].ravel(), 1)


def test_whole_bytes_are_packed_and_unpacked_in_place():
    x, _ = sample_planes(1, (3,), 24)
    assert np.shares_memory(x.layout.unpack(x.pack()).data, x.data)


def test_repr_shows_no_bits():
    assert repr(PlaneLayout((2,), 9).ones()) == "BitPlanes(shape=(2,), count=9)"


def test_mistakes_are_refused():
    x, shorter = PlaneLayout((2, 3), 10).zeros(), PlaneLayout((2, 3), 9).zeros()
    for mistake, message in [
        (lambda: x ^ shorter, "10 and 9"),
        (lambda: join_planes([x, shorter]), "one count"),
        (lambda: join_planes([x, x], axis=2), "axis"),
        (lambda: x.to_ring(), "row of planes"),
        (lambda: PlaneLayout((257,), 1).zeros().to_ring(), "1 to 256"),
        (lambda: x.layout.unpack(bytes(12)), "8 packed bytes"),
        (lambda: BitPlanes(x.data, 17), "17 bits"),
        (lambda: from_bits(RingLayout(2, (4,)).zeros()), "from bits"),
        (lambda: slice_bits(RingLayout(64, (2, 2)).zeros()), "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    with pytest.raises(IndexError):
        x[0, 0, 0]
