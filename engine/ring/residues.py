"""The checked door to the kernels of lattice encryption: polynomials in Z_q[X]/(X^degree + 1).

The modulus q is hundreds of bits long, but a product of primes that each fit a word. A polynomial
is kept as its residues, an array of (prime, coefficient), so that no arithmetic carries between
words. The number-theoretic transform (NTT) evaluates it at the roots of X^degree + 1, where a
product of polynomials is a product of like entries.
"""

from math import prod

import numpy as np

from engine.ring import kernels, prg
from engine.ring._native import ffi, lib
from engine.ring.array import RingArray, RingLayout
from engine.ring.kernels import BYTE, WORD, Array, Shape, checked_input, current_path, new_output
from engine.ring.matrices import LEAST_PIECE
from engine.ring.threads import pieces_for, spread

LEAST_DEGREE = 32
_MAX_PRIMES = 12
_MAX_LIFTED_BYTES = 80
_MAX_RESCALED_BYTES = 37


class ResidueRing:
    """The tables for one degree and modulus. Its methods change only the arrays they are given."""

    def __init__(self, degree: int, primes: tuple[int, ...]) -> None:
        if degree < LEAST_DEGREE or degree.bit_count() != 1:
            raise ValueError(f"a degree is a power of two from {LEAST_DEGREE} on, not {degree}")
        if not 0 < len(set(primes)) == len(primes) <= _MAX_PRIMES:
            raise ValueError(f"a modulus is made of 1 to {_MAX_PRIMES} different primes")
        self.degree, self.primes, self.modulus = degree, primes, prod(primes)
        self.shape = (len(primes), degree)
        self._basis = ffi.new("hr_basis *", (len(primes), primes))
        tables = np.stack([_tables(degree, p) for p in primes], axis=1)
        self._forward, self._backward = (checked_input(x, WORD, x.shape) for x in tables)
        self._inverses = [pow(self.modulus // p, -1, p) for p in primes]
        self._reciprocals = [(2**364 // p >> 52 * d) % 2**52 for p in primes for d in range(7)]
        self._subrings: dict[int, ResidueRing] = {}

    def subring(self, degree: int) -> "ResidueRing":
        """The polynomials in X^s, for the s that leaves this degree.

        Its root of unity is the s-th power of ours. So such a polynomial's NTT form in this ring is
        that in the subring, with each entry s times in a row.
        """
        if degree == self.degree:
            return self
        if degree > self.degree:
            raise ValueError(f"expected a degree of at most {self.degree}, not {degree}")
        if degree not in self._subrings:
            self._subrings[degree] = ResidueRing(degree, self.primes)
        return self._subrings[degree]

    def empty(self, *shape: int) -> Array:
        """Room for polynomials, starting on a line of the cache so that no vector straddles two."""
        return self._aligned(np.empty(prod(shape + self.shape) + 7, WORD), shape)

    def zeros(self, *shape: int) -> Array:
        return self._aligned(np.zeros(prod(shape + self.shape) + 7, WORD), shape)

    def _aligned(self, words: Array, shape: Shape) -> Array:
        start = -words.ctypes.data % 64 // 8
        return words[start : start + words.size - 7].reshape(shape + self.shape)

    def expand(self, x: Array, seed: bytes) -> None:
        """Set one polynomial to exactly uniform residues, by rejection, from a public seed."""
        kernels.checked_target(x, WORD, self.shape)
        prg.fill(seed, x)
        drawn = x.size
        for row, prime in zip(x, self.primes, strict=True):
            mask = (1 << prime.bit_length()) - 1
            while np.bitwise_and(row, mask, out=row).max() >= prime:
                again = prg.fill(seed, np.empty_like(row), drawn // 2)
                np.copyto(row, again, where=row >= prime)
                drawn += row.size

    def transform(self, x: Array) -> None:
        """From one polynomial's coefficients to its NTT form."""
        target = kernels.checked_target(x, WORD, self.shape)
        lib.hr_ntt(current_path(), self._basis, target, self._forward, self.degree)

    def transform_back(self, x: Array) -> None:
        target = kernels.checked_target(x, WORD, self.shape)
        lib.hr_inverse_ntt(current_path(), self._basis, target, self._backward, self.degree)

    def assign(self, x: Array, numbers: Array, bits: int, factor: int = 1) -> None:
        """Set (prime, n) residues to n signed numbers, times a factor.

        A number is the low `bits` of an item, or of a row, of `numbers`.
        """
        self._lift(x, False, numbers, bits, factor)

    def add(self, x: Array, numbers: Array, bits: int, factor: int = 1) -> None:
        """Like `assign`, on top of what x holds."""
        self._lift(x, True, numbers, bits, factor)

    def _lift(self, x: Array, add: bool, numbers: Array, bits: int, factor: int) -> None:
        count, row_bytes = len(numbers), numbers.itemsize * prod(numbers.shape[1:])
        if not 0 < bits <= 8 * row_bytes <= 8 * _MAX_LIFTED_BYTES:
            raise ValueError(f"cannot read {bits} bits from rows of {row_bytes} bytes")
        target = kernels.checked_target(x, WORD, (len(self.primes), count))
        rows = checked_input(numbers, numbers.dtype, numbers.shape)
        factors = [factor % p for p in self.primes]
        lib.hr_lift(current_path(), self._basis, target, add, rows, row_bytes, bits, factors, count)

    def multiply_add(self, sums: Array, a: Array, b: Array) -> None:
        """sums += a @ b, for matrices of polynomials in NTT form. b may be a subring's."""
        (rows, inner), columns = a.shape[:2], b.shape[1]
        target = kernels.checked_target(sums, WORD, (rows, columns, *self.shape))
        left = checked_input(a, WORD, (rows, inner, *self.shape))
        subring = self.subring(b.shape[-1])
        right = checked_input(b, WORD, (inner, columns, *subring.shape))
        sizes = rows, inner, columns, self.degree, self.degree // subring.degree
        arguments = current_path(), self._basis, target, left, right, *sizes
        pieces = pieces_for(sums.size * inner, LEAST_PIECE)
        if not all(spread(lambda k: lib.hr_multiply_residues(*arguments, k, pieces), pieces)):
            raise MemoryError("no memory for the strips of a product of polynomials")

    def rescale(self, x: Array, size: int) -> Array:
        """round(x * 256^size / q) modulo 256^size for (prime, n) residues, as n rows of bytes."""
        return self._rescale(x, size, self._inverses)

    def low_bits(self, x: Array, width: int) -> RingArray:
        """The signed numbers that have these (prime, n) residues, modulo 2^width.

        They must be within 0.49 q. With T a power of 256 and y = x / T modulo q, y T = x + j q for
        the j that is nearest to y T / q. So modulo T, x is -j q.
        """
        size = (width + 7) // 8
        pairs = zip(self._inverses, self.primes, strict=True)
        rows = self._rescale(x, size, [inverse * pow(256, -size, p) % p for inverse, p in pairs])
        j = RingLayout(8 * size, (len(rows),)).unpack(rows.ravel())
        return j.resize(width) * -self.modulus

    def _rescale(self, x: Array, size: int, inverses: list[int]) -> Array:
        if not 0 < size <= _MAX_RESCALED_BYTES:
            raise ValueError(f"can rescale to 1 to {_MAX_RESCALED_BYTES} bytes, not {size}")
        count = x.shape[-1]
        source = checked_input(x, WORD, (len(self.primes), count))
        rows, out = new_output(BYTE, (count, size))
        lib.hr_rescale(
            current_path(), self._basis, out, size, source, inverses, self._reciprocals, count
        )
        return rows

    def pack(self, x: Array) -> Array:
        """One polynomial for the wire, each residue in as many bits as its prime has."""
        rows = zip(x, self.primes, strict=True)
        return np.concatenate([kernels.pack_rows(row, 8, p.bit_length()) for row, p in rows])

    def unpack(self, x: Array, packed: Array) -> None:
        """Undo `pack`, into x."""
        ends = np.cumsum([p.bit_length() * self.degree // 8 for p in self.primes])
        for row, prime, part in zip(x, self.primes, np.split(packed, ends[:-1]), strict=True):
            bits = prime.bit_length()
            words = kernels.unpack_rows(part, self.degree, 8, bits).view(WORD)
            if np.bitwise_and(words, (1 << bits) - 1, out=row).max() >= prime:
                raise ValueError("a residue is not below its prime")


def _tables(degree: int, prime: int) -> Array:
    """For the transform, and for the transform back."""
    root, tables = _root_of_unity(2 * degree, prime), np.empty((2, 3, degree), WORD)
    for table, base in zip(tables, (root, pow(root, -1, prime)), strict=True):
        lib.hr_root_table(kernels.in_place(table), base, prime, degree)
    return tables


def _root_of_unity(order: int, prime: int) -> int:
    if order < prime < 1 << 50 and prime % order == 1:
        for base in range(2, 1000):
            root = pow(base, prime // order, prime)
            if pow(root, order // 2, prime) == prime - 1:
                return root
    raise ValueError(f"{prime} is not a prime below 2^50 that is 1 modulo {order}")
