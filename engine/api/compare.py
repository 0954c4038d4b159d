"""Run a function in floating point and in fixed point, and hold each line against the other."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, log2
from typing import Any

import numpy as np

from engine.api.description import table
from engine.api.plan import Plan
from engine.api.simulate import HOST, plan_for, run_plan
from engine.compiler.compile import Compilable, compile_program, program_of
from engine.compiler.interval import Format
from engine.compiler.number import Number
from engine.compiler.schedule import Local, Schedule
from engine.compiler.target import Target
from engine.config.settings import Settings
from engine.cost.report import UNSCOPED
from engine.errors import InputError, RangeError
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Graph, Line, Node
from engine.graph.operations import evaluate
from engine.graph.program import Program
from engine.graph.reference import draw, shuffle
from engine.protocols.share import Share
from engine.ring.array import RingArray
from engine.runtime.encoding import decode_output
from engine.runtime.roster import format_of
from engine.tables.intake import with_tables_packed

_ROUNDING_PLACES = 16
"""An error of so few last places is never counted as a parting, however small the values."""


@dataclass
class ScopeComparison:
    error: float = 0.0
    """The largest difference between fixed and floating point, in a real that a line gives."""
    largest: float = 0.0
    """The largest magnitude of such a real."""
    headroom: float = inf
    """Bits between any value, even inside a routine, and the range's end. Below 0, it overflows."""


@dataclass
class Comparison:
    scopes: dict[str, ScopeComparison] = field(default_factory=dict)
    line: str | None = None
    """The first line at which the two runs part, as "file:number", or None."""
    cause: str | None = None

    def __str__(self) -> str:
        rows = [
            (name, f"{s.error:.2g}", f"{s.largest:.4g}", f"{min(s.headroom, 999):.1f} bits")
            for name, s in self.scopes.items()
        ]
        heading = ("scope", "error", "largest real", "headroom")
        verdict = "They agree on every line, for this sample."
        if self.line is not None:
            verdict = f"They first part at {self.line}: {self.cause}."
        return "\n".join([*table("Fixed point against floating point", [heading, *rows]), verdict])


def compare(
    fn: Callable[..., Any],
    /,
    *args: Any,
    ranges: Sequence[Any] | None = None,
    tolerance: float = 1e-3,
    **settings: Any,
) -> Comparison:
    """Run sample data in float64, and under `clear` without checks. Nothing is kept secret.

    `fn` is a function with its arguments, as for `simulate`, or a plan with one dict of everyone's
    inputs. It judges the outputs, and what each line hands to another. The runs part where such a
    value overflows, an integer or a boolean differs, or a real is off by `tolerance` times the
    largest of its array. Other keywords are settings.
    """
    if not isinstance(fn, Plan):
        plan, inputs = plan_for(fn, args, ranges)
    elif len(args) == 1 and isinstance(args[0], Mapping) and ranges is None:
        plan, inputs = fn, dict(args[0])
    else:
        raise InputError("Compare a plan on one dict of all its inputs. It has its own ranges.")
    settings |= {"protocol": "clear", "checks": False, "network": None}
    resolved = Settings.resolve(settings, 1)
    program = _in_one_place(program_of(plan))
    judge = _Judge(program, format_of(resolved, program.precision), tolerance)
    inputs = with_tables_packed(program, inputs)
    given = program.gather(inputs, lambda slot: True)
    arrays = [spec.accept(given[at], name) for at, (name, spec) in enumerate(program.inputs)]
    evaluate(program.graph, arrays, judge.expect)
    try:
        run_plan(judge, inputs, settings)
    except RangeError:
        return judge.conclude(faulty=True)
    return judge.conclude(faulty=False)


def _in_one_place(program: Program) -> Program:
    specs = tuple(replace(spec, owner=HOST) for spec in program.specs)
    deliveries = dict.fromkeys(program.deliveries, (HOST,))
    graph = _without_chance(program.graph)
    return replace(program, graph=graph, specs=specs, deliveries=deliveries)


def _without_chance(graph: Graph) -> Graph:
    """Draw each random number and order now, so that both runs get the same."""
    nodes = []
    for node in graph.nodes:
        if node.op == "scan":
            body = _without_chance(node.attrs["body"])
            nodes.append(replace(node, attrs={**node.attrs, "body": body}))
        elif node.op == "random":
            nodes.append(replace(node, op="constant", attrs={"value": draw(**node.attrs)}))
        elif node.op == "shuffle":
            attrs = {"axis": 0, "indices": shuffle(np.arange(node.results[0].shape[0]))[0]}
            for operand, result in zip(node.operands, node.results, strict=True):
                nodes.append(Node("take", (operand,), (result,), attrs, node.scope, node.line))
        else:
            nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def _handed_on(graph: Graph, leaving: Collection[int]) -> Iterator[tuple[int, int]]:
    """The user's own values, each as its node's id and its place among that node's results.

    Every node of a routine bears the line that called it, in a plan file too. So what never leaves
    its line is scratch work, which may rightly differ: a pivot's place, or a scale that is undone.
    """
    makers = [(node, at) for node in graph.nodes for at in range(len(node.results))]
    made = dict(enumerate(makers, len(graph.parameters)))
    own = {*leaving}
    for node in graph.nodes:
        own.update(x for x in node.operands if x in made and _are_apart(made[x][0], node))
    for value, (node, at) in made.items():
        if value in own:
            yield id(node), at
        if node.op == "scan" and at == 0:
            body = node.attrs["body"]
            inner = [None] * len(body.parameters) + [n for n in body.nodes for _ in n.results]
            # `grad` stacks a body's scratch work too, so a y counts only if its stack does.
            given = [
                result
                for place, result in enumerate(body.results)
                if (place < node.attrs["carries"] or value + place in own)
                and _are_apart(inner[result] or node, node)
            ]
            yield from _handed_on(body, given)


