"""Nested Secrets on the disk: a file for each, and beside them an index of how they nest.

The index is JSON: the format's version, the structure, each Secret's file and id, and notes.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.errors import Error, InputError, suggestion
from engine.graph.encoding import decode_structure, encode_structure
from engine.graph.nests import Kind, Structure, flatten, path_name, take_apart
from engine.runtime.secret import Secret

FORMAT_VERSION = 2
"""Version 2 may hold tables. A nest without any is written as version 1."""
SUFFIX = ".nest"
_FORMAT = "hushring nest"
_MALFORMED = (Error, ValueError, KeyError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Nest:
    structure: Structure
    secrets: Sequence[Secret]
    notes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Any, **notes: Any) -> "Nest":
        secrets, structure = flatten(tree)
        return cls(structure, secrets, notes)

    def tree(self) -> Any:
        return self.structure.build(self.secrets)

    def part(self, name: str | None) -> "Nest | Secret":
        """What goes by a name such as `weights` or `layers[0].bias`, or else the whole."""
        paths = {path_name(p[:n]): p[:n] for p in self.structure.paths() for n in range(len(p) + 1)}
        if (name or "") not in paths:
            known = ", ".join(path_name((key,)) for key in self.structure.children) or "one array"
            hint = suggestion(name, paths) or f" It holds {known}."
            raise InputError(f"What is saved has no part {name!r}.{hint}")
        found = self.tree()
        for key in paths[name or ""]:
            found = take_apart(found)[1][key]
        nest = Nest.of(found)
        return nest.secrets[0] if nest.structure.kind == Kind.LEAF else nest

    def index(self, files: Sequence[str]) -> bytes:
        """The index's content, if the Secrets lie beside it under these names."""
        content = {
            "format": _FORMAT,
            "version": FORMAT_VERSION if self.structure.tables() else 1,
            "structure": encode_structure(self.structure, notes=True),
            "secrets": [[file, s.id] for file, s in zip(files, self.secrets, strict=True)],
            "notes": self.notes,
        }
        return json.dumps(content).encode() + b"\n"


def load_nest(index: Path) -> Nest:
    try:
        content = json.loads(index.read_bytes())
        if content["format"] != _FORMAT:
            raise ValueError
        if is_known := content["version"] <= FORMAT_VERSION:
            structure, notes = decode_structure(content["structure"]), {**content["notes"]}
            files = [(index.with_name(name), id) for name, id in content["secrets"]]
            if not files or len(files) != len(structure.paths()):
                raise ValueError
    except OSError as error:
        raise InputError(f"Cannot read {index}: {error.strerror}.") from None
    except _MALFORMED:
        raise InputError(f"{index} is no index of saved Secrets, or it is damaged.") from None
    if not is_known:
        raise InputError(f"{index} was saved by a later release. Upgrade to read it.")
    secrets = [Secret.load(file) for file, _ in files]
    for secret, (file, id) in zip(secrets, files, strict=True):
        if secret.id != id:
            raise InputError(f"{file} is not the Secret that was saved with {index}.")
    return Nest(structure, secrets, notes)
