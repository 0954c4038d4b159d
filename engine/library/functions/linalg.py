"""Linear systems. Nobody may learn that a matrix is singular, so its result is NaN, not an error.

`elimination` gives a rough inverse. Each solver applies it to what its solution still leaves
unexplained, measured on the caller's own unscaled numbers, until only their rounding is left.
This is iterative refinement, as in LAPACK's DGESVX. A pass costs a product with the matrix, one
with the inverse, and the divisions that scale them.
"""

import math
import operator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.loops import scan
from engine.graph.source_lines import mistake
from engine.graph.tracer import Tracer, fresh, lift
from engine.library.functions.elimination import Elimination
from engine.library.functions.powers import by_squaring
from engine.library.functions.reductions import reals
from engine.library.functions.scaling import UNIT, last_place, length_scale, positive
from engine.library.functions.shapes import broadcast_to

_PASSES = 3
"""A first guess and two refinements."""


class SignAndLogarithm(NamedTuple):
    sign: Any
    logabsdet: Any


class _SingularValues(Tracer):
    """The last of lstsq's four results, which can be unpacked but not used."""

    def read(self) -> NoReturn:
        raise mistake(
            "np.linalg.lstsq gives no singular values on secrets. Use its first three results."
        )


def _square(a: Any) -> Tracer:
    matrix = lift(a)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"shape {matrix.shape} is no square matrix, or batch of them")
    return matrix


def _columns(a: Tracer, b: Tracer) -> Tracer:
    columns = b[:, None] if b.ndim == 1 else b
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-2]:
        raise ValueError(f"a right side of shape {b.shape} does not fit a matrix of {a.shape}")
    return columns


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Tracer:
    """As accurate as the rounding of a and b allows. NaN if that could hide a singular matrix.

    Every product a[i, j] * x[j] must be in range.
    """
    a, b = reals(_square(a)), reals(b)
    right = _columns(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], right.shape[:-2])
    x: Any = lift(np.zeros(batch + right.shape[-2:]))
    if x.size:
        eliminated = Elimination(a, last_place())

        def refine(x: Any, _: None) -> tuple[Any, None]:
            # Term by term: the check of a matrix product would pair a large column with any x.
            explained = np.sum(a[..., None] * x[..., None, :, :], -2)
            return x + eliminated.guess(right - explained), None

        x = np.where(eliminated.is_regular, scan(refine, x, length=_PASSES)[0], np.nan)
    return fresh(x[..., 0] if b.ndim == 1 else x)


@implements(np.linalg.inv)
def inv(a: Tracer) -> Tracer:
    """Like solve. The inverse of large numbers is small and has few digits, so prefer solve."""
    return solve(a, np.eye(_square(a).shape[-1]))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, Any, Any, Any]:
    """Scaled and refined inside. NaN unless the rank is full, and no singular values.

    It solves the normal equations, so columns count as dependent once the condition number, after
    scaling, is past about 3e5 under the default settings, or 3000 in ring 64. Then the solution and
    the residuals are NaN, and the rank is an estimate that is less than full.
    """
    a, b = reals(a), reals(b)
    if a.ndim != 2 or b.ndim > 2:
        raise ValueError("it takes one matrix, and a vector or a matrix")
    if rcond is not None and rcond > 0:
        raise ValueError("the rank is judged by the arithmetic's own rounding, so leave rcond out")
    right, (rows, unknowns) = _columns(a, b), a.shape
    x, rank = lift(np.zeros((unknowns, right.shape[1]))), lift(0)
    if a.size:
        x, rank = _least_squares(a, right, x)
    residuals = np.sum(np.square(right - a @ x), 0) if rows > unknowns else lift(np.zeros(0))
    refused = _SingularValues(lift(np.zeros(min(a.shape))).read())
    return fresh(x[:, 0] if b.ndim == 1 else x), residuals, rank, refused


