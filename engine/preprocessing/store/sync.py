"""What the parties say about their stores: refusals, and the comparison that aligns the two.

Party 0 leads and party 1 answers. A party refuses only where the other will listen next, so
both end with a PreprocessingError that gives the cause.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from engine.errors import REFILL, PeerError, PreprocessingError
from engine.preprocessing.offline_channel import OfflineChannel
from engine.preprocessing.store.store import Store

T = TypeVar("T")
Message = dict[str, Any]

_FIELDS: dict[str, dict[str, type]] = {
    "refusal": {"cause": str},
    "compare": {},
    "inventory": {"id": str, "partner": str, "lots": dict, "bindings": dict},
    "frontier": {"id": str, "lots": dict, "bindings": dict},
    "order": {"bill": str, "runs": int, "done": int},
    "allotment": {"bill": str, "spans": dict, "families": dict},
    "accepted": {"families": dict},
    "agreed": {},
    "unusable": {},
}


class StoreSync:
    def __init__(self, store: Store, offline: OfflineChannel) -> None:
        self.store = store
        self._offline = offline

    def tell(self, step: str, **fields: Any) -> None:
        self._offline.tell({"step": step, **fields})

    async def hear(self, *steps: str) -> Message:
        message = await self._offline.hear()
        step = message.get("step")
        if step not in ("refusal", *steps) or not _is_well_formed(message):
            peer = self._offline.peer
            raise PeerError(peer, f"{peer} sent an unexpected message about its store.")
        if step == "refusal":
            self.tell("refusal", cause=message["cause"])
            raise PreprocessingError(message["cause"], REFILL if message.get("short") else "")
        return message

    async def refuse(self, cause: str, short: bool = False) -> NoReturn:
        self.tell("refusal", cause=cause, short=short)
        # Wait for the echo: news that we left the job could overtake the cause, and hide it.
        with suppress(PeerError):
            while (await self._offline.hear()).get("step") != "refusal":
                pass
        raise PreprocessingError(cause, REFILL if short else "") from None

    async def on_disk(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do the store's work in a thread. If it fails, refuse."""
        try:
            result: T = await self._offline.in_thread(lambda: work(*arguments))
        except PreprocessingError as error:
            await self.refuse(str(error))
        return result

    # Each party burns what the other has spent, and drops the files that the other lacks. Fills
    # and jobs go on meanwhile, so a party drops only files that it held before the other looked.

    async def lead_comparison(self) -> None:
        store = self.store
        await self.on_disk(store.drop_keyless)
        ours = await self.on_disk(store.settled_files)
        self.tell("compare")
        theirs = await self.hear("inventory")
        # Strangers are refused before anything is dropped: a mistyped path must cost nothing.
        if (ours and store.owner.partner != theirs["id"]) or (
            theirs["lots"] and theirs["partner"] != store.owner.id
        ):
            await self.refuse(
                f"The stores of {' and '.join(store.owner.roster)} were not filled together. Check "
                "the directory that each names. If one store is lost, delete the other too, and "
                "preprocess again."
            )
        await self.on_disk(store.pair_with, theirs["id"])
        await self.on_disk(store.move_past, theirs["lots"], ours - set(theirs["lots"]))
        await self.on_disk(store.catch_up, theirs["bindings"])
        lots = await self.on_disk(store.frontier)
        self.tell("frontier", id=store.owner.id, lots=lots, bindings=store.families.bindings())
        store.in_step = True

    async def follow_comparison(self) -> None:
        store = self.store
        ours = await self.on_disk(store.settled_files)
        cursors = await self.on_disk(store.cursors)
        owner, bindings = store.owner, store.families.bindings()
        self.tell("inventory", id=owner.id, partner=owner.partner, lots=cursors, bindings=bindings)
        theirs = await self.hear("frontier")
        await self.on_disk(store.catch_up, theirs["bindings"])
        await self.on_disk(store.pair_with, theirs["id"])
        await self.on_disk(store.move_past, theirs["lots"], ours - set(theirs["lots"]))


def _is_well_formed(message: Message) -> bool:
    fields = _FIELDS[message["step"]]
    if not all(isinstance(message.get(name), kind) for name, kind in fields.items()):
        return False
    numbers = [message[name] for name, kind in fields.items() if kind is int]
    if "lots" in fields:
        numbers += message["lots"].values()
    if "families" in fields:
        numbers += message["families"].values()
    if "bindings" in fields and not all(isinstance(b, str) for b in message["bindings"].values()):
        return False
    if "spans" in fields:
        for span in message["spans"].values():
            if not isinstance(span, list) or len(span) != 2:
                return False
            numbers += span
    return all(isinstance(number, int) and number >= 0 for number in numbers)
