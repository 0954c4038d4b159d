import asyncio
import json
import shutil
import ssl
from datetime import UTC, datetime
from hashlib import sha256
from unittest.mock import patch

import numpy as np
import pytest

import engine
from engine.runtime.audit import noting
from engine.runtime.party import session_of
from engine.workflows import Shards
from tests.runtime.test_connect import config, take_part  # noqa: F401
from tests.runtime.trio import (
    GIVEN,
    NAMES,
    PRODUCT,
    ROOT,
    X,
    Y,
    assert_working,
    outcomes,
    plan_of,
    run_all,
    start,
    under_way,
)

SAMPLE = ROOT / "tests/samples/version-1.audit"
VARYING = {"start", "end", "id", "certificate", "peers", "plan"}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs/audit"


@pytest.fixture
async def parties(file):
    async with engine.testing.loopback(NAMES, audit=file, wait=10) as parties:
        yield parties


def read(file, party=None):
    lines = map(json.loads, file.read_text().splitlines())
    return [line for line in lines if party in (None, line["party"])]


def endings(file, job):
    lines = (line for line in read(file) if line["job"] == job)
    return {x["party"]: (x["ending"], x["by"], x["error"]) for x in lines}


def steady(line):
    return {key: type(value) if key in VARYING else value for key, value in line.items()}


async def test_a_run_says_who_what_and_when(config, file):  # noqa: F811
    before = datetime.now(UTC).replace(microsecond=0)
    await asyncio.gather(*(take_part(config, name, audit=file) for name in NAMES))
    prints = {}
    for name, member in config["parties"].items():
        with open(member["certificate"]) as pem:
            prints[name] = sha256(ssl.PEM_cert_to_DER_cert(pem.read())).digest().hex(":").upper()
    [line] = read(file, "alice")
    assert line["certificate"] == prints.pop("alice") and line["peers"] == prints
    assert (line["kind"], line["plan"], line["ending"]) == ("run", PRODUCT.digest, "success")
    assert line["inputs"]["y"] == {"owner": "bob", "shape": [3]}
    assert line["outputs"] == {"result": {"to": ["carol"], "shape": [3]}}
    began, ended = (datetime.fromisoformat(line[key]) for key in ("start", "end"))
    assert before <= began <= ended <= datetime.now(UTC)
    assert [other["id"] for other in read(file)] == [line["id"]] * 3 and line["id"]
    assert file.stat().st_mode & 0o777 == 0o600


async def test_the_sample_is_what_is_written_and_can_be_added_to(file):
    shutil.copy(SAMPLE, file)
    sample = read(file)
    async with engine.testing.loopback(NAMES, audit=file) as parties:
        await jobs_of_the_sample(parties)
    assert file.read_bytes().startswith(SAMPLE.read_bytes())
    assert [*map(steady, read(file, "alice"))] == [*map(steady, sample)] * 2
    assert [line["kind"] for line in sample] == ["run", "reveal", "preprocess", "run"]
    assert [line["approved"] for line in sample] == [None, *["ab" * 32] * 3]


async def jobs_of_the_sample(parties):
    secrets = await run_all(parties, plan_of(lambda x, y: x * y, engine.SHARED))
    with noting(approved="ab" * 32):
        await asyncio.gather(
            *(parties[n].reveal(x, "bob") for n, x in zip(NAMES, secrets, strict=True))
        )
        with noting(contributors={"acme": ":".join(["AC"] * 32)}, left_out=["birch"]):
            await asyncio.gather(*(party.preprocess(PRODUCT) for party in parties.values()))
            await run_all(parties, given={"alice": {"x": X}})


async def test_lines_do_not_depend_on_values_even_if_the_result_is_faulty(parties, file):
    huge = {"alice": {"x": X * 1e25}, "bob": {"y": Y * 1e25}}
    *_, fine = await run_all(parties, job="job")
    *_, faulty = await run_all(parties, given=huge, job="job")
    assert isinstance(fine, np.ndarray) and isinstance(faulty, engine.RangeError)
    for name in NAMES:
        first, second = read(file, name)
        assert steady(first) == steady(second) and first["ending"] == "success"


async def test_no_text_of_an_error_is_kept(parties, file):
    def progress(_):
        raise ValueError("a pay of 48213.77")

    await run_all(parties, job="job", progress=progress)
    assert endings(file, "job") == {
        "alice": ("failed", "carol", "PeerError"),
        "bob": ("failed", "carol", "PeerError"),
        "carol": ("failed", "carol", "ValueError"),
    }
    assert "48213.77" not in file.read_text()


async def test_a_refusal_and_a_mismatch_move_no_share(parties, file):
    await run_all(parties, given={"alice": {"x": X}, "bob": {"y": Y[:2]}}, job="short")
    assert endings(file, "short") == {
        "alice": ("refused", "bob", "PeerError"),
        "bob": ("refused", "bob", "InputError"),
        "carol": ("refused", "bob", "PeerError"),
    }
    plans = [PRODUCT, PRODUCT, plan_of(lambda x, y: x + y)]
    await outcomes(*(start(parties, n, p, "odd") for n, p in zip(NAMES, plans, strict=True)))
    assert endings(file, "odd") == dict.fromkeys(NAMES, ("mismatch", None, "MismatchError"))
    assert [line["id"] for line in read(file)] == [None] * 6


