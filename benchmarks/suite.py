"""Take every figure on this machine, and write docs/figures.md and the README's chart."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import (
    boosting,
    checks,
    contributors,
    language,
    paillier,
    paths,
    prediction,
    threads,
    tpch,
    waiting,
)
from benchmarks.measure import Comparison, Measurement, compare, with_and_without_checks
from benchmarks.report import figures, markdown, table
from benchmarks.workloads import WORKLOADS

DOCS = Path(__file__).parents[1] / "docs"
_RUNS, _PATIENCE_SECONDS = 5, 4
_FAST = {"protocol": "3pc", "ring": 64, "fraction_bits": 18, "checks": False}
_FLOAT32 = {"protocol": "3pc", "ring": 128, "fraction_bits": 32, "checks": True}
_FLOAT64 = _FLOAT32 | {"ring": 256, "fraction_bits": 80}
_ALL = tuple(WORKLOADS)
_SMALL = tuple(name for name in WORKLOADS if name not in ("resnet50", "join"))
_SPU_FRACTION_BITS = {64: 18, 128: 26}  # its own defaults
_CHARTS = {
    "Defaults for float64": "Nothing set, float64 (SPU in ring 128)",
    "Defaults for float32": "Nothing set, float32 (SPU in ring 64)",
    "Ring 64": "Both in ring 64, without checks",
}
_INTRODUCTION = """\
# Figures

`make bench-all` writes this page. Every figure is from one machine, whose cores all parties share:

> {machine}

