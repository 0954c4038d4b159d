"""A store's directory: private to its user, and held by one process at a time."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from engine.errors import PreprocessingError
from engine.files.locking import locked
from engine.preprocessing.store.families import KEYS
from engine.preprocessing.store.ledger import DRAFT, LEDGER
from engine.preprocessing.store.material_files import SUFFIX


@contextmanager
def reporting(failure: str) -> Iterator[None]:
    """Turn the disk's failures into ours. The cause names no path, so a peer may be told it."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise PreprocessingError(f"{failure}: {cause}.") from None


def lock(directory: Path, resources: ExitStack) -> None:
    """Make the directory if need be, and hold it."""
    if directory.exists() and not directory.is_dir():
        raise PreprocessingError(f"{directory} is not a store: a store is a directory.")
    in_use = PreprocessingError(
        f"The store {directory} is in use by another process or connection. A service refills "
        "its own store with party.preprocess."
    )
    resources.enter_context(locked(directory, in_use))


def check_vacant(directory: Path) -> None:
    """Refuse to start a store among other files. A volume of its own has a lost+found."""
    names = [name for name in os.listdir(directory) if not name.startswith((DRAFT, "lost+found"))]
    if any(name.endswith(SUFFIX) or name.startswith((LEDGER, KEYS)) for name in names):
        raise PreprocessingError(
            f"The store {directory} has lost its ledger, so nothing in it is safe to use. "
            "Delete both parties' stores, and preprocess again."
        )
    if names:
        raise PreprocessingError(
            f"{directory} is not a store, and holds other files, such as {min(names)!r}. "
            "Name one party's store (DIR/NAME after a local run), an empty directory or a new one."
        )


def make_private(directory: Path) -> None:
    """Copying a store often widens its modes."""
    files = [*directory.glob("*" + SUFFIX), *directory.glob(LEDGER + "*"), *directory.glob(KEYS)]
    for path, mode in [(directory, 0o700), *((file, 0o600) for file in files)]:
        if path.stat().st_mode & 0o777 != mode:
            path.chmod(mode)
