"""YAML 1.2 to plain data with line numbers.

ruamel.yaml parses; the data is built here, from its nodes, so that no tag constructs an object
and no alias expands without bound. Errors never quote the file, which may hold a secret `value`.
"""

import re
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from engine.config.document import Document, Location
from engine.errors import ConfigError, os_errors_as
from engine.files.text import UNFIT, decode

MAX_BYTES = 1 << 20
MAX_ENTRIES = 200_000
MAX_DEPTH = 32

_TAG = "tag:yaml.org,2002:"
_TYPED = {_TAG + kind for kind in ("null", "bool", "int", "float")}
_TEXT = {_TAG + kind for kind in ("str", "timestamp", "value", "merge")}
# Text pasted from a web page has no-break spaces where YAML needs plain ones.
_PASTED_SPACES = re.compile("(?:^|(?<=[:,-]))[ \u00a0]+", re.MULTILINE)
_NUMBERS = (_TAG + "int", _TAG + "float")
_SPLIT_NUMBER = (
    "A comma here may be part of a number. Write numbers as 1234.5, "
    "and put a space after each comma between them."
)


def read_yaml(file: Path) -> Document:
    with os_errors_as(ConfigError, f"Cannot read {file}"), file.open("rb") as stream:
        raw = stream.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than 1 MiB. Data belongs in an input's `file`.")
    if "\0" in (text := decode(raw)):
        raise ConfigError(f"{file} is not a text file in UTF-8.")
    text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    data, lines = _parse(text, str(file))
    if not isinstance(data, dict):
        found = "is empty" if data is None else "is not a YAML mapping"
        raise ConfigError(f"{file} {found}. It needs keys such as `parties: [alice, bob, carol]`.")
    return Document(data, file, lines)


def parse_value(text: str, source: str) -> Any:
    """One value as it would be written in a file."""
    return _parse(text, source)[0]


def _parse(text: str, source: str) -> tuple[Any, dict[Location, int]]:
    yaml = YAML(typ="safe", pure=True)
    builder = _Builder(yaml, source)
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
            return (None if root is None else builder.build(root, (), 0)), builder.lines
    except MarkedYAMLError as error:
        raise ConfigError(_explain(error, text, source)) from None
    except YAMLError:
        raise ConfigError(f"{source} holds a control character, which YAML forbids.") from None
    except (ValueError, OverflowError, AssertionError):  # ruamel.yaml lets these through.
        raise ConfigError(f"{source} has an unknown \\U escape or %YAML version.") from None
    except RecursionError:
        raise ConfigError(f"{source} is nested more than {MAX_DEPTH} deep.") from None


def _explain(error: MarkedYAMLError, text: str, source: str) -> str:
    number = error.problem_mark.line
    line = "".join(text.split("\n")[number : number + 1])
    message = f"{source}:{number + 1}: Not valid YAML: {error.problem}"
    if error.context_mark is not None and error.context_mark.line != number:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    if "\t" in line:
        return f"{message}. Use spaces, not tabs."
    if "]:" in line:
        return f'{message}. An IPv6 address needs quotes: "[::1]:7001".'
    return f"{message}."


def _touch(left: Node, right: Node) -> bool:
    """Whether only a comma parts two numbers, which may then have been meant as one."""
    if not all(isinstance(x, ScalarNode) and x.tag in _NUMBERS for x in (left, right)):
        return False
    return bool(left.end_mark.index + 1 == right.start_mark.index and right.value[:1].isdigit())


def _splits_a_number(items: list[Node]) -> bool:
    """[1,2,3] is three numbers, but [1,000] and [1,5, 2,5] are hardly what they seem to YAML."""
    neighbours = [(a, b) for a, b in pairwise(items) if a.end_mark.line == b.start_mark.line]
    tails = [right.value for left, right in neighbours if _touch(left, right)]
    spaced = any(right.start_mark.index > left.end_mark.index + 1 for left, right in neighbours)
    return any(spaced or re.match(r"0\d", tail) for tail in tails)


class _Builder:
    def __init__(self, yaml: YAML, source: str) -> None:
        self.lines: dict[Location, int] = {}
        self._yaml = yaml
        self._source = source
        self._entries = 0

    def build(self, node: Node, location: Location, depth: int) -> Any:
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            raise self._error(node, f"The file expands to more than {MAX_ENTRIES:,} entries.")
        if depth > MAX_DEPTH:
            raise self._error(node, f"This contains itself, or nests more than {MAX_DEPTH} deep.")
        self.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self._mapping(node, location, depth + 1)
        if isinstance(node, SequenceNode):
            # Any other list of numbers has a known length, which a split number would upset.
            if "value" in location and _splits_a_number(node.value):
                raise self._error(node, _SPLIT_NUMBER)
            return [
                self.build(item, (*location, index), depth + 1)
                for index, item in enumerate(node.value)
            ]
        if UNFIT in node.value:
            raise self._error(node, "This value is not UTF-8. Save the file as UTF-8.")
        if node.tag in _TEXT:
            return node.value
        if node.tag not in _TYPED:
            raise self._error(node, f"The tag {node.tag} is not supported.")
        try:
            return self._yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            raise self._error(node, "This value does not fit its YAML type.") from None

    def _mapping(self, node: MappingNode, location: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merges: list[Node] = []
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "A key must be plain text.")
            if key.tag == _TAG + "merge":
                merges += value.value if isinstance(value, SequenceNode) else [value]
                continue
            inner = (*location, key.value)
            if key.value in own:
                raise self._error(key, f"{key.value!r} is already on line {self.lines[inner]}.")
            self.lines.setdefault(inner, key.start_mark.line + 1)
            own[key.value] = self.build(value, inner, depth)
        for merge in merges:
            if not isinstance(merge, MappingNode):
                raise self._error(merge, "Only a mapping can be merged with <<.")
            for name, value in self.build(merge, location, depth).items():
                own.setdefault(name, value)
        return own

    def _error(self, node: Node, message: str) -> ConfigError:
        return ConfigError(f"{self._source}:{node.start_mark.line + 1}: {message}")
