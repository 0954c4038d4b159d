"""Take every figure on this machine, and write docs/figures.md and the README's chart."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import checks, paillier, paths, prediction, threads, waiting
from benchmarks.measure import Comparison, compare, with_and_without_checks
from benchmarks.report import figures, markdown, table
from benchmarks.workloads import WORKLOADS

DOCS = Path(__file__).parents[1] / "docs"
_RUNS, _PATIENCE_SECONDS = 5, 4
_FAST = {"protocol": "3pc", "ring": 64, "fraction_bits": 18, "checks": False}
_FLOAT32 = {"protocol": "3pc", "ring": 128, "fraction_bits": 32, "checks": True}
_FLOAT64 = _FLOAT32 | {"ring": 256, "fraction_bits": 80}
_ALL = tuple(WORKLOADS)
_SMALL = tuple(name for name in WORKLOADS if name not in ("resnet50", "join"))
_INTRODUCTION = """\
# Figures

`make bench-all` writes this page. Every figure is from one machine, whose cores all parties share:

> {machine}

Times vary between runs and machines, so compare only within one row. See the [method](#method).
"""


def _workloads(
    settings: Mapping[str, Any],
    names: Sequence[str],
    with_spu: Sequence[str],
    spu_python: str,
    path: str | None,
) -> list[Comparison]:
    comparisons = []
    for name in names:
        size, peer = WORKLOADS[name].size, spu_python if name in with_spu else None
        comparisons.append(compare(name, size, settings, _RUNS, peer, _PATIENCE_SECONDS, path))
        print(table(comparisons[-1:]).splitlines()[-1], file=sys.stderr)
    return comparisons


def _cost_of_checks() -> str:
    rows = []
    for name in ("mul", "chain", "logreg", "mlp", "cnn", "resnet50"):
        for settings in (_FAST, _FLOAT32):
            on, off = with_and_without_checks(name, settings, 9, 20)
            row = {"workload": name, "ring": str(settings["ring"])}
            row |= {"ratio": f"{on.seconds / off.seconds:.2f}"}
            rows.append(row | figures([on, off], ("MB sent", "rounds", "peak MB")))
            print(markdown(rows[-1:]).splitlines()[-1], file=sys.stderr)
    return markdown(rows)


def sections(spu_python: str) -> dict[str, tuple[str, Callable[[], str]]]:
    """By title: what a table shows, and how to take it."""

    def timed(
        settings: Mapping[str, Any],
        names: Sequence[str],
        with_spu: Sequence[str],
        path: str | None = None,
    ) -> str:
        comparisons = _workloads(settings, names, with_spu, spu_python, path)
        if settings == _FAST and not path:
            draw(comparisons, DOCS / "images/speed.png")
        return f"{table(comparisons)}\n\n{losses(comparisons)}".rstrip()

    def on_avx2() -> str:
        if "avx2" not in paths.PATHS:
            return "This machine has no AVX2."
        return timed(_FAST, _ALL, _ALL, "avx2")

    cheetah = ("mul", "less", "matmul", "softmax", "chain", "mlp")
    return {
        "Defaults for float64": (
            "`3pc` in ring 256 with `checks`. This is their worst case: the operands are shared "
            "and have no ranges, so every product is checked.",
            partial(timed, _FLOAT64, _SMALL, ()),
        ),
        "Defaults for float32": ("The same in ring 128.", partial(timed, _FLOAT32, _SMALL, ())),
        "The checks": (
            "The same worst case, in rings 64 and 128. A pair is with `checks` / without, and the "
            "ratio is that of their times. They take up to nine turns, as many as begin in 20 s.",
            _cost_of_checks,
        ),
        "Declared ranges": (
            "Ranges remove the checks that they prove. `mlp` has one party's rows and another's "
            f"weights here. The three parties share one process, and a time is the median of "
            f"{checks.RUNS} runs, with inputs and outputs.",
            checks.report,
        ),
        "Three parties": ("`3pc` beside SPU's ABY3.", partial(timed, _FAST, _ALL, _ALL)),
        "AVX2 alone": (
            "The same with `--path avx2`, which denies Hushring's kernels VAES and AVX-512. SPU, "
            "numpy and TLS still use all that the processor has.",
            on_avx2,
        ),
        "Two parties and a dealer": (
            "`2pc-dealer` beside SEMI2K. There one of the two parties makes the triples, so SPU "
            "pays for no dealer, and that party can recover the other's data.",
            partial(timed, _FAST | {"protocol": "2pc-dealer"}, (*_SMALL, "resnet50"), _SMALL),
        ),
        "Two parties alone": (
            "`2pc` beside CHEETAH, with the offline phase, which has most of the traffic and can "
            "be done ahead.",
            partial(timed, _FAST | {"protocol": "2pc"}, _SMALL, cheetah),
        ),
        "Wide matrix products": (
            "One thread's product of 512 x 512 matrices, on each path of the kernels. A time is "
            f"the median of {threads.RUNS} runs.",
            paths.report,
        ),
        "Threads": (
            "One party's kernels with `threads` at 1 and at 2, and nothing else running. A time is "
            f"the median of {threads.RUNS} runs.",
            threads.report,
        ),
        "Slow links": (
            "The time that `hushring check` predicts, and the median of three shaped runs, in "
            "ring 64 without checks. The CNN has two convolutions, on 8 images of 3 x 32 x 32.",
            lambda: prediction.report()[0],
        ),
        "Compiling and starting": (
            "The median of three. The millionaires' time is mostly Python's imports.",
            waiting.report,
        ),
        "Paillier": (
            "Encryption beside [phe](https://github.com/data61/python-paillier), once. Both use "
            "gmpy2, and Hushring's time includes reading the key and building its table.",
            paillier.report,
        ),
    }


def losses(comparisons: Sequence[Comparison]) -> str:
    """Where SPU does better."""
    sentences = []
    for what, figure in ("is slower", "seconds"), ("sends more", "bytes"):
        names = [
            f"`{c.workload}`"
            for c in comparisons
            if c.spu and getattr(c.hushring, figure) > getattr(c.spu, figure)
        ]
        sentences += [f"Hushring {what} on {', '.join(names)}."] * bool(names)
    return " ".join(sentences)


def this_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    python = ".".join(platform.python_version_tuple()[:2])
    processor = found[1] if found else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {python}"


def publish(page: Path, machine: str, titles: Sequence[str], new: Mapping[str, str]) -> None:
    """Write the page with these sections anew. Others stay only if they are from this machine."""
    introduction, *old = re.split(r"^## ", page.read_text() if page.exists() else "", flags=re.M)
    kept = dict(part.split("\n", 1) for part in old) if f"> {machine}\n" in introduction else {}
    texts = {**kept, **new}
    parts = [f"## {title}\n\n{texts[title].strip()}\n" for title in titles if title in texts]
    method = Path(__file__).with_name("method.md").read_text()
    page.write_text("\n".join([_INTRODUCTION.format(machine=machine), *parts, method]))


def draw(comparisons: Sequence[Comparison], file: Path) -> None:
    from matplotlib.figure import Figure

    rows = [c for c in comparisons if not WORKLOADS[c.workload].stand_in]
    names = [f"{c.workload}: {WORKLOADS[c.workload].label.format(n=c.size)}" for c in rows]
    figure = Figure(figsize=(8, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [c.ratio or 0 for c in rows], color="#0b66b2")
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.axvline(1, color="#e06c00")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("SPU's time over Hushring's, three parties. The line is a tie.")
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument("spu_python", type=os.path.abspath, help="a Python that has spu 0.9.5")
    titles = list(sections(""))
    parser.add_argument("--only", nargs="+", choices=titles, default=titles, metavar="TITLE")
    options = parser.parse_args()
    for title in options.only:
        print(title, file=sys.stderr)
        about, take = sections(options.spu_python)[title]
        publish(DOCS / "figures.md", this_machine(), titles, {title: f"{about}\n\n{take()}"})


if __name__ == "__main__":
    main()
