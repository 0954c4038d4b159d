"""Give recorded calls their memory, and replay them: the checked door to `hr_replay`.

What lives within one call of C lies in *scratch* memory, which every strip uses again, so that it
stays in the cache. What has to wait for a message lies in its strip's *frame*.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from engine.ring._native import ffi, lib
from engine.ring.recorder import Buffer, Instruction, Pointer, Recorder, Untraceable

_LINE = 64
_INTEGERS = int, np.integer
_ABSOLUTE, _FRAME, _FIRST_BOUND = range(lib.HR_ARGUMENTS + 1, lib.HR_ARGUMENTS + 4)
_BYTES, _WORDS, _SLOTS = map(ffi.typeof, ("char[]", "uint64_t[]", "void *[]"))
_from_buffer = ffi.from_buffer


class Ready(NamedTuple):
    owner: "Replay"
    call: Any
    """The fields of an `hr_stretch`, or a function."""


class _Native(NamedTuple):
    code: Any
    scratch_bytes: int


class _InPython(NamedTuple):
    function: Callable[..., None]
    places: Sequence[tuple[int, int, int]]
    """The slot, offset and size of each argument."""


class Stretch(NamedTuple):
    parts: Sequence[_Native | _InPython]
    work: int
    """Roughly, the bytes that it writes for each strip."""
    slots: frozenset[int]
    """Those that have to be bound."""


class Code:
    """`outputs` are the bound buffers that the caller reads. `common` ones serve all strips."""

    def __init__(
        self, recorder: Recorder, outputs: Collection[Buffer], common: Collection[Buffer]
    ) -> None:
        self.sizes = [buffer.nbytes for buffer in recorder.bound]
        self.common = frozenset(buffer.slot for buffer in common)
        self.nbytes = 0
        self._constants: list[Any] = []
        stretches = [_parts(each) for each in _needed(recorder.stretches, outputs)]
        self._places, scratch, self.frame_bytes = _lay_out([p for each in stretches for p in each])
        sizes = iter(scratch)
        self.stretches = [self._stretch([(p, next(sizes)) for p in each]) for each in stretches]
        steps = [0 if slot in self.common else size for slot, size in enumerate(self.sizes)]
        self.steps = ffi.new(_WORDS, [*[0] * _FRAME, self.frame_bytes, *steps])
        del self._places

    def _stretch(self, parts: list[tuple[list[Instruction], int]]) -> Stretch:
        made: list[_Native | _InPython] = []
        for part, scratch_bytes in parts:
            if callable(function := part[0].kernel):
                places = [(*self._place(x), x.buffer.nbytes) for x in part[0].arguments]
                made.append(_InPython(function, places))
            else:
                code = [word for instruction in part for word in self._encode(instruction)]
                self.nbytes += 8 * len(code)
                made.append(_Native(ffi.new(_WORDS, code), scratch_bytes))
        pointers = [x for part, _ in parts for each in part for x in each.pointers]
        slots = {_root(x.buffer).slot for x in pointers}
        work = sum(buffer.nbytes for buffer in {x.buffer for x in pointers if x.writes})
        return Stretch(made, work, frozenset(slot for slot in slots if slot is not None))

    def _encode(self, instruction: Instruction) -> list[int]:
        words: list[int] = []
        listed: list[int] = []
        for argument in instruction.arguments:
            if type(argument) is list and not isinstance(argument[0], tuple):
                words += lib.HR_ARGUMENTS, 8 * (len(instruction.arguments) + len(listed) // 2)
                listed += [word for each in argument for word in self._place(each)]
            else:
                words += self._place(argument)
        return [_adapter(instruction.kernel), (len(words) + len(listed)) // 2, *words, *listed]

    def _place(self, argument: Any) -> tuple[int, int]:
        """A slot and an offset."""
        if type(argument) is Pointer:
            root, within = argument.buffer, argument.offset
            while root.home:
                root, within = root.home, within + root.offset
            slot, offset = (
                self._places[root] if root.slot is None else (_FIRST_BOUND + root.slot, 0)
            )
            return slot, offset + within
        if isinstance(argument, _INTEGERS):
            return _ABSOLUTE, int(argument) % (1 << 64)
        if isinstance(argument, ffi.CData):
            self._constants.append(argument)
            self.nbytes += len(argument)
            return _ABSOLUTE, int(ffi.cast("uintptr_t", argument))
        constant = np.array(argument, np.int64) if type(argument) is list else argument
        self._constants.append(constant)
        self.nbytes += constant.nbytes + 128
        return _ABSOLUTE, constant.__array_interface__["data"][0]


class Replay:
    """One run of some code, on so many strips. A slot's memory has one strip after another."""

    __slots__ = ("_code", "_frame", "_held", "_slots", "_strips")

    def __init__(self, code: Code, strips: int) -> None:
        self._code, self._strips = code, strips
        self._slots = ffi.new(_SLOTS, _FIRST_BOUND + len(code.sizes))
        self._held: dict[int, Any] = {}
        self._frame = _from_buffer(_BYTES, np.empty(code.frame_bytes * strips + _LINE, np.uint8))
        self._slots[_FRAME] = self._frame + -int(ffi.cast("uintptr_t", self._frame)) % _LINE

    def bind(self, slot: int, memory: Any, writable: bool = False) -> None:
        """The memory is contiguous, and is kept until it is released."""
        code, pointer = self._code, _from_buffer(_BYTES, memory, writable)
        if len(pointer) != code.sizes[slot] * (1 if slot in code.common else self._strips):
            raise ValueError(f"{len(pointer)} bytes do not fit a tape's {code.sizes[slot]} a strip")
        self._held[slot] = self._slots[_FIRST_BOUND + slot] = pointer

    def release(self, slot: int) -> None:
        del self._held[slot]

    def calls(self, stretch: Stretch) -> list[Ready]:
        """For `run`. They keep the memory alive, since a cancelled job leaves a thread running."""
        if not self._held.keys() >= stretch.slots:
            raise ValueError("a stretch of a tape lacks some of its memory")
        return [Ready(self, self._call(part)) for part in stretch.parts]

    def _call(self, part: _Native | _InPython) -> Any:
        if isinstance(part, _InPython):
            return partial(self._in_python, part)
        code, scratch_bytes = part
        return code, self._code.steps, self._slots, len(code), scratch_bytes, self._strips

    def _in_python(self, part: _InPython) -> None:
        for strip in range(self._strips):
            part.function(*(self._memory(strip, *place) for place in part.places))

    def _memory(self, strip: int, slot: int, offset: int, size: int) -> memoryview:
        start = ffi.cast("char *", self._slots[slot]) + strip * self._code.steps[slot] + offset
        return memoryview(ffi.buffer(start, size))


