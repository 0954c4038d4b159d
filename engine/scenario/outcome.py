"""What a party has at the end of a run, and how it reaches the disk: all of it, or none."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import ConfigError, Error


class Outcome(NamedTuple):
    outputs: dict[str, Any]
    """What this party learned: arrays in dicts and lists, and the path of each saved Secret."""
    profile: dict[str, Any]


def add_profile(total: dict[str, Any], profile: Mapping[str, Any]) -> None:
    for key, value in profile.items():
        if isinstance(value, dict):
            add_profile(total.setdefault(key, {}), value)
        else:
            total[key] = value if total.get(key) is None else total[key] + (value or 0)


@contextmanager
def staged(out: Path | None) -> Iterator[Path | None]:
    """A hidden directory in `out`, whose files move into `out` only if the block succeeds."""
    if out is None:
        yield None
        return
    with ExitStack() as cleanup:
        try:
            for directory in reversed([out, *out.parents]):
                if not directory.exists():
                    directory.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, directory)
            staging = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=out))
        except OSError as error:
            raise ConfigError(f"Cannot write results in {out}: {error.strerror}.") from None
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
