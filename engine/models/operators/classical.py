"""The operators of ai.onnx.ml that scikit-learn's linear models and perceptrons export to.

ONNX keeps their coefficients in attributes. They arrive here as inputs, since they are weights.
"""

from typing import Any

import numpy as np

from engine.library import layers
from engine.models.operators import operator
from engine.models.operators.normalisation import divided_by_norm, lp_norm
from engine.models.operators.shapes import gather

TRANSFORMS: dict[str, Any] = {
    "NONE": lambda x: x,
    "LOGISTIC": layers.sigmoid,
    "SOFTMAX": layers.softmax,
}


def _scores(x: Any, coefficients: Any, intercepts: Any) -> Any:
    scores = np.atleast_2d(x) @ coefficients.reshape(-1, x.shape[-1]).T
    return scores if intercepts is None else scores + intercepts


@operator("LinearRegressor", learned=[1, 2], unused=["targets"], post_transform=tuple(TRANSFORMS))
def linear_regressor(
    x: Any, coefficients: Any, intercepts: Any, *, post_transform: str = "NONE"
) -> Any:
    return TRANSFORMS[post_transform](_scores(x, coefficients, intercepts))


@operator(
    "LinearClassifier",
    learned=[1, 2],
    results=2,
    unused=["multi_class"],
    post_transform=tuple(TRANSFORMS),
)
def linear_classifier(
    x: Any,
    coefficients: Any,
    intercepts: Any,
    *,
    classlabels_ints: Any,
    post_transform: str = "NONE",
) -> Any:
    scores = _scores(x, coefficients, intercepts)
    if scores.shape[1] == 1 and len(classlabels_ints) == 2:
        scores = np.concatenate([-scores, scores], 1)
    labels = gather(np.array(classlabels_ints), np.argmax(scores, 1))
    return labels, TRANSFORMS[post_transform](scores)


@operator("Scaler", learned=[1, 2])
def scaler(x: Any, offset: Any, scale: Any) -> Any:
    x = x if offset is None else x - offset
    return x if scale is None else x * scale


@operator("Normalizer", norm=("MAX", "L1", "L2"))
def normalizer(x: Any, *, norm: str = "MAX") -> Any:
    if norm == "MAX":
        return divided_by_norm(x, np.max(x, -1, keepdims=True))
    return lp_norm(x, p=int(norm[1]))


@operator("ArrayFeatureExtractor")
def feature_extractor(x: Any, indices: Any) -> Any:
    return gather(np.atleast_2d(x), indices.ravel(), axis=-1)


@operator("ZipMap", unused=["classlabels_int64s", "classlabels_strings"])
def zip_map(x: Any) -> Any:
    """The scores stay a matrix, with a column for each class."""
    return x
