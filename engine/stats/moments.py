"""Tests on means and deviations. Sums of squares are taken as lengths, so any unit will do."""

from typing import Any, NamedTuple

import numpy as np

from engine.graph.tracer import holds_secret
from engine.library.ties import exact
from engine.stats.arithmetic import (
    TINY,
    defined,
    finite,
    inverse,
    kept,
    length,
    log,
    reals,
    root,
    statistic,
)
from engine.stats.samples import Test, TestWithDf, paired
from engine.stats.tails import f_tail, sided, t_tails


def _rounding(mean: Any) -> Any:
    """Values that differ from their mean by no more are a constant."""
    return abs(mean) * 2.0**-52 + 16 * TINY


class _Moments(NamedTuple):
    count: Any
    mean: Any
    deviations: Any
    spread: Any
    """The length of the deviations, and exactly 0 for a constant."""

    @classmethod
    def of(cls, keep: Any, x: Any) -> "_Moments":
        count, x = reals(keep.sum()), reals(x)
        mean = finite(x.sum() / np.maximum(count, 1))
        if not holds_secret(x):  # A sum of floats rounds, and a constant would seem to vary.
            mean += kept(keep, x - mean).sum() / max(count, 1)
        deviations = kept(keep, x - mean)
        spread = length(deviations)
        noise = root(count) * _rounding(mean)
        return cls(count, mean, deviations, np.where(exact(spread) > noise, spread, 0.0))


def _samples(**samples: Any) -> _Moments:
    """Each field has an element for each sample."""
    each = []
    for name, sample in samples.items():
        keep, (x,) = paired(**{name: sample})
        each.append(_Moments.of(keep, x)._replace(deviations=0.0))
    return _Moments(*map(np.stack, zip(*each, strict=True)))


def _has_pvalue(count: Any, mean: Any, varies: Any, least: int = 1) -> Any:
    """Constants that differ have the p-value 0, though no secret holds their infinite statistic."""
    differ = exact(abs(mean[1:] - mean[0])) > exact(_rounding(mean[1:]) + _rounding(mean[0]))
    return np.all(count >= least) & (varies | (np.any(differ) & np.any(count >= 2)))


def _ratio(is_defined: Any, x: Any, y: Any) -> Any:
    return finite(np.where(is_defined, x, 0.0) / np.where(is_defined, y, 1.0))


@statistic
def ttest_ind(
    a: Any, b: Any, *, equal_var: bool = True, alternative: str = "two-sided"
) -> TestWithDf:
    """Student's test of two means, or without `equal_var` Welch's."""
    count, mean, _, spread = _samples(a=a, b=b)
    least, varies = 1 if equal_var else 2, exact(spread.sum()) > 0
    is_defined, sizes = np.all(count >= least) & varies, np.maximum(count, least)
    if equal_var:
        df = np.maximum(sizes.sum() - 2, 1)
        error = length(spread) * root(inverse(sizes).sum() * inverse(df))
    else:
        errors = spread * inverse(root(sizes * (sizes - 1)))
        error = length(errors)
        shares = np.where(is_defined, _ratio(is_defined, errors, error) ** 2, 0.5)
        df = inverse(np.sum(shares * shares * inverse(sizes - 1)))
    t = _ratio(is_defined, mean[0] - mean[1], error)
    pvalue = sided(np.where(varies, t_tails(t, df), 0.0), mean[0] - mean[1], alternative)
    pvalue = defined(_has_pvalue(count, mean, varies, least), pvalue)
    return TestWithDf(defined(is_defined, t), pvalue, defined(is_defined, df))


@statistic
def f_oneway(*samples: Any) -> Test:
    """One-way analysis of variance."""
    if len(samples) < 2:
        raise ValueError("it takes two samples or more")
    count, mean, _, spread = _samples(**{f"sample {n}": x for n, x in enumerate(samples, 1)})
    varies = exact(spread.sum()) > 0
    is_defined = np.all(count >= 1) & varies
    between, within = len(samples) - 1.0, np.maximum(count.sum() - len(samples), 1)
    # About the first mean, so that a large common part costs no digits.
    offsets = mean - mean[0]
    offsets = offsets - finite(np.sum(count * offsets) / np.maximum(count.sum(), 1))
    ratio = _ratio(is_defined, length(root(count) * offsets), length(spread))
    root_f = np.minimum(ratio, 2.0**32) * root(within / between)
    pvalue = np.where(varies, f_tail(2 * log(root_f), between, within), 0.0)
    pvalue = defined(_has_pvalue(count, mean, varies), pvalue)
    return Test(defined(is_defined, root_f * root_f), pvalue)


def correlation(keep: Any, x: Any, y: Any, alternative: str, of_two: float) -> Test:
    """Pearson's, of vectors that are 0 where `keep` is false. Two rows get the p-value `of_two`."""
    moments = [_Moments.of(keep, each) for each in (x, y)]
    is_defined = (exact(moments[0].spread) > 0) & (exact(moments[1].spread) > 0)
    first, second = (m.deviations * _ratio(is_defined, 1.0, m.spread) for m in moments)
    # Dividing by the lengths once more keeps |r| within 1 to the last places.
    r = np.clip(_ratio(is_defined, first @ second, root(first @ first * (second @ second))), -1, 1)
    df = np.maximum(moments[0].count - 2, 1)
    both = f_tail(2 * log(abs(r)) + log(df) - log(1 - r) - log(1 + r), 1.0, df)
    pvalue = np.where(moments[0].count > 2, sided(both, r, alternative), of_two)
    return Test(defined(is_defined, r), defined(is_defined, pvalue))


@statistic
def pearsonr(x: Any, y: Any, *, alternative: str = "two-sided") -> Test:
    keep, (x, y) = paired(x=x, y=y)
    return correlation(keep, x, y, alternative, 1.0)
