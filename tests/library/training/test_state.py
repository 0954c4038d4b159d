"""Public state in a plan, secret state across restarts, and plans that travel."""

import asyncio
import json
from pathlib import Path

import numpy as np
import pytest

import engine
from engine import PUBLIC, SHARED, Input, InputError, MismatchError, Plan, Secret, nn, train
from engine.graph.nests import flatten
from tests.library.training.plans import ROWS, START, TARGETS, error, fitting
from tests.runtime.trio import NAMES, outcomes, python

SAMPLE = Path(__file__).parents[2] / "samples" / "version-1.training.plan"
X = np.array([1.0, 2.0])
LAYER = {"w": [3.0, 4.0], "b": 1}


def affine(x, layer):
    return x @ layer["w"] + layer["b"]


def with_state(layer=LAYER, owner="alice", to="bob"):
    return engine.trace(affine, {"x": Input(owner, 2)}, to, state={"layer": layer})


def run(parties, plan, given):
    return outcomes(*(party.run(plan, given.get(name)) for name, party in parties.items()))


def test_state_is_a_default_that_is_saved_shown_and_digested(tmp_path):
    with_state().save(tmp_path / "a.plan")
    for plan in (with_state(), Plan.load(tmp_path / "a.plan")):
        assert plan(X) == plan(X, **plan.state) == 12
        assert plan(X, {"b": 5}) == 16
        assert plan.state["layer"]["w"].tolist() == [3, 4]
        assert plan.state["layer"]["b"].dtype == np.int64
        assert "layer.w  real (2,)  [3.0, 4.0]" in str(plan).split("Public values:")[1]
        assert plan.digest == with_state().digest != with_state(LAYER | {"b": 2}).digest


def test_state_cannot_be_changed_from_outside():
    w = np.array([3.0, 4.0])
    plan = with_state({"w": w, "b": 1})
    w[:] = plan.state["layer"]["b"] = 0
    with pytest.raises(ValueError, match="read-only"):
        plan.state["layer"]["w"][0] = 0
    assert plan(X) == 12


def test_a_declared_input_may_have_state_in_part():
    inputs = {"x": Input("alice", 2), "layer": {"w": Input("bob", 2), "b": Input(PUBLIC, ())}}
    plan = engine.trace(affine, inputs, "bob", {"layer": {"b": 1}})
    assert plan.state == {"layer": {"w": None, "b": 1.0}}
    assert plan(X, {"w": X}) == 6
    with pytest.raises(InputError, match=r"Missing input: layer\.w\."):
        plan(X)
    assert engine.trace(affine, inputs, "bob").state == {}


async def test_parties_use_the_defaults_and_must_agree_on_others():
    plan, other = with_state(), {"layer": {"b": 5}}
    async with engine.testing.loopback(NAMES) as parties:
        assert await run(parties, plan, {"alice": {"x": X}}) == [None, 12, None]
        given = {"alice": {"x": X, **other}, "bob": other}
        for refusal in await run(parties, plan, given):
            assert isinstance(refusal, MismatchError) and "layer.b" in str(refusal)
        assert await run(parties, plan, given | {"carol": other}) == [None, 16, None]


def test_compare_uses_the_defaults():
    assert engine.compare(with_state(), {"x": X}).line is None
    assert (
        "overflows" in engine.compare(with_state({"w": [1.9e28, 1.9e28], "b": 1}), {"x": X}).cause
    )


@pytest.mark.parametrize(
    ("owner", "state", "message"),
    [
        ("alice", {"x": X}, "x belongs to alice.*plan file, which is public.*SHARED input"),
        (SHARED, {"x": X}, "x is shared.*plan file, which is public"),
        (PUBLIC, {"x": [1, 2, 3]}, r"x has shape \(3,\)"),
        (PUBLIC, {"x": [1, 20]}, r"x\[1\] is outside"),
        (PUBLIC, {"layer": {"w": "text"}}, r"layer\.w must hold numbers"),
        (PUBLIC, {"layer": {"w": [np.nan]}}, r"layer\.w\[0\] is NaN"),
        (PUBLIC, {"layers": 1}, "no parameter 'layers'"),
        (PUBLIC, [1], "state must be a dict"),
    ],
)
def test_bad_state_is_refused(owner, state, message):
    with pytest.raises(InputError, match=message):
        engine.trace(lambda x, layer=None: x, {"x": Input(owner, 2, range=(0, 9))}, "bob", state)


