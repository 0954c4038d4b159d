"""What `print(plan)` and `hushring check` show: enough to decide whether to run a plan."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from engine.api.exposure import exposures
from engine.api.formulas import elements, formulas, listed, written
from engine.compiler.compile import (
    Compilable,
    compile_program,
    program_of,
    schedule_of,
)
from engine.compiler.inputs import declared_ranges
from engine.compiler.interval import Format
from engine.compiler.schedule import Port, Schedule
from engine.compiler.target import Target
from engine.config.settings import Settings
from engine.cost.profile import predict
from engine.errors import Error
from engine.graph.dtypes import Array
from engine.graph.inputs import PUBLIC, SHARED
from engine.graph.ir import DType, Line, Node, Shape, TensorType
from engine.graph.nests import Kind
from engine.graph.program import InputSlot, OutputSlot, Program
from engine.runtime.roster import format_in_words, target_of
from engine.runtime.variants import with_all_marks
from engine.tables.results import note_on
from engine.tables.schema import schema_of

_CONSTANTS_SHOWN = 20
_PLACES_SHOWN = 3
_INPUTS_SHOWN = 8
_LINES_SHOWN = 30
_RING_64 = Format(64, 18)
_NOT_KNOWN = "not known here, so the warnings do not allow for its value"
_NOT_EXAMINED = "is too much work to examine, and may give an input away"
_NOTES = "Files and line numbers are the author's notes, which the digest does not cover."


def describe_run(
    plan: Compilable,
    settings: Settings,
    parties: Sequence[str],
    given: Mapping[str, Any],
    *,
    full: bool = False,
    warn: bool = True,
) -> str:
    """`given` has the public inputs, as `Party.run` takes them. `...` is a value not known here."""
    program = program_of(plan)
    public, target = program.public_values(given), target_of(settings, parties, program)
    try:
        schedule = schedule_of(plan, target)
    except Error as error:  # A plan that these settings cannot run may still be read.
        marks, ranges = ["marks unknown"] * len(program.outputs), [f"It cannot run: {error}"]
    else:
        marked = schedule_of(plan, with_all_marks(target, program))  # A Secret may bring any.
        marks, ranges = [*map(_marks, marked.outputs)], _ranges(program, target, schedule)
    lines = warnings_of(program, public) if warn else []
    lines += table("Inputs", [_input_row(slot) for slot in program.inputs])
    lines += table("Tables", [*_table_rows(program)])
    lines += ["Formulas:", *(f"  {f}" for f in formulas(program, full))]
    lines += table("Outputs", list(map(_output_row, program.outputs, marks)))
    values = [
        (name, _type_name(spec.type), elements(public[at]) if at in public else _NOT_KNOWN)
        for at, (name, spec) in enumerate(program.inputs)
        if spec.owner == PUBLIC
    ]
    lines += table("Public values", values)
    # The largest come first: they are the likeliest to be data that was captured by mistake.
    constants = [node for node in program.graph.all_nodes() if node.op == "constant"]
    constants.sort(key=lambda node: -node.attrs["value"].size)
    rows = list(dict.fromkeys(map(_constant_row, constants)))
    lines += table("Public constants", rows[:_CONSTANTS_SHOWN])
    if len(rows) > _CONSTANTS_SHOWN:
        lines.append(f"  and {len(rows) - _CONSTANTS_SHOWN} more, none of them larger")
    lines.append(f"Format: {format_in_words(settings, program)}.")
    return "\n".join([*lines, *ranges, _NOTES])


def warnings_of(program: Program, public: Mapping[int, Array]) -> list[str]:
    """A row for each output that gives an input away, or that was not examined."""
    paths = program.argument_structure.paths()
    found: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for output, receiver, at, places in exposures(program, public):
        what = "" if at is None else _part(written(paths[at]), program.specs[at].shape, places)
        found[output][receiver].append(what)
    rows: list[tuple[str, ...]] = []
    for output in sorted(found):
        by_finding = defaultdict(list)
        for receiver, parts in found[output].items():
            by_finding[listed(parts, _INPUTS_SHOWN)].append(receiver)
        for what, receivers in by_finding.items():
            who = " and ".join(receivers)
            text = f"lets {who} work out {what}" if what else f"{_NOT_EXAMINED} to {who}"
            rows.append((written(program.output_paths[output]), text))
    return table("Warnings", rows)


def _part(name: str, shape: Shape, places: Array | None) -> str:
    if places is None:
        return f"values of {name}"
    if len(places) == math.prod(shape):
        return f"all of {name}" if shape else name
    first = np.transpose(np.unravel_index(places[:_PLACES_SHOWN], shape)).tolist()
    more = len(places) - len(first)
    return ", ".join(f"{name}{at}" for at in first) + f" and {more:,} more of {name}" * (more > 0)


def _marks(port: Port) -> str:
    """What an output's receivers may find in place of a number."""
    names = {"fault": "faulty", "verdict": "faulty", "nan": "NaN"}
    kinds = {kind: None for name, kind in names.items() if name in port.registers}
    return f"may be {' or '.join(kinds)}" if kinds else ""


