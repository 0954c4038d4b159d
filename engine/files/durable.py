"""Writes that survive a power cut: a file's bytes and its name are on the disk when they return."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PRIVATE = 0o600


@contextmanager
def creating(path: Path, mode: int = PRIVATE) -> Iterator[BinaryIO]:
    """A new file, or `FileExistsError`. The umask narrows `mode`. A failure leaves no file."""
    with _new(path, mode) as file:
        yield file
    sync_directory(path.parent)


@contextmanager
def replacing(path: Path, mode: int = PRIVATE) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` in one step. A failure leaves what was there."""
    draft = path.parent / f".{os.urandom(8).hex()}.draft"
    with _new(draft, mode) as file:
        yield file
    try:
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync_directory(path.parent)


@contextmanager
def appending(path: Path) -> Iterator[BinaryIO]:
    """A file to read and add to, made if need be. Others who append this way wait their turn."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, PRIVATE), "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        is_new = not file.seek(0, os.SEEK_END)
        yield file
        file.flush()
        _sync(file.fileno())
    if is_new:
        sync_directory(path.parent)


def append_line(path: Path, line: bytes) -> None:
    """Add a line of its own, even after one that a crash or a full disk cut short."""
    with appending(path) as file:
        file.seek(max(file.tell() - 1, 0))
        is_torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * is_torn + line + b"\n")


def sync_directory(directory: Path) -> None:
    """Make new names durable, unless the directory cannot be read or its file system cannot."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except PermissionError:
        return
    try:
        _sync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _new(path: Path, mode: int) -> Iterator[BinaryIO]:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            _sync(descriptor)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _sync(descriptor: int) -> None:
    # On macOS, fsync stops at the drive's cache. Some file systems there refuse the full one.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
