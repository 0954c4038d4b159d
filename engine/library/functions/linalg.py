"""Linear systems. Each is one operation of the graph; `compiler.composites` has the methods."""

import operator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.recording import current_recording
from engine.graph.source_lines import mistake
from engine.graph.tracer import Tracer, emit, fresh, lift
from engine.library.functions.powers import by_squaring
from engine.library.functions.reductions import reals
from engine.library.functions.scaling import wide_inner
from engine.library.functions.shapes import broadcast_to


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


def _results(op: str, *operands: Tracer) -> list[Tracer]:
    return [Tracer(x) for x in current_recording().add(op, [x.read() for x in operands], {})]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Tracer:
    """Scaled inside. A matrix that is singular within its rounding is a fault."""
    a, b = reals(_square(a)), reals(b)
    right = _columns(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], right.shape[:-2])
    x = broadcast_to(right, batch + right.shape[-2:])
    if x.size:
        x = emit("solve", a[(None,) * (x.ndim - a.ndim)], x)
    return fresh(x[..., 0] if b.ndim == 1 else x)


@implements(np.linalg.inv)
def inv(a: Tracer) -> Tracer:
    """Like solve. A tiny entry on the diagonal, or one that leads its column, is a fault."""
    a = reals(_square(a))
    return emit("inverse", a) if a.size else fresh(a)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, Any, Any, Any]:
    """Scaled and refined inside. No singular values.

    Unless the rank is full, the solution and the residuals are faults. Scaled columns count as
    dependent from a condition number of about 1e15, or 1e7 in ring 128 and 3000 in ring 64.
    """
    a, b = reals(a), reals(b)
    if a.ndim != 2 or b.ndim > 2:
        raise ValueError("it takes one matrix, and a vector or a matrix")
    if rcond is not None and rcond > 0:
        raise ValueError("the rank is judged by the arithmetic's own rounding, so leave rcond out")
    right, (rows, unknowns) = _columns(a, b), a.shape
    x, rank = lift(np.zeros((unknowns, right.shape[1]))), lift(0)
    if a.size and right.size:
        x, rank = _results("least_squares", a, right)
    elif a.size:
        _, rank = _results("least_squares", a, a[:, :1])
    residuals = lift(np.zeros(0))
    if rows > unknowns:
        unexplained = (right - wide_inner(a, x.T)).T[:, None]
        residuals = fresh(wide_inner(unexplained, unexplained)[:, 0, 0])
    refused = _SingularValues(lift(np.zeros(min(a.shape))).read())
    return fresh(x[:, 0] if b.ndim == 1 else x), residuals, rank, refused


@implements(np.linalg.cholesky)
def cholesky(a: Tracer, *, upper: bool = False) -> Tracer:
    """Scaled inside. A fault unless the matrix is positive definite by more than its rounding."""
    a = reals(_square(a))
    if upper:
        return fresh(cholesky(a.mT).mT)
    return emit("cholesky", a) if a.size else fresh(a)


@implements(np.linalg.slogdet)
def slogdet(a: Tracer) -> SignAndLogarithm:
    """For a singular matrix the sign is 0, and the logarithm is a fault in place of -inf."""
    a = reals(_square(a))
    if not a.size:
        return SignAndLogarithm(lift(np.ones(a.shape[:-2])), lift(np.zeros(a.shape[:-2])))
    return SignAndLogarithm(*_results("log_determinant", a))


@implements(np.linalg.det)
def det(a: Tracer) -> Tracer:
    """0 for a matrix that is singular within its rounding. Any other tiny result is a fault."""
    a = reals(_square(a))
    return emit("determinant", a) if a.size else lift(np.ones(a.shape[:-2]))


@implements(np.linalg.matrix_power)
def matrix_power(a: Tracer, n: int) -> Tracer:
    a, n = _square(a), operator.index(n)
    if n == 0:
        return fresh(broadcast_to(lift(np.eye(a.shape[-1], dtype=a.dtype)), a.shape))
    return lift(by_squaring(a if n > 0 else inv(a), abs(n), operator.matmul))
