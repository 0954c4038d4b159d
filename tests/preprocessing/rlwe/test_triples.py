"""Triples from RLWE, made over TLS and held against `Kind.completion`."""

import asyncio
from collections import Counter

import numpy as np
import pytest

from engine.errors import PeerError, PreprocessingError
from engine.preprocessing.generator import estimate
from engine.preprocessing.ot import triples as by_ot
from engine.preprocessing.rlwe import planning, scheme, slot_triples, triples
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import AND, TRIPLE, Kind
from engine.ring.windows import Axis, Convolution
from tests.preprocessing.ot.parties import assert_uniform, check, make
from tests.preprocessing.ot.test_source import SIDES, made_and_checked


@pytest.fixture(autouse=True)
def no_slots(monkeypatch):
    monkeypatch.setattr(slot_triples, "can_make", lambda kind: False)


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(triples, "is_cheaper", lambda kind, price: True)


@pytest.mark.parametrize("width", [5, 37, 64, 65, 128, 129])
async def test_matrices(connection, always, width):
    await made_and_checked(connection, {Kind(TRIPLE, width, s, (9, 20, 7)): 2 for s in SIDES})


@pytest.mark.parametrize("width", [64, 128, pytest.param(256, marks=pytest.mark.long)])
async def test_convolutions(connection, always, width):
    convolutions = [
        Convolution(2, 2, 3, 2, (Axis(40, 5, 2, 3, 1, 2),)),
        Convolution(1, 1, 1, 2, (Axis(150, 3, 1, 1, 1, 1), Axis(130, 3, 1, 1, 1, 1))),
        Convolution(1, 3, 1, 1, (Axis(7, 2, 2, 1, 1, 0), Axis(5, 1, 3), Axis(6, 3))),
    ]
    pairs = zip(SIDES, convolutions, strict=True)
    await made_and_checked(connection, {Kind(TRIPLE, width, s, c.dims): 1 for s, c in pairs})


@pytest.mark.parametrize("encrypts_left", [True, False])
async def test_a_product_of_many_blocks_and_flights(connection, monkeypatch, encrypts_left):
    kind = Kind(TRIPLE, 64, (0, 1), (47, 75, 47))
    parameters = triples.parameters_for(64)
    plan = next(
        plan
        for plan in planning.candidates(parameters, Bilinear(kind.dims))
        if (plan.rows, plan.inner, plan.columns, plan.encrypts_left) == (3, 3, 3, encrypts_left)
    )
    monkeypatch.setattr(triples, "plan_for", lambda width, form: plan)
    monkeypatch.setattr(planning, "FLIGHT_BYTES", 10 * parameters.expanded_bytes)
    for held, block in [(2, (1, 2)), (6, (2, 3))]:
        monkeypatch.setattr(planning, "HELD_BYTES", held * 2 * parameters.expanded_bytes)
        assert plan.block == block
        await made_and_checked(connection, {kind: 1})


async def test_a_bill_may_mix_both_rings_and_both_ways(connection):
    bill = {Kind(TRIPLE, w, (0,), dims): 3 for w in (64, 128) for dims in [(2, 3, 2), (30, 30, 30)]}
    await made_and_checked(connection, bill | {Kind(AND, 1): 80})


async def test_a_job_without_cots_sets_up_none(connection):
    connection.bases = [None, None]
    sources = await made_and_checked(connection, {Kind(TRIPLE, 64, (0, 1), (20, 20, 20)): 10})
    assert sources[0].rounds == 3  # keys, ciphertexts and replies


async def test_keys_and_material_are_fresh_for_each_job(connection, monkeypatch):
    keys, public_key = [], scheme.SecretKey.public_key
    monkeypatch.setattr(
        scheme.SecretKey, "public_key", lambda key: (keys.append(key), public_key(key))[1]
    )
    kind = Kind(TRIPLE, 64, (0, 1), (20, 20, 20))
    jobs = [await make(connection.sources({kind: 1}), {kind: 1}) for _ in range(2)]
    check({kind: 1}, jobs[1])
    assert len(set(map(id, keys))) == 4
    arrays = [x.pack() for job in jobs for party in job for x in party[kind]]
    assert_uniform(*(np.unpackbits(x ^ y) for at, x in enumerate(arrays) for y in arrays[:at]))


