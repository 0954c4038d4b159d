"""The keys of a store's lasting masks, and the one value that each may hide.

Kept triples are made before anyone knows the weights. Those for one group of one plan, its *use*,
share a key at each party, and form a *family*. The first run binds the family to its Secrets, on
both disks, before it masks them. A run that brings others ends the family, and takes ordinary
triples. So, as with any item, a mask hides a second value only if both parties forget.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from engine.files.durable import replacing
from engine.protocols.material import MASK_KEY_BYTES, Bill

KEYS = "masks.keys"
_VERSION = b"1"


class Family(NamedTuple):
    name: int
    """Public, the same at both parties, and never given to another."""
    key: bytes
    binding: str = ""


class Wish(NamedTuple):
    """What a run would like of one use."""

    bill: Bill
    binding: str
    """Public. It determines the shares that the run would mask."""
    held: int | None
    """The family under which the parties still hold the masked weights, and so mask nothing."""

    def fits(self, family: Family) -> bool:
        return family.name == self.held or family.binding in ("", self.binding)


def in_family(bill: Bill, name: int) -> Bill:
    return {kind.in_family(name): count for kind, count in bill.items()}


class Families:
    """Each change is durable when it returns. One thread at a time may make them."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / KEYS
        self.by_use: Mapping[str, Family] = {}
        # Without its key, a family only goes unused.
        with suppress(FileNotFoundError, ValueError, TypeError):
            version, checksum, text = self._path.read_bytes().split(b"\n")
            if (version, checksum) == (_VERSION, _checksum(text)):
                rows = json.loads(text)
                self.by_use = {u: Family(n, bytes.fromhex(key), b) for u, n, key, b in rows}
        self._older = self.names
        """Those that may have come from a backup."""

    @property
    def names(self) -> set[int]:
        return {family.name for family in self.by_use.values()}

    def begin(self, names: Mapping[str, int]) -> dict[str, Family]:
        new = {use: Family(name, os.urandom(MASK_KEY_BYTES)) for use, name in names.items()}
        self._save({**self.by_use, **new})
        return new

    def bind(self, wishes: Mapping[str, Wish]) -> dict[str, Family]:
        """The families that fit. The others of these uses end."""
        families, granted = dict(self.by_use), {}
        for use, wish in wishes.items():
            if (family := families.pop(use, None)) and wish.fits(family):
                bound = family._replace(binding=family.binding or wish.binding)
                families[use] = granted[use] = bound
        self._save(families)
        return granted

    def end(self, uses: Iterable[str]) -> None:
        ended = set(uses)
        self._save({use: family for use, family in self.by_use.items() if use not in ended})

    def bindings(self) -> dict[str, str]:
        return {str(family.name): family.binding for family in self.by_use.values()}

    def catch_up(self, theirs: Mapping[str, str]) -> None:
        """Learn what the other party remembers, in case this store was restored."""
        self._save(
            {
                use: family._replace(binding=family.binding or theirs.get(str(family.name), ""))
                for use, family in self.by_use.items()
                if str(family.name) in theirs or family.name not in self._older
            }
        )

    def _save(self, families: Mapping[str, Family]) -> None:
        if families != self.by_use:
            rows = [(use, f.name, f.key.hex(), f.binding) for use, f in families.items()]
            text = json.dumps(rows).encode()
            with replacing(self._path) as file:
                file.write(b"\n".join([_VERSION, _checksum(text), text]))
            self.by_use = families


def _checksum(text: bytes) -> bytes:
    return sha256(text).hexdigest().encode()
