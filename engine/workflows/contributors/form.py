"""What a contributor submits, and how all submissions become one table of the plan.

In the plan, contributors' input is a shared table with room for every listed contributor. So the
plan, its digest and its cost are the same whoever submits.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from hashlib import blake2b
from operator import sub
from typing import Any, NamedTuple

import numpy as np

from engine.api.plan import Plan
from engine.compiler.screening import allowed_range, compile_screening, padding
from engine.compiler.target import Target
from engine.config.cluster import CONTRIBUTORS
from engine.errors import InputError
from engine.graph.inputs import SHARED, Input
from engine.graph.ir import DType
from engine.graph.nests import PackedTable, map_leaves
from engine.graph.program import Program, trace_program
from engine.protocols.share import Share
from engine.ring.array import RingArray, RingLayout, concatenate
from engine.ring.prg import SEED_BYTES
from engine.runtime.encoding import secret_settings, take_inputs
from engine.runtime.secret import Part, Secret
from engine.tables.intake import with_tables_packed
from engine.tables.schema import ROWS, Field, is_packed, schema_of
from engine.tables.types import CATEGORIES, Type

COLUMN = "contributor"


def pooled(table: PackedTable, contributors: Iterable[str]) -> PackedTable:
    """The plan's declaration of the table of which each contributor has one like this."""
    names = tuple(sorted(contributors))
    if COLUMN in (field.label for field in schema_of(table.schema).fields):
        raise InputError(f"The column {COLUMN!r} is added to contributors' table. Rename yours.")
    rows = table.parts[ROWS].shape[0] * len(names)
    numbers = Input(SHARED, rows, int, (0, len(names) - 1))
    return _numbered(_resized(table, SHARED, rows), names, numbers)


def stacked(tables: Mapping[str, PackedTable | None]) -> PackedTable:
    """The arrays of `pooled` in the clear. None stands for a contributor without rows."""
    names, first = tuple(sorted(tables)), next(x for x in tables.values() if x is not None)
    empty = replace(first, parts={**first.parts, ROWS: np.zeros_like(first.parts[ROWS])})

    def column(path: Sequence[Any], _: Any) -> Any:
        parts = ((tables[name] or empty).parts for name in names)
        return np.concatenate([reduce(lambda x, key: x[key], path, each) for each in parts])

    numbers = np.repeat(np.arange(len(names)), len(first.parts[ROWS]))
    return _numbered(map_leaves(column, first), names, numbers)


def _resized(table: PackedTable, owner: str, rows: int) -> Any:
    return map_leaves(lambda _, x: replace(x, owner=owner, shape=(rows, *x.shape[1:])), table)


def _numbered(table: PackedTable, names: tuple[str, ...], numbers: Any) -> PackedTable:
    schema = schema_of(table.schema)
    wider = schema._replace(fields=(*schema.fields, Field(COLUMN, Type(CATEGORIES, names))))
    return wider.pack(table.parts[ROWS], [*schema.cells(table), (numbers, None)])


