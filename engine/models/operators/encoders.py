"""The operators of ai.onnx.ml that prepare columns. What they learned arrives as inputs."""

from typing import Any

import numpy as np

from engine.models.operators import operator
from engine.models.operators.shapes import gather


@operator("Imputer", learned=[1, 2])
def imputer(
    x: Any,
    reals: Any,
    integers: Any,
    *,
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Any:
    if reals is None:
        return np.where(x == replaced_value_int64, integers, x)
    is_missing = np.isnan(x) if np.isnan(replaced_value_float) else x == replaced_value_float
    return np.where(is_missing, reals, x)


@operator("OneHotEncoder", learned=[1])
def one_hot_encoder(x: Any, categories: Any, *, zeros: int = 1) -> Any:
    matches = x.astype(np.int64)[..., None] == categories
    if zeros:
        return matches.astype(float)
    is_unknown = ~np.any(matches, -1, keepdims=True)
    if isinstance(is_unknown, np.ndarray) and is_unknown.any():
        raise ValueError("a value is none of its categories")
    # In secret, a read out of bounds marks the row as faulty.
    return np.where(gather(np.ones(1, bool), is_unknown.astype(np.int64)), matches, 0.0)


@operator("LabelEncoder", learned=[1, 2, 3, 4])
def label_encoder(
    x: Any,
    whole_keys: Any,
    real_keys: Any,
    integers: Any,
    reals: Any,
    *,
    default_int64: int = -1,
    default_float: float = 0.0,
) -> Any:
    keys, x = real_keys if whole_keys is None else whole_keys, x[..., None]
    matches = (x == keys) | (np.isnan(x) & np.isnan(keys))
    values, default = (integers, default_int64) if reals is None else (reals, default_float)
    return np.where(np.any(matches, -1), np.sum(np.where(matches, values, 0), -1), default)


@operator("Binarizer", learned=[1])
def binarizer(x: Any, threshold: Any) -> Any:
    return (x > (0 if threshold is None else threshold)).astype(x.dtype)
