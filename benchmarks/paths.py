"""Hold the kernels to a lesser processor's instructions, and time wide matrix products on each."""

from contextlib import AbstractContextManager
from functools import partial
from unittest.mock import patch

from benchmarks.threads import in_turns, matrix_product
from engine.ring import kernels
from engine.ring.threads import Pool

PATHS = ("portable", "avx2", "vaes", "avx512")[: kernels.current_path() + 1]  # as in kernels.h
"""Those that this processor has. The last is the fastest, and the default."""


def use_path(name: str | None) -> AbstractContextManager[int]:
    """The product has no setting for this, since it always wants the fastest."""
    return patch.object(kernels, "_path", PATHS.index(name or PATHS[-1]))


def _row(path: str) -> str:
    with use_path(path):
        seconds = in_turns(*(partial(matrix_product(ring), Pool(1)) for ring in (64, 128, 256)))
    figures = [wide / seconds[0] for wide in seconds[1:]] + [1000 * taken for taken in seconds]
    return f"| {path} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |"


def report() -> str:
    rows = [_row(path) for path in PATHS if path != "vaes"]  # which multiplies as avx2 does
    heading = "| path | ring 128 / 64 | ring 256 / 64 | ms in ring 64 | 128 | 256 |"
    return "\n".join([heading, "|---|--:|--:|--:|--:|--:|", *rows])


if __name__ == "__main__":
    print(report())
