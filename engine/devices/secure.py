"""The secure device: each step is a plan, and its objects are nests of Secrets.

A nest may also hold plain arrays, which are public and alike at every party.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from engine.api.plan import Plan, trace
from engine.api.simulate import with_arrays
from engine.compiler.compile import program_of
from engine.devices.functions import name_of
from engine.devices.objects import Device, DeviceCall, DeviceGroup, DeviceObject, find, values_in
from engine.devices.steps import ScriptStep
from engine.errors import InputError, PeerError
from engine.graph import encoding
from engine.graph.dtypes import Array
from engine.graph.inputs import (
    PUBLIC,
    SHARED,
    Input,
    holds_single,
    numeric_array,
    with_weak_scalars,
)
from engine.graph.nests import Structure, flatten, map_leaves, path_name
from engine.graph.program import parameter_names
from engine.runtime.secret import Secret

_PLANS_KEPT = 64
_REALS = ("real", "float32")


class SecureDevice(Device):
    def __init__(self, group: DeviceGroup) -> None:
        super().__init__(group, "the secure device")
        self._plans: dict[str, Plan] = {}

    async def run(
        self,
        step: ScriptStep,
        fn: Callable[..., Any],
        specs: Mapping[str, Any],
        inputs: Mapping[str, Any],
        outputs: Any,
    ) -> Any:
        """A function is traced at each call, since it may have changed, but compiled only once."""
        with step.or_withdraw():
            plan = await step.work(lambda: trace(fn, specs, outputs))
        # The digest leaves out the classes of records, so keep the schedules and not the plan.
        plan = self._plans[plan.digest] = Plan(program_of(plan), self._plans.pop(plan.digest, None))
        if len(self._plans) > _PLANS_KEPT:
            del self._plans[next(iter(self._plans))]
        return await step.run(plan, inputs)

    async def open(self, step: ScriptStep, nest: Any, receivers: Iterable[str]) -> Any:
        given = {"x": nest}
        return await self.run(step, lambda x: x, specs_of(given), given, list(receivers))

    async def share(self, step: ScriptStep, owner: str, own: Callable[[], Any]) -> Any:
        """The owner tells the others how its data is nested, and each array's shape and dtype."""
        mine: dict[str, Any] = {}

        def describe() -> Any:
            mine["x"] = as_arrays(own())
            leaves, structure = flatten(mine["x"])
            types = [(x.shape, Input(owner, (), x.dtype).dtype_name) for x in leaves]
            return encoding.encode_structure(structure, notes=True), types

        facts = await step.send(owner, step.parties, describe)
        with step.or_withdraw():
            structure, types = _checked_facts(facts, owner)
            structure = flatten(mine["x"])[1] if mine else structure
            # Whether the data holds NaN is secret. With checks, a Secret has that mark anyway.
            specs = structure.build(
                Input(owner, shape, dtype, missing=dtype in _REALS and step.settings.checks)
                for shape, dtype in types
            )
        return await self.run(step, lambda x: x, {"x": specs}, mine, SHARED)

    def _calling(self, call: DeviceCall) -> Callable[[ScriptStep], Any]:
        names = parameter_names(call.fn, len(call.args))
        arguments = dict(zip(names, call.args, strict=True)) | call.kwargs
        static = {name: arguments.pop(name) for name in call.static if name in arguments}
        _check_static(call, static)

        def function(**traced: Any) -> Any:
            given = traced | static
            return call.fn(*map(given.get, names), **{name: given[name] for name in call.kwargs})

        async def body(step: ScriptStep) -> Any:
            with step.or_withdraw():
                inputs = as_arrays(values_in(arguments, step))
            result = await self.run(step, function, specs_of(inputs), inputs, SHARED)
            return call.split(result)

        return body


def as_arrays(nest: Any) -> Any:
    """The nest with a private copy of each leaf as an array. Secrets stay as they are."""
    leaves, structure = flatten(with_arrays(nest))
    if not leaves and not isinstance(nest, Mapping):
        raise InputError("There is no array to put on the secure device.")
    return structure.build(map(_as_array, with_weak_scalars(leaves), structure.paths()))


def _as_array(leaf: Any, path: tuple[Any, ...]) -> Array | Secret:
    if isinstance(leaf, Secret):
        return leaf
    name = path_name(path) or "data"
    try:
        array = numeric_array(leaf, name, exact=False)
    except InputError as error:
        raise InputError(f"{error} Name any other argument in static_argnames.") from None
    if array.dtype != object:
        return np.array(array, np.float32 if holds_single(leaf) else None)
    is_whole = all(isinstance(item, int) for item in array.flat)  # As reals, they would be rounded.
    return Input(PUBLIC, array.shape, int).checked(array, name) if is_whole else array.astype(float)


def specs_of(nest: Any) -> Any:
    def spec(_: Any, x: Array | Secret) -> Input:
        if isinstance(x, Secret):
            return Input(SHARED, x.shape, x.dtype, missing="nan" in x.marks)
        return Input(PUBLIC, x.shape, x.dtype, missing=bool((x != x).any()))

    return map_leaves(spec, nest)


def _checked_facts(facts: Any, owner: str) -> tuple[Structure, Any]:
    try:
        structure, types = encoding.decode_structure(facts[0]), [(s, d) for s, d in facts[1]]
        if len(structure.paths()) == len(types):
            return structure, types
    except (ValueError, TypeError, LookupError):
        pass
    raise PeerError(owner, f"{owner} sent a malformed description of its data.")


def _check_static(call: DeviceCall, static: Mapping[str, Any]) -> None:
    if find(static, DeviceObject):
        raise InputError(f"A static argument of {name_of(call.fn)} must be plain, not an object.")
    if absent := [name for name in call.static if name not in static]:
        parameters = inspect.signature(call.fn).parameters
        if unknown := [name for name in absent if name not in parameters]:
            raise InputError(
                f"static_argnames: {name_of(call.fn)} has no parameter {unknown[0]!r}."
            )
