"""A profile as a table, JSON, CSV or a chart. All are made from `Profile.as_dict()`.

A *layer* is a scope's own work, and the layers add up to the total. A *module* is a scope together
with all those inside it, so its row repeats theirs.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import ConfigError, needs_extra
from engine.files.spreadsheet import marked, text_cell

Costs = Mapping[str, Any]

UNSCOPED = "(no scope)"

_PHASES = ("online", "offline")
_PARTS = ("linear", "nonlinear")
_MEASURES = ("bytes", "rounds", "seconds")
_CHARTS = (".png", ".svg")


class Row(NamedTuple):
    kind: str
    """layer, module or total."""
    name: str
    costs: Costs


def lineage(scope: str) -> list[str]:
    """The scopes around this one, outermost first, and then itself."""
    parts = scope.split("/")
    return ["/".join(parts[: n + 1]) for n in range(len(parts))]


def rows(profile: Costs) -> list[Row]:
    """Each module before what it holds, and last the total."""
    inside = defaultdict(list)
    for name in profile["scopes"]:
        inside[name.rpartition("/")[0]].append(name)

    def below(parent: str) -> Iterator[Row]:
        for name in inside[parent]:
            own, is_module = profile["scopes"][name], name in profile["modules"]
            if is_module:
                yield Row("module", name, profile["modules"][name])
            if not is_module or any(any(own[phase].values()) for phase in _PHASES):
                yield Row("layer", name, own)
            yield from below(name)

    return [*below(""), Row("total", "total", _total(profile))]


def _total(profile: Costs) -> Costs:
    """Only the bytes are split: the layers' rounds and seconds may overlap."""
    total = {phase: profile[phase] for phase in _PHASES}
    for part in _PARTS:
        total[part] = {
            phase: {"bytes": sum(row[part][phase]["bytes"] for row in profile["scopes"].values())}
            for phase in _PHASES
        }
    return total


def summary(profile: Costs) -> dict[str, str]:
    """A line for each phase."""
    lines = {}
    for phase in _PHASES:
        sent, rounds, seconds = (profile[phase][measure] for measure in _MEASURES)
        has_rounds = rounds or phase == "online"  # Offline rounds are not predicted.
        text = f"{sent:>13,} bytes" + (f" {rounds:>6,} rounds" if has_rounds else " " * 14)
        lines[phase] = text if seconds is None else f"{text} {seconds:>9.3f} s"
    return lines


def table(profile: Costs) -> str:
    phases = [p for p in _PHASES if p == "online" or profile[p]["bytes"] or profile[p]["seconds"]]
    measures = {"online": ["rounds"], "offline": []}  # Offline, all layers share their rounds.
    if profile["online"]["seconds"] is not None:
        measures = {phase: [*shown, "seconds"] for phase, shown in measures.items()}
    titles = [t for p in phases for t in (f"{p} bytes", "linear", "non-linear", *measures[p])]
    lines = [["layer", *(f"{title} " for title in titles)]]
    for row in rows(profile):
        numbers = []
        for phase in phases:
            numbers += [row.costs[phase]["bytes"], *(row.costs[p][phase]["bytes"] for p in _PARTS)]
            numbers += [row.costs[phase][measure] for measure in measures[phase]]
        cells = [f"{n:.3f}" if isinstance(n, float) else f"{n or 0:,}" for n in numbers]
        form = "({})" if row.kind == "module" else "{} "
        lines.append([_label(row, profile), *map(form.format, cells)])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    text = [
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for label, *cells in lines
    ]
    if profile["modules"]:
        text.append("A module/ shows in brackets the sum of what it holds.")
    if later := profile.get("later"):
        sent = " and ".join(f"{later[phase]['bytes']:,} bytes {phase}" for phase in phases)
        text.append(f"That is the first run. A later one on the same weights sends {sent}.")
    return "\n".join(text)


def _label(row: Row, profile: Costs) -> str:
    *outer, last = row.name.split("/")
    if row.kind == "module":
        last += "/"
    elif row.kind == "layer" and row.name in profile["modules"]:
        last = "  (its own)"
    return "  " * len(outer) + last


def as_csv(profile: Costs) -> str:
    columns = [(a, b, c) for a in _PHASES for b in ("", *_PARTS) for c in _MEASURES]
    lines = [["name", "kind", *("_".join(filter(None, column)) for column in columns)]]
    for kind, name, costs in rows(profile):
        cells = [(costs[part] if part else costs)[phase].get(m) for phase, part, m in columns]
        label = name if name == UNSCOPED else text_cell(name)
        lines.append([label, kind, *("" if cell is None else str(cell) for cell in cells)])
    return marked("".join(",".join(line) + "\n" for line in lines))


_TEXTS = {".txt": table, ".json": lambda profile: json.dumps(profile, indent=2), ".csv": as_csv}


def check_destination(file: Path) -> None:
    """Whatever can be found wrong before a long run."""
    suffix = file.suffix.lower()
    if suffix not in (*_TEXTS, *_CHARTS):
        formats = ", ".join([*_TEXTS, *_CHARTS])
        raise ConfigError(f"A report's name ends in one of {formats}, and {file} does not.")
    if suffix in _CHARTS and find_spec("matplotlib") is None:
        raise ConfigError(needs_extra("A chart", "plot"))
    if not file.parent.is_dir():
        raise ConfigError(f"Cannot write {file}: there is no directory {file.parent}.")


def save(profile: Costs, file: Path) -> None:
    check_destination(file)
    try:
        if file.suffix.lower() in _CHARTS:
            from engine.cost.chart import draw

            draw([(row.name, row.costs) for row in rows(profile) if row.kind == "layer"], file)
        else:
            file.write_text(_TEXTS[file.suffix.lower()](profile).rstrip() + "\n", encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}.") from None
