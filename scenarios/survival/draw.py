"""Draw the curves from what `hushring run --out DIR` wrote. It needs the extra `plot`.

Usage: python draw.py DIR
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure


def draw(results: Path) -> Path:
    survival, errors = (
        pd.read_csv(results / f"{name}.csv", index_col="time")
        for name in ("survival", "survival_se")
    )
    figure = Figure(figsize=(6.4, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for sex, curve in survival.items():
        low, high = ((curve + sign * 1.96 * errors[sex]).clip(0, 1) for sign in (-1, 1))
        axes.step(curve.index, curve, "o-", where="post", markersize=4, label=sex)
        axes.fill_between(curve.index, low, high, step="post", alpha=0.15)
    axes.set(xlabel="Days", ylabel="Share alive", ylim=(0, 1.02), xticks=survival.index)
    axes.set_title("Kaplan-Meier estimates every 90 days, with 95% intervals", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(file := results / "curves.png")
    return file


if __name__ == "__main__":
    print(draw(Path(sys.argv[1], "office")))
