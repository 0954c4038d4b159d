"""What each function of `claims` gives in mpmath, on arrays of its numbers."""

import operator

import numpy as np

from tests.library.functions.claims import MP


def _exp(x):
    return MP.exp(max(x, -1000))  # mpmath would go on to any size of exponent.


def _power(x, y):
    return MP.mpf(0) if x and y * MP.log(abs(x)) < -1000 else MP.power(x, y)


def _sigmoid(x):
    return 1 / (1 + _exp(-x)) if x > 0 else _exp(x) / (1 + _exp(x))


_OF_NUMBERS = {
    **{name: getattr(MP, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "sqrt", "hypot")},
    **{name: getattr(MP, name) for name in ("log", "log10", "log1p", "radians", "degrees")},
    **{f"arc{name}": getattr(MP, f"a{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"arc{name}": getattr(MP, f"a{name}") for name in ("sinh", "cosh", "tanh")},
    "exp": _exp,
    "expm1": lambda x: _exp(x) - 1,
    "exp2": lambda x: _exp(x * MP.ln2),
    "log2": lambda x: MP.log(x, 2),
    "logaddexp": lambda x, y: max(x, y) + MP.log1p(_exp(-abs(x - y))),
    "tanh": lambda x: 2 * _sigmoid(2 * x) - 1,
    "cbrt": lambda x: MP.sign(x) * MP.cbrt(abs(x)),
    "deg2rad": MP.radians,
    "rad2deg": MP.degrees,
    "reciprocal": lambda x: 1 / x,
    "divide": operator.truediv,
    "multiply": operator.mul,
    "square": lambda x: x * x,
    "power": _power,
    "float_power": _power,
    "nn.sigmoid": _sigmoid,
    "nn.gelu": lambda x: x * MP.ncdf(min(max(x, -50), 50)),
}
EXACT = {name: np.vectorize(function, "O") for name, function in _OF_NUMBERS.items()}


def _log_softmax(x):
    gaps = x - x.max(-1, keepdims=True)
    return gaps - EXACT["log"](EXACT["exp"](gaps).sum(-1, keepdims=True))


def centred(x):
    return x - x.sum(-1, keepdims=True) / x.shape[-1]


def root_of_squares(x, count=1, epsilon=0):
    return EXACT["sqrt"]((x * x).sum(-1, keepdims=True) / count + epsilon)


EXACT |= {
    "nn.softmax": lambda x: EXACT["exp"](_log_softmax(x)),
    "nn.log_softmax": _log_softmax,
    "nn.layer_norm": lambda x: centred(x) / root_of_squares(centred(x), x.shape[-1], 1e-5),
}
