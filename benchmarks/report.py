"""The results as a Markdown table, padded so that it also reads well in a terminal."""

from collections.abc import Callable, Iterable, Sequence

from benchmarks.measure import Comparison, Measurement
from benchmarks.workloads import WORKLOADS

_FIGURES: dict[str, Callable[[Measurement], str]] = {
    "seconds": lambda measured: f"{measured.seconds:.3f}",
    "MB sent": lambda measured: f"{measured.bytes / 1e6:.2f}",
    "rounds": lambda measured: f"{measured.rounds}",
    "peak MB": lambda measured: f"{measured.peak_memory / 1e6:.0f}",
    "error": lambda measured: f"{measured.error:.1e}" if measured.error else "0",
}


def table(comparisons: Sequence[Comparison]) -> str:
    return markdown([_row(comparison) for comparison in comparisons])


def figures(systems: Sequence[Measurement], columns: Iterable[str]) -> dict[str, str]:
    return {column: " / ".join(map(_FIGURES[column], systems)) for column in columns}


def markdown(rows: Sequence[dict[str, str]]) -> str:
    keys = max(rows, key=len)
    widths = {key: max(len(key), *(len(row.get(key, "")) for row in rows)) for key in keys}
    heading, rule = {key: key for key in widths}, {key: "-" * widths[key] for key in widths}
    return "\n".join(
        "| " + " | ".join(row.get(key, "").ljust(width) for key, width in widths.items()) + " |"
        for row in (heading, rule, *rows)
    )


def _row(comparison: Comparison) -> dict[str, str]:
    label = WORKLOADS[comparison.workload].label.format(n=comparison.size)
    row = {"workload": f"{comparison.workload}: {label}"}
    if comparison.ratio is not None:
        row["ratio"] = f"{comparison.ratio:.1f}"
    if comparison.ratio_on_avx2 is not None:
        row["on AVX2"] = f"{comparison.ratio_on_avx2:.1f}"
    if comparison.hushring.first_run is not None:
        row["first run"] = f"{comparison.hushring.first_run:.3f}"
    systems = [measured for measured in (comparison.hushring, comparison.spu) if measured]
    runs = " / ".join(str(len(system.runs)) for system in systems)
    return row | figures(systems, _FIGURES) | {"runs": runs}
