"""Past each limit of docs/limits.md comes a refusal that names it, in little memory."""

import asyncio
import hashlib
import struct

import msgpack
import numpy as np
import pytest

import engine
from engine.config.yaml_file import read_yaml
from engine.graph import file_format
from engine.net import frames
from engine.runtime.jobs import table
from tests.project.limits.fuzzing import memory_below

# Lists within lists, each of which claims a million items.
HOLLOW = (b"\xdd" + struct.pack(">I", 10**6)) * 1000 + bytes(10**6)


def plan_file(path, body):
    path.write_bytes(file_format.MAGIC + b"\0\1" + hashlib.sha256(body).digest() + body)
    return path


@pytest.mark.parametrize("kind", frames.MAX_PAYLOAD)
def test_a_frame_is_refused_by_its_header(kind):
    def read_into(buffer):
        frames.HEADER.pack_into(buffer, 0, kind, 0, frames.MAX_PAYLOAD[kind] + 1)
        return frames.HEADER.size

    with memory_below(1), pytest.raises(frames.Malformed, match="over the limit"):
        frames.FrameParser(read_into).next_frame()


@pytest.mark.parametrize(
    "packed",
    [
        HOLLOW,
        b"\x81\xa1a" + b"\x91" * 10**5 + b"\0",
        b"\x81\xa1a\xc7\0\1",
        b"\x81\xa1a\xd6\xff1234",
    ],
    ids=["hollow", "deep", "extension", "timestamp"],
)
def test_msgpack_cannot_ask_for_more_than_it_brings(packed, tmp_path):
    with memory_below(8), pytest.raises(frames.Malformed):
        frames.unpack_message(packed)
    with memory_below(8), pytest.raises(engine.InputError, match="malformed"):
        engine.Plan.load(plan_file(tmp_path / "a.plan", packed))


def test_a_plan_of_too_many_items(tmp_path, monkeypatch):
    monkeypatch.setattr(file_format, "MAX_ITEMS", 10_000)
    path = plan_file(tmp_path / "a.plan", msgpack.packb([[{}] * 1000] * 1000))
    with memory_below(8), pytest.raises(engine.InputError, match="over 10,000 items"):
        engine.Plan.load(path)


def test_a_plan_file_that_is_too_large_is_not_read(tmp_path):
    with plan_file(tmp_path / "a.plan", b"").open("ab") as file:
        file.truncate(2**31)
    with memory_below(1), pytest.raises(engine.InputError, match="limit of 1 GiB"):
        engine.Plan.load(tmp_path / "a.plan")


def nested(x, depth):
    if not depth:
        return x * x
    return engine.scan(lambda carry, _: (nested(carry, depth - 1) + 1, None), x, length=9)[0]


def scoped(x):
    with engine.scope("a/" * 50_000):
        return x * x


@pytest.mark.parametrize(
    ("function", "shape", "cause"),
    [
        (lambda x: x * x, 2**36, r"2\^34 elements"),
        (lambda x: np.broadcast_to(x, (2**36, 2)) * x, 2, r"2\^34 elements"),
        (lambda x: np.argmax(x), 2**30, r"argmax would list over 2\^26"),
        (lambda x: np.sort(x), 2**30, r"sort would list over 2\^26"),
        (lambda x: nested(x, 15), 2, "262,144 operations"),
        (scoped, 2, "1,024 characters"),
    ],
)
def test_a_small_plan_file_cannot_ask_for_endless_work(
    function, shape, cause, tmp_path, monkeypatch
):
    plan, path = engine.trace(function, {"x": engine.Input("alice", shape)}, "bob"), tmp_path / "a"
    with pytest.raises(engine.InputError, match=cause):
        plan.save(path)
    with monkeypatch.context() as patch:
        patch.setattr(file_format, "_check_work", lambda program: None)
        plan.save(path)
    with memory_below(8), pytest.raises(engine.InputError, match=cause):
        engine.Plan.load(path)


def test_a_constant_cannot_be_broadcast_without_bound(tmp_path):
    path = tmp_path / "a.plan"
    engine.trace(lambda x: x + 1.5, {"x": engine.Input("alice", ())}, "bob").save(path)
    body = msgpack.unpackb(path.read_bytes()[len(file_format.MAGIC) + 34 :])
    body["graph"][1][1:] = [["broadcast", [1], [[[2**30], "real"]], {}, "", "", 0]]
    with (
        memory_below(8),
        pytest.raises(engine.InputError, match=r"broadcast would list over 2\^26"),
    ):
        engine.Plan.load(plan_file(path, msgpack.packb(body)))


def test_a_loop_costs_no_more_to_check_for_being_long(tmp_path):
    def long(x):
        return engine.scan(lambda carry, _: (carry * x, None), x, length=2**40)[0]

    engine.trace(long, {"x": engine.Input(engine.SHARED, 2)}, "bob").save(tmp_path / "a.plan")
    with memory_below(16):
        assert engine.Plan.load(tmp_path / "a.plan").cost(protocol="3pc").online.rounds > 2**40


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * (2**20 + 1), "larger than 1 MiB"),
        ("a: " + "[" * 33 + "]" * 33, "more than 32 deep"),
        ("- " * 10**5, "more than 32 deep"),
        ("a: &a [*a]", "contains itself"),
        (
            "k0: &k0 {a: x}\n"
            + "".join(f"k{n + 1}: &k{n + 1} {{<<: [{f'*k{n}, ' * 9}]}}\n" for n in range(12)),
            "more than 200,000 entries",
        ),
    ],
    ids=["size", "nesting", "endless nesting", "cycle", "merges"],
)
def test_yaml(text, cause, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with memory_below(16), pytest.raises(engine.ConfigError, match=cause):
        read_yaml(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("limit", "error", "cause"),
    [
        ("MAX_OPEN_JOBS", engine.InputError, "at most 3 jobs open"),
        ("MAX_UNCLAIMED", engine.PeerError, "bob has too many jobs waiting"),
    ],
)
async def test_one_job_too_many_is_refused_and_the_others_run(limit, error, cause, monkeypatch):
    monkeypatch.setattr(table, limit, 3)
    plan = engine.trace(lambda x: x + 1, {"x": engine.Input("alice", ())}, "bob")
    plan.cost(protocol="2pc")  # Compiled now, so that jobs open in the order of their calls.
    async with engine.testing.loopback(["alice", "bob"]) as parties:
        alice, bob = parties.values()
        runs = [asyncio.ensure_future(alice.run(plan, {"x": n}, job=str(n))) for n in range(4)]
        (refused,), _ = await asyncio.wait(runs, return_when=asyncio.FIRST_COMPLETED)
        with pytest.raises(error, match=cause):
            refused.result()
        for n, run in enumerate(runs):
            if run is not refused:
                assert await bob.run(plan, {}, job=str(n)) == n + 1
                await run
