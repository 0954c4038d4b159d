"""What `whiten` means: for a semidefinite matrix G, some T for which T' G T is the identity.

G counts as regular if its least eigenvalue is at least about 2^-bits of its trace plus `FLOOR`.
Otherwise T is still bounded, and falls short in the directions that G lacks.
"""

from typing import Any

import numpy as np

from engine.graph.dtypes import Array

FLOOR = 2.0**-10
MOST_BITS = 60
_BITS_OF_A_FLOAT = 48


def whiten(gram: Array, *, bits: int) -> list[Any]:
    if not np.isfinite(gram).all():
        return [np.full(gram.shape, np.nan), np.False_]
    values, vectors = np.linalg.eigh(gram)
    least = (abs(np.trace(gram)) + FLOOR) * 2.0 ** -min(bits, _BITS_OF_A_FLOAT)
    return [vectors / np.sqrt(np.maximum(values, least)) @ vectors.T, values[0] >= least]
