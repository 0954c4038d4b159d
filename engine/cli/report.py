"""What the commands print: the results, who learned what, and the cost."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.runtime.report import table
from engine.scenario.entries import Side
from engine.scenario.formats import jsonable
from engine.scenario.outcome import Outcome, add_profile
from engine.scenario.schema import Scenario

if TYPE_CHECKING:
    from engine.api.plan import Plan
    from engine.preprocessing.store.summary import Summary
    from engine.runtime.profile import Profile
    from engine.scenario.shards.batch import Batch

_PHASES = ("online", "offline")


def as_json(outcomes: Mapping[str, Outcome]) -> str:
    outputs = {party: jsonable(outcome.outputs) for party, outcome in outcomes.items()}
    return json.dumps({"outputs": outputs, "profile": slowest(outcomes)}, allow_nan=False)


def of_run(
    scenario: Scenario, outcomes: Mapping[str, Outcome], out: Path | None, by_scope: bool
) -> str:
    results: dict[str, Any] = {}
    learned = []
    for party, outcome in outcomes.items():
        opened: dict[str, None] = {}
        shares = []
        for output, tree in outcome.outputs.items():
            for name, leaf in _leaves(tree, output):
                if isinstance(leaf, Path):
                    shares.append(("", f"keeps a share of {name} in {leaf}"))
                else:
                    results[name], opened[output] = leaf, None
        learned += [(party, ", ".join(opened) or "nothing"), *shares]
    rows = [(name, _shown(array)) for name, array in results.items()]
    sections = [
        _section("Results", rows),
        _section("Who learned what (besides the inputs' shapes, which are public)", learned),
        _cost(scenario, slowest(outcomes), by_scope),
        f"The results are in {out}." if out and results else "",
    ]
    return "\n\n".join(filter(None, sections))


def of_check(scenario: Scenario, plan: "Plan", cost: "Profile", by_scope: bool) -> str:
    run = "epoch" if scenario.state else "run"
    sections = [
        plan._describe(scenario.settings, list(scenario.parties)),
        *_joins(scenario, plan),
        _cost(scenario, cost.as_dict(), by_scope, predicted=True),
        _section(f"Preprocessing for one {run}", _bill(cost.bill)),
    ]
    return "\n\n".join(sections)


def of_batch(
    scenario: Scenario, batch: "Batch", costs: Mapping["Plan", "Profile"], by_scope: bool
) -> str:
    settings, parties = scenario.settings, list(scenario.parties)
    sizes = [
        (name, ", ".join(f"{n} of {size:,} rows" for size, n in Counter(rows).items()))
        for name, rows in batch.rows.items()
    ]
    bill: Counter[Any] = Counter()
    for plan in [*batch.plans, batch.combining]:
        bill.update(costs[plan].bill)
    sections = [
        f"Sharded plan {batch.digest}",
        _section(f"The sizes of the {len(batch.plans)} shards are public", sizes),
        *(
            f"In {times} of the shards: {plan._describe(settings, parties)}"
            for plan, times in batch.uses.items()
        ),
        f"To combine them: {batch.combining._describe(settings, parties)}",
        _cost(scenario, total_of(batch, costs), by_scope, predicted=True),
        _section("Preprocessing for one run", _bill(bill)),
    ]
    return "\n\n".join(sections)


def total_of(batch: "Batch", costs: Mapping["Plan", "Profile"]) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for plan in [*batch.plans, batch.combining]:
        add_profile(total, costs[plan].as_dict())
    return total


def of_training(scenario: Scenario, epoch: "Profile", start: "Profile") -> str:
    repeat, first, each = scenario.repeat, start.as_dict(), epoch.as_dict()
    total = {
        phase: {
            key: None if value is None else value * repeat + first[phase][key]
            for key, value in each[phase].items()
        }
        for phase in _PHASES
    }
    bill = {
        kind: epoch.bill.get(kind, 0) * repeat + start.bill.get(kind, 0)
        for kind in epoch.bill | start.bill
    }
    whole = f"`start` and {repeat:,} epoch{'s' * (repeat > 1)}"
    sections = [
        _section(f"That is one epoch. Cost of {whole}", [(p, _spent(total, p)) for p in _PHASES]),
        _section(f"Preprocessing for {whole}", _bill(bill)),
    ]
    return "\n\n".join(sections)


def of_preprocessing(
    scenario: Scenario, outcomes: Mapping[str, Outcome], runs: int, store: Path
) -> str:
    profile = slowest(outcomes)
    if not profile["offline"]["bytes"]:
        return "Nothing is needed: this plan uses no preprocessed material."
    cost = _section(_cost_title(scenario), [("offline", _spent(profile, "offline"))])
    epochs = f" of `start` and {scenario.repeat:,} epochs" if scenario.state else ""
    return f"Added material for {_runs(runs)}{epochs} to {store}.\n\n{cost}"


def of_store(path: Path, summary: "Summary") -> str:
    title = f"{path}: {summary.party}'s store, for {' and '.join(summary.roster)}"
    material = [
        (
            str(kind),
            f"{count:>13,} {'item ' if count == 1 else 'items'} {summary.bytes[kind]:>15,} bytes",
        )
        for kind, count in summary.items.items()
        if count
    ]
    runs = [(_runs(count), label) for label, count in summary.runs.items()]
    sections = [
        f"{title} under {summary.protocol}",
        _section("Enough for" + " any one of" * (len(runs) > 1), runs),
        _section("Material", material or [("none", "")]),
    ]
    return "\n".join(filter(None, sections))


def _joins(scenario: Scenario, plan: "Plan") -> Iterator[str]:
    from engine.scenario.joins import key_of
    from engine.scenario.plan_file import planned_inputs

    sizes: dict[str, list[tuple[str, str]]] = {}
    for name, spec in planned_inputs(plan).items():
        if isinstance(side := scenario.inputs.get(name), Side) and isinstance(spec, dict):
            sizes.setdefault(side.join, []).append((name, f"{key_of(spec).shape[0]:,} rows"))
    for join, rows in sizes.items():
        yield (
            _section(f"The join {join} reveals the tables' sizes to every party", rows)
            + "\n  Keys, who matched and how many stay secret, but for what the outputs tell."
        )


def _bill(bill: Mapping[Any, int]) -> list[tuple[str, str]]:
    return [(str(kind), f"{count:,}") for kind, count in bill.items()] or [("none", "")]


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count:,} runs"


def _leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict):
        for key, branch in tree.items():
            yield from _leaves(branch, f"{name}.{key}")
    elif isinstance(tree, list):
        for index, branch in enumerate(tree):
            yield from _leaves(branch, f"{name}[{index}]")
    elif tree is not None:
        yield name, tree


def slowest(outcomes: Mapping[str, Outcome]) -> dict[str, Any]:
    """Bytes and rounds are the same at every party. The run took as long as the slowest."""
    profiles = [outcome.profile for outcome in outcomes.values()]
    return max(profiles, key=lambda profile: sum(profile[phase]["seconds"] for phase in _PHASES))


def _shown(array: Any) -> str:
    import numpy as np

    def real(value: Any) -> str:
        return np.format_float_positional(value, precision=6, trim="0")

    if array.ndim == 0:
        return real(array[()]) if array.dtype.kind == "f" else str(array)
    text = np.array2string(
        array, max_line_width=76, precision=6, suppress_small=True, threshold=200
    )
    if "..." in text:
        text += f"\n(shape {list(array.shape)}; --out or --json gives it all)"
    return text


def _cost_title(scenario: Scenario) -> str:
    settings = scenario.settings
    return (
        f"Cost over all parties ({settings.protocol}, ring {settings.ring}, "
        f"{settings.fraction_bits} fraction bits, checks {'on' if settings.checks else 'off'})"
    )


def _cost(
    scenario: Scenario, profile: Mapping[str, Any], by_scope: bool, predicted: bool = False
) -> str:
    rows = [(phase, _spent(profile, phase)) for phase in _PHASES]
    if predicted and (network := scenario.settings.network):
        seconds = sum(profile[phase]["seconds"] for phase in _PHASES)
        link = f"{network.rtt_ms:g} ms round trips and {network.mbit:g} Mbit/s"
        rows.append(("predicted", f"{seconds:>13.3f} s in all, with {link}"))
    text = _section(_cost_title(scenario), rows)
    return f"{text}\n\n{textwrap.indent(table(profile), '  ')}" if by_scope else text


def _spent(profile: Mapping[str, Any], phase: str) -> str:
    cost = profile[phase]
    text = f"{cost['bytes']:>13,} bytes"
    has_rounds = cost["rounds"] or phase == "online"  # Offline rounds are not predicted.
    text += f" {cost['rounds']:>6,} rounds" if has_rounds else " " * 14
    return text if cost["seconds"] is None else f"{text} {cost['seconds']:>9.3f} s"


def _section(title: str, rows: Sequence[tuple[str, str]]) -> str:
    if not rows:
        return ""
    width = max(len(label) for label, _ in rows) + 4
    lines = [
        (f"  {label}".ljust(width) + textwrap.indent(text, " " * width)[width:]).rstrip()
        for label, text in rows
    ]
    return "\n".join([title, *lines])
