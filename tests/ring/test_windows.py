from contextlib import closing

import numpy as np
import pytest

from engine.ring.array import RingLayout
from engine.ring.threads import Pool
from engine.ring.windows import Axis, Convolution, convolve, gather
from tests.library.convolution.loops import convolved, random_convolution, reads
from tests.ring.paths import PATHS, use_path
from tests.ring.samples import check, sample, to_ints


@pytest.mark.parametrize("width", [3, 37, 64, 101, 128, 150, 256])
def test_convolution_against_python_integers(path, width):
    rng = np.random.default_rng(width)
    for rank in [1, 2, 3] * 2:
        convolution = random_convolution(rng, rank)
        (x, xs), (w, ws) = (sample(rng, width, (2, *shape)) for shape in convolution.shapes[:2])
        expected = [convolved(a, b, convolution.axes) for a, b in zip(xs, ws, strict=True)]
        check(convolve(x, w, convolution), expected, width)
        assert Convolution.from_dims(convolution.dims) == convolution


@pytest.mark.parametrize("threads", [2, 3, 5])
def test_pieces_make_up_the_whole(threads, monkeypatch):
    monkeypatch.setattr("engine.ring.windows.LEAST_PIECE", 1)
    rng = np.random.default_rng(threads)
    wide, deep = Convolution(1, 1, 2, 3, (Axis(20, 2),) * 2), Convolution(1, 1, 2, 9, (Axis(4, 2),))
    with closing(Pool(threads)) as pool, pool.as_current():
        for convolution in wide, deep, *(random_convolution(rng, rank) for rank in [1, 2, 3]):
            (x, xs), (w, ws) = (sample(rng, 128, shape) for shape in convolution.shapes[:2])
            check(convolve(x, w, convolution), convolved(xs, ws, convolution.axes), 128)


@pytest.mark.parametrize("width", [64, 128, 256])
@pytest.mark.parametrize(
    "convolution",
    [
        Convolution(2, 2, 15, 9, (Axis(31, 3, 1, 1, 1, 1), Axis(47, 3, 2, 1, 1, 0))),
        Convolution(1, 5, 1, 1, (Axis(40, 3, 1, 2, 2, 2),) * 2),
        Convolution(1, 1, 2000, 3, (Axis(100, 3),)),
        Convolution(1, 1, 1, 1, (Axis(600_000, 599_999),)),
    ],
    ids=["many windows", "depthwise", "many channels", "a window beyond a tile"],
)
def test_tiles_on_every_path_make_up_the_portable_product_with_all_patches(convolution, width):
    images, weights, shape = convolution.shapes
    x, w = RingLayout(width, images).expand(b"x" * 16), RingLayout(width, weights).expand(b"w" * 16)
    batch, groups, _, filters, axes = convolution
    patches = x.rearrange(lambda data: gather(data, axes))
    patches = patches.reshape((batch, groups, convolution.terms, -1))
    banks = w.reshape((1, groups, filters, -1)).rearrange(lambda data: data.repeat(batch, 0))
    with use_path("portable"):
        expected = (banks @ patches).reshape(shape)
    for path in PATHS:
        with use_path(path):
            assert np.array_equal(convolve(x, w, convolution).pack(), expected.pack())


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64, np.complex128])
def test_padding_is_zero_or_repeats_its_own_window(dtype):
    rng = np.random.default_rng(0)
    for rank in [1, 2, 3] * 8:
        axes = random_convolution(rng, rank).axes
        sizes, kernel = [axis.size for axis in axes], [axis.kernel for axis in axes]
        x = (1 + rng.permutation(2 * np.prod(sizes))).astype(dtype).reshape(*sizes, 2)
        x = np.moveaxis(x, -1, 0)[None]
        zeroed, repeated = gather(x, axes), gather(x, axes, repeat=True)
        for window, taps in reads(axes):
            expected = [x[0, 1, *taps[tap]] if tap in taps else 0 for tap in np.ndindex(*kernel)]
            assert zeroed[0, 1, :, *window].tolist() == expected
            assert set(repeated[0, 1, :, *window]) == (set(expected) - {0} or {0})


def test_operands_that_do_not_fit_never_reach_the_kernel():
    convolution = Convolution(1, 1, 2, 3, (Axis(5, 2),))
    x, w, _ = (RingLayout(64, shape).zeros() for shape in convolution.shapes)
    for call, problem in [
        (lambda: convolve(x[:, :1], w, convolution), "expected uint64 of shape"),
        (lambda: convolve(x, w[None], convolution), "expected uint64 of shape"),
        (lambda: convolve(x, w.resize(128), convolution), "widths"),
        (lambda: convolve(x, w, convolution._replace(groups=0)), "number of groups"),
        (lambda: gather(x.data, [Axis(6, 2)]), "expected uint64 of shape"),
        (lambda: gather(x.data, [Axis(5, 6)]), "does not fit"),
        (lambda: gather(x.data, [Axis(5, 2, stride=0)]), "a stride"),
        (lambda: gather(x.data, [Axis(5, 2, before=2**62)]), "padding"),
        (lambda: gather(x.data, [Axis(5, 1)] * 4), "1 to 3 axes"),
        (lambda: gather(to_ints(x), [Axis(5, 2)]), "not objects"),
    ]:
        with pytest.raises(ValueError, match=problem):
            call()
