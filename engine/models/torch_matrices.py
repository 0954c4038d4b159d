"""Linear algebra in PyTorch, as `graph.matrices` has it: NaN stands for a fault."""

import torch
from torch import Tensor

from engine.graph.matrices import NEAR_TIE
from engine.graph.whitening import FLOOR


def _unless_failed(result: Tensor, info: Tensor) -> Tensor:
    return torch.where(info[..., None, None] == 0, result, torch.nan)


def solve(a: Tensor, b: Tensor) -> Tensor:
    return _unless_failed(*torch.linalg.solve_ex(a, b))


def inverse(a: Tensor) -> Tensor:
    return _unless_failed(*torch.linalg.inv_ex(a))


def cholesky(a: Tensor) -> Tensor:
    return _unless_failed(*torch.linalg.cholesky_ex(a.tril() + a.tril(-1).mT))


def least_squares(a: Tensor, b: Tensor, rows: int, columns: int) -> list[Tensor]:
    is_tall, a = rows >= columns, torch.where(a.isfinite().all(), a, 0)
    scale = a.detach().abs().amax(int(not is_tall), keepdim=True)
    scale = torch.where(scale > 0, scale, 1)
    solver, rank = torch.linalg.pinv(a / scale), torch.linalg.matrix_rank(a.detach() / scale)
    x = solver @ b / scale.T if is_tall else solver @ (b / scale)
    return [torch.where(rank == min(rows, columns), x, torch.nan), rank]


def ldexp(x: Tensor, n: Tensor) -> Tensor:
    """torch's own has no right gradient for a negative n."""
    return x * torch.exp2(n.to(x.dtype))


def whiten(gram: Tensor, bits: int) -> list[Tensor]:
    values, vectors = torch.linalg.eigh(gram)
    least = (gram.trace().abs() + FLOOR) * max(2.0**-bits, 16 * torch.finfo(gram.dtype).eps)
    return [vectors / values.maximum(least).sqrt() @ vectors.T, values[0] >= least]


def _signs(vectors: Tensor) -> Tensor:
    sizes = vectors.detach().abs()
    is_near = sizes >= sizes.amax(-2, keepdim=True) * NEAR_TIE
    return 1 - 2 * (is_near & (is_near.cumsum(-2) == 1) & (vectors < 0)).sum(-2, keepdim=True)


def _finite(a: Tensor) -> tuple[Tensor, Tensor]:
    is_finite = a.isfinite().flatten(-2).all(-1)[..., None, None]
    return torch.where(is_finite, a, 0), torch.where(is_finite, 0, torch.nan).to(a.dtype)


def eigh(a: Tensor) -> list[Tensor]:
    a, nan = _finite(a.tril() + a.tril(-1).mT)
    values, vectors = torch.linalg.eigh(a)
    return [values + nan[..., 0], vectors * _signs(vectors) + nan]


def svd(a: Tensor, complete: bool) -> list[Tensor]:
    a, nan = _finite(a)
    u, values, vh = torch.linalg.svd(a, complete)
    signs, size = _signs(vh.mT), values.shape[-1]
    u = torch.cat([u[..., :size] * signs, u[..., size:]], -1)
    return [u + nan, values + nan[..., 0], vh * signs.mT + nan]


def qr(a: Tensor, complete: bool) -> list[Tensor]:
    a, nan = _finite(a)
    return [x + nan for x in torch.linalg.qr(a, "complete" if complete else "reduced")]


def pseudoinverse(a: Tensor, cutoff: float) -> Tensor:
    a, nan = _finite(a)
    inverted: Tensor = torch.linalg.pinv(a, rtol=cutoff)
    return inverted + nan
