"""A slow network on a fast one, without root.

Each side holds back what it sends: bytes take turns on a wire of the given speed, and then
travel for half a round trip. They are never early, and late by about a timer's millisecond.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

_TIMER_SECONDS = 0.001  # What the event loops can resolve.
_BACKLOG_SECONDS = 0.02  # Enough waiting data to keep the wire busy when a timer is late.


@dataclass(frozen=True)
class Shaping:
    """A round-trip time in milliseconds, and a speed in Mbit/s for each direction."""

    rtt_ms: float
    mbit: float


class DelayLine:
    """Passes bytes on to `deliver` at the time when they would reach the other end."""

    def __init__(self, shaping: Shaping, deliver: Callable[[memoryview], None]) -> None:
        self._deliver = deliver
        self._delay = shaping.rtt_ms / 2000
        self._bytes_a_second = shaping.mbit * 1e6 / 8
        # Long writes trickle out in packets, or a slow link would look silent.
        self._packet = int(min(max(self._bytes_a_second * _TIMER_SECONDS, 256), 1 << 20))
        self._packets: deque[tuple[float, memoryview]] = deque()
        self._held = 0
        self._wire_free_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return self._held > self._bytes_a_second * (self._delay + _BACKLOG_SECONDS)

    def write(self, data: bytes) -> None:
        self._wire_free_at = max(self._wire_free_at, time.monotonic())
        for start in range(0, len(data), self._packet):
            packet = memoryview(data)[start : start + self._packet]
            self._wire_free_at += len(packet) / self._bytes_a_second
            self._packets.append((self._wire_free_at + self._delay, packet))
        self._held += len(data)
        if self._timer is None:
            self._set_timer()

    def flush(self) -> None:
        """Deliver all at once, as the connection ends."""
        while self._packets:
            self._deliver(self._packets.popleft()[1])

    def discard(self) -> None:
        self._packets.clear()
        if self._timer is not None:
            self._timer.cancel()

    def _set_timer(self) -> None:
        self._timer = None
        if self._packets:
            delay = max(self._packets[0][0] - time.monotonic(), _TIMER_SECONDS)
            self._timer = asyncio.get_running_loop().call_later(delay, self._release)

    def _release(self) -> None:
        now = time.monotonic()  # uvloop's timers can fire early, and its clock is coarse.
        while self._packets and self._packets[0][0] <= now:
            _, packet = self._packets.popleft()
            self._held -= len(packet)
            self._deliver(packet)
        self._set_timer()
