"""Triples from slots, made over TLS, and the choice between them and the other ways."""

from collections import Counter

import numpy as np
import pytest

import engine
from engine.preprocessing import recipes
from engine.preprocessing.generator import OtSource, estimate
from engine.preprocessing.recipes import recipes_for
from engine.preprocessing.rlwe import slot_triples, slots, triples
from engine.preprocessing.rlwe.slots import SLOTS
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import AND, TRIPLE, Kind, LastingMask
from tests.preprocessing.ot.parties import assert_uniform, check, make
from tests.preprocessing.ot.test_source import SIDES, made_and_checked


def by_slots(bill):
    chosen = recipes_for(bill)
    return [kind for kind in bill if (0, slots.PARAMETERS) in chosen[kind].keys]


@pytest.mark.parametrize("width", [61, 64, 128, 200, 256])
async def test_numbers(connection, width):
    bill = {Kind(TRIPLE, width, sides): 6000 for sides in SIDES}
    assert by_slots(bill) == list(bill)
    await made_and_checked(connection, bill)


async def test_many_flights_beside_the_other_ways(connection, monkeypatch):
    monkeypatch.setattr(slot_triples, "_FLIGHT_PRIMES", 4)
    bulk, few = Kind(TRIPLE, 64, (0, 1)), Kind(TRIPLE, 64, (0,))
    bill = {bulk: 4 * SLOTS + 1, few: 9, Kind(AND, 1): 80, Kind(TRIPLE, 64, (1,), (30, 30, 30)): 1}
    assert by_slots(bill) == [bulk]
    await made_and_checked(connection, bill)


async def test_small_matrices(connection):
    shapes = (2, 3, 5), (1, 30, 1), (6, 1, 5)
    bill = {Kind(TRIPLE, 64, sides, dims): 500 for sides, dims in zip(SIDES, shapes, strict=True)}
    bill[Kind(TRIPLE, 256, (0, 1), (9, 20, 7))] = 1
    assert by_slots(bill) == list(bill)
    await made_and_checked(connection, bill)


@pytest.mark.parametrize(("side", "holders"), [(0, (0,)), (1, (0,)), (1, (0, 1))])
async def test_kept_triples(connection, side, holders):
    kind = LastingMask(0, side, Bilinear((2, 3, 4))).kind(7, 64, holders)
    bill, keys = {kind: 7 * 90}, [bytes([me]) * 32 for me in (0, 1)]
    assert by_slots(bill) == [kind]
    ends = zip(connection.offline_channels(), connection.bases, keys, strict=True)
    made = await make([OtSource(end, bill, bases, {0: key}) for end, bases, key in ends], bill)
    whole = [list(party[kind]) for party in made]
    for me, arrays in enumerate(whole):
        if (at := kind.mask_at(me)) is not None:
            arrays.insert(at, kind.masks(keys[me], bill[kind]))
    check({kind.triple: bill[kind]}, [{kind.triple: arrays} for arrays in whole])


async def test_material_is_uniform_and_fresh_and_needs_no_cots(connection):
    connection.bases = [None, None]
    kind = Kind(TRIPLE, 64, (0, 1))
    bill = {kind: 2 * SLOTS}
    jobs = [await make(connection.sources(bill), bill) for _ in range(2)]
    arrays = [x.pack() for job in jobs for party in job for x in party[kind]]
    blocks = [block for x in arrays for block in np.split(x, 2)]
    assert_uniform(*(np.unpackbits(x ^ y) for at, x in enumerate(blocks) for y in blocks[:at]))


async def test_the_distance_covers_what_is_really_returned(connection, monkeypatch):
    monkeypatch.setattr(slot_triples, "_FLIGHT_PRIMES", 4)
    replies, decrypt = Counter(), slots.decrypt
    monkeypatch.setattr(
        slots, "decrypt", lambda key, *rest: replies.update([key]) or decrypt(key, *rest)
    )
    bill = {Kind(TRIPLE, 64, (0,)): 2 * SLOTS + 7000}
    await made_and_checked(connection, bill)
    assert sorted(replies.values()) == [1, 2]
    assert recipes.distance(bill, recipes_for(bill)) == 2 * slots.distance(64)


def test_slots_share_the_budget_with_matrices_and_give_way_to_ot_past_it():
    bulk, matrix = Kind(TRIPLE, 64, (0, 1)), Kind(TRIPLE, 64, (0, 1), (512, 512, 512))
    assert by_slots({bulk: 2**32}) == [bulk]
    assert by_slots({bulk: 2**33}) == []
    most = int(2**-40 / triples.distance(matrix, 0))
    assert by_slots({bulk: 2**32, matrix: most // 4}) == [bulk]
    assert by_slots({bulk: 2**32, matrix: most * 3 // 4}) == []


@pytest.mark.parametrize(("width", "most"), [(64, 320), (128, 600), (256, 1200)])
def test_a_large_bill_takes_few_bytes_and_a_small_one_stays_with_ot(width, most):
    for sides in SIDES:
        kind = Kind(TRIPLE, width, sides)
        for count in 42_000, 6 * SLOTS + 1, 10**6:  # The second has the most padding.
            assert estimate({kind: count})[kind] / count < (most if sides[1:] else 0.7 * most)
        assert by_slots({kind: 100}) == by_slots({kind: 0}) == []


def test_narrow_numbers_and_large_matrices_stay_out_of_the_slots():
    large = Kind(TRIPLE, 256, (0, 1), (64, 64, 64))
    assert by_slots({Kind(TRIPLE, 16, (0, 1)): 10**6, large: 100}) == []


@pytest.mark.long
@pytest.mark.parametrize(("ring", "most"), [(64, 320), (128, 600), (256, 1200)])
def test_a_run_is_exact_and_sends_what_its_plan_predicts(ring, most):
    def fn(x, y):
        return (x + y) * (x - y)

    x, y = np.random.default_rng(0).integers(-1000, 1000, (2, 2 * SLOTS))
    settings = {"protocol": "2pc", "ring": ring, "checks": False}
    run = engine.simulate(fn, x, y, **settings)
    assert np.array_equal(run.value, fn(x, y))
    inputs = {"x": engine.Input("alice", x.shape, int), "y": engine.Input("bob", y.shape, int)}
    predicted = engine.trace(fn, inputs, "alice").cost(**settings).offline.bytes
    assert run.profile.offline.bytes == predicted < most * x.size
