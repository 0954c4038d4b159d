"""How each output is made from the inputs, as formulas in numpy's notation.

They come from the operations alone, which the digest covers, and never from scopes or lines. A part
that is long, or used twice, gets a name. The names nearest to the outputs are spelled out, and the
others say that they are not: an abbreviation never claims what it does.
"""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from engine.graph.dtypes import Array
from engine.graph.ir import Graph, Node, Shape, TensorType
from engine.graph.nests import KeyPath
from engine.graph.operations import Family, family
from engine.graph.program import Program

_WIDTH = 72
_SHORT = 16
"""A part that is no longer is repeated, rather than named."""
_ELEMENTS_SHOWN = 6
_INPUTS_SHOWN = 8
_OPERANDS_SHOWN = 16
_PARTS_SHOWN = 24

_COMPARISON, _OR, _XOR, _AND, _SUM, _PRODUCT, _SIGN, _ATOM = range(8)
_INFIX = {
    op: (symbol, binding)
    for binding, symbols in {
        _COMPARISON: {"less": "<", "less_equal": "<=", "equal": "=="},
        _OR: {"or": "|"},
        _XOR: {"xor": "^"},
        _AND: {"and": "&"},
        _SUM: {"add": "+", "subtract": "-"},
        _PRODUCT: {"multiply": "*", "divide": "/", "floor_divide": "//", "matmul": "@"},
    }.items()
    for op, symbol in symbols.items()
}
_PREFIX = {"negative": "-", "not": "~"}
_MARK = re.compile("\0([0-9]+)\0")


class _Term(NamedTuple):
    text: str
    """Holds each name as its number between two NULs, which no input's name has."""
    inputs: int = 0
    """A bit for each argument that it may depend on."""
    binding: int = _ATOM
    indexed: tuple[str, list[str], Shape] | None = None
    """For a slice: the array, the index, and the shape, so that a reshape can drop axes from it."""

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def formulas(program: Program, full: bool) -> list[str]:
    """A line for each output, after those for the parts that they name: all of them, if `full`."""
    paths = program.argument_structure.paths()
    bits = {key: 1 << at for at, key in enumerate(dict.fromkeys(path[0] for path in paths))}
    writer = _Writer(full)
    results = writer.terms(program.graph, [_Term(written(path), bits[path[0]]) for path in paths])
    shown, queue = set[int](), deque(n for term in results for n in _named_in(term))
    while queue and (full or len(shown) < _PARTS_SHOWN):
        if (number := queue.popleft()) not in shown:
            shown.add(number)
            queue += _named_in(writer.parts[number])
    hidden = set(queue) - shown
    names = {number: f"${n}" for n, number in enumerate(sorted(shown | hidden), 1)}

    def line(name: str, term: _Term) -> str:
        return f"{name} = {_MARK.sub(lambda mark: names[int(mark[1])], term.text)}"

    by_inputs = defaultdict(list)
    for number in sorted(hidden):
        by_inputs[writer.parts[number].inputs].append(names[number])
    lines = []
    for inputs, group in by_inputs.items():
        used = listed([written((key,)) for key, bit in bits.items() if inputs & bit], _INPUTS_SHOWN)
        lines.append(
            f"{', '.join(group)}: not shown, and may be anything from {used or 'constants'}"
        )
    lines += [line(names[number], writer.parts[number]) for number in sorted(shown)]
    return [*lines, *map(line, map(written, program.output_paths), results)]


def written(path: KeyPath) -> str:
    """A name that cannot pass for a formula, a number or another name."""
    first, *rest = path
    plain = _is_word(first) and first not in ("True", "False", "nan", "inf")
    start = str(first) if plain else f"[{first}]" if type(first) is int else repr(first)
    return start + "".join(f".{key}" if _is_word(key) else f"[{key!r}]" for key in rest)


