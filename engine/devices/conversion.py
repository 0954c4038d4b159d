"""Between Paillier ciphertexts and shares. Neither way shows a value to anyone.

A *holder* has the ciphertexts and the *keeper* has the key. In both directions the keeper sees only
x + r, over the integers, where the holder has drawn r from a range at least 2^44 times that of x.
Those integers are too long for a plan, so they enter and leave it in limbs.

To shares: the holder adds r under encryption, and the keeper decrypts. The plan subtracts, by
Horner's rule from the top limb. Each partial result is x's leading part, give or take 1, so it
overflows only if x is out of range, and the plan's checks then mark it.

To ciphertexts: the plan cuts x into limbs and opens each, plus a mask, to the keeper. The keeper
encrypts their sum, and the holder subtracts r under encryption. Without checks, the masks cover
only an x that is in range.

Marks cross unseen, as one more masked number. To ciphertexts, it is a bit that says whether any
element is faulty or NaN, and then all limbs are 0. To shares, it is the array's fault count, and
unless that is 0 the plan marks every element.
"""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from engine.compiler.interval import Format
from engine.devices.paillier import EncryptedArray, PublicKey
from engine.devices.paillier.encoding import objects
from engine.devices.secure import SecureDevice, specs_of
from engine.devices.steps import ScriptStep
from engine.errors import InputError
from engine.graph.dtypes import Array, is_single
from engine.graph.inputs import SHARED, Input
from engine.graph.precision import precision_for
from engine.graph.reference import draw
from engine.runtime.roster import format_of
from engine.runtime.secret import without_marks

_HIDING_BITS = 64
_LIMB_IN = 48
_LIMB_OUT, _MASK_BITS, _WHOLE_LIMBS = 16, 61, 4


