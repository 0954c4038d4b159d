from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

from engine.ring import kernels
from engine.ring.array import RingArray, RingLayout
from engine.ring.encoding import decode
from engine.ring.fused import cross_terms, signed_sum
from engine.ring.matrices import matmul
from engine.ring.planes import BitPlanes, slice_bits
from tests.ring.paths import PATHS, use_path
from tests.ring.samples import check, sample, signed, unaligned


def through_every_kernel(x):
    results = [
        x @ x,
        x[:1] @ x,
        x.sum(0),
        x.sum(1),
        x * x - (x >> 3),
        cross_terms(x, x, x, x),
        signed_sum([x, x], [x]),
        slice_bits(x.reshape(-1)),
        x.resize(x.width - 5),
    ]
    return [bytes(result.pack()) for result in results] + [decode(x, 9).tobytes()]


@pytest.mark.parametrize("width", [64, 128, 256])
def test_unaligned_read_only_operands_give_the_portable_bits(width, path):
    x = RingLayout(width, (40, 40)).expand(bytes(16))
    shifted = np.frombuffer(unaligned(x.pack()), x.data.dtype).reshape(x.shape)
    assert shifted.ctypes.data % 2 == 1
    with use_path("portable"):
        expected = through_every_kernel(x)
    assert through_every_kernel(RingArray(shifted, width)) == expected


@pytest.mark.parametrize("bits", [128, 256])
def test_shifts_by_any_two_distances_keep_to_their_own_word(bits, path):
    x, values = sample(np.random.default_rng(0), bits, (5,))
    distances = [
        d % bits for limb in range(0, bits, 64) for d in (limb - 1, limb, limb + 1, limb + 30)
    ]
    for left, right in product(distances, distances):
        raised = (values << left) % 2**bits
        for is_signed, read in enumerate([raised, signed(raised, bits)]):
            shifted = kernels.shift_wide(x.data, left, right, bool(is_signed))
            check(RingArray(shifted, bits), read >> right, bits)


@pytest.mark.parametrize("width", [128, 256])
def test_carries_cross_every_limb(width, path):
    limbs = product([0, 1, 2**64 - 1], repeat=width // 64)
    words = [sum(limb << 64 * at for at, limb in enumerate(word)) for word in limbs]
    a, b = np.array(list(product(words, words)), object).T
    x, y = (RingArray.from_ints(v, width) for v in (a, b))
    check(x + y, a + b, width)
    check(x - y, a - b, width)
    check(x * y, a * b, width)
    check(x * -3, -3 * a, width)
    check(x[-2] * y, a[-2] * b, width)
    check(signed_sum([x, y, x], [y, y]), 2 * a - b, width)
    check(cross_terms(x, y, y, x), a * (a + b) + b * b, width)


def test_threads_do_not_disturb_each_other():
    arrays = [RingLayout(128, (90, 90)).expand(bytes([i]) * 16) for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(through_every_kernel, arrays)) == [*map(through_every_kernel, arrays)]


def test_use_path_reaches_c_and_is_undone():
    def has_native_aes():
        return kernels.aes_ctr(bytes(16), np.empty(16, np.uint8), 0)

    with use_path("portable"):
        assert not has_native_aes()
    assert has_native_aes() == ("avx2" in PATHS)


def test_nothing_of_the_wrong_type_or_size_reaches_c():
    words, wide = np.zeros(4, kernels.WORD), np.zeros(4, kernels.WIDE)
    x = RingArray(words, 64)
    for mistake, message in [
        (lambda: kernels.add_wide(wide, words), "expected"),
        (lambda: kernels.add_wide(wide, words[:1]), "expected"),
        (lambda: kernels.shift_wide(wide, 128, 0), "cannot shift"),
        (lambda: cross_terms(x, x, x, x[:3]), "expected"),
        (lambda: kernels.sum_axis(np.zeros(4, np.uint8), 0), "64-, 128- or 256-bit"),
        (lambda: matmul(wide.reshape(2, 2), words.reshape(2, 2)), "expected"),
        (lambda: kernels.add_wide(wide, np.zeros(4, kernels.WIDEST)), "expected"),
        (lambda: kernels.shift_wide(np.zeros(4, kernels.WIDEST), 0, 256), "cannot shift"),
        (lambda: kernels.pack_rows(wide, 16, 129), "no 129 bits"),
        (lambda: kernels.pack_rows(wide, 16, 0), "no 0 bits"),
        (lambda: kernels.pack_rows(words, 7, 50), "expected"),
        (lambda: slice_bits(x.reshape((2, 2))), "expected"),
        (lambda: BitPlanes(np.zeros((4, 1), np.uint8), 9).to_ring(), "not planes"),
        (lambda: decode(RingArray(words, 128), 0), "is carried in"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
