"""Whether a plan opens the groups of a `group_by` that states no least size.

`group_by` notes its columns on their nodes' lines, which outlast `scan` and `grad` and are no part
of a digest. Whatever is computed from such a column opens groups, with three exceptions:

- one sum or mean over all the groups, of arithmetic on their counts and statistics;
- one largest or smallest, of their counts or of a condition. That of a statistic is one group's;
- a further `group_by`, which answers for its own groups.

A slice, a key, or another array beside the groups could single one out, so after those a sum
counts as opening too. So does a shared output: a Secret does not know that it holds groups.
"""

from enum import IntEnum
from functools import partial

from engine.graph.flow import follow
from engine.graph.inputs import SHARED
from engine.graph.ir import DType, Line, Node, TensorType
from engine.graph.operations import Family, family
from engine.graph.program import Program
from engine.graph.source_lines import mistake


class Shows(IntEnum):
    """What a value shows of single groups."""

    NOTHING = 0
    COUNTS = 1
    STATISTICS = 2
    CHOSEN_GROUPS = 3


class GroupLine(Line):
    """The user's line, on the `where` that makes a column of groups."""

    shows: Shows


def opened_groups(program: Program, has_min_group: bool) -> set[Line]:
    """The lines that make them. Without a `min_group`, there may be none."""
    opened: set[Line] = set()
    lines = (node.line for node in program.graph.all_nodes() if node.op != "scan")
    for line in dict.fromkeys(x for x in lines if isinstance(x, GroupLine) and x.shows):
        shown = follow(program.graph, [Shows.NOTHING] * len(program.specs), partial(_shown, line))
        for output in (slot for slot, level in zip(program.outputs, shown, strict=True) if level):
            if not has_min_group:
                use = f"opens these groups to {', '.join(output.receivers)}"
                if output.receivers == (SHARED,):
                    use = "keeps these groups shared for a later job to open"
                message = (
                    f"group_by: {output.name} {use}, "
                    "and a group of one row would show that row. State the least size of a group, "
                    "as in min_size=10. With min_size=1, every group is opened."
                )
                raise mistake(message, line)
            opened.add(line)
    return opened


def _shown(source: Line, node: Node, levels: list[int], types: list[TensorType]) -> list[int]:
    """Of the groups that are made at `source`."""
    if isinstance(node.line, GroupLine) and node.op == "where":
        return [node.line.shows if node.line == source else Shows.NOTHING]
    level, shape = max(levels, default=Shows.NOTHING), node.results[0].shape
    if Shows.NOTHING < level < Shows.CHOSEN_GROUPS:
        harmless = level == Shows.COUNTS or types[0].dtype is DType.BOOLEAN
        reduces = node.op in ("sum", "mean") or (node.op in ("max", "min") and harmless)
        if reduces and not shape and types[0].shape != (1,):
            return [Shows.NOTHING]
        aligned = all(
            x.shape == shape if shows else not x.shape
            for x, shows in zip(types, levels, strict=True)
        )
        if not (aligned and shape and family(node) in (Family.IDENTITY, Family.ELEMENTWISE)):
            level = Shows.CHOSEN_GROUPS
    return [level] * len(node.results)
