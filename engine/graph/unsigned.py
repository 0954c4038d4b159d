"""Which integers numpy would hold as unsigned, since `~` flips only the bits of their own width.

A plan computes in int64 and records none of this. While tracing, each value has a width: 0 if it is
signed, that of its dtype if it was only chosen from unsigned inputs, and else `COMPUTED`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.graph.ir import DType, Node
from engine.graph.operations import Family, family

COMPUTED = -1
"""numpy may have widened such a value, or wrapped it."""

_CHOOSING = {"concatenate", "where", "maximum", "minimum", "max", "min", "bitwise"}


def width_of(dtype: Any) -> int:
    """For whatever `dtype_of` accepts."""
    if isinstance(dtype, str) and dtype in tuple(DType):
        return 0
    return np.dtype(dtype).itemsize * 8 if np.dtype(dtype).kind == "u" else 0


def widths_after(node: Node, operands: Sequence[int | None]) -> list[int]:
    """For each result. An operand's None says that it has no say, as a Python int has none."""
    count = len(node.results)
    if not any(operands) or node.op in ("argmax", "argmin"):
        return [0] * count
    if node.op in ("sort", "sort_rows", "match", "shuffle"):
        widths = [width or 0 for width in [*[0] * count, *operands][-count:]]
    elif node.op == "gather":
        widths = [operands[0] or 0]
    elif node.op == "scan":
        widths = [COMPUTED] * count
    elif 0 in operands:
        widths = [0]
    else:
        chosen = operands[1:] if node.op == "where" else operands
        keeps = node.op in _CHOOSING or family(node) in (Family.MOVE, Family.IDENTITY)
        widths = [chosen[0] or 0 if keeps and len(set(chosen)) == 1 else COMPUTED]
    kinds = zip(widths, node.results, strict=True)
    return [width if kind.dtype is DType.INTEGER else 0 for width, kind in kinds]
