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
from engine.net.endpoint import Endpoint, Refused, dial
from engine.net.frames import Message
from engine.net.link import Link
from engine.preprocessing.dealer import dealing
from engine.preprocessing.offline_channel import OfflineChannel
from engine.protocols.material import Bill, Kind, MaskKeys, Material
from engine.protocols.randomness import Stream

_log = logging.getLogger("engine.net")
_INLINE_BYTES = 8 << 20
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
            if self._link is None or self._link.error is not None:
                link = await self._dial(deadline)
                self._earlier_bytes, self._link = self.wire_bytes, link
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


class DealerSource:
    """One job's material. The job fails if the dealer is lost before all of it has arrived."""

    def __init__(
        self, client: DealerClient, link: Link, job: OrderingJob, bill: Bill, keys: MaskKeys
    ) -> None:
        offline = job.offline_channel
        self.traffic: Counter[Kind] = Counter()
        self.rounds = 2  # The order, and the answer.
        self._client, self._link, self._job = client, link, job
        self._chunks = {kind: enumerate(dealing.chunks(kind, n)) for kind, n in bill.items()}
        self._due = dealing.estimate(bill)
        self._channels = {
            kind: link.channel() for kind in sorted(bill) if kind.completed_by == offline.me
        }
        self._seed: asyncio.Future[Stream] = asyncio.get_running_loop().create_future()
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

    async def fetch(self, kind: Kind) -> Material:
        offline = self._job.offline_channel
        seed = self._seed.result() if self._seed.done() else await self._job.race(self._seed)
        chunk, count = next(self._chunks[kind])
        expand = partial(dealing.expand, seed, kind, offline.me, chunk, count)
        inline = kind.nbytes(offline.me, count) < _INLINE_BYTES
        material: Material = expand() if inline else await offline.in_thread(expand)
        if kind not in self._channels:
            return material
        layout, channel = dealing.correction_layout(kind, count), self._channels[kind]
        reading = channel.read(layout.nbytes)
        data = await (reading if channel.ready(layout.nbytes) else self._job.race(reading))
        self.traffic[kind] += layout.nbytes
        return (*material, layout.unpack(data))

    def hear(self, message: Message) -> None:
        if "refusal" in message:
            self._job.fail(PeerError(DEALER, f"The dealer gave up: {message['refusal']}."))
            return
        if len(message["seed"]) != dealing.SEED_BYTES:
            raise ValueError("a seed of the wrong size")
        for channel, number in zip(self._channels.values(), message["channels"], strict=True):
            channel.connect(number)
        if not self._seed.cancelled():
            self._seed.set_result(Stream(message["seed"]))

    def lose(self, error: PeerError) -> None:
        arrived = (
            c.ready(self._due[kind] - self.traffic[kind]) for kind, c in self._channels.items()
        )
        if not (self._seed.done() and all(arrived)):
            self._job.fail(PeerError(DEALER, str(error)))

    def close(self) -> None:
        del self._client.sources[self._job.offline_channel.job_id]
        self._post("end")
        for channel in self._channels.values():
            channel.close()

    def _post(self, type: str, **fields: object) -> None:
        self._link.post({"type": type, "job": self._job.offline_channel.job_id, **fields})
