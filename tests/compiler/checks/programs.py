"""Random programs, each as a numpy function and as a function on the model's cells.

To add an operation, write a function under `@operation` that draws its constants and returns those
two. The model's side is given the `Arithmetic` of the operands' common dtype, then their cells.
Every array is N by N, or broadcasts to that.
"""

import operator
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from random import Random
from typing import NamedTuple

import numpy as np

import engine
from engine.graph.tracer import apply, holds_secret
from tests.compiler.checks import model

N = 3
OPERATIONS = []
NUMBER, REAL, BOOLEAN, ANY = "fi", "f", "b", "fib"


def operation(*operands, real=False):
    """Each operand is given as the numpy kinds that it may have. `real` makes them reals."""

    def register(draw):
        OPERATIONS.append((draw, operands, real))
        return draw

    return register


def each(fn, *arrays):
    return np.asarray(np.frompyfunc(fn, len(arrays), 1)(*arrays), object)


def full(x):
    return np.broadcast_to(x, (N, N))


def cellwise(rule):
    """Of a function of `model`, or the name of a method of `Arithmetic`."""
    return lambda m, *xs: each(getattr(m, rule) if isinstance(rule, str) else rule, *xs)


def reduction(draw, fn, rule):
    axis = draw.choice([0, 1, None])

    def cells(m, *xs):
        rows = [full(x).reshape(1, -1) if axis is None else full(x).swapaxes(axis, 1) for x in xs]
        found = np.array([rule(m, *map(list, row)) for row in zip(*rows, strict=True)], object)
        return np.expand_dims(found, axis or 0)

    return lambda *xs: fn(*map(full, xs), axis=axis, keepdims=True), cells


def dots(m, x, y):
    return np.array([[m.dot(row, column) for column in full(y).T] for row in full(x)], object)


ARITHMETIC = [(np.add, "add"), (np.subtract, "subtract"), (np.multiply, "multiply")]


def plainly(fn):
    """Without the margin for ties, which the model does not know; test_ties.py has that."""
    return lambda *xs, **how: fn(*(apply("exact", x) if holds_secret(x) else x for x in xs), **how)


ORDER = [
    (np.maximum, model.maximum),
    (np.minimum, model.minimum),
    (plainly(np.less), model.less),
    (plainly(np.less_equal), model.less_equal),
    (plainly(np.equal), model.equal),
    (plainly(np.not_equal), lambda a, b: model.invert(model.equal(a, b))),
]


@operation(NUMBER, ANY)
@operation(REAL, REAL)
@operation(NUMBER, NUMBER)
def arithmetic(draw):
    fn, rule = draw.choice(ARITHMETIC)
    return fn, cellwise(rule)


@operation(NUMBER, NUMBER)
def order(draw):
    fn, rule = draw.choice(ORDER)
    return fn, cellwise(rule)


@operation(NUMBER)
def unary(draw):
    return draw.choice(
        [
            (np.negative, cellwise(model.negative)),
            (np.abs, cellwise(lambda a: model.maximum(a, model.negative(a)))),
            (np.square, lambda m, x: each(m.multiply, x, x)),
            (np.isnan, cellwise(model.is_nan)),
            (np.nan_to_num, cellwise(_zero_for_nan)),
        ]
    )


@operation(BOOLEAN, BOOLEAN)
def logic(draw):
    fn, rule = draw.choice([(operator.and_, model.minimum), (operator.or_, model.maximum)])
    return lambda x, y: fn(x, ~y), cellwise(lambda a, b: rule(a, model.invert(b)))


@operation(BOOLEAN, ANY, ANY)
def where(draw):
    return np.where, cellwise(model.where)


@operation(ANY, ANY, real=True)
def divide(draw):
    return np.divide, cellwise("divide")


@operation(NUMBER, NUMBER, real=True)
def guarded_divide(draw):
    def rule(m, a, b):
        return model.where(model.equal(b, model.Cell()), model.Cell(), m.divide(a, b))

    return (
        lambda x, y: np.where(plainly(np.not_equal)(y, 0), x / y, 0),
        lambda m, x, y: each(lambda a, b: rule(m, a, b), x, y),
    )


@operation(ANY, real=True)
def with_constant(draw):
    value = draw.constant()
    fn, rule = draw.choice([*ARITHMETIC[:2], (np.divide, "divide"), *ORDER])
    return lambda x: fn(value, x), lambda m, x: cellwise(rule)(m, each(m.constant, value), x)


@operation("i")
def with_integer(draw):
    value = draw.number("i", draw.uniform(0, 62))
    fn, rule = draw.choice(ARITHMETIC + ORDER)
    return lambda x: fn(x, value), lambda m, x: cellwise(rule)(m, x, m.constant(value))


@operation(ANY, real=True)
@operation(REAL)
def factor(draw):
    value = draw.constant()
    if draw.random() < 0.3 and np.all(value):
        draw.note(1 / value)
        return lambda x: x / value, lambda m, x: each(m.scale, x, 1 / value)
    return lambda x: x * value, lambda m, x: each(m.scale, x, value)


