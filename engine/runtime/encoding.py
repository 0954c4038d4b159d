"""Between users' arrays and registers: check and encode the inputs, and decode the outputs."""

from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from engine.compiler.interval import Format
from engine.compiler.schedule import Schedule
from engine.compiler.target import Target
from engine.config.protocols import TRAITS
from engine.errors import InputError, MismatchError, RangeError
from engine.graph.dtypes import Array
from engine.graph.inputs import PUBLIC, SHARED
from engine.graph.ir import DType, Graph
from engine.graph.nests import path_name
from engine.graph.precision import SINGLE_BITS
from engine.graph.program import InputSlot, Program
from engine.protocols.share import Share, Words
from engine.ring.array import RingArray, RingLayout
from engine.ring.encoding import decode, encode, to_int64
from engine.runtime.secret import Part, Secret, part_of
from engine.runtime.vanishing import require_digits

Shares = dict[str, Words]
"""By the names of `Port.registers`."""

_DESCRIBED = 50
"""So many inputs and outputs are spelt out in the terms. The plan's digest covers them all."""
_CONSTANTS = (
    "the plan's constants alone. Computed ones can differ in the last bit between machines: if "
    "that is the cause, let every party run the same plan file"
)
_described: WeakKeyDictionary[Program, dict[str, str | bytes]] = WeakKeyDictionary()


@dataclass
class EncodedInputs:
    """What one party brings to a job."""

    shares: dict[int, Shares] = field(default_factory=dict)
    terms: dict[str, str | bytes] = field(default_factory=dict)
    """What the others must have alike: the public inputs' digests and the Secrets' ids."""

    def registers(self, schedule: Schedule) -> list[Words | None]:
        """The main block's arguments. This object keeps no reference, so they can be freed."""
        registers: list[Words | None] = []
        for at, port in enumerate(schedule.inputs):
            shares = self.shares.pop(at, None)
            registers += [shares and (shares.get(n) or _unmarked(shares)) for n in port.registers]  # type: ignore[misc]
        return registers


def describe(program: Program) -> dict[str, str | bytes]:
    """Terms that say what differs, where two plans' digests would only say that they do."""
    if program in _described:
        return _described[program]
    terms: dict[str, str | bytes] = {}
    for name, spec in program.inputs[:_DESCRIBED]:
        limits = f" in {list(spec.range)[:4]}" if spec.range else ""
        terms[f"input {name}"] = (
            f"{spec.dtype_name} of shape {spec.shape}{limits} from {spec.owner}"
        )
    for path, table in program.argument_structure.tables()[:_DESCRIBED]:
        terms[f"the columns of {path_name(path)}, or their categories"] = table.schema
    for name, receivers, kind in program.outputs[:_DESCRIBED]:
        terms[f"output {name}"] = f"{kind.dtype} of shape {kind.shape} for {', '.join(receivers)}"
    outline = replace(program, graph=_without_constants(program.graph), state={})
    terms |= {"the plan": outline.digest.encode(), _CONSTANTS: program.digest.encode()}
    return _described.setdefault(program, terms)


