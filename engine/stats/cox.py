"""Cox's proportional hazards (1972), with Efron's ties (1977), by Newton's method from 0.

The rows are sorted once. Then each risk set is a running sum, and a run of tied events mixes the
sums at its two ends. The Hessian needs no matrix for each risk set: it weighs each row by the
hazard that it has lived through. A step that lowers the likelihood is taken again, a quarter as
long. A step costs an exp, a log and a division for each row, and about 250 rounds.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.graph.loops import scan
from engine.library.ties import exact
from engine.stats.arithmetic import (
    defined,
    exp,
    finite,
    inverse,
    kept,
    log,
    reals,
    statistic,
    whiten,
)
from engine.stats.design import HESSIAN_BITS, Design
from engine.stats.fit import Hazards, estimates
from engine.stats.glm import is_short, require_iterations
from engine.stats.survival import FollowUp
from engine.tables.design import observe

_FARTHEST = 25.0
"""Of a centred log hazard. A fit that reaches it has not converged."""
_NO_LOSS = 1e-7


class _State(NamedTuple):
    best: Any
    llf: Any
    step: Any
    """From the best solution so far to the next one to try."""
    white: Any
    is_sound: Any


@statistic
def coxph(time: Any, event: Any, X: Any, *, ties: str = "efron", maxiter: int = 12) -> Hazards:
    """X holds no constant. `ties` may also be "breslow"."""
    if ties not in ("efron", "breslow"):
        raise ValueError('ties is "efron" or "breslow"')
    seen = observe(time=time, event=event, X=X)
    keep = seen.complete
    design = Design(seen, seen.arguments[2], keep, centred=True)
    rows = FollowUp.of(seen, keep, np.column_stack([reals(keep), design.matrix]))
    x, died, runs = rows.carried[:, 1:], rows.event, rows.runs
    place, tied = rows.places()
    fraction = finite(place / tied) if ties == "efron" else np.ones(len(x))

    def step(state: _State, _: None) -> tuple[_State, None]:
        trial = state.best + state.step
        predictor = x @ trial
        held = np.clip(predictor, -_FARTHEST, _FARTHEST)
        risks = rows.carried * exp(held)[:, None]
        sums = np.cumsum(risks, 0)
        before = runs.first(np.concatenate([np.zeros_like(sums[:1]), sums[:-1]]))
        at_risk = before + (runs.last(sums) - before) * fraction[:, None]
        total = np.where(died, at_risk[:, 0], 1.0)
        hazard = kept(died, inverse(total))
        means = at_risk[:, 1:] * hazard[:, None]

        onward = np.cumsum(np.stack([hazard, hazard * fraction], 1)[::-1], 0)[::-1]
        later = runs.last(np.concatenate([onward[1:], np.zeros_like(onward[:1])]))
        lived = later[:, 0] + (runs.first(onward[:, 1]) - later[:, 1])
        weighted = risks[:, 1:] * lived[:, None]
        slope = kept(died, x).sum(0) - weighted.sum(0)
        white, is_regular = whiten(x.T @ weighted - means.T @ means + design.padding, HESSIAN_BITS)

        llf = kept(died, held - log(total)).sum()
        is_better = is_short(predictor - held) & (exact(llf - state.llf) > -_NO_LOSS)
        onwards = _State(trial, llf, white @ (slope @ white), white, is_regular)
        back = state._replace(step=state.step / 4, is_sound=np.False_)
        return _State(*(np.where(is_better, *x) for x in zip(onwards, back, strict=True))), None

    size = x.shape[1]
    start = _State(np.zeros(size), -(2.0**50), np.zeros(size), np.eye(size), np.False_)
    end, _ = scan(step, start, length=require_iterations(maxiter))
    last = end.step + rows.zero
    converged, solution = end.is_sound & is_short(last), end.best + last
    fields = estimates(
        design, solution, end.white + rows.zero, converged, design.count - design.rank
    )
    return Hazards(**fields, nobs=design.count, llf=defined(fields["converged"], end.llf))
