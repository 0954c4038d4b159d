"""What the commands print: the results, who learned what, and the cost."""

import json
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.cli.terminal import one_line
from engine.cost import report
from engine.scenario.entries import Side, Typed
from engine.scenario.formats import Sheet, jsonable, notes
from engine.scenario.schema import PUBLIC, Scenario
from engine.scenario.work import Outcome

if TYPE_CHECKING:
    from engine.api.plan import Plan
    from engine.cost.profile import Profile
    from engine.preprocessing.store.summary import Summary
    from engine.scenario.approval import Approval
    from engine.scenario.check import Check
    from engine.workflows.contributors.inbox import Receipt

_ROWS_SHOWN = 60


def as_json(outcomes: Mapping[str, Outcome]) -> str:
    outputs = {party: jsonable(outcome.outputs) for party, outcome in outcomes.items()}
    printed = {"outputs": outputs, "profile": slowest(outcomes).as_dict()}
    if said := {path: note for x in outcomes.values() for path, note in notes(x.outputs)}:
        from engine.graph.nests import path_name

        printed["notes"] = {path_name(path): note for path, note in said.items()}
    if attendance := next(iter(outcomes.values())).attendance:
        printed["contributors"] = dict(zip(("included", "left_out"), attendance, strict=True))
    return json.dumps(printed, allow_nan=False)


def of_run(
    scenario: Scenario, outcomes: Mapping[str, Outcome], out: Path | None, by_scope: bool
) -> str:
    from engine.graph.nests import leaves, path_name

    results: dict[str, Any] = {}
    learned = []
    for party, outcome in outcomes.items():
        opened: dict[str, None] = {}
        shares = []
        for path, leaf in leaves(outcome.outputs):
            if isinstance(leaf, Path):
                shares.append(("", one_line(f"keeps a share of {path_name(path)} in {leaf}")))
            else:
                results[path_name(path)], opened[path_name(path[:1])] = leaf, None
        learned += [(party, one_line(", ".join(opened)) or "nothing"), *shares]
    rows = [(name, _shown(array, _format(outcomes)[1])) for name, array in results.items()]
    sections = [
        _section("Results", rows),
        _attendance(next(iter(outcomes.values()))),
        _section("Who learned what (besides the inputs' shapes, which are public)", learned),
        _cost(scenario, _format(outcomes), slowest(outcomes), by_scope),
        f"The results are in {out}." if out and results else "",
    ]
    return "\n\n".join(filter(None, sections))


def _attendance(outcome: Outcome) -> str:
    if outcome.attendance is None:
        return ""
    from engine.workflows.contributors.roll import absences

    included, left_out = outcome.attendance
    lines = [
        ("included", ", ".join(included)),
        *(("left out", x) for x in absences(left_out, None)),
    ]
    title = f"Contributors ({len(included):,} of {len(included) + len(left_out):,})"
    return _section(title, [(label, textwrap.fill(text, 86)) for label, text in lines])


def of_submission(digest: str, receipts: Sequence["Receipt"]) -> str:
    rows = [("study", digest), ("submission", receipts[0].submission)]
    rows += [(x.party, f"stored its share at {one_line(x.received)}") for x in receipts]
    return _section(f"Receipt for {receipts[0].contributor}", rows)


def of_check(check: "Check", by_scope: bool) -> str:
    workflow, approval, scenario = check.workflow, check.approval, check.approval.scenario
    format = approval.settings["ring"], approval.settings["fraction_bits"]
    sections = [
        *_plans(approval),
        *_joins(scenario, workflow.plan),
        _section("The run", _terms(approval)),
        _cost(scenario, format, check.cost, by_scope, predicted=True),
        _section(f"Preprocessing for one {workflow.unit}", _bill(check.cost)),
    ]
    if extent := workflow.extent:
        sections += [
            _section(f"That is one {workflow.unit}. Cost of {extent}", _phases(check.whole_cost)),
            _section(f"Preprocessing for {extent}", _bill(check.whole_cost)),
        ]
    sections.append(_section("Saved", [(use, str(file)) for use, file in check.saved.items()]))
    if digest := approval.digest:
        sections.append(f"To run this and nothing else: --approve {digest}")
    else:
        names = ", ".join(map(repr, approval.unknown))
        sections.append(f"There is no digest to approve until {names} can be read here.")
    return "\n\n".join(filter(None, sections))


def _plans(approval: "Approval") -> Iterator[str]:
    from engine.api.description import describe_run
    from engine.graph.nests import leaves
    from engine.scenario.inputs import arguments_of

    scenario, workflow = approval.scenario, approval.workflow
    values = approval.public | dict.fromkeys(approval.unknown, ...)
    given = {name: values[name] for name, x in scenario.inputs.items() if x.owner == PUBLIC}
    public = {
        name: ... if any(leaf is ... for _, leaf in leaves(argument)) else argument
        for name, argument in arguments_of(scenario, workflow.plan, given).items()
    }
    text = partial(describe_run, settings=scenario.settings, parties=scenario.parties)
    for title, body in workflow.describe(text, public):
        yield f"{title}\n{body}" if isinstance(body, str) else _section(title, body)


