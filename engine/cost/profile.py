"""What a run costs, in all and by scope: predicted from a schedule, or measured.

A step is linear if it was emitted for a product, a sum or a move, and compares nothing. So the
products inside a sigmoid are non-linear, and so is the check that a product has not overflowed.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from engine.compiler.builder import INPUTS, OUTPUTS
from engine.compiler.schedule import Block, Call, Loop, Payer, Schedule, Step
from engine.cost import report
from engine.protocols.material import Kind

K = TypeVar("K")


@dataclass
class Phase:
    bytes: int = 0
    """Payload, over all parties."""
    rounds: int = 0
    seconds: float | None = None
    """At this party. A prediction has them only if it is given a network."""


@dataclass
class Phases:
    online: Phase = field(default_factory=Phase)
    offline: Phase = field(default_factory=Phase)


@dataclass
class ScopeProfile(Phases):
    """Its two parts add up to it. A round in which both are busy counts as non-linear."""

    linear: Phases = field(default_factory=Phases)
    nonlinear: Phases = field(default_factory=Phases)


@dataclass
class Profile(Phases):
    """Pass one to `party.run` to have it filled in. It prints as a table.

    A scope holds its own steps and not those of the scopes inside it, so the bytes add up to the
    total. Scopes that run side by side overlap in rounds.
    """

    scopes: dict[str, ScopeProfile] = field(default_factory=dict)
    wire_bytes: int = 0
    """What this party's sockets carried while the job ran: both ways, with TLS, for all jobs."""
    bill: dict[Kind, int] = field(default_factory=dict)
    """The preprocessed material that one run uses."""
    modules: dict[str, ScopeProfile] = field(default_factory=dict)
    """Each scope that has others inside it, together with all of those."""
    later: "Profile | None" = None
    """In a prediction for a plan with shared weights: each further run on the same Secrets."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "online": asdict(self.online),
            "offline": asdict(self.offline),
            "scopes": {name: asdict(row) for name, row in self.scopes.items()},
            "modules": {name: asdict(row) for name, row in self.modules.items()},
            **({"later": self.later.as_dict()} if self.later else {}),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as .txt, .json or .csv, or its chart as .png or .svg."""
        report.save(self.as_dict(), Path(path))

    def __str__(self) -> str:
        return report.table(self.as_dict())


def from_dict(plain: Mapping[str, Any]) -> Profile:
    """The inverse of `Profile.as_dict`."""

    def phases(row: Mapping[str, Any]) -> tuple[Phase, Phase]:
        return Phase(**row["online"]), Phase(**row["offline"])

    def scope(row: Mapping[str, Any]) -> ScopeProfile:
        parts = Phases(*phases(row["linear"])), Phases(*phases(row["nonlinear"]))
        return ScopeProfile(*phases(row), *parts)

    scopes, modules = (
        {n: scope(x) for n, x in plain[key].items()} for key in ("scopes", "modules")
    )
    later = from_dict(plain["later"]) if "later" in plain else None
    return Profile(*phases(plain), scopes, modules=modules, later=later)


def add_up(terms: Iterable[tuple[Profile, int]]) -> Profile:
    """The cost of running one after another, each so many times."""

    def plus(total: Any, part: Any, times: int) -> Any:
        if isinstance(part, Phases | Phase):
            return replace(part, **plus(total and vars(total), vars(part), times))
        if isinstance(part, dict):
            total = total or {}
            return total | {key: plus(total.get(key), x, times) for key, x in part.items()}
        return total if part is None else (total or 0) + part * times

    total = Profile()
    for profile, times in terms:
        total = plus(total, replace(profile, later=None), times)
    return total


def copy_into(callers: Profile, measured: Profile) -> None:
    vars(callers).update(vars(measured))


@dataclass
class Tally:
    """What a run took, over all parties, by step number and by kind of material."""

    sent: Sequence[int]
    rounds: int
    offline_sent: Mapping[Kind, int]
    offline_rounds: int = 0
    seconds: Sequence[float] | None = None
    offline_seconds: Sequence[float] | None = None


def predict(
    schedule: Schedule,
    offline_sent: Mapping[Kind, int],
    times: tuple[Sequence[float], Sequence[float]] | None = None,
) -> Profile:
    """`times` are each step's seconds, online and offline."""
    sent = [
        repeats * step.slicing.bytes if isinstance(step, Call) else 0
        for step, repeats in schedule.steps
    ]
    profile = account(schedule, Tally(sent, schedule.main.rounds, offline_sent, 0, *(times or ())))
    if times is not None:
        profile.online.seconds, profile.offline.seconds = map(sum, times)
    return profile


def account(schedule: Schedule, tally: Tally) -> Profile:
    def own(scope: str) -> list[str]:
        return [scope or report.UNSCOPED]  # A scope of that very name shares the row.

    def around(scope: str) -> list[str]:
        return report.lineage(*own(scope))

    names = list(dict.fromkeys(own(scope)[0] for scope in (INPUTS, *schedule.scopes, OUTPUTS)))
    parents = {outer for name in names for outer in report.lineage(name)[:-1] if outer}
    spent = _book(schedule, tally)
    scopes = _rows(names, own, spent, schedule, tally)
    modules = _rows([n for n in names if n in parents], around, spent, schedule, tally)
    return Profile(
        Phase(sum(tally.sent), tally.rounds),
        Phase(sum(tally.offline_sent.values()), tally.offline_rounds, _zero(tally).online.seconds),
        scopes,
        bill=dict(schedule.bill),
        modules=modules,
    )


