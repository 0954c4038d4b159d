"""A join's hash: its bound, its fresh salt, its cost, and the plans that were saved without one."""

import asyncio
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.graph import file_format
from engine.graph.hashing import salt_shape, shorten
from engine.graph.tracer import emit
from engine.tables import group_by, join, keyed, keyed_input

SAMPLES = Path(__file__).parent.parent / "samples"
TWINS = 100094824, 121933141
"""The first 49 bits of their digests are equal."""
PEOPLE = {
    "alice": keyed([TWINS[0], "b", "c"], {"age": [30, 40, 50]}),
    "bob": keyed([TWINS[1], "b", "b", "d"], {"cost": [1.0, 2, 4, 8]}, repeats=True),
}
PROTOCOLS = ["3pc", "2pc", "2pc-dealer", "clear"]


def total(people):
    """What the samples were traced from."""
    rows = join(people["alice"], people["bob"])
    return group_by(rows["age"], {"total": (rows["cost"], "sum")}, rows["matched"], min_size=1)


def declared(first="alice", second="bob"):
    return {
        "alice": keyed_input(first, 3, {"age": {"dtype": int}}),
        "bob": keyed_input(second, 4, ["cost"], repeats=True),
    }


def assert_only_b_matches(found):
    assert found["key"].tolist() == [40, 0, 0, 0] and found["total"].tolist() == [6, 0, 0, 0]


def cluster(protocol="3pc", **settings):
    names = ["alice", "bob", "carol"][: 2 if protocol.startswith("2pc") else 3]
    return engine.testing.loopback(names, protocol=protocol, **settings)


async def run(parties, plan, given):
    results = await asyncio.gather(*(p.run(plan, given.get(name)) for name, p in parties.items()))
    return dict(zip(parties, results, strict=True))


OWN = {name: {"people": {name: table}} for name, table in PEOPLE.items()}


def hashed(digests):
    salt = emit("random", shape=salt_shape(6), bits=32, public=True)
    return salt, emit("hash", digests, salt)


def by_the_paper(row, salt):
    pieces = []
    for high, low in zip(salt[0].T.tolist(), salt[1].T.tolist(), strict=True):
        terms = zip(high, low, [*row, 1], strict=True)
        pieces.append(sum((a * 2**32 + b) * x for a, b, x in terms) % 2**64 >> 48)
    return [sum(piece << 16 * at for at, piece in enumerate(pieces[limb::2])) for limb in (0, 1)]


def test_ids_whose_digests_begin_alike_do_not_match_in_the_clear():
    first, second = keyed(TWINS, {})["key"].tolist()
    assert first[0] == second[0] and first[1] % 2 == second[1] % 2
    plan = engine.trace(total, {"people": declared()}, "alice")
    assert_only_b_matches(total(PEOPLE))
    assert_only_b_matches(plan(PEOPLE))
    assert engine.compare(plan, {"people": PEOPLE}).line is None


