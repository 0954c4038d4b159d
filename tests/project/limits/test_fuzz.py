"""Whatever a parser is given, it refuses with its own error or returns something that works.

Checksums are made right again after each mutation, so that the code behind them is reached.
"""

import asyncio
import hashlib
import io
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import msgpack
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import engine
from engine.config.yaml_file import read_yaml
from engine.graph.file_format import MAGIC
from engine.net import frames
from engine.net.link import Link
from engine.preprocessing.store.ledger import LEDGER, peek
from engine.preprocessing.store.material_files import Damaged
from engine.preprocessing.store.store import Store
from engine.preprocessing.store.summary import summary
from engine.runtime.secret import _checksum
from tests.project.limits.fuzzing import ODD, SAMPLES, mutate_bytes, mutate_tree, trials

STORE = SAMPLES / "version-1.stores" / "alice"


def test_frames():
    message = frames.pack_message({"type": "join", "terms": {"a": "b" * 1100}, "n": [1, 2.5, b"x"]})
    short = frames.pack_message({"type": "done", "sent": [[1], {"a": None}]})
    stream = b"".join(
        frames.pack_frame(kind, payload)
        for kind, payload in [(frames.HELLO, short), (frames.HEARTBEAT, b""), (2, message)]
    )
    seen = Counter()
    for rng in trials(2000):
        damaged = mutate_bytes(rng, stream[:70], [b"\xdd", b"\xdf", b"\xd6\xff"]) + stream[70:]
        parser = frames.FrameParser(io.BytesIO(damaged).readinto)
        try:
            while frame := parser.next_frame():
                if frame[0] != frames.HEARTBEAT:
                    seen[type(frames.unpack_message(frame[2]))] += 1
        except frames.Malformed:
            seen["refused"] += 1
    assert seen.keys() == {dict, "refused"}


@pytest.mark.long
async def test_job_messages(monkeypatch):
    """One message of a real job is changed. Every party ends, with a result or with our error."""
    inputs = {"x": engine.Input("alice", 2), "y": engine.Input("bob", 2)}
    plan, post, seen = engine.trace(lambda x, y: x + y, inputs, "bob"), Link.post, Counter()
    for rng in trials(12):
        victim = iter([False] * rng.randrange(4) + [True])

        def mutating_post(link, message, rng=rng, victim=victim):
            if next(victim, False):
                message = mutate_tree(rng, dict(message), [*ODD, b"", bytes(32)])
            post(link, message)

        async with engine.testing.loopback(["alice", "bob"]) as parties:
            with monkeypatch.context() as patch:
                patch.setattr(Link, "post", mutating_post)
                runs = [
                    asyncio.ensure_future(parties[spec.owner].run(plan, {name: np.ones(2)}))
                    for name, spec in inputs.items()
                ]
                # A message for a job or a channel that does not exist is dropped, like a late one.
                done, waiting = await asyncio.wait(runs, timeout=1)
            for run in waiting:
                run.cancel()
            await asyncio.gather(*runs, return_exceptions=True)
        for run in done:
            with suppress(engine.Error):
                run.result()
            seen[run.exception() is None] += 1
    assert seen.keys() == {True, False}


def test_plan_files(tmp_path):
    path, sample = tmp_path / "fuzzed.plan", (SAMPLES / "version-1.plan").read_bytes()
    body, seen = sample[len(MAGIC) + 34 :], Counter()
    tree = msgpack.unpackb(body)
    for rng in trials(100):
        new = (
            mutate_bytes(rng, body) if rng.random() < 0.5 else msgpack.packb(mutate_tree(rng, tree))
        )
        path.write_bytes(MAGIC + b"\0\1" + hashlib.sha256(new).digest() + new)
        try:
            plan = engine.Plan.load(path)
            assert plan.digest in str(plan)  # which compiles it
            seen["compiled"] += 1
        except engine.Error:
            seen["refused"] += 1
    assert len(seen) == 2


