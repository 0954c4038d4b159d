"""Gradients of linear algebra and of products, in closed form (Giles, "An extended collection of
matrix derivative results", 2008). None passes through the scaled numbers inside."""

from typing import Any

import numpy as np

from engine.graph.source_lines import mistake
from engine.graph.tracer import lift
from engine.library.levels import in_spans, through_levels


def _inverse_transposed(a: Any) -> Any:
    # Unlike inv, solve lets a small entry round to 0.
    return np.linalg.solve(lift(a).mT, np.eye(a.shape[-1]))


def of_solve(gs: list[Any], results: list[Any], operands: list[Any]) -> list[Any]:
    back = np.linalg.solve(operands[0].mT, lift(gs[0]))
    return [-back @ results[0].mT, back]


def of_inverse(g: Any, out: Any, a: Any) -> Any:
    return -out.mT @ g @ out.mT


def of_determinant(g: Any, out: Any, a: Any) -> Any:
    return np.linalg.solve(a.mT, (g * out)[..., None, None] * np.eye(a.shape[-1]))


def of_log_determinant(gs: list[Any], results: list[Any], operands: list[Any]) -> list[Any]:
    if gs[1] is None:
        return [None]
    return [lift(gs[1])[..., None, None] * _inverse_transposed(operands[0])]


def of_least_squares(gs: list[Any], results: list[Any], operands: list[Any]) -> list[Any]:
    (a, b), x, g = operands, results[0], lift(gs[0])
    back = np.linalg.lstsq(a.T, g)[0]
    if a.shape[0] >= a.shape[1]:
        turning = (b - a @ x) @ np.linalg.lstsq(a, back)[0].T
    else:
        turning = np.linalg.lstsq(a.T, x)[0] @ (g - a.T @ back).T
    return [turning - back @ x.T, back]


def of_cholesky(g: Any, out: Any, a: Any) -> Any:
    """Only the lower triangle is read (Murray, "Differentiation of the Cholesky decomposition")."""
    halving = np.tri(a.shape[-1]) - np.eye(a.shape[-1]) / 2
    both = np.linalg.solve(out.mT, np.linalg.solve(out.mT, (out.mT @ g) * halving).mT)
    return (both + both.mT) * halving


def of_eigh(gs: list[Any], results: list[Any], operands: list[Any]) -> list[Any]:
    """Only the lower triangle is read. Equal eigenvalues leave their vectors no gradient."""
    values, vectors = results
    identity = np.eye(values.shape[-1])
    inner: Any = 0.0 if gs[0] is None else lift(gs[0])[..., None] * identity
    if gs[1] is not None:
        gaps = values[..., None, :] - values[..., None] + identity
        turning = vectors.mT @ gs[1]
        inner = inner + (turning - turning.mT) / (2 * gaps)
    return [vectors @ inner @ vectors.mT * (2 * np.tri(len(identity)) - identity)]


def of_svd(gs: list[Any], results: list[Any], operands: list[Any], complete: bool) -> list[Any]:
    if gs[0] is not None or gs[2] is not None:
        raise mistake("grad: no gradient passes through svd's vectors. Use np.linalg.eigh.")
    u, values, vh = results
    return [u[..., : values.shape[-1]] * lift(gs[1])[..., None, :] @ vh]


def of_qr(gs: list[Any], results: list[Any], operands: list[Any], complete: bool) -> list[Any]:
    raise mistake("grad: no gradient passes through qr. Use np.linalg.lstsq or cholesky.")


def of_pseudoinverse(g: Any, out: Any, a: Any, cutoff: float) -> Any:
    """At a constant rank (Golub and Pereyra, 1973)."""
    left, right = lift(g).mT @ out @ out.mT, out.mT @ (out @ lift(g).mT)
    return left - a @ (out @ left) + right - right @ (out @ a) - out.mT @ (g @ out.mT)


def _before(x: Any) -> Any:
    """The product of the elements before each. It divides by none, since any may be 0."""
    shifted = np.concatenate([np.ones((*x.shape[:-1], 1)), x[..., :-1]], -1)
    return through_levels(in_spans, shifted, np.multiply)


def of_product(g: Any, out: Any, x: Any, axis: int) -> Any:
    rows = np.moveaxis(x, axis, -1)
    others = _before(rows) * _before(rows[..., ::-1])[..., ::-1]
    return np.expand_dims(g, axis) * np.moveaxis(others, -1, axis)


def of_running_product(g: Any, out: Any, x: Any, axis: int) -> Any:
    """Backwards, each sum is its own gradient plus the next element times the next sum."""

    def merge(later: Any, earlier: Any) -> Any:
        return np.stack([later[0] * earlier[0], later[1] * earlier[0] + earlier[1]])

    rows, gs = np.moveaxis(x, axis, -1), np.moveaxis(g, axis, -1)
    nexts = np.concatenate([np.zeros((*rows.shape[:-1], 1)), rows[..., :0:-1]], -1)
    sums = through_levels(in_spans, np.stack([nexts, gs[..., ::-1]]), merge)[1]
    return np.moveaxis(_before(rows) * sums[..., ::-1], -1, axis)
