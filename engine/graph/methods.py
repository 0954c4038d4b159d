"""An array's methods, each passed on to the numpy function of its name, and the ways out of an
array that a secret must refuse: anything that hands its value to Python."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from engine.errors import TraceError, suggestion
from engine.graph.dispatch import unsupported
from engine.graph.source_lines import explain, mistake


class NoSuchAttribute(TraceError, AttributeError):
    """Also an AttributeError, so that `hasattr` works on a secret."""


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(function, (), (self, *args), kwargs)

    return method


def refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise mistake(message)

    return refuse


class ArrayMethods(NDArrayOperatorsMixin):
    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argsort = _method(np.argsort)
    astype = _method(np.astype)
    clip = _method(np.clip)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)
    real = property(_method(np.real))
    imag = property(_method(np.imag))
    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Any:
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    def conjugate(self, out: Any = None, /) -> Any:
        """Unlike np.conjugate, the method gives a real array itself."""
        return self if out is None else np.conjugate(self, out)

    conj = conjugate

    def flatten(self, *args: Any, **kwargs: Any) -> Any:
        return self.ravel(*args, **kwargs).copy()

    def copy(self: Any, order: str = "C") -> Any:
        if order != "C":
            raise mistake("copy: secrets are in C order, so leave order= out.")
        return self.astype(self.type.dtype)

    def __round__(self, ndigits: int | None = None) -> Any:
        return self.round().astype(int) if ndigits is None else self.round(ndigits)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    __bool__ = refusal(
        "a secret cannot decide what Python does next, as in if, while, and, or, not, max(), min() "
        "or sorted(). Write np.where(condition, x, y), & | ~, np.maximum(x, y) or np.max(x)."
    )
    __array__ = refusal(
        "a secret cannot become, enter or index a plain array. Leave np.asarray out. Write "
        "np.stack([x, y]) for np.array([x, y]), and array @ x for array.dot(x). Assign into "
        "np.zeros_like(x, shape=...), and select with np.where. To read a plain table at a "
        "secret index, use np.take_along_axis or np.choose."
    )
    __index__ = refusal(
        "a secret cannot be a length, a count or a list's index. To read at a secret position, "
        "index a secret array, as in np.stack(items)[position]."
    )
    __float__ = __int__ = __complex__ = __trunc__ = item = tolist = refusal(
        "a secret cannot become a Python number, or an element of a plain array. Keep it as it is: "
        "use numpy's functions and not math's, convert with .astype(), collect with np.stack, and "
        "return it to see it."
    )
    __hash__ = refusal("a secret cannot be a key or a member of a set. Compare with == instead.")

    def __format__(self, spec: str) -> str:
        if spec:
            raise mistake("a secret has no digits to format. Return it, and print the result.")
        return repr(self)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        if hasattr(np.ndarray, name):
            raise NoSuchAttribute(explain(unsupported(f".{name}")))
        nearest = suggestion(name, filter(np.ndarray.__dict__.__contains__, dir(type(self))))
        raise NoSuchAttribute(explain(f"a secret is like a numpy array, with no .{name}.{nearest}"))
