"""Products of encrypted and plain polynomials, ending in additive shares.

This is the linear part of the BFV scheme, used as in Cheetah (Huang, Lu, Hong and Ding, 2022), but
with flooded replies and exact results. A ciphertext of m under the secret s is a pair with

    c0 + c1 * s = round(m * q / t) + noise    (modulo q and X^degree + 1), where t = 2^width.

Multiplying both halves by a polynomial w gives a ciphertext of m * w modulo t, and ciphertexts add.
The key's owner learns the kept coefficients of the result minus a uniform mask, and the evaluator
learns nothing. `parameters` does the sums on the noise. Nothing here does I/O, and no call changes
a key, so threads may share one, and the polynomials of a message are spread over the current
pool.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple, NewType

import numpy as np

from engine.net.frames import Malformed
from engine.preprocessing.rlwe.parameters import ERROR_COINS, SEED_BYTES, Parameters
from engine.ring import prg
from engine.ring.array import RingArray, RingLayout
from engine.ring.kernels import BYTE, WORD, Array
from engine.ring.residues import ResidueRing
from engine.ring.threads import spread

_SMALL_BITS = 8  # secrets and errors are signed bytes

# Arrays of polynomials in NTT form.
Ciphertexts = NewType("Ciphertexts", Array)  # (I, half, J)
Plaintexts = NewType("Plaintexts", Array)  # (J, L)
Sums = NewType("Sums", Array)  # (I, half, L)


class Encoded(NamedTuple):
    """A plaintext m modulo t, as a remainder r of each m * q modulo t, in so many signed bits.

    A ciphertext holds (m * q - r) / t. Modulo q that is -r / t, so no long number is ever formed.
    """

    remainders: Array
    bits: int
    modulus: int


class SecretKey:
    """The side that encrypts its operand and decrypts the replies."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        secret = _ternary(parameters.degree)
        self._secret = _transformed(parameters.ring, secret)
        self._minus_secret = _transformed(parameters.ring, -secret)

    def public_key(self) -> Array:
        """An encryption of zero, from which the evaluator can make others."""
        return self.encrypt(RingLayout(self.parameters.width, (1, self.parameters.degree)).zeros())

    def encrypt(self, polynomials: RingArray) -> Array:
        """Polynomials of shape (count, degree), modulo 2^width."""
        _check_polynomials(self.parameters.width, self.parameters.degree, polynomials, axes=2)
        rows = range(polynomials.shape[0])
        return self.encrypt_encoded([_encode(self.parameters.ring, polynomials[i]) for i in rows])

    def encrypt_encoded(self, plaintexts: Sequence[Encoded]) -> Array:
        """For each, the seed of c1, and then c0 in NTT form."""
        ring = self.parameters.ring
        message = np.empty((len(plaintexts), self.parameters.ciphertext_bytes), BYTE)

        def encrypt_one(number: int) -> None:
            row, c0, c1 = message[number], ring.empty(), ring.empty()
            seed = os.urandom(SEED_BYTES)
            ring.expand(c1, seed)  # A uniform polynomial is uniform in NTT form too.
            ring.assign(c0, _errors(ring.degree), _SMALL_BITS)
            _add_encoded(ring, c0, plaintexts[number])
            ring.transform(c0)
            ring.multiply_add(c0[None, None], c1[None, None], self._minus_secret)
            row[:SEED_BYTES] = np.frombuffer(seed, BYTE)
            row[SEED_BYTES:] = ring.pack(c0)

        spread(encrypt_one, len(message))
        return message.ravel()

    def decrypt(self, reply: Array, count: int, positions: Array) -> RingArray:
        """Our share of `count` results, at the degrees that the evaluator kept."""
        parameters, ring = self.parameters, self.parameters.ring
        _check_positions(parameters, positions)
        rows = _split(reply, count, parameters.reply_bytes(len(positions)))
        shares = np.empty((count, len(positions), parameters.width // 8), BYTE)
        c0_bits, c1_bits = 8 * parameters.c0_bytes, 8 * parameters.c1_bytes

        def decrypt_one(number: int) -> None:
            short_c1, short_c0 = _reply_halves(parameters, rows[number])
            c1, product = ring.empty(), ring.zeros()
            # Both halves are scaled back up to q, where the NTT works.
            ring.assign(c1, short_c1, c1_bits, ring.modulus >> c1_bits)
            ring.transform(c1)
            ring.multiply_add(product[None, None], c1[None, None], self._secret)
            ring.transform_back(product)
            kept = product.take(positions, axis=1)
            ring.add(kept, short_c0, c0_bits, ring.modulus >> c0_bits)
            shares[number] = ring.rescale(kept, parameters.width // 8)

        spread(decrypt_one, count)
        return RingLayout(parameters.width, (count, len(positions))).unpack(shares.ravel())

    def phase(self, reply: Array) -> RingArray:
        """c0 + c1 * s for a reply that keeps every coefficient, with c1's range in place of q."""
        parameters, ring = self.parameters, self.parameters.phase_ring
        (row,) = _split(reply, 1, parameters.reply_bytes(ring.degree))
        short_c1, short_c0 = _reply_halves(parameters, row)
        c0_bits, c1_bits = 8 * parameters.c0_bytes, 8 * parameters.c1_bytes
        c1, product = ring.empty(), ring.zeros()
        ring.assign(c1, short_c1, c1_bits)
        ring.transform(c1)
        secret = self._secret[:, :, : len(ring.primes)]
        ring.multiply_add(product[None, None], c1[None, None], secret)
        ring.transform_back(product)
        c0 = RingLayout(c0_bits, (ring.degree,)).unpack(short_c0.ravel())
        return ring.low_bits(product, c1_bits) + c0.raised(c1_bits)


class Evaluator:
    """The side that multiplies the other's ciphertexts by its own operand."""

    def __init__(self, parameters: Parameters, public_key: Array) -> None:
        self.parameters = parameters
        self._public_key = self.load(public_key, (1, 1))[0]

    def load(self, message: Array, shape: tuple[int, int]) -> Ciphertexts:
        """Bytes of the right length may be no ciphertext, whereas any are a valid reply."""
        ring, (rows, inner) = self.parameters.ring, shape
        ciphertexts = _split(message, rows * inner, self.parameters.ciphertext_bytes)
        residues = ring.empty(rows, 2, inner)

        def load_one(number: int) -> None:
            (i, j), ciphertext = divmod(number, inner), ciphertexts[number]
            try:
                ring.unpack(residues[i, 0, j], ciphertext[SEED_BYTES:])
            except ValueError:
                raise Malformed("a malformed RLWE key or ciphertext") from None
            ring.expand(residues[i, 1, j], ciphertext[:SEED_BYTES].tobytes())

        spread(load_one, rows * inner)
        return Ciphertexts(residues)

    def prepare(self, polynomials: RingArray) -> Plaintexts:
        """(J, L, degree) coefficients, read as signed, which halves the noise that they cause.

        With degree / s coefficients, they are polynomials in X^s.
        """
        ring = self.parameters.ring.subring(polynomials.shape[-1])
        _check_polynomials(self.parameters.width, ring.degree, polynomials, axes=3)
        residues = ring.empty(*polynomials.shape[:2])
        for index in np.ndindex(polynomials.shape[:2]):
            ring.assign(residues[index], polynomials.data[index], polynomials.width)
            ring.transform(residues[index])
        return Plaintexts(residues)

    def multiply(
        self, ciphertexts: Ciphertexts, plaintexts: Plaintexts, into: Sums | None = None
    ) -> Sums:
        """The (I, J) @ (J, L) product. If `into` is given, it gains the product in place."""
        ring = self.parameters.ring
        (rows, _, inner), columns = ciphertexts.shape[:3], plaintexts.shape[1]
        sums = Sums(ring.zeros(rows, 2, columns)) if into is None else into
        if sums.shape[:3] != (rows, 2, columns):
            raise ValueError(f"these sums cannot take a product of shape {(rows, columns)}")
        ring.multiply_add(
            sums.reshape(2 * rows, columns, *ring.shape),
            ciphertexts.reshape(2 * rows, inner, *ring.shape),
            plaintexts,
        )
        return sums

    def finish(self, sums: Sums, positions: Array, terms: int) -> tuple[Array, RingArray]:
        """The reply, and our share of the (I * L, position) coefficients.

        `terms` is the most non-zero plaintext coefficients that can have gone into one result.
        """
        parameters, ring = self.parameters, self.parameters.ring
        _check_positions(parameters, positions)
        if terms > parameters.max_terms:
            raise ValueError(f"flooding hides {parameters.max_terms} terms at most, not {terms}")
        rows, _, columns = sums.shape[:3]
        layout = RingLayout(parameters.width, (rows * columns, len(positions)))
        share = layout.expand(prg.private_seed())
        reply = np.empty((rows * columns, parameters.reply_bytes(len(positions))), BYTE)

        def finish_one(number: int) -> None:
            result = sums[number // columns, :, number % columns]
            reply[number] = self.reply(result, positions, _encode(ring, -share[number]))

        spread(finish_one, rows * columns)
        return reply.ravel(), share

    def reply(self, result: Array, positions: Array, mask: Encoded) -> Array:
        """The bytes of one result plus a mask. The caller answers for the size of its noise."""
        parameters, ring = self.parameters, self.parameters.ring
        c0, c1 = self._conceal(result, positions, mask)
        short_c0 = ring.rescale(c0, parameters.c0_bytes)
        return np.concatenate([ring.rescale(c1, parameters.c1_bytes), short_c0], axis=None)

    def _conceal(self, result: Array, positions: Array, mask: Encoded) -> tuple[Array, Array]:
        """The coefficients of a ciphertext of result + mask that says nothing of our operand."""
        ring, flooding_bits = self.parameters.ring, self.parameters.flooding_bits
        pair = ring.empty(2)
        pair[...] = result
        # So far c1 is our operand times polynomials that the peer knows. A fresh encryption of
        # zero hides it: the public key times a ternary polynomial, with an error on each half.
        ring.multiply_add(
            pair[:, None], self._public_key, _transformed(ring, _ternary(ring.degree))
        )
        for half in pair:
            ring.transform_back(half)
        c0, c1 = pair[0].take(positions, axis=1), pair[1]
        ring.add(c0, _errors(len(positions)), _SMALL_BITS)
        ring.add(c1, _errors(ring.degree), _SMALL_BITS)
        # The noise is our operand times errors that the peer knows. Far more noise drowns it.
        ring.add(c0, _flooding(len(positions), flooding_bits), flooding_bits)
        _add_encoded(ring, c0, mask)
        return c0, c1


def _private_rows(count: int, size: int) -> Array:
    """Random bytes from a seed that is used once and never leaves this function."""
    return prg.expand(prg.private_seed(), count * size).reshape(count, size)


def _flooding(count: int, bits: int) -> Array:
    return _private_rows(count, (bits + 7) // 8)


def _errors(count: int) -> Array:
    coins = _private_rows(2 * count, 4).view(np.uint32).reshape(2, count)
    heads = np.bitwise_count(coins & (1 << ERROR_COINS) - 1).view(np.int8)
    return np.asarray(heads[0] - heads[1])


def _ternary(count: int) -> Array:
    """Uniform on -1, 0 and 1, to within 2^-64."""
    return (_private_rows(count, 8).view(WORD).ravel() % 3).astype(np.int8) - 1


def _transformed(ring: ResidueRing, small: Array) -> Array:
    """A polynomial of signed bytes in NTT form, as a 1 x 1 matrix."""
    x = ring.empty()
    ring.assign(x, small, _SMALL_BITS)
    ring.transform(x)
    return x[None, None]


def _encode(ring: ResidueRing, m: RingArray) -> Encoded:
    """The remainder is signed, so m * q / t is rounded to the nearest."""
    return Encoded((m * ring.modulus).data, m.width, 1 << m.width)


def _add_encoded(ring: ResidueRing, x: Array, m: Encoded) -> None:
    ring.add(x, m.remainders, m.bits, -pow(m.modulus, -1, ring.modulus))


def _reply_halves(parameters: Parameters, reply: Array) -> tuple[Array, Array]:
    """Views of one reply's c1 and c0, with a row of bytes for each coefficient."""
    cut = parameters.reply_bytes(0)
    c1, c0 = reply[:cut], reply[cut:]
    return c1.reshape(-1, parameters.c1_bytes), c0.reshape(-1, parameters.c0_bytes)


def _split(message: Array, count: int, size: int) -> Array:
    if message.dtype != BYTE or message.shape != (count * size,):
        raise ValueError(
            f"expected a message of {count * size} bytes, not {message.dtype} of {message.shape}"
        )
    return message.reshape(count, size)


def _check_polynomials(width: int, degree: int, polynomials: RingArray, axes: int) -> None:
    shape = polynomials.shape
    if (polynomials.width, len(shape), shape[-1:]) != (width, axes, (degree,)):
        raise ValueError(
            f"expected width {width} and {axes} axes, the last of {degree}, not {polynomials}"
        )


def _check_positions(parameters: Parameters, positions: Array) -> None:
    if positions.ndim != 1 or positions.dtype.kind != "i":
        raise ValueError("positions are a 1-d array of integers")
    if ((positions < 0) | (positions >= parameters.degree)).any():
        raise ValueError(f"positions are from 0 to {parameters.degree - 1}")
