import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of
from engine.errors import InputError, TraceError
from engine.graph.inputs import PUBLIC, SHARED, Input
from engine.graph.loops import scan
from engine.graph.nests import flatten
from engine.graph.program import trace_program
from engine.graph.scopes import scope
from engine.library.numpy_rules import load_rules

ALICE, BOB = Input("alice", (2,)), Input("bob", (2,))


@dataclass(frozen=True, slots=True)
class Layer:
    w: object
    b: object


class Pair(NamedTuple):
    low: object
    high: object


def model(layer, xs, rate):
    y = layer.w * xs[0] + layer.b * xs[1] * rate["now"]
    return {"y": y, "ends": Pair(y.min(), y.max()), "state": Layer(layer.w, None)}


INPUTS = {
    "xs": [BOB, Input("bob", (2,), range=(0, 10))],
    "rate": {"now": Input(PUBLIC, ())},
    "layer": Layer(ALICE, Input(SHARED, (2,))),
}
OUTPUTS = {"y": ["carol", "bob"], "ends": "alice", "state": SHARED}
PLAN = trace(model, INPUTS, OUTPUTS)
PROGRAM = program_of(PLAN)


def test_leaves_are_sorted_and_dicts_rebuilt_as_written():
    leaves, structure = flatten({"b": [1, None, (2,)], "a": Pair(3, Layer(4, 5)), 7: 6})
    assert leaves == [6, 3, 4, 5, 1, 2]
    built = structure.build([-leaf for leaf in leaves])
    assert list(built.items()) == [("b", [-1, None, (-2,)]), ("a", (-3, Layer(-4, -5))), (7, -6)]


def test_cycles_and_odd_keys_are_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(TraceError, match="hold itself"):
        flatten(cycle)
    with pytest.raises(TraceError, match="str or int"):
        flatten({(1, 2): 3})


def test_slots():
    names = [slot.name for slot in PROGRAM.inputs]
    assert names == ["layer.w", "layer.b", "rate.now", "xs[0]", "xs[1]"]
    assert [slot[:2] for slot in PROGRAM.outputs] == [
        ("ends.low", ("alice",)),
        ("ends.high", ("alice",)),
        ("state.w", (SHARED,)),
        ("y", ("bob", "carol")),
    ]
    assert PROGRAM.parties == ("alice", "bob", "carol")
    bare = trace_program(lambda x: x, {"x": BOB}, {"result": "bob"})
    assert bare.outputs == (("result", ("bob",), BOB.type),)


def bobs(slot):
    return slot.spec.owner in ("bob", SHARED)


def test_gather_keeps_leaves_whole():
    opaque = Pair("a share", "of something")
    given = {"xs": ([1, 2], [3, 4]), "layer": Layer(None, opaque), "rate": None}
    assert PROGRAM.gather(given, bobs) == {1: opaque, 3: [1, 2], 4: [3, 4]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"xs": [1, None]}, r"Missing inputs: layer.b, xs\[1\]"),
        ({"xss": 1}, "no input xss. Did you mean 'xs'"),
        ({"rate": {"know": 1}}, "no input rate.know. Did you mean 'now'"),
        ({"layer": Layer(1, 2)}, "layer.w belongs to alice"),
        ({"xs": [1, 2, 3]}, "3 parts, not 2"),
        ({"xs": np.ones((2, 2))}, "declared as a list"),
        ({"layer": [1, 2]}, "declared as a dataclass"),
        ([1, 2], "dict by name"),
    ],
)
def test_gather_names_the_fault(arguments, cause):
    with pytest.raises(InputError, match=cause):
        PROGRAM.gather(arguments, bobs)


def test_assemble_leaves_out_what_others_receive():
    assert PROGRAM.assemble([None, None, 0, 4]) == {"y": 4, "ends": None, "state": Layer(0, None)}
    assert PROGRAM.assemble([None] * 4) == {"y": None, "ends": None, "state": None}
    load_rules()
    assert trace_program(model, INPUTS, "bob").assemble([None] * 4) is None
    split = trace_program(model, INPUTS, OUTPUTS | {"ends": {"low": "alice", "high": "bob"}})
    assert split.assemble([1, None, None, None])["ends"] == Pair(1, None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"outputs": {"y": "bob", "ends": "bob"}}, "who receives state"),
        ({"outputs": OUTPUTS | {"end": "bob"}}, "Did you mean 'ends'"),
        ({"outputs": OUTPUTS | {"y": {"z": "bob"}}}, "y is no dict"),
        ({"outputs": []}, "needs a receiver"),
        ({"outputs": ["bob", SHARED]}, "SHARED alone"),
        ({"outputs": PUBLIC}, "no party"),
        ({"outputs": "dealer"}, "no party"),
        ({"outputs": None}, "no party"),
        ({"inputs": INPUTS | {"rates": BOB}}, "Did you mean 'rate'"),
        ({"inputs": {"layer": ALICE, "xs": BOB}}, "takes 'rate'"),
        ({"inputs": INPUTS | {"xs": [BOB, np.ones(2)]}}, r"Declare input xs\[1\]"),
        ({"inputs": [BOB]}, "must be a dict"),
        ({"fn": np.add}, "takes 2 inputs"),
    ],
)
def test_declarations_that_do_not_match(changes, cause):
    with pytest.raises(InputError, match=cause):
        trace(**{"fn": model, "inputs": INPUTS, "outputs": OUTPUTS, **changes})


