"""Walk a graph, and lower each node in three steps: prepare the operands, apply the operation's
rule, and pass the marks on. To add an operation, write its rule under `@Lowers`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from engine.compiler import infinities, low_words
from engine.compiler.algebra import Algebra
from engine.compiler.context import Lowering
from engine.compiler.doubts import doubt_of
from engine.compiler.fixed_point import align, as_epsilon, as_number, settle
from engine.compiler.interval import Interval
from engine.compiler.marks import MarkRule, elementwise
from engine.compiler.number import UNMARKED, Constant, Marks, Number, Operand, boolean
from engine.compiler.schedule import Payer
from engine.compiler.ties import noise_of
from engine.graph.ir import DType, Graph, Node
from engine.graph.operations import Family, family, rearrangement
from engine.ring.array import RingArray

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowers:
    """An operation's traits, and the decorator of its rule: (ctx, node, *operands, **options)."""

    op: str
    marks: MarkRule = elementwise
    huge: infinities.OnHuge = field(default_factory=infinities.OnHuge)
    algebra: Algebra = Algebra.OTHER
    linear: bool | Callable[..., bool] = False
    """Whether the profile books it with products, sums and moves; or a test of the operands."""
    sums: bool = False
    """It can take products before their truncation, so that a sum of products needs only one."""
    aligns: bool = True
    """If not, it takes operands of any scales, and constants as they are."""
    prepare: Callable[[Lowering, Number], Number] = lambda ctx, x: x
    """What is done to each operand, once they are aligned."""
    passes_nan: bool = True
    bare: bool = False
    """The rule sees to operands and marks by itself, and gives a list of results."""
    nests: bool = False
    """The rule lowers a graph of its own, so each of its results comes with its own doubt."""
    options: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, rule: _Rule) -> _Rule:
        RULES[self.op] = self, rule
        return rule


RULES: dict[str, tuple[Lowers, Callable[..., Any]]] = {}


def lower(
    ctx: Lowering, graph: Graph, arguments: Sequence[Operand], opened: Sequence[int] = ()
) -> list[Operand]:
    precise = low_words.wanted(graph, opened if ctx.conceals_rounding else (), _algebra)
    reads = Counter(graph.results)
    reads.update(operand for node in graph.nodes for operand in node.operands)
    summed = {
        operand
        for node in graph.nodes
        if RULES[node.op][0].sums
        for operand in node.operands
        if reads[operand] == 1
    }

    values, count = dict(enumerate(arguments)), len(arguments)
    builder, outer = ctx.builder, ctx.builder.scopes
    for node in graph.nodes:
        ctx.line, (how, rule) = node.line, RULES[node.op]
        operands, doubts, from_integers = [], [], True
        for operand in node.operands:
            operands.append(x := values[operand])
            if isinstance(x, Number):
                doubts.append(x.doubt)
                from_integers = from_integers and (x.from_integers or x.dtype is not DType.REAL)
            reads[operand] -= 1
            if not reads[operand]:
                del values[operand]
        ctx.operands, ctx.evidence = operands, []
        ctx.significant_bits = 53 if from_integers else ctx.input_bits
        if id(node) in ctx.epsilons.takers:
            operands = [as_epsilon(x, ctx.format.fraction_bits) for x in operands]
        ctx.may_vanish = id(node) in ctx.epsilons.terms
        linear = how.linear(*operands) if callable(how.linear) else how.linear
        builder.scopes = _paid_by(node.scope, linear)
        results = lower_node(ctx, node, list(operands))
        doubt = doubt_of(ctx.evidence, doubts)
        for at, value in enumerate(results):
            if isinstance(value, Number):
                own = value.doubt if how.nests else doubt
                noise = noise_of(ctx, node, how.algebra, operands, value)
                if value.low and value is not operands[0]:
                    value = value.but(low=None)
                if precise and not how.bare:
                    again = partial(rule, ctx, node, **how.options)
                    is_wanted = count in precise
                    value = low_words.refine(ctx, again, how.algebra, operands, value, is_wanted)
                if count not in summed:
                    value = settle(ctx, value)
                value = value.but(
                    doubt=own, noise=noise, from_integers=from_integers, unrounded=None
                )
                if ctx.probe:
                    ctx.probe(node, at, value)
            values[count] = value
            count += 1
    builder.scopes = outer
    return [values[result] for result in graph.results]


