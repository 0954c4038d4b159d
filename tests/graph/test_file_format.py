import hashlib
import random
from dataclasses import dataclass
from pathlib import Path

import msgpack
import numpy as np
import pytest

from engine import nn
from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of
from engine.errors import InputError
from engine.graph import file_format
from engine.graph.file_format import MAGIC
from engine.graph.inputs import PUBLIC, SHARED, Input
from engine.graph.loops import scan
from engine.graph.nests import flatten
from engine.graph.operations import OPERATIONS
from engine.graph.scopes import scope
from engine.graph.tracer import apply, conceal, emit, holds_secret
from engine.library.faults import faulty
from engine.library.functions.scaling import mantissa
from engine.library.sampling import permutation
from engine.library.special import erfc
from engine.stats import ols
from tests.graph.oracle import assert_same, sample

SAMPLE = Path(__file__).parent.parent / "samples" / "version-1.plan"
FOR_TRAINING = {"shuffle", "random", "detach", "exact"}
NORMS = {"norm", "normalise", "logsumexp"}
SCALED = {"solve", "inverse", "cholesky", "determinant", "log_determinant", "least_squares"}
SCALED |= {"product", "running_product", "wide_inner", "exponent", "ldexp", "mantissa", "fault"}
SCALED |= {"tolerance", "eigh", "svd", "qr", "pseudoinverse", "erfc"}
STATISTICAL = {"whiten", "finite", "wide", "factor"}
FUNCTIONS = {"exp2", "log2", "log10", "cbrt", "tan", "arccosh", "radians", "degrees"}
OF_PAIRS = {"hypot", "arctan2", "power"}
HEADER = len(MAGIC) + 2 + 32


@dataclass
class Extremes:
    low: object
    high: object


