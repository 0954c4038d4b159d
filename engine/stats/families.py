"""The families and links of `glm`, each as what Newton's method needs of one row.

Outcomes without a natural size are divided by their mean first, so every bound here is for numbers
near 1. A model's `point` is where a row's likelihood is expanded. It is the linear predictor, but
for Poisson and gamma it may take only a bounded step in the direction in which Newton overshoots.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from engine.library.layers import sigmoid
from engine.library.ties import exact
from engine.stats.arithmetic import exp, inverse, log

_LONGEST_STEP, _FARTHEST = 3.0, 20.0


class Family(ABC):
    iterations = 20
    has_scale = False
    """Whether its dispersion is estimated."""
    is_guarded = True
    """Whether `point` may differ from the linear predictor."""

    @abstractmethod
    def is_outside(self, y: Any) -> Any: ...

    def unit(self, mean: Any) -> Any:
        """What the outcomes are divided by."""
        return mean

    def rescaled(self, offset: Any, unit: Any) -> tuple[Any, Any]:
        """The offset for outcomes in that unit, and the factor that restores the parameters."""
        return offset - log(unit), 1.0

    @abstractmethod
    def start(self, y: Any) -> Any:
        """A point for each row, from its outcome alone."""

    def point(self, predictor: Any, before: Any) -> Any:
        return predictor

    @abstractmethod
    def slopes(self, y: Any, point: Any) -> tuple[Any, Any, Any]:
        """The log-likelihood's slope, minus its curvature, and for gamma y over its mean."""

    def information(self, curvature: Any) -> Any:
        """The expected curvature."""
        return curvature

    @abstractmethod
    def half_deviance(self, y: Any, point: Any) -> Any: ...


class Logistic(Family):
    iterations, is_guarded = 15, False

    def is_outside(self, y: Any) -> Any:
        return (y < 0) | (y > 1)

    def unit(self, mean: Any) -> Any:
        return 1.0

    def rescaled(self, offset: Any, unit: Any) -> tuple[Any, Any]:
        return offset, 1.0

    def start(self, y: Any) -> Any:
        return 5 * y - 2.5

    def slopes(self, y: Any, point: Any) -> tuple[Any, Any, Any]:
        mean = sigmoid(point)
        return y - mean, mean * (1 - mean), None

    def half_deviance(self, y: Any, point: Any) -> Any:
        return np.logaddexp(0, point) - y * point + y * log(y) + (1 - y) * log(1 - y)


class Poisson(Family):
    def is_outside(self, y: Any) -> Any:
        return y < 0

    def start(self, y: Any) -> Any:
        return log((y + 1) / 2)

    def point(self, predictor: Any, before: Any) -> Any:
        return np.minimum(predictor, np.minimum(before + _LONGEST_STEP, _FARTHEST))

    def slopes(self, y: Any, point: Any) -> tuple[Any, Any, Any]:
        mean = exp(point)
        return y - mean, mean, None

    def half_deviance(self, y: Any, point: Any) -> Any:
        return y * (log(y) - point - 1) + exp(point)


class LogGamma(Family):
    has_scale = True

    def is_outside(self, y: Any) -> Any:
        return exact(y) <= 0

    def start(self, y: Any) -> Any:
        return log((y + 1) / 2)

    def point(self, predictor: Any, before: Any) -> Any:
        return np.maximum(predictor, np.maximum(before - _LONGEST_STEP, -_FARTHEST))

    def slopes(self, y: Any, point: Any) -> tuple[Any, Any, Any]:
        ratio = y * exp(-point)
        return ratio - 1, ratio, ratio

    def information(self, curvature: Any) -> Any:
        return None

    def half_deviance(self, y: Any, point: Any) -> Any:
        return y * exp(-point) - 1 - log(y) + point


class InverseGamma(LogGamma):
    def rescaled(self, offset: Any, unit: Any) -> tuple[Any, Any]:
        return offset * unit, inverse(unit)

    def start(self, y: Any) -> Any:
        return 2 * inverse(y + 1)

    def point(self, predictor: Any, before: Any) -> Any:
        return np.maximum(predictor, np.maximum(before / 8, 2.0**-14))

    def slopes(self, y: Any, point: Any) -> tuple[Any, Any, Any]:
        mean = inverse(point)
        return mean - y, mean * mean, y * point

    def information(self, curvature: Any) -> Any:
        return curvature

    def half_deviance(self, y: Any, point: Any) -> Any:
        return y * point - 1 - log(y * point)


_LINKS: dict[str, dict[str, Family | None]] = {
    "binomial": {"logit": Logistic()},
    "poisson": {"log": Poisson()},
    "gaussian": {"identity": None},
    "gamma": {"inverse": InverseGamma(), "log": LogGamma()},
}


def family_of(family: Any, link: str | None) -> Family | None:
    """By name or as statsmodels' object. The first link is the default, and None is Gaussian."""
    if not isinstance(family, str) and hasattr(family, "link"):
        family, link = type(family).__name__, link or type(family.link).__name__
    if not isinstance(family, str) or family.lower() not in _LINKS:
        raise ValueError(f"family is one of {', '.join(_LINKS)}")
    links = _LINKS[family.lower()]
    name = next(iter(links)) if link is None else str(link).lower().removesuffix("power")
    if name.rstrip("_") not in links:
        raise ValueError(f"the link of the {family} family is {' or '.join(links)}")
    return links[name.rstrip("_")]
