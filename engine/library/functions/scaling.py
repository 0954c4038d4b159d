"""Keeping digits in fixed point, where error is absolute and squares overflow early.

A function that squares or eliminates first scales its data to about `UNIT`. A product of two such
numbers still fits ring 64 with 18 fraction bits, and each has ten more bits than it would near 1.
The scale need not be exact, as long as the very same one is undone at the end. It costs a maximum
and a division. Floating point scales a norm for the same reason (Blue, ACM TOMS 4, 1978).
"""

import math
from typing import Any

from engine.graph.tracer import lift
from engine.library.functions.reductions import count, extreme

UNIT = 1024


def last_place() -> Any:
    """The last place of a number near `UNIT`, in whichever arithmetic the plan comes to run.

    A third has no end in binary, so three rounded thirds miss 1 by exactly that. It is public, and
    costs no message.
    """
    third = lift(UNIT + 1 / 3) - UNIT
    return abs(third + third + third - 1)


def largest(x: Any, axis: Any) -> Any:
    return extreme("max", abs(x), axis, keepdims=True, initial=None if count(x, axis) else 0)


def positive(scale: Any) -> Any:
    """Rounded up, so that it can divide, and what it divides comes out no larger than planned."""
    return scale + 2 * last_place()


def length_scale(x: Any, axis: Any) -> Any:
    """What to divide by, so that the Euclidean length along the axis is at most `UNIT`."""
    return positive(largest(x, axis) * (max(math.sqrt(count(x, axis)), 1) / UNIT))
