"""A directory that one process holds at a time. The kernel frees the lock of a dead process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.files.durable import sync_directory


@contextmanager
def locked(directory: Path, if_held: Exception) -> Iterator[None]:
    """Make the directory if need be, for its owner alone, and hold it."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    sync_directory(directory.parent)
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise if_held from None
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Or a forked child would keep it.
    finally:
        os.close(descriptor)
