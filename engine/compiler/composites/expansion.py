"""How a composite is traced and lowered, and the arithmetic that all of them share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.context import Lowering
from engine.compiler.digits import owed_digits
from engine.compiler.lowering import Lowers, lower
from engine.compiler.number import Operand
from engine.graph.epsilons import find_epsilons
from engine.graph.ir import DType, Node, TensorType
from engine.graph.pruning import prune
from engine.graph.recording import current_recording, record
from engine.graph.scopes import exact_scope
from engine.graph.source_lines import standing_at
from engine.graph.tracer import Tracer, lift
from engine.library.numpy_rules import load_rules

FLOAT_ROUNDING = 2.0**-53
"""However fine the format, data has been rounded by this part of its size before it came."""


class Arithmetic(NamedTuple):
    ring: int
    fraction_bits: int
    whole_bits: int
    owed_bits: int
    """How many bits a result must keep, of an operation that faults rather than lose them."""

    @property
    def tiny_exponent(self) -> int:
        """A result with this exponent or less would keep too few digits."""
        return self.owed_bits - self.fraction_bits

    @property
    def last_place(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def unit_bits(self) -> int:
        return 2 * self.whole_bits // 5

    @property
    def unit(self) -> float:
        """What to scale to. Its square is in range, with a fifth of the bits left for growth."""
        return 2.0**self.unit_bits


def composite(
    op: str, algebra: Algebra = Algebra.DENSE
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a function of the `Arithmetic`, the operands and the attributes."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @Lowers(op, algebra=algebra, bare=True, nests=True)
        def rule(ctx: Lowering, node: Node, *operands: Operand) -> list[Operand]:
            load_rules()
            format = ctx.format
            owed = round(math.log2(10) * owed_digits(format, ctx.input_bits))
            arithmetic = Arithmetic(format.ring, format.fraction_bits, format.whole_bits, owed)
            with record() as recording, standing_at(node.line), exact_scope(node.scope):
                given = [recording.parameter(TensorType(x.shape, x.dtype)) for x in operands]
                found = function(arithmetic, *map(Tracer, given), **node.attrs)
                results = found if isinstance(found, tuple) else (found,)
                body = prune(recording.graph([lift(x).read() for x in results]))
            # These nodes are not the plan's, and their comparisons want no tolerance.
            outside = ctx.probe, ctx.epsilons, ctx.ties
            ctx.probe, ctx.epsilons, ctx.ties = None, find_epsilons(body), False
            lowered = lower(ctx, body, operands)
            ctx.probe, ctx.epsilons, ctx.ties = outside
            return lowered

        return function

    return register


def guarded(op: str, *operands: Any, **options: bool) -> Any:
    """A "divide", "sqrt" or "ldexp" without the checks that would hold up every later product.

    Outside the domain or the range it gives anything, which the caller must select away. A
    quotient of 0 is 0, whatever divides it.
    """
    attrs: dict[str, Any] = {}
    (result,) = current_recording().add(op, [lift(x).read() for x in operands], attrs)
    attrs.update(options, guarded=True)  # Only now: no plan may say this, so type rules refuse it.
    return Tracer(result)


def without_nan(x: Any, axes: Any) -> tuple[Any, Any]:
    """x with 0 for NaN, and zeros that are NaN where any along the axes was, to add to a result."""
    return np.where(np.isnan(x), 0, x), np.sum(lift(x, DType.REAL) * 0.0, axes, keepdims=True)
