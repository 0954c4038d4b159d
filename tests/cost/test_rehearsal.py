"""Every primitive is found by looking, so a new one that cannot be rehearsed fails here."""

from collections import Counter
from inspect import signature

import numpy as np
import pytest

import engine
from engine.compiler.schedule import Call
from engine.cost.rehearsal import flights
from engine.protocols.bilinear import Bilinear
from engine.protocols.circuits import Circuits
from engine.protocols.primitive import Primitive
from engine.protocols.registry import PROTOCOLS
from engine.protocols.sorting import Sorter

COUNT, WIDTH = 64, 64
OPTIONS = {
    "owner": 1,
    "receivers": (0,),
    "form": Bilinear((4000, 3000, 1000)),
    "holders": (None, None),
    "shift": 18,
    "kept": 24,
    "table": ((1, 3),),
    "length": 1 << 20,
    "columns": 3,
    "bits": 20,
    "limbs": (40, 20),
}


def parties_of(protocol):
    return 2 if protocol.startswith("2pc") else 3


def step_of(primitive, parties, **chosen):
    known = {**OPTIONS, "parties": parties, **chosen}
    options = {name: known[name] for name in signature(primitive.cost).parameters if name in known}
    return Call(
        name="any name",
        operands=(),
        results=(),
        scopes={},
        primitive=primitive,
        options=options,
        width=WIDTH,
        shapes=((COUNT,),),
        bounded="limbs" in options,
    )


def every_primitive():
    for name, protocol in PROTOCOLS.items():
        for owner in protocol, Circuits(protocol), Sorter(protocol, parties_of(name)):
            for label, found in vars(owner).items():
                # One without a width works on bit planes, inside another, and is never a step.
                is_step = (
                    isinstance(found, Primitive) and "width" in signature(found.cost).parameters
                )
                if is_step and step_of(found, parties_of(name)).rounds:
                    yield pytest.param(name, found, id=f"{name} {label}")


@pytest.mark.parametrize("protocol, primitive", list(every_primitive()))
def test_a_rehearsal_sends_in_each_round_that_the_cost_declares(protocol, primitive):
    step = step_of(primitive, parties_of(protocol))
    found = flights(step, parties_of(protocol), PROTOCOLS[protocol].parts)
    assert len(found) == step.rounds and all(found)
    assert sum(sum(flight.values()) for flight in found) == pytest.approx(1)


@pytest.mark.parametrize(
    "holders, expected", [((None, None), (0.5, 0.5)), ((0, 1), (0.8, 0.2)), ((1, None), (0.2, 0.8))]
)
def test_a_large_products_links_carry_its_operands(holders, expected):
    (flight,) = flights(step_of(PROTOCOLS["2pc"].multiply, 2, holders=holders), 2, 1)
    assert (flight[0, 1], flight[1, 0]) == pytest.approx(expected)


def test_a_shuffle_among_three_loads_all_links_alike():
    found = flights(step_of(PROTOCOLS["3pc"].shuffle, 3), 3, 2)
    assert list(sum(map(Counter, found), Counter()).values()) == pytest.approx([1 / 6] * 6)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_shuffles_and_sorts_have_a_forecast(protocol):
    def reorder(x, y):
        return engine.random.permutation(x + y), np.sort(x + y), np.argsort(x > y)

    inputs = {"x": engine.Input("alice", (50,)), "y": engine.Input("bob", (50,))}
    names = ["alice", "bob", "carol"][: parties_of(protocol)]
    plan = engine.trace(reorder, inputs, "alice")
    slow, quick = (plan.cost(parties=names, protocol=protocol, network=n) for n in ("wan", "lan"))
    assert slow.online.seconds > quick.online.seconds > 0
