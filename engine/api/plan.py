"""The public face of a traced function."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from engine.compiler.compile import Compilable
from engine.config.settings import Settings
from engine.errors import Error, InputError
from engine.graph.file_format import load_program, save_program
from engine.graph.inputs import PUBLIC, SHARED
from engine.graph.ir import Graph, Node, TensorType
from engine.graph.operations import evaluate
from engine.graph.program import InputSlot, OutputSlot, trace_program
from engine.runtime.offline import estimate
from engine.runtime.profile import Profile, predict
from engine.runtime.roster import fill_roster, target_of

_CONSTANTS_SHOWN = 20
_ELEMENTS_SHOWN = 6


def trace(fn: Callable[..., Any], inputs: Mapping[str, Any], outputs: Any) -> "Plan":
    """Turn a numpy function into a plan, from shapes and owners alone.

    `inputs` has an `Input`, or a nest of them, for each parameter of `fn`. `outputs` says who
    learns the result: a party, a list of parties, `SHARED`, or a dict of those, key by key.
    Any array that `fn` takes from elsewhere becomes a public constant of the plan.
    """
    return Plan(trace_program(fn, inputs, outputs))


class Plan(Compilable):
    """What the parties agree to compute. Make one with `trace` or `Plan.load`."""

    @property
    def digest(self) -> str:
        """SHA-256, in hex, of all but paths, line numbers and scope names."""
        return self._program.digest

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Evaluate in the clear, in float64, on everyone's inputs."""
        program = self._program
        names = [str(name) for name in program.argument_structure.children]
        if len(args) > len(names):
            raise InputError(f"The plan takes the inputs {names}, and got {len(args)}.")
        arguments = dict(zip(names, args, strict=False))
        if twice := sorted(arguments.keys() & kwargs.keys()):
            raise InputError(f"Input {twice[0]} is given both by position and by name.")
        given = program.gather(arguments | kwargs, lambda slot: True)
        arrays = [spec.accept(given[at], name) for at, (name, spec) in enumerate(program.inputs)]
        # Copies, as results may share memory with constants and with each other.
        return program.assemble([np.array(x)[()] for x in evaluate(program.graph, arrays)])

    def cost(self, *, parties: Sequence[str] | None = None, **settings: Any) -> Profile:
        """What a run would send, by scope, and in `.bill` the material that it would use.

        `parties` is needed only where the plan does not name them all and the default protocol
        depends on their number.
        """
        names = list(self._program.parties if parties is None else parties)
        if parties is None:
            names = fill_roster(names, settings.get("protocol"))
        target = target_of(Settings.resolve(settings, len(names)), names)
        schedule = self._schedule(target)
        return predict(schedule, estimate(target.protocol, schedule.bill))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan to a file. It holds the public constants, and no code."""
        save_program(self._program, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved plan, without running or importing anything that the file names."""
        return cls(load_program(path))

    def __repr__(self) -> str:
        program = self._program
        inputs, outputs = ", ".join(map(str, program.argument_structure.children)), program.outputs
        return f"<Plan {self.digest[:12]}: ({inputs}) -> {', '.join(o.name for o in outputs)}>"

    def __str__(self) -> str:
        """Who brings and who learns what, with the marks of the default settings."""
        parties = fill_roster(list(self._program.parties), "3pc")
        return self._describe(Settings.resolve({}, 3), parties)

    def _describe(self, settings: Settings, parties: Sequence[str]) -> str:
        program, marks = self._program, self._marks(settings, parties)
        lines = [f"Plan {self.digest}"]
        lines += _table("Inputs", [_input_row(slot) for slot in program.inputs])
        lines += _table("Outputs", list(map(_output_row, program.outputs, marks)))
        # The largest come first: they are the likeliest to be data that was captured by mistake.
        constants = sorted(_constants(program.graph), key=lambda node: -node.attrs["value"].size)
        rows = list(dict.fromkeys(map(_constant_row, constants)))
        lines += _table("Public constants", rows[:_CONSTANTS_SHOWN])
        if len(rows) > _CONSTANTS_SHOWN:
            lines.append(f"  and {len(rows) - _CONSTANTS_SHOWN} more, none of them larger")
        return "\n".join(lines)

    def _marks(self, settings: Settings, parties: Sequence[str]) -> list[str]:
        """What each output's receivers may find in place of a number."""
        try:
            schedule = self._schedule(target_of(settings, parties))
        except Error:  # A plan that these settings cannot run may still be read.
            return ["marks unknown"] * len(self._program.outputs)
        kinds = [{"faulty": port.fault, "NaN": port.nan} for port in schedule.outputs]
        shown = [" or ".join(k for k, at in marks.items() if at is not None) for marks in kinds]
        return [text and f"may be {text}" for text in shown]


def _table(title: str, rows: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [f"{title}:", *lines] if rows else []


def _type_name(type: TensorType) -> str:
    return f"{type.dtype} {type.shape}" if type.shape else type.dtype


def _input_row(slot: InputSlot) -> tuple[str, ...]:
    spec = slot.spec
    owner = spec.owner if spec.owner in (SHARED, PUBLIC) else f"from {spec.owner}"
    notes = ["may have missing values"] if spec.missing else []
    if spec.range:
        notes.insert(0, "in " + " ".join(f"[{low}, {high}]" for low, high in spec.range))
    return slot.name, _type_name(spec.type), owner, ", ".join(notes)


def _output_row(slot: OutputSlot, marks: str) -> tuple[str, ...]:
    fate = "stays shared" if slot.receivers == (SHARED,) else f"to {', '.join(slot.receivers)}"
    return slot.name, _type_name(slot.type), fate, marks


def _constant_row(node: Node) -> tuple[str, ...]:
    value = node.attrs["value"]
    shown = ", ".join(map(str, value.flat[:_ELEMENTS_SHOWN].tolist()))
    if value.ndim:
        shown = f"[{shown}{', ...' * (value.size > _ELEMENTS_SHOWN)}]"
    place = f"{PurePath(node.line.file).name}:{node.line.number}"
    return place, _type_name(node.results[0]), shown


def _constants(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        if node.op == "constant":
            yield node
        elif node.op == "scan":
            yield from _constants(node.attrs["body"])
