"""The public order of quicksorts that compare elsewhere, and the door to its kernels."""

import numpy as np
from numpy.typing import NDArray

from engine.ring._native import lib
from engine.ring.array import RingArray
from engine.ring.kernels import checked_input, in_place, new_output

_INDEX = np.dtype(np.int64)
_START, _SIZE, _KNOWN, _SAMPLE = range(4)  # The fields of a segment.
_SAMPLE_STEPS = -(np.arange(1, 256) ** 3 // -4)


def sample_size(size: NDArray[np.int64]) -> NDArray[np.int64]:
    """The cube root of 4 size, which weighs a sample's pairs against a poor pivot's cost."""
    return np.searchsorted(_SAMPLE_STEPS, size, "right")


class Partition:
    """So many rows, end to end, are cut into segments, each of which begins with a sorted sample.

    A question is whether one element is below another. The elements that join the sample are asked
    against all before them, and the rest against the pivot: the median of the sample so far.
    Each side inherits its part of the sample, so good pivots take no level of their own.
    """

    def __init__(self, rows: int, length: int) -> None:
        self._order, self._length = np.arange(rows * length, dtype=_INDEX), length
        segments = np.ones((rows if length > 1 else 0, 4), _INDEX)
        segments[:, _START], segments[:, _SIZE] = np.arange(len(segments)) * length, length
        self._begin(segments)

    @property
    def order(self) -> NDArray[np.int64]:
        return self._order.copy()  # The kernels trust the original.

    @property
    def questions(self) -> int:
        return len(self._pairs)

    def finish_within(self, questions: int) -> None:
        """Make this level the last, if all the pairs that are still open are at most so many."""
        if self.questions <= questions:
            size, known = self._segments[:, _SIZE], self._segments[:, _KNOWN]
            if _pairs_among(size, known) <= questions:
                self._ask(size)

    def gaps(self, keys: RingArray, start: int, count: int) -> RingArray:
        """For so many questions, the one key minus the other."""
        pairs, dtype = self._pairs[start : start + count], keys.data.dtype
        source = checked_input(keys.data, dtype, self._order.shape)
        gaps, out = new_output(dtype, (len(pairs),))
        lib.hr_gaps(out, source, dtype.itemsize, in_place(pairs), len(pairs))
        return RingArray(gaps, keys.width)

    def split(self, below: NDArray[np.bool_]) -> None:
        """Keep the order within each side, so that the next pivots are uniform too."""
        answers = checked_input(below, np.dtype(bool), (self.questions,))
        sides, out = new_output(_INDEX, (2 * len(self._segments), 4))
        segments, scratch = in_place(self._segments), new_output(_INDEX, (self._length,))[1]
        count = lib.hr_partition(
            in_place(self._order), out, segments, len(self._segments), answers, scratch
        )
        self._begin(sides[:count])

    def _begin(self, segments: NDArray[np.int64]) -> None:
        self._segments = segments
        self._ask(np.maximum(sample_size(segments[:, _SIZE]), segments[:, _KNOWN]))

    def _ask(self, sample: NDArray[np.int64]) -> None:
        segments = self._segments
        segments[:, _SAMPLE] = sample
        count = _pairs_among(sample, segments[:, _KNOWN]) + int((segments[:, _SIZE] - sample).sum())
        self._pairs, out = new_output(_INDEX, (count, 2))
        lib.hr_questions(out, in_place(self._order), in_place(segments), len(segments))


def _pairs_among(first: NDArray[np.int64], known: NDArray[np.int64]) -> int:
    return int((first - known) @ (first + known - 1)) // 2