@operation(NUMBER, ANY)
def matmul(draw):
    return lambda x, y: full(x) @ full(y), dots


@operation(NUMBER, real=True)
def constant_matmul(draw):
    matrix, order = full(draw.constant()), draw.choice([1, -1])

    def cells(m, x):
        entries = each(lambda c: m.rounded(model.exactly(c), Fraction(1, 2)), matrix)
        return dots(m, *[x, entries][::order])

    return lambda x: np.matmul(*[full(x), matrix][::order]), cells


@operation(ANY)
def reduce_(draw):
    fn, rule = draw.choice(
        [
            (np.sum, lambda m, row: m.total(row)),
            (np.nansum, lambda m, row: m.total(list(map(_zero_for_nan, row)))),
            (np.max, lambda m, row: reduce(model.maximum, row)),
            (np.min, lambda m, row: reduce(model.minimum, row)),
            (plainly(np.argmax), lambda m, row: model.argmax(row)),
            (plainly(np.argmin), lambda m, row: model.argmax(list(map(model.negative, row)))),
            (np.nanmax, lambda m, row: _of_present(row, lambda xs: reduce(model.maximum, xs))),
            (np.nanmin, lambda m, row: _of_present(row, lambda xs: reduce(model.minimum, xs))),
        ]
    )
    return reduction(draw, fn, rule)


@operation(ANY, real=True)
def average(draw):
    def nanmean(m, xs):
        return m.divide(m.total(xs), model.exactly(len(xs)))

    def spread(m, xs, mean):
        centre = mean(m, xs)
        gaps = [m.subtract(x, centre) for x in xs]
        return list(map(m.multiply, gaps, gaps))

    def nanvar(m, xs):
        return nanmean(m, spread(m, xs, nanmean))

    fn, rule = draw.choice(
        [
            (np.mean, model.Arithmetic.mean),
            (np.var, lambda m, row: m.mean(spread(m, row, model.Arithmetic.mean))),
            (np.nanmean, lambda m, row: _of_present(row, lambda xs: nanmean(m, xs))),
            (np.nanvar, lambda m, row: _of_present(row, lambda xs: nanvar(m, xs))),
        ]
    )
    return reduction(draw, fn, rule)


@operation(BOOLEAN, REAL)
def masked_max(draw):
    def rule(m, keep, row):
        floor = model.exactly(-(2**200))
        found = reduce(model.maximum, map(model.where, keep, row, [floor] * len(row)))
        return replace(found, unknown=True) if found.holds(floor.low) else found

    return reduction(draw, lambda keep, x, **how: np.max(np.where(keep, x, -np.inf), **how), rule)


@operation(ANY, ANY)
def move(draw):
    picks = np.array([[draw.randrange(N) for _ in range(N)] for _ in range(N)])
    fn = draw.choice(
        [
            lambda x, y: x.T,
            lambda x, y: x[::-1, 1:2],
            lambda x, y: x[:, picks[0]],
            lambda x, y: x[0][picks],
            lambda x, y: x.reshape(-1)[picks * 2],
            lambda x, y: np.concatenate([x[:, :1], y[:, 1:]], axis=1),
        ]
    )
    return lambda x, y: fn(full(x), full(y)), lambda m, x, y: fn(full(x), full(y))


@operation(REAL, NUMBER)
@operation("i", "i")
def scan(draw):
    (inner, inner_rule), (outer, outer_rule) = (draw.choice(ARITHMETIC + ORDER[:2]) for _ in "io")
    part, feedback = draw.randrange(2), draw.random() < 0.3

    def fn(start, xs):
        def turn(carry, x):
            carry = outer(inner(carry, x), carry if feedback else start)
            return carry, carry[0]

        return engine.scan(turn, full(start), full(xs))[part]

    def cells(m, start, xs):
        carry, ys = full(start), []
        for x in full(xs):
            found = cellwise(inner_rule)(m, carry, x)
            carry = each(m.checked, cellwise(outer_rule)(m, found, carry if feedback else start))
            ys.append(carry[0])
        return (carry, np.array(ys, object))[part]

    return fn, cells


def _zero_for_nan(a):
    return model.where(model.is_nan(a), model.Cell(), a)


def _of_present(row, rule):
    present = [x for x in row if not x.nan]
    found = rule(present) if present else model.Cell(nan=True)
    return model.between([found.low, found.high], found, *row, nan=found.nan)


class View(NamedTuple):
    plan: engine.Plan
    expected: list
    may_fail: bool


