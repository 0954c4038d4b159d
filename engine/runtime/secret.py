"""A result that stays shared, and the file in which a party keeps its part.

The file is safetensors: one byte tensor for each part of the value and of its marks, packed as on
the wire, and one JSON text with the format's version, the public facts and a checksum. A file of
version 2 does not say whether its reals are float32 or computed, and one of version 1 has no
verdict either.
"""

import json
import os
from dataclasses import dataclass, replace
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from engine.compiler.interval import BIT, Format, Interval
from engine.config.settings import Settings
from engine.errors import ConfigError, InputError
from engine.files.durable import replacing
from engine.graph.dtypes import NUMPY
from engine.graph.ir import DType, Shape, TensorType
from engine.graph.type_rules import check_shape
from engine.protocols.registry import PROTOCOLS
from engine.protocols.share import Share, Words
from engine.ring.array import RingLayout

FORMAT_VERSION = 3
_METADATA = "hushring secret"
_MARKS = ("fault", "nan", "verdict")
_MALFORMED = (ConfigError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """What a Secret holds. Users never see it, so `asdict` and the like cannot reach a share."""

    id: str
    party: str
    roster: tuple[str, ...]
    settings: dict[str, Any]
    type: TensorType
    range: Interval
    shares: dict[str, Words]
    """Of "value", and of each kind of mark that it may carry; see `Port.registers`."""
    single: bool = False
    """Whether it is a real of a float32 plan."""
    computed: bool = False
    """Whether it has rounding noise, as an input has not; see `compiler.ties`."""

    @property
    def format(self) -> Format:
        return Format(self.settings["ring"], self.settings["fraction_bits"])


class Secret:
    """One party's part of a shared array. Alone, it says nothing of the values.

    It comes from a run with a `SHARED` output, or from `Secret.load`, and never changes.
    """

    __slots__ = ("_part",)

    def __init__(self, part: Part, /) -> None:
        if not isinstance(part, Part):
            raise InputError("A Secret comes from a run with a SHARED output, or Secret.load.")
        self._part = part

    @property
    def id(self) -> str:
        """Public, and the same in every party's part."""
        return self._part.id

    @property
    def party(self) -> str:
        return self._part.party

    @property
    def roster(self) -> tuple[str, ...]:
        return self._part.roster

    @property
    def settings(self) -> dict[str, Any]:
        """The protocol, ring, fraction_bits and checks of the run that made it."""
        return dict(self._part.settings)

    @property
    def shape(self) -> Shape:
        return self._part.type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self._part.single else NUMPY[self._part.type.dtype])

    @property
    def range(self) -> tuple[float, float]:
        """What the plan that made it shows of its values."""
        scale = self._part.format.scale(self._part.type.dtype)
        low, high = self._part.range.low, self._part.range.high
        return (low / 2**scale, high / 2**scale) if scale else (low, high)

    @property
    def marks(self) -> tuple[str, ...]:
        """The kinds of mark that its elements may carry, of "fault" and "nan"."""
        kinds = {"fault" if name == "verdict" else name for name in self._part.shares}
        return tuple(mark for mark in _MARKS if mark in kinds)

    def __repr__(self) -> str:
        return f"<Secret {self.id[:12]}: {self._part.type.dtype} {self.shape}, {self.party}'s part>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise InputError("A pickle would carry the Secret's shares along. Use secret.save.")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise InputError("A Secret is one party's part of an array. Open it with party.reveal.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this part to a file that only its owner can read, replacing it atomically."""
        from safetensors.numpy import save

        facts, tensors = contents_of(self)
        text = json.dumps({**facts, "checksum": _checksum(facts, tensors)})
        try:
            with replacing(Path(path)) as file:
                file.write(save(tensors, {_METADATA: text}))
        except OSError as error:
            raise InputError(f"Cannot write the Secret to {path}: {error.strerror}.") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        from safetensors import SafetensorError, safe_open

        try:
            Path(path).open("rb").close()  # safetensors' own errors do not give the cause
            with safe_open(os.fspath(path), "numpy") as file:
                facts = json.loads((file.metadata() or {})[_METADATA])
                if facts["version"] > FORMAT_VERSION:
                    raise InputError(f"{path} was saved by a later release. Upgrade to read it.")
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if facts.pop("checksum") != _checksum(facts, tensors):
                raise ValueError
            return cls(secret_from(facts, tensors)._part)
        except OSError as error:
            raise InputError(f"Cannot read the Secret {path}: {error.strerror or error}.") from None
        except (SafetensorError, *_MALFORMED):
            raise InputError(f"{path} is no saved Secret, or it is damaged.") from None


def contents_of(secret: Secret) -> tuple[dict[str, Any], dict[str, Any]]:
    """What its file holds: the public facts, and the shares as byte tensors."""
    tensors = {
        f"{name}.{number}": part.pack()
        for name, share in secret._part.shares.items()
        for number, part in enumerate(share.parts)
    }
    facts = {
        "version": FORMAT_VERSION,
        "id": secret.id,
        "party": secret.party,
        "roster": secret.roster,
        "settings": secret.settings,
        "shape": secret.shape,
        "dtype": secret._part.type.dtype,
        "range": [secret._part.range.low, secret._part.range.high],
        "marks": _marks_of(secret._part),
        "single": secret._part.single,
        "computed": secret._part.computed,
    }
    return facts, tensors


def secret_from(facts: dict[str, Any], tensors: dict[str, Any]) -> Secret:
    """The inverse of `contents_of`. It trusts nothing."""
    kind = TensorType(tuple(facts["shape"]), DType(facts["dtype"]))
    check_shape(kind.shape)
    settings = {n: facts["settings"][n] for n in ("protocol", "ring", "fraction_bits", "checks")}
    id, party, roster = facts["id"], facts["party"], tuple(facts["roster"])
    resolved, (low, high) = Settings.resolve(settings, len(roster)), facts["range"]
    single = facts["version"] > 2 and facts["single"]
    computed = kind.dtype is DType.REAL and facts.get("computed") is not False
    if not (
        resolved.ring is not None
        and (single is False or (single is True and kind.dtype is DType.REAL))
        and all(isinstance(text, str) and text.isprintable() for text in (id, *roster))
        and party in roster
        and all(value == getattr(resolved, name) for name, value in settings.items())
        and type(low) is type(high) is int
        and -(1 << resolved.ring) <= low <= high <= 1 << resolved.ring
    ):
        raise ValueError
    widths = {"value": 1 if kind.dtype is DType.BOOLEAN else settings["ring"]}
    widths |= {mark: 1 for mark in _MARKS if mark in facts["marks"]}
    shares = {}
    for name, width in widths.items():
        shape = () if name == "verdict" else kind.shape
        parts = [tensors[f"{name}.{n}"] for n in range(PROTOCOLS[settings["protocol"]].parts)]
        if any(8 * part.nbytes < prod(shape) * width for part in parts):
            raise ValueError
        shares[name] = Share(*map(RingLayout(width, shape).unpack, parts))
    bounds = Interval(low, high)
    return Secret(Part(id, party, roster, settings, kind, bounds, shares, single, computed))


def without_marks(secret: Secret) -> tuple[Secret, list[Secret]]:
    """The bare value, and each kind of mark as a boolean Secret that a plan can compute on.

    Beneath a mark the value is arbitrary, so that plan must first select it away.
    """
    part = secret._part

    def alone(name: str, **changes: Any) -> Secret:
        shares = {"value": part.shares[name]}
        return Secret(replace(part, id=f"{part.id} {name}", shares=shares, **changes))

    types = {m: TensorType(part.shares[m].layout.shape, DType.BOOLEAN) for m in _marks_of(part)}
    return alone("value"), [
        alone(mark, type=bits, range=BIT, single=False, computed=False)
        for mark, bits in types.items()
    ]


def part_of(secret: Secret) -> Part:
    return secret._part


def _marks_of(part: Part) -> tuple[str, ...]:
    return tuple(mark for mark in _MARKS if mark in part.shares)


def _checksum(facts: dict[str, Any], tensors: dict[str, Any]) -> str:
    digest = sha256(json.dumps(facts, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name])
    return digest.hexdigest()
