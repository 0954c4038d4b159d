"""Ways to tell two samples of views apart. Each returns a z-score.

A sample is an array of planes: a row for each bit of the view, packed eight elements to a byte.
The first half of the elements ran on one secret, and the second half on another.
"""

from math import inf, prod

import numpy as np

from engine.ring.planes import BitPlanes, slice_bits

THRESHOLD = 6


def varying_bits(values, count):
    """The bits of these arrays as planes, without those that are equal in all the elements."""
    rows = [np.empty((0, count // 8), np.uint8)]
    for value in values:
        if isinstance(value, BitPlanes):
            assert value.count == count
            rows.append(value.data.reshape(-1, count // 8))
        else:
            assert value.shape[0] == count
            columns = value.reshape((count, prod(value.shape[1:])))
            rows += [slice_bits(columns[:, i]).data for i in range(columns.shape[1])]
    planes = np.concatenate(rows)
    return planes[planes.any(axis=1) & (~planes).any(axis=1)]


def histogram_score(planes):
    """Chi-square on the joint histogram of up to 63 bits.

    Only cells that are hit twice count, so b bits need some 2^(b/2) elements and not 2^b.
    """
    if not len(planes):
        return 0.0
    count = 8 * planes.shape[1]
    cells = BitPlanes(planes, count).to_ring().resize(64).data << 1
    cells[count // 2 :] |= 1
    cells.sort()
    starts = np.flatnonzero(np.concatenate([[True], (cells[1:] ^ cells[:-1]) > 1]))
    hits = np.diff(starts, append=count)
    excess = 2.0 * np.add.reduceat(cells & 1, starts) - hits
    freedom = (1 - 1 / hits).sum()
    if not freedom:
        return 0.0
    chi_square = freedom + (excess**2 / hits - 1).sum()
    # Wilson and Hilferty's cube root keeps the tail normal when there are few cells.
    variance = 2 / (9 * freedom)
    return (np.cbrt(chi_square / freedom) - 1 + variance) / variance**0.5


def with_products(planes):
    """Add the AND of each two bits, so that quadratic relations become affine ones."""
    first, second = np.triu_indices(len(planes), 1)
    return np.concatenate([planes, planes[first] & planes[second]])


def relation_score(planes):
    """Look for an affine relation over GF(2) that holds for one secret and not for the other.

    Relations are found on some elements of one secret, and scored on others of both.
    """
    half, trial = planes.shape[1] // 2, 32
    search = len(planes) // 8 + 16
    assert search + trial <= half, "too few elements for so many bits"
    planes = np.concatenate([np.full((1, 2 * half), 255, np.uint8), planes])
    score = 0.0
    for ours, theirs in [
        (planes[:, :half], planes[:, half:]),
        (planes[:, half:], planes[:, :half]),
    ]:
        rows = np.hstack([ours[:, : search + trial], theirs[:, :trial]])
        broken = np.bitwise_count(_eliminate(rows, search)).reshape(-1, 2, trial)
        here, there = broken.sum(axis=2, dtype=int).T
        score = ((there - here) / np.maximum(there + here, 1) ** 0.5).max(initial=score)
    return score


def modular_score(columns, prime):
    """As `relation_score`, modulo a prime, for a list of integers in place of each plane.

    A relation that holds for one secret alone lowers that half's rank, and that is never chance.
    """
    rows = [[1, *row] for row in zip(*columns, strict=True)]
    half = len(rows) // 2
    assert not rows or half > len(columns) + 60, "too few elements for so many columns"
    ranks = {_rank(part, prime) for part in (rows, rows[:half], rows[half:])}
    return inf if len(ranks) > 1 else 0.0


def _rank(rows, prime):
    rows, rank = np.array(rows, object) % prime, 0
    while rows.any():
        row, column = np.argwhere(rows)[0]
        rows = (rows * rows[row, column] - np.outer(rows[:, column], rows[row])) % prime
        rank += 1
    return rank


def _eliminate(rows, columns):
    """What is left of the rows that, in so many leading bytes, are a sum of earlier rows.

    This is Gaussian elimination a byte at a time, with a table of all sums of that byte's pivots.
    """
    for _ in range(columns):
        leading, pivots = rows[:, 0].astype(np.intp), []
        sums, position = np.zeros((256, rows.shape[1]), np.uint8), np.full(256, -1)
        position[0] = 0
        while len(rows) and (found := position[leading]).min() < 0:
            size = 1 << len(pivots)
            pivots.append(found.argmin())
            sums[size : 2 * size] = sums[:size] ^ rows[pivots[-1]]
            position[sums[size : 2 * size, 0]] = np.arange(size, 2 * size)
        rows = np.delete(rows ^ sums[position[leading]], pivots, axis=0)[:, 1:]
    return rows
