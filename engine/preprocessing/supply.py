"""Hand each primitive just the material that it declares, from a source that comes in chunks."""

from abc import ABC, abstractmethod
from collections import Counter
from time import perf_counter
from typing import Protocol

from engine.protocols.material import Bill, Kind, Material, count_of, cut, join

_NONE: tuple[Material, int, int] = ((), 0, 0)


class Source(Protocol):
    """Made for one job and its bill. Both parties fetch the same kinds in the same order."""

    @property
    def traffic(self) -> Counter[Kind]:
        """The payload so far that we sent to the other party, or that the dealer sent to us."""

    @property
    def rounds(self) -> int: ...

    async def fetch(self, kind: Kind) -> Material:
        """The next chunk: a few MB or one item, as many items at both parties, within the bill."""


class SourceToMeasure(ABC):
    """A source that can make a chunk of any size, which then need not be cut or joined."""

    @abstractmethod
    async def fetch(self, kind: Kind, wanted: int = 1) -> Material:
        """As `Source.fetch`, with at least so many items."""


class Cutter(ABC):
    """Takes any number of items from chunks."""

    def __init__(self) -> None:
        self._spare: dict[Kind, tuple[Material, int, int]] = {}
        """A chunk, how many of its items have been handed out, and how many it has."""

    @abstractmethod
    async def next_chunk(self, kind: Kind, wanted: int) -> Material: ...

    async def take(self, bill: Bill) -> dict[Kind, Material]:
        taken, spare = {}, self._spare
        for kind, count in bill.items():
            chunk, start, held = spare.get(kind, _NONE)
            if 0 < count < held - start:
                spare[kind] = chunk, start + count, held
                taken[kind] = cut(chunk, start, start + count)
            elif count:
                taken[kind] = await self._take_across(kind, count)
        return taken

    async def _take_across(self, kind: Kind, count: int) -> Material:
        pieces = []
        chunk, start, held = self._spare.pop(kind, _NONE)
        while count:
            if start == held:
                chunk = await self.next_chunk(kind, count)
                start, held = 0, count_of(chunk)
            stop = min(start + count, held)
            pieces.append(chunk if stop - start == held else cut(chunk, start, stop))
            count -= stop - start
            start = stop
        if start < held:
            self._spare[kind] = chunk, start, held
        return join(pieces)


class Supply(Cutter):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.seconds = 0.0

    async def next_chunk(self, kind: Kind, wanted: int) -> Material:
        began, source = perf_counter(), self.source
        if isinstance(source, SourceToMeasure):
            chunk = await source.fetch(kind, wanted)
        else:
            chunk = await source.fetch(kind)
        self.seconds += perf_counter() - began
        return chunk
