"""Steps that every statistic takes, on secrets and on plain arrays alike.

No step may overflow or divide by 0, whatever the data: a fault would take the place of all of a
receiver's results, where NaN is wanted for one. So each function guards its operands, works out
whether its result is `defined`, and selects NaN at the very end.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from engine.errors import InputError
from engine.graph import whitening
from engine.graph.causes import CAUSES
from engine.graph.dispatch import blaming
from engine.graph.ir import DType
from engine.graph.recording import current_recording, is_tracing
from engine.graph.scopes import scope
from engine.graph.tracer import Tracer, as_array, emit, holds_secret
from engine.library.faults import faulty
from engine.library.normalising import norm

_P = ParamSpec("_P")
_R = TypeVar("_R")

TINY = 2.0**-78
"""A few last places."""


def statistic(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """It has its own scope in a profile, and its refusals name it."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with np.errstate(all="ignore"), scope(function.__name__):
            if is_tracing():
                with blaming(function.__name__):
                    return function(*args, **kwargs)
            try:
                return function(*args, **kwargs)
            except (ValueError, TypeError) as error:
                raise InputError(f"{function.__name__}: {error}.") from None

    return call


def _marked(op: str, x: Any) -> Any:
    return emit(op, x) if isinstance(x, Tracer) else x


def finite(x: Any) -> Any:
    """What is known to be no NaN or fault, so that later products need not wait to hear it."""
    return _marked("finite", x)


def reals(x: Any) -> Any:
    """In a plan with float64's digits, whatever the dtypes of its inputs."""
    return _marked("wide", as_array(x, DType.REAL))


def kept(keep: Any, x: Any) -> Any:
    """0 in the other rows, where even a fault does no harm."""
    return finite(np.where(keep if np.ndim(x) < 2 else keep[:, None], x, x.dtype.type(0)))


def inverse(x: Any) -> Any:
    """Of what is never 0."""
    return finite(1 / x)


def root(x: Any) -> Any:
    """Of what is never below 0 by more than its rounding. It is above 0."""
    return finite(np.sqrt(x + TINY))


def log(x: Any) -> Any:
    """Of what is never below 0 by more than its rounding."""
    return finite(np.log(x + TINY))


def exp(x: Any) -> Any:
    return finite(np.exp(x))


def length(x: Any, axis: int = -1) -> Any:
    """Euclidean, and scaled inside."""
    return finite(np.squeeze(norm(x, axis), axis))


def defined(condition: Any, x: Any) -> Any:
    return np.where(condition, x, np.nan)[()]


def refusing(failed: Any, x: Any, cause: str) -> Any:
    """Reals x, unless the data is unfit. That is a fault for secrets, and else an error now."""
    if holds_secret(failed):
        return finite(faulty(np.any(failed), x, cause))
    if np.any(failed):
        raise ValueError(CAUSES[cause])
    return x


def whiten(gram: Any, bits: int) -> tuple[Any, Any]:
    """T with T' gram T = I, and whether there is one; see `graph.whitening`."""
    if not holds_secret(gram):
        white, is_regular = whitening.whiten(gram, bits=bits)
        return white, is_regular
    white, is_regular = map(
        Tracer, current_recording().add("whiten", [gram.read()], {"bits": bits})
    )
    return white, is_regular
