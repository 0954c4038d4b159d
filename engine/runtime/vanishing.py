"""An owner is refused real data that the format would round to little or nothing."""

import numpy as np

from engine.compiler.digits import owed_digits
from engine.compiler.target import Target
from engine.errors import InputError
from engine.graph.dtypes import Array


def require_digits(array: Array, name: str, target: Target) -> None:
    """A small entry among large ones is ordinary rounding, so only the largest counts."""
    ring, fraction_bits = target.format.ring, target.format.fraction_bits
    digits = owed_digits(target.format, target.significant_bits)
    least = 10.0**digits * 2.0**-fraction_bits
    has_columns = array.ndim == 2 and len(array) > 1
    axis = 0 if has_columns else None
    largest = np.maximum(array.max(axis, initial=0), -array.min(axis, initial=0))
    if not (small := (largest > 0) & (largest < least)).any():
        return
    subject = f"Input {name}"
    if np.max(largest) >= least:
        subject = f"Column {np.argmax(small)} of input {name}"
    cure = "Set ring 256" if ring < 256 else "Set more fraction_bits, up to 112"
    cure = "Use other units" if fraction_bits == 112 else f"{cure}, or use other units"
    kept = f"under {digits} digits" if digits else "no digit"
    raise InputError(
        f"{subject} is too small: all its values lie below {least:.2g}, and would keep {kept} in "
        f"ring {ring} with {fraction_bits} fraction bits. {cure}."
    )
