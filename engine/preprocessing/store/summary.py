"""What a store holds, read without disturbing a service that is using it."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.preprocessing.store.directory import reporting
from engine.preprocessing.store.ledger import LEDGER, peek
from engine.protocols.material import KEPT, Kind


@dataclass(frozen=True)
class Summary:
    party: str
    roster: tuple[str, ...]
    protocol: str
    items: dict[Kind, int]
    bytes: dict[Kind, int]
    runs: dict[str, int]
    """By label, if nothing else ran: plans that need the same kinds draw on the same items."""


def summary(path: str | os.PathLike[str]) -> Summary:
    directory = Path(path)
    with reporting(f"Cannot read the store {directory}"):
        if not (directory / LEDGER).is_file():
            raise InputError(_not_a_store(directory))
        owner, cursors, labels, _ = peek(directory)
        items: Counter[Kind] = Counter()
        for file, cursor in cursors.items():
            if file.is_whole(directory):
                items[file.kind] += file.count - cursor
    party = owner.roster.index(owner.party)
    return Summary(
        owner.party,
        owner.roster,
        owner.protocol,
        items=dict(sorted(items.items())),
        bytes={kind: kind.nbytes(party, items[kind]) for kind in sorted(items)},
        runs={
            label: min(items[kind] // count for kind, count in bill.items() if kind.name != KEPT)
            for label, bill in labels.items()
        },
    )


def _not_a_store(directory: Path) -> str:
    if not directory.exists():
        return f"There is no store at {directory}."
    inner = " and ".join(str(ledger.parent) for ledger in sorted(directory.glob(f"*/{LEDGER}")))
    hint = f" There are stores in {inner}." if inner else ""
    return f"{directory} is not a store: it has no {LEDGER}.{hint}"
