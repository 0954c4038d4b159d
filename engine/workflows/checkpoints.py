"""One party's checkpoints: in its directory, a saved nest in `epoch-N/` for each that it keeps.

A checkpoint comes and goes by a rename, so one that is there is whole. Beside the state it holds
what its epoch opened to this party, so that a result which could not be written is not lost.
"""

import logging
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from engine.errors import ConfigError, Error, InputError, os_errors_as
from engine.files.durable import creating, sync_directory
from engine.files.locking import locked
from engine.runtime.saved_nests import SUFFIX, Nest, load_nest
from engine.runtime.secret import Secret

_log = logging.getLogger("engine.scenario.training")

_INDEX = f"state{SUFFIX}"
_OPENED, _OPENED_VERSION = "opened.npz", 1
_NAME = re.compile(r"epoch-(0|[1-9][0-9]*)")
_IN_TRANSIT = ".unfinished-checkpoint"


class Notes(NamedTuple):
    training: str
    """Public, alike at every party, and new each time that a training starts."""
    epoch: int
    repeat: int
    plan: str
    start: str
    tracing: int = 1
    """See `release.TRACING`. The first checkpoints do not state it."""


class Opened(NamedTuple):
    """What one epoch gave this party beside the state."""

    arrays: list[Any]
    fault: str = ""


class Checkpoint(NamedTuple):
    path: Path
    notes: Notes
    state: Nest


class Checkpoints:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def path(self, epoch: int) -> Path:
        return self.directory / f"epoch-{epoch}"

    def epochs(self) -> list[int]:
        with self._blaming("read", InputError):
            names = os.listdir(self.directory)
        return sorted(int(found[1]) for found in map(_NAME.fullmatch, names) if found)

    def load(self, epoch: int) -> Checkpoint:
        found = _load(self.path(epoch))
        if found.notes.epoch != epoch:
            raise InputError(f"{found.path} holds epoch {found.notes.epoch}. Was it renamed?")
        return found

    def opened(self, epoch: int) -> Opened | None:
        path = self.path(epoch) / _OPENED
        try:
            with np.load(path, allow_pickle=False) as file:
                if file["version"] > _OPENED_VERSION:
                    raise InputError(f"{path} was saved by a later release. Upgrade to read it.")
                return Opened(
                    [file[f"arr_{n}"][()] for n in range(len(file) - 2)], str(file["fault"])
                )
        except FileNotFoundError:
            return None
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            raise InputError(f"{path} cannot be read, or it is damaged.") from None

    def save(self, tree: Any, notes: Notes, opened: Opened | None = None) -> None:
        nest = Nest.of(tree, **notes._asdict())
        files = [f"{at}.secret" for at in range(len(nest.secrets))]
        with self._blaming("write"), self._transit() as staging:
            staging.mkdir(mode=0o700)
            for secret, file in zip(nest.secrets, files, strict=True):
                secret.save(staging / file)
            with creating(staging / _INDEX) as index:
                index.write(nest.index(files))
            if opened and opened.arrays:
                with creating(staging / _OPENED) as stream:
                    np.savez(stream, *opened.arrays, version=_OPENED_VERSION, fault=opened.fault)
            staging.rename(self.path(notes.epoch))
            sync_directory(self.directory)

    def keep_only(self, *epochs: int) -> None:
        for epoch in self.epochs():
            if epoch not in epochs:
                with self._blaming("remove"), self._transit() as removed:
                    self.path(epoch).rename(removed)
                    sync_directory(self.directory)

    @contextmanager
    def locked(self) -> Iterator[None]:
        in_use = ConfigError(
            f"Another process is training in {self.directory}. Each party needs a directory of "
            'its own, as in "checkpoints/{party}".'
        )
        with ExitStack() as stack:
            with self._blaming("write", ConfigError):
                stack.enter_context(locked(self.directory, in_use))
            yield

    @contextmanager
    def _transit(self) -> Iterator[Path]:
        path = self.directory / _IN_TRANSIT
        shutil.rmtree(path, ignore_errors=True)  # A killed process may have left it.
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def _blaming(self, verb: str, kind: type[Error] = Error) -> AbstractContextManager[None]:
        return os_errors_as(kind, f"Cannot {verb} checkpoints in {self.directory}")


def trained_state(directory: Path) -> Nest:
    """What a checkpoint holds, or the newest of those in a party's directory."""
    if (directory / _INDEX).exists():
        return _load(directory).state
    checkpoints = Checkpoints(directory)
    if not (epochs := checkpoints.epochs()):
        raise InputError(f"{directory} holds no checkpoint. Run the training first.")
    _, notes, state = checkpoints.load(epochs[-1])
    if notes.epoch < notes.repeat:
        _log.warning("The training is unfinished: this is epoch %d of %d.", *notes[1:3])
    return state


def saved_format(directory: Path) -> tuple[int, int] | None:
    """The ring and fraction bits of the newest checkpoint. A run reports what cannot be read."""
    checkpoints = Checkpoints(directory)
    with suppress(InputError):
        for epoch in checkpoints.epochs()[-1:]:
            settings = Secret.load(checkpoints.path(epoch) / "0.secret").settings
            return settings["ring"], settings["fraction_bits"]
    return None


def _load(path: Path) -> Checkpoint:
    state = load_nest(path / _INDEX)
    notes = {**Notes._field_defaults, **state.notes}
    if {name: type(note) for name, note in notes.items()} != Notes.__annotations__:
        raise InputError(f"{path} is no checkpoint, or it is damaged.")
    return Checkpoint(path, Notes(**state.notes), state)
