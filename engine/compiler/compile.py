"""A program and its settings become a schedule: inputs, the graph, and then the outputs."""

import threading
from collections.abc import Callable

# These, and the modules that they import, register the rules.
from engine.compiler import (  # noqa: F401
    activations,
    angles,
    comparisons,
    composites,
    faults,
    hashing,
    linear,
    loops,
    matching,
    norms,
    ordering,
    powers,
    scaling,
)
from engine.compiler.builder import INPUTS, OUTPUTS, Builder
from engine.compiler.context import Lowering
from engine.compiler.inputs import admit
from engine.compiler.lowering import lower
from engine.compiler.marks import Blame
from engine.compiler.number import UNMARKED, Number
from engine.compiler.outputs import deliver
from engine.compiler.schedule import Payer, Port, Schedule
from engine.compiler.sparsity import without_masked_work
from engine.compiler.target import Target
from engine.compiler.timeline import arrange, seal
from engine.compiler.weights import find_weights
from engine.errors import InputError, suggestion
from engine.graph.epsilons import find_epsilons
from engine.graph.inputs import SHARED
from engine.graph.ir import Graph, Line, Node
from engine.graph.operations import Family, family
from engine.graph.program import Program
from engine.protocols.registry import PROTOCOLS


class Compilable:
    """A program, with the schedules made of it so far. The public `Plan` is one.

    The functions below reach inside, so that a `Plan` shows users no member of the engine's.
    """

    def __init__(
        self,
        program: Program,
        like: "Compilable | None" = None,
        compiler: Callable[[Program, Target], Schedule] | None = None,
    ) -> None:
        """It shares the schedules of `like`, which must have the same digest."""
        self._program = program
        self._compiler = compiler or compile_program
        self._schedules: dict[Target, Schedule] = like._schedules if like else {}
        self._compiling: threading.Lock = like._compiling if like else threading.Lock()


def program_of(plan: object) -> Program:
    if not isinstance(plan, Compilable):
        raise InputError(f"Pass a plan from engine.trace, not a {type(plan).__name__}.")
    return plan._program


def is_compiled(plan: Compilable, target: Target) -> bool:
    return target in plan._schedules


def schedule_of(plan: Compilable, target: Target) -> Schedule:
    if target not in plan._schedules:  # The lock may be held for seconds, for another target.
        with plan._compiling:
            if target not in plan._schedules:
                plan._schedules[target] = plan._compiler(plan._program, target)
    return plan._schedules[target]


def compile_program(
    program: Program, target: Target, probe: Callable[[Node, int, Number], None] | None = None
) -> Schedule:
    for name in program.parties:
        if name not in target.parties:
            raise InputError(
                f"The plan names {name!r}, but the parties are {', '.join(target.parties)}."
                + suggestion(name, target.parties)
            )
    builder = Builder(PROTOCOLS[target.protocol], len(target.parties))
    ctx = Lowering(builder, target.format, target.checks, target.significant_bits)
    with builder.charging(Payer(INPUTS)):
        admitted = [
            admit(ctx, target, at, slot, at in program.weights)
            for at, slot in enumerate(program.inputs)
        ]
    graph = program.graph
    if probe is None:  # A probe looks at every element of the program's own nodes.
        marked = [number.marks != UNMARKED for number, _ in admitted]
        graph = without_masked_work(graph, marked, 2.0**target.format.whole_bits)
    ctx.probe, ctx.epsilons = probe, find_epsilons(graph)
    leaving = zip(graph.results, program.outputs, strict=True)
    opened = [value for value, slot in leaving if slot.receivers != (SHARED,)]
    results = lower(ctx, graph, [number for number, _ in admitted], opened)
    lines = _result_lines(program.graph)
    with builder.charging(Payer(OUTPUTS)):
        outputs = deliver(ctx, target, program.outputs, results, lines)
    inputs = tuple(port for _, port in admitted)
    weights = find_weights(builder, program, inputs, outputs)
    main = arrange(_registers(inputs), builder.finish(), _registers(outputs))
    culprits = tuple(ctx.faults.lines) if isinstance(ctx.faults, Blame) else ()
    return Schedule(
        main,
        inputs,
        outputs,
        seal(main),
        _scopes(program.graph),
        ctx.checked,
        ctx.causes,
        culprits,
        weights,
    )


def _registers(ports: tuple[Port, ...]) -> list[int]:
    return [r for port in ports for r in port.registers.values()]


def _result_lines(graph: Graph) -> list[Line]:
    lines = [Line("an input", 0)] * len(graph.parameters)
    lines += [node.line for node in graph.nodes for _ in node.results]
    return [lines[result] for result in graph.results]


def _scopes(graph: Graph) -> tuple[str, ...]:
    """Every scope and every scope around one, in order of appearance."""
    names: dict[str, None] = {}
    for node in graph.nodes:
        if node.scope not in names:
            parts = node.scope.split("/")
            names.update(dict.fromkeys("/".join(parts[: n + 1]) for n in range(len(parts))))
        if family(node) is Family.LOOP:
            names.update(dict.fromkeys(_scopes(node.attrs["body"])))
    return tuple(names)
