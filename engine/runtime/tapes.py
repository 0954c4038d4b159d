"""Which work gets a tape, and the tapes that a connection has for a schedule.

Recording costs about six runs of the generator. So work is recorded if a job does it often enough,
or if an earlier job did it too. The choice is each party's own, since the bytes are the same.
"""

import logging
from collections import Counter
from collections.abc import Callable, Hashable
from time import perf_counter

from engine.compiler.schedule import Block
from engine.protocols.tape import Recording, Tape
from engine.runtime.jobs.job import Job
from engine.runtime.segments import FEWEST, Segment, segments_of

OFTEN: float = 8
"""Uses in one job that repay a recording."""
SPARE_SECONDS = 0.5
"""What one job may spend on tapes that only later jobs repay."""
_MOST_BYTES = 64 << 20

_log = logging.getLogger("engine.tapes")


class Tapes:
    def __init__(self) -> None:
        self._tapes: dict[Hashable, Tape | None] = {}
        self._segments: dict[int, dict[int, Segment]] = {}
        self.uses: Counter[Hashable] = Counter()
        """Of primitives without a tape, in this job."""
        self._lasting: bytes | None = None
        self._spare_seconds = 0.0
        self._nbytes = 0

    def begin(self, job: Job) -> None:
        """A tape holds the connection's prime and lasting draws as constants."""
        is_again = self._lasting == job.streams.lasting.key
        if not is_again:
            self._tapes, self._segments, self._nbytes = {}, {}, 0
        self._lasting, self._spare_seconds = job.streams.lasting.key, SPARE_SECONDS * is_again
        self.uses.clear()

    def segments(self, block: Block, repeats: int) -> dict[int, Segment]:
        """None are looked for in a block that is too short to repeat itself, unless it repeats."""
        number = block.steps[0].number if block.steps else -1
        if number not in self._segments and self._repays(repeats * -(-len(block.steps) // FEWEST)):
            self._segments[number] = segments_of(block)
        return self._segments.get(number, {})

    def find(self, key: Hashable) -> Tape | None:
        return self._tapes.get(key)

    async def offer(
        self, job: Job, key: Hashable, uses: int, depth: int, record: Callable[[Recording], Tape]
    ) -> Tape | None:
        """The tape for this key, which is recorded now if so many uses make that pay."""
        if key in self._tapes or not self._repays(uses):
            return self._tapes.get(key)

        def attempt() -> Tape | None:
            try:
                return record(Recording(job.me, job.streams, depth))
            except Exception as error:  # If the fault is the code's own, running it will show it.
                _log.debug("No tape: %r", error)
                return None

        began = perf_counter()
        tape = self._tapes[key] = await job.in_thread(attempt)
        self._spare_seconds -= perf_counter() - began
        self._nbytes += tape.code.nbytes if tape else 0
        return tape

    def _repays(self, uses: int) -> bool:
        return (uses >= OFTEN or self._spare_seconds > 0) and self._nbytes < _MOST_BYTES
