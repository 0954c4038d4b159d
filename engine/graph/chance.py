"""Chance that no party knows or controls. On plain arrays it comes from the operating system."""

from typing import Any

import numpy as np

from engine.graph import meanings
from engine.graph.dispatch import blaming
from engine.graph.recording import current_recording, is_tracing
from engine.graph.structure import flatten
from engine.graph.tracer import Tracer, holds_secret, lift


def shuffle(arrays: Any) -> Any:
    """An array, or a nest of arrays of one length, with the rows of all in one random order."""
    leaves, structure = flatten(arrays)
    with blaming("shuffle"):
        if len({np.shape(leaf)[:1] for leaf in leaves}) != 1 or not np.ndim(leaves[0]):
            raise ValueError("the arrays need a first axis, of one length")
        if not (is_tracing() or holds_secret(leaves)):
            return structure.build(meanings.shuffle(*map(np.asarray, leaves)))
        values = current_recording().add("shuffle", [lift(leaf).read() for leaf in leaves], {})
    return structure.build(map(Tracer, values))
