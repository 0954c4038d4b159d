"""Triples from RLWE, made over TLS and held against `Kind.completion`."""

import numpy as np
import pytest

from engine.preprocessing.generator import estimate
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import AND, TRIPLE, Kind
from engine.protocols.ot import triples as by_ot
from engine.protocols.rlwe import planning, scheme, triples
from engine.ring.windows import Axis, Convolution
from tests.net.cluster import Cluster
from tests.ot.parties import assert_uniform, check, connect, make
from tests.ot.test_source import SIDES, made_and_checked


@pytest.fixture
async def connection(tmp_path):
    cluster = Cluster(tmp_path)
    yield await connect(cluster)
    await cluster.close()


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(triples, "is_cheaper", lambda kind, price: True)


@pytest.mark.parametrize("width", [5, 37, 64, 65, 128])
async def test_matrices(connection, always, width):
    await made_and_checked(connection, {Kind(TRIPLE, width, s, (9, 20, 7)): 2 for s in SIDES})


@pytest.mark.parametrize("width", [64, 128])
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


def test_small_products_stay_with_ot_and_large_ones_leave_it():
    small, large = (Kind(TRIPLE, 64, (0,), (n, n, n)) for n in (6, 128))
    assert estimate({small: 1})[small] < triples.key_bytes(64)
    assert estimate({large: 1})[large] < by_ot.traffic(large, 1) / 50


@pytest.mark.parametrize("dims", [(0, 99, 99), (99, 0, 99), (0, 1, 64, 64, 56, 3, 1, 1, 1, 1)])
def test_an_empty_product_stays_with_ot(dims):
    assert not triples.is_cheaper(Kind(TRIPLE, 64, (0,), dims), 10**12)
