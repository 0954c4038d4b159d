"""Which items of a material file may still be handed out, and which may be erased. No I/O.

Only the cursor is durable, and it only moves forwards. Party 0 allots at the cursor. Party 1 may
hear of concurrent jobs in another order, so it remembers what its cursor jumped over as *gaps*,
each of which can be claimed once. Gaps live in memory alone: a crash burns them.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from engine.preprocessing.store.families import Family
from engine.preprocessing.store.material_files import MaterialFile
from engine.protocols.material import Material


class Span(NamedTuple):
    file: MaterialFile
    start: int
    stop: int


@dataclass(eq=False)
class Claim:
    """One job's items. The event loop sets the two flags without waiting for the store's lock."""

    spans: list[Span] = field(default_factory=list)
    loaded: dict[Span, Material] = field(default_factory=dict)
    families: dict[str, Family] = field(default_factory=dict)
    """By use, those whose kept triples it may take."""
    confirmed: bool = False
    """The other party has recorded it too."""
    closed: bool = False


@dataclass
class Stock:
    file: MaterialFile
    cursor: int
    erased: int = 0
    gaps: list[range] = field(default_factory=list)
    unread: dict[Claim, int] = field(default_factory=dict)
    """Where the items start that each job has yet to read."""

    @property
    def floor(self) -> int:
        """Nobody will read an item before this one."""
        return min([self.cursor, *self.unread.values(), *(gap.start for gap in self.gaps)])

    def offers(self, start: int, stop: int) -> bool:
        unspent = [*self.gaps, range(self.cursor, self.file.count)]
        return any(free.start <= start < stop <= free.stop for free in unspent)

    def hand_out(self, claim: Claim, start: int, stop: int) -> None:
        gaps = [*self.gaps, range(self.cursor, start)]
        before = [range(gap.start, min(gap.stop, start)) for gap in gaps]
        after = [range(max(gap.start, stop), gap.stop) for gap in gaps]
        self.gaps = [gap for gap in before + after if gap]
        self.cursor = max(self.cursor, stop)
        self.unread[claim] = start

    def burn(self, stop: int) -> None:
        """Never hand out an item before `stop`."""
        self.gaps = [range(max(gap.start, stop), gap.stop) for gap in self.gaps if gap.stop > stop]
        self.cursor = max(self.cursor, stop)
