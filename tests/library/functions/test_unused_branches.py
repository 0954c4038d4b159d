"""A product's overflow counts even if it is not selected. No function may make one needlessly."""

import numpy as np
import pytest

import engine

pytestmark = pytest.mark.parametrize("protocol", ["clear", "3pc"])


def run(fn, *arguments, protocol, ring=64):
    return engine.simulate(fn, *arguments, protocol=protocol, ring=ring).value


@pytest.mark.parametrize("ring", [64, 128])
def test_a_shift_to_the_end_of_the_range(protocol, ring):
    count = np.arange(62)
    x = np.array([[1], [-1]]) * ((2**62 - 1) >> count)
    found = run(np.left_shift, x, count, protocol=protocol, ring=ring)
    np.testing.assert_array_equal(found, x << count)
    with pytest.raises(engine.RangeError):
        run(np.left_shift, x, count + 4, protocol=protocol, ring=ring)


@pytest.mark.parametrize("ring", [64, 128])
def test_a_power_to_the_end_of_the_range(protocol, ring):
    base = np.array([2**61, 2**62 - 1, 1 - 2**31, -1_600_000, 46_000, 3, -2, 0, -1])
    exponent = np.array([0, 1, 2, 3, 4, 39, 61, 1000, 1001])
    found = run(np.power, base, exponent, protocol=protocol, ring=ring)
    np.testing.assert_array_equal(found, base**exponent)
    with pytest.raises(engine.RangeError):
        run(np.power, base, exponent + 1, protocol=protocol, ring=ring)


def test_a_wild_index_that_is_not_used(protocol):
    table, rows = np.arange(40.0).reshape(2, 20), np.array([1, 2**61, -(2**61)])

    def read(table, rows, columns):
        return np.where(abs(rows) < 2, table[rows, columns], -1)

    assert run(read, table, rows, np.arange(3), protocol=protocol).tolist() == [20, -1, -1]


def test_what_a_reduction_leaves_out(protocol):
    x = np.array([1.5, 6e7, -2, -6e7, 3])

    def reduced(x):
        reductions = (np.prod, np.var, np.std, np.mean)
        return [reduction(x, where=abs(x) < 10) for reduction in reductions]

    np.testing.assert_allclose(run(reduced, x, protocol=protocol), reduced(x), atol=1e-4)


def test_what_lies_beneath_a_mark(protocol):
    def guarded(x, y):
        branches = (x / y, np.log(y) * 1e3, np.exp(x), np.sqrt(y - 1))
        return [np.where(y > 0, branch * branch * 123.4, 0) for branch in branches]

    x, y = np.array([[6e7, 0.0], [1, 2]]), np.array([[0.0, 0], [1.5, 1.25]])
    with np.errstate(all="ignore"):
        expected = guarded(x, y)
    np.testing.assert_allclose(run(guarded, x, y, protocol=protocol), expected, 1e-4, 1e-2)


@pytest.mark.long
@pytest.mark.parametrize(
    "matrix", [[[6e7, 6e7], [6e7, 6e7]], [[0, 0], [0, 0]], [[6e7, 0], [0, 0]], [[1, 6e3], [1, 6e3]]]
)
def test_a_singular_matrix_that_is_not_used(protocol, matrix):
    def solved(a, b):
        solutions, determinant = [np.linalg.solve(a, b), np.linalg.lstsq(a, b)[0]], np.linalg.det(a)
        return np.where(determinant != 0, solutions, -1), determinant

    x, determinant = run(solved, np.array(matrix, float), np.array([5.0, -7]), protocol=protocol)
    assert (x == -1).all()
    assert determinant == 0