def test_a_secret_is_neither_state_nor_a_clear_input():
    secret = Secret.load(SAMPLE.with_name("version-1.alice.secret"))
    with pytest.raises(InputError, match=r"state\.layer\.w is a Secret.*SHARED input"):
        with_state({"w": secret, "b": 1})
    with pytest.raises(InputError, match=r"Input layer\.w: A Secret"):
        with_state()(X, {"w": secret})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": ROWS.T}, r"x has shape \(3, 8\), not the declared \(8, 3\)"),
        ({"x": {"rows": ROWS}}, "x is declared as one array, not a dict"),
        ({"x": ROWS * 1j}, "x is complex"),
        ({"y": ["a"] * 8}, "y must hold numbers, not text"),
        ({"y": None}, "Missing input: y"),
        ({"weights": [1, 2]}, "weights is declared as a dict, not a list"),
        ({"weights": {"layers": {}}}, r"no input weights\.layers.*layer"),
        ({"weights": {"layer": {"b": [1]}}}, r"weights\.layer\.b has shape \(1,\)"),
        ({"rate": 1}, "no input rate"),
    ],
)
def test_a_wrong_call_names_the_argument_and_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        Plan.load(SAMPLE)(**{"x": ROWS, "y": TARGETS} | change)


async def test_bound_roles_run_under_their_new_names():
    plan = with_state(to=["alice", "bob"])
    assert plan.bind(alice="bob", bob="alice").digest == with_state(LAYER, "bob", NAMES[:2]).digest
    assert plan.bind().digest == plan.digest
    bound = with_state(owner="data-holder").bind({"data-holder": "north"}, bob="south")
    async with engine.testing.loopback(["north", "south", "west"]) as parties:
        assert await run(parties, bound, {"north": {"x": X}}) == [None, 12, None]


@pytest.mark.parametrize(
    ("roles", "names", "message"),
    [
        (None, {"alcie": "north"}, "no role 'alcie'.*alice"),
        (None, {SHARED: "north"}, "no role 'shared'"),
        ({1: "north"}, {}, "no role 1"),
        (None, {"alice": "bob"}, "bob would play both alice and bob"),
        (None, {"alice": "north", "bob": "north"}, "north would play both"),
        ({"alice": "north"}, {"alice": "south"}, "bound twice"),
        (["north"], {}, "takes a dict"),
        *((None, {"bob": name}, "Cannot bind bob") for name in (PUBLIC, SHARED, "dealer", "", 1)),
    ],
)
def test_bad_bindings_are_refused(roles, names, message):
    with pytest.raises(InputError, match=message):
        with_state().bind(roles, **names)


ELSEWHERE = """
import asyncio, json, sys
import numpy as np
import engine

plan = engine.Plan.load("a.plan").bind(alice="north", bob="south")
x, y = np.load("x.npy"), np.load("y.npy")

async def main():
    own = {"north": {"x": x}, "south": {"y": y}, "west": {}}
    async with engine.testing.loopback(own) as parties:
        return await asyncio.gather(*(parties[name].run(plan, own[name]) for name in own))

losses = [plan(x, y)["loss"], asyncio.run(main())[1]["loss"]]
assert "tests" not in sys.modules
print(json.dumps(losses))
"""


