"""The public state of quicksorts that compare elsewhere, and the door to its kernels."""

import numpy as np
from numpy.typing import NDArray

from engine.ring._native import lib
from engine.ring.kernels import checked_input, in_place, new_output

_INDEX = np.dtype(np.int64)


class Partition:
    """So many rows, end to end, are cut into segments. A segment's first element is its pivot."""

    def __init__(self, rows: int, length: int) -> None:
        self._order, self._length = np.arange(rows * length, dtype=_INDEX), length
        starts = np.arange(rows if length > 1 else 0, dtype=_INDEX) * length
        self._segments = np.stack([starts, starts + length], 1)  # those not yet final

    @property
    def order(self) -> NDArray[np.int64]:
        return self._order.copy()  # The kernels trust the original.

    @property
    def _open(self) -> int:
        return int(self._segments[:, 1].sum() - self._segments[:, 0].sum()) - len(self._segments)

    def questions(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The elements to compare, and their pivots."""
        (elements, first), (pivots, second) = (new_output(_INDEX, (self._open,)) for _ in range(2))
        segments = in_place(self._segments)
        lib.hr_questions(first, second, in_place(self._order), segments, len(self._segments))
        return elements, pivots

    def split(self, below: NDArray[np.bool_]) -> None:
        """Keep the order within each side, so that the next pivots are uniform too."""
        answers = checked_input(below, np.dtype(bool), (self._open,))
        sides, out = new_output(_INDEX, (2 * len(self._segments), 2))
        segments, scratch = in_place(self._segments), new_output(_INDEX, (self._length,))[1]
        count = lib.hr_partition(
            in_place(self._order), out, segments, len(self._segments), answers, scratch
        )
        self._segments = sides[:count]
