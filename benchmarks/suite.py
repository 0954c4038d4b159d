"""Take every figure of docs/benchmarks.md, and write the tables and the chart into the docs."""

import argparse
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import waiting
from benchmarks.measure import Comparison, compare
from benchmarks.report import table
from benchmarks.workloads import WORKLOADS

DOCS = Path(__file__).parents[1] / "docs"
_RUNS, _PATIENCE_SECONDS = 7, 12
_FAST = {"protocol": "3pc", "ring": 64, "fraction_bits": 18, "checks": False}
_ALL = tuple(WORKLOADS)
_BUT_JOIN = tuple(name for name in WORKLOADS if name != "join")
_BUT_RESNET = tuple(name for name in WORKLOADS if name != "resnet50")


@dataclass(frozen=True)
class Section:
    settings: Mapping[str, Any]
    workloads: Sequence[str]
    with_spu: Sequence[str] = ()
    times: int = 1
    """The work, as a multiple of each workload's usual."""


SECTIONS = {
    "3pc": Section(_FAST, _ALL, _ALL),
    "2pc-dealer": Section(_FAST | {"protocol": "2pc-dealer"}, _BUT_JOIN, _BUT_JOIN),
    "2pc": Section(
        _FAST | {"protocol": "2pc"},
        [name for name in _BUT_JOIN if name != "resnet50"],
        ["mul", "less", "relu", "matmul", "div", "softmax", "chain", "mlp", "cnn"],
    ),
    "wan": Section(_FAST | {"network": "wan"}, _ALL),
    "defaults": Section(
        {"protocol": "3pc", "ring": 128, "fraction_bits": 32, "checks": True}, _BUT_RESNET
    ),
    "tenfold": Section(_FAST, _BUT_RESNET, times=10),
}


def measure(section: Section, spu_python: str) -> list[Comparison]:
    comparisons = []
    for name in section.workloads:
        size = round(WORKLOADS[name].size * section.times ** (1 / WORKLOADS[name].power))
        peer = spu_python if name in section.with_spu else None
        comparisons.append(compare(name, size, section.settings, _RUNS, peer, _PATIENCE_SECONDS))
        print(table(comparisons[-1:]).splitlines()[-1], file=sys.stderr)
    return comparisons


def publish(name: str, text: str, page: Path = DOCS / "benchmarks.md") -> None:
    """Replace the table that follows a section's marker."""
    marker = f"<!-- {name} -->\n\n"
    pattern = re.escape(marker) + r"(\|.*\n)+"
    page.write_text(re.sub(pattern, lambda _: f"{marker}{text}\n", page.read_text()))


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
    names = [*SECTIONS, "waiting"]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="SECTION")
    options = parser.parse_args()
    for name in options.only:
        print(name, file=sys.stderr)
        if name == "waiting":
            publish(name, waiting.report())
            continue
        comparisons = measure(SECTIONS[name], options.spu_python)
        publish(name, table(comparisons))
        if name == "3pc":
            draw(comparisons, DOCS / "images/speed.png")


if __name__ == "__main__":
    main()
