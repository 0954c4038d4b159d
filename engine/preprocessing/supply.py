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
        self._spare: dict[Kind, Material] = {}

    async def take(self, bill: Bill) -> dict[Kind, Material]:
        return {kind: await self._take(kind, count) for kind, count in bill.items() if count}

    async def _take(self, kind: Kind, count: int) -> Material:
        pieces = []
        while count:
            chunk = self._spare.pop(kind, None)
            if chunk is None:
                began = perf_counter()
                chunk = await self.source.fetch(kind)
                self.seconds += perf_counter() - began
            held = count_of(chunk)
            if held > count:
                self._spare[kind] = cut(chunk, count, held)
                chunk = cut(chunk, 0, count)
            pieces.append(chunk)
            count -= min(held, count)
        return join(pieces)