class Program(Random):
    """Inputs, their values, a function of them, and the cells that it should give."""

    def __init__(self, seed, ring, bits):
        super().__init__(f"{seed} {ring} {bits}")
        self.bits, self.whole_bits = bits, ring - 2 - 2 * bits
        self.rounding = Fraction((ring, bits) == (256, 80), 2**53)
        """Of an opened real, as a share of it."""
        self.has_unfit_constant = False
        self.specs, self.values, self.steps = {}, {}, []
        self._arithmetic = {real: model.Arithmetic(ring, bits, real) for real in (False, True)}
        self._kinds, self._cells, self._in_doubt = [], [], set()
        for at, kind in enumerate("ffib"):
            self._add_input(f"x{at}", kind)
        for _ in range(self.randint(2, 6)):
            self._add_step(*self.choice(OPERATIONS))
        # Not all: a product that only feeds a sum is compiled differently.
        used = {at for *_, operands in self.steps for at in operands}
        made = range(len(self.specs), len(self._cells))
        self._shown = [at for at in made if at not in used or self.random() < 0.3]

    def views(self):
        """One fault hides a whole result. So all elements that cannot fail are shown together, and
        each array with others is shown alone."""
        safe = {}
        for at in self._shown:
            cells, in_doubt = self._cells[at].reshape(-1), at in self._in_doubt
            sound = [n for n, x in enumerate(cells) if not (in_doubt or x.may_fail or x.unknown)]
            safe |= {at: sound} if sound else {}
            if len(sound) < len(cells):
                yield self._view({at: slice(None)}, may_fail=True)
        if safe:
            yield self._view(safe, may_fail=False)

    def _view(self, elements, may_fail):
        def fn(x0, x1, x2, x3):
            values = [x0, x1, x2, x3]
            for _, step, operands in self.steps:
                values.append(step(*(values[at] for at in operands)))
            return [values[at].reshape(-1)[chosen] for at, chosen in elements.items()]

        cells = [self._cells[at].reshape(-1)[chosen] for at, chosen in elements.items()]
        return View(engine.trace(fn, self.specs, "alice"), cells, may_fail)

    def __repr__(self):
        steps = [(name, operands) for name, _, operands in self.steps]
        return f"{steps}, showing {self._shown}, on {self.specs}"

    def number(self, kind, top):
        """Below 2^top. Often at that very end, at a power of two, or 0."""
        bits = self.bits if kind == "f" else 0
        end = max(int(2 ** (top + bits) * (1 - 2**-53)) - 1, 1)
        size = int(2 ** self.uniform(0, top + bits))
        power = 1 << size.bit_length() - 1
        whole = min(self.choice([0, 1, end, power, size, size, self.randint(0, end)]), end)
        whole *= self.choice([-1, 1])
        return whole / 2**bits if kind == "f" else whole

    def constant(self):
        def one():
            size = 2 ** self.uniform(-self.bits - 8, self.whole_bits + self.choice([0, 0, 0, 24]))
            usual = self.choice([0.0, 0.5, 1.0, 3.0, 0.1, 1 / 7, 1000.0, np.nan])
            return self.choice([-1, 1]) * self.choice([size, usual, 2.0 ** round(np.log2(size))])

        return self.note(np.array([one() for _ in range(N)]) if self.random() < 0.3 else one())

    def note(self, constant):
        size = np.abs(constant)
        vanishes = (size > 0) & (size <= 2.0 ** (-self.bits - 1))
        self.has_unfit_constant |= bool(np.any(vanishes | (size >= 2.0**self.whole_bits)))
        return constant

    def _add_input(self, name, kind):
        most = self.whole_bits if kind == "f" else 62
        top = self.choice([most, most / 2, most / 2 - 2, 3, self.uniform(0, most)])
        value = np.array([[self.number(kind, top) for _ in range(N)] for _ in range(N)])
        value = value > 0 if kind == "b" else abs(value) if self.random() < 0.3 else value
        columns = list(zip(value.min(0).tolist(), value.max(0).tolist(), strict=True))
        limits = self.choice([None, columns, (value.min().item(), value.max().item())])
        missing = kind == "f" and self.random() < 0.3
        if missing:
            value[[[self.random() < 0.3 for _ in range(N)] for _ in range(N)]] = np.nan
        owner = self.choice(["alice", "bob", "bob", engine.PUBLIC, engine.SHARED])
        self.specs[name] = engine.Input(owner, (N, N), value.dtype, limits, missing)
        self.values[name] = value
        self._kinds.append(kind)
        self._cells.append(each(model.exactly, value))

    def _add_step(self, draw, allowed, real):
        operands = []
        for kinds in allowed:
            fitting = [at for at, kind in enumerate(self._kinds) if kind in kinds]
            operands.append(self.choice([*fitting, fitting[-1]]))
        fn, rule = draw(self)
        kinds = [self._kinds[at] for at in operands]
        m = self._arithmetic[real or "f" in kinds]
        m.in_doubt = not self._in_doubt.isdisjoint(operands)
        self._cells.append(rule(m, *(each(m.watch, self._cells[at]) for at in operands)))
        if m.in_doubt:
            self._in_doubt.add(len(self._cells) - 1)
        samples = [np.ones((N, N), {"f": float, "i": int, "b": bool}[kind]) for kind in kinds]
        self._kinds.append(fn(*samples).dtype.kind)
        self.steps.append((draw.__name__, fn, operands))
