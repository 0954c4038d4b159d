"""The inverse square root of a semidefinite matrix, by products alone; see `graph.whitening`.

This is Newton-Schulz's iteration with the optimal scaling of Chen and Chow (2014). While the
eigenvalues of D = T' G T lie from low to high, the factor c I - D with c = low + high +
sqrt(low high) maps both ends alike, and narrows their ratio up to 6.75 times. The bounds are
public, so the steps are the same for every matrix. D then tends to a known multiple of I.

Cost: one division, and four rounds for every 2.75 of the `bits`, whatever the matrix's size. An
eigenvalue under the first bound stays behind, which the trace shows at the end.
"""

import math
from typing import Any

import numpy as np

from engine.compiler.composites.expansion import Arithmetic, composite, guarded
from engine.graph.whitening import FLOOR

_SPREAD = 2.0**-44
"""Between the bounds, at the end."""
_SHORTFALL = 2.0**-34
"""Of the eigenvalues together, in a matrix that counts as regular."""


@composite("whiten")
def whiten(on: Arithmetic, gram: Any, *, bits: int) -> tuple[Any, Any]:
    size, identity = len(gram), np.eye(len(gram))
    shrink = guarded("divide", 1.0, np.trace(gram) + FLOOR)
    d, root = gram * shrink, identity * guarded("sqrt", shrink)
    low, high = 2.0**-bits, 1 + 2.0**-30
    while high - low > _SPREAD * high:
        centre = low + high + math.sqrt(low * high)
        low, high = low * (centre - low) * (centre - low), 4 * centre * centre * centre / 27
        # A power of two costs nothing, and keeps the numbers near 1.
        gain = math.ldexp(1.0, -math.frexp(high)[1] // 2)
        factor, low, high = identity * centre - d, low * gain * gain, high * gain * gain
        factor = factor * gain if gain > 1 else factor
        root, d = root @ factor, factor.T @ (d @ factor)
        if gain < 1:
            root, d = root * gain, d * (gain * gain)
    return root * (1 / math.sqrt(high)), np.trace(d) > high * (size - _SHORTFALL)
