"""A party's results, from what `Party.run` returns to plain data and files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from engine.api.plan import Plan
from engine.errors import ConfigError, Error
from engine.graph.inputs import SHARED
from engine.graph.structure import Key, KeyPath, Kind, path_name, take_apart
from engine.runtime.secret import Secret
from engine.scenario.formats import csv_lines, jsonable, tables
from engine.scenario.nests import SUFFIX, Nest
from engine.scenario.work import Work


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
    structure = plan._program.result_structure
    for key, part in (
        structure.children.items() if structure.kind == Kind.DICT else [("result", structure)]
    ):
        if (
            out
            and part.kind != Kind.LEAF
            and os.path.lexists(file := out / _file_name(me, path_name((key,)), SUFFIX))
        ):
            raise ConfigError(f"{file} lists earlier shares. Move it, or choose another --out.")


def keep_results(result: Any, me: str, work: Work) -> dict[str, Any]:
    """`Outcome.outputs`. With `work.out`, they are also written into `work.staging`."""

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
        if work.out and isinstance(leaf, Secret):
            file = _file_name(me, name, ".secret")
            with _staged(work, file) as staged:
                leaf.save(staged)
            return work.out / file
        if work.out and work.format == "npy":
            with _created(work, _file_name(me, name, ".npy")) as stream:
                np.save(stream, leaf, allow_pickle=False)
        return np.asarray(leaf)

    named = result if isinstance(result, dict) else {"result": result}
    outputs: dict[str, Any] = plain(named, ())
    for key, tree in named.items() if work.out else ():
        _index(Nest.of(tree), key, me, work)
    if work.out and work.format == "json" and outputs:
        with _created(work, _file_name(me, "result", ".json")) as stream:
            stream.write(json.dumps(jsonable(outputs), allow_nan=False).encode() + b"\n")
    if work.out and work.format == "csv":
        for path, table in tables(outputs):
            with _created(work, _file_name(me, path_name(path) or "result", ".csv")) as stream:
                stream.writelines(line.encode() for line in csv_lines(table))
    return outputs


def _index(nest: Nest, key: Key, me: str, work: Work) -> None:
    """For a nest that stays shared as a whole, so that a later scenario can take it as one."""
    if nest.structure.kind != Kind.LEAF and {*map(type, nest.secrets)} == {Secret}:
        names = (path_name((key, *path)) for path in nest.structure.paths())
        with _created(work, _file_name(me, path_name((key,)), SUFFIX)) as stream:
            stream.write(nest.index([_file_name(me, name, ".secret").name for name in names]))


def _file_name(party: str, output: str, suffix: str) -> Path:
    """Where an output goes, below the directory of results. No name can lead out of it."""
    safe = "".join(char if char.isalnum() else quote(char, safe=" []") for char in output)
    return Path(party, safe + suffix)


@contextmanager
def _staged(work: Work, file: Path) -> Iterator[Path]:
    assert work.out and work.staging
    try:
        (work.staging / file).parent.mkdir(exist_ok=True)
        yield work.staging / file
    except OSError as error:
        raise Error(f"Cannot write {work.out / file}: {error.strerror}.") from None


@contextmanager
def _created(work: Work, file: Path) -> Iterator[BinaryIO]:
    with (
        _staged(work, file) as staged,
        open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream,
    ):
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