@pytest.mark.parametrize(
    "fn",
    [
        np.subtract,
        lambda b, a: b - a,
        lambda p, q, /: p - q,
        lambda a, b, /: b - a,
        lambda b, *rest: b - rest[0],
        lambda first, *rest: first - rest[0],
        lambda scale=1, *, a, b: scale * b - a,
        lambda **named: named["b"] - named["a"],
        functools.partial(lambda scale, a, b: scale * b - a, 1),
    ],
)
def test_inputs_reach_any_callable(fn):
    assert trace(fn, {"b": BOB, "a": ALICE}, "bob")(a=[1, 2], b=[5, 5]).tolist() == [4, 3]


def test_the_digest_ignores_order_lines_and_scopes():
    def first(a, b):
        return scan(lambda c, _: (c, {"p": a + c, "q": b * c}), 1.0, length=2)[1]

    def second(b, a):
        with scope("elsewhere"):
            return scan(lambda c, _: (c, {"q": b * c, "p": a + c}), 1.0, length=2)[1]

    one = trace(first, {"a": Input("alice", 2, range=(0, 1)), "b": BOB}, ["alice", "bob"])
    other = trace(second, {"b": BOB, "a": Input("alice", 2, range=(0.0, 1.0))}, ["bob", "alice"])
    assert one.digest == other.digest


def test_the_digest_ignores_the_sign_of_nan():
    plans = [trace(lambda x, c=c: x + c, {"x": BOB}, "bob") for c in (np.nan, -np.nan)]
    assert plans[0].digest == plans[1].digest


def test_the_digest_sees_everything_that_matters():
    variants = [
        (lambda x: x + 1, BOB, "bob"),
        (lambda x: x + 2, BOB, "bob"),
        (lambda x: x - 1, BOB, "bob"),
        (lambda x: [x + 1], BOB, "bob"),
        (lambda x: x + 1, BOB, "alice"),
        (lambda x: x + 1, ALICE, "bob"),
        (lambda x: x + 1, Input("bob", 3), "bob"),
        (lambda x: x + 1, Input("bob", 2, missing=True), "bob"),
        (lambda x: x + 1, Input("bob", 2, range=(0, 2**70)), "bob"),
        (lambda x: x + 1, Input("bob", 2, range=(0, 2**70 + 1)), "bob"),
    ]
    digests = {trace(fn, {"x": spec}, to).digest for fn, spec, to in variants}
    assert len(digests) == len(variants)


def test_a_loaded_plan_takes_real_classes_and_gives_stand_ins(tmp_path):
    PLAN.save(tmp_path / "model.plan")
    loaded = Plan.load(tmp_path / "model.plan")
    result = loaded(Layer([1, 2], [1, 1]), [[3, 4], [1, 0]], rate={"now": 2})
    assert list(result) == ["y", "ends", "state"]
    assert (result["ends"].low, result["ends"].high) == (5, 8)
    assert not isinstance(result["state"], Layer)
    assert (result["state"].w.tolist(), result["state"].b) == ([1, 2], None)
    assert (loaded.digest, str(loaded)) == (PLAN.digest, str(PLAN))


def test_calling_a_plan_checks_its_arguments():
    plan = trace(lambda x: (x, np.arange(2)), {"x": Input("bob", (), range=(0, 1))}, "bob")
    for args, kwargs, cause in [
        ((2,), {}, "range"),
        ((0, 0), {}, "got 2"),
        ((0,), {"x": 0}, "both"),
    ]:
        with pytest.raises(InputError, match=cause):
            plan(*args, **kwargs)
    plan(0)[1][0] = 9
    assert plan(0)[1].tolist() == [0, 1]


def test_printing_shows_who_gives_and_learns_what():
    rows = [" ".join(line.split()) for line in str(PLAN).splitlines()]
    assert "xs[1] real (2,) from bob in [0, 10]" in rows
    assert "y real (2,) to bob, carol may be faulty or NaN" in rows
    assert "state.w real (2,) stays shared" in rows
    assert repr(PLAN).startswith(f"<Plan {PLAN.digest[:12]}: (layer, xs, rate) -> ends.low")

    salaries = np.arange(100.0, 200.0)
    plan = trace(lambda x: scan(lambda c, v: (c, v * salaries), 0, x)[1], {"x": BOB}, "bob")
    assert "real (100,)  [100.0, 101.0" in str(plan)
