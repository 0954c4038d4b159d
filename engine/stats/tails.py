"""p-values and critical values, for degrees of freedom that are secret too.

t, F and chi-squared are one family. In u = log F, with b and a for half the two degrees of freedom,
the density is proportional to exp(b u) / (a + b exp(u))^(a + b): smooth, log-concave, and highest
at 0. So a tail is an integral outwards from u, over the integrals both ways from 0. Each is taken
by the double-exponential rule (Takahasi and Mori, 1974), scaled to its own slope. All nodes go side
by side, in about 200 rounds, and a tail of 1e-15 keeps eight digits.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from mpmath import MPContext

from engine.library.layers import sigmoid
from engine.library.special import erfc
from engine.library.ties import exact
from engine.stats.arithmetic import exp, finite, inverse, log, reals, root

ALTERNATIVES = ("two-sided", "less", "greater")
_ENDLESS = 2e12
"""So many degrees of freedom make F a chi-squared over its own."""
_STEPS_A_UNIT = 8
_QUANTILE_TERMS = 28


@cache
def _mpmath() -> Any:
    """Unlike numpy, it gives every machine the same constants, and so the same digest."""
    context = MPContext()
    context.prec = 80
    return context


@cache
def _rule() -> tuple[Any, Any]:
    """Nodes and weights for an integral from 0 to infinity."""
    mp = _mpmath()
    steps = [mp.mpf(n) / _STEPS_A_UNIT for n in range(-25, 36)]
    nodes = [mp.exp(t - mp.exp(-t)) for t in steps]
    weights = [node * (1 + mp.exp(-t)) for node, t in zip(nodes, steps, strict=True)]
    return np.array(nodes, float), np.array(weights, float)


def f_tail(log_f: Any, between: Any, within: Any) -> Any:
    """The chance of an F above exp(log_f). The degrees of freedom are scalars, from 1."""
    u, b, a = reals(log_f).reshape(-1), between / 2, within / 2
    share = finite(b / (a + b))
    log_rest, log_share = finite(np.log1p(-share)), log(b) - log(a + b)
    slope = b - (a + b) * sigmoid(u + (log_share - log_rest))
    curve, is_above = root(a * share), exact(u) > 0
    # The last two integrals are those from the peak.
    spans = inverse(np.hstack([np.where(is_above, curve, -curve) - slope, curve, -curve]))
    nodes, weights = _rule()
    points = np.concatenate([u, np.zeros(2)])[:, None] + spans[:, None] * nodes
    height = b * points - (a + b) * finite(np.logaddexp(log_rest, log_share + points))
    areas = exp(height) @ weights * abs(spans)
    outer = finite(areas[:-2] / (areas[-2] + areas[-1]))
    return np.where(is_above, outer, 1 - outer).reshape(np.shape(log_f))


def t_tails(t: Any, df: Any) -> Any:
    """Two-sided."""
    return f_tail(2 * log(abs(t)), 1.0, df)


def chi2_tail(x: Any, df: Any) -> Any:
    return f_tail(log(x) - log(df), df, _ENDLESS)


def normal_tails(z: Any) -> Any:
    """Two-sided."""
    return erfc(abs(reals(z)) * math.sqrt(0.5))


def sided(both: Any, statistic: Any, alternative: str) -> Any:
    """The p-value for an alternative, from the two-sided one of a symmetric distribution."""
    require_alternative(alternative)
    if alternative == "two-sided":
        return both
    agrees = exact(statistic) > 0 if alternative == "greater" else exact(statistic) < 0
    return np.where(agrees, both / 2, 1 - both / 2)


def require_alternative(alternative: str) -> None:
    if alternative not in ALTERNATIVES:
        raise ValueError(f"alternative is one of {', '.join(ALTERNATIVES)}")


def normal_critical(alpha: float) -> float:
    mp = _mpmath()
    return float(mp.sqrt(2) * mp.erfinv(1 - mp.mpf(alpha)))


def t_critical(alpha: float, df: Any) -> Any:
    """Its logarithm is a smooth function of 1 / df, from 1 on. Clenshaw's rule sums its series."""
    x, later, latest = 2 * inverse(df) - 1, 0.0, 0.0
    first, *others = _quantile_series(float(alpha))
    for term in reversed(others):
        later, latest = 2 * x * later - latest + term, later
    return exp(x * later - latest + first)


@cache
def _quantile_series(alpha: float) -> list[float]:
    mp, count = _mpmath(), _QUANTILE_TERMS
    angles = [mp.pi * (n + 0.5) / count for n in range(count)]
    values, guess = [], mp.log(normal_critical(alpha))
    for angle in reversed(angles):  # Each root is near the one before.
        df = 2 / (1 + mp.cos(angle))

        def excess(log_t: Any, df: Any = df) -> Any:
            end = df / (df + mp.exp(2 * log_t))
            return mp.log(mp.betainc(df / 2, 0.5, 0, end, regularized=True) / alpha)

        values.append(guess := mp.findroot(excess, (guess, guess + 0.01), tol=1e-30))
    terms = [
        2 * mp.fdot(values[::-1], [mp.cos(degree * angle) for angle in angles]) / count
        for degree in range(count)
    ]
    return [float(terms[0] / 2), *map(float, terms[1:])]