@lru_cache(maxsize=1024)
def _paid_by(scope: str, linear: bool) -> tuple[Payer]:
    return (Payer(scope, linear),)


def _algebra(node: Node) -> Algebra:
    return RULES[node.op][0].algebra


def lower_node(
    ctx: Lowering, node: Node, operands: list[Operand], instead: Callable[..., Any] | None = None
) -> Sequence[Operand]:
    """A bare rule may take its steps with this, and with another rule `instead` of a step's own."""
    how, rule = RULES[node.op][0], instead or RULES[node.op][1]
    if how.bare:
        return list(rule(ctx, node, *operands))
    if operands and isinstance(operands[0], Constant) and family(node) is Family.MOVE:
        return [replace(operands[0], value=rearrangement(node)(operands[0].value))]
    if how.aligns:
        numbers = [x if isinstance(x, Number) else as_number(ctx, x) for x in operands]
        if how.sums and not _can_sum_first(ctx, node, numbers):
            numbers = [settle(ctx, x) for x in numbers]
        numbers = align(ctx, numbers) if len(numbers) > 1 else numbers
        operands = [how.prepare(ctx, x) for x in numbers]
    elif not any(isinstance(x, Number) for x in operands):
        operands[0] = as_number(ctx, operands[0])

    ctx.new_faults, ctx.new_nan = [], None
    operands = infinities.admit(ctx, how.huge, operands)
    result = rule(ctx, node, *operands, **how.options)
    result = infinities.follow(ctx, how.huge, how.marks, node, operands, result)
    unpaid: tuple[Payer, ...] = ()
    if result.wire.raw or result.scale > ctx.format.fraction_bits:
        waiting = [scope for x in operands if isinstance(x, Number) for scope in x.unpaid]
        unpaid = tuple(dict.fromkeys(waiting)) or ctx.builder.scopes
    if ctx.new_faults or ctx.new_nan or _may_have_marks(result, *operands):
        result = _mark(ctx, node, [_for_marks(ctx, x) for x in operands], result)
    return [result.but(unpaid=unpaid)]


def _may_have_marks(*operands: Operand) -> bool:
    return any(isinstance(x, Constant) or x.marks != UNMARKED for x in operands)


def _can_sum_first(ctx: Lowering, node: Node, operands: list[Number]) -> bool:
    x, y = operands[0], operands[-1]
    if (x.scale, x.wire.raw, x.wire.holder) != (y.scale, y.wire.raw, y.wire.holder):
        return False
    terms = x.shape[node.attrs["axis"]] if family(node) is Family.REDUCTION else 1
    bound = terms * sum(each.range.bound for each in operands)
    # A sum of products is promised to be in range, which fits up to twice the format's scale.
    promised = ctx.trusting and x.scale <= 2 * ctx.format.fraction_bits
    return promised or Interval.within(bound) <= ctx.format.capacity(x.scale)


def _for_marks(ctx: Lowering, x: Operand) -> Number:
    """A constant that was used as it is still passes on its NaN."""
    if isinstance(x, Number):
        return x
    return ctx.once_for(x, _nan_of, lambda: _nan_of(ctx, x))


def _nan_of(ctx: Lowering, x: Constant) -> Number:
    missing = np.isnan(x.value)
    nan = ctx.builder.constant(RingArray.from_ints(missing, 1)) if missing.any() else None
    return boolean(ctx.nans.full(nan, missing.shape)).but(marks=Marks(nan=nan))


def _mark(ctx: Lowering, node: Node, operands: list[Number], result: Number) -> Number:
    how, _ = RULES[node.op]
    fault = ctx.faults.follow(how.marks, node, operands, [x.marks.fault for x in operands])
    nans = [x.marks.nan if how.passes_nan else None for x in operands]
    nan = ctx.nans.either(ctx.nans.follow(how.marks, node, operands, nans), ctx.new_nan)
    if failed := ctx.nans.either(*ctx.new_faults):
        fault = ctx.faults.either(fault, ctx.raised(failed, nan))
    if nan is not None and result.dtype is not DType.REAL:
        # A comparison with NaN is false. The other operations that give no real have seen to it.
        if result.dtype is DType.BOOLEAN:
            result = boolean(result.wire & ~nan)
        nan = None
    return result.but(marks=result.marks._replace(fault=fault, nan=nan))
