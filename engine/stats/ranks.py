"""Statistics of ranks. Each ranking is one sort, and tied values share the mean of their ranks."""

from typing import Any, NamedTuple

import numpy as np

from engine.stats.arithmetic import defined, finite, kept, reals, root, statistic
from engine.stats.moments import correlation
from engine.stats.runs import Runs
from engine.stats.samples import Test, binary, paired
from engine.stats.tails import normal_tails, require_alternative
from engine.stats.wins import FEW, at_most
from engine.tables.steps import sort_rows


class _Ranking(NamedTuple):
    """In sorted order, with 0 in the rows that are left out."""

    keep: Any
    doubled: Any
    """Twice each rank, which is whole."""
    tied: Any
    """How many rows share it."""
    carried: Any

    @classmethod
    def of(cls, keep: Any, x: Any, carried: Any) -> "_Ranking":
        keep, x, carried = sort_rows([~keep, x], [keep, x, carried])
        runs, places = Runs((x[1:] == x[:-1]) & keep[1:]), np.arange(len(x))
        first, last = runs.first(places), runs.last(places)
        return cls(keep, kept(keep, first + last + 2), kept(keep, last - first + 1), carried)

    def wins(self) -> tuple[Any, Any, Any]:
        """Mann and Whitney's U for the rows that carry True, their number, and the others'."""
        ours = reals(self.carried.sum())
        twice = reals(np.where(self.carried, self.doubled, 0).sum())
        return (twice - ours * (ours + 1)) / 2, ours, self.keep.sum() - ours


@statistic
def roc_auc(y: Any, score: Any) -> Any:
    """The area under the ROC curve. It is NaN unless y holds both 0 and 1."""
    keep, (y, score) = paired(y=y, score=score)
    is_positive, zero = binary(y)
    wins, positives, negatives = _Ranking.of(keep, score, is_positive).wins()
    pairs = positives * negatives
    return defined(pairs > 0, wins / np.maximum(pairs, 1) + zero)


@statistic
def spearmanr(a: Any, b: Any, *, alternative: str = "two-sided") -> Test:
    keep, (a, b) = paired(True, a=a, b=b)
    by_a = _Ranking.of(keep, a, b)
    by_b = _Ranking.of(by_a.keep, by_a.carried, by_a.doubled)
    return correlation(by_b.keep, by_b.carried, by_b.doubled, alternative, np.nan)


@statistic
def mannwhitneyu(
    x: Any,
    y: Any,
    use_continuity: bool = True,
    alternative: str = "two-sided",
    *,
    method: str = "auto",
) -> Test:
    """With "auto" the p-value is exact if nothing ties, and a sample has at most 8 values."""
    require_alternative(alternative)
    if method not in ("auto", "asymptotic"):
        raise ValueError('method is "auto" or "asymptotic"')
    (of_x, (x,)), (of_y, (y,)) = paired(True, x=x), paired(True, y=y)
    is_x = np.concatenate([of_x, np.zeros(len(y), bool)])
    ranking = _Ranking.of(np.concatenate([of_x, of_y]), np.concatenate([x, y]), is_x)
    wins, m, n = ranking.wins()
    pairs, count = m * n, m + n
    u = {"greater": wins, "less": pairs - wins}.get(alternative, np.maximum(wins, pairs - wins))
    ties = np.sum(reals(ranking.tied) * ranking.tied) - count
    variance = pairs * (count + 1 - finite(ties / np.maximum(count * (count - 1), 1))) / 12
    z = finite((u - pairs / 2 - 0.5 * use_continuity) / root(np.maximum(variance, 0)))
    above = np.where(z > 0, normal_tails(z) / 2, 1 - normal_tails(z) / 2)
    if method == "auto":
        fewer, more = np.minimum(m, n), np.maximum(m, n)
        exactly = at_most(pairs - u, fewer, more, max(len(x), len(y)))
        above = np.where((fewer <= FEW) & (ties == 0), exactly, above)
    pvalue = np.minimum(2 * above, 1) if alternative == "two-sided" else above
    return Test(defined(pairs > 0, wins), defined(pairs > 0, pvalue))