def _without_constants(graph: Graph) -> Graph:
    def blank(value: Any) -> Any:
        if isinstance(value, Graph):
            return _without_constants(value)
        return "" if isinstance(value, np.ndarray) else value

    nodes = (replace(n, attrs={k: blank(v) for k, v in n.attrs.items()}) for n in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


def take_inputs(program: Program, given: dict[int, Any], target: Target, me: str) -> EncodedInputs:
    inputs = EncodedInputs()
    for at, value in given.items():
        slot = program.inputs[at]
        if slot.spec.owner == SHARED:
            inputs.shares[at] = _take_secret(slot, value, target, me)
            inputs.terms[f"the Secret for {slot.name}"] = value.id
            continue
        shares = inputs.shares[at] = _encode(slot, value, target, at in program.weights)
        if slot.spec.owner == PUBLIC:
            digest = sha256(b"".join(share.only.pack().tobytes() for share in shares.values()))
            inputs.terms[f"the public input {slot.name}"] = digest.digest()
    return inputs


def secret_settings(target: Target) -> dict[str, Any]:
    return {
        "protocol": target.protocol,
        "ring": target.format.ring,
        "fraction_bits": target.format.fraction_bits,
        "checks": target.checks,
    }


def give_outputs(
    program: Program,
    schedule: Schedule,
    registers: list[Words | None],
    target: Target,
    me: str,
    job_id: bytes,
) -> tuple[Any, RangeError | None]:
    """The result, and its fault. An output that the fault may lie in is 0."""
    leaves: list[Any] = []
    faulty: dict[str, int] = {}
    unread = iter(registers)
    for at, (slot, port) in enumerate(zip(program.outputs, schedule.outputs, strict=True)):
        shares = {name: share for name in port.registers if (share := next(unread))}
        if slot.receivers == (SHARED,):
            id = sha256(job_id + at.to_bytes(8, "big")).hexdigest()[:32]
            settings = secret_settings(target)
            single = slot.type.dtype is DType.REAL and target.significant_bits == SINGLE_BITS
            part = Part(id, me, target.parties, settings, slot.type, port.range, shares, single)
            leaves.append(Secret(replace(part, computed=port.computed)))
        elif me in slot.receivers:
            verdict = int(shares.pop("verdict").only.resize(64).data) if "verdict" in shares else 0
            if verdict:
                faulty[slot.name] = verdict
                shares = {"value": Share(shares["value"].only.layout.zeros())}
            leaves.append(decode_output(slot.type.dtype, port.scale, shares)[()])
        else:
            leaves.append(None)
    return program.assemble(leaves), _fault(faulty, target, schedule) if faulty else None


def decode_output(dtype: DType, scale: int, shares: Shares) -> Array:
    ring = shares["value"].only
    if dtype is DType.BOOLEAN:
        return _bits(ring)
    if dtype is DType.INTEGER:
        return np.array(to_int64(ring), order="C")
    reals = decode(ring, scale)
    if "nan" in shares:
        np.copyto(reals, np.nan, where=_bits(shares["nan"].only))
    return reals


def _unmarked(shares: Shares) -> Words:
    return shares["value"].map(lambda part: RingLayout(1, part.shape).zeros())


def _bits(ring: RingArray) -> Array:
    return np.array(ring.data & 1, bool, order="C")


def _encode(slot: InputSlot, value: Any, target: Target, is_weight: bool) -> Shares:
    (name, spec), format = slot, target.format
    if isinstance(value, Secret):
        raise InputError(f"Input {name} is given a Secret. Declare its owner as engine.SHARED.")
    array, shares = spec.checked(value, name), {}
    if spec.dtype is DType.BOOLEAN:
        return {"value": Share(RingArray.from_ints(array, 1))}
    if spec.missing:
        missing = np.isnan(array)
        shares["nan"] = Share(RingArray.from_ints(missing, 1))
        array = np.where(missing, 0.0, array)
    real = spec.dtype is DType.REAL
    bits = format.whole_bits if real else 62
    # A real this near to the limit would be rounded onto it.
    limit = min(2.0**bits - 2.0 ** (-format.fraction_bits - 1), 2.0**bits) if real else 1 << bits
    if array.size and (array.max() >= limit or array.min() <= -limit):
        position = np.argwhere((array >= limit) | (array <= -limit))[0].tolist() or ""
        advice = f" Use {_more_range(format)}, or other units." if real else ""
        raise InputError(
            f"Input {name}{position} is too large: {spec.dtype} values are in range below "
            f"{2.0**bits:.2g} with these settings.{advice}"
        )
    if real:
        if not is_weight:
            require_digits(array, name, target)
        return {"value": Share(encode(array, format.fraction_bits, format.ring)), **shares}
    return {"value": Share(RingArray.from_ints(array, format.ring))}


def _take_secret(slot: InputSlot, secret: Any, target: Target, me: str) -> Shares:
    name, spec = slot
    if not isinstance(secret, Secret):
        raise InputError(f"Input {name} is shared, so it takes a Secret from an earlier run.")
    if secret.party != me:
        raise InputError(f"The Secret for {name} is {secret.party}'s part, and this is {me}.")
    if part_of(secret).type != spec.type:
        raise InputError(
            f"The Secret for {name} is {part_of(secret).type.dtype} of shape {secret.shape}, "
            f"not the declared {spec.dtype} of shape {spec.shape}."
        )
    made = {"parties": secret.roster, **secret.settings}
    wanted = {"parties": target.parties, **secret_settings(target)}
    if target.converts:
        del wanted["ring"], wanted["fraction_bits"]
    for what, now in wanted.items():
        if made[what] != now:
            raise MismatchError(
                f"{me}'s Secret for {name} does not fit this run. No share has moved.",
                own=f"one made with {what} {made[what]}, where the run has {now}",
            )
    is_checked = target.checks or not TRAITS[target.protocol].hides
    if "nan" in secret.marks and not (spec.missing or is_checked):
        raise InputError(f"The Secret for {name} may hold NaN. Declare it with missing=True.")
    return part_of(secret).shares


def _fault(verdicts: dict[str, int], target: Target, schedule: Schedule) -> RangeError:
    first, *others = verdicts
    subject, causes = f"Output {first} is faulty", ""
    if schedule.culprits:
        position = (1 << 64) - verdicts[first] - 1
        origin = f"It began at {schedule.culprits[position]}."
        if position in schedule.causes:
            return RangeError(f"{subject}: {schedule.causes[position]}. {origin}")
    else:  # One verdict stands for all of this party's outputs.
        subject = "An output is faulty" if others else subject
        origin = 'To find the line, run the plan on sample data with protocol="clear".'
        causes = "".join(
            f" It may also be that {x}." for x in dict.fromkeys(schedule.causes.values())
        )
    format = target.format
    return RangeError(
        f"{subject}: a value overflowed, was divided by zero or left its domain.{causes} Reals "
        f"are in range below {2.0**format.whole_bits:.2g}, and integers below 2^62. A divisor "
        f"below {2.0**-format.fraction_bits:.2g} counts as zero. {_cures(format)} Or use other "
        f"units, or guard the operation's operands with np.where or np.clip. {origin}"
    )


def _cures(format: Format) -> str:
    if format.ring < 256:
        return "Ring 256 holds both larger and smaller reals."
    return "Fewer fraction bits hold larger reals, and more hold smaller ones."


def _more_range(format: Format) -> str:
    return "ring 256" if format.ring < 256 else "fewer fraction bits"
