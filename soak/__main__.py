"""Put the engine under load, print a line a trial, and exit with 1 if any misses its limit."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from soak import cluster
from soak.cluster import Figures, Trial, TrialError
from soak.loads import AT_ONCE

MB = 1e6
MAX_GROWTH_MB = 4
MAX_MULTIPLE = 6
IN_FLIGHT_MB = 300
"""Allowed beside that multiple, for the slices and frames that are under way."""
MAX_LATE_MS = 100
MAX_MEMORY_RATIO = 11
MAX_TIME_RATIO = 15
"""Ten, with room for noise and for a small job that fits the cache."""


class Sizes(NamedTuple):
    jobs: int
    tensor_bytes: int
    elements: int
    side: int


SIZES = {
    "3pc": Sizes(10_000, 10**9, 500_000, 2000),
    "2pc-dealer": Sizes(10_000, 10**9, 500_000, 2000),
    "2pc": Sizes(1000, 10**9, 10_000, 150),
}


class Finding(NamedTuple):
    what: str
    value: float
    limit: float


Run = Callable[..., Figures]
Lines = Iterator[tuple[str, list[Finding]]]


def jobs(run: Run, sizes: Sizes, scale: float) -> Lines:
    count = max(round(sizes.jobs * scale / AT_ONCE), 2) * AT_ONCE
    got = run("many_jobs", count)
    text = f"{count:,} jobs in {got['seconds']:.1f} s and {got['memory'] / MB:.0f} MB"
    yield text, [Finding("MB of growth", got["growth"] / MB, MAX_GROWTH_MB)]


def tensor(run: Run, sizes: Sizes, scale: float) -> Lines:
    count = max(int(sizes.tensor_bytes * scale) // 8, 1)
    got = run("swap", count, ring=64)
    limit = round(MAX_MULTIPLE + IN_FLIGHT_MB * MB / (8 * count), 1)
    multiple = Finding("times the tensor", got["memory"] / (8 * count), limit)
    yield f"{8 * count / MB:,.0f} MB each way in {got['seconds']:.1f} s", [multiple, _late(got)]


def scaling(run: Run, sizes: Sizes, scale: float) -> Lines:
    count = max(int(sizes.elements * scale), 1)
    small, large = run("elementwise", count), run("elementwise", 10 * count)
    text = " to ".join(
        f"{got['seconds']:.2f} s and {got['memory'] / MB:.0f} MB" for got in (small, large)
    )
    time = Finding("times the time", large["seconds"] / small["seconds"], MAX_TIME_RATIO)
    memory = large["memory"] / max(small["memory"], MB)
    findings = [time, Finding("times the memory", memory, MAX_MEMORY_RATIO)]
    yield f"{count:,} to {10 * count:,} elements, {text}", findings


def ticker(run: Run, sizes: Sizes, scale: float) -> Lines:
    side = max(int(sizes.side * scale**0.5), 8)
    for loop in ("uvloop", "asyncio"):
        got = run("mixed", side, loop=loop)
        yield f"{side} by {side} on {loop} in {got['seconds']:.1f} s", [_late(got)]


PARTS = {part.__name__: part for part in (jobs, tensor, scaling, ticker)}


def _late(got: Figures) -> Finding:
    return Finding("ms late", 1000 * got["late"], MAX_LATE_MS)


def _run(
    protocol: str, seconds: float, load: str, size: int, ring: int = 128, loop: str = "uvloop"
) -> Figures:
    return cluster.run(Trial(load, size, protocol, ring, loop), seconds)


def _positive(text: str) -> float:
    if not 0 < (number := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return number


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    add = parser.add_argument
    add("--part", action="append", choices=PARTS, help="only this part; may be repeated")
    add("--protocol", action="append", choices=SIZES, help="only this protocol; may be repeated")
    add("--scale", type=_positive, default=1.0, help="a factor on every size, such as 0.1")
    add("--deadline", type=_positive, default=120.0, help="seconds for one trial (120)")
    options = parser.parse_args()
    misses = 0
    for part in options.part or PARTS:
        for protocol in options.protocol or SIZES:
            run, label = partial(_run, protocol, options.deadline), f"{part:8}{protocol:11}"
            try:
                for text, findings in PARTS[part](run, SIZES[protocol], options.scale):
                    missed = any(found.value > found.limit for found in findings)
                    misses += missed
                    figures = ", ".join(
                        f"{f.value:.1f} {f.what} (limit {f.limit})" for f in findings
                    )
                    print(f"{'MISS' if missed else 'ok':5}{label}{text}: {figures}", flush=True)
            except TrialError as error:
                misses += 1
                print(f"MISS {label}{error}", flush=True)
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
