"""Packings against plain negacyclic products, and the planner's choices."""

import random
from math import prod

import numpy as np
import pytest

from engine.preprocessing.rlwe import planning
from engine.preprocessing.rlwe.tiling import Cut, Tiling, as_convolution, pieces
from engine.protocols.bilinear import Bilinear
from engine.ring.array import RingArray
from engine.ring.windows import Axis, Convolution


def negacyclic(x, y):
    full = np.append(np.convolve(x, y), np.uint64(0))
    return full[: len(x)] - full[len(x) :]


def random_form(rng):
    batch, channels, filters = (rng.randint(1, 4) for _ in range(3))
    axes, count = [], rng.randint(0, 3)
    while len(axes) < count:
        limits = (1, 12 // count), (1, 4), (1, 4), (1, 4), (0, 2), (0, 2)
        axis = Axis(*(rng.randint(*each) for each in limits))
        axes += [axis] * (axis.slack >= 0)
    convolution = Convolution(batch, 1, channels, filters, tuple(axes))
    return Bilinear(convolution.dims if axes else (batch, channels, filters))


@pytest.mark.parametrize("seed", range(120))
def test_any_tiling_gives_the_product(seed):
    rng = random.Random(seed)
    form = random_form(rng)
    convolution = as_convolution(form)
    cuts = tuple(
        Cut(cut.axis, rng.randint(1, cut.windows), rng.randint(1, cut.taps))
        for cut in map(Cut.whole, convolution.axes)
    )
    tiling = Tiling(convolution, cuts, tuple(rng.randint(1, 4) for _ in range(3)), seed % 2 == 0)
    degree = prod(tiling.tile) * tiling.cell + rng.choice([0, 0, 3])
    rows, inner, columns = map(range, map(pieces, tiling.extent, tiling.tile))
    a, b, c = (layout.expand(rng.randbytes(16))[0] for layout in form.layouts(1, 64))

    left = tiling.left(a, rows, inner, degree).data
    right = tiling.right(b if cuts else b.rearrange(np.transpose), inner, columns, degree).data
    plaintexts = right if tiling.encrypts_left else left
    assert not (plaintexts.nonzero()[-1] % tiling.spacing).any()
    sums = [[sum(map(negacyclic, left[i], right[:, k])) for k in columns] for i in rows]
    expected = c + form.apply(a, b)
    tiling.add(c, rows, columns, RingArray(np.array(sums)[..., tiling.positions()], 64))
    assert np.array_equal(c.data, expected.data)


def layer(channels, filters, size, kernel, stride=1, axes=2):
    axis = Axis(size, kernel, stride, 1, kernel // 2, kernel // 2)
    return Convolution(1, 1, channels, filters, (axis,) * axes).dims


@pytest.mark.parametrize("width", [64, 128])
@pytest.mark.parametrize(
    "dims",
    [
        (1, 10**8, 1),
        (10**5, 10**5, 10**5),
        layer(1, 1, 10**6, 50_001, axes=1),
        layer(3, 64, 224, 7, 2),
        layer(512, 512, 7, 3),
    ],
)
def test_a_plan_keeps_its_bounds_however_large_the_product(width, dims):
    plan = planning.plan_for(width, Bilinear(dims))
    parameters, (rows, inner) = plan.parameters, plan.block
    assert prod(plan.tiling.tile) * plan.tiling.cell <= parameters.degree
    assert rows * inner * 2 * parameters.expanded_bytes <= planning.HELD_BYTES
    assert inner * plan.terms <= parameters.max_terms
    assert plan.kept == len(set(plan.tiling.positions()))


def test_the_small_operand_is_encrypted():
    assert planning.plan_for(64, Bilinear((1, 2048, 2048))).encrypts_left
    assert not planning.plan_for(64, Bilinear((2048, 2048, 1))).encrypts_left


def test_a_small_image_shares_a_polynomial_among_filters():
    assert planning.plan_for(64, Bilinear(layer(512, 512, 7, 3))).tiling.tile[2] > 1