def run(calls: Sequence[Ready]) -> None:
    """Those in a row that are native take one call, so that a thread seldom needs the GIL."""
    for in_python, row in groupby([each.call for each in calls], callable):
        listed: list[Any] = list(row)
        if in_python:
            for call in listed:
                call()
        elif not lib.hr_replay(listed, len(listed)):
            raise MemoryError("no memory for a stretch of a tape")


@cache
def _adapter(name: str) -> int:
    if not (adapter := lib.hr_adapter_of(name.encode())):
        raise Untraceable(f"a tape cannot call {name}")
    return int(ffi.cast("uintptr_t", adapter))


def _root(buffer: Buffer) -> Buffer:
    while buffer.home:
        buffer = buffer.home
    return buffer


def _needed(
    stretches: list[list[Instruction]], outputs: Collection[Buffer]
) -> list[list[Instruction]]:
    """Drop the calls whose results nothing reads."""
    read, kept = set(outputs), list[list[Instruction]]()
    for stretch in reversed(stretches):
        kept.append([])
        for instruction in reversed(stretch):
            pointers = instruction.pointers
            if any(x.writes and not read.isdisjoint(x.buffer.homes()) for x in pointers):
                read.update(x.buffer for x in pointers if not x.writes)
                kept[-1].append(instruction)
    return [stretch[::-1] for stretch in reversed(kept)]


def _parts(stretch: list[Instruction]) -> list[list[Instruction]]:
    """Each is one call of C, or one of Python."""
    parts: list[list[Instruction]] = []
    for instruction in stretch:
        if not parts or callable(instruction.kernel) or callable(parts[-1][0].kernel):
            parts.append([])
        parts[-1].append(instruction)
    return parts


def _lay_out(
    parts: list[list[Instruction]],
) -> tuple[dict[Buffer, tuple[int, int]], list[int], int]:
    """Each buffer's slot and offset, each part's scratch bytes, and the frame's."""
    first: dict[Buffer, tuple[int, int]] = {}
    last: dict[Buffer, tuple[int, int]] = {}
    for number, part in enumerate(parts):
        for at, instruction in enumerate(part):
            for pointer in instruction.pointers:
                if (buffer := _root(pointer.buffer)).slot is None:
                    first.setdefault(buffer, (number, at))
                    last[buffer] = number, at
    arenas: dict[int | None, list[Buffer]] = defaultdict(list)
    for buffer, (number, _) in first.items():
        stays = last[buffer][0] == number and not callable(parts[number][0].kernel)
        arenas[number if stays else None].append(buffer)

    places, sizes = {}, defaultdict[int | None, int](int)
    for arena, buffers in arenas.items():
        taken: list[tuple[int, int, tuple[int, int]]] = []
        for buffer in buffers:  # Into the first gap that holds it.
            taken = [each for each in taken if each[2] >= first[buffer]]
            # The spare line keeps arrays of one size from meeting in the same cache sets.
            size, start = -(-buffer.nbytes // _LINE) * _LINE + _LINE * (buffer.nbytes > 2048), 0
            for other, end, _ in taken:
                if start + size <= other:
                    break
                start = max(start, end)
            insort(taken, (start, start + size, last[buffer]))
            places[buffer] = _FRAME if arena is None else lib.HR_SCRATCH, start
            sizes[arena] = max(sizes[arena], start + size)
    return places, [sizes[number] for number in range(len(parts))], sizes[None]
