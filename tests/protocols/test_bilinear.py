import pytest

from engine.protocols.bilinear import Bilinear
from engine.ring.array import RingLayout
from engine.ring.windows import Axis, Convolution

FORMS = {
    "elementwise": (),
    "small": (3, 4, 5),
    "large": (130, 67, 125),
    "convolution": Convolution(1, 2, 9, 33, (Axis(16, 3, before=1, after=1),) * 2).dims,
}


@pytest.mark.parametrize("width", [5, 37, 64, 101, 128, 256])
@pytest.mark.parametrize("name", FORMS)
def test_three_addends_make_the_product(name, width):
    form = Bilinear(FORMS[name])
    x, y = (
        [RingLayout(width, (2, *shape)).expand(bytes([side, part]) * 8) for part in range(3)]
        for side, shape in enumerate(form.shapes[:2])
    )
    # Party 2 has the same parts, but for the bits above the width.
    twin = x[2].layout.unpack(x[2].pack()), y[2].layout.unpack(y[2].pack())
    total = form.addend(2, (twin[0], x[0]), (twin[1], y[0]))
    for party in (0, 1):
        total += form.addend(party, x[party:][:2], y[party:][:2])
    expected = form.apply(x[0] + x[1] + x[2], y[0] + y[1] + y[2])
    assert bytes(total.pack()) == bytes(expected.pack())
