"""New arrays made after a secret one, and what is public about a secret: its shape."""

from typing import Any

import numpy as np

from engine.graph.dispatch import implements, stand_in
from engine.graph.dtypes import dtype_of
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, lift, with_width
from engine.graph.unsigned import width_of
from engine.library.functions.shapes import broadcast_to


@implements(np.astype)
def astype(x: Tracer, dtype: Any, *, copy: bool = True) -> Tracer:
    """Every width of a dtype is the same to a plan, so float32 and int8 lose nothing."""
    converted = lift(x, dtype_of(dtype))
    if converted.type.dtype is DType.INTEGER and not isinstance(dtype, DType):
        converted = with_width(converted, width_of(dtype))
    if converted is x and not copy:
        return x.view(x)
    return Tracer(converted.read(), is_array=not x.is_scalar)


@implements(np.copy)
def copy(a: Tracer) -> Tracer:
    return Tracer(a.read(), is_array=True)


@implements(np.full_like)
def full_like(a: Tracer, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tracer:
    fill = lift(fill_value, a.type.dtype if dtype is None else dtype_of(dtype))
    return copy(broadcast_to(fill, a.shape if shape is None else shape))


@implements(np.zeros_like, np.empty_like, given=[0])
@implements(np.ones_like, given=[1])
def filled_like(value: int, a: Tracer, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full_like(a, value, dtype, shape=shape)


@implements(np.shape, given=["shape"])
@implements(np.ndim, given=["ndim"])
def attribute(name: str, a: Tracer) -> Any:
    return getattr(a, name)


@implements(np.size)
def size(a: Tracer, axis: Any = None) -> int:
    return np.size(stand_in(a.shape), axis)
