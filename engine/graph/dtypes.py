"""The three dtypes, and how numpy's many map onto them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.graph.ir import DType

Array = NDArray[Any]

NUMPY: dict[DType, np.dtype[Any]] = {
    DType.BOOLEAN: np.dtype(np.bool_),
    DType.INTEGER: np.dtype(np.int64),
    DType.REAL: np.dtype(np.float64),
}
_BY_KIND = {"b": DType.BOOLEAN, "i": DType.INTEGER, "u": DType.INTEGER, "f": DType.REAL}
_NARROW_TO_WIDE = (DType.BOOLEAN, DType.INTEGER, DType.REAL)


def dtype_of(dtype: Any) -> DType:
    """The dtype meant by one of our names, a Python type or a numpy dtype, or a ValueError."""
    if isinstance(dtype, str) and dtype in _NARROW_TO_WIDE:
        return DType(dtype)
    try:
        return _BY_KIND[np.dtype(dtype).kind]
    except (KeyError, TypeError, ValueError, SyntaxError):
        raise ValueError(f"dtype {dtype!r} is not real, integer or boolean") from None


def is_single(dtype: Any) -> bool:
    """Whether what `dtype_of` accepts is float32, or a narrower real."""
    if isinstance(dtype, str) and dtype in _NARROW_TO_WIDE:
        return False
    return np.dtype(dtype).char in "ef"


def widest(*dtypes: DType) -> DType:
    """numpy's promotion: booleans give way to integers, and integers to reals."""
    return max(dtypes, key=_NARROW_TO_WIDE.index)
