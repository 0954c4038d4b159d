"""Try a function under a protocol, with all the parties in this process."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.api.plan import Plan
from engine.compiler.compile import Compilable
from engine.cost.profile import Profile
from engine.errors import InputError, PeerError
from engine.graph.inputs import Input, dtype_holding, holds_single, numeric_array, with_weak_scalars
from engine.graph.ir import DType
from engine.graph.nests import Kind, flatten, is_numbers, map_leaves, path_name, rebuilt, take_apart
from engine.graph.program import parameter_names
from engine.graph.tracer import conceal
from engine.graph.unsigned import width_of
from engine.library.numpy_rules import load_rules
from engine.runtime.loopback import loopback
from engine.runtime.roster import fill_roster
from engine.runtime.threads import ThreadedLoop
from engine.tables.intake import declared_like, is_frame
from engine.tables.tracing import trace_study

HOST = "caller"


@dataclass(frozen=True)
class Simulation:
    value: Any
    """What the function returns, as numpy or pandas."""
    profile: Profile


def simulate(
    fn: Callable[..., Any],
    /,
    *args: Any,
    ranges: Sequence[Any] | None = None,
    min_group: int = 1,
    **settings: Any,
) -> Simulation:
    """Run `fn(*args)` with every argument secret-shared, over loopback TLS.

    `ranges` has an entry for each argument: None, a range as for `Input`, or for a nested argument
    a nest of those. Other keywords are settings. This blocks, also inside a running event loop.
    """
    return run_plan(*plan_for(fn, args, ranges, min_group), settings)


def plan_for(
    fn: Callable[..., Any], args: Sequence[Any], ranges: Sequence[Any] | None, min_group: int = 1
) -> tuple[Plan, dict[str, Any]]:
    """One party brings all the inputs and shares them at once, so nothing is done in plain."""
    if ranges is None:
        ranges = [None] * len(args)
    if not isinstance(ranges, list | tuple) or len(ranges) != len(args):
        raise InputError(f"ranges needs a list of {len(args)}: a range or None for each argument.")
    flatten(args)  # which refuses odd keys, and containers that hold themselves
    names = parameter_names(fn, len(args))
    arrays, nesting = flatten([*map(with_arrays, args)])
    inputs = dict(zip(names, nesting.build(with_weak_scalars(arrays)), strict=True))

    def by_position(**arguments: Any) -> Any:
        return fn(*(arguments[name] for name in names))

    declared = {n: _declare(inputs[n], r, (n,)) for n, r in zip(names, ranges, strict=True)}
    load_rules()
    return Plan(trace_study(by_position, declared, HOST, None, min_group, conceal)), inputs


def with_arrays(value: Any) -> Any:
    """A list of plain numbers is one array. A list of arrays stays a list."""

    def as_array(_: Any, leaf: Any) -> Any:
        return numeric_array(leaf, "list", exact=False) if isinstance(leaf, list) else leaf

    return map_leaves(as_array, value, is_leaf=is_numbers)


def _declare(value: Any, range: Any, at: tuple[Any, ...]) -> Any:
    kind, parts = take_apart(value)
    if is_frame(value):
        if not isinstance(range, Mapping | None):
            raise InputError(f"The ranges of the table {path_name(at)} are a dict, by column.")
        return declared_like(HOST, value, range)
    if kind is Kind.LEAF:
        array = numeric_array(value, path_name(at), exact=False)
        dtype = dtype_holding(array)
        missing = dtype is DType.REAL and bool((array != array).any())
        single, unsigned = holds_single(value), width_of(array.dtype)
        return Input(HOST, array.shape, dtype, range, missing, single=single, unsigned=unsigned)
    if isinstance(range, Mapping):
        if unknown := range.keys() - parts.keys():
            raise InputError(f"ranges names {path_name((*at, unknown.pop()))}, which is no input.")
        each = [range.get(key) for key in parts]
    else:
        is_nest = isinstance(range, list | tuple) and not all(map(np.isscalar, range))
        each = list(range) if is_nest and len(range) == len(parts) else [range] * len(parts)
    declared = {
        key: _declare(part, r, (*at, key))
        for (key, part), r in zip(parts.items(), each, strict=True)
    }
    return rebuilt(value, declared)


def run_plan(plan: Compilable, inputs: dict[str, Any], settings: dict[str, Any]) -> Simulation:
    """Run a plan in which `HOST` brings every input and receives every output."""
    names = fill_roster([HOST], settings.get("protocol"))
    running = ThreadedLoop(_simulate(plan, inputs, names, settings))
    try:
        return running.result()
    finally:
        running.cancel_work()
        running.thread.join()


async def _simulate(
    plan: Compilable, inputs: dict[str, Any], names: list[str], settings: dict[str, Any]
) -> Simulation:
    profile = Profile()
    async with loopback(names, **settings) as parties:
        runs = [parties[HOST].run(plan, inputs, profile=profile)]
        runs += [parties[name].run(plan) for name in names[1:]]
        outcomes = await asyncio.gather(*runs, return_exceptions=True)
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, PeerError))  # the cause, no echo
    return Simulation(outcomes[0], profile)
