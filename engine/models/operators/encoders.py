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


@operator("LabelEncoder", learned=[1, 2, 3, 4, 5])
def label_encoder(
    x: Any,
    whole_keys: Any,
    real_keys: Any,
    integers: Any,
    reals: Any,
    defaults: Any,
    *,
    gives_nan: Any = (0, 0),
) -> Any:
    """`defaults` and `gives_nan` are for an unknown value, and for NaN."""
    keys = real_keys if whole_keys is None else whole_keys
    matches = x[..., None] == keys
    found = np.sum(np.where(matches, integers if reals is None else reals, 0), -1)
    unknown, missing = (np.nan if gives_nan[at] else defaults[at] for at in range(2))
    return np.where(np.any(matches, -1), found, np.where(np.isnan(x), missing, unknown))


@operator("Binarizer", learned=[1])
def binarizer(x: Any, threshold: Any) -> Any:
    return (x > (0 if threshold is None else threshold)).astype(x.dtype)
