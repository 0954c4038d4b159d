"""What a command asks of a scenario's parties, and what it gets back: all of it, or none."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.errors import ConfigError, Error, os_errors_as

if TYPE_CHECKING:
    from engine.cost.profile import Profile


ProgressReport = Callable[[float, str], None]
"""So much is done of a stage such as "Epoch 3 of 20", or with "" of the whole work."""


class Work(NamedTuple):
    store: Path | None = None
    preprocess_runs: int = 0
    """If not 0, fill the store for so many runs in place of running."""
    out: Path | None = None
    staging: Path | None = None
    """Where the results lie until every party here has succeeded."""
    format: str = "npy"

    def of(self, party: str) -> "Work":
        """One party's part of a local run, in which `store` holds a store for each."""
        return self._replace(store=self.store and self.store / party)


class Outcome(NamedTuple):
    outputs: dict[str, Any]
    """What this party learned: arrays in dicts and lists, and the path of each saved Secret."""
    profile: "Profile"
    format: tuple[int, int]
    """The ring and the fraction bits that the plan had."""
    attendance: tuple[list[str], dict[str, str]] | None = None
    """In a study, the contributors who were included, and why each other one was left out."""


@contextmanager
def staged(out: Path | None) -> Iterator[Path | None]:
    """A hidden directory in `out`, whose files move into `out` only if the block succeeds."""
    if out is None:
        yield None
        return
    with ExitStack() as cleanup:
        with os_errors_as(ConfigError, f"Cannot write results in {out}"):
            for directory in reversed([out, *out.parents]):
                if not directory.exists():
                    directory.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, directory)
            staging = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=out))
        cleanup.callback(shutil.rmtree, staging, ignore_errors=True)
        yield staging
        try:
            for file in sorted(staging.glob("*/*")):
                (out / file.parent.name).mkdir(mode=0o700, exist_ok=True)
                os.replace(file, out / file.relative_to(staging))
        except OSError as error:
            cleanup.pop_all()
            raise Error(
                f"Cannot move the results into {out}: {error.strerror}. They are kept in {staging}."
            ) from None


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
