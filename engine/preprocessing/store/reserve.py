"""Take a job's material from the two stores, before any of its shares move.

Party 0 allots spans of items and records them as spent. Party 1 records the same spans, unless it
has spent or lacks any of them. So an item is used twice only if both ledgers forget it. That is
one round trip and one fsync a party. After opening, and after any failure, the parties first
compare their stores.

A run on weights reserves both its ordinary bill and, if it can, kept triples. It burns whichever it
does not use, so that every run costs the store the same.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from engine.errors import PreprocessingError
from engine.preprocessing.offline_channel import OfflineChannel
from engine.preprocessing.store.families import Wish
from engine.preprocessing.store.ledger import encode_bill
from engine.preprocessing.store.material_files import Damaged
from engine.preprocessing.store.stock import Claim, Span
from engine.preprocessing.store.store import Store
from engine.preprocessing.store.sync import StoreSync
from engine.protocols.material import KEPT, Bill, Kind, Material

_ATTEMPTS = 3  # Each burns a run's material, so a failing disk must not get through all of it.
_KINDS_SHOWN = 6


class Reservation:
    """The `Source` of a job that runs from a store."""

    rounds = 0

    def __init__(self, store: Store, offline: OfflineChannel, claim: Claim) -> None:
        self.traffic: Counter[Kind] = Counter()
        self.families = claim.families
        self._store = store
        self._in_thread = offline.in_thread
        self._claim = claim
        self._spans: defaultdict[Kind, deque[Span]] = defaultdict(deque)
        for span in claim.spans:
            kind = span.file.kind
            self._spans[kind.in_family(0) if kind.name == KEPT else kind].append(span)

    async def fetch(self, kind: Kind) -> Material:
        if not self._spans[kind]:
            raise PreprocessingError(f"The job needs more than it reserved of: {kind}.")
        span = self._spans[kind].popleft()
        material: Material | None = self._claim.loaded.pop(span, None)
        try:
            return material or await self._in_thread(lambda: self._store.read(self._claim, span))
        except Damaged:
            raise PreprocessingError(
                f"A file in {self._store.owner.party}'s store was damaged during the job, and "
                "has been discarded. Run the job again."
            ) from None

    def close(self) -> None:
        """Burn whatever was not fetched. It does not block."""
        self._store.release(self._claim)


async def reserve(
    store: Store, offline: OfflineChannel, bill: Bill, wishes: Mapping[str, Wish] | None = None
) -> Reservation:
    """Both parties call this in one job. When it returns, both ledgers have the items as spent."""
    sync = StoreSync(store, offline)
    bill = {kind: int(count) for kind, count in bill.items() if count}
    attempt = _lead if store.party == 0 else _follow
    failures = 0
    while True:
        claim = Claim()
        try:
            claim.confirmed = await attempt(sync, claim, bill, wishes or {}, failures)
        finally:
            if not claim.confirmed:
                store.in_step = False
                store.release(claim)
        if claim.confirmed:
            return Reservation(store, offline, claim)
        failures += 1


async def _lead(
    sync: StoreSync, claim: Claim, bill: Bill, wishes: Mapping[str, Wish], failures: int
) -> bool:
    store = sync.store
    if failures or not store.in_step:
        await sync.lead_comparison()
    if failures == _ATTEMPTS:
        await sync.refuse(
            f"The stores gave damaged material {failures} times in a row, and it has been "
            "discarded. Check both parties' disks and logs, and run the job again."
        )

    def allot() -> tuple[Bill, bool]:
        missing = store.allot(claim, bill, wishes)
        return missing, store.verify(claim)

    missing, intact = await sync.on_disk(allot)
    if missing:
        await sync.refuse(_shortage(bill, missing, failures), short=True)
    if not intact:
        return False
    spans = {file.name: (start, stop) for file, start, stop in claim.spans}
    sync.tell("allotment", bill=encode_bill(bill), spans=spans, families=_names(claim))
    answer = await sync.hear("accepted", "unusable")
    if answer["step"] == "unusable":
        return False
    if refused := claim.families.keys() - answer["families"].keys():
        claim.families = {use: f for use, f in claim.families.items() if use not in refused}
        await sync.on_disk(store.end_families, refused)
    return True


async def _follow(
    sync: StoreSync, claim: Claim, bill: Bill, wishes: Mapping[str, Wish], failures: int
) -> bool:
    store = sync.store
    while (message := await sync.hear("compare", "allotment"))["step"] == "compare":
        await sync.follow_comparison()
    if message["bill"] != encode_bill(bill):
        await sync.refuse("The parties ask their stores for different material.")

    def accept() -> bool:
        store.bind(claim, wishes, message["families"])
        return store.accept(claim, message["spans"]) and store.verify(claim)

    usable = await sync.on_disk(accept)
    sync.tell("accepted" if usable else "unusable", families=_names(claim))
    return usable


def _names(claim: Claim) -> dict[str, int]:
    return {use: family.name for use, family in claim.families.items()}


def _shortage(bill: Bill, missing: Bill, failures: int) -> str:
    lines = ["The store is short of material for this run. It lacks:"]
    lines += [
        f"  {kind}: {count:,} of the {bill[kind]:,} needed"
        for kind, count in sorted(missing.items())[:_KINDS_SHOWN]
    ]
    if len(missing) > _KINDS_SHOWN:
        lines.append(f"  and {len(missing) - _KINDS_SHOWN} more of the bill's kinds")
    if failures:
        lines.append("Some material was damaged or already spent, and has been discarded.")
    return "\n".join(lines)
