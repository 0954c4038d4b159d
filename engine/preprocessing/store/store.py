"""One party's store: its ledger and material files, changed in an order that no crash can spoil.

- A material file is durable before the ledger names it.
- The ledger records items as spent before they are read.
- Items are erased once read. Opening erases whatever the ledger does not list as unspent.

Methods block on the disk and may be called from any thread, also by one whose job has failed or
whose store has been closed meanwhile.
"""

import logging
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from engine.errors import PreprocessingError
from engine.files.durable import sync_directory
from engine.preprocessing.store import directory
from engine.preprocessing.store.families import Families, Family, Wish, in_family
from engine.preprocessing.store.ledger import LEDGER, FillOrder, Ledger, Owner, create_ledger
from engine.preprocessing.store.material_files import SUFFIX, Damaged, MaterialFile
from engine.preprocessing.store.stock import Claim, Span, Stock
from engine.protocols.material import KEPT, Bill, Kind, Material

_log = logging.getLogger(__name__)
_LOAD_AT_ONCE = 1 << 20  # Bytes of a claim that are kept when verified, and not read again.


class Store:
    def __init__(self, path: Path, owner: Owner, ledger: Ledger, resources: ExitStack) -> None:
        self.path = path
        self.owner = owner
        self.party = owner.roster.index(owner.party)
        self.families = Families(path)
        """Change them only through the methods here."""

        # The event loop keeps these three, but the end of a family also clears the first.
        self.in_step = False
        """Whether nothing has gone wrong since the two stores were last compared."""
        self.arriving: set[str] = set()
        """Files that a running fill may not have put in both stores yet."""
        self.running_orders: set[str] = set()

        self._ledger = ledger
        self._resources = resources
        self._stocks: dict[str, Stock] = {}
        self._by_kind: defaultdict[Kind, dict[str, Stock]] = defaultdict(dict)
        self._claims: set[Claim] = set()
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._closed = False
        self._eraser = ThreadPoolExecutor(1, "hushring-eraser")

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], me: str, roster: tuple[str, ...], protocol: str
    ) -> "Store":
        """Open a store for this process alone, making it if there is none."""
        path = Path(path).absolute()
        wanted = Owner(me, tuple(sorted(roster)), protocol, os.urandom(16).hex(), "")
        with directory.reporting(f"Cannot open the store {path}"), ExitStack() as resources:
            directory.lock(path, resources)
            if not (path / LEDGER).exists():
                directory.check_vacant(path)
                create_ledger(path, wanted)
                sync_directory(path)
            ledger = Ledger(path)
            resources.callback(ledger.close)
            contents = ledger.load()
            _check_owner(path, contents.owner, wanted)
            directory.make_private(path)
            store = cls(path, contents.owner, ledger, ExitStack())
            store._recover(contents.cursors)
            store._resources.push(resources.pop_all())
        return store

    def close(self) -> None:
        """Erase what unfinished jobs had reserved, and let another process in."""
        if os.getpid() != self._process:
            return
        with self._lock, self._resources:
            if not self._closed:
                self._closed = True
                for stock in list(self._stocks.values()):
                    stock.unread.clear()
                    stock.burn(stock.cursor)
                    self._erase(stock)
        self._eraser.shutdown()

    # Comparing with the other party's store.

    def cursors(self) -> dict[str, int]:
        with self._using():
            return {name: stock.cursor for name, stock in self._stocks.items()}

    def settled_files(self) -> set[str]:
        """Files that the other party has had by now, if it ever will."""
        with self._using():
            return set(self._stocks) - self.arriving

    def frontier(self) -> dict[str, int]:
        """For each file, the first item that party 0 may yet ask party 1 for."""
        with self._using():
            frontier = self.cursors()
            for claim in self._claims:
                if not (claim.confirmed or claim.closed):
                    for file, start, _ in claim.spans:
                        frontier[file.name] = min(start, frontier.get(file.name, start))
            return frontier

    def pair_with(self, partner: str) -> None:
        with self._using():
            if partner != self.owner.partner:
                self._ledger.set_partner(partner)
                self.owner = self.owner._replace(partner=partner)

    def move_past(self, positions: Mapping[str, int], lost: Iterable[str]) -> None:
        """Burn the items before these positions, and the `lost` files whole."""
        with self._using():
            ends = {name: self._stocks[name].file.count for name in lost if name in self._stocks}
            moves = [
                (stock, min(position, stock.file.count))
                for name, position in {**positions, **ends}.items()
                if (stock := self._stocks.get(name))
            ]
            self._ledger.advance({stock.file: to for stock, to in moves if to > stock.cursor})
            for stock, to in moves:
                stock.burn(to)
                self._erase(stock)

    def catch_up(self, bindings: Mapping[str, str]) -> None:
        with self._using():
            self.families.catch_up(bindings)

    def drop_keyless(self) -> None:
        """Party 0 drops the kept triples of ended families. Party 1 follows in the comparison."""
        with self._using():
            names = self.families.names
            kinds = [k for k in self._by_kind if k.name == KEPT and k.mask.family not in names]
            self.move_past({}, [name for kind in kinds for name in self._by_kind[kind]])

    # Filling.

    def begin_families(self, names: Mapping[str, int]) -> dict[str, Family]:
        with self._using():
            return self.families.begin(names)

    def unfinished_orders(self) -> list[FillOrder]:
        with self._using():
            return self._ledger.orders()

    def add(
        self, batch: Mapping[MaterialFile, Material], label: str, order: FillOrder, resumable: bool
    ) -> None:
        try:
            # Not under the lock: jobs go on reserving meanwhile.
            with directory.reporting(f"Cannot write to {self.owner.party}'s store"):
                for file, material in batch.items():
                    file.write(self.path, material)
                sync_directory(self.path)
            with self._using():
                self._ledger.add(batch, label, order, resumable)
                for file in batch:
                    self._shelve(Stock(file, 0))
        except PreprocessingError:
            for file in batch:  # On a full disk, this leaves the ledger room to record runs.
                with suppress(OSError):
                    file.path(self.path).unlink()
            raise

    # Reserving.

    def holds(self, bill: Bill) -> bool:
        with self._using():
            return all(
                sum(s.file.count - s.cursor for s in self._by_kind.get(kind, {}).values()) >= count
                for kind, count in bill.items()
            )

    def allot(self, claim: Claim, bill: Bill, wishes: Mapping[str, Wish] | None = None) -> Bill:
        """Spend the oldest items that meet the bill; or spend none, and return what is missing.

        Kept triples go along for each wish that a family can meet.
        """
        with self._using():
            if wishes and self.holds(bill):
                known = self.families.by_use
                names = {
                    use: known[use].name
                    for use, wish in wishes.items()
                    if use in known and self.holds(in_family(wish.bill, known[use].name))
                }
                self.bind(claim, wishes, names)
                for use, family in claim.families.items():
                    bill = {**bill, **in_family(wishes[use].bill, family.name)}
            spans, missing = [], Counter(bill)
            for kind in bill:
                for stock in self._by_kind[kind].values():
                    if not missing[kind]:
                        break
                    if count := min(missing[kind], stock.file.count - stock.cursor):
                        spans.append(Span(stock.file, stock.cursor, stock.cursor + count))
                        missing[kind] -= count
            if not +missing:
                self._spend(claim, spans)
            return +missing

    def accept(self, claim: Claim, allotted: Mapping[str, Sequence[int]]) -> bool:
        """Spend the items that party 0 chose, if we hold every one of them unspent."""
        with self._using():
            spans = []
            for name, (start, stop) in allotted.items():
                stock = self._stocks.get(name)
                if stock is None or not stock.offers(start, stop):
                    return False
                spans.append(Span(stock.file, start, stop))
            self._spend(claim, spans)
            return True

    def bind(self, claim: Claim, wishes: Mapping[str, Wish], names: Mapping[str, int]) -> None:
        """Give the claim those of the named families that fit. Any that does not fit ends."""
        with self._using():
            _check_open(claim)
            known = self.families.by_use
            named = {
                use: wish
                for use, wish in wishes.items()
                if use in known and known[use].name == names.get(use)
            }
            claim.families = self.families.bind(named)
            if len(claim.families) < len(named):
                self.in_step = False

    def end_families(self, uses: Iterable[str]) -> None:
        with self._using():
            self.families.end(uses)
            self.in_step = False

    def verify(self, claim: Claim) -> bool:
        """Whether all of a claim's items are intact. Damaged files are discarded."""
        intact, room = True, _LOAD_AT_ONCE
        for span in claim.spans:
            file, start, stop = span
            room -= file.kind.nbytes(self.party, stop - start)
            try:
                if room >= 0:
                    claim.loaded[span] = self.read(claim, span)
                else:
                    with self._reading(claim, file):
                        file.verify(self.path, start, stop)
            except Damaged:
                intact = False
        return intact

    def read(self, claim: Claim, span: Span) -> Material:
        """Take a span's items off the disk."""
        with self._reading(claim, span.file) as stock:
            material = span.file.read(self.path, span.start, span.stop)
            del stock.unread[claim]
            self._erase(stock)
            return material

    def release(self, claim: Claim) -> None:
        """End a claim. This alone does not block: its unread items are erased in the background."""
        claim.closed = True
        claim.loaded.clear()
        with suppress(RuntimeError):  # The store is closed, which has erased them.
            self._eraser.submit(self._forget, claim)

    @contextmanager
    def _using(self) -> Iterator[None]:
        name = f"{self.owner.party}'s store"
        if os.getpid() != self._process:
            raise PreprocessingError(f"Cannot use {name} in a process forked after it was opened.")
        with self._lock, directory.reporting(f"Cannot use {name}"):
            if self._closed:
                raise PreprocessingError(f"Cannot use {name}: it is closed.")
            yield

    @contextmanager
    def _reading(self, claim: Claim, file: MaterialFile) -> Iterator[Stock]:
        with self._using():
            _check_open(claim)
            try:
                yield self._stocks[file.name]
            except Damaged:
                self._discard([file])
                raise

    def _recover(self, cursors: Mapping[MaterialFile, int]) -> None:
        for file, cursor in cursors.items():
            self._shelve(Stock(file, cursor))
        for path in self.path.glob("*" + SUFFIX):
            if path.stem not in self._stocks:
                path.unlink()
        self._discard([file for file in cursors if not file.is_whole(self.path)])
        for stock in list(self._stocks.values()):
            self._erase(stock)

    def _shelve(self, stock: Stock) -> None:
        self._stocks[stock.file.name] = self._by_kind[stock.file.kind][stock.file.name] = stock

    def _spend(self, claim: Claim, spans: list[Span]) -> None:
        _check_open(claim)
        self._ledger.advance(
            {file: stop for file, _, stop in spans if stop > self._stocks[file.name].cursor}
        )
        for file, start, stop in spans:
            self._stocks[file.name].hand_out(claim, start, stop)
        claim.spans = spans
        self._claims.add(claim)

    def _forget(self, claim: Claim) -> None:
        with self._using():
            self._claims.discard(claim)
            for span in claim.spans:
                if (stock := self._stocks.get(span.file.name)) and claim in stock.unread:
                    del stock.unread[claim]
                    self._erase(stock)

    def _discard(self, files: Sequence[MaterialFile]) -> None:
        for file in files:
            _log.warning("Discarding %s, which is damaged or missing.", file.path(self.path))
        self.move_past({}, [file.name for file in files])

    def _erase(self, stock: Stock) -> None:
        """A failure here must not fail a job: the ledger has already put the items out of reach."""
        file, floor = stock.file, stock.floor
        try:
            if floor == file.count:
                del self._stocks[file.name], self._by_kind[file.kind][file.name]
                file.path(self.path).unlink(missing_ok=True)
            elif floor > stock.erased:
                with suppress(Damaged):  # The job that next reads this file will discard it.
                    file.erase(self.path, stock.erased, floor)
                    stock.erased = floor
        except OSError as error:
            _log.warning("Cannot erase spent material in %s yet: %s.", self.path, error.strerror)


def _check_open(claim: Claim) -> None:
    if claim.closed:
        raise PreprocessingError("The job has ended, and its material is burnt.")


def _check_owner(path: Path, found: Owner, wanted: Owner) -> None:
    if found.roster != wanted.roster:
        fault = f"is for {' and '.join(found.roster)}, not {' and '.join(wanted.roster)}"
    elif found.party != wanted.party:
        fault = f"is {found.party}'s, not {wanted.party}'s"
    elif found.protocol != wanted.protocol:
        fault = f"is for protocol {found.protocol}, not {wanted.protocol}"
    else:
        return
    raise PreprocessingError(f"The store {path} {fault}. Name another directory.")
