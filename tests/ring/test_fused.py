import numpy as np
import pytest

from engine.ring.array import RingLayout
from engine.ring.fused import cross_terms, signed_sum
from tests.ring.samples import WIDTHS, check, sample

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("width", WIDTHS)
def test_fused_steps_match_python_integers(width, path):
    rng = np.random.default_rng(2)
    for shape in [(), (0,), (7,), (3, 179)]:
        (a, va), (b, vb), (c, vc), (d, vd) = (sample(rng, width, shape) for _ in range(4))
        b = b.rearrange(lambda data: data.copy(order="F"))
        check(cross_terms(a, b, c, d), va * (vc + vd) + vb * vc, width)
        check(signed_sum([a, b], [c, d, c]), va + vb - 2 * vc - vd, width)
        check(signed_sum([a]), va, width)
        check(signed_sum([], [a, b]), -va - vb, width)


@pytest.mark.parametrize("width", [8, 64, 128, 256])
def test_operands_must_be_alike(width):
    x = RingLayout(width, (4,)).zeros()
    for odd, message in [(x[:1], "shape"), (x.resize(width - 1), "widths")]:
        with pytest.raises(ValueError, match=message):
            cross_terms(x, x, x, odd)
        with pytest.raises(ValueError, match=message):
            signed_sum([x], [odd])
    with pytest.raises(ValueError, match="at least one"):
        signed_sum([])
