"""Linear algebra in PyTorch, as `graph.matrices` has it: NaN stands for a fault."""

import torch
from torch import Tensor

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
