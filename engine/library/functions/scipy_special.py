"""The ufuncs of scipy.special that take secrets. They are known by name, so scipy is not needed."""

from engine.graph.dispatch import implements_special
from engine.library import layers, special

implements_special(
    expit=layers.sigmoid,
    logit=special.logit,
    erf=special.erf,
    erfc=special.erfc,
    ndtr=special.ndtr,
    ndtri=special.ndtri,
    gammaln=special.gammaln,
)
