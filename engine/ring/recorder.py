"""A list of kernel calls on memory that does not exist yet.

`traced` turns array code into such calls, and `replay` gives the memory its addresses and runs
them. Each byte of a buffer is written once, before it is read.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple


class Untraceable(TypeError):
    """The code looked at an array's values, or did what no kernel does."""


class Buffer:
    """Memory of the tape's own, unless it has a `slot`, which the caller binds."""

    __slots__ = ("home", "nbytes", "offset", "slot")

    def __init__(self, nbytes: int, slot: int | None = None) -> None:
        self.nbytes, self.slot = nbytes, slot
        self.home: Buffer | None = None
        """A larger buffer in which this one lies, at `offset`. That saves copying it there."""
        self.offset = 0

    def homes(self) -> Iterator["Buffer"]:
        """Itself, and each buffer that it lies in."""
        buffer: Buffer | None = self
        while buffer:
            yield buffer
            buffer = buffer.home


class Pointer:
    __slots__ = ("buffer", "offset", "writes")

    def __init__(self, buffer: Buffer, offset: int = 0, writes: bool = False) -> None:
        self.buffer, self.offset, self.writes = buffer, offset, writes


class Instruction(NamedTuple):
    kernel: str | Callable[..., None]
    """A name from kernels.h, or a function that is given a memoryview for each pointer."""
    arguments: Sequence[Any]
    """Integers, pointers, constant buffers, and lists of pointers or of structs."""
    pointers: Sequence[Pointer]


class Recorder:
    """Stands in for the C library: `recorder.hr_x(...)` notes a call of that kernel."""

    def __init__(self, path: int) -> None:
        self.path = path
        self.stretches: list[list[Instruction]] = [[]]
        self.bound: list[Buffer] = []
        """By slot."""

    def __getattr__(self, name: str) -> Callable[..., bool]:
        return partial(self.note, name)

    def note(self, kernel: str | Callable[..., None], *arguments: Any) -> bool:
        pointers = [x for x in arguments if type(x) is Pointer]
        pointers += [y for x in arguments if type(x) is list for y in x if type(y) is Pointer]
        self.stretches[-1].append(Instruction(kernel, arguments, pointers))
        return True

    def bind(self, nbytes: int) -> Buffer:
        """Memory that is bound anew for each replay."""
        self.bound.append(Buffer(nbytes, len(self.bound)))
        return self.bound[-1]


RECORDER: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
"""Set while a tape is recorded."""


@contextmanager
def recording_on(recorder: Recorder | None) -> Iterator[None]:
    token = RECORDER.set(recorder)
    try:
        yield
    finally:
        RECORDER.reset(token)
