"""A party's record of what it did: a line of JSON for each job. docs/audit.md has the format.

A line holds only what was public before the job, and how the job ended. An error's text may quote
data, so none is written. A result's fault is a fact about values, and no job's ending shows it.
"""

import asyncio
import json
import logging
import os
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from engine.config.cluster import DEALER
from engine.errors import (
    ConfigError,
    MismatchError,
    PeerError,
    PreprocessingError,
    RangeError,
    os_errors_as,
)
from engine.files.durable import append_line, appending
from engine.graph.program import Program
from engine.net.identity import fingerprint
from engine.net.link import Link

VERSION = 1
SUCCESS, REFUSED, FAILED = "success", "refused", "failed"
MISMATCH, PEER_LOST, CANCELLED = "mismatch", "peer lost", "cancelled"

Line = dict[str, Any]

_log = logging.getLogger("engine.audit")
_OPENING = b'{"format":"hushring audit",'
_OF_EITHER = MismatchError, PreprocessingError  # They look the same at every party.
_NOTES: ContextVar[Line] = ContextVar("audit notes")


@contextmanager
def noting(**notes: Any) -> Iterator[None]:
    """`approved`, `contributors` or `left_out`, for the jobs that this task begins in the block."""
    token = _NOTES.set(_NOTES.get({}) | notes)
    try:
        yield
    finally:
        _NOTES.reset(token)


class Audit:
    """Without a path, it does nothing."""

    def __init__(self, path: str | os.PathLike[str] | None, me: str) -> None:
        """Raise ConfigError unless lines can be added to the file."""
        self._path = None if path is None else _usable(path)
        self._me = me
        self._certificate: bytes | None = None
        self._links: Mapping[str, Link] = {}
        self._unwritten: deque[bytes] = deque()
        self._is_behind = False
        self._writer = ThreadPoolExecutor(1, "hushring")  # One, which keeps the lines in order.
        self._writing: Future[None] | None = None

    def connected(self, certificate: bytes, links: Mapping[str, Link]) -> None:
        self._certificate, self._links = certificate, links

    def about(self, program: Program) -> Line:
        """The fields that describe a plan."""
        if self._path is None:
            return {}
        inputs = {name: {"owner": x.owner, "shape": x.shape} for name, x in program.inputs}
        outputs = {x.name: {"to": x.receivers, "shape": x.type.shape} for x in program.outputs}
        return {"plan": program.digest, "inputs": inputs, "outputs": outputs}

    def begin(self, job: str | None, kind: str | None) -> Line:
        """A line to fill in, and to pass to `end`."""
        if self._path is None:
            return {}
        return {
            "format": "hushring audit",
            "version": VERSION,
            "start": _now(),
            "end": None,
            "party": self._me,
            "job": job,
            "kind": kind,
            "id": None,
            **dict.fromkeys(["ending", "by", "error", "plan"]),
            **{"approved": None, "contributors": {}, "left_out": []} | _NOTES.get({}),
            "certificate": self._certificate and fingerprint(self._certificate),
            "peers": {peer: fingerprint(x.certificate) for peer, x in sorted(self._links.items())},
            "inputs": {},
            "outputs": {},
        }

    def end(self, line: Line, cause: BaseException | None, ending: str | None = None) -> None:
        """Start to write the line. `ending` is for a caller that knows more than `cause` says."""
        if self._path is None:
            return
        line |= {"end": _now(), "ending": ending or ending_of(cause)}
        if isinstance(cause, PeerError):
            # A peer chooses whom it blames, and must not get to write what it likes here.
            is_known = not self._links or cause.peer in (self._me, DEALER, *self._links)
            line["by"] = cause.peer if is_known else None
        elif line["ending"] != SUCCESS and not isinstance(cause, _OF_EITHER):
            line["by"] = self._me
        if isinstance(cause, Exception) and not isinstance(cause, RangeError):
            line["error"] = type(cause).__name__
        text = json.dumps(line, separators=(",", ":")).encode()
        self._writing = self._writer.submit(self._write, text)

    @asynccontextmanager
    async def recording(self, job: str, kind: str) -> AsyncIterator[Line]:
        """Around a job that a worker does for this party."""
        line = self.begin(job, kind)
        try:
            yield line
        except BaseException as error:
            self.end(line, error)
            raise
        self.end(line, None)
        await self.written()

    async def written(self) -> None:
        """Wait until the lines so far are on the disk, or have failed to get there."""
        if self._writing is not None and not self._writing.done():
            await asyncio.shield(asyncio.wrap_future(self._writing))

    async def catch_up(self) -> None:
        """Write the lines that failed before, or raise ConfigError: no job may go unrecorded."""
        if self._is_behind:
            await asyncio.wrap_future(self._writer.submit(self._flush))

    def _write(self, text: bytes) -> None:
        self._unwritten.append(text)
        try:
            self._flush()
        except ConfigError as error:  # The job is over, and raising would only lose its result.
            _log.error("%s No job runs until it takes this line: %s", error, text.decode())

    def _flush(self) -> None:
        assert self._path is not None
        try:
            with os_errors_as(ConfigError, f"Cannot write the audit file {self._path}"):
                while self._unwritten:
                    append_line(self._path, self._unwritten[0])
                    self._unwritten.popleft()
        finally:
            self._is_behind = bool(self._unwritten)


def ending_of(cause: BaseException | None) -> str:
    if cause is None:
        return SUCCESS
    if isinstance(cause, MismatchError):
        return MISMATCH
    if isinstance(cause, PeerError):
        return PEER_LOST
    return FAILED if isinstance(cause, Exception) else CANCELLED


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _usable(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise ConfigError(f"audit takes a file's path, not {given!r}.")
    path = Path(os.path.expanduser(given)).absolute()
    if os.path.exists(path) and not os.path.isfile(path):
        raise ConfigError(f"The audit file {path} must be a regular file.")
    with os_errors_as(ConfigError, f"Cannot write the audit file {path}"), appending(path) as file:
        file.seek(0)
        # A crash may have cut even the first line short, or left zeros in its place.
        if not _OPENING.startswith(file.readline(len(_OPENING)).rstrip(b"\0\n")):
            raise ConfigError(f"{path} is not an audit file, and is left as it is.")
        disk = os.fstatvfs(file.fileno())
    if disk.f_blocks and not (disk.f_bavail if os.geteuid() else disk.f_bfree):
        raise ConfigError(f"Cannot write the audit file {path}: its disk is full.")
    return path
