"""Cutting rows into shards, with a plan for each size of shard."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of
from engine.config.settings import Settings
from engine.errors import InputError, suggestion
from engine.graph.inputs import SHARED, Input
from engine.graph.ir import Shape
from engine.graph.nests import leaves, map_leaves, path_name
from engine.runtime.roster import target_of
from engine.runtime.running import require_count
from engine.workflows.shards.combining import WAYS, Combine, combining_plan
from engine.workflows.shards.running import ShardedRun
from engine.workflows.workflow import Runnable


class Shards(Runnable):
    """Run `fn` on `count` shards of the rows, and open only the combined result.

    `fn`, `inputs` and `outputs` are as for `trace`. `split` names the inputs to cut. `combine` is
    "sum", "concatenate", a dict of those by output, or a function that takes each output stacked.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        inputs: Mapping[str, Any],
        outputs: Any,
        *,
        count: int,
        split: str | Sequence[str],
        combine: Combine,
    ) -> None:
        require_count("count", count)
        ways = combine.values() if isinstance(combine, Mapping) else [combine]
        if not (callable(combine) or all(isinstance(way, str) and way in WAYS for way in ways)):
            raise InputError("combine is 'sum', 'concatenate', a dict of those, or a function.")
        specs = {path_name(path): x for path, x in leaves(inputs) if isinstance(x, Input)}
        names = [split] if isinstance(split, str) else split
        if not isinstance(names, Sequence) or not names:
            raise InputError("split lists the inputs to cut along their rows.")
        for name in names:
            if not isinstance(name, str) or name not in specs:
                raise InputError(f"There is no input {name!r} to split.{suggestion(name, specs)}")
            if specs[name].owner == SHARED:
                raise InputError(f"{name} is shared, and goes whole to every shard.")

        def plan_for(cut: Mapping[str, Shape]) -> Plan:
            shard = {name: replace(specs[name], shape=shape) for name, shape in cut.items()}
            return trace(fn, map_leaves(lambda at, x: shard.get(path_name(at), x), inputs), SHARED)

        shapes = {name: specs[name].shape for name in sorted(names)}
        self._rows, self._plans = cut_rows(shapes, count, plan_for)
        combining_plan(self._plans, names, combine, outputs, None)  # To fail here, not in a run.
        self._combine, self._outputs = combine, outputs

    def under(self, settings: Settings, parties: Sequence[str]) -> ShardedRun:
        target = target_of(settings, parties, program_of(self._plans[0]))
        combining = combining_plan(self._plans, self._rows, self._combine, self._outputs, target)
        return ShardedRun(self._rows, self._plans, combining)


def cut_rows(
    shapes: Mapping[str, Shape], count: int, plan_for: Callable[[Mapping[str, Shape]], Plan]
) -> tuple[dict[str, list[int]], list[Plan]]:
    """Each input's rows in each shard, and each shard's plan. `plan_for` sees a size once."""
    rows = {}
    for name, shape in shapes.items():
        if not shape or shape[0] < count:
            raise InputError(
                f"{name} has the shape {list(shape)}, which is too few rows for {count} shards.",
                "split",
            )
        each, more = divmod(shape[0], count)
        rows[name] = [each + (shard < more) for shard in range(count)]
    sizes = list(zip(*rows.values(), strict=True))
    by_size = {
        size: plan_for({name: (n, *shapes[name][1:]) for name, n in zip(rows, size, strict=True)})
        for size in dict.fromkeys(sizes)
    }
    return rows, [by_size[size] for size in sizes]
