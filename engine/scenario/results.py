"""A party's results, as plain data and as files. No two outputs may share a name."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.errors import ConfigError, Error, os_errors_as
from engine.files.durable import creating
from engine.graph.inputs import SHARED
from engine.graph.nests import Key, KeyPath, Kind, path_name, take_apart
from engine.runtime.saved_nests import SUFFIX, Nest
from engine.runtime.secret import Secret
from engine.scenario.formats import CsvTable, csv_lines, jsonable, notes, tables
from engine.scenario.sheets import is_labelled, sheet_of
from engine.scenario.work import Work

_LONGEST = 240  # bytes in a file's name; file systems take 255


def require_room(plan: Plan, me: str, out: Path | None) -> None:
    """Refuse, before the run, what would lose a share: there is no way to get one back."""
    program = program_of(plan)
    result = program.result_structure.build(range(len(program.outputs)))
    named = result if isinstance(result, dict) else {"result": result}
    for ignores_case in (False, True):
        paths = dict(_file_paths(named, ignores_case))
        for slot, path in zip(program.outputs, program.output_paths, strict=True):
            if slot.receivers != (SHARED,):
                continue
            if out is None:
                raise ConfigError(
                    f"The output {slot.name} stays shared, and would be lost. "
                    "Keep it with --out DIR."
                )
            if os.path.lexists(file := out / _file_name(me, paths[path], ".secret")):
                raise ConfigError(
                    f"{file} holds an earlier share. Move it, or choose another --out."
                )
        for key in (key for key, part in named.items() if not isinstance(part, int)):
            if out and os.path.lexists(file := out / _file_name(me, paths[key,], SUFFIX)):
                raise ConfigError(f"{file} lists earlier shares. Move it, or choose another --out.")


def keep_results(result: Any, me: str, work: Work) -> dict[str, Any]:
    """`Outcome.outputs`. With `work.out`, they are also written into `work.staging`."""
    named = result if isinstance(result, dict) else {"result": result}
    ignores_case = bool(
        work.staging and work.staging.with_name(work.staging.name.swapcase()).exists()
    )
    paths = dict(_file_paths(named, ignores_case))

    def plain(part: Any, path: KeyPath) -> Any:
        kind, children = (Kind.LEAF, {}) if isinstance(part, Secret) else take_apart(part)
        if kind == Kind.NONE:
            return None
        if kind == Kind.LEAF:
            return keep(part, paths[path])
        names = _apart(children, str)  # Beside "1", the integer 1 is "1~2".
        kept = {str(names[key]): plain(child, (*path, key)) for key, child in children.items()}
        if kind in (Kind.LIST, Kind.TUPLE):
            return list(kept.values())
        return {key: child for key, child in kept.items() if child is not None}

    def keep(leaf: Any, path: KeyPath) -> Any:
        if work.out and isinstance(leaf, Secret):
            file = _file_name(me, path, ".secret")
            with _staged(work, file) as staged:
                leaf.save(staged)
            return work.out / file
        if is_labelled(leaf):
            sheet = sheet_of(leaf, str(path[-1]))
            if work.out and work.format == "npy":  # Labels need a table's format.
                _write_csv(work, _file_name(me, path, ".csv"), sheet.columns)
            return sheet
        if work.out and work.format == "npy":
            with _created(work, _file_name(me, path, ".npy")) as stream:
                np.save(stream, leaf, allow_pickle=False)
        return np.asarray(leaf)

    outputs: dict[str, Any] = plain(named, ())
    for key, tree in named.items() if work.out else ():
        _index(Nest.of(tree), key, paths, me, work)
    if work.out and work.format == "json" and outputs:
        with _created(work, _file_name(me, (), ".json")) as stream:
            stream.write(json.dumps(jsonable(outputs), allow_nan=False).encode() + b"\n")
    if work.out and work.format == "csv":
        paths = dict(_file_paths(outputs, ignores_case))
        for path, table in tables(outputs):
            _write_csv(work, _file_name(me, paths[path], ".csv"), table)
    lines, file = (
        [f"{path_name(path)}: {note}\n" for path, note in notes(outputs)],
        Path(me, "notes.txt"),
    )
    if work.out and (lines or (work.out / file).exists()):  # An earlier run's would mislead.
        with _created(work, file) as stream:
            stream.write("".join(lines).encode())
    return outputs


def _write_csv(work: Work, file: Path, table: CsvTable) -> None:
    with _created(work, file) as stream:
        stream.writelines(line.encode() for line in csv_lines(table))


def _index(nest: Nest, key: Key, paths: Mapping[KeyPath, KeyPath], me: str, work: Work) -> None:
    """For a nest that stays shared as a whole, so that a later scenario can take it as one."""
    if nest.structure.kind != Kind.LEAF and {*map(type, nest.secrets)} == {Secret}:
        files = [_file_name(me, paths[key, *at], ".secret").name for at in nest.structure.paths()]
        with _created(work, _file_name(me, paths[key,], SUFFIX)) as stream:
            stream.write(nest.index(files))


def _file_paths(tree: Any, ignores_case: bool) -> Iterator[tuple[KeyPath, KeyPath]]:
    """The path of each part, and the one that names its file."""
    yield (), ()
    children = {} if isinstance(tree, Secret) else take_apart(tree)[1]
    for key, name in _file_keys(children, ignores_case).items():
        for path, names in _file_paths(children[key], ignores_case):
            yield (key, *path), (name, *names)


@contextmanager
def _staged(work: Work, file: Path) -> Iterator[Path]:
    assert work.out and work.staging
    with os_errors_as(Error, f"Cannot write {work.out / file}"):
        (work.staging / file).parent.mkdir(exist_ok=True)
        yield work.staging / file


@contextmanager
def _created(work: Work, file: Path) -> Iterator[BinaryIO]:
    with _staged(work, file) as staged, creating(staged) as stream:
        yield stream


def _file_keys(keys: Collection[Key], ignores_case: bool) -> dict[Key, Key]:
    """Keys that a file system tells apart. macOS's takes "a" for "A", and Å for its like."""

    def folded(key: Key) -> Key:
        if isinstance(key, int):
            return key
        text = unicodedata.normalize("NFD", key)
        return unicodedata.normalize("NFD", text.upper().casefold()) if ignores_case else text

    return _apart(keys, folded)


def _file_name(party: str, path: KeyPath, suffix: str) -> Path:
    """Where an output goes, below the directory of results. No name can lead out of it."""
    name = path_name(path) or "result"
    safe = "".join(char if char.isalnum() else quote(char, safe=" []") for char in name).encode()
    if len(safe) > _LONGEST:
        safe = safe[: _LONGEST - 33] + b"~" + hashlib.sha256(safe).hexdigest()[:32].encode()
    return Path(party, safe.decode(errors="ignore") + suffix)


def _apart(keys: Collection[Key], folded: Callable[[Key], Key]) -> dict[Key, Key]:
    """Of the keys that fold alike, one keeps its name: text before integers, "a" before "A"."""
    names: dict[Key, Key] = {}
    taken, seen = {*map(folded, keys)}, set()
    for key in sorted(keys, key=lambda key: (isinstance(key, str), key), reverse=True):
        names[key] = key
        if folded(key) in seen:
            names[key] = next(f"{key}~{n}" for n in count(2) if folded(f"{key}~{n}") not in taken)
            taken.add(folded(names[key]))
        seen.add(folded(key))
    return names