@pytest.mark.parametrize("method", ["public_key", "encrypt"])
async def test_a_malformed_key_or_ciphertext_names_its_sender(connection, monkeypatch, method):
    kind, parameters = Kind(TRIPLE, 64, (0,), (20, 20, 20)), triples.parameters_for(64)
    valid, honest = scheme.SecretKey(parameters).public_key(), getattr(scheme.SecretKey, method)
    if method == "encrypt":
        monkeypatch.setattr(scheme.SecretKey, "public_key", lambda key: valid)
    monkeypatch.setattr(scheme.SecretKey, method, lambda *args: honest(*args) | 255)
    ((sender, _),) = triples.key_names(kind)
    sources, name = connection.sources({kind: 1}), ("alice", "bob")[sender]
    sending = asyncio.create_task(sources[sender].fetch(kind))
    with pytest.raises(PeerError, match=f"{name} sent a malformed RLWE") as caught:
        await asyncio.wait_for(sources[1 - sender].fetch(kind), 60)
    assert caught.value.peer == name
    sending.cancel()
    await asyncio.gather(sending, return_exceptions=True)


@pytest.mark.parametrize(
    "dims", [(3, 200, 90), (90, 200, 3), Convolution(1, 2, 3, 5, (Axis(50, 3, 2),) * 2).dims]
)
async def test_the_distance_covers_what_is_really_returned(connection, always, monkeypatch, dims):
    """Terms are counted in the plaintexts themselves, and coefficients in the replies."""
    prepare, finish = scheme.Evaluator.prepare, scheme.Evaluator.finish
    terms, distances = Counter(), []

    def counting_prepare(evaluator, polynomials):
        terms.update(dict(enumerate(np.count_nonzero(polynomials.data, axis=(0, 2)))))
        return prepare(evaluator, polynomials)

    def counting_finish(evaluator, *args):
        reply, share = finish(evaluator, *args)
        distances.append(share.data.size * evaluator.parameters.distance(max(terms.values())))
        terms.clear()
        return reply, share

    monkeypatch.setattr(scheme.Evaluator, "prepare", counting_prepare)
    monkeypatch.setattr(scheme.Evaluator, "finish", counting_finish)
    kind = Kind(TRIPLE, 64, (0,), dims)
    await made_and_checked(connection, {kind: 1})
    ((holder, _),) = triples.key_names(kind)
    assert 0.7 < sum(distances) / triples.distance(kind, holder) < 1 + 1e-9
    assert triples.distance(kind, 1 - holder) == 0


async def test_a_bill_past_the_statistical_distance_is_refused_before_it_starts(connection):
    left, right, both = (Kind(TRIPLE, 64, sides, (512, 512, 512)) for sides in SIDES)
    most = int(2**-40 / triples.distance(both, 0))
    assert most * 512 * 512 > 2**32
    for bill in {both: most}, {left: most, right: most}:  # Each party has its own account.
        connection.sources(bill)
    for bill in {both: most + 1}, {both: most, left: 1}, {both: most, right: 1}:
        with pytest.raises(PreprocessingError, match=r"2\^-40. Split it into at least 2 jobs"):
            connection.sources(bill)


def test_small_products_stay_with_ot_and_large_ones_leave_it():
    small, large = (Kind(TRIPLE, 64, (0,), (n, n, n)) for n in (6, 128))
    assert estimate({small: 1})[small] < triples.parameters_for(64).key_bytes
    assert estimate({large: 1})[large] < by_ot.traffic(large, 1) / 50


@pytest.mark.parametrize("dims", [(0, 99, 99), (99, 0, 99), (0, 1, 64, 64, 56, 3, 1, 1, 1, 1)])
def test_an_empty_product_stays_with_ot(dims):
    assert not triples.is_cheaper(Kind(TRIPLE, 64, (0,), dims), 10**12)
