"""What all the tables of one traced function share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from engine.graph.ir import Line
from engine.graph.source_lines import mistake


@dataclass
class Study:
    min_group: int | None = None
    salt: Any = None
    """Under which the digests of all texts are shortened."""
    opening: frozenset[Line] = frozenset()
    """The lines whose groups an earlier trace of the function found to be opened."""
    asking: set[Line] = field(default_factory=set)
    opened: set[Line] = field(default_factory=set)

    def least_at(self, line: Line) -> int:
        """The least size of a group, for a line that must leave small ones out only if they
        are opened. That is not known yet, so the function may be traced a second time."""
        self.asking.add(line)
        return self.min_group or 1 if line in self.opening else 1

    def open(self, lines: Iterable[Line]) -> None:
        """The groups that came through these lines are shown one by one."""
        self.opened.update(lines)
        if self.opened and self.min_group is None:
            raise mistake(
                "the plan opens these groups, and a group of one row would show that row. State "
                "the least size of a group: min_group=10 in trace, or `min_group: 10` in a "
                "scenario. With 1, every group is opened.",
                min(self.opened),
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