def everything(x, counts, flags, hide=conceal):
    """What the sample was traced from."""
    with scope("numbers"):
        y = -(hide(x) + counts[0]) * x / 4 - np.maximum(x, 0) @ np.minimum(x.T, 1) @ x
    return {
        "logic": ((y < 1) & (y <= x) | ~(x == 0)) ^ flags ^ np.isnan(x),
        "extremes": Extremes((y.min(), y.argmin()), [y.max(0), y.argmax(1)]),
        "moves": np.concatenate([np.broadcast_to(y.mean(0), (2, 3)), y[::-1, [2, 0, 0]]]),
        "elementary": [np.log(np.exp(x)), np.sqrt(abs(x)), np.sin(x), np.cos(x), np.tanh(x)],
        "layers": [nn.sigmoid(x), nn.gelu(x), nn.softmax(x)],
        "images": nn.max_pool2d(nn.conv2d(x[None], x[None, None], padding=1), 2, padding=1),
        "whole": [np.floor(x).astype(int) // 2 % 3 & counts[0], np.cumsum(x, 1)],
        "order": [np.sort(x), x[:, x.argmax() % 3]],
        "loop": scan(lambda c, row: (c + row.sum(), np.where(flags, row, -np.inf)), 0, y),
    }


def traced():
    inputs = {
        "x": Input("alice", (2, 3), range=[(-5, 5), (-np.inf, 2.5), (-9, 2**70)], missing=True),
        "counts": [Input(SHARED, (3,), int)],
        "flags": Input(PUBLIC, (3,), bool),
    }
    outputs = {"logic": "bob", "extremes": ["alice", "bob"], "moves": SHARED, "loop": "carol"}
    outputs |= dict.fromkeys(["elementary", "layers", "images", "whole", "order"], "bob")
    return trace(everything, inputs, outputs)


def operations_in(graph):
    bodies = [node.attrs["body"] for node in graph.nodes if node.op == "scan"]
    return {node.op for node in graph.nodes}.union(*map(operations_in, bodies))


def assert_computes_everything(plan):
    arguments = sample((2, 3)), [sample(3, int)], np.array([True, False, True])
    assert_same(plan(*arguments), everything(*arguments, hide=lambda x: x))


def test_the_version_1_sample_still_opens():
    plan = Plan.load(SAMPLE)
    assert_computes_everything(plan)
    assert len(operations_in(program_of(plan).graph)) == 52
    assert program_of(plan).inputs == program_of(traced()).inputs
    assert program_of(plan).outputs == program_of(traced()).outputs


def test_chance_survives_a_round_trip(tmp_path):
    def function(x):
        return permutation(x), nn.dropout(emit("detach", emit("exact", x) * 0.0 + 0.5))

    plan = trace(function, {"x": Input("alice", (50,), int)}, "bob")
    assert operations_in(program_of(plan).graph) >= FOR_TRAINING
    plan.save(tmp_path / "a.plan")
    rows, dropped = Plan.load(tmp_path / "a.plan")(np.arange(50))
    assert rows.tolist() != sorted(rows) == list(range(50))
    assert set(dropped.round(9)) == {0, 1}


def scaled(x):
    a, la = x[:, :2] + 9 * np.eye(2), np.linalg
    systems = la.solve(a, x), la.inv(a), la.cholesky(a), la.lstsq(x.T, x[0] + 1)[0]
    products = la.det(a), la.slogdet(a)[1], x.prod(0), x.cumprod(1)
    moments = x.var(0), np.average(x, 1, x * x + 1), np.isclose(x, 1)
    inner = faulty(x > 99, mantissa(x, 0), "singular") if holds_secret(x) else np.frexp(x)[0]
    factors = la.eigvalsh(a), la.svdvals(x), *la.qr(x), la.pinv(x), erfc(x)
    return [*systems, *products, *moments, inner, *factors]


def test_what_is_scaled_inside_survives_a_round_trip(tmp_path):
    plan, x = trace(scaled, {"x": Input("alice", (2, 3))}, "bob"), sample((2, 3))
    assert operations_in(program_of(plan).graph) >= SCALED
    plan.save(tmp_path / "a.plan")
    for got, wanted in zip(Plan.load(tmp_path / "a.plan")(x), scaled(x), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-12, 1e-14)


@pytest.mark.parametrize("function", [erfc, np.linalg.pinv, lambda x: np.polyfit(x[0], x[1], 1)])
def test_what_earlier_releases_lack_is_version_4(tmp_path, function):
    trace(lambda x: function(x), {"x": Input("alice", (2, 3))}, "bob").save(tmp_path / "a.plan")
    assert 4 in (tmp_path / "a.plan").read_bytes()[len(MAGIC) : len(MAGIC) + 2]


def fitted(x):
    return ols(x[0], apply("factor", x[1], terms=3)).params


def test_a_fit_survives_a_round_trip(tmp_path):
    plan, x = trace(fitted, {"x": Input("alice", (2, 3), np.float32)}, "bob"), sample((2, 3))
    assert operations_in(program_of(plan).graph) >= STATISTICAL
    plan.save(tmp_path / "a.plan")
    loaded = Plan.load(tmp_path / "a.plan")
    np.testing.assert_allclose(loaded(x), [x[0] @ x[1] / (x[1] @ x[1])], 1e-12)
    assert "ring 256" in str(loaded)


def test_norms_survive_a_round_trip(tmp_path):
    def function(x):
        return nn.layer_norm(x, 3, eps=0.25), np.linalg.norm(x, axis=0), nn.log_softmax(x)

    plan, x = trace(function, {"x": Input("alice", (2, 3))}, "bob"), sample((2, 3))
    assert operations_in(program_of(plan).graph) >= NORMS
    plan.save(tmp_path / "a.plan")
    loaded = Plan.load(tmp_path / "a.plan")
    assert_same(loaded(x), function(x))
    assert loaded.digest == plan.digest


def test_functions_survive_a_round_trip(tmp_path):
    def function(x):
        results = [getattr(np, name)(x) for name in sorted(FUNCTIONS)]
        return results + [getattr(np, name)(x, x[0]) for name in sorted(OF_PAIRS)]

    plan, x = trace(function, {"x": Input("alice", (2, 3))}, "bob"), abs(sample((2, 3))) + 1
    assert operations_in(program_of(plan).graph) >= FUNCTIONS | OF_PAIRS
    plan.save(tmp_path / "a.plan")
    assert_same(Plan.load(tmp_path / "a.plan")(x), function(x))


def test_every_operation_survives_a_round_trip(tmp_path):
    plan = traced()
    assert operations_in(program_of(plan).graph) == set(OPERATIONS).difference(
        FOR_TRAINING,
        SCALED,
        STATISTICAL,
        NORMS,
        FUNCTIONS,
        OF_PAIRS,
        {"hash", "sort_rows", "match"},
    )
    plan.save(tmp_path / "a.plan")
    loaded = Plan.load(tmp_path / "a.plan")
    assert_computes_everything(loaded)
    assert loaded.digest == plan.digest
    first = next(node for node in program_of(loaded).graph.nodes if node.op == "conceal")
    assert (first.scope, first.line.file) == ("numbers", "test_file_format.py")
    assert str(Path(__file__).parent).encode() not in (tmp_path / "a.plan").read_bytes()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.plan"
    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(InputError, match="No space left"):
        traced().save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_paths_that_do_not_work(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "a.plan"):
        with pytest.raises(InputError, match="Cannot save"):
            traced().save(path)
        with pytest.raises(InputError, match="Cannot read"):
            Plan.load(path)


def load(tmp_path, content):
    (tmp_path / "a.plan").write_bytes(content)
    return Plan.load(tmp_path / "a.plan")


def test_damage_truncation_and_newer_versions_are_refused(tmp_path, monkeypatch):
    content = SAMPLE.read_bytes()
    for at in [*range(HEADER), *range(HEADER, len(content), 97)]:
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in (content[:at], flipped):
            with pytest.raises(InputError, match=r"not a plan|damaged|version 257"):
                load(tmp_path, damaged)
    with pytest.raises(InputError, match=r"version 5.*Upgrade"):
        load(tmp_path, MAGIC + b"\0\5" + content[len(MAGIC) + 2 :])
    monkeypatch.setattr(file_format, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        Plan.load(SAMPLE)


def sample_body():
    return msgpack.unpackb(SAMPLE.read_bytes()[HEADER:])


def with_valid_checksum(data):
    body = msgpack.packb(data)
    return MAGIC + b"\0\1" + hashlib.sha256(body).digest() + body


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        (0, "launch", "no operation 'launch'"),
        (1, [500], "before it is made"),
        (2, [[[2, 4], "real"]], "does not follow"),
        (4, "two\nlines", "malformed"),
    ],
)
def test_nodes_are_checked_again(tmp_path, field, value, cause):
    data = sample_body()
    data["graph"][1][0][field] = value
    with pytest.raises(InputError, match=cause):
        load(tmp_path, with_valid_checksum(data))


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from places(data[key])


