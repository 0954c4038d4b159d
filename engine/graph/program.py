"""A program: a graph, with who supplies each parameter and who learns each result."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import msgpack
import numpy as np

from engine.errors import InputError, TraceError, suggestion
from engine.graph.dispatch import blaming
from engine.graph.dtypes import Array
from engine.graph.encoding import encode_graph, encode_input, encode_state, encode_structure
from engine.graph.inputs import PUBLIC, SHARED, Input, is_party_name
from engine.graph.ir import DType, Graph, Line, TensorType
from engine.graph.nests import KeyPath, Kind, Structure, flatten, path_name, take_apart
from engine.graph.precision import STATISTICAL, Precision, precision_for
from engine.graph.pruning import prune
from engine.graph.recording import ModelUse, record
from engine.graph.scopes import exact_scope
from engine.graph.source_lines import is_library, mistake, standing_at, user_line
from engine.graph.state import accept_default, declare_public
from engine.graph.tracer import Tracer, lift

Receivers = tuple[str, ...]
Caller = Callable[[Callable[[Mapping[str, Any]], Any], Mapping[str, Any]], Any]
"""Calls the traced function on its arguments by name, and may change those and the result."""


class InputSlot(NamedTuple):
    name: str
    spec: Input


class OutputSlot(NamedTuple):
    name: str
    receivers: Receivers
    type: TensorType


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    graph: Graph
    specs: tuple[Input, ...]  # one for each of the graph's parameters
    argument_structure: Structure  # a dict, in the order of the function's parameters
    result_structure: Structure
    deliveries: Mapping[KeyPath, Receivers]  # the parts of the result that `outputs` named
    state: Mapping[int, Array] = field(default_factory=dict)
    """Read-only default values of public inputs, by position in `inputs`."""
    is_single_model: bool = False
    """Whether it runs imported models, all of them float32."""
    weights: frozenset[int] = frozenset()
    """The inputs that are a model's weights."""
    pinned: Precision | None = None
    """It stands in for what the dtypes would choose. Like a setting, it is not in the digest."""

    @cached_property
    def precision(self) -> Precision:
        if not self.pinned and any(node.op == "wide" for node in self.graph.all_nodes()):
            return STATISTICAL
        reals = [(name, spec.single) for name, spec in self.inputs if spec.dtype is DType.REAL]
        return self.pinned or precision_for(reals, self.has_reals, self.is_single_model)

    @cached_property
    def has_reals(self) -> bool:
        made = (kind for node in self.graph.all_nodes() for kind in node.results)
        return any(kind.dtype is DType.REAL for kind in chain(self.graph.parameters, made))

    @cached_property
    def has_tables(self) -> bool:
        return bool(self.argument_structure.tables() or self.result_structure.tables())

    @cached_property
    def inputs(self) -> tuple[InputSlot, ...]:
        return tuple(map(InputSlot, map(path_name, self.argument_structure.paths()), self.specs))

    @cached_property
    def outputs(self) -> tuple[OutputSlot, ...]:
        types = self.graph.types()
        slots = zip(self.output_paths, self._parts.values(), self.graph.results, strict=True)
        return tuple(
            OutputSlot(path_name(path), self.deliveries[part], types[value])
            for path, part, value in slots
        )

    @cached_property
    def output_paths(self) -> list[KeyPath]:
        root = () if self.result_structure.kind == Kind.DICT else ("result",)
        return [root + path for path in self._parts]

    @cached_property
    def parties(self) -> tuple[str, ...]:
        names = {spec.owner for spec in self.specs}.union(*(out.receivers for out in self.outputs))
        return tuple(sorted(names - {SHARED, PUBLIC}))

    @cached_property
    def digest(self) -> str:
        """SHA-256 of what is computed, from whose inputs and which defaults, and for whom."""
        content = [
            "hushring program",
            encode_graph(self.graph, notes=False),
            [encode_input(spec) for spec in self.specs],
            encode_structure(self.argument_structure, notes=False),
            encode_structure(self.result_structure, notes=False),
            [slot.receivers for slot in self.outputs],
        ]
        if self.state:
            content.append(encode_state(self.state))
        if self.is_single_model:
            content.append("a float32 model")
        return hashlib.sha256(msgpack.packb(content)).hexdigest()

    def gather(
        self, arguments: Mapping[str, Any], wanted: Callable[[InputSlot], bool]
    ) -> dict[int, Any]:
        """The unchecked value of each wanted input, or its default, by position in `inputs`."""
        if not isinstance(arguments, Mapping):
            raise InputError(
                f"Pass the inputs as a dict by name, not a {type(arguments).__name__}."
            )
        given = dict(_given_leaves(self.argument_structure, arguments, ()))
        values, missing = {}, []
        for at, (slot, path) in enumerate(zip(self.inputs, self._argument_paths, strict=True)):
            if path in given and wanted(slot):
                values[at] = given[path]
            elif path in given:
                owner = slot.spec.owner
                whose = f"is {owner}" if owner in (SHARED, PUBLIC) else f"belongs to {owner}"
                raise InputError(
                    f"Input {slot.name} {whose}, and is not passed here. Leave it out."
                )
            elif wanted(slot) and at in self.state:
                values[at] = self.state[at]
            elif wanted(slot):
                missing.append(slot.name)
        if missing:
            raise InputError(f"Missing input{'s' * (len(missing) > 1)}: {', '.join(missing)}.")
        return values

    def public_values(self, arguments: Mapping[str, Any]) -> dict[int, Array]:
        """The public inputs that are given or have a default, by position. `...` is not known."""
        known = {name: value for name, value in arguments.items() if value is not ...}
        given = dict(_given_leaves(self.argument_structure, known, ()))
        values = {}
        for at, path in enumerate(self._argument_paths):
            name, spec = self.inputs[at]
            if spec.owner == PUBLIC and path in given:
                values[at] = spec.checked(given[path], name)
            elif at in self.state and arguments.get(str(path[0])) is not ...:
                values[at] = self.state[at]
        return values

    def assemble(self, leaves: Sequence[Any | None]) -> Any:
        """The function's result, from a value or None for each of `outputs`."""
        parts = self._parts.values()
        received = {part for part, leaf in zip(parts, leaves, strict=True) if leaf is not None}
        return self.result_structure.build(leaves, absent=set(parts) - received)

    def bind(self, names: Mapping[str, str]) -> "Program":
        """The same program, with its roles given these party names, all at once."""
        for role in names:
            if role not in self.parties:
                raise InputError(
                    f"The plan has no role {role!r}. Its roles are {list(self.parties)}."
                    + suggestion(role, self.parties)
                )
        roles: dict[str, str] = {}
        for role in self.parties:
            name = names.get(role, role)
            if roles.setdefault(name, role) != role:
                raise InputError(
                    f"{name} would play both {roles[name]} and {role}, and learn what the plan "
                    "keeps apart. Bind each role to a party of its own."
                )
        specs = tuple(replace(spec, owner=names.get(spec.owner, spec.owner)) for spec in self.specs)
        deliveries = {
            part: receivers_of([names.get(role, role) for role in receivers])
            for part, receivers in self.deliveries.items()
        }
        return replace(self, specs=specs, deliveries=deliveries)

    @cached_property
    def _argument_paths(self) -> list[KeyPath]:
        return self.argument_structure.paths()

    @cached_property
    def _parts(self) -> dict[KeyPath, KeyPath]:
        """For each leaf of the result, the delivery that holds it."""
        return {
            path: next(path[:n] for n in range(len(path) + 1) if path[:n] in self.deliveries)
            for path in self.result_structure.paths()
        }