@pytest.mark.long
def test_a_saved_training_loop_runs_without_its_source(tmp_path):
    fitting().save(tmp_path / "a.plan")
    np.save(tmp_path / "x.npy", ROWS)
    np.save(tmp_path / "y.npy", TARGETS)
    done = python("-c", ELSEWHERE, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert max(json.loads(done.stdout)) < error(START, ROWS, TARGETS) / 2


def test_the_training_sample_still_opens():
    plan = Plan.load(SAMPLE)
    assert plan.state["lr"] == 0.1
    result = plan(ROWS, TARGETS)
    assert result["loss"] == pytest.approx(error(result["weights"], ROWS, TARGETS))
    assert result["loss"] < error(START, ROWS, TARGETS) / 2


def test_training_a_cnn_fits_in_a_plan_file(tmp_path):
    shapes = {"a": (16, 1, 5, 5), "b": (32, 16, 5, 5), "c": (512, 100), "d": (100, 10)}
    adam = train.Adam()

    def loss(w, x, y):
        for name in "ab":
            x = nn.max_pool2d(nn.relu(nn.conv2d(x, w[name])), 2)
        hidden = nn.dropout(nn.relu(x.reshape(len(x), -1) @ w["c"]))
        return nn.cross_entropy(hidden @ w["d"], y)

    def fit(w, x, y):
        def step(carry, batch):
            return adam.step(carry[0], engine.grad(loss)(carry[0], *batch), carry[1]), None

        def epoch(carry, _):
            return engine.scan(step, carry, train.minibatches((x, y), 128))[0], None

        return engine.scan(epoch, (w, adam.init(w)), length=20)[0]

    inputs = {"x": Input("alice", (60_000, 1, 28, 28)), "y": Input("bob", 60_000, int)}
    inputs["w"] = {name: Input(SHARED, shape) for name, shape in shapes.items()}
    plan = engine.trace(fit, inputs, SHARED)
    plan.save(tmp_path / "a.plan")
    assert Plan.load(tmp_path / "a.plan").digest == plan.digest


ADAM = train.Adam(0.1)
FIRST = {"weights": START, "optimiser": ADAM.init(START)}
LEAVES, NEST = flatten(FIRST)
DATA = {"alice": {"x": ROWS}, "bob": {"y": TARGETS}}


def one_round(model, x, y):
    slopes = engine.grad(error)(model["weights"], x, y)
    weights, optimiser = ADAM.step(model["weights"], slopes, model["optimiser"])
    return {"weights": weights, "optimiser": optimiser}


@pytest.fixture(scope="module")
def plans():
    """The first round, from public state, and every later one, from secret state."""
    data = {"x": Input("alice", (8, 3)), "y": Input("bob", 8)}
    model = NEST.build(Input(SHARED, leaf.shape) for leaf in LEAVES)
    return (
        engine.trace(one_round, data, SHARED, {"model": FIRST}),
        engine.trace(one_round, data | {"model": model}, SHARED),
    )


async def start_and_run(plan, models=None, names=NAMES, **settings):
    """A cluster of its own, with new keys and connections, for one round."""
    given = {name: DATA.get(name, {}) for name in names}
    if models:
        given = {n: given[n] | {"model": model} for n, model in zip(names, models, strict=True)}
    async with engine.testing.loopback(names, **settings) as parties:
        return await run(parties, plan, given)


def through_files(model, folder):
    secrets = flatten(model)[0]
    paths = [folder / f"{secret.party}.{at}.secret" for at, secret in enumerate(secrets)]
    for secret, path in zip(secrets, paths, strict=True):
        secret.save(path)
    return NEST.build(map(Secret.load, paths))


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize(("protocol", "names"), [("3pc", NAMES), ("2pc-dealer", NAMES[:2])])
@pytest.mark.long
async def test_secret_state_survives_restarts(plans, protocol, names, checks, tmp_path):
    settings, models, expected = {"protocol": protocol, "checks": checks}, None, FIRST
    for plan in (plans[0], plans[1], plans[1]):
        models = await start_and_run(plan, models, names, **settings)
        models = [through_files(model, tmp_path) for model in models]
        expected = one_round(expected, ROWS, TARGETS)
    async with engine.testing.loopback(names, **settings) as parties:
        for wanted, *parts in zip(*(flatten(m)[0] for m in (expected, *models)), strict=True):
            opened = await asyncio.gather(*(parties[s.party].reveal(s, "alice") for s in parts))
            np.testing.assert_allclose(opened[0], wanted, atol=1e-5)


async def test_state_that_does_not_belong_together_is_refused(plans):
    first, later = plans
    models, rerun = await start_and_run(first), await start_and_run(first)
    advanced = await start_and_run(later, models)
    alice, bob, carol = models
    moments = carol["optimiser"]
    swapped = moments | {"sums": moments["squares"], "squares": moments["sums"]}
    for wrong in (rerun[2], advanced[2], carol | {"optimiser": swapped}):
        for refusal in await start_and_run(later, [alice, bob, wrong]):
            assert isinstance(refusal, MismatchError) and "Secret for model." in str(refusal)

    *others, own = await start_and_run(later, [alice, bob, bob])
    assert isinstance(own, InputError) and "bob's part, and this is carol" in str(own)
    assert all(isinstance(other, engine.PeerError) for other in others)

    for change in ({"checks": False}, {"ring": 64}, {"fraction_bits": 70}, {"protocol": "clear"}):
        for refusal in await start_and_run(later, models, **change):
            assert isinstance(refusal, MismatchError) and next(iter(change)) in str(refusal)

    strangers = await start_and_run(first, names=["alice", "bob", "west"])
    refusals = await start_and_run(later, [alice, bob, strangers[2]], ["alice", "bob", "west"])
    assert all(isinstance(refusal, MismatchError) for refusal in refusals)
    assert ["made with parties" in str(refusal) for refusal in refusals] == [True, True, False]
