"""How long a schedule would take on a given network, without running it.

The schedule is played through as the executor would run it, with a clock for each party and each
link in place of the work. A message waits for its link, occupies it, and travels for half a round
trip. A party goes on when it has what it needs, so one that only sends runs ahead, and computing
overlaps with sending. Whatever moves the latest clock is booked to the step that moved it.

Computing is a fixed price for each step, byte and product. `python -m benchmarks.prediction`
holds the result against real runs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from math import ceil
from typing import Any

from engine.compiler.schedule import WAVE, Block, Call, Loop, Schedule, Step
from engine.compiler.target import Target
from engine.config.protocols import TRAITS
from engine.cost.flights import Flight, flights
from engine.net.channel import WINDOW
from engine.net.shaping import Shaping
from engine.preprocessing import generator
from engine.preprocessing.dealer.dealing import chunks
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import Bill, Kind
from engine.protocols.registry import PROTOCOLS

# Seconds, on one core of a recent x86-64 server.
_STEP = 20e-6
_ROUND = 120e-6  # for a slice's turn in a round
_SENT_BYTE = 2.7e-9  # to mask, pack and encrypt it, and again to take it in
_BIT_BYTE = 4e-9  # the same in a circuit on bits, which computes more for each byte
_WORD = 1e-9  # for one pass over 64 bits
_PRODUCT = {64: 0.2e-9, 128: 0.8e-9, 256: 2.2e-9}  # for a multiply-add of matrices, by ring
_TIMER = 1e-3  # by which a delayed message is late
_HANDSHAKE = 0.012  # for the first contact with the dealer
_EXPANDED_BYTE = 1.3e-9  # of material, from the dealer's seed

_OT_SETUP_ROUNDS = 7


def forecast(
    schedule: Schedule, target: Target, network: Shaping, offline_sent: Mapping[Kind, int]
) -> tuple[list[float], list[float]]:
    """The seconds of each step, online and offline, in a run that has no store."""
    play = _Play(schedule, target, network, offline_sent)
    for _ in play.block(schedule.main):
        pass
    if schedule.steps:
        play.online[-1] += play.latency  # The parties tell each other that they are done.
    return play.online, play.offline


class _Play:
    """Each generator here yields once a round."""

    def __init__(
        self, schedule: Schedule, target: Target, network: Shaping, offline: Mapping[Kind, int]
    ) -> None:
        self.online, self.offline = [0.0] * len(schedule.steps), [0.0] * len(schedule.steps)
        self.latency = network.rtt_ms / 2000 + _TIMER
        self._byte = 8 / (network.mbit * 1e6)
        self._target, self._parts = target, PROTOCOLS[target.protocol].parts
        self._clocks = [0.0] * len(target.parties)
        self._booked = 0.0
        self._link_free: dict[tuple[int, int], float] = defaultdict(float)
        self._flights: dict[Any, list[Flight]] = {}
        self._bill, self._offline_sent = schedule.bill, offline
        self._chunk = {kind: next(chunks(kind, count)) for kind, count in self._bill.items()}
        is_dealt = TRAITS[target.protocol].has_dealer
        self._work = {} if is_dealt else generator.work(self._bill, offline)
        self._used: Counter[Kind] = Counter()
        self._fetched: Counter[Kind] = Counter()

    def block(self, block: Block) -> Iterator[None]:
        starting = {at: list(steps) for at, steps in groupby(block.steps, lambda step: step.start)}
        running: list[Iterator[None]] = []
        for at in range(block.rounds + 1):
            running += map(self._step, starting.get(at, ()))
            running = [run for run in running if next(run, "over") is None]
            if at < block.rounds:
                yield

    def _step(self, step: Step) -> Iterator[None]:
        if isinstance(step, Loop):
            for _ in range(step.length):
                yield from self.block(step.body)
        elif isinstance(step, Call) and step.rounds:
            for first in range(0, len(step.slices), WAVE):
                wave = range(first, min(first + WAVE, len(step.slices)))
                running = [self._slice(step, number) for number in wave]
                while running := [run for run in running if next(run, "over") is None]:
                    yield
        else:
            self._compute(step, 1)

    def _slice(self, step: Call, number: int) -> Iterator[None]:
        cost, parties, clocks = step.slice_costs[number], len(self._clocks), self._clocks
        size = len(step.slices[number])
        key = (step.name, step.key, step.width, step.operand_types, size, number % parties)
        if key not in self._flights:
            self._flights[key] = flights(step, number, parties, self._parts)
        price = _BIT_BYTE if step.primitive.circuit else _SENT_BYTE
        self._fetch(step, cost.material)
        self._compute(step, 1 / len(step.slices))
        for flight in self._flights[key]:
            arrivals = []
            for (sender, receiver), size in flight.items():
                clocks[sender] += _ROUND + size * price
                sent = max(clocks[sender], self._link_free[sender, receiver]) + size * self._byte
                self._link_free[sender, receiver] = sent
                arrivals.append((receiver, sent + self.latency, size))
            self._book(self.online, step)
            yield
            for receiver, time, size in arrivals:
                clocks[receiver] = max(clocks[receiver], time) + size * price
            self._book(self.online, step)

    def _compute(self, step: Step, fraction: float) -> None:
        ring = self._target.format.ring
        if isinstance(step, Call):
            is_dense = step.primitive.linear and not step.elementwise
        else:
            is_dense = isinstance(step.key, Bilinear)
        price = _PRODUCT[ring] if is_dense else _WORD * (ring // 64)
        seconds = _STEP + fraction * step.work * self._parts * price
        self._clocks[:] = [clock + seconds for clock in self._clocks]
        self._book(self.online, step)

    def _fetch(self, step: Step, bill: Bill) -> None:
        """Material comes in chunks, so only a step that needs a new one may have to wait."""
        for kind, count in bill.items():
            self._used[kind] += count
            if self._used[kind] <= self._fetched[kind]:
                continue
            whole = ceil(self._used[kind] / self._chunk[kind]) * self._chunk[kind]
            more = min(whole, self._bill[kind]) - self._fetched[kind]
            is_first = not self._fetched
            self._fetched[kind] += more
            if TRAITS[self._target.protocol].has_dealer:
                self._await_dealer(kind, more)
            else:
                rounds = 2 + _OT_SETUP_ROUNDS * is_first
                sent = self._bytes(kind, more)
                seconds = rounds * self.latency + sent * self._byte
                seconds += self._work[kind] * more / self._bill[kind]
                self._clocks[:] = [max(self._clocks) + seconds] * len(self._clocks)
        self._book(self.offline, step)

    def _await_dealer(self, kind: Kind, count: int) -> None:
        """It sends from the start, all kinds in turn, each up to a window ahead of its use."""
        needed, party = self._bytes(kind, self._fetched[kind]), kind.completed_by
        ahead = sum(
            min(total, needed, self._bytes(other, self._used[other]) + WINDOW)
            for other, total in self._offline_sent.items()
            if other.completed_by == party
        )
        answer = _HANDSHAKE + 4 * self.latency  # A round trip to greet it, and one to order.
        self._clocks[:] = [
            max(clock, answer) + kind.nbytes(me, count) * _EXPANDED_BYTE
            for me, clock in enumerate(self._clocks)
        ]
        arrival = answer + ahead * (self._byte + _SENT_BYTE)
        self._clocks[party] = max(self._clocks[party], arrival)

    def _bytes(self, kind: Kind, count: int) -> float:
        return self._offline_sent[kind] * count / self._bill[kind]

    def _book(self, phase: list[float], step: Step) -> None:
        latest = max(self._clocks)
        phase[step.number] += latest - self._booked
        self._booked = latest
