"""Thousands of separate products in one ciphertext, ending in additive shares modulo 2^k.

Modulo a prime t that is 1 modulo 2N, a polynomial is its values at N roots, its *slots*, and a
product of polynomials multiplies slot by slot. No power of two has slots. So the parties multiply
their k-bit operands as signed integers, modulo each of several primes t, whose product is P. The
key's holder sends one or two operands u, and the evaluator has a v for each. It returns

    x + R  modulo each t,   where x is the sum of the u v, and R is a random integer.

The holder finds x + R by the Chinese remainder theorem. The shares are x + R and -R, modulo 2^k.

    k                                               64          128          256
    primes t, each just below 2^50                   4            7           12
    x is within +-                               2^127        2^255        2^511
    R is uniform within +-                       2^198        2^348        2^598
    distance a slot, from the mask               2^-72        2^-94        2^-88
    distance a slot, from the noise            2^-77.5      2^-76.7      2^-75.9
    bytes a slot, with two operands                260          455          780
    and with one                                   160          280          480

Any other k takes the fewest primes that keep the mask's distance within 2^-72.

**Privacy.** The evaluator sees only ciphertexts, at N = 8192 and q just below 2^200, and the
guidelines allow 2^214. The holder sees a reply for each t, which is made of three things.

1. Its plaintext follows from x + R. With R uniform on 2^L integers, that is within a statistical
   distance of |x| / 2^L of R alone, which says nothing of v. Every slot has its own R, also the
   slots that are thrown away.
2. Its noise depends on v. A coefficient has the sum of w * (e - r) over at most 2N terms, where w
   is a coefficient of v's polynomial, from 0 to t, e is an error, at most 21, and r is what
   encoding rounded off, from 0 to 1. The encryption of zero and the mask's rounding add less than
   42 N + 22. That is below 2^68.5 whatever the operands are, so they need be neither uniform nor
   independent. Flooding is uniform within +-2^147, which leaves a distance of 2^-79.5 for each
   coefficient. A slot costs one coefficient for each t.
3. Its c1 is hidden by a fresh encryption of zero, under the RLWE assumption.

`distance` adds up the first two, and a job counts it against `MAX_DISTANCE` with its matrices'.

**Exactness.** In units of q / t, which is over 2^149.99, decryption is right while the noise is
below 1/2. Flooding takes 0.1251. A reply rounds c0 to 56 bits, which takes 2^-7, and c1 to 64 bits,
which after the product with the secret takes at worst N * 2^-15 = 1/4. All else is below 2^-80, so
the total is under 0.39. And x + R is within P / 4 and a hair, so it never wraps.
"""

from collections.abc import Sequence
from functools import cache
from math import prod

import numpy as np

from engine.preprocessing.rlwe.parameters import ERROR_COINS, Parameters
from engine.preprocessing.rlwe.scheme import Encoded, Evaluator, Plaintexts, SecretKey
from engine.ring import prg
from engine.ring.array import RingArray, RingLayout
from engine.ring.kernels import Array
from engine.ring.residues import ResidueRing

SLOTS = 8192
_PRIME_BITS = 50
_MASK_SPARE_BITS = 72

# The largest primes below 2^50 that are 1 modulo 2N. Four make q, and the others are the t.
PARAMETERS = Parameters(
    width=_PRIME_BITS,
    degree=SLOTS,
    primes=(0x3FFFFFFFFC001, 0x3FFFFFFFCC001, 0x3FFFFFFEF4001, 0x3FFFFFFE94001),
    flooding_bits=148,
    max_terms=2 * SLOTS,
)
_PLAIN_PRIMES = (
    0x3FFFFFFE74001,
    0x3FFFFFFDF0001,
    0x3FFFFFFD48001,
    0x3FFFFFFD20001,
    0x3FFFFFFD18001,
    0x3FFFFFFD0C001,
    0x3FFFFFFCD0001,
    0x3FFFFFFC70001,
    0x3FFFFFFC6C001,
    0x3FFFFFFBEC001,
    0x3FFFFFFBD4001,
    0x3FFFFFFBBC001,
)