@pytest.mark.long
def test_nor_do_they_in_torch():
    torch = pytest.importorskip("torch")
    plan = engine.trace(total, {"people": declared()}, "alice")
    leaves, structure = engine.graph.nests.flatten(PEOPLE)
    assert_only_b_matches(plan.to_torch()(structure.build(map(torch.tensor, leaves))))


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_keys_that_an_earlier_job_shared_join_with_an_owners(protocol):
    share = engine.trace(lambda table: table, {"table": declared()["alice"]}, engine.SHARED)
    plan = engine.trace(total, {"people": declared(first=engine.SHARED)}, "alice")
    async with cluster(protocol) as parties:
        kept = await run(parties, share, {"alice": {"table": PEOPLE["alice"]}})
        given = {name: {"people": {"alice": table}} for name, table in kept.items()}
        given["bob"]["people"]["bob"] = PEOPLE["bob"]
        assert_only_b_matches((await run(parties, plan, given))["alice"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("ring", [64, 128, 256])
async def test_owners_and_shares_give_the_papers_hash_under_a_salt_for_each_job(protocol, ring):
    rows = np.random.default_rng(0).integers(0, 2**48, (40, 6))
    rows[:2] = [[0], [2**48 - 1]]

    def function(x):
        salt, own = hashed(x)
        return salt, own, emit("hash", emit("conceal", x), salt)

    plan = engine.trace(function, {"x": keyed_input("alice", 40, [])["key"]}, "bob")
    async with cluster(protocol, ring=ring) as parties:
        jobs = [(await run(parties, plan, {"alice": {"x": rows}}))["bob"] for _ in range(2)]
    for salt, own, shared in [*jobs, plan(rows)]:
        assert own.tolist() == shared.tolist() == [by_the_paper(x, salt) for x in rows.tolist()]
        assert 2**31 < salt.max() < 2**32
    assert (jobs[0][0] != jobs[1][0]).mean() > 0.9


@pytest.mark.parametrize("limb", range(6))
def test_rows_that_differ_in_one_bit_collide_no_more_than_by_chance(limb):
    """The top bit of a limb is the worst case for a product modulo a power of two."""
    rows, trials = np.zeros((2, 6), np.int64), 2000
    rows[1, limb] = 2**47
    salts = np.random.default_rng(limb).integers(0, 2**32, (trials, *salt_shape(6)))
    differences = np.array([np.bitwise_xor(*shorten(rows, salt)) for salt in salts])
    bits = (differences[..., None] >> np.arange(48) & 1).reshape(trials, 96) * 2 - 1
    assert abs(bits.mean(0)).max() < 5 / trials**0.5
    assert abs(bits.T @ bits / trials - np.eye(96)).max() < 5.5 / trials**0.5


@pytest.mark.parametrize("protocol", PROTOCOLS[:3])
def test_an_owner_shortens_its_keys_without_a_message(protocol):
    plan = engine.trace(hashed, {"digests": keyed_input("alice", 100, [])["key"]}, "alice")
    cost = plan.cost(protocol=protocol)
    assert (cost.online.bytes, cost.online.rounds, cost.bill) == (0, 0, {})


def test_a_fault_in_a_shared_key_reaches_its_own_hash_only():
    def function(x, wanted):
        return hashed(1 // x)[1][wanted]

    rows = np.array([[1] * 6, [1] * 5 + [0]])
    engine.simulate(lambda x: function(x, 0), rows, ring=64)
    with pytest.raises(engine.RangeError):
        engine.simulate(lambda x: function(x, 1), rows, ring=64)


@pytest.mark.parametrize("version", [1, 2])
async def test_a_saved_plan_runs_and_tells_the_ids_apart(version, tmp_path):
    plan = engine.Plan.load(SAMPLES / f"version-{version}.join.plan")
    assert_only_b_matches(plan(PEOPLE))
    async with cluster() as parties:
        assert_only_b_matches((await run(parties, plan, OWN))["alice"])
    plan.save(tmp_path / "again.plan")
    assert engine.Plan.load(tmp_path / "again.plan").digest == plan.digest


def test_only_a_plan_with_a_join_is_saved_as_version_2(tmp_path):
    for name, version in [("version-1.plan", 1), ("version-1.join.plan", 2)]:
        engine.Plan.load(SAMPLES / name).save(tmp_path / name)
        assert (tmp_path / name).read_bytes()[len(file_format.MAGIC) + 1] == version


def test_a_join_inside_a_saved_loop_is_mended_too():
    assert engine.Plan.load(SAMPLES / "version-1.join-in-loop.plan")(PEOPLE).tolist() == [6, 6]


async def test_keys_that_a_saved_plan_shares_still_join_in_a_later_job():
    """The first plan returns Alice's table as shares, and the second takes it so."""
    share, later = (
        engine.Plan.load(SAMPLES / f"version-1.{x}-keys.plan") for x in ("keeps", "takes")
    )
    short = declared(first=engine.SHARED)
    short["alice"]["key"] = replace(short["alice"]["key"], shape=(3, 2))
    async with cluster() as parties:
        kept = await run(parties, share, {"alice": {"table": PEOPLE["alice"]}})
        given = {name: {"people": {"alice": table}} for name, table in kept.items()}
        given["bob"]["people"]["bob"] = PEOPLE["bob"]
        for plan in later, engine.trace(total, {"people": short}, "alice"):
            assert_only_b_matches((await run(parties, plan, given))["alice"])


def test_a_digest_begins_with_the_hash_that_stored_secrets_hold():
    assert keyed(["b"], {})["key"][0, :2].tolist() == [155370279300249, 129110311127611]


async def test_a_table_may_be_a_constant_of_the_plan():
    plan = engine.trace(lambda bob: total(PEOPLE | {"bob": bob}), {"bob": declared()["bob"]}, "bob")
    async with cluster() as parties:
        assert_only_b_matches((await run(parties, plan, {"bob": {"bob": PEOPLE["bob"]}}))["bob"])


def test_a_saved_plan_that_holds_only_short_hashes_of_a_table_still_finds_its_matches():
    plan = engine.Plan.load(SAMPLES / "version-1.constant-keys.plan")
    assert_only_b_matches(plan(keyed(["a", "b", "b", "d"], PEOPLE["bob"]["columns"], repeats=True)))


def test_a_migrated_plan_is_the_one_that_is_traced_today():
    plans = [engine.Plan.load(SAMPLES / f"version-{n}.join.plan") for n in (1, 2)]
    assert plans[0].digest == plans[1].digest