Times vary between runs and machines, so compare only within one row. See the [method](#method).
"""


class _Bench:
    """Measures SPU once for each workload, protocol and ring. That serves every row beside it."""

    def __init__(self, spu_python: str) -> None:
        self._spu_python = spu_python
        self._spu: dict[tuple[str, str, int], Measurement | None] = {}

    def table(
        self,
        settings: Mapping[str, Any],
        names: Sequence[str],
        with_spu: Sequence[str],
        spu_ring: int = 64,
    ) -> str:
        comparisons = []
        for name in names:
            comparisons.append(self._row(name, settings, spu_ring if name in with_spu else None))
            print(table(comparisons[-1:]).splitlines()[-1], file=sys.stderr)
        return f"{table(comparisons)}\n\n{losses(comparisons)}".rstrip()

    def _row(self, name: str, settings: Mapping[str, Any], spu_ring: int | None) -> Comparison:
        measure = partial(compare, name, WORKLOADS[name].size, settings, _RUNS)
        if spu_ring is None:
            return measure(None, _PATIENCE_SECONDS)
        key = name, settings["protocol"], spu_ring
        format = {"ring": spu_ring, "fraction_bits": _SPU_FRACTION_BITS[spu_ring]}
        peer = None if key in self._spu else self._spu_python
        row = measure(peer, _PATIENCE_SECONDS, spu_format=format)
        spu = self._spu.setdefault(key, row.spu)
        assert spu
        row = replace(row, spu=spu, ratio=spu.seconds / row.hushring.seconds)
        if "avx2" not in paths.PATHS[:-1]:
            return row
        on_avx2 = measure(None, _PATIENCE_SECONDS, "avx2").hushring
        return replace(row, ratio_on_avx2=spu.seconds / on_avx2.seconds)


def _cost_of_checks() -> str:
    rows = []
    for name in ("mul", "chain", "logreg", "mlp", "cnn", "resnet50"):
        for settings in (_FAST, _FLOAT32):
            on, off = with_and_without_checks(name, settings, 9, 3)
            row = {"workload": name, "ring": str(settings["ring"])}
            row |= {"ratio": f"{on.seconds / off.seconds:.2f}"}
            rows.append(row | figures([on, off], ("MB sent", "rounds", "peak MB")))
            print(markdown(rows[-1:]).splitlines()[-1], file=sys.stderr)
    return markdown(rows)


def sections(spu_python: str) -> dict[str, tuple[str, Callable[[], str]]]:
    """By title: what a table shows, and how to take it."""
    timed, networks = _Bench(spu_python).table, (*_SMALL, "resnet50")
    cheetah = ("mul", "less", "relu", "matmul", "div", "mlp", "cnn")
    return {
        "Defaults for float64": (
            "`3pc` with nothing set, so in ring 256 with `checks`, beside SPU's ABY3 in ring 128, "
            "its widest. This is the defaults' worst case: the operands are shared and have no "
            "ranges, so every product is checked. SPU checks nothing.",
            partial(timed, _FLOAT64, _SMALL, [name for name in _SMALL if name != "sort"], 128),
        ),
        "Defaults for float32": (
            "The same in ring 128, beside ABY3 in ring 64.",
            partial(timed, _FLOAT32, networks, networks),
        ),
        "Ring 64": (
            "`3pc` without `checks`, beside ABY3. Both are in ring 64, as in the next two tables.",
            partial(timed, _FAST, _ALL, _ALL),
        ),
        "Two parties and a dealer": (
            "`2pc-dealer` beside SEMI2K. There one of the two parties makes the triples, so SPU "
            "pays for no dealer, and that party can recover the other's data.",
            partial(timed, _FAST | {"protocol": "2pc-dealer"}, networks, networks),
        ),
        "Two parties alone": (
            "`2pc` beside CHEETAH, with the offline phase, which has most of the traffic and can "
            "be done ahead.",
            partial(timed, _FAST | {"protocol": "2pc"}, cheetah, cheetah),
        ),
        "Tables": (
            "TPC-H at scale 0.1, from tpchgen-cli, as scenarios with nothing set. The three "
            "parties hold the customers, the orders and two halves of the line items, so `q1` and "
            "`q6` are nearly all their owners' own work. `join` merges two owners' tables on a "
            "text. Each runs once, and must equal pandas. Times leave out reading the files. "
            "No peak is below that of the benchmark's own process.",
            tpch.report,
        ),
        "Language models": (
            "Online MB / rounds with checks and shared weights, as `plan.cost().later` gives them. "
            "PUMA's figures are those that it publishes (arXiv 2307.12533), for three parties in "
            "ring 64 without checks.",
            language.report,
        ),
        "Boosted trees": (
            f"{boosting.ROWS:,} rows of {boosting.COLUMNS} float32 columns, split by column, at "
            "depth 4 with 32 bins and nothing set. Two parties fit fewer trees, so each of theirs "
            "bears more of the work that is done once.",
            boosting.report,
        ),
        "Contributors": (
            f"Median pay by grade, from contributors of {contributors.ROWS} rows each, with "
            "nothing set. The figures are those of screening and the plan together. The whole "
            "command also makes every key, and submits every file from one process.",
            contributors.report,
        ),
        "The checks": (
            "`3pc` on shared operands, in rings 64 and 128. A pair is with `checks` / without, "
            "and the ratio is that of their times. Each takes nine turns, or as many as begin in "
            "3 s.",
            _cost_of_checks,
        ),
        "Declared ranges": (
            "Ranges remove the checks that they prove. `mlp` has one party's rows and another's "
            f"weights here. The three parties share one process, and a time is the median of "
            f"{checks.RUNS} runs, with inputs and outputs.",
            checks.report,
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
            "The median of three, and one run for a loop. The millionaires' time is mostly "
            "Python's imports.",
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


def ratios_on(page: str, title: str) -> dict[str, float]:
    """By workload, from the table under this title."""
    section = page.partition(f"## {title}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (\w+):[^|]*\| ([\d.]+) ", section, flags=re.M)
    return {name: float(ratio) for name, ratio in rows if not WORKLOADS[name].stand_in}


def draw(page: str, file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), dpi=100, layout="constrained")
    names = [name for name in WORKLOADS if not WORKLOADS[name].stand_in]
    for axes, (title, caption) in zip(figure.subplots(1, 3), _CHARTS.items(), strict=True):
        ratios = ratios_on(page, title)
        bars = axes.barh(names, [ratios.get(name, 0) for name in names], color="#0b66b2")
        labels = [f"{ratios[name]:.1f}" if name in ratios else "" for name in names]
        axes.bar_label(bars, labels, padding=3)
        axes.axvline(1, color="#e06c00")
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(caption, fontsize=10, loc="left")
    figure.supxlabel("SPU's time over Hushring's, three parties. The line is a tie.", fontsize=10)
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument("spu_python", type=os.path.abspath, help="a Python that has spu 0.9.5")
    titles = list(sections(""))
    parser.add_argument("--only", nargs="+", choices=titles, default=titles, metavar="TITLE")
    options = parser.parse_args()
    page, tables = DOCS / "figures.md", sections(options.spu_python)
    for title in options.only:
        print(title, file=sys.stderr)
        about, take = tables[title]
        publish(page, this_machine(), titles, {title: f"{about}\n\n{take()}"})
        if title in _CHARTS:
            draw(page.read_text(), DOCS / "images/speed.png")


if __name__ == "__main__":
    main()
