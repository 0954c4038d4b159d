"""Write out a compiled loop turn by turn, so that each turn's rows have registers of their own."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from engine.compiler.builder import Builder
from engine.compiler.schedule import Local, Loop, Step
from engine.compiler.timeline import arrange
from engine.ring.array import RingArray, concatenate


def unroll(builder: Builder, loops: Collection[Step]) -> None:
    """Replace these loops of the outermost block."""
    builder.blocks[0] = [
        each
        for step in builder.blocks[0]
        for each in (_turns(builder, step) if isinstance(step, Loop) and step in loops else [step])
    ]


def _turns(builder: Builder, loop: Loop) -> Iterator[Step]:
    end = loop.carries + loop.sliced
    carries, ys = list(loop.operands[: loop.carries]), []
    for turn in range(loop.length):
        rows = [builder.spare() for _ in range(loop.sliced)]
        for x, row in zip(loop.operands[loop.carries : end], rows, strict=True):
            yield _local("row", partial(_row, turn), [x], row, turn)
        arguments = [*carries, *rows, *loop.operands[end:]]
        names = dict(zip(loop.body.parameters, arguments, strict=True))
        yield from _renamed(builder, loop.unbatched, names)
        results = [names[register] for register in loop.body.results]
        carries = results[: loop.carries]
        ys.append(results[loop.carries :])
    for carry, result in zip(carries, loop.results, strict=False):
        yield _local("last turn", lambda x: x, [carry], result)
    for each, result in zip(zip(*ys, strict=True), loop.results[loop.carries :], strict=True):
        yield _local("all turns", _stacked, each, result)


def _renamed(builder: Builder, steps: Sequence[Step], names: dict[int, int]) -> Iterator[Step]:
    """Copies that write to new registers, which are added to `names`."""
    for step in steps:
        for old in step.results:
            names[old] = builder.spare()
            if old in builder.worth_keeping:
                builder.worth_keeping.add(names[old])
        operands = tuple(names[register] for register in step.operands)
        step = replace(step, operands=operands, results=tuple(names[r] for r in step.results))
        yield _with_own_body(builder, step) if isinstance(step, Loop) else step


def _with_own_body(builder: Builder, loop: Loop) -> Loop:
    """No register has two meanings, and what a body captures has the same number outside it."""
    end = loop.carries + loop.sliced
    parameters = [*(builder.spare() for _ in range(end)), *loop.operands[end:]]
    names = dict(zip(loop.body.parameters, parameters, strict=True))
    steps = list(_renamed(builder, loop.unbatched, names))
    body = arrange(parameters, steps, [names[register] for register in loop.body.results])
    return replace(loop, body=body, unbatched=steps)


def _local(
    name: str,
    function: Callable[..., RingArray],
    operands: Sequence[int],
    result: int,
    key: Any = None,
) -> Local:
    return Local(name=name, key=key, function=function, operands=tuple(operands), results=(result,))


def _row(turn: int, x: RingArray) -> RingArray:
    return x[turn]


def _stacked(*rows: RingArray) -> RingArray:
    return concatenate([row.reshape((1, *row.shape)) for row in rows])