def _own(table: Any, names: tuple[str, ...]) -> PackedTable | None:
    """The inverse of `pooled`, if that made it."""
    if not is_packed(table) or (rows := table.parts[ROWS].shape[0]) % len(names) or not rows:
        return None
    schema = schema_of(table.schema)
    narrower = schema._replace(fields=schema.fields[:-1])
    bare = narrower.pack(table.parts[ROWS], schema.cells(table)[:-1])
    own: PackedTable = _resized(bare, CONTRIBUTORS, rows // len(names))
    again = pooled(own, names)
    return own if (again.schema, again.parts) == (table.schema, table.parts) else None


class _Slot(NamedTuple):
    """One array of a share. A share is these, packed, one after the other."""

    position: int
    register: str
    layout: RingLayout


class Form:
    def __init__(self, program: Program, contributors: Iterable[str]) -> None:
        self.contributors = tuple(sorted(contributors))
        self.tables: dict[str, PackedTable] = {}
        """As one contributor has them."""
        for name, argument in program.argument_structure.build(program.specs).items():
            if own := _own(argument, self.contributors):
                self.tables[name] = own
        if not self.tables:
            raise InputError("The plan has no table for these contributors.", "contributors")
        self._pinned = program.precision
        self._one = trace_program(lambda **tables: tables, self.tables, SHARED)
        shared = sum(spec.owner == SHARED for spec in program.specs)
        if shared > len(self._one.specs) + len(self.tables):
            raise InputError(
                "A study takes no shared input, since its contributors could not approve it.",
                "inputs",
            )

    def size(self, target: Target) -> int:
        """The bytes of one share."""
        return sum(slot.layout.nbytes for slot in self._slots(target))

    def encoded(self, inputs: Mapping[str, Any], target: Target) -> list[RingArray]:
        """A contributor's tables, checked as an owner's are, and as ring elements."""
        given = self._one.gather(with_tables_packed(self._one, inputs), lambda _: True)
        taken, arrays = take_inputs(self._one, given, target, CONTRIBUTORS).shares, []
        for at, register, layout in self._slots(target):
            array = taken[at][register].only
            if register == "value" and "nan" in taken[at]:  # Even there it must be in range.
                filler = padding(target.format, self._one.specs[at])
                array += taken[at]["nan"].only.resize(layout.width) * filler
            arrays.append(array)
        return arrays

    def screening(self, parties: Sequence[str]) -> Plan:
        """The plan that checks the submissions. Its graph only gives the outputs their types."""
        count = len(self.contributors)
        specs = [
            replace(spec, owner=SHARED, shape=(count * spec.shape[0], *spec.shape[1:]))
            for spec in self._one.specs
        ]

        def outline(addends: list[Any]) -> Any:
            rows = (count * table.parts[ROWS].shape[0] for table in self.tables.values())
            numbers = [np.zeros(n, int) for n in rows]
            return {"arrays": addends, "failed": np.zeros(count, bool), "numbers": numbers}

        receivers = {"arrays": SHARED, "failed": list(parties), "numbers": SHARED}
        program = trace_program(outline, {"addends": specs}, receivers)
        return Plan(replace(program, pinned=self._pinned), compiler=compile_screening)

    def addends(self, shares: Mapping[str, memoryview], target: Target, me: str) -> list[Secret]:
        """The input of `screening`. Whoever has no share here has zeros, and so no rows."""
        pools: list[dict[str, Any]] = [{} for _ in self._one.specs]
        start = 0
        for at, register, layout in self._slots(target):
            span, zeros = slice(start, start := start + layout.nbytes), layout.zeros()
            each = [
                layout.unpack(shares[name][span]) if name in shares else zeros
                for name in self.contributors
            ]
            pools[at][register] = Share(concatenate(each))
        secrets = []
        for at, (spec, pool) in enumerate(zip(self._one.specs, pools, strict=True)):
            kind = spec.type._replace(shape=pool["value"].layout.shape)
            facts = (
                target.parties,
                secret_settings(target),
                kind,
                allowed_range(target.format, spec),
            )
            secrets.append(Secret(Part(f"addends {at}", me, *facts, pool)))
        return secrets

    def arguments(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> dict[str, PackedTable]:
        """The plan's tables, from the outputs of `screening`."""
        tables = self._one.argument_structure.build(arrays)
        return {
            name: _numbered(tables[name], self.contributors, column)
            for name, column in zip(self.tables, numbers, strict=True)
        }

    @property
    def unbounded(self) -> list[str]:
        """The columns of numbers that have no range."""
        inputs = self._one.inputs
        return [name for name, x in inputs if x.range is None and x.dtype is not DType.BOOLEAN]

    @property
    def array_count(self) -> int:
        return len(self._one.specs)

    def _slots(self, target: Target) -> list[_Slot]:
        slots = []
        for at, spec in enumerate(self._one.specs):
            width = 1 if spec.dtype is DType.BOOLEAN else target.format.ring
            slots.append(_Slot(at, "value", RingLayout(width, spec.shape)))
            slots += [_Slot(at, "nan", RingLayout(1, spec.shape))] * spec.missing
        return slots


def split(arrays: Sequence[RingArray], seed: bytes, parties: Sequence[str]) -> dict[str, bytes]:
    """Each party's share. Any but one of them are streams of the seed, and so tell nothing."""
    pieces: dict[str, list[Any]] = {name: [] for name in parties}
    for at, array in enumerate(arrays):
        labels = (f"addend {at} {party}".encode() for party in range(1, len(parties)))
        seeds = (blake2b(label, key=seed, digest_size=SEED_BYTES).digest() for label in labels)
        masks = [array.layout.expand(each) for each in seeds]
        for name, addend in zip(parties, [reduce(sub, masks, array), *masks], strict=True):
            pieces[name].append(addend.pack())
    return {name: b"".join(packed) for name, packed in pieces.items()}
