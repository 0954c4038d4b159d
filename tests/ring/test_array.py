import operator

import numpy as np
import pytest

from engine.ring.array import RingArray, RingLayout, concatenate
from tests.ring.samples import WIDTHS, check, end_to_end, sample, signed, to_ints, unaligned

pytestmark = pytest.mark.filterwarnings("error")
every_width = pytest.mark.parametrize("width", WIDTHS)
SHAPES = [(), (0,), (1,), (2, 0, 3), (3, 11)]
OPERATORS = [operator.add, operator.sub, operator.mul]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@every_width
def test_operators_broadcast(rng, width):
    pairs = [(s, s) for s in SHAPES] + [((4, 1), (5,)), ((), (3,)), ((3,), (1, 1)), ((1,), (0,))]
    for left, right in pairs:
        (x, xs), (y, ys) = sample(rng, width, left), sample(rng, width, right)
        check(-x, -xs, width)
        for op in OPERATORS:
            check(op(x, y), op(xs, ys), width)


@every_width
def test_operators_take_any_python_integer(rng, width):
    for shape in SHAPES:
        x, xs = sample(rng, width, shape)
        for op in OPERATORS:
            for constant in (0, True, -1, 2**63, 3**100, -(7**60)):
                check(op(x, constant), op(xs, constant), width)
                check(op(constant, x), op(constant, xs), width)


@every_width
def test_shifts_and_bits_hide_the_garbage(rng, width):
    for shape in SHAPES:
        x, xs = sample(rng, width, shape)
        for n in [*range(width + 2), 300]:
            check(x << n, xs << n, width)
            check(x >> n, xs >> n, width)
            check(x.shift_signed(n), signed(xs, width) >> n, width)
        for i in range(width):
            check(x.bit(i), xs >> i, 1)


@every_width
def test_resize_narrows_or_extends_with_zeros(rng, width):
    for shape in SHAPES:
        x, xs = sample(rng, width, shape)
        for target in WIDTHS:
            check(x.resize(target), xs, target)
            check(x.resize(target).resize(256), xs % 2**target, 256)


@every_width
def test_sum(rng, width, path):
    for shape in [(70,), (0,), (3, 0), (4, 19, 1), (2, 3, 21)]:
        x, xs = sample(rng, width, shape)
        for axis in range(-1, len(shape)):
            check(x.sum(axis), xs.sum(axis), width)


@every_width
def test_views_work_everywhere(rng, width):
    base, values = sample(rng, width, (4, 6))
    moves = [
        np.transpose,
        lambda a: a[::-1, ::2],
        lambda a: np.broadcast_to(a[1, :1], (3, 5)),
        lambda a: np.where(np.eye(4, 6, dtype=bool), a, a[::-1]),
    ]
    for move in moves:
        x, xs = base.rearrange(move), move(values)
        check(x * x - x, xs * xs - xs, width)
        check(x.shift_signed(1), signed(xs, width) >> 1, width)
        check(x.bit(width - 1), xs >> width - 1, 1)
        check(x.resize(20), xs, 20)
        check(x.resize(256), xs, 256)
        check(x.sum(0), xs.sum(0), width)
        assert bytes(x.pack()) == end_to_end(xs.ravel(), width)


@every_width
def test_indexing_and_joining(rng, width):
    x, xs = sample(rng, width, (4, 6))
    for key in [1, (2, 3), (..., None), [3, 0, 0], (slice(None), slice(0, 0))]:
        check(x[key], xs[key], width)
    check(x[2, 3] * x[1, 1], xs[2, 3] * xs[1, 1], width)
    check(x.reshape((-1, 2)), xs.reshape(-1, 2), width)
    check(concatenate([x, x[:, :2]], axis=1), np.concatenate([xs, xs[:, :2]], 1), width)


def test_packing_is_bit_tight_at_every_width(rng):
    for width in range(1, 129):
        for shape in [*SHAPES, (8,), (67,)]:
            x, xs = sample(rng, width, shape)
            packed = x.pack()
            assert bytes(packed) == end_to_end(xs.ravel(), width)
            assert len(packed) == x.layout.nbytes
            check(x.layout.unpack(packed), xs, width)
            check(x.layout.unpack(unaligned(packed)) * 3, xs * 3, width)


@pytest.mark.parametrize("width", [64, 128, 256])
def test_whole_words_are_packed_and_unpacked_in_place(width):
    x = RingLayout(width, (5, 3)).zeros()
    assert np.shares_memory(x.layout.unpack(x.pack()).data, x.data)


@every_width
def test_unpack_checks_the_length(width):
    layout = RingLayout(width, (9,))
    for length in (0, layout.nbytes - 1, layout.nbytes + 1):
        with pytest.raises(ValueError, match="packed bytes"):
            layout.unpack(bytes(length))


@every_width
def test_integers_go_in_and_come_out(rng, width):
    for dtype in (np.int8, np.uint8, np.int32, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        values = np.array([limits.min, limits.max, 0, 5], dtype)
        check(RingArray.from_ints(values, width), values.astype(object), width)
        check(RingArray.from_ints(values[0], width), limits.min, width)
    check(RingArray.from_ints(np.array([True, False]), width), [1, 0], width)
    for values in (-(3**90), [-1, 2**63], [[2**127], [-5]], []):
        check(RingArray.from_ints(values, width), values, width)
    for shape in SHAPES:
        x, xs = sample(rng, width, shape)
        check(RingArray.from_ints(xs, width), xs, width)
        assert to_ints(x, signed=True).tolist() == signed(xs, width).tolist()


def test_repr_shows_no_values():
    assert repr(RingArray.from_ints([123, 456], 64)) == "RingArray(shape=(2,), width=64)"


@pytest.mark.parametrize("width", [8, 64, 128, 256])
def test_mistakes_are_refused(width):
    x, other = RingLayout(width, (3,)).zeros(), RingLayout(width - 1, (3,)).zeros()
    for mistake, message in [
        (lambda: x + other, "widths"),
        (lambda: concatenate([x, other]), "widths"),
        (lambda: x * x[:2], "broadcast"),
        (lambda: x >> -1, "shift"),
        (lambda: x.bit(width), "no bit"),
        (lambda: x.resize(257), "1 to 256"),
        (lambda: x.sum(1), "axis"),
        (lambda: RingArray(np.zeros(3, np.int64), width), "carried in"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    for mistake in [
        lambda: x * 1.5,
        lambda: x + np.arange(3),
        lambda: np.arange(3) + x,
        lambda: RingArray.from_ints(np.ones(3), width),
        lambda: RingArray.from_ints([1.5], width),
    ]:
        with pytest.raises(TypeError):
            mistake()


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("shape", [(9,), (3, 5, 4), (2, 0, 3), (4, 1)])
def test_running_sums_along_every_axis(width, shape):
    x, values = sample(np.random.default_rng(0), width, shape)
    for axis in range(-1, len(shape)):
        check(x.cumsum(axis), values.cumsum(axis), width)
        check(x[::-1].cumsum(axis), values[::-1].cumsum(axis), width)