def trace_program(
    fn: Callable[..., Any],
    inputs: Mapping[str, Any],
    outputs: Any,
    state: Mapping[str, Any] | None = None,
    caller: Caller = lambda call, arguments: call(arguments),
) -> Program:
    """Run `fn` on stand-ins for `inputs`, and keep what it does."""
    if not callable(fn):
        raise mistake(f"only a function can be traced, not a {type(fn).__name__}.")
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise InputError("inputs must be a dict from the function's parameters to Inputs.")
    state = {} if state is None else state
    if not isinstance(state, Mapping) or not all(isinstance(name, str) for name in state):
        raise InputError("state must be a dict from the function's parameters to their defaults.")
    inputs = {**inputs, **{n: declare_public(state[n], (n,)) for n in state if n not in inputs}}
    positional, by_keyword = _calling_order(fn, list(inputs))
    specs, argument_structure = flatten({name: inputs[name] for name in positional + by_keyword})
    for path, spec in zip(argument_structure.paths(), specs, strict=True):
        if not isinstance(spec, Input):
            raise InputError(
                f"Declare input {path_name(path)} as Input(owner, shape), not as a "
                f"{type(spec).__name__}. Data comes later, when the plan runs."
            )
    given = dict(_given_leaves(argument_structure, state, ()))
    defaults = {
        at: accept_default(path_name(path), specs[at], given[path])
        for at, path in enumerate(argument_structure.paths())
        if path in given
    }

    def call(arguments: Mapping[str, Any]) -> Any:
        return fn(*map(arguments.get, positional), **{n: arguments[n] for n in by_keyword})

    with record() as recording, exact_scope(""):  # It inherits no scope from its caller.
        values = [recording.parameter(spec.type, spec.unsigned) for spec in specs]
        try:
            result = caller(call, argument_structure.build(map(Tracer, values)))
        except ValueError as error:
            # numpy wraps our refusal of `array[i] = secret` in an error that explains less.
            if isinstance(error.__cause__, TraceError):
                raise error.__cause__ from None
            raise
        leaves, result_structure = flatten(result)
        if not leaves:
            raise mistake("the function returns no array. Does it lack a return statement?")
        with blaming("the function's result"), standing_at(definition(fn)):
            graph = prune(recording.graph([lift(leaf).read() for leaf in leaves]))
    if result_structure.kind != Kind.DICT and isinstance(outputs, Mapping):
        outputs = outputs["result"] if list(outputs) == ["result"] else outputs
    deliveries = dict(_deliveries(result_structure, outputs, ()))
    program = Program(
        graph, tuple(specs), argument_structure, result_structure, deliveries, defaults
    )
    return _with_models(program, recording.models)


