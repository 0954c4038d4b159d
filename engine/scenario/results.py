"""A party's results, from what `Party.run` returns to plain data and files."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from engine.api.plan import Plan
from engine.errors import ConfigError, Error
from engine.graph.inputs import SHARED
from engine.graph.structure import KeyPath, Kind, path_name, take_apart
from engine.runtime.secret import Secret


def require_room(plan: Plan, me: str, out: Path | None) -> None:
    """Refuse, before the run, what would lose a share: there is no way to get one back."""
    for slot in plan._program.outputs:
        if slot.receivers != (SHARED,):
            continue
        if out is None:
            raise ConfigError(
                f"The output {slot.name} stays shared, and would be lost. Keep it with --out DIR."
            )
        file = out / _file_name(me, slot.name, ".secret")
        if os.path.lexists(file):
            raise ConfigError(f"{file} holds an earlier share. Move it, or choose another --out.")


def keep_results(result: Any, me: str, out: Path | None, staging: Path | None) -> dict[str, Any]:
    """`Outcome.outputs`. With `out`, every array is also written into `staging`."""

    def plain(part: Any, path: KeyPath) -> Any:
        kind, children = (Kind.LEAF, {}) if isinstance(part, Secret) else take_apart(part)
        if kind == Kind.NONE:
            return None
        if kind == Kind.LEAF:
            return keep(part, path_name(path))
        kept = {str(key): plain(child, (*path, key)) for key, child in children.items()}
        if kind in (Kind.LIST, Kind.TUPLE):
            return list(kept.values())
        return {key: child for key, child in kept.items() if child is not None}

    def keep(leaf: Any, name: str) -> Any:
        if out is None or staging is None:
            return np.asarray(leaf)
        file = _file_name(me, name, ".secret" if isinstance(leaf, Secret) else ".npy")
        try:
            _write(leaf, staging / file)
        except OSError as error:
            raise Error(f"Cannot write {out / file}: {error.strerror}.") from None
        return out / file if isinstance(leaf, Secret) else np.asarray(leaf)

    outputs: dict[str, Any] = plain(result if isinstance(result, dict) else {"result": result}, ())
    return outputs


def _file_name(party: str, output: str, suffix: str) -> Path:
    """Where an output goes, below the directory of results. No name can lead out of it."""
    safe = "".join(char if char.isalnum() else quote(char, safe=" []") for char in output)
    return Path(party, safe + suffix)


def _write(leaf: Any, file: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    if isinstance(leaf, Secret):
        leaf.save(file)
        return
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
        np.save(stream, leaf, allow_pickle=False)
        stream.flush()
        os.fsync(stream.fileno())