async def to_shares(
    step: ScriptStep,
    secure: SecureDevice,
    holder: str,
    keeper: str,
    own: Callable[[], EncryptedArray],
) -> Any:
    parts: list[EncryptedArray] = []
    masks: list[Array] = []

    def describe() -> Any:
        parts.extend(own().parted())
        x = parts[0]
        return [(part.shape, part.scale) for part in parts], x.bits + _HIDING_BITS, x.is_real

    def masked() -> list[EncryptedArray]:
        for x in parts:
            masks.append(objects([secrets.randbits(bits) for _ in range(x.size)], x.shape))
        return [x.plus_integers(mask, bits) for x, mask in zip(parts, masks, strict=True)]

    def decrypted() -> dict[str, Any]:
        key = step.state.private_keys[received[0].key.id]
        return {"totals": in_limbs(map(key.decrypt_integers, received))}

    def count(scale: int) -> int:
        return int(bits + 1 - scale) // _LIMB_IN + 1

    def in_limbs(arrays: Iterable[Array]) -> list[dict[str, Array]]:
        pairs = zip(arrays, forms, strict=True)
        return [_cut(x, scale, count(scale), pieces) for x, (_, scale) in pairs]

    def difference(totals: Any, masks: Any) -> Any:
        total, mask = totals[0], masks[0]
        whole = total["whole"][0] - mask["whole"][0]
        for limb in total["whole"][1:] - mask["whole"][1:]:
            whole = whole * (1 << _LIMB_IN) + limb
        if len(totals) > 1:  # An index out of bounds is a fault, and a sum passes it on.
            faulty = (totals[1]["whole"] != masks[1]["whole"]).any().astype(int)
            whole = whole + np.take(faulty[None], faulty)
        if not is_real:
            return whole
        first, *finer = total["fraction"] - mask["fraction"]
        return whole + first + sum(x * 2.0 ** (-_LIMB_IN * at) for at, x in enumerate(finer, 1))

    pieces = -(-_format_for(step, float).fraction_bits // _LIMB_IN)
    forms, bits, is_real = await step.send(holder, step.parties, describe)
    received = await step.send(holder, [keeper], masked)
    # Within jobs, since the others give up on a party that takes long to join the next.
    inputs = await step.at(keeper, decrypted) or {}
    inputs |= await step.at(holder, lambda: {"masks": in_limbs(masks)}) or {}
    with step.or_withdraw():
        specs = {
            name: [
                {
                    "whole": Input(owner, (count(scale), *shape), int, (-1, 1 << _LIMB_IN)),
                    "fraction": Input(owner, (pieces, *shape), float, (1, 2)),
                }
                for shape, scale in forms
            ]
            for name, owner in (("totals", keeper), ("masks", holder))
        }
    return await secure.run(step, difference, specs, inputs, SHARED)


def _cut(integers: Array, scale: int, count: int, pieces: int) -> dict[str, Array]:
    """The limbs of the whole part, from the top, of which the first has the sign; and the rest.

    That comes in pieces that a float holds exactly, each plus 1, so that none is refused as tiny.
    """
    flat, one = integers.ravel(), 1 << _LIMB_IN
    limbs = [flat >> scale + _LIMB_IN * at for at in reversed(range(count))]
    whole = np.array([limbs[0], *(limb % (1 << _LIMB_IN) for limb in limbs[1:])], np.int64)
    digits = [(flat << _LIMB_IN * at >> scale) % one for at in range(1, pieces + 1)]
    fraction = 1 + np.array(digits, float) / one
    return {
        "whole": whole.reshape(count, *integers.shape),
        "fraction": fraction.reshape(pieces, *integers.shape),
    }


async def to_ciphertexts(
    step: ScriptStep, secure: SecureDevice, holder: str, keeper: str, key: PublicKey, x: Any
) -> Any:
    """The result is at the holder."""
    is_real = x.dtype.kind == "f"
    digits = _fraction_digits(_format_for(step, x.dtype)) if is_real else []
    scale = sum(digits)
    shifts = [scale + _LIMB_OUT * at for at in range(_WHOLE_LIMBS)]
    shifts += [scale - end for end in np.cumsum(digits, dtype=int).tolist()]
    bits, shape = max(shifts) + _MASK_BITS + 2, (len(shifts), *x.shape)

    def in_limbs(x: Any) -> Any:
        whole = np.floor(x).astype(int) if is_real else x.astype(int)
        limbs = [whole >> _LIMB_OUT * at for at in range(_WHOLE_LIMBS)]
        limbs = [limb % (1 << _LIMB_OUT) for limb in limbs[:-1]] + limbs[-1:]
        rest = x - whole
        for count in digits:
            rest = rest * (1 << count)
            limbs.append(np.floor(rest).astype(int))
            rest = rest - limbs[-1]
        return np.stack(limbs)

    def masked(limbs: Any, marks: Any, masks: Any) -> Any:
        if not marks:
            return [limbs + masks[0]]
        faulty = np.stack([mark.any() for mark in marks]).any()
        return [np.where(faulty, 0, limbs) + masks[0], faulty + masks[1]]

    def joined(limbs: Array) -> Array:
        flat = limbs.reshape(len(shifts), -1).astype(object)
        return np.reshape(
            sum(limb << shift for limb, shift in zip(flat, shifts, strict=True)), x.shape
        )

    def encrypted() -> list[EncryptedArray]:
        flags = [key.encrypt_integers(flag, 0, _MASK_BITS + 1, False) for flag in opened[1:]]
        return [key.encrypt_integers(joined(opened[0]), scale, bits, is_real), *flags]

    def unmasked() -> EncryptedArray:
        masks = inputs["masks"]
        total: EncryptedArray = totals[0].plus_integers(-joined(masks[0]), bits)
        return total.flagged(totals[1].plus_integers(-masks[1], _MASK_BITS)) if marks else total

    specs = specs_of({"x": x})
    if specs["x"].missing and not step.settings.checks:  # Then it is public, and would become 0.
        raise InputError("Ciphertexts cannot hold NaN. Fill it in first, as with np.nan_to_num.")
    # In a plan of its own, since cutting may itself fault, and a plan cannot read its own marks.
    limbs, marks = without_marks(await secure.run(step, in_limbs, specs, {"x": x}, SHARED))
    inputs: dict[str, Any] = {"limbs": limbs, "marks": marks}
    shapes, limits = [shape, ()] if marks else [shape], (0, (1 << _MASK_BITS) - 1)
    specs = specs_of(inputs) | {"masks": [Input(holder, each, int, limits) for each in shapes]}
    if step.me == holder:
        inputs["masks"] = [draw(shape=each, bits=_MASK_BITS) for each in shapes]
    opened = await secure.run(step, masked, specs, inputs, keeper)
    totals = await step.send(keeper, [holder], encrypted)
    return await step.at(holder, unmasked)


def _format_for(step: ScriptStep, dtype: Any) -> Format:
    """Of a plan whose real inputs have this dtype."""
    return format_of(step.settings, precision_for([("x", is_single(dtype))], True, False))


def _fraction_digits(format: Format) -> list[int]:
    """How many bits each limb of the fraction takes: no more than a real has room for."""
    size = min(_LIMB_OUT, format.whole_bits - 2)
    return [min(size, format.fraction_bits - at) for at in range(0, format.fraction_bits, size)]
