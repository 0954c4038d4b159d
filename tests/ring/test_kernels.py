from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine.ring import kernels
from engine.ring.array import RingArray, RingLayout
from engine.ring.encoding import decode
from engine.ring.fused import cross_terms, signed_sum
from engine.ring.planes import BitPlanes, slice_bits
from tests.ring.paths import PATHS, use_path
from tests.ring.samples import unaligned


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
        (lambda: kernels.matmul(wide.reshape(2, 2), words.reshape(2, 2)), "expected"),
        (lambda: kernels.pack_rows(wide, 16, 64), "last word"),
        (lambda: kernels.pack_rows(words, 7, 50), "expected"),
        (lambda: slice_bits(x.reshape((2, 2))), "expected"),
        (lambda: BitPlanes(np.zeros((4, 1), np.uint8), 9).to_ring(), "not planes"),
        (lambda: decode(RingArray(words, 128), 0), "is carried in"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
