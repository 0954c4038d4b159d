"""Linear regression. Its cost is that of a few matrix products, and takes no iterations."""

from typing import Any, NamedTuple

import numpy as np

from engine.library.ties import exact
from engine.stats.arithmetic import (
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
from engine.stats.design import Design, unit_scales
from engine.stats.fit import LeastSquares, estimates
from engine.stats.samples import numbers
from engine.stats.tails import f_tail
from engine.tables.design import observe

_NEGLIGIBLE = 2.0**-50
"""Of a vector's length."""


class Projection(NamedTuple):
    """Of y times `shrink` onto a design."""

    shrink: Any
    solution: Any
    white: Any
    is_regular: Any
    unexplained: Any
    """The length of the weighted residuals."""

    @classmethod
    def of(cls, design: Design, y: Any, weights: Any = None) -> "Projection":
        shrink = unit_scales(y[:, None])[0]
        residuals, solution = y * shrink, 0.0
        white, is_regular = design.whitened(weights)
        for _ in range(2):  # The second pass is iterative refinement.
            weighted = residuals if weights is None else residuals * weights
            step = white @ (weighted @ design.matrix @ white)
            solution, residuals = solution + step, residuals - design.matrix @ step
        unexplained = length(residuals if weights is None else residuals * root(weights))
        return cls(shrink, solution, white, is_regular, unexplained)


@statistic
def ols(y: Any, X: Any) -> LeastSquares:
    """Ordinary least squares. X holds the constant, if the model has one."""
    seen = observe(y=y, X=X)
    keep = seen.complete
    y, design = reals(numbers("y", seen.arguments[0], keep)), Design(seen, seen.arguments[1], keep)
    found, df_resid = Projection.of(design, y), design.count - design.rank
    has_errors, df = df_resid >= 1, np.maximum(df_resid, 1)
    sigma, unit = found.unexplained * inverse(root(df)), inverse(found.shrink)
    fields = estimates(
        design,
        found.solution,
        found.white * sigma,
        found.is_regular,
        df_resid,
        unit=unit,
        uses_t=True,
        has_errors=has_errors,
    )

    # As in statsmodels, the mean is taken off if the columns span a constant.
    size, y = np.maximum(design.count, 1), y * found.shrink
    spanned = design.matrix.sum(0) @ found.white
    has_constant = exact(spanned @ spanned) > size * (1 - 2.0**-33)
    total = length(kept(keep, y - np.where(has_constant, y.sum() * inverse(size), 0.0)))
    varies = fields["converged"] & (exact(total) > _NEGLIGIBLE)
    left = np.minimum(finite(found.unexplained / np.where(varies, total, 1.0)), 1)
    rsquared, df_model = 1 - left * left, reals(design.rank - has_constant.astype(np.int64))
    is_tested, df_model = varies & has_errors & (df_model >= 1), np.maximum(df_model, 1)
    log_f = log(rsquared) - 2 * log(left) + log(df) - log(df_model)
    return LeastSquares(
        **fields,
        nobs=design.count,
        scale=defined(fields["converged"] & has_errors, (sigma * unit) ** 2),
        rsquared=defined(varies, rsquared),
        rsquared_adj=defined(varies & has_errors, 1 - left * left * (size - has_constant) / df),
        fvalue=defined(is_tested, np.exp(np.minimum(log_f, 60))),
        f_pvalue=defined(is_tested, f_tail(log_f, df_model, df)),
    )