def _are_apart(maker: Node, user: Node) -> bool:
    """The way back through a function is one routine, though it bears the function's lines."""
    are_back = ["backward" in node.scope.split("/") for node in (maker, user)]
    return maker.line != user.line and not all(are_back)


class _Judge(Compilable):
    """The program, compiled with a probe on each value."""

    def __init__(self, program: Program, format: Format, tolerance: float) -> None:
        super().__init__(program, compiler=self._with_probes)
        self._format = format
        self._tolerance = tolerance
        self._own = set(_handed_on(program.graph, program.graph.results))
        self._expected: dict[tuple[int, int], deque[tuple[int, Array]]] = defaultdict(deque)
        self._evaluated = 0
        self._scopes: dict[str, ScopeComparison] = defaultdict(ScopeComparison)
        self._partings: list[tuple[int, str, str]] = []
        self._infinities: list[tuple[int, str, str]] = []
        self._culprits: Sequence[Line] = ()
        self._overflows: dict[Line, dict[str, float]] = defaultdict(dict)
        """The headroom by scope of a line's faulty values. It counts once such a fault is kept."""

    def expect(self, node: Node, result: int, value: Array) -> None:
        self._evaluated += 1
        if (id(node), result) not in self._own:
            value = np.asarray(_largest(value[np.isfinite(value)]))
        self._expected[id(node), result].append((self._evaluated, value))

    def conclude(self, faulty: bool) -> Comparison:
        """An infinite value is a parting only if a fault reached an output."""
        _, line, cause = min(self._partings + self._infinities * faulty, default=(0, None, None))
        return Comparison(dict(self._scopes), line, cause)

    def _with_probes(self, program: Program, target: Target) -> Schedule:
        schedule = compile_program(program, target, self._probe)
        self._culprits = schedule.culprits
        return schedule

    def _probe(self, node: Node, result: int, x: Number) -> None:
        wires = {"value": x.wire, **{name: w for name, w in x.marks._asdict().items() if w}}

        def look(*rings: RingArray) -> RingArray:
            self._judge(node, result, x, dict(zip(wires, rings, strict=True)))
            return rings[0]

        operands = tuple(wire.register for wire in wires.values())
        probe = Local(name="probe", operands=operands, results=(), scopes={}, function=look)
        x.wire.builder.blocks[-1].append(probe)

    def _judge(self, node: Node, result: int, x: Number, rings: dict[str, RingArray]) -> None:
        order, wanted = self._expected[id(node), result].popleft()
        got = decode_output(x.dtype, x.scale, {name: Share(ring) for name, ring in rings.items()})
        # Huge constants and divisions by zero have no value in fixed point, and may be dropped.
        counted = np.broadcast_to(np.isfinite(wanted), np.shape(got))
        for name in {"below", "above"} & rings.keys():
            counted = counted & (rings[name].data & 1 == 0)
        blame = np.broadcast_to(rings["fault"].data if "fault" in rings else 0, counted.shape)
        faulty, sound = counted & (blame != 0), counted & (blame == 0)
        name = node.scope or UNSCOPED
        scope = self._scopes[name]
        if (id(node), result) not in self._own:
            held = got[sound & np.isfinite(got)]
            scope.headroom = min(scope.headroom, self._headroom(x.dtype, _largest(held)))
            if faulty.any():
                left = self._headroom(x.dtype, float(wanted), True)
                known = self._overflows[node.line]
                known[name] = min(known.get(name, inf), left)
            return

        if blame[~counted].any():
            self._infinities.append((order, str(node.line), "a value is infinite or undefined"))
        largest = _largest(wanted[counted])
        scope.headroom = min(scope.headroom, self._headroom(x.dtype, largest, faulty.any()))
        got, wanted = got[sound], wanted[sound]
        line, cause = node.line, None
        if x.dtype is DType.REAL:
            error = float(np.nan_to_num(abs(got - wanted), nan=inf).max(initial=0))
            scope.error, scope.largest = max(scope.error, error), max(scope.largest, largest)
            rounding = _ROUNDING_PLACES * 2.0**-self._format.fraction_bits
            if error > max(self._tolerance * largest, rounding):
                cause = f"it is off by {error:.2g}, among values up to {largest:.2g}"
        elif differing := int((got != wanted).sum()):
            cause = f"{differing:,} of {wanted.size:,} {x.dtype}s differ"
        if faulty.any():
            line = self._culprits[2**64 - 1 - int(blame[faulty].max())]
            end = 2.0 ** self._bits(x.dtype)
            cause = f"a value overflows or leaves its domain. The range ends at {end:.2g}"
            for name, left in self._overflows.pop(line, {}).items():
                self._scopes[name].headroom = min(self._scopes[name].headroom, left)
        if cause:
            self._partings.append((order, str(line), cause))

    def _bits(self, dtype: DType) -> int:
        return 62 if dtype is DType.INTEGER else self._format.whole_bits

    def _headroom(self, dtype: DType, largest: float, faulty: Any = False) -> float:
        left = self._bits(dtype) - log2(largest) if largest and dtype is not DType.BOOLEAN else inf
        # numpy's own integers may have wrapped.
        return min(left, 0.0) if faulty and dtype is DType.INTEGER else left


def _largest(values: Array) -> float:
    return float(abs(values.astype(float)).max(initial=0))
