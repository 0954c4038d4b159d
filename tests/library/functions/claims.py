"""The range and error that each inexact elementwise function states, and arguments to try them on.

The tests hold these claims, and docs/functions.md prints them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from mpmath import MPContext

import engine
from engine import nn


class Format(NamedTuple):
    ring: int
    fraction_bits: int

    @property
    def place(self):
        return 2.0**-self.fraction_bits

    @property
    def limit(self):
        return 2.0 ** (self.ring - 2 - 2 * self.fraction_bits)

    def encoded(self, x):
        return np.trunc(np.asarray(x) / self.place) * self.place + 0.0  # and no negative zero


FORMATS = [Format(64, bits) for bits in (8, 18, 24)] + [Format(128, bits) for bits in (8, 32, 48)]
WIDE_FORMATS = [Format(256, bits) for bits in (8, 40, 80, 112)]

MP = MPContext()
MP.prec = 400


def spread(format, rng, count):
    """Both signs and every magnitude, with more near 1, and the ends of the range."""
    exponents = rng.uniform(-format.fraction_bits, math.log2(format.limit), count // 2)
    sizes = 2.0 ** np.r_[exponents, rng.uniform(-3, 6, count - count // 2)]
    top = np.nextafter(format.limit, 0)
    ends = [0, 0, format.place, 1 - format.place, 1, 1 + format.place, top]
    return format.encoded(np.r_[ends, np.negative(ends), sizes * rng.choice([-1, 1], count)])


def one(format, rng, count):
    return [spread(format, rng, count)]


def two(format, rng, count):
    x, y = spread(format, rng, count), spread(format, rng, count)
    return [np.r_[x, x], np.r_[y, rng.permutation(y)]]


def base_and_exponent(format, rng, count):
    x = spread(format, rng, count)
    y = format.encoded(rng.uniform(-3, 3, len(x)))
    return [np.r_[abs(x), x], np.r_[y, rng.integers(-9, 10, len(x))]]


def rows(format, rng, count):
    x = spread(format, rng, count)[: count // 8 * 8] / 2
    return [format.encoded(np.r_[x, rng.normal(0, 3, 64)]).reshape(-1, 8)]


def varied_rows(format, rng, count):
    scales = 2.0 ** rng.uniform(-format.fraction_bits, math.log2(format.limit), (count // 8, 1))
    return [format.encoded(rng.uniform(-1, 1, (count // 8, 8)) * scales)]


def _standard(format, y, *x):
    return np.maximum(4 * format.place, (1e-6 if format.ring == 64 else 1e-8) * abs(y))


def _wide(format, y, *x):
    return np.maximum(4 * format.place, 2.0**-56 * abs(y))


def _places(count):
    return lambda format, y, *x: np.maximum(count(y, *x) * format.place, _standard(format, y))


ERRORS = {
    "standard": _standard,
    "4 u + abs(r) u / 2^14": _places(lambda y, *x: 4 + abs(y) / 2**14),
    "8 u": _places(lambda y, *x: 8),
    "4 (1 + abs(r)) u": _places(lambda y, *x: 4 * (1 + abs(y))),
    "4 (1 + r²) u": _places(lambda y, x: 4 * (1 + y * y)),
    "(4 + 2 abs(y)) (1 + abs(r)) u": _places(lambda r, x, y: (4 + 2 * abs(y)) * (1 + abs(r))),
    "(4 + 1 / (2 s)) u, where s² is variance + eps": _places(
        lambda y, x: 4 + 0.5 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    ),
}


@dataclass
class Claim:
    function: Callable
    domain: str = "all"
    error: str = "standard"
    arguments: Callable = one
    inside: Callable = lambda format, *x: True
    """Whether arguments are in the domain, given that the result is a number in range."""
    oracle: Callable | None = None

    def sample(self, format, count, seed=0):
        """Arguments in the domain, and the right results."""
        arguments = self.arguments(format, np.random.default_rng(seed), count)
        with np.errstate(all="ignore"):
            expected = (self.oracle or self.function)(*arguments)
            good = (abs(expected) < format.limit) & self.inside(format, *arguments)
        good = good.reshape(len(good), -1).all(1)
        return [x[good] for x in arguments], expected[good]

    def share_of_bound(self, format, got, expected, arguments):
        return (abs(got - expected) / ERRORS[self.error](format, expected, *arguments)).max()

    def measure(self, format, count, protocol="clear"):
        """The worst error found, as a share of the stated bound."""
        arguments, expected = self.sample(format, count)
        run = engine.simulate(self.function, *arguments, protocol=protocol, **format._asdict())
        return self.share_of_bound(format, run.value, expected, arguments)


def share_of_wide_bound(format, function, exact, arguments, protocol="clear"):
    """The same in ring 256. float64 would hide the error, so the plan subtracts the right value."""
    rest = np.asarray(exact(*(np.vectorize(MP.mpf, "O")(x) for x in arguments)))
    pieces = []
    for _ in range(2):
        pieces.append(format.encoded(rest.astype(float)))
        rest = rest - pieces[-1]

    def error(arguments, both):
        high, low = both[1:].reshape(2, *rest.shape)
        return function(*arguments) - high - low

    both = np.r_[format.limit / 2, np.ravel(pieces)]  # An input of tiny values only is refused.
    settings = {"protocol": protocol, **format._asdict()}
    found = engine.simulate(error, list(arguments), both, **settings).value
    return (abs(found - rest.astype(float)) / _wide(format, pieces[0])).max()


def _log_softmax(x):
    gaps = x - x.max(-1, keepdims=True)
    return gaps - np.logaddexp.reduce(gaps, -1, keepdims=True)


def _hyperbolic(function):
    return Claim(function, "exp(abs(x)) in range", inside=lambda f, x: np.exp(abs(x)) < f.limit)


def _power(function):
    error = "(4 + 2 abs(y)) (1 + abs(r)) u"
    return Claim(function, "x ≥ 0, or y whole; y log abs(x) in range", error, base_and_exponent)


_WHOLE_RANGE = "exp expm1 sin cos tanh"
_CONSTANT_FACTORS = "deg2rad radians rad2deg degrees"
CLAIMS = {
    **{name: Claim(getattr(np, name)) for name in _WHOLE_RANGE.split()},
    **{
        name: Claim(getattr(np, name), error="4 u + abs(r) u / 2^14")
        for name in _CONSTANT_FACTORS.split()
    },
    **{name: Claim(getattr(np, name), "x > 0") for name in ("log", "log2", "log10")},
    "log1p": Claim(np.log1p, "x > -1"),
    "sqrt": Claim(np.sqrt, "x ≥ 0"),
    "cbrt": Claim(np.cbrt),
    "reciprocal": Claim(np.reciprocal, "x ≠ 0"),
    "divide": Claim(np.divide, "y ≠ 0", arguments=two),
    "multiply": Claim(np.multiply, arguments=two, inside=lambda f, x, y: abs(x * y) < f.limit),
    "square": Claim(np.square, inside=lambda f, x: x * x < f.limit),
    "logaddexp": Claim(np.logaddexp, arguments=two),
    "power": _power(np.power),
    "float_power": _power(np.float_power),
    "exp2": Claim(np.exp2, error="4 (1 + abs(r)) u"),
    "hypot": Claim(np.hypot, error="4 (1 + abs(r)) u", arguments=two),
    "sinh": _hyperbolic(np.sinh),
    "cosh": _hyperbolic(np.cosh),
    "tan": Claim(
        np.tan, "abs(cos x) > 4 u", "4 (1 + r²) u", inside=lambda f, x: abs(np.cos(x)) > 4 * f.place
    ),
    "arcsin": Claim(np.arcsin, "abs(x) ≤ 1", "8 u"),
    "arccos": Claim(np.arccos, "abs(x) ≤ 1", "8 u"),
    "arctan": Claim(np.arctan, error="8 u"),
    "arctan2": Claim(np.arctan2, error="8 u", arguments=two),
    "arcsinh": Claim(np.arcsinh, error="8 u"),
    "arccosh": Claim(np.arccosh, "x ≥ 1", "8 u"),
    "arctanh": Claim(np.arctanh, "abs(x) < 1"),
    "nn.sigmoid": Claim(nn.sigmoid, oracle=lambda x: 1 / (1 + np.exp(-x))),
    "nn.gelu": Claim(nn.gelu, oracle=np.vectorize(lambda x: x * (1 + math.erf(x / 2**0.5)) / 2)),
    "nn.softmax": Claim(nn.softmax, arguments=rows, oracle=lambda x: np.exp(_log_softmax(x))),
    "nn.log_softmax": Claim(nn.log_softmax, arguments=rows, oracle=_log_softmax),
    "nn.layer_norm": Claim(
        lambda x: nn.layer_norm(x, x.shape[-1]),
        "all",
        "(4 + 1 / (2 s)) u, where s² is variance + eps",
        varied_rows,
        oracle=lambda x: (x - x.mean(-1)[:, None]) / np.sqrt(x.var(-1)[:, None] + 1e-5),
    ),
}
