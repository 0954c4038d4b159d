"""Which of numpy's functions work on secrets, and the checks that every call goes through.

A rule is written like the numpy function that it stands for, and takes only the arguments that it
honours. Any other argument is refused here, so none is ever ignored. Rules raise ValueError,
TypeError or IndexError as numpy would, and the user gets a TraceError that names their line.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from engine.graph.source_lines import mistake

F = TypeVar("F", bound=Callable[..., Any])


# Passing one of these changes nothing.
_DEFAULTS: Mapping[str, object] = {
    "out": None,
    "dtype": None,
    "order": "C",
    "where": True,
    "mode": "raise",
}
_INSTEAD_OF_ARGUMENT = {
    "out": "Assign the result instead.",
    "where": "Select with np.where(condition, x, y) instead.",
    "dtype": "Convert with .astype() instead.",
    "order": "Secrets are in C order: transpose instead.",
}
_INSTEAD_OF_FUNCTION = dict.fromkeys(
    ("nonzero", "flatnonzero", "argwhere", "extract", "unique"),
    "Its shape would give the secret away: use np.where(condition, x, y), or a reduction's where=.",
)


class NumpyRule(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    gives_view: bool


RULES: dict[object, NumpyRule] = {}
"""The library fills this in: see engine.library.numpy_rules."""
SPECIAL_RULES: dict[str, NumpyRule] = {}
"""Those for the ufuncs of scipy.special, by name."""


def implements(
    *functions: object, gives_view: bool = False, given: Sequence[Any] = ()
) -> Callable[[F], F]:
    """Register a rule. With `gives_view`, numpy's result may share its first argument's memory.

    `given` fills the rule's first parameters, so that one rule can serve a family of functions.
    """

    def register(rule: F) -> F:
        function = partial(rule, *given) if given else rule
        entry = NumpyRule(function, inspect.signature(function), gives_view)
        RULES.update(dict.fromkeys(functions, entry))
        return rule

    return register


def implements_special(**rules: Callable[..., Any]) -> None:
    for name, rule in rules.items():
        SPECIAL_RULES[name] = NumpyRule(rule, inspect.signature(rule), False)


def unsupported(name: str) -> str:
    instead = _INSTEAD_OF_FUNCTION.get(
        name.rpartition(".")[2],
        "Apply it to an input before the run or to a result after it, or write it with "
        "arithmetic, comparisons, np.where and reductions.",
    )
    return f"{name} is not supported on secrets. {instead}"


def call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Run the rule for one of numpy's functions."""
    module = getattr(function, "__module__", "numpy").replace("numpy", "np", 1)
    name = f"{module}.{function.__name__}"
    rule = RULES.get(function)
    # Whoever holds one of scipy's ufuncs has imported it.
    own = function.__name__
    if rule is None and getattr(sys.modules.get("scipy.special"), own, None) is function:
        name, rule = f"scipy.special.{own}", SPECIAL_RULES.get(own)
    if rule is None:
        raise mistake(unsupported(name))
    honoured = {key: value for key, value in kwargs.items() if key in rule.signature.parameters}
    for key in sorted(kwargs.keys() - honoured.keys()):
        value = kwargs[key]
        if isinstance(value, str | bool | None) and (key, value) in _DEFAULTS.items():
            continue
        instead = _INSTEAD_OF_ARGUMENT.get(key, "Leave it out.")
        raise mistake(f"{name} does not take {key}= on secrets. {instead}")
    if not _takes(rule.function, len(args), *honoured):
        takes = ", ".join(rule.signature.parameters)
        raise mistake(f"on secrets, {name} takes ({takes}). Pass options by keyword.")
    with blaming(name):
        return rule.function(*args, **honoured)


@lru_cache(maxsize=1024)
def _takes(function: Callable[..., Any], count: int, *keywords: str) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn the errors by which numpy and the rules refuse a call into a TraceError."""
    try:
        yield
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise mistake(f"{name}: {str(error).rstrip('. ')}.") from None


def stand_in(shape: Sequence[int]) -> Any:
    """An array without memory, on which numpy itself can work out a shape or refuse a call."""
    return np.broadcast_to(False, shape)