def _ranges(program: Program, target: Target, schedule: Schedule) -> list[str]:
    proved = [line for line, checked in schedule.checked.items() if not checked]
    others = [line for line, checked in schedule.checked.items() if checked]
    rows = [("proved safe", _places(proved))] if proved else []
    if others:
        rows.append(("checked in secret" if target.checks else "promised by you", _places(others)))
    if target.checks:
        rows.append(("cost of checks", _cost_of_checks(program, target, schedule)))
    if target.format.ring > 64 and _is_proved_in_ring_64(program, target):
        share = "half" if target.format.ring == 128 else "a quarter of"
        advice = f"the declared ranges allow it: {share} the traffic, and a last place of 4e-06"
        rows.append(("ring 64", advice))
    return table("Ranges", rows)


def _places(lines: Iterable[Line]) -> str:
    by_file = defaultdict(list)
    ordered = sorted(lines)
    for line in ordered[:_LINES_SHOWN]:
        by_file[_file(line)].append(str(line.number))
    places = [
        file if numbers == ["0"] else f"{file}:{', '.join(numbers)}"
        for file, numbers in by_file.items()
    ]
    more = len(ordered) - _LINES_SHOWN
    return "; ".join(places) + (f"; and {more} more lines" if more > 0 else "")


def _file(line: Line) -> str:
    """A note may be any text, and must not pass for a part of the description."""
    return re.sub(r"[^\w .`<>-]", "?", PurePath(line.file).name)[:100]


def _cost_of_checks(program: Program, target: Target, schedule: Schedule) -> str:
    checked = predict(schedule, {}).online
    unchecked = predict(compile_program(program, replace(target, checks=False)), {}).online
    more_bytes, more_rounds = checked.bytes - unchecked.bytes, checked.rounds - unchecked.rounds
    if more_bytes <= 0 and more_rounds <= 0:
        return "nothing"
    return (
        f"{more_bytes:,} of {checked.bytes:,} bytes and {more_rounds:,} of {checked.rounds:,} "
        f"rounds online, under {target.protocol}"
    )


def _is_proved_in_ring_64(program: Program, target: Target) -> bool:
    for _, spec in program.inputs:
        limit = _RING_64.limit(spec.dtype, _RING_64.scale(spec.dtype))
        bound = max(column.bound for column in declared_ranges(_RING_64, spec))
        if spec.dtype is DType.REAL and bound == limit.bound:  # Its range had to be cut to fit.
            return False
    try:
        narrow = compile_program(program, replace(target, format=_RING_64, checks=True))
    except Error:
        return False
    return not any(narrow.checked.values())


def table(title: str, rows: Sequence[tuple[str, ...]]) -> list[str]:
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
    return (
        slot.name,
        _type_name(spec.type).replace(spec.dtype, spec.dtype_name),
        owner,
        ", ".join(notes),
    )


def _table_rows(program: Program) -> Iterator[tuple[str, ...]]:
    """What the numbers in their arrays stand for."""
    root = () if program.result_structure.kind == Kind.DICT else ("result",)
    results = [((*root, *path), table) for path, table in program.result_structure.tables()]
    for path, table in [*program.argument_structure.tables(), *results]:
        schema = schema_of(table.schema)
        for label, type in schema.fields:
            categories = repr(list(type.categories)) if type.categories else ""
            yield written(path), repr(label), f"{type} {categories}"
        if schema.min_group > 1:
            yield written(path), "", note_on(schema)


def _output_row(slot: OutputSlot, marks: str) -> tuple[str, ...]:
    fate = "stays shared" if slot.receivers == (SHARED,) else f"to {', '.join(slot.receivers)}"
    return slot.name, _type_name(slot.type), fate, marks


def _constant_row(node: Node) -> tuple[str, ...]:
    place = str(node.line._replace(file=_file(node.line)))
    return place, _type_name(node.results[0]), elements(node.attrs["value"])