async def test_a_declined_job_is_refused_also_for_one_who_only_hears_of_it(parties, file):
    runs = [start(parties, name, job="job") for name in ("alice", "carol")]
    request = await anext(parties["bob"].requests(PRODUCT))
    with patch.object(session_of(parties["bob"]).links["alice"], "post"):
        request.decline()
    await outcomes(*runs)
    await session_of(parties["bob"]).audit.written()
    assert {told[:2] for told in endings(file, "job").values()} == {("refused", "bob")}
    assert len(read(file)) == 3


async def test_a_cancellation_and_a_lost_peer(parties, file):
    tasks = await under_way(parties, "first")
    tasks[1].cancel()
    await outcomes(*tasks)
    await session_of(parties["bob"]).audit.written()
    assert [told[:2] for told in endings(file, "first").values()] == [("cancelled", "bob")] * 3
    tasks = await under_way(parties, "second")
    parties.kill("carol")
    await outcomes(*tasks)
    told = endings(file, "second")
    assert told["alice"] == told["bob"] == ("peer lost", "carol", "PeerError")


async def test_a_withdrawal_before_any_job(config, file):  # noqa: F811
    bob = take_part(config, "bob", audit=file, rign=64)
    await outcomes(take_part(config, "alice", audit=file), bob, take_part(config, "carol"))
    told = endings(file, None)
    assert told["bob"] == ("refused", "bob", "ConfigError") and told["alice"][1] == "bob"
    assert [line["kind"] for line in read(file)] == ["connect"] * 2


async def test_a_party_without_its_file_withdraws(config, file):  # noqa: F811
    bob = take_part(config, "bob", audit=file / "nowhere")
    alice, bob, _ = await outcomes(take_part(config, "alice"), bob, take_part(config, "carol"))
    assert isinstance(bob, engine.ConfigError) and "Cannot write the audit file" in str(bob)
    assert str(alice) == "bob withdrew before the parties were connected."


async def test_only_an_audit_file_is_added_to(file):
    file.write_text("pay\n100\n")
    for path, text in (file, "not an audit file"), (file.parent, "regular file"), (True, "path"):
        with pytest.raises(engine.ConfigError, match=text):
            async with engine.testing.loopback(NAMES, audit=path):
                pass
    assert file.read_text() == "pay\n100\n"


@pytest.mark.parametrize("kept", [5, 200])
async def test_a_torn_line_does_not_spoil_the_next(file, kept):
    file.write_bytes(torn := SAMPLE.read_bytes()[:kept])
    async with engine.testing.loopback(NAMES, audit=file) as parties:
        await assert_working(parties)
    first, *rest = file.read_bytes().splitlines()
    assert first == torn and sorted(json.loads(line)["party"] for line in rest) == NAMES


async def test_a_file_that_fails_later_loses_no_result_and_no_line(parties, file, caplog):
    shutil.rmtree(file.parent)
    await assert_working(parties, "kept")
    assert '"job":"kept"' in caplog.text
    assert all(isinstance(x, engine.ConfigError) for x in await run_all(parties, job="held"))
    file.parent.mkdir()
    await assert_working(parties, "next")
    told = [(line["job"], line["ending"]) for line in read(file, "bob")]
    assert told == [("kept", "success"), ("held", "refused"), ("next", "success")]


async def test_the_dealer_is_among_the_peers(file):
    async with engine.testing.loopback(NAMES[:2], audit=file, protocol="2pc-dealer") as parties:
        plan = plan_of(lambda x, y: x * y, "bob")
        await asyncio.gather(*(start(parties, name, plan) for name in parties))
    [alice], [bob] = read(file, "alice"), read(file, "bob")
    assert alice["peers"] == {"bob": bob["certificate"], "dealer": bob["peers"]["dealer"]}


@pytest.mark.long
def test_the_party_records_what_its_workers_did(file, tmp_path):
    pytest.importorskip("ray")
    inputs = {"x": engine.Input("alice", 3), "y": engine.Input("bob", 3)}
    shards = Shards(lambda x, y: x @ y, inputs, "bob", count=2, split=["x", "y"], combine="sum")
    workers = engine.ray_workers(2, dict.fromkeys(GIVEN, "127.0.0.1"))

    async def take_turns(party):
        await shards.preprocess(party, workers=workers)
        return await shards.run(party, GIVEN[party.name], workers=workers)

    async def both():
        async with engine.testing.loopback(GIVEN, store=tmp_path, audit=file) as parties:
            return await asyncio.gather(*map(take_turns, parties.values()))

    assert asyncio.run(both())[1] == pytest.approx(X @ Y)
    lines = read(file, "alice")
    assert {line["ending"] for line in lines} == {"success"}
    kinds = {"announce", "preprocess", "piece", "material", "shard", "run"}
    assert {line["kind"] for line in lines} == kinds
    done = [line for line in lines if line["kind"] == "shard"]
    assert sorted(line["inputs"]["x"]["shape"] for line in done) == [[1], [2]]
    assert [line["outputs"]["result"]["to"] for line in done] == [["shared"]] * 2