def test_secret_files(tmp_path):
    path, sample = tmp_path / "fuzzed.secret", SAMPLES / "version-1.alice.secret"
    tensors, seen = safetensors.numpy.load_file(sample), Counter()
    with safetensors.safe_open(sample, "numpy") as file:
        ((key, text),) = file.metadata().items()
    original = json.loads(text)
    del original["checksum"]
    for rng in trials(300):
        facts, parts = original, dict(tensors)
        if rng.random() < 0.8:
            facts = mutate_tree(rng, original, [*ODD, 10**400])
        else:
            name = rng.choice(sorted(parts))
            parts[name] = np.frombuffer(mutate_bytes(rng, parts[name].tobytes()), np.uint8)
        text = json.dumps({**facts, "checksum": _checksum(facts, parts)})
        content = safetensors.numpy.save(parts, {key: text})
        path.write_bytes(mutate_bytes(rng, content) if rng.random() < 0.2 else content)
        try:
            secret = engine.Secret.load(path)
        except engine.InputError:
            seen["refused"] += 1
            continue
        assert 8 <= secret.settings["fraction_bits"] <= 48
        assert secret.range[0] <= secret.range[1] and repr(secret).isprintable()
        assert secret.party in secret.roster
        seen["loaded"] += 1
    assert len(seen) == 2


def test_ledgers(tmp_path):
    """SQLite itself writes the odd values, so its own checks pass."""
    owner, seen, path = peek(STORE).owner, Counter(), tmp_path / "store"
    for rng in trials(60):
        shutil.rmtree(path, ignore_errors=True)
        shutil.copytree(STORE, path)
        with closing(sqlite3.connect(path / LEDGER)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("INSERT INTO orders SELECT 'a', bill, 2, 8 FROM labels LIMIT 1")
            table = rng.choice(["owner", "lots", "lots", "labels", "orders"])
            rows = database.execute(f"SELECT rowid, * FROM {table}")
            row = rng.choice(rows.fetchall())
            at = rng.randrange(1, len(row))
            value = rng.choice([b"x", *(odd for odd in ODD if not isinstance(odd, list | dict))])
            if str(row[at]).startswith("["):
                value = json.dumps(mutate_tree(rng, json.loads(row[at])))
            column = rows.description[at][0]
            database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [value, row[0]])
        try:
            held = summary(path)
            with closing(Store.open(path, owner.party, owner.roster, owner.protocol)) as store:
                numbers = [*store.cursors().values(), *held.runs.values(), *held.bytes.values()]
                numbers += [n for order in store.unfinished_orders() for n in order[2:]]
                assert all(type(n) is int and n >= 0 for n in numbers)
                assert all(isinstance(name, str) for name in (*store.owner[2:], *held.runs))
            seen["opened"] += 1
        except engine.PreprocessingError:
            seen["refused"] += 1
    assert len(seen) == 2


def test_material_files(tmp_path):
    files, seen = peek(STORE).cursors, Counter()
    for rng in trials(300):
        file, cursor = rng.choice(list(files.items()))
        content, start = file.path(STORE).read_bytes(), len(file._header)
        body = content[start + 32 : start + file._block_bytes]
        cut = rng.choice([8, len(body)])
        body = mutate_bytes(rng, body[:cut]) + body[cut:]
        body = body[: rng.choice([None, None, rng.randrange(len(body))])]
        rest = content[start + file._block_bytes :]
        file.path(tmp_path).write_bytes(file._header + file._digest(body) + body + rest)
        try:
            material = file.read(tmp_path, cursor, file.count)
        except Damaged:
            seen["refused"] += 1
            continue
        layouts = file.kind.layouts(file.party, file.count - cursor)
        assert [array.pack().nbytes for array in material] == [x.nbytes for x in layouts]
        seen["read"] += 1
    assert len(seen) == 2


YAML = b"""%YAML 1.2
---
parties: &all [alice, "b\\x6fb"]
inputs:
  x: &x {owner: alice, range: [0, 1e7], value: !!int 0x1f}
  y: {<<: *x, missing: true}
outputs: *all
"""


@pytest.mark.parametrize("text", ['a: "\\UFFFFFFFF"', 'a: "\\U00110000"', "%YAML 1.9\n---\na: 1"])
def test_yaml_that_the_parser_itself_stumbles_on(text, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(engine.ConfigError):
        read_yaml(tmp_path / "a.yaml")


@pytest.mark.filterwarnings("error")
def test_yaml(tmp_path):
    words = [
        b"\r",
        b"\xc2\x85",
        b"\\U",
        b"\\UFFFFFFFF",
        b"!!float ",
        b"!!bool ",
        b"? ",
        b"|9",
        b"_",
    ]
    path, seen = tmp_path / "fuzzed.yaml", Counter()
    for rng in trials(200):
        path.write_bytes(mutate_bytes(rng, YAML, words))
        try:
            read_yaml(path)
            seen["read"] += 1
        except engine.ConfigError:
            seen["refused"] += 1
    assert len(seen) == 2
