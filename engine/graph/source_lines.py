"""Finding the user's line, so that nodes and errors can name it."""

import collections
import contextlib
import functools
import inspect
import linecache
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from engine.errors import TraceError
from engine.graph.ir import Line

_LIBRARIES = (
    f"{Path(__file__).parent.parent}{os.sep}",
    f"{Path(np.__file__).parent}{os.sep}",
    f"{Path(np.__file__).parent.with_name('pandas')}{os.sep}",
    # These call back into our code.
    *map(inspect.getfile, (collections, contextlib, functools)),
)
_place: ContextVar[Line | None] = ContextVar("place", default=None)
_line = functools.lru_cache(maxsize=1024)(Line)  # The nodes of a long loop share theirs.


@contextlib.contextmanager
def standing_at(place: str | Line) -> Iterator[None]:
    """Name a line that is not on the stack, or a place that is none, such as a model's layer."""
    token = _place.set(place if isinstance(place, Line) else Line(place, 0))
    try:
        yield
    finally:
        _place.reset(token)


def is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def user_line() -> Line:
    """The innermost line on the stack that is not ours, numpy's or pandas'."""
    if place := _place.get():
        return place
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return _line(frame.f_code.co_filename, frame.f_lineno) if frame else Line("<unknown>", 0)


def explain(message: str, line: Line | None = None) -> str:
    """A message between the user's place and the text of that line."""
    line = line or user_line()
    source = linecache.getline(line.file, line.number).strip()
    return f"{line}: {message}" + (f"\n    {source}" if source else "")


def mistake(message: str, line: Line | None = None) -> TraceError:
    """The error to raise for something that the user's current line does wrong."""
    line = line or user_line()
    facts = (line.file, message) if line.number else ()
    return TraceError(explain(message, line), *facts)
