"""One party's shares of one study, on disk. Each file appears whole or not at all.

Format, version 1:

- `study.json` has the version, the party and the study's digest.
- `NAME.share` is a line of JSON, a `Receipt`; then the share, as `form` lays it out; and then the
  SHA-256 of the study's digest and of both. So a file of another study or party counts as damaged.
- A run writes its `Seal` as `sealed.json`, and renames that to `begun.json` and to `closed.json`.
  A rename needs no room, so a full disk cannot keep a study open.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import ConfigError, StudyError, os_errors_as
from engine.files.durable import replacing, sync_directory
from engine.files.locking import locked

FORMAT_VERSION = 1
_STUDY = "study.json"
_CHECKSUM_BYTES = 32


class Stage(StrEnum):
    OPEN = "open"
    SEALED = "sealed"
    """This party takes no more submissions. Others still may, so this can be undone."""
    BEGUN = "begun"
    """Every party has sealed, and a result may have been opened."""
    CLOSED = "closed"


class Receipt(NamedTuple):
    """That one party has one share on its disk."""

    party: str
    contributor: str
    submission: str
    """An id that the shares of one submission have in common. It tells nothing of the data."""
    received: str
    fingerprint: str
    """Of the certificate that the contributor showed."""


class Seal(NamedTuple):
    included: dict[str, str]
    """The id of each contributor's submission."""
    left_out: dict[str, str]
    """Why each of the others is."""
    own_inputs: str = ""
    """A digest of this party's own inputs, which never leaves it."""


class Inbox:
    def __init__(self, directory: Path, party: str, study: str) -> None:
        self.directory, self._party, self._study = directory, party, study

    @property
    def stage(self) -> Stage:
        with self._blaming("read"):
            return next((x for x in reversed(Stage) if self._seal(x).exists()), Stage.OPEN)

    def require_unclosed(self) -> None:
        if self.stage is Stage.CLOSED:
            raise closed(self._party)

    def store(self, receipt: Receipt, share: memoryview) -> None:
        """In place of the contributor's earlier one, which stays if this raises OSError."""
        header = json.dumps(receipt._asdict()).encode() + b"\n"
        with replacing(self._share(receipt.contributor)) as file:
            file.writelines([header, share, self._checksum(header, share)])

    def load(self, contributor: str, size: int) -> tuple[Receipt, memoryview] | None:
        """None if it has submitted nothing. Raises ValueError if the file is damaged."""
        with self._blaming("read"):
            try:
                content = self._share(contributor).read_bytes()
            except FileNotFoundError:
                return None
        header = content[: content.index(b"\n") + 1]
        share = memoryview(content)[len(header) : -_CHECKSUM_BYTES]
        if len(share) != size or content[-_CHECKSUM_BYTES:] != self._checksum(header, share):
            raise ValueError
        receipt = Receipt(**json.loads(header))
        if (receipt.party, receipt.contributor) != (self._party, contributor):
            raise ValueError
        return receipt, share

    def read_seal(self) -> Seal | None:
        if (stage := self.stage) is Stage.OPEN:
            return None
        facts = _read_json(self._seal(stage), Seal._fields)
        return Seal(*(facts[field] for field in Seal._fields))

    def seal(self, seal: Seal) -> None:
        with self._blaming("write"), replacing(self._seal(Stage.SEALED)) as file:
            file.write(json.dumps(seal._asdict()).encode())

    def unseal(self) -> None:
        with self._blaming("write"):
            self._seal(Stage.SEALED).unlink(missing_ok=True)
            sync_directory(self.directory)

    def advance(self, stage: Stage) -> None:
        with self._blaming("write"):
            os.replace(self._seal(self.stage), self._seal(stage))
            sync_directory(self.directory)

    def close(self) -> None:
        self.advance(Stage.CLOSED)
        self.tidy()

    def tidy(self) -> None:
        """Remove what a crash left, and all that a closed study still holds of anyone's data."""
        is_closed = self.stage is Stage.CLOSED
        with suppress(OSError):
            for pattern in [".*.draft", *["*.share"] * is_closed]:
                for file in self.directory.glob(pattern):
                    file.unlink()
            if is_closed and (seal := self.read_seal()) and seal.own_inputs:
                with replacing(self._seal(Stage.CLOSED)) as stream:
                    stream.write(json.dumps(seal._replace(own_inputs="")._asdict()).encode())

    def _share(self, contributor: str) -> Path:
        return self.directory / f"{contributor}.share"

    def _seal(self, stage: Stage) -> Path:
        return self.directory / f"{stage}.json"

    def _checksum(self, header: bytes, share: memoryview) -> bytes:
        digest = sha256(self._study.encode() + header)
        digest.update(share)
        return digest.digest()

    def _blaming(self, verb: str) -> Any:
        return os_errors_as(StudyError, f"Cannot {verb} the inbox {self.directory}")


def closed(party: str) -> StudyError:
    return StudyError(
        f"The study is closed: {party} has seen it run. A second result would give away whatever "
        "had changed. For a new study, every party needs a new inbox, and everyone submits again."
    )


@contextmanager
def open_inbox(
    directory: Path, party: str, study: str | None, *, create: bool = False
) -> Iterator[Inbox]:
    """Hold the inbox of the study with this digest, or with None of any."""
    if not (create or os.path.exists(directory / _STUDY)):
        raise ConfigError(f"{directory} is no inbox. `hushring collect` makes one.")
    in_use = ConfigError(
        f"The inbox {directory} is in use. Stop collecting before a run, and give each party an "
        "inbox of its own."
    )
    with ExitStack() as stack:
        with os_errors_as(ConfigError, f"Cannot use {directory} as an inbox"):
            stack.enter_context(locked(directory, in_use))
            if not (directory / _STUDY).exists():
                _create(directory, {"version": FORMAT_VERSION, "party": party, "study": study})
        facts = _read_json(directory / _STUDY, ("party", "study"))
        if facts["party"] != party:
            raise ConfigError(f"{directory} is {facts['party']}'s inbox, not {party}'s.")
        if study not in (None, facts["study"]):
            raise ConfigError(
                f"The shares in {directory} were submitted to another study, and serve no other "
                "plan, parties, contributors or settings. Restore those, or collect anew in "
                f"another inbox.\n  submitted to: {facts['study']}\n  this study:   {study}"
            )
        inbox = Inbox(directory, party, facts["study"])
        inbox.tidy()
        yield inbox


def _create(directory: Path, facts: dict[str, Any]) -> None:
    if any(not name.endswith((".draft", "lost+found")) for name in os.listdir(directory)):
        raise ConfigError(f"{directory} is no inbox, and is not empty. Name a new directory.")
    directory.chmod(0o700)
    with replacing(directory / _STUDY) as file:
        file.write(json.dumps(facts).encode())


def _read_json(file: Path, keys: tuple[str, ...]) -> dict[str, Any]:
    with os_errors_as(StudyError, f"Cannot read {file}"), suppress(ValueError, AttributeError):
        facts: dict[str, Any] = json.loads(file.read_bytes())
        if facts.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise StudyError(f"{file.parent} was made by a later release. Upgrade to read it.")
        if facts.keys() >= set(keys):
            return facts
    raise StudyError(f"{file} is damaged.")
