"""From addends that a stranger made to Secrets that keep their declared ranges.

A contributor splits each value into one addend for each party. Each party enters its addend as an
input of its own, and the value is their sum. So the sharing is a proper one, with fresh masks,
whatever was sent: addends that do not fit together merely give some element of the ring.

Every element is then compared with both ends of its range, at the ring's full width, also in rows
that do not count and beneath missing cells. The parties learn one bit for each contributor: whether
any of its elements failed. They replace such a contributor's rows by padding.

Cost: for each number, an input from each party and two signs. The rounds grow as the logarithm of
one contributor's size.
"""

from functools import reduce
from operator import add

import numpy as np

from engine.compiler.builder import EVERYONE, INPUTS, Builder, Wire
from engine.compiler.context import Lowering
from engine.compiler.inputs import whole_range
from engine.compiler.interval import Format, Interval
from engine.compiler.number import Number
from engine.compiler.schedule import Payer, Port, Schedule
from engine.compiler.target import Target
from engine.compiler.timeline import arrange, seal
from engine.graph.inputs import Input
from engine.graph.ir import DType
from engine.graph.program import Program
from engine.protocols.primitive import local
from engine.protocols.registry import PROTOCOLS
from engine.ring.array import RingArray

_KNOWN_TO_ALL = local(lambda ctx, x: x)


def allowed_range(format: Format, spec: Input) -> Interval:
    """As for an owner's input."""
    if spec.range is None or spec.dtype is DType.BOOLEAN:
        return whole_range(format, spec, checks=False)
    return format.declared(spec.dtype, *spec.range[0])


def padding(format: Format, spec: Input) -> int:
    """The allowed encoding that is nearest to 0."""
    return Interval(0, 0).clip(allowed_range(format, spec)).low


def compile_screening(program: Program, target: Target) -> Schedule:
    """The inputs hold equally many rows of each contributor, one contributor after the other.

    The outputs are those arrays again, then who failed, and then each table's rows' contributors.
    """
    parties, format = len(target.parties), target.format
    builder = Builder(PROTOCOLS[target.protocol], parties)
    ctx = Lowering(builder, format, checks=True)
    failed_slot, *numberings = program.outputs[len(program.specs) :]
    (count,) = failed_slot.type.shape
    whole_ring = Interval(-(1 << format.ring - 1), (1 << format.ring - 1) - 1)

    def port(wires: dict[str, Wire], dtype: DType, range: Interval) -> Port:
        return Port({name: x.register for name, x in wires.items()}, format.scale(dtype), range)

    def summed(addend: Wire) -> Wire:
        return reduce(add, (builder.share(builder.hand_to(addend, p)) for p in range(parties)))

    def by_contributor(x: Wire) -> Wire:
        return x.reshape((count, x.size // count))

    inputs, outputs, arrays, faults = [], [], [], []
    with builder.charging(Payer(INPUTS)):
        for spec in program.specs:
            widths = {"value": 1 if spec.dtype is DType.BOOLEAN else format.ring}
            widths |= {"nan": 1} if spec.missing else {}
            addends = {n: builder.parameter(spec.shape, w, EVERYONE) for n, w in widths.items()}
            inputs.append(port(addends, spec.dtype, whole_ring))
            arrays.append({name: by_contributor(summed(x)) for name, x in addends.items()})
            if spec.dtype is not DType.BOOLEAN:
                value = Number(
                    arrays[-1]["value"], spec.dtype, format.scale(spec.dtype), whole_ring
                )
                faults.append(ctx.outside(value, allowed_range(format, spec)))

        failed = builder.share(builder.integer(0, 1)).broadcast((count,))
        if faults:
            bits = builder.concatenate(faults, 1)
            failed = (ctx.nans.any(bits, bits.shape, 1) or failed).reshape((count,))
        failed = builder.open(failed, tuple(range(parties)))
        passed = ~builder.call("known", _KNOWN_TO_ALL, [failed], (count,), 1, EVERYONE)

        for spec, wires in zip(program.specs, arrays, strict=True):
            kept = {}
            for name, x in wires.items():
                filler = builder.integer(padding(format, spec) * (name == "value"), x.width)
                kept[name] = builder.where(passed.reshape((count, 1)), x, filler)
            kept = {name: builder.share(x).reshape(spec.shape) for name, x in kept.items()}
            outputs.append(port(kept, spec.dtype, allowed_range(format, spec)))
        outputs.append(port({"value": failed}, DType.BOOLEAN, Interval(0, 1)))
        numbers = builder.constant(RingArray.from_ints(np.arange(count)[:, None], format.ring))
        for slot in numberings:
            (rows,) = slot.type.shape
            column = builder.share(numbers).broadcast((count, rows // count)).reshape((rows,))
            outputs.append(port({"value": column}, DType.INTEGER, Interval(0, count - 1)))

    first, last = ([r for x in ports for r in x.registers.values()] for ports in (inputs, outputs))
    main = arrange(first, builder.finish(), last)
    return Schedule(main, tuple(inputs), tuple(outputs), seal(main), ())