def _least_squares(a: Tracer, b: Tracer, start: Tracer) -> tuple[Any, Any]:
    """With fewer equations than unknowns, the shortest solution."""
    is_tall = a.shape[0] >= a.shape[1]
    tall = a if is_tall else a.T
    scale, b_scale = length_scale(tall, 0), length_scale(b, 0)
    scaled = tall / scale
    blur = last_place() * math.ceil(math.sqrt(len(tall))) / scale  # of a column, by its rounding
    normal = Elimination(scaled.T @ scaled / UNIT, last_place() + blur.T * blur / UNIT)

    def refine(x: Any, _: None) -> tuple[Any, None]:
        unexplained = b - a @ x
        if is_tall:
            step = normal.guess(scaled.T @ (unexplained / b_scale))
            return x + step * b_scale / (scale.T * UNIT), None
        return x + scaled @ normal.guess(unexplained / scale.T) / UNIT, None

    x, _ = scan(refine, start, length=_PASSES)
    return np.where(normal.is_regular, x, np.nan), normal.rank[0, 0]


@implements(np.linalg.cholesky)
def cholesky(a: Tracer, *, upper: bool = False) -> Tracer:
    """Scaled inside. NaN unless the matrix is positive definite by more than its rounding."""
    a = reals(_square(a))
    if upper:
        return fresh(cholesky(a.mT).mT)
    if not a.size:
        return fresh(a)
    size = a.shape[-1]
    lower = np.tri(size, dtype=bool)
    scale = positive(np.sqrt(abs(np.linalg.diagonal(a)))[..., None] / UNIT)
    a, roots = lift(np.where(lower, a, a.mT)), scale * UNIT
    # The diagonal becomes UNIT squared. Any larger entry shows as well as another that the matrix
    # is indefinite, so take one that is in range.
    matrix = np.where(abs(a) > roots / 2 * roots.mT * 4, 2 * UNIT**2, a / scale / scale.mT)
    noise = (last_place() / scale / scale + last_place() * (4 * UNIT * size)).mT

    def step(table: Any, is_current: Any) -> tuple[Any, Any]:
        # The table is [matrix | identity], whose right half tells how far noise has been magnified.
        row = np.sum(np.where(is_current[:, None], table, 0), -2, keepdims=True)
        pivot = np.sum(np.where(is_current, row[..., :size], 0), -1, keepdims=True)
        magnified = np.sum(row[..., size:] * noise * row[..., size:], -1, keepdims=True)
        is_sound = pivot > size * magnified
        root = np.sqrt(np.where(is_sound, pivot, 1))
        # These hold for every definite matrix. Going on with another would overflow.
        is_bounded = abs(row[..., :size]) <= root * (2 * UNIT)
        is_bounded &= np.linalg.diagonal(table)[..., None, :] > -(UNIT**2)
        is_sound &= np.all(is_bounded, -1, keepdims=True)
        row = np.where(is_sound, row, 0)
        column = (row[..., :size] / root).mT
        update = np.concatenate([column * column.mT, column * row[..., size:] / root], -1)
        return table - update, (column[..., 0], is_sound)

    table = np.concatenate([matrix, broadcast_to(lift(np.eye(size)), a.shape)], -1)
    _, (columns, sound) = scan(step, table, np.eye(size, dtype=bool))
    factor = np.where(lower, np.moveaxis(columns, 0, -1), 0) * scale
    return lift(np.where(np.all(sound, 0), factor, np.nan))


@implements(np.linalg.slogdet)
def slogdet(a: Tracer) -> SignAndLogarithm:
    """For a singular matrix the sign is 0, and the logarithm is NaN in place of -inf."""
    a = reals(_square(a))
    if not a.size:
        return SignAndLogarithm(lift(np.ones(a.shape[:-2])), lift(np.zeros(a.shape[:-2])))
    eliminated = Elimination(a, last_place())
    is_regular, (sign, logarithm) = eliminated.is_regular[..., 0, 0], eliminated.log_determinant()
    otherwise = np.where(np.any(np.isnan(a), (-2, -1)), np.nan, 0)
    return SignAndLogarithm(
        np.where(is_regular, sign, otherwise), np.where(is_regular, logarithm, np.nan)
    )


@implements(np.linalg.det)
def det(a: Tracer) -> Tracer:
    """The exponential of slogdet, and 0 if rounding could hide a singular matrix."""
    sign, logarithm = slogdet(a)
    return fresh(lift(np.where(sign == 0, 0, sign * np.exp(logarithm))))


@implements(np.linalg.matrix_power)
def matrix_power(a: Tracer, n: int) -> Tracer:
    a, n = _square(a), operator.index(n)
    if n == 0:
        return fresh(broadcast_to(lift(np.eye(a.shape[-1], dtype=a.dtype)), a.shape))
    return lift(by_squaring(a if n > 0 else inv(a), abs(n), operator.matmul))
