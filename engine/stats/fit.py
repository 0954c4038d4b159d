"""What a regression gives. A plan opens only the parts that its function returns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from engine.errors import InputError
from engine.library.ties import exact
from engine.stats.arithmetic import defined, exp, finite, length
from engine.stats.design import Design
from engine.stats.tails import normal_critical, normal_tails, t_critical, t_tails
from engine.tables.design import with_labels, without_labels

_LEAST_ERROR = 2.0**-56
"""In scaled units. It keeps the t of a perfect fit in range."""
_PERFECT = 2.0**-48
"""A smaller error is rounding. Its t would tell nothing but the sizes of the columns."""
_LARGEST_ROOT = 1e14
"""The covariances of a larger error would be out of range, and are NaN."""


@dataclass(frozen=True)
class Fit:
    """Unless it has `converged`, all its estimates are NaN."""

    USES_T: ClassVar[bool] = False

    params: Any
    bse: Any
    tvalues: Any
    pvalues: Any
    cov: Any
    converged: Any
    nobs: Any
    df_resid: Any

    def cov_params(self) -> Any:
        return self.cov

    def conf_int(self, alpha: float = 0.05) -> Any:
        """A row for each parameter, with the lower and the upper end."""
        ends, labels = np.stack(self._ends(alpha), 1), without_labels(self.params)[1]
        return ends if labels is None else with_labels(ends, labels, [0, 1])

    def summary(self, alpha: float = 0.05) -> Any:
        """The table of coefficients."""
        columns, labels = self._summary(alpha), without_labels(self.params)[1]
        if labels is None:
            return columns
        return with_labels(np.stack([*columns.values()], 1), labels, [*columns])

    def _summary(self, alpha: float) -> dict[str, Any]:
        z = "t" if self.USES_T else "z"
        names = ["coef", "std err", z, f"P>|{z}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        parts = (without_labels(x)[0] for x in (self.params, self.bse, self.tvalues, self.pvalues))
        return dict(zip(names, [*parts, *self._ends(alpha)], strict=True))

    def _ends(self, alpha: float) -> tuple[Any, Any]:
        if not isinstance(alpha, float) or not 1e-9 <= alpha <= 0.9:
            raise InputError(f"alpha is a public number from 1e-9 to 0.9, not {alpha!r}.")
        (params, _), (bse, _) = without_labels(self.params), without_labels(self.bse)
        df = np.maximum(self.df_resid, 1)
        reach = bse * (t_critical(alpha, df) if self.USES_T else normal_critical(alpha))
        return params - reach, params + reach


@dataclass(frozen=True)
class LeastSquares(Fit):
    USES_T = True

    scale: Any
    rsquared: Any
    rsquared_adj: Any
    fvalue: Any
    f_pvalue: Any


@dataclass(frozen=True)
class Generalised(Fit):
    scale: Any
    deviance: Any


@dataclass(frozen=True)
class Hazards(Fit):
    llf: Any

    def _summary(self, alpha: float) -> dict[str, Any]:
        """As statsmodels', whose interval is for the hazard ratio. One above 1e26 is NaN."""
        (_, coef), (_, error), *tests, low, high = super()._summary(alpha).items()
        ratios = {name: _ratio(x) for name, x in (("HR", coef), low, high)}
        return {"log HR": coef, "log HR SE": error, "HR": ratios.pop("HR"), **dict(tests), **ratios}


def _ratio(log_ratio: Any) -> Any:
    is_held = log_ratio < 60
    return defined(is_held, exp(np.where(is_held, log_ratio, 0.0)))


def estimates(
    design: Design,
    solution: Any,
    spread: Any,
    converged: Any,
    df_resid: Any,
    *,
    unit: Any = 1.0,
    uses_t: bool = False,
    has_errors: Any = True,
) -> dict[str, Any]:
    """The fields of a `Fit`. `spread` is a root of the solution's covariance, and both are in
    the design's coordinates, for an outcome that was divided by `unit`."""
    converged = converged & design.is_regular
    known = converged & ~design.is_absent
    params = design.basis @ np.where(converged, solution, 0.0)
    spread = design.basis @ np.where(converged & has_errors, spread, 0.0)
    errors = length(spread)
    t = finite(params / (errors + _LEAST_ERROR))
    pvalues = t_tails(t, np.maximum(df_resid, 1)) if uses_t else normal_tails(t)
    units, sure = np.where(known, design.scales * unit, 0.0), known & has_errors
    is_tested = sure & (exact(errors) > _PERFECT)
    vectors = {
        "params": defined(known, params * units),
        "bse": defined(sure, bse := errors * units),
        "tvalues": defined(is_tested, t),
        "pvalues": defined(is_tested, pvalues),
    }
    has_square = sure & (exact(bse) < _LARGEST_ROOT)
    spread = spread * np.where(has_square, units, 0.0)[:, None]
    cov = defined(has_square[:, None] & has_square, spread @ spread.T)
    if labels := design.labels:
        vectors = {name: with_labels(x, labels) for name, x in vectors.items()}
        cov = with_labels(cov, labels, labels)
    return {**vectors, "cov": cov, "converged": converged, "df_resid": df_resid}