def _payers(step: Step) -> Mapping[Payer, int]:
    if not isinstance(step, Call) or step.primitive.linear:
        return step.scopes
    return _nonlinear(*step.scopes.items())


@lru_cache(maxsize=1024)
def _nonlinear(*weights: tuple[Payer, int]) -> Mapping[Payer, int]:
    payers: Counter[Payer] = Counter()
    for payer, weight in weights:
        payers[payer._replace(linear=False)] += weight
    return payers


def _zero(tally: Tally) -> Phases:
    seconds = None if tally.seconds is None else 0.0
    return Phases(Phase(seconds=seconds), Phase(seconds=seconds))


def _book(schedule: Schedule, tally: Tally) -> dict[Payer, Phases]:
    """Book each step to those who pay for it, and each kind to the steps that use it."""
    spent: dict[Payer, Phases] = defaultdict(lambda: _zero(tally))
    users: dict[Kind, Counter[Payer]] = defaultdict(Counter)
    is_timed = tally.seconds is not None or tally.offline_seconds is not None
    for step, repeats in schedule.steps:
        if not (isinstance(step, Call) or tally.sent[step.number] or is_timed):
            continue
        payers = _payers(step)
        for payer, part in _apportion(tally.sent[step.number], payers).items():
            row = spent[payer]
            row.online.bytes += part
            for phase, times in ((row.online, tally.seconds), (row.offline, tally.offline_seconds)):
                if times is not None and phase.seconds is not None:
                    phase.seconds += times[step.number] / len(payers)
        for kind, count in step.slicing.bill.items() if isinstance(step, Call) else ():
            for payer, part in _apportion(count * repeats, payers).items():
                users[kind][payer] += part
    for kind, sent in tally.offline_sent.items():
        for payer, part in _apportion(sent, +users[kind]).items():
            spent[payer].offline.bytes += part
            spent[payer].offline.rounds = tally.offline_rounds  # Material is made for all at once.
    return spent


def _rows(
    names: Iterable[str],
    counted_in: Callable[[str], list[str]],
    spent: Mapping[Payer, Phases],
    schedule: Schedule,
    tally: Tally,
) -> dict[str, ScopeProfile]:
    """A row for each name. What a scope has spent goes into all that it is `counted_in`."""
    rows = {
        name: ScopeProfile(**vars(_zero(tally)), linear=_zero(tally), nonlinear=_zero(tally))
        for name in names
    }
    if not rows:
        return rows
    for payer, cost in spent.items():
        for row in (rows[name] for name in counted_in(payer.scope) if name in rows):
            for whole in row, row.linear if payer.linear else row.nonlinear:
                _add(whole.online, cost.online)
                _add(whole.offline, cost.offline)
    busy = _busy_rounds(schedule.main, lambda p: counted_in(p.scope))
    nonlinear = _busy_rounds(schedule.main, lambda p: [] if p.linear else counted_in(p.scope))
    for name, row in rows.items():
        row.online.rounds, row.nonlinear.online.rounds = busy[name], nonlinear[name]
        row.linear.online.rounds = busy[name] - nonlinear[name]
        row.linear.offline.rounds = row.offline.rounds - row.nonlinear.offline.rounds
    return rows


def _add(whole: Phase, part: Phase) -> None:
    whole.bytes += part.bytes
    whole.rounds = max(whole.rounds, part.rounds)
    if whole.seconds is not None and part.seconds is not None:
        whole.seconds += part.seconds


def _apportion(amount: int, weights: Mapping[K, int]) -> dict[K, int]:
    """Whole parts that add up to the amount."""
    parts, left = {}, sum(weights.values())
    for name, weight in weights.items():
        parts[name] = amount * weight // left
        amount, left = amount - parts[name], left - weight
    return parts


def _busy_rounds(block: Block, rows_of: Callable[[Payer], list[str]]) -> Counter[str]:
    """The rounds in which each row has a message under way."""
    rounds_of: dict[Payer, set[int]] = defaultdict(set)
    looped: Counter[str] = Counter()
    for step in block.steps:
        if isinstance(step, Loop):
            turn = _busy_rounds(step.body, rows_of)
            looped.update({name: rounds * step.length for name, rounds in turn.items()})
        elif isinstance(step, Call) and step.rounds:
            for payer in _payers(step):
                rounds_of[payer].update(range(step.start, step.start + step.rounds))
    calls: dict[str, set[int]] = defaultdict(set)
    for payer, busy in rounds_of.items():
        for name in rows_of(payer):
            calls[name] |= busy
    return Counter({n: min(len(calls[n]) + looped[n], block.rounds) for n in {*calls, *looped}})
