from contextlib import closing
from functools import cache

import numpy as np
import pytest

from engine.ring.array import RingArray, RingLayout
from engine.ring.matrices import matmul
from engine.ring.threads import Pool
from tests.ring.paths import use_path
from tests.ring.samples import WIDTHS, check, sample, to_ints

# (batch, m, n, p), on both sides of each size at which the kernel changes its method or its block.
SHAPES = [
    ((), 1, 1, 1),
    ((), 1, 2100, 1),
    ((), 33, 21, 1),
    ((), 1, 21, 33),
    ((), 2, 9, 40),
    ((), 3, 2100, 3),
    ((), 30, 1, 30),
    ((), 8, 128, 16),
    ((), 19, 131, 21),
    ((), 3, 5, 530),
    ((), 5, 259, 17),
    ((), 517, 3, 9),
    ((2, 3), 3, 2, 4),
    ((3,), 9, 10, 1),
    ((2,), 9, 10, 17),
    ((), 0, 4, 5),
    ((), 9, 0, 9),
    ((), 4, 5, 0),
    ((0,), 9, 9, 9),
]


@cache
def cases(width):
    rng = np.random.default_rng(width)
    pairs = [
        (sample(rng, width, (*batch, m, n)), sample(rng, width, (*batch, n, p)))
        for batch, m, n, p in SHAPES
    ]
    return [(a, b, left @ right) for (a, left), (b, right) in pairs]


def by_columns(x):
    return x.rearrange(lambda data: data.mT.copy().mT)


def spaced_out(x):
    return x.rearrange(lambda data: np.repeat(data, 2, -1)[..., ::2])


@pytest.mark.parametrize("width", WIDTHS)
def test_products_match_python_integers(width, path):
    for a, b, expected in cases(width):
        for left in (a, by_columns(a)):
            for right in (b, by_columns(b)):
                check(left @ right, expected, width)
        check(spaced_out(a) @ spaced_out(b), expected, width)


@pytest.mark.parametrize("width", [64, 128, 256])
def test_low_bits_multiply_as_zeros_and_ones(width, path):
    ones = RingArray.from_ints(np.full((9, 600), -1), width)
    for a, b, *_ in [*cases(width), (ones, ones.rearrange(np.transpose))]:
        expected = RingArray.from_ints(to_ints(a) & 1, width) @ b
        for left, right in (a, b), (by_columns(a), by_columns(b)):
            assert matmul(left.data, right.data, low_bits=True).tobytes() == expected.data.tobytes()


@pytest.mark.parametrize("width", [64, 128, 256])
def test_the_largest_words_lose_no_carry(width, path):
    a = RingArray.from_ints(np.full((9, 5000), -1), width)
    check(a @ a.rearrange(np.transpose), np.full((9, 9), 5000), width)
    for matrix in a, by_columns(a):
        check(matrix @ a[0].reshape((-1, 1)), np.full((9, 1), 5000), width)


@pytest.mark.parametrize("width", [64, 128, 256])
def test_many_blocks_match_the_portable_path(width, path):
    a = RingLayout(width, (45, 300)).expand(b"a" * 16)
    b = RingLayout(width, (300, 1100)).expand(b"b" * 16)
    product = a @ b
    with use_path("portable"):
        assert bytes(product.pack()) == bytes((a @ b).pack())
    check(product[-1], to_ints(a[-1]) @ to_ints(b), width)


@pytest.mark.parametrize("width", [64, 128, 256])
@pytest.mark.parametrize("layout", [lambda x: x, by_columns], ids=["by rows", "by columns"])
def test_a_large_product_agrees_with_thin_ones(width, layout, path):
    """Odd sizes, which Strassen's halves and the thin kernels' chunks do not divide."""
    a, b, column, row = (
        layout(RingLayout(width, shape).expand(bytes([number]) * 16))
        for number, shape in enumerate([(515, 259), (259, 269), (269, 2), (1, 515)])
    )
    product = a @ b
    check(product @ column, to_ints(a @ (b @ column)), width)
    check(row @ product, to_ints((row @ a) @ b), width)
    check(product[:1, -2:], to_ints(a[:1]) @ to_ints(b[:, -2:]), width)


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("width", [64, 128, 256])
def test_pieces_make_up_the_whole(width, threads, monkeypatch):
    monkeypatch.setattr("engine.ring.matrices.LEAST_PIECE", 1)
    with closing(Pool(threads)) as pool, pool.as_current():
        for a, b, expected in cases(width):
            check(a @ b, expected, width)
            check(by_columns(a) @ by_columns(b), expected, width)


@pytest.mark.parametrize(
    "shapes", [((2, 3), (4, 2)), ((3,), (3,)), ((2, 2, 2), (3, 2, 2)), ((2, 2, 2), (2, 2))]
)
def test_shapes_must_fit(shapes):
    a, b = (RingLayout(64, shape).zeros() for shape in shapes)
    with pytest.raises(ValueError, match="cannot multiply"):
        a @ b
