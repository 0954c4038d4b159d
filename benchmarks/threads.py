"""What a second thread gives one party: its large kernels on pools of one and of two, in turns."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from operator import matmul
from statistics import median
from time import perf_counter

from engine.ring.array import RingArray, RingLayout
from engine.ring.threads import Pool
from engine.ring.windows import Axis, Convolution, convolve

RUNS = 15
_RINGS = (64, 128, 256)
Kernel = Callable[[], object]


def _drawn(ring: int, *shapes: tuple[int, ...]) -> list[RingArray]:
    return [RingLayout(ring, shape).expand(bytes([n]) * 16) for n, shape in enumerate(shapes)]


def matrix_product(ring: int) -> Kernel:
    return partial(matmul, *_drawn(ring, (512, 512), (512, 512)))


def convolution(ring: int) -> Kernel:
    geometry = Convolution(1, 1, 64, 64, (Axis(56, 3, before=1, after=1),) * 2)
    images, weights = _drawn(ring, *geometry.shapes[:2])
    return partial(convolve, images, weights, geometry)


KERNELS: dict[str, Callable[[int], Kernel]] = {
    "matrix product, 512 x 512 x 512": matrix_product,
    "convolution, 64 x 56 x 56 by 64 filters of 3 x 3": convolution,
}


def in_turns(*kernels: Kernel) -> list[float]:
    """The median seconds of each, after one run to warm up."""

    def seconds(kernel: Kernel) -> float:
        began = perf_counter()
        kernel()
        return perf_counter() - began

    turns = [[seconds(kernel) for kernel in kernels] for _ in range(RUNS + 1)]
    return [median(times) for times in zip(*turns[1:], strict=True)]


def _row(title: str, ring: int) -> str:
    kernel = KERNELS[title](ring)
    with closing(Pool(2)) as pool:
        one, two = in_turns(partial(Pool(1).call, kernel), partial(pool.call, kernel))
    return f"| {title} | {ring} | {one / two:.2f} | {1000 * one:.1f} | {1000 * two:.1f} |"


def report() -> str:
    rows = [_row(title, ring) for title in KERNELS for ring in _RINGS]
    heading = "| kernel | ring | time ratio | ms on one thread | ms on two |"
    return "\n".join([heading, "|---|--:|--:|--:|--:|", *rows])


if __name__ == "__main__":
    print(report())