def _terms(approval: "Approval") -> list[tuple[str, str]]:
    """What the digest covers beside the plans."""
    scenario = approval.scenario
    terms = {"parties": sorted(scenario.parties), **approval.settings}
    if scenario.state:
        terms["repeat"] = scenario.repeat
    if scenario.shards:
        terms["shards"] = scenario.shards.count
    terms |= approval.meanings
    terms |= {f"Secrets in {name}": ids for name, ids in approval.secrets.items()}
    rows = [(name, json.dumps(term, ensure_ascii=False)) for name, term in terms.items()]
    for name, value in approval.public.items():
        rows.append((f"public {name}", _public(value, scenario.inputs.get(name))))
    return rows + [(name, "cannot be read here") for name in approval.unknown]


def _public(array: Any, entry: Typed | None) -> str:
    """With every digit, since one may choose a row. Dates and categories are as written."""
    import numpy as np

    def written(number: Any) -> str:
        if np.isnan(number):
            return "nan"
        if entry and entry.categories:
            return json.dumps(entry.categories[int(number)], ensure_ascii=False)
        return str(np.datetime64(int(number), "D"))

    coded = entry and (entry.categories or entry.dtype == "date")
    form: Any = {"all": written} if coded else None
    text = np.array2string(
        array, max_line_width=76, formatter=form, floatmode="unique", threshold=200
    )
    return text + f"\n(shape {list(array.shape)})" * ("..." in text)


def of_preprocessing(
    scenario: Scenario, outcomes: Mapping[str, Outcome], runs: int, store: Path
) -> str:
    profile = slowest(outcomes)
    if not profile.offline.bytes:
        return "Nothing is needed: this plan uses no preprocessed material."
    cost = _section(_cost_title(scenario, _format(outcomes)), _phases(profile)[1:])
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


def _bill(profile: "Profile") -> list[tuple[str, str]]:
    return [(str(kind), f"{count:,}") for kind, count in profile.bill.items()] or [("none", "")]


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count:,} runs"


def slowest(outcomes: Mapping[str, Outcome]) -> "Profile":
    """Bytes and rounds are the same at every party. The run took as long as the slowest."""
    return max((outcome.profile for outcome in outcomes.values()), key=_seconds)


def _seconds(profile: "Profile") -> float:
    return (profile.online.seconds or 0) + (profile.offline.seconds or 0)


def _shown(array: Any, fraction_bits: int) -> str:
    """To six decimals. A small value gets six digits, or as many as the format holds."""
    import numpy as np

    def real(value: Any) -> str:
        if is_small(value):
            return f"{round(float(value), int(fraction_bits * np.log10(2))):.6g}"
        return np.format_float_positional(value, precision=6, trim="0")

    def is_small(values: Any) -> Any:
        return (fraction_bits > 23) & (abs(values) < 1e-2) & (abs(values) > 4 * 2.0**-fraction_bits)

    if isinstance(array, Sheet):
        return _sheet(array, lambda x: real(x) if isinstance(x, float) else one_line(str(x)))
    if array.ndim == 0:
        return real(array[()]) if array.dtype.kind == "f" else str(array)
    form: Any = {"float": real} if array.dtype.kind == "f" and is_small(array).any() else None
    text = np.array2string(
        array, max_line_width=76, precision=6, suppress_small=True, threshold=200, formatter=form
    )
    if "..." in text:
        text += f"\n(shape {list(array.shape)}; --out or --json gives it all)"
    return text


def _sheet(sheet: Sheet, written: Callable[[Any], str]) -> str:
    rows = max(map(len, sheet.columns.values()), default=0)
    columns = [
        [one_line(name), *("NaN" if x is None else written(x) for x in cells[:_ROWS_SHOWN])]
        for name, cells in sheet.columns.items()
    ]
    if sheet.is_single:
        return columns[0][1]
    columns = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
    lines = ["  ".join(row) for row in zip(*columns, strict=True)]
    if not 0 < rows <= _ROWS_SHOWN:
        lines.append(f"({rows:,} rows; --out or --json gives them all)" if rows else "(no rows)")
    return "\n".join([*lines, *textwrap.wrap(sheet.note, 76)])


def _format(outcomes: Mapping[str, Outcome]) -> tuple[int, int]:
    return next(iter(outcomes.values())).format


def _cost_title(scenario: Scenario, format: tuple[int, int]) -> str:
    settings, (ring, fraction_bits) = scenario.settings, format
    return (
        f"Cost over all parties ({settings.protocol}, ring {ring}, "
        f"{fraction_bits} fraction bits, checks {'on' if settings.checks else 'off'})"
    )


def _cost(
    scenario: Scenario,
    format: tuple[int, int],
    profile: "Profile",
    by_scope: bool,
    predicted: bool = False,
) -> str:
    rows = _phases(profile)
    if predicted and (network := scenario.settings.network):
        link = f"{network.rtt_ms:g} ms round trips and {network.mbit:g} Mbit/s"
        rows.append(("predicted", f"{_seconds(profile):>13.3f} s in all, with {link}"))
    text = _section(_cost_title(scenario, format), rows)
    return f"{text}\n\n{textwrap.indent(str(profile), '  ')}" if by_scope else text


def _phases(profile: "Profile") -> list[tuple[str, str]]:
    return list(report.summary(profile.as_dict()).items())


def _section(title: str, rows: Sequence[tuple[str, str]]) -> str:
    if not rows:
        return ""
    rows = [(one_line(label), text) for label, text in rows]
    width = max(len(label) for label, _ in rows) + 4
    lines = [
        (f"  {label}".ljust(width) + textwrap.indent(text, " " * width)[width:]).rstrip()
        for label, text in rows
    ]
    return "\n".join([one_line(title), *lines])
