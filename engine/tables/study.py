"""What all the tables of one traced function share.

Small groups must be left out of a grouping that is opened, and only of such a one: totals for
each patient may well be summed up again. Which it is shows when the function returns. So the
function may be traced a second time, and then the small groups go as soon as they are made.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.graph.ir import Line
from engine.graph.source_lines import mistake, user_line


class Grouping(NamedTuple):
    """One result of a `groupby`, in the order in which the function makes them."""

    number: int
    line: Line


@dataclass
class Study:
    min_group: int | None = None
    salt: Any = None
    """Under which the digests of all texts are shortened."""
    opening: frozenset[Grouping | Line] = frozenset()
    """What an earlier trace found to be opened. A `group_by` goes by its line."""
    opened: set[Grouping] = field(default_factory=set)
    groupings: int = 0

    def grouping(self) -> Grouping:
        self.groupings += 1
        return Grouping(self.groupings, user_line())

    def least_for(self, grouping: Grouping | Line) -> int:
        return (self.min_group or 1) if grouping in self.opening else 1

    def require_min_group(self, groupings: Collection[Grouping]) -> None:
        if groupings and self.min_group is None:
            raise mistake(
                "the plan opens these groups, and a group of one row would show that row. State "
                "the least size of a group: min_group=10 in trace, or `min_group: 10` in a "
                "scenario. With 1, every group is opened.",
                min(groupings).line,
            )


_CURRENT: ContextVar[Study | None] = ContextVar("study", default=None)


def current_study() -> Study:
    return _CURRENT.get() or Study(1)


@contextmanager
def studying(study: Study) -> Iterator[None]:
    token = _CURRENT.set(study)
    try:
        yield
    finally:
        _CURRENT.reset(token)
