"""Generalised linear models, by a public number of Newton's steps (Nelder and Wedderburn, 1972).

A fit has converged if its last step moved no row's linear predictor by over 1e-8, and the Hessian
is regular. With separation the likelihood flattens while the steps stay long, so that is never so.
A step costs a sigmoid, an exp or a division for each row, and about 150 rounds.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.graph.loops import scan
from engine.library.ties import exact
from engine.stats.arithmetic import (
    TINY,
    defined,
    finite,
    inverse,
    kept,
    reals,
    refusing,
    root,
    statistic,
)
from engine.stats.design import Design
from engine.stats.families import Family, family_of
from engine.stats.fit import Generalised, estimates
from engine.stats.ols import Projection
from engine.stats.samples import numbers
from engine.tables.design import observe

TOLERANCE = 1e-8
_FARTHEST = 2.0**30
"""No solution that converges lies beyond it, and none within it can overflow."""


def require_iterations(maxiter: object) -> int:
    if not isinstance(maxiter, int | np.integer) or not 1 <= maxiter <= 1000:
        raise ValueError("maxiter is a public whole number from 1 to 1,000")
    return int(maxiter)


def is_short(step: Any) -> Any:
    return np.all((exact(step) < TOLERANCE) & (exact(step) > -TOLERANCE))


class _Problem(NamedTuple):
    design: Design
    keep: Any
    y: Any
    offset: Any
    weights: Any
    """With a mean of 1, or None if they are all equal."""
    mean_weight: Any
    df_resid: Any

    def weighted(self, x: Any) -> Any:
        return kept(self.keep, x) if self.weights is None else x * self.weights


@statistic
def glm(
    y: Any,
    X: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    maxiter: int | None = None,
) -> Generalised:
    """X holds the constant. It takes `maxiter` steps: by default 15 for binomial, and else 20."""
    model = family_of(family, link)
    optional = {"offset": offset, "freq_weights": freq_weights, "var_weights": var_weights}
    if exposure is not None:
        if model not in (family_of("poisson", "log"), family_of("gamma", "log")):
            raise ValueError("exposure needs the log link")
        optional["exposure"] = exposure
    given = {"y": y, "X": X} | {name: x for name, x in optional.items() if x is not None}
    seen = observe(**given)
    keep, variables = seen.complete, dict(zip(given, seen.arguments, strict=True))
    columns = variables.pop("X")
    vectors = {name: reals(numbers(name, x, keep)) for name, x in variables.items()}
    if exposure is not None:
        logs = finite(np.log(np.where(keep, vectors.pop("exposure"), 1.0)))
        vectors["offset"] = vectors.get("offset", 0.0) + logs
    count, weights, mean_weight = reals(keep.sum()), None, 1.0
    nobs, count = count, vectors["freq_weights"].sum() if freq_weights is not None else count
    for name in sorted(vectors.keys() - {"y", "offset"}):
        own = refusing(vectors[name] < 0, vectors[name], "negative")
        weights = own if weights is None else weights * own
    if weights is not None:
        keep = keep & (exact(weights) > 0)
        mean_weight = finite(weights.sum() / np.maximum(keep.sum(), 1)) + TINY
        weights = weights * inverse(mean_weight)
    design = Design(seen, columns, keep)
    y, offset = kept(keep, vectors["y"]), kept(keep, vectors.get("offset", np.zeros(len(keep))))
    problem = _Problem(design, keep, y, offset, weights, mean_weight, count - design.rank)
    steps = require_iterations((model.iterations if model else 1) if maxiter is None else maxiter)
    return Generalised(**(_newton(problem, model, steps) if model else _linear(problem)), nobs=nobs)


def _linear(problem: _Problem) -> dict[str, Any]:
    design, df_resid = problem.design, problem.df_resid
    found = Projection.of(design, problem.y - problem.offset, problem.weights)
    has_errors, unit = exact(df_resid) > 0, inverse(found.shrink)
    sigma = found.unexplained * inverse(root(np.where(has_errors, df_resid, 1.0)))
    solved = found.solution, found.white * sigma, found.is_regular, df_resid
    fields = estimates(design, *solved, unit=unit, has_errors=has_errors)
    scale, deviance = ((x * unit) ** 2 * problem.mean_weight for x in (sigma, found.unexplained))
    converged = fields["converged"]
    return fields | {
        "scale": defined(converged & has_errors, scale),
        "deviance": defined(converged, deviance),
    }


def _newton(problem: _Problem, family: Family, steps: int) -> dict[str, Any]:
    design, keep, y, offset, weights, mean_weight, df_resid = problem
    x, size = design.matrix, design.matrix.shape[1]
    y = refusing(keep & family.is_outside(y), y, "outcome")
    unit = family.unit(finite(problem.weighted(y).sum() / np.maximum(design.count, 1)) + TINY)
    y = np.where(keep, y * inverse(unit), 1.0)
    offset, restore = family.rescaled(offset, unit)

    def step(state: Any, _: None) -> tuple[Any, None]:
        solution, point = state[:2]
        slope, curvature, _ = family.slopes(y, point)
        if family.is_guarded:
            slope = slope + curvature * kept(keep, point - (x @ solution + offset))
        white, is_regular = design.whitened(curvature if weights is None else curvature * weights)
        change = white @ ((slope if weights is None else slope * weights) @ x @ white)
        solution = solution + change
        if family.is_guarded:
            solution = np.clip(solution, -_FARTHEST, _FARTHEST)
        return (solution, predicted(solution, point), change, white, is_regular), None

    def predicted(solution: Any, before: Any) -> Any:
        predictor = x @ solution + offset
        return (
            family.point(np.where(keep, predictor, 1.0), before) if family.is_guarded else predictor
        )

    point, solution = family.start(y), np.zeros(size)
    if not family.is_guarded:  # Least squares on those points is the better start.
        point = predicted(solution := (point - offset) @ x, point)
    start = solution, point, np.zeros(size), np.eye(size), np.False_
    (solution, point, change, white, is_regular), _ = scan(step, start, length=steps)
    converged = is_regular & is_short(change) & design.is_regular
    if family.is_guarded:
        converged &= is_short(kept(keep, point - (x @ solution + offset)))

    point = np.where(converged, point, 1.0)
    _, curvature, ratio = family.slopes(y, point)
    has_errors, scale, precision = True, reals(1.0), mean_weight * unit
    if family.has_scale:
        has_errors = exact(df_resid) > 0
        pearson = problem.weighted((ratio - 1) ** 2).sum() * mean_weight
        scale, precision = finite(pearson / np.where(has_errors, df_resid, 1.0)), mean_weight
        if family.information(curvature) is None:
            white, _ = design.whitened(weights)
    spread = white * (root(scale) * inverse(root(precision)))
    fields = estimates(
        design, solution, spread, converged, df_resid, unit=restore, has_errors=has_errors
    )
    deviance = 2 * problem.weighted(family.half_deviance(y, point)).sum() * precision
    return fields | {
        "scale": defined(converged & has_errors, scale),
        "deviance": defined(converged, deviance),
    }