def listed(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" * (len(items) > most))


def elements(value: Array) -> str:
    """All of a small array. Of a large one its start, or the few elements that stand out."""
    if _is_small(value):
        return str(value.tolist())
    if not value.size:
        return "[]"
    start = value.flat[: 2 * _ELEMENTS_SHOWN + 1].tolist()
    usual = Counter(start).most_common(1)[0][0]
    if np.count_nonzero(value != usual) <= min(_ELEMENTS_SHOWN, value.size // 4):
        others = [f"{value[tuple(at)]} at {at.tolist()}" for at in np.argwhere(value != usual)]
        return f"[all {usual}{' but ' * bool(others)}{', '.join(others)}]"
    return f"[{', '.join(map(str, start[:_ELEMENTS_SHOWN]))}, ...]"


def _is_word(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier() and key.isprintable()


def _named_in(term: _Term) -> Iterator[int]:
    return map(int, _MARK.findall(term.text))


class _Writer:
    def __init__(self, full: bool) -> None:
        self.full = full
        self.parts: list[_Term] = []
        self.loops = count(1)

    def name(self, term: _Term) -> _Term:
        self.parts.append(term)
        return _Term(f"\0{len(self.parts) - 1}\0", term.inputs)

    def terms(self, graph: Graph, arguments: Sequence[_Term]) -> list[_Term]:
        uses = Counter([*graph.results, *(n for node in graph.nodes for n in node.operands)])
        terms, types, given = list(arguments), graph.types(), len(arguments)
        for node in graph.nodes:
            width = sum(len(terms[n].text) for n in node.operands)
            for n in sorted(node.operands, key=lambda n: -len(terms[n].text)):
                if width > _WIDTH and len(terms[n].text) > (_WIDTH if n < given else _SHORT):
                    width -= len(terms[n].text)
                    terms[n] = self.name(terms[n])
            operands = [terms[n] for n in node.operands]
            inputs = 0
            for operand in operands:
                inputs |= operand.inputs
            if node.op == "scan":
                results = self._loop(node, operands, inputs)
            else:
                if not self.full and len(operands) > _OPERANDS_SHOWN and node.op == "concatenate":
                    rest = len(operands) - _OPERANDS_SHOWN
                    operands[_OPERANDS_SHOWN:] = [_Term(f"and {rest:,} more that are not shown")]
                term = _term(node, operands, [types[n] for n in node.operands])
                results = [term._replace(inputs=inputs)]
                if len(node.results) > 1:
                    whole = self.name(results[0]).text
                    results = [_Term(f"{whole}[{n}]", inputs) for n in range(len(node.results))]
            for term in results:
                repeated = uses[len(terms)] > 1 and len(term.text) > _SHORT
                terms.append(self.name(term) if repeated else term)
        return [terms[n] for n in graph.results]

    def _loop(self, node: Node, operands: list[_Term], inputs: int) -> list[_Term]:
        carries, step = node.attrs["carries"], f"$i{next(self.loops)}"
        end, steps = carries + node.attrs["sliced"], f"{step} in range({node.attrs['length']})"
        first = len(self.parts)
        carried = [self.name(_Term("", inputs)) for _ in range(carries)]
        rows = [_Term(f"{x.within(_ATOM)}[{step}]", x.inputs) for x in operands[carries:end]]
        given = [x if len(x.text) <= _WIDTH // 2 else self.name(x) for x in rows + operands[end:]]
        results = self.terms(node.attrs["body"], carried + given)
        for at in range(carries):
            text = f"{operands[at].text} at first, then for {steps}: {results[at].text}"
            self.parts[first + at] = _Term(text, inputs)
        return [_Term(f"last({each.text})", inputs) for each in carried] + [
            _Term(f"[{y.text} for {steps}]", inputs) for y in results[carries:]
        ]


def _term(node: Node, operands: list[_Term], types: list[TensorType]) -> _Term:
    op, attrs, shape = node.op, dict(node.attrs), node.results[0].shape
    if op == "constant":
        text = _array(attrs["value"])
        return _Term(text, binding=_SIGN if text.startswith("-") else _ATOM)
    if family(node) is Family.IDENTITY:
        return operands[0]
    if op in _INFIX:
        symbol, binding = _INFIX[op]
        left = operands[0].within(binding + (binding == _COMPARISON))
        return _Term(f"{left} {symbol} {operands[1].within(binding + 1)}", binding=binding)
    if op in _PREFIX:
        return _Term(_PREFIX[op] + operands[0].within(_ATOM), binding=_SIGN)
    if op == "slice":
        index = [*map(_range, attrs["ranges"], types[0].shape)]
        array = operands[0].within(_ATOM)
        return _indexed(array, index)._replace(indexed=(array, index, shape))
    if op == "take":
        index = [":"] * attrs["axis"] + [_array(attrs["indices"])]
        return _indexed(operands[0].within(_ATOM), index)
    if op == "reshape" and operands[0].indexed:
        array, index, before = operands[0].indexed
        if shape == tuple(n for n in before if n != 1):
            pairs = zip(index, before, strict=True)
            return _indexed(array, [(i.split(":")[0] or "0") if n == 1 else i for i, n in pairs])
    if op == "reshape" and types[0].shape == tuple(n for n in shape if n != 1) != shape:
        return _indexed(operands[0].within(_ATOM), ["None" if n == 1 else ":" for n in shape])
    if op == "transpose" and attrs["axes"] == (1, 0):
        return _Term(f"transpose({operands[0].text})")
    arguments = [operand.text for operand in operands]
    if op in ("reshape", "broadcast"):
        arguments.append(str(shape))
    if family(node) is Family.REDUCTION:  # The length tells an aggregate from one element.
        axis, length = attrs.pop("axis"), types[0].shape[node.attrs["axis"]]
        arguments.append(f"axis {axis} of length {length}" if shape else f"length {length}")
    if op in ("sort", "sort_rows", "match"):
        keys = attrs.pop("keys") + (op == "match")
        arguments = [*arguments[keys:], f"by=({', '.join(arguments[:keys])})"]
    if op in ("convolve", "windows"):
        attrs = {name: value for name, value in attrs.items() if not _is_default(name, value)}
    arguments += [f"{name}={_attribute(attrs[name])}" for name in sorted(attrs)]
    return _Term(f"{op}({', '.join(arguments)})")


def _indexed(array: str, index: list[str]) -> _Term:
    last = max((at for at, each in enumerate(index) if each != ":"), default=0)
    return _Term(f"{array}[{', '.join(index[: last + 1]) or '...'}]")


def _range(range: tuple[int, int, int], length: int) -> str:
    start, count, step = range
    stop = start + (count - 1) * step + (1 if step > 0 else -1)
    if range == (0, length, 1):
        return ":"
    return f"{start}:{stop if stop >= 0 else ''}" + f":{step}" * (step != 1)


def _is_default(name: str, value: Any) -> bool:
    return bool(np.all(np.equal(value, {"pads": 0, "repeat": 0, "kernel": -1}.get(name, 1))))


def _attribute(value: Any) -> str:
    return _array(value) if isinstance(value, np.ndarray) else repr(value)


def _array(value: Array) -> str:
    text = elements(value)
    return text if _is_small(value) else f"{text[:-1]} of shape {value.shape}]"


def _is_small(value: Array) -> bool:
    return math.prod(n or 1 for n in value.shape) <= 2 * _ELEMENTS_SHOWN
