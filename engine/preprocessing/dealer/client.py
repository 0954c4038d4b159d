"""A party's side: dial the dealer when a job first needs it, and fetch that job's material."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol, TypeVar

from engine.config.cluster import DEALER
from engine.errors import Error, MismatchError, PeerError
from engine.net.channel import Channel
from engine.net.endpoint import Endpoint, Refused, dial
from engine.net.frames import Message
from engine.net.link import Link
from engine.preprocessing.dealer import dealing
from engine.preprocessing.offline_channel import OfflineChannel
from engine.preprocessing.supply import Cutter, SourceToMeasure
from engine.protocols.material import Bill, Kind, MaskKeys, Material

_log = logging.getLogger("engine.net")
_INLINE_BYTES = 8 << 20
_SPARE_BYTES = 64 << 10  # Expanded at once for small takes, which then only cut.
T = TypeVar("T")


class OrderingJob(Protocol):
    """What a source needs of its job."""

    offline_channel: OfflineChannel

    def fail(self, error: Error) -> None: ...

    async def race(self, work: Awaitable[T]) -> T: ...


class DealerClient:
    """One link to the dealer for all of a party's jobs. A lost one is dialled again."""

    def __init__(self, endpoint: Endpoint, wait: float) -> None:
        self._endpoint = endpoint
        self._wait = wait
        self._link: Link | None = None
        self._earlier_bytes = 0
        self._dialling = asyncio.Lock()
        self.sources: dict[bytes, DealerSource] = {}
        self.on_link: Callable[[Link], None] = lambda _: None

    @property
    def wire_bytes(self) -> int:
        return self._earlier_bytes + (self._link.wire_bytes if self._link else 0)

    async def link(self) -> Link:
        deadline = time.monotonic() + self._wait
        async with self._dialling:
            if self._link is not None:
                await self._link.settle()  # If the dealer has restarted, this job needs a new link.
            if self._link is None or self._link.error is not None:
                link = await self._dial(deadline)
                self._earlier_bytes, self._link = self.wire_bytes, link
                self._endpoint.keep(link)
                link.start(self._receive, self._lose)
                self.on_link(link)
            return self._link

    def close(self) -> None:
        if self._link is not None:
            self._link.abort()  # The dealer keeps nothing for a party that has gone.

    async def _dial(self, deadline: float) -> Link:
        began, cause, told = time.monotonic(), "", False
        try:
            async with asyncio.timeout(max(deadline - began, 0.5)):
                while True:
                    try:
                        return self._compared(await dial(self._endpoint, DEALER))
                    except Refused:
                        raise
                    except PeerError as error:
                        cause = f" {error}"
                    waited = time.monotonic() - began
                    if waited > 1 and not told:
                        told = True
                        _log.info("Waiting for the dealer")
                    await asyncio.sleep(min(0.005 + waited / 20, 0.5))
        except TimeoutError:
            raise PeerError(
                DEALER,
                f"The dealer did not appear within {self._wait:g} s (`wait`). "
                f"Start it with `hushring dealer`.{cause}",
            ) from None

    def _compared(self, link: Link) -> Link:
        for what, ours in self._endpoint.hello.items():
            if (theirs := link.hello.get(what)) != ours:
                link.abort()
                raise MismatchError(
                    f"{self._endpoint.me} and the dealer differ in {what}: {ours} and {theirs}."
                )
        return link

    def _receive(self, message: Message) -> None:
        if source := self.sources.get(message["job"]):
            source.hear(message)

    def _lose(self, error: PeerError) -> None:
        for source in self.sources.values():
            source.lose(error)


class _Corrections(Cutter):
    """The last array of each kind that this party completes, as the dealer streams it."""

    def __init__(self, job: OrderingJob, bill: Bill, channels: dict[Kind, Channel]) -> None:
        super().__init__()
        self.traffic: Counter[Kind] = Counter()
        self._job, self._channels = job, channels
        self._chunks = {kind: dealing.chunks(kind, bill[kind]) for kind in channels}

    async def next_chunk(self, kind: Kind, wanted: int) -> Material:
        layout = dealing.correction_layout(kind, next(self._chunks[kind]))
        size, channel = layout.nbytes, self._channels[kind]
        reading = channel.read(size)
        data = await (reading if channel.ready(size) else self._job.race(reading))
        self.traffic[kind] += size
        return (layout.unpack(data),)


class DealerSource(SourceToMeasure):
    """One job's material. The job fails if the dealer is lost before all of it has arrived."""

    def __init__(
        self, client: DealerClient, link: Link, job: OrderingJob, bill: Bill, keys: MaskKeys
    ) -> None:
        offline = job.offline_channel
        self.rounds = 2  # The order, and the answer.
        self._client, self._link, self._job = client, link, job
        self._bill = bill
        self._fetched = dict.fromkeys(bill, 0)
        self._channels = {
            kind: link.channel() for kind in sorted(bill) if kind.completed_by == offline.me
        }
        self._corrections = _Corrections(job, bill, self._channels)
        self.traffic = self._corrections.traffic
        self._seed: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        client.sources[offline.job_id] = self
        numbers = [channel.number for channel in self._channels.values()]
        self._post(
            "order",
            bill=dealing.write_bill(bill),
            channels=numbers,
            keys=dealing.write_keys(keys, bill),
        )
        if link.error is not None:
            self.lose(link.error)

    async def fetch(self, kind: Kind, wanted: int = 1) -> Material:
        offline = self._job.offline_channel
        seed = self._seed.result() if self._seed.done() else await self._job.race(self._seed)
        start, count, item_bytes = self._fetched[kind], wanted, dealing.item_bytes(kind)
        if wanted * item_bytes < _SPARE_BYTES // 4:
            count = max(wanted, min(dealing.items_in(_SPARE_BYTES, kind), self._bill[kind] - start))
        count += -count % kind.granule
        if start + count > self._bill[kind]:
            raise RuntimeError(f"more of {kind} is taken than was ordered")
        self._fetched[kind] = start + count
        expand = partial(dealing.expand, seed, kind, offline.me, range(start, start + count))
        inline = count * item_bytes < _INLINE_BYTES
        material: Material = expand() if inline else await offline.in_thread(expand)
        if kind in self._channels:
            material += (await self._corrections.take({kind: count}))[kind]
        return material

    def hear(self, message: Message) -> None:
        if "refusal" in message:
            self._job.fail(PeerError(DEALER, f"The dealer gave up: {message['refusal']}."))
            return
        if not isinstance(message["seed"], bytes) or len(message["seed"]) != dealing.SEED_BYTES:
            raise ValueError("a seed of the wrong size")
        for channel, number in zip(self._channels.values(), message["channels"], strict=True):
            channel.connect(number)
        if not self._seed.cancelled():
            self._seed.set_result(message["seed"])

    def lose(self, error: PeerError) -> None:
        due = dealing.estimate(self._bill)
        arrived = (c.ready(due[kind] - self.traffic[kind]) for kind, c in self._channels.items())
        if not (self._seed.done() and all(arrived)):
            self._job.fail(PeerError(DEALER, str(error)))

    def close(self) -> None:
        del self._client.sources[self._job.offline_channel.job_id]
        self._post("end")
        for channel in self._channels.values():
            channel.close()

    def _post(self, type: str, **fields: object) -> None:
        self._link.post({"type": type, "job": self._job.offline_channel.job_id, **fields})
