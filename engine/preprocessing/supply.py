"""Hand each primitive just the material that it declares, from a source that comes in chunks."""

from collections import Counter
from time import perf_counter
from typing import Protocol

from engine.protocols.material import Bill, Kind, Material, count_of, cut, join


class Source(Protocol):
    """Made for one job and its bill. Both parties fetch the same kinds in the same order."""

    @property
    def traffic(self) -> Counter[Kind]:
        """The payload so far that we sent to the other party, or that the dealer sent to us."""

    @property
    def rounds(self) -> int: ...

    async def fetch(self, kind: Kind) -> Material:
        """The next chunk: a few MB or one item, as many items at both parties, within the bill."""


class Supply:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.seconds = 0.0
        self._spare: dict[Kind, tuple[Material, int]] = {}
        """A chunk, and how many of its items have been handed out."""

    async def take(self, bill: Bill) -> dict[Kind, Material]:
        return {kind: await self._take(kind, count) for kind, count in bill.items() if count}

    async def _take(self, kind: Kind, count: int) -> Material:
        pieces = []
        while count:
            chunk, start = self._spare.pop(kind, (None, 0))
            if chunk is None:
                began = perf_counter()
                chunk = await self.source.fetch(kind)
                self.seconds += perf_counter() - began
            held = count_of(chunk)
            stop = min(start + count, held)
            if stop < held:
                self._spare[kind] = chunk, stop
            pieces.append(cut(chunk, start, stop))
            count -= stop - start
        return join(pieces)
