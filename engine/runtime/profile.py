"""What a run costs, in all and by scope: predicted from a schedule, or measured."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from engine.compiler.builder import INPUTS, OUTPUTS
from engine.compiler.schedule import Block, Call, Loop, Schedule
from engine.protocols.material import Kind

UNSCOPED = "(no scope)"


@dataclass
class Phase:
    bytes: int = 0
    """Payload, over all parties."""
    rounds: int = 0
    seconds: float | None = None
    """At this party. None in a prediction."""


@dataclass
class ScopeProfile:
    online: Phase = field(default_factory=Phase)
    offline: Phase = field(default_factory=Phase)


@dataclass
class Profile:
    """Pass one to `party.run` to have it filled in.

    A scope holds its own steps and not those of the scopes inside it, so the bytes add up to the
    total. Scopes that run side by side overlap in rounds.
    """

    online: Phase = field(default_factory=Phase)
    offline: Phase = field(default_factory=Phase)
    scopes: dict[str, ScopeProfile] = field(default_factory=dict)
    wire_bytes: int = 0
    """What this party's sockets carried while the job ran: both ways, with TLS, for all jobs."""
    bill: dict[Kind, int] = field(default_factory=dict)
    """The preprocessed material that one run uses."""

    def as_dict(self) -> dict[str, Any]:
        scopes = {name: asdict(scope) for name, scope in self.scopes.items()}
        return {"online": asdict(self.online), "offline": asdict(self.offline), "scopes": scopes}


@dataclass
class Tally:
    """What a run took, over all parties, by step number and by kind of material."""

    sent: Sequence[int]
    rounds: int
    offline_sent: Mapping[Kind, int]
    offline_rounds: int = 0
    seconds: Sequence[float] | None = None
    offline_seconds: Sequence[float] | None = None


def predict(schedule: Schedule, offline_sent: Mapping[Kind, int]) -> Profile:
    sent = [
        repeats * sum(cost.bytes for cost in step.slice_costs) if isinstance(step, Call) else 0
        for step, repeats in schedule.steps
    ]
    return account(schedule, Tally(sent, schedule.main.rounds, offline_sent))


def account(schedule: Schedule, tally: Tally) -> Profile:
    """Book each step to the scopes that pay for it, and each kind to the steps that use it."""
    busy = _busy_rounds(schedule.main)
    start = None if tally.seconds is None else 0.0
    rows = {
        name: ScopeProfile(Phase(0, busy.get(name, 0), start), Phase(seconds=start))
        for name in (INPUTS, *schedule.scopes, OUTPUTS)
    }
    users: dict[Kind, Counter[str]] = defaultdict(Counter)
    for step, repeats in schedule.steps:
        for name, part in _apportion(tally.sent[step.number], step.scopes).items():
            row = rows[name]
            row.online.bytes += part
            for phase, times in ((row.online, tally.seconds), (row.offline, tally.offline_seconds)):
                if times is not None and phase.seconds is not None:
                    phase.seconds += times[step.number] / len(step.scopes)
        for kind, count in step.bill.items() if isinstance(step, Call) else ():
            users[kind].update(_apportion(count * repeats, step.scopes))
    for kind, sent in tally.offline_sent.items():
        for name, part in _apportion(sent, +users[kind]).items():
            rows[name].offline.bytes += part
            rows[name].offline.rounds = tally.offline_rounds  # Material is made for all at once.
    return Profile(
        Phase(sum(tally.sent), tally.rounds),
        Phase(sum(tally.offline_sent.values()), tally.offline_rounds, start),
        {name or UNSCOPED: row for name, row in rows.items()},
        bill=dict(schedule.bill),
    )


def _apportion(amount: int, weights: Mapping[str, int]) -> dict[str, int]:
    """Whole parts that add up to the amount."""
    parts, left = {}, sum(weights.values())
    for name, weight in weights.items():
        parts[name] = amount * weight // left
        amount, left = amount - parts[name], left - weight
    return parts


def _busy_rounds(block: Block) -> dict[str, int]:
    """The rounds in which each scope has a message under way."""
    calls: dict[str, set[int]] = defaultdict(set)
    looped: Counter[str] = Counter()
    for step in block.steps:
        if isinstance(step, Loop):
            looped.update({name: n * step.length for name, n in _busy_rounds(step.body).items()})
        elif step.rounds:
            for name in step.scopes:
                calls[name].update(range(step.start, step.start + step.rounds))
    return {name: min(len(calls[name]) + looped[name], block.rounds) for name in {*calls, *looped}}
