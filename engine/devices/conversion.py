"""Between Paillier ciphertexts and shares. Neither way shows a value to anyone.

A *holder* has the ciphertexts and the *keeper* has the key. In both directions the keeper sees only
x + r, over the integers, where the holder has drawn r from a range at least 2^44 times that of x.
Those integers are too long for a plan, so they enter and leave it in limbs.

To shares: the holder adds r under encryption, and the keeper decrypts. The plan subtracts, by
Horner's rule from the top limb. Each partial result is x's leading part, give or take 1, so it
overflows only if x is out of range, and the plan's checks then mark it.

To ciphertexts: the plan cuts x into limbs and opens each, plus a mask, to the keeper. The keeper
encrypts their sum, and the holder subtracts r under encryption. As that plan's receiver, the keeper
learns which elements are faulty or NaN. Without checks, the masks cover only an x that is in range.
"""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.compiler.interval import Format
from engine.devices.secure import Secure, specs_of
from engine.devices.steps import Step
from engine.errors import InputError, RangeError
from engine.graph.dtypes import Array
from engine.graph.inputs import SHARED, Input
from engine.graph.meanings import draw
from engine.protocols.paillier import EncryptedArray, PublicKey

_HIDING_BITS = 64
_LIMB_IN = 48
_LIMB_OUT, _MASK_BITS, _WHOLE_LIMBS = 16, 61, 4


async def to_shares(
    step: Step, secure: Secure, holder: str, keeper: str, own: Callable[[], EncryptedArray]
) -> Any:
    kept: dict[str, Any] = {}

    def describe() -> Any:
        x = kept["x"] = own()
        return x.shape, x.scale, x.bits + _HIDING_BITS, x.is_real

    def masked() -> EncryptedArray:
        x: EncryptedArray = kept["x"]
        kept["mask"] = _integers([secrets.randbits(bits) for _ in range(x.size)], shape)
        return x.plus_integers(kept["mask"], bits)

    def decrypted() -> dict[str, Any]:
        key = step.seat.private_keys[received.key.id]
        return {"total": _cut(key.decrypt_integers(received), scale, count)}

    def difference(total: Any, mask: Any) -> Any:
        whole = total["whole"][0] - mask["whole"][0]
        for limb in total["whole"][1:] - mask["whole"][1:]:
            whole = whole * (1 << _LIMB_IN) + limb
        return whole + (total["fraction"] - mask["fraction"]) if is_real else whole

    shape, scale, bits, is_real = await step.send(holder, step.parties, describe)
    count = (bits + 1 - scale) // _LIMB_IN + 1
    received = await step.send(holder, [keeper], masked)
    # Within jobs, since the others give up on a party that takes long to join the next.
    inputs = await step.at(keeper, decrypted) or {}
    inputs |= await step.at(holder, lambda: {"mask": _cut(kept["mask"], scale, count)}) or {}
    with step.or_withdraw():
        specs = {
            name: {
                "whole": Input(owner, (count, *shape), int, (-1, 1 << _LIMB_IN)),
                "fraction": Input(owner, shape, float, (0, 1)),
            }
            for name, owner in (("total", keeper), ("mask", holder))
        }
    return await secure.run(step, difference, specs, inputs, SHARED)


def _integers(values: list[int], shape: tuple[int, ...]) -> Array:
    return np.array(values, object).reshape(shape)


def _cut(integers: Array, scale: int, count: int) -> dict[str, Array]:
    """The limbs of the whole part, from the top, of which the first has the sign; and the rest."""
    flat, one = integers.ravel(), 1 << scale
    limbs = [flat >> scale + _LIMB_IN * at for at in reversed(range(count))]
    whole = np.array([limbs[0], *(limb % (1 << _LIMB_IN) for limb in limbs[1:])], np.int64)
    fraction = np.array(flat % one / one, float)
    return {
        "whole": whole.reshape(count, *integers.shape),
        "fraction": fraction.reshape(integers.shape),
    }


async def to_ciphertexts(
    step: Step, secure: Secure, holder: str, keeper: str, key: PublicKey, x: Any
) -> Any:
    """The result is at the holder."""
    is_real = x.dtype.kind == "f"
    digits = _fraction_digits(step.target.format) if is_real else []
    scale = sum(digits)
    shifts = [scale + _LIMB_OUT * at for at in range(_WHOLE_LIMBS)]
    shifts += [scale - end for end in np.cumsum(digits, dtype=int).tolist()]
    bits, shape = max(shifts) + _MASK_BITS + 2, (len(shifts), *x.shape)

    def masked_limbs(x: Any, masks: Any) -> Any:
        whole = np.floor(x).astype(int) if is_real else x.astype(int)
        limbs = [whole >> _LIMB_OUT * at for at in range(_WHOLE_LIMBS)]
        limbs = [limb % (1 << _LIMB_OUT) for limb in limbs[:-1]] + limbs[-1:]
        rest = x - whole
        for count in digits:
            rest = rest * (1 << count)
            limbs.append(np.floor(rest).astype(int))
            rest = rest - limbs[-1]
        return np.stack(limbs) + masks

    def joined(limbs: Array) -> Array:
        flat = limbs.reshape(len(shifts), -1).astype(object)
        return np.reshape(
            sum(limb << shift for limb, shift in zip(flat, shifts, strict=True)), x.shape
        )

    inputs = {"x": x}
    specs = specs_of(inputs) | {"masks": Input(holder, shape, int, (0, (1 << _MASK_BITS) - 1))}
    if specs["x"].missing and not step.target.checks:  # Then it is public, and would become 0.
        raise InputError("Ciphertexts cannot hold NaN. Fill it in first, as with np.nan_to_num.")
    if step.me == holder:
        inputs["masks"] = draw(shape=shape, bits=_MASK_BITS)
    with step.or_withdraw(RangeError):  # Only the keeper sees a fault.
        opened = await secure.run(step, masked_limbs, specs, inputs, keeper)
    total = await step.send(
        keeper, [holder], lambda: key.encrypt_integers(joined(opened), scale, bits, is_real)
    )
    return await step.at(holder, lambda: total.plus_integers(-joined(inputs["masks"]), bits))


def _fraction_digits(format: Format) -> list[int]:
    """How many bits each limb of the fraction takes: no more than a real has room for."""
    size = min(_LIMB_OUT, format.whole_bits - 2)
    return [min(size, format.fraction_bits - at) for at in range(0, format.fraction_bits, size)]
