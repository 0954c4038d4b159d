"""The format that a plan gets when its settings name none. It follows the dtypes, as in numpy."""

from collections.abc import Iterable
from typing import NamedTuple

SINGLE_BITS, DOUBLE_BITS = 24, 53
NARROW, WIDE = (128, 32), (256, 80)
"""The default formats: the ring, and the fraction bits."""


class Precision(NamedTuple):
    format: tuple[int, int]
    significant_bits: int
    """Of the plan's reals, whatever the format."""
    reason: str
    """It follows the word "because"."""
    is_firm: bool = False
    """Whether it holds even against the settings."""


EARLIER = Precision(NARROW, DOUBLE_BITS, "the plan's file is from an earlier release")
STATISTICAL = Precision(WIDE, DOUBLE_BITS, "p-values need float64's digits")
"""Of a plan with the operation `wide`, whatever its dtypes."""


def precision_for(
    reals: Iterable[tuple[str, bool]], has_reals: bool, is_single_model: bool
) -> Precision:
    """`reals` has the name of each real input, and whether it is float32 or narrower."""
    if not has_reals:
        return Precision(NARROW, DOUBLE_BITS, "the plan has no reals")
    if is_single_model:
        return Precision(NARROW, SINGLE_BITS, "the model is float32")
    is_single = dict(reals)
    if not is_single:
        return Precision(WIDE, DOUBLE_BITS, "reals that come from no real input are float64")
    if double := [name for name, single in is_single.items() if not single]:
        return Precision(WIDE, DOUBLE_BITS, f"input {double[0]} is float64")
    return Precision(NARROW, SINGLE_BITS, "all real inputs are float32")
