"""eigh, svd, qr and pinv. `compiler.composites.decompositions` has the methods."""

from typing import Any, NamedTuple

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.recording import current_recording
from engine.graph.tracer import Tracer, emit, fresh, holds_secret, lift
from engine.library.functions.reductions import reals


class Eigenpairs(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SingularTriples(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class Factors(NamedTuple):
    Q: Any
    R: Any


def _matrix(a: Any) -> Tracer:
    matrix = reals(a)
    if matrix.ndim < 2:
        raise ValueError(f"shape {matrix.shape} is no matrix, or batch of them")
    return matrix


def _results(op: str, a: Tracer, **attrs: Any) -> list[Tracer]:
    return [Tracer(x) for x in current_recording().add(op, [a.read()], attrs)]


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Eigenpairs:
    """Scaled inside. A vector's largest component is positive, or the first of those that tie.

    A matrix that has not converged in a fixed number of sweeps is a fault.
    """
    a = _matrix(a)
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}")
    if not a.size:
        return Eigenpairs(*map(lift, np.linalg.eigh(np.zeros(a.shape))))
    return Eigenpairs(*_results("eigh", a if UPLO in "Ll" else a.mT))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    """Like eigh, and at its cost."""
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """Like eigh, whose signs the shorter vectors have. Only the values have a gradient.

    In ring 64, values under about 1e-4 of the largest are only that accurate.
    """
    a, complete = _matrix(a), bool(full_matrices and compute_uv)
    if not a.size:
        u, values, vh = map(lift, np.linalg.svd(np.zeros(a.shape), complete))
    elif a.shape[-2] >= a.shape[-1]:
        u, values, vh = _results("svd", a, complete=complete)
    else:
        v, values, uh = _results("svd", a.mT, complete=complete)
        u, vh = fresh(uh.mT), fresh(v.mT)
    return SingularTriples(u, values, vh) if compute_uv else values


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    """Like svd."""
    return svd(x, compute_uv=False)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    """Scaled inside, with numpy's signs. No mode "raw", and no gradient."""
    a = _matrix(a)
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"on secrets, mode is 'reduced', 'complete' or 'r', not {mode!r}")
    if a.size:
        q, r = _results("qr", a, complete=mode == "complete")
    else:
        q, r = map(
            lift, np.linalg.qr(np.zeros(a.shape), "complete" if mode == "complete" else "reduced")
        )
    return r if mode == "r" else Factors(q, r)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, *, rtol: Any = ...) -> Tracer:
    """Like svd. A singular value within the format's rounding counts as 0, whatever the cutoff.

    So does one under u times the largest. A tiny result is a fault.
    """
    a = _matrix(a)
    if rcond is not None and rtol is not ...:
        raise ValueError("give rcond or rtol, not both")
    if rtol is None:
        rtol = max(a.shape[-2:]) * np.finfo(float).eps
    cutoff = rcond if rcond is not None else 1e-15 if rtol is ... else rtol
    if holds_secret(cutoff) or np.ndim(cutoff) or not cutoff >= 0:
        raise ValueError("the cutoff is one public number, from 0 up")
    if not a.size:
        return fresh(a.mT)
    if a.shape[-2] < a.shape[-1]:
        return fresh(pinv(a.mT, cutoff).mT)
    return emit("pseudoinverse", a, cutoff=min(float(cutoff), 1.0))