def nearest_to_ones(spec):
    """A wrong field may be a valid range that leaves 1 out."""
    low, high = np.array(spec.range or [(1, 1)], float).T
    return np.ones(spec.shape).clip(low, high).reshape(spec.shape)


@pytest.mark.long
def test_a_wrong_field_is_refused_or_leaves_a_plan_that_works(tmp_path):
    rng = random.Random(0)
    wrong = [None, True, -1, 0, 1, 2**63, 1.5, "", "real", "class", b"x", [], [0], [[]], {}]
    data, refused = sample_body(), 0
    for container, key in rng.choices(list(places(data)), k=600):
        right, container[key] = container[key], rng.choice(wrong)
        try:
            plan = load(tmp_path, with_valid_checksum(data))
        except InputError:
            refused += 1
        else:
            program = program_of(plan)
            ones = list(map(nearest_to_ones, program.specs))
            results = flatten(plan(**program.argument_structure.build(ones)))[0]
            assert [np.shape(x) for x in results] == [out.type.shape for out in program.outputs]
            assert plan.digest in str(plan)
        container[key] = right
    assert refused > 450


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ([[0, [[[2, 3], "real"], bytes(48)]]], "no public input"),
        ([[-1, [[[3], "boolean"], bytes(3)]]], "no public input"),
        ([[1, [[[3], "real"], bytes(24)]]], "flags is not boolean"),
        ([[1, [[[2], "boolean"], bytes(2)]]], r"flags has shape \(2,\)"),
        ([[1, [[[3], "boolean"], bytes(3)]]] * 2, "malformed"),
        (None, "malformed"),
    ],
)
def test_state_is_checked_again(tmp_path, state, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, with_valid_checksum(sample_body() | {"state": state}))