def _with_models(program: Program, models: Sequence[ModelUse]) -> Program:
    """Weights are known by name and shape, since a loop may stand between them and the model."""
    known = {weight for model in models for weight in model.weight_shapes.items()}
    inputs = enumerate(zip(program.argument_structure.paths(), program.specs, strict=True))
    return replace(
        program,
        is_single_model=bool(models) and all(model.is_single for model in models),
        weights=frozenset(
            at for at, (path, spec) in inputs if spec.is_weight or (path[-1], spec.shape) in known
        ),
    )


def definition(fn: Callable[..., Any]) -> Line:
    """The line that answers for the result. Our caller's may lie in a library, such as typer."""
    code = getattr(inspect.unwrap(fn), "__code__", None)
    if code is None or is_library(code.co_filename):
        return user_line()
    return Line(code.co_filename, code.co_firstlineno)


def by_name(
    subject: str, names: list[str], args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of a call, of which those by position take the first `names`."""
    if len(args) > len(names):
        raise InputError(f"The {subject} takes the inputs {names}, and got {len(args)}.")
    if twice := sorted(name for name in names[: len(args)] if name in kwargs):
        raise InputError(f"Input {twice[0]} is given both by position and by name.")
    return dict(zip(names, args, strict=False)) | kwargs


def receivers_of(given: Any) -> Receivers:
    """A name or a list of names, checked and sorted."""
    names = list(given) if isinstance(given, list | tuple | set | frozenset) else [given]
    if not names:
        raise InputError("An output needs a receiver: a party, a list of parties, or SHARED.")
    if all(isinstance(name, str) and name == SHARED for name in names):
        return (SHARED,)
    for name in names:
        if not is_party_name(name):
            raise InputError(
                f"{name!r} is no party, and cannot receive this output. "
                "Name a party, a list of parties, or SHARED alone."
            )
    return tuple(sorted(set(map(str, names))))


def _deliveries(part: Structure, outputs: Any, at: KeyPath) -> Iterator[tuple[KeyPath, Receivers]]:
    if not isinstance(outputs, Mapping):
        yield at, receivers_of(outputs)
        return
    if part.kind not in (Kind.DICT, Kind.NAMEDTUPLE, Kind.DATACLASS):
        raise InputError(
            f"outputs has the keys {list(outputs)}, but {path_name(at) or 'the result'} is no "
            "dict. Name its receivers without keys.",
            "outputs",
        )
    for key in outputs:
        if key not in part.children:
            raise InputError(
                f"outputs names {path_name((*at, key))}, which the function does not return. It "
                f"returns {list(part.children)}.{suggestion(key, map(str, part.children))}",
                "outputs",
            )
    for key, child in part.ordered():
        if key in outputs:
            yield from _deliveries(child, outputs[key], (*at, key))
        elif child.paths():
            raise InputError(
                f"outputs does not say who receives {path_name((*at, key))}.", "outputs"
            )


def _given_leaves(declared: Structure, value: Any, at: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Follow the declared structure, so that a nested list at a leaf stays one array."""
    if value is None:
        return
    if declared.kind == Kind.LEAF:
        if isinstance(value, Mapping):
            raise InputError(f"Input {path_name(at)} is declared as one array, not a dict.")
        yield at, value
        return
    kind, parts = take_apart(value)
    sequences = (Kind.LIST, Kind.TUPLE)
    is_sequence = declared.kind in sequences or (
        declared.kind == Kind.NAMEDTUPLE and kind in sequences
    )
    if is_sequence and isinstance(value, list | tuple):
        if len(value) != len(declared.children):
            raise InputError(
                f"Input {path_name(at)} has {len(value)} parts, not {len(declared.children)}."
            )
        parts = dict(zip(declared.children, value, strict=True))
    elif is_sequence or kind in (Kind.LEAF, *sequences):
        raise InputError(
            f"Input {path_name(at)} is declared as a {declared.kind}, not a {type(value).__name__}."
        )
    for key, part in parts.items():
        if key not in declared.children:
            nearest = suggestion(key, map(str, declared.children))
            raise InputError(f"The plan has no input {path_name((*at, key))}.{nearest}")
        yield from _given_leaves(declared.children[key], part, (*at, key))


def _calling_order(fn: Callable[..., Any], names: list[str]) -> tuple[list[str], list[str]]:
    """Which inputs go by position and which by keyword, each in the function's order."""
    title = getattr(fn, "__name__", "The function")
    if isinstance(fn, np.ufunc):
        if len(names) != fn.nin:
            raise InputError(f"{title} takes {fn.nin} inputs, not {len(names)}.")
        return names, []
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except ValueError:  # Some built-in functions do not say.
        return names, []
    kinds, kind = {p.kind for p in parameters}, inspect.Parameter
    named = [p for p in parameters if p.kind not in (kind.VAR_POSITIONAL, kind.VAR_KEYWORD)]
    others = [name for name in names if name not in {p.name for p in named}]
    fills_varargs = kind.VAR_POSITIONAL in kinds and kind.VAR_KEYWORD not in kinds

    positional: list[str] = []
    by_keyword: list[str] = []
    missing: list[inspect.Parameter] = []
    for p in named:
        by_position = p.kind == kind.POSITIONAL_ONLY or (
            p.kind != kind.KEYWORD_ONLY and fills_varargs and bool(others)
        )
        if p.name in names and by_position and missing:
            raise InputError(f"{title} needs an input for {missing[0].name!r} before {p.name!r}.")
        if p.name in names:
            (positional if by_position else by_keyword).append(p.name)
        elif by_position and others:
            positional.append(others.pop(0))
        else:
            missing.append(p)
    if others and not kinds & {kind.VAR_POSITIONAL, kind.VAR_KEYWORD}:
        nearest = suggestion(others[0], [p.name for p in named])
        raise InputError(f"{title} has no parameter {others[0]!r}.{nearest}")
    for p in missing:
        if p.default is p.empty:
            raise InputError(f"{title} takes {p.name!r}, which inputs does not declare.")
    return (positional + others, by_keyword) if fills_varargs else (positional, by_keyword + others)


def parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    """Names for `count` arguments that are passed by position: the function's own, if it says."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (ValueError, TypeError):
        return [f"argument{n}" for n in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"argument{n}" for n in range(len(names), count)]
