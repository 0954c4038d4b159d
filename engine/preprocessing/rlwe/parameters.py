"""The parameter sets for matrices, and the account of the noise that they rest on.

Write N for the degree, q for the ciphertext modulus and t = 2^width. Secrets are uniform ternary,
and errors centred binomial: at most 21, with variance 10.5 (a deviation of 3.24). CONTRIBUTING.md
gives the largest q that the security guidelines allow for those, and the narrow set is at it.

    width                                          64          128          256
    N                                            8192        16384        32768
    q, just below                               2^214        2^350        2^600
    decryption is right below q / 2t, about     2^149        2^221        2^343
    flooding is uniform within +-F              2^148        2^220        2^342
    data-dependent noise, at worst             2^91.5      2^155.5      2^283.5
    its root mean square, at most              2^76.8      2^140.8      2^268.8
    statistical distance a coefficient        2^-72.2      2^-80.2      2^-74.2
    coefficients within a distance of 2^-40      2^32         2^40         2^34

**Data-dependent noise.** A coefficient of a result carries the sum of w * (e + r) over at most
T = 2^24 terms. Here w is a plaintext coefficient, at most t / 2 in size, e an error, and r what
encoding rounded off, at most 1/2. That is at worst T * t/2 * 21.5. What is encrypted for a triple
is uniform and independent of w, so the e + r are independent and centred, with variance
10.5 + 1/12, and the root mean square is at most t/2 * sqrt(10.6 T). The encryption of zero and the
rounding of the mask add less than 42 N + 22, which changes no figure above.

**Privacy.** The key's owner knows every e and r, so that noise would give w away. Shifting the
flooding by v moves its distribution by |v| / 2F. Distances add up, and the mean of |v| is at most
its root mean square, which gives the last two rows. They count every coefficient that a job
returns to one party, with every result at the full T terms; a quarter of the terms allows twice
as many. A job that would pass `MAX_DISTANCE` is refused. A new key would not help it, since
distances add up across keys too. Coefficients that are not kept are never sent, and those that are
kept but lie past a result's edge are masked, flooded and counted like the rest. The other half of
a reply is hidden by the encryption of zero, under the RLWE assumption.

**Exactness.** In units of q / t, decryption is right while the noise is below 1/2. Flooding takes
0.2501 at most. A reply rounds c0 to 8 bits below the plaintext, which takes 2^-9, and c1 to 16
bits, which after the product with the secret takes at worst N * 2^-17 <= 1/8. At N = 32768 it keeps
24 bits. All else is below 2^-50. The total is under 0.38 in the worst case, so decryption never
fails.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod, sqrt

from engine.ring.residues import ResidueRing

SEED_BYTES = 16  # of the public half of a ciphertext
ERROR_COINS = 21  # an error is the heads of so many coins, minus the heads of as many more
MAX_DISTANCE = 2.0**-40  # for all the replies that one party gets in one job


@dataclass(frozen=True, order=True)
class Parameters:
    width: int
    """The bits of a plaintext coefficient."""
    degree: int
    primes: tuple[int, ...]
    flooding_bits: int  # of a signed number, so 2F = 2^flooding_bits
    max_terms: int = 1 << 24

    @cached_property
    def ring(self) -> ResidueRing:
        return ResidueRing(self.degree, self.primes)

    @cached_property
    def phase_ring(self) -> ResidueRing:
        """The first primes of q, enough for a reply's c1 times a secret as whole numbers."""
        bound = self.degree << 8 * self.c1_bytes + 1
        count = next(n for n in range(len(self.primes) + 1) if prod(self.primes[:n]) > bound)
        return ResidueRing(self.degree, self.primes[:count])

    @property
    def ciphertext_bytes(self) -> int:
        return SEED_BYTES + self.degree * sum(p.bit_length() for p in self.primes) // 8

    @property
    def key_bytes(self) -> int:
        return self.ciphertext_bytes  # A public key is an encryption of zero.

    @property
    def fresh_noise(self) -> int:
        """The most that a reply's encryption of zero and the rounding of its mask add."""
        return ERROR_COINS * (2 * self.degree + 1) + 1

    @property
    def expanded_bytes(self) -> int:
        """One polynomial in memory."""
        return 8 * len(self.primes) * self.degree

    @property
    def c0_bytes(self) -> int:
        """One coefficient of a reply's c0."""
        return self.width // 8 + 1

    @property
    def c1_bytes(self) -> int:
        return self.width // 8 + (2 if self.degree <= 16384 else 3)

    def reply_bytes(self, kept: int) -> int:
        return self.degree * self.c1_bytes + kept * self.c0_bytes

    def distance(self, terms: int) -> float:
        """Bounds the statistical distance that one returned coefficient of so many terms adds."""
        product = 2.0 ** (self.width - 1) * sqrt((ERROR_COINS / 2 + 1 / 12) * terms)
        return (product + self.fresh_noise) / 2.0**self.flooding_bits


# The largest primes of their lengths that are 1 modulo 2N, as the NTT needs.
_NARROW = Parameters(
    width=64,
    degree=8192,
    primes=(0x7FFFFFD8001, 0x7FFFFFC8001, 0x7FFFFFA8001, 0x7FFFFF68001, 0x3FFFFFA8001),
    flooding_bits=149,
)
_WIDE = Parameters(
    width=128,
    degree=16384,
    primes=(
        0x3FFFFFFDF0001,
        0x3FFFFFFD48001,
        0x3FFFFFFD20001,
        0x3FFFFFFD18001,
        0x3FFFFFFCD0001,
        0x3FFFFFFC70001,
        0x3FFFFFFB80001,
    ),
    flooding_bits=221,
)
_WIDEST = Parameters(
    width=256,
    degree=32768,
    primes=(
        0x3FFFFFFDF0001,
        0x3FFFFFFD20001,
        0x3FFFFFFCD0001,
        0x3FFFFFFC70001,
        0x3FFFFFFB80001,
        0x3FFFFFFB10001,
        0x3FFFFFF8B0001,
        0x3FFFFFF5D0001,
        0x3FFFFFED60001,
        0x3FFFFFEC80001,
        0x3FFFFFEBE0001,
        0x3FFFFFEB90001,
    ),
    flooding_bits=343,
)


def parameters_for(width: int) -> Parameters:
    if not 0 < width <= 256:
        raise ValueError(f"a ring's width is 1 to 256 bits, not {width}")
    return _NARROW if width <= 64 else _WIDE if width <= 128 else _WIDEST