def primes_for(width: int) -> tuple[int, ...]:
    if not 0 < width <= 256:
        raise ValueError(f"a ring's width is 1 to 256 bits, not {width}")
    return _PLAIN_PRIMES[: -(-(2 * width + _MASK_SPARE_BITS) // _PRIME_BITS)]


def mask_bits(width: int) -> int:
    """Of a signed number."""
    return prod(primes_for(width)).bit_length() - 1


def distance(width: int) -> float:
    """Bounds the statistical distance that one reply adds, with all its slots and primes."""
    noise = (PARAMETERS.max_terms * (ERROR_COINS + 1) << _PRIME_BITS) + PARAMETERS.fresh_noise
    flooded = len(primes_for(width)) * noise / 2.0**PARAMETERS.flooding_bits
    return SLOTS * (flooded + 2.0 ** (2 * width - 1 - mask_bits(width)))


def request_bytes(width: int, operands: int) -> int:
    return len(primes_for(width)) * operands * PARAMETERS.ciphertext_bytes


def reply_bytes(width: int) -> int:
    return len(primes_for(width)) * PARAMETERS.reply_bytes(SLOTS)


def encrypt(key: SecretKey, operands: Sequence[RingArray]) -> Array:
    """For each prime, a ciphertext of each operand."""
    plain = _plain_ring(primes_for(_width_of(operands)))
    encoded = [_encode(plain, x.data, x.width) for x in operands]
    return key.encrypt_encoded([each for row in zip(*encoded, strict=True) for each in row])


def evaluate(
    evaluator: Evaluator, request: Array, operands: Sequence[RingArray]
) -> tuple[Array, RingArray]:
    """The reply, and our share of the sum of each encrypted operand times ours."""
    width, ring, everywhere = _width_of(operands), PARAMETERS.ring, np.arange(SLOTS)
    plain, bits = _plain_ring(primes_for(width)), mask_bits(width)
    masks = prg.expand(prg.private_seed(), SLOTS * ((bits + 7) // 8)).reshape(SLOTS, -1)
    factors = [_coefficients(plain, x.data, width) for x in operands]
    parts = zip(_parts(request, len(plain.primes)), _encode(plain, masks, bits), strict=True)
    plaintexts, replies = ring.empty(len(operands), 1), []
    for prime, (part, mask) in enumerate(parts):
        for plaintext, factor in zip(plaintexts[:, 0], factors, strict=True):
            ring.assign(plaintext, factor[prime], _PRIME_BITS + 1)
            ring.transform(plaintext)
        sums = evaluator.multiply(evaluator.load(part, (1, len(operands))), Plaintexts(plaintexts))
        replies.append(evaluator.reply(sums[0, :, 0], everywhere, mask))
    size = (width + 7) // 8
    low = RingLayout(8 * size, (SLOTS,)).unpack(masks[:, :size].ravel())
    return np.concatenate(replies), -low.resize(width)


def decrypt(key: SecretKey, reply: Array, width: int) -> RingArray:
    """Our share."""
    plain = _plain_ring(primes_for(width))
    x = plain.empty()
    for t, row, part in zip(plain.primes, x, _parts(reply, len(plain.primes)), strict=True):
        # The nearest m to phase * t / 2^64 is (phase * t - r) / 2^64, for a signed remainder r.
        remainders = key.phase(part) * t
        _plain_ring((t,)).assign(row[None], remainders.data, 64, -pow(2, -64, t))
    plain.transform(x)
    return plain.low_bits(x, width)


@cache
def _plain_ring(primes: tuple[int, ...]) -> ResidueRing:
    return ResidueRing(SLOTS, primes)


def _coefficients(plain: ResidueRing, numbers: Array, bits: int, factor: int = 1) -> Array:
    """For each prime, those of the polynomial whose slots hold signed numbers times a factor."""
    x = plain.empty()
    plain.assign(x, numbers, bits, factor)
    plain.transform_back(x)
    return x


def _encode(plain: ResidueRing, numbers: Array, bits: int) -> list[Encoded]:
    remainders = _coefficients(plain, numbers, bits, PARAMETERS.ring.modulus)
    return [Encoded(r, _PRIME_BITS + 1, t) for r, t in zip(remainders, plain.primes, strict=True)]


def _parts(message: Array, count: int) -> list[Array]:
    if message.size % count:
        raise ValueError(f"a message of {message.size} bytes is not one for {count} primes")
    return np.split(message, count)


def _width_of(operands: Sequence[RingArray]) -> int:
    """More than two operands would pass the bounds on the noise and on x."""
    if len(operands) not in (1, 2) or any(
        x.layout != (operands[0].width, (SLOTS,)) for x in operands
    ):
        raise ValueError(f"expected one or two operands of {SLOTS} numbers, not {operands}")
    return operands[0].width
