"""Kaplan-Meier curves and the log-rank test. Each costs one sort, and opens no one's time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.graph.tracer import holds_secret
from engine.library.ties import exact
from engine.stats.arithmetic import defined, exp, inverse, kept, log, reals, root, statistic, whiten
from engine.stats.runs import Runs
from engine.stats.samples import TestWithDf, binary, members, numbers, only
from engine.stats.tails import chi2_tail
from engine.tables.design import Observations, observe, with_labels
from engine.tables.steps import sort_rows
from engine.tables.study import current_study


class FollowUp(NamedTuple):
    """The latest first, so that a running sum is one over a risk set. Among equal times the events
    come last, and make one run."""

    time: Any
    event: Any
    runs: Runs
    carried: Any
    zero: Any
    """It is faulty unless every event was 0 or 1."""

    @classmethod
    def of(cls, seen: Observations, keep: Any, carried: Any) -> "FollowUp":
        """The first two arguments are the times and the events. `carried` is a matrix."""
        time = numbers("time", seen.arguments[0], keep)
        event, zero = binary(numbers("event", seen.arguments[1], keep))
        time, event, *columns = sort_rows([-time, event], [time, event, *carried.T])
        runs = Runs(event[1:] & event[:-1] & (time[1:] == time[:-1]))
        return cls(time, event, runs, np.stack(columns, 1), zero)

    def places(self) -> tuple[Any, Any]:
        """Each row's place in its run, from 1, and that run's length."""
        rows = np.arange(len(self.time))
        before = self.runs.first(rows) - 1
        return reals(rows - before), reals(self.runs.last(rows) - before)


@dataclass(frozen=True)
class Curve:
    """Each has a row for each time, and with groups a column for each."""

    surv_prob: Any
    surv_prob_se: Any
    """Greenwood's."""
    n_risk: Any


@statistic
def kaplan_meier(
    time: Any, event: Any, times: Sequence[float], group: Any = None, *, groups: Any = None
) -> Curve:
    """The chance to outlive each of the public `times`. A group under `min_group` has NaN."""
    if holds_secret(times) or np.ndim(times) != 1 or not len(times) or np.isnan(times).any():
        raise ValueError("times is a list of public numbers")
    seen = observe(time=time, event=event, **({} if group is None else {"group": group}))
    keep, least = seen.complete, 1
    member, labels, zero = keep[:, None], None, 0.0
    if group is not None:
        member, labels, zero = members(only("group", seen.arguments[2]), keep, groups)
        if holds_secret(keep):
            current_study().require_min_group([current_study().grouping()])
        least = current_study().min_group or 1
    rows = FollowUp.of(seen, keep, member)
    # Events that tie may count one after the other: their factors telescope.
    at_risk = np.where(rows.carried, np.cumsum(rows.carried, 0), 0).sum(1)
    is_last, at_risk = at_risk == 1, reals(np.maximum(at_risk, 2))
    terms = [log(at_risk - 1) - log(at_risk), inverse(at_risk * (at_risk - 1)), reals(is_last)]
    points = np.asarray(times)[:, None]
    has_passed, died = reals(rows.time <= points), rows.carried & rows.event[:, None]
    logs, greenwood, ended = (has_passed @ np.where(died, x[:, None], 0.0) for x in terms)
    is_shown, goes_on = rows.carried.sum(0) >= least, exact(ended) < 0.5
    chance = np.where(goes_on, exp(logs), 0.0) + (rows.zero + zero)
    error = np.where(exact(greenwood) > 0, chance * root(greenwood), 0.0)
    parts = [
        defined(is_shown, chance),
        defined(is_shown & goes_on, error),
        defined(is_shown, reals(rows.time >= points) @ reals(rows.carried)),
    ]
    parts = [x[:, 0] for x in parts] if labels is None else parts
    if seen.is_labelled:
        parts = [with_labels(x, points[:, 0].tolist(), labels, "time") for x in parts]
    return Curve(*parts)


@statistic
def logrank(time: Any, event: Any, group: Any, *, groups: Any = None) -> TestWithDf:
    """Whether the groups survive alike. One that is never at risk at an event plays no part."""
    seen = observe(time=time, event=event, group=group)
    keep = seen.complete
    member, _, zero = members(only("group", seen.arguments[2]), keep, groups)
    rows = FollowUp.of(seen, keep, member)
    at_risk = reals(rows.runs.last(np.cumsum(rows.carried, 0)))
    total, (_, tied) = np.maximum(at_risk.sum(1), 1), rows.places()
    shares = kept(rows.event, at_risk * inverse(total)[:, None])
    excess = (rows.carried & rows.event[:, None]).sum(0) - shares.sum(0)
    weighted = shares * ((total - tied) * inverse(np.maximum(total - 1, 1)))[:, None]
    variance = np.diag(weighted.sum(0)) - weighted.T @ shares
    # The excesses sum to 0, so the directions that the variance lacks can be filled in freely.
    counts = reals(exact(np.diagonal(variance)) > 2.0**-30)
    white, is_regular = whiten(variance + np.outer(counts, counts) + np.diag(1 - counts), 48)
    df = counts.sum() - 1
    is_defined, whitened = is_regular & (df >= 1), excess @ white
    chi2 = whitened @ whitened + (rows.zero + zero)
    pvalue = chi2_tail(chi2, np.maximum(df, 1))
    return TestWithDf(*(defined(is_defined, x) for x in (chi2, pvalue, df)))
