"""A plan's torch module against the plan itself: as it is, traced, and exported."""

import copy
import io
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest

import engine
from engine import PUBLIC, Input, nn
from engine.compiler.compile import program_of
from engine.errors import ConfigError, InputError, RangeError
from engine.graph.nests import take_apart
from engine.graph.operations import OPERATIONS
from engine.graph.tracer import apply
from engine.library.convolution import convolve, max_pool
from tests.graph.oracle import plan_for, sample
from tests.graph.test_file_format import (
    FUNCTIONS,
    NORMS,
    OF_PAIRS,
    SAMPLE,
    SCALED,
    STATISTICAL,
    Extremes,
    fitted,
    operations_in,
    scaled,
)
from tests.library.training.test_gradients import CASES, prepared

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("error::torch.jit.TracerWarning"),
]

NAN, INF = np.nan, np.inf
Pair = namedtuple("Pair", "first second")


def tensors(nest):
    if isinstance(nest, dict):
        return {key: tensors(part) for key, part in nest.items()}
    if isinstance(nest, list | tuple):
        return type(nest)(map(tensors, nest))
    return torch.from_numpy(np.array(nest))


def arrays(nest):
    """The leaves, in the order written."""
    kind, parts = take_apart(nest)
    if kind == "leaf":
        return [nest.detach().numpy() if torch.is_tensor(nest) else np.asarray(nest)]
    return [leaf for part in parts.values() for leaf in arrays(part)]


def assert_same(found, wanted):
    for ours, theirs in zip(arrays(found), arrays(wanted), strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 1e-11, 1e-11, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def traced(module, examples, **options):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(module, examples, **options), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def exported(module, examples):
    return torch.export.export(module, examples).module()


def blank(nest):
    return torch.utils._pytree.tree_map(torch.zeros_like, nest)


def check(plan, *arguments, tracers=(traced, exported)):
    """The tracers see only zeros, so no value can have been baked in."""
    module, given, wanted = plan.to_torch(), tensors(arguments), plan(*arguments)
    for form in module, *(tracer(module, blank(given)) for tracer in tracers):
        assert_same(form(*given), wanted)


def test_every_operation_has_a_rule():
    from engine.models.torch_rules import RULES

    assert set(RULES) == set(OPERATIONS)


@pytest.mark.long
def test_what_is_scaled_inside():
    plan = engine.trace(scaled, {"x": engine.Input("alice", (2, 3))}, "bob")
    check(plan, np.array([[0.5, -1.25, 2], [-3, 1.5, 0.25]]))


@pytest.mark.long
def test_a_fit():
    plan = engine.trace(fitted, {"x": engine.Input("alice", (2, 3))}, "bob")
    check(plan, np.array([[0.5, -1.25, 2], [-3, 1.5, 0.25]]))


@pytest.mark.long
def test_a_loaded_plan_with_nearly_every_operation():
    plan = engine.Plan.load(SAMPLE)
    rest = set(OPERATIONS) - operations_in(program_of(plan).graph)
    assert (
        rest
        == {"shuffle", "random", "detach", "exact", "hash", "sort_rows", "match", *NORMS, *SCALED}
        | FUNCTIONS
        | OF_PAIRS
        | STATISTICAL
    )
    x = np.array([[0.5, -1.25, 2], [-3, 1.5, 0.25]])
    check(plan, x, [sample(3, int)], np.array([True, False, True]))


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_the_plans(name):
    function, *shapes = CASES[name]
    number, arguments = prepared(function, *shapes)
    assert_same(plan_for(function, *arguments).to_torch()(*arguments), function(*arguments))
    inputs = {"x": [Input(PUBLIC, shape) for shape in shapes]}
    module = engine.trace(lambda x: number(x), inputs, "bob", state={"x": arguments}).to_torch()
    slopes = torch.autograd.grad(module(), list(module.parameters()), materialize_grads=True)
    assert_same(slopes, engine.grad(number)(arguments))


@pytest.mark.parametrize("name", ["slices", "nested scan", "empty scan", "max pool", "softmax"])
def test_the_tracers_take_backward_passes_too(name):
    number, arguments = prepared(*CASES[name])
    check(plan_for(lambda *xs: engine.value_and_grad(number)(xs), *arguments), *arguments)


def test_gradients_at_ties_and_through_detach():
    def number(x):
        ties = nn.relu(x).sum() + np.minimum(x, 0).sum() * 3 + x.max() * 7 + x.min() * 11
        return ties + (x * apply("detach", x + 2))[1]

    plan = plan_for(number, np.zeros(3))
    assert "detach" in operations_in(program_of(plan).graph)
    x = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    plan.to_torch()(x).backward()
    assert_same(x.grad, engine.grad(number)(np.zeros(3)))


def test_gradients_of_lengths_and_angles_at_the_origin():
    def number(x):
        return (np.hypot(x[:2], x[2]) + np.arctan2(x[:2], x[2]) + np.arctan2(x[2], x[:2])).sum()

    at = np.array([0.0, 2, 0])
    x = torch.tensor(at, requires_grad=True)
    plan_for(number, at).to_torch()(x).backward()
    assert_same(x.grad, engine.grad(number)(at))


def test_nan_and_infinities():
    def function(x, y, flags):
        masked = np.where(flags, x, -INF)
        return [
            [np.maximum(x, y), np.minimum(x, y), x.max(0), x.min(1), x.argmax(0), x.argmin(1)],
            [np.sort(x), np.argsort(x), np.lexsort((y, x, flags)), np.lexsort((x, y))],
            [nn.softmax(masked), np.exp(masked), nn.sigmoid(masked), masked.max(1)],
            [x // y, x % y, x / y, np.rint(x), np.ceil(x), np.trunc(x), nn.gelu(x, "tanh")],
        ]

    x = np.array([[NAN, 0.0, -0.0, NAN, 2.5], [1.5, 1.5, -2.5, 1, 1.5], [3, 2, 1, 0, -1]])
    y = np.array([[2, 1, 0, NAN, 0], [NAN, -0.7, 0.1, 0.1, -0.7], [1, 1, 1, 0, 0]])
    flags = np.array([[0, 1, 1, 0, 1], [1, 1, 0, 0, 1], [0, 0, 0, 0, 0]], bool)
    real = Input("alice", x.shape, missing=True)
    inputs = {"x": real, "y": real, "flags": Input("bob", x.shape, bool)}
    check(engine.trace(function, inputs, "bob"), x, y, flags)


def test_integers_keep_all_64_bits_and_booleans_stay_booleans():
    def function(x, y, flags):
        return [
            [x // y, x % y, x * y, x @ y.T, x & y, x | y, x ^ y, np.cumsum(x, 1), np.sort(x)],
            [np.maximum(x, y), x.max(1), x.argmin(1), x.sum(), x[:0].sum(0), x[::-1, 3:0:-2]],
            [flags.max(0), flags.min(1), np.sort(flags), flags[::-1], flags + x, flags * 0.5],
            max_pool(flags[None], kernel=[2], strides=[1], pads=[(1, 0)], dilations=[1]),
        ]

    x = np.array([[-(2**63), 2**62 + 1, 7, -7], [2**53 + 1, -5, 5, 0]])
    y = np.array([[-1, 3, 0, 2], [-2, -1, 1, 0]])
    check(plan_for(function, x, y, x > 0), x, y, x > 0)


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(rank, dtype):
    sliding = {"strides": [2, 1, 3], "pads": [(0, 2), (3, 1), (1, 0)], "dilations": [1, 2, 1]}
    sliding = {name: entries[:rank] for name, entries in sliding.items()}
    x, w = sample((2, 4, *(5, 4, 6)[:rank]), dtype), sample((6, 2, *(3, 2, 2)[:rank]), dtype, 1)
    x = x * (2**55 + 1) if dtype is int else x
    check(plan_for(lambda x, w: convolve(x, w, groups=2, **sliding), x, w), x, w)


def test_a_secret_index_counts_from_the_end_and_stays_in_bounds():
    x, index = sample((3, 2)), np.array([-3, 2, -1])
    plan = plan_for(lambda x, index: x[index], x, index)
    check(plan, x, index)
    for outside in index - 1, index + 1:
        with pytest.raises(RangeError, match="axis of length 3"):
            plan.to_torch()(x, outside)


def test_chance_is_drawn_anew_from_torchs_generator():
    def function(x):
        return engine.random.permutation([x, x * 2]), engine.random.uniform(size=(2, 2000))

    module, x = plan_for(function, np.arange(50)).to_torch(), torch.arange(50)
    for form in module, traced(module, (x,), check_trace=False), exported(module, (x,)):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            first, second = arrays(form(x)), arrays(form(x))
            torch.manual_seed(0)
            assert_same(form(x), first)
        rows, doubled, drawn = first
        assert rows.tolist() != sorted(rows) == list(range(50))
        assert (doubled == rows * 2).all()
        assert 0 <= drawn.min() < 0.01 and 0.99 < drawn.max() < 1 and abs(drawn.mean() - 0.5) < 0.02
        assert all((a != b).any() for a, b in zip(first, second, strict=True))


def linear_plan():
    def function(layers, x, steps, on):
        return np.where(on, (x @ layers[0]["w"] + layers[0]["b"]) * steps * 0.5, 0)

    inputs = {
        "layers": [{"w": Input(PUBLIC, (3, 2)), "b": Input(PUBLIC, 2)}],
        "x": Input("alice", (8, 3)),
        "steps": Input(PUBLIC, (), int),
        "on": Input(PUBLIC, 2, bool),
    }
    state = {"layers": [{"w": sample((3, 2)), "b": np.ones(2)}], "steps": 2, "on": [True, True]}
    return engine.trace(function, inputs, "bob", state=state)


def test_state_is_parameters_and_buffers_in_every_form(tmp_path, rng):
    linear_plan().save(tmp_path / "a.plan")
    plan, x = engine.Plan.load(tmp_path / "a.plan"), rng.normal(size=(8, 3))
    w, b, on = rng.normal(size=(3, 2)), rng.normal(size=2), np.array([False, True])
    other = tensors({"layers.0.w": w, "layers.0.b": b, "steps": 5, "on": on})
    given = (tensors(x),)
    torch.export.save(torch.export.export(plan.to_torch(), given), tmp_path / "a.pt2")
    reloaded = torch.export.load(tmp_path / "a.pt2").module()
    for form in copy.deepcopy(plan.to_torch()), traced(plan.to_torch(), given), reloaded:
        assert set(dict(form.named_parameters())) == {"layers.0.w", "layers.0.b"}
        assert_same(form(*given), x @ sample((3, 2)) + 1)
        form.load_state_dict(other)
        assert_same(form(*given), plan([{"w": w, "b": b}], x, 5, on))
        form(*given).sum().backward()
        assert dict(form.named_parameters())["layers.0.b"].grad.tolist() == [0, 20]


def test_torch_optim_trains_the_module_and_not_the_plan(rng):
    plan, x = linear_plan(), rng.normal(size=(8, 3))
    module, target = plan.to_torch(), tensors(x[:, :2] - 2)
    optimiser = torch.optim.SGD(module.parameters(), 0.3, momentum=0.6)
    for _ in range(150):
        optimiser.zero_grad()
        (module(x) - target).square().mean().backward()
        optimiser.step()
    assert torch.allclose(module(x), target, atol=1e-4)
    assert_same(plan.to_torch()(x), x @ sample((3, 2)) + 1)


@pytest.mark.long
def test_a_strict_export():
    plan, x = linear_plan(), sample((8, 3))
    strict = torch.export.export(plan.to_torch(), blank((tensors(x),)), strict=True)
    assert_same(strict.module()(tensors(x)), plan(x=x))


def test_precision():
    module, x = linear_plan().to_torch(), tensors(sample((8, 3)))
    wanted = module(x)
    assert_same(module(x.float()), wanted)
    module.float()
    for form in module, traced(module, (x.float(),)), exported(module, (x.float(),)):
        assert_same(form(x.float()), wanted.detach().float())
    stateless = plan_for(lambda n: n / 4, np.arange(3)).to_torch().float()
    assert_same(stateless(torch.arange(3, dtype=torch.int32)), np.float32([0, 0.25, 0.5]))


def test_awkward_names_of_state():
    keys = ["a", "a.b", "a/b", "a_b", "lambda", "training", "", "é", 1, "1", "2x", "graph"]
    inputs = {"forward": dict.fromkeys(keys, Input(PUBLIC, ())), "x": Input("alice", ())}
    state = {"forward": {key: 2.0**at for at, key in enumerate(keys)}}
    plan = engine.trace(lambda x, forward: x * sum(forward.values()), inputs, "bob", state=state)
    names = set(plan.to_torch().state_dict())
    assert len(names) == len(keys)
    assert names >= {"forward_.a", "forward_.a_.b", "forward_.lambda_", "forward_.key2x"}
    check(plan, np.float64(3))


def test_the_forms_of_a_result(tmp_path):
    def function(x):
        return {"z": Extremes(x, None), 3: [x > 0], "a": Pair(x + 1, np.ones(()))}

    module, x = plan_for(function, np.zeros(())).to_torch(), torch.tensor(2.0)
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "a.pt2")
    for form in module, torch.export.load(tmp_path / "a.pt2").module():
        assert form(x) == {"z": {"low": 2, "high": None}, 3: [True], "a": (3, 1)}
    assert traced(module, (x,))(x) == ((2, ()), (True,), (3, 1))
    assert torch.jit.trace(lambda x: module(x)["a"][0] * 2, (x,))(x + 1) == 8
    module(x)["a"][1].zero_()
    assert module(x)["a"][1] == 1


@pytest.mark.long
def test_an_imported_model(rng):
    pytest.importorskip("onnx")
    layers = torch.nn
    net = layers.Sequential(
        layers.Conv2d(1, 2, 3), layers.ReLU(), layers.MaxPool2d(2), layers.Flatten()
    ).append(layers.Linear(8, 3))
    model, x = engine.from_torch(net, torch.zeros(1, 1, 6, 6)), rng.normal(size=(2, 1, 6, 6))
    weights = {name: Input(PUBLIC, shape) for name, shape in model.weight_shapes.items()}
    inputs, state = {"x": Input("alice", x.shape), "net": weights}, {"net": model.weights}
    plan = engine.trace(lambda x, net: model(net, x), inputs, "alice", state=state)
    check(plan, x)
    assert_same(plan.to_torch()(x), net.double()(tensors(x)))
    assert set(plan.to_torch().state_dict()) == {f"net.{name}" for name in net.state_dict()}


def test_training_steps(rng):
    adam = engine.train.Adam(0.1)

    def train(w, data):
        def step(carry, batch):
            loss, slope = engine.value_and_grad(
                lambda w: nn.cross_entropy(batch["x"] @ w, batch["y"])
            )(carry[0])
            return adam.step(carry[0], slope, carry[1]), loss

        return engine.scan(step, (w, adam.init(w)), data)

    data = {"x": rng.normal(size=(2, 5, 3)), "y": rng.integers(0, 2, (2, 5))}
    declared = {"x": Input("alice", (2, 5, 3)), "y": Input("bob", (2, 5), int)}
    plan = engine.trace(train, {"w": Input(engine.SHARED, (3, 2)), "data": declared}, "bob")
    check(plan, rng.normal(size=(3, 2)), data)


def mixed_module():
    inputs = {
        "data": {"x": Input("alice", 2), "scale": Input(PUBLIC, ())},
        "counts": [Input("bob", 2, int), Input("bob", (), bool)],
    }
    return engine.trace(
        lambda data, counts: data["x"] * data["scale"] + counts[0] * counts[1],
        inputs,
        "bob",
        state={"data": {"scale": 3.0}},
    ).to_torch()


DATA, COUNTS = {"x": torch.ones(2)}, [torch.arange(2), torch.tensor(True)]


def test_arguments_by_name_and_partly_with_state():
    module = mixed_module()
    by_name = torch.export.export(module, (DATA,), {"counts": COUNTS}).module()
    assert module(counts=COUNTS, data=DATA).tolist() == [3, 4]
    assert by_name(DATA, counts=COUNTS).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((DATA, COUNTS, 1), {}, r"takes the inputs \['data', 'counts'\], and got 3"),
        ((DATA,), {"data": DATA}, "data is given both"),
        ((DATA,), {}, r"Missing inputs: counts\[0\]"),
        ((DATA,), {"count": COUNTS}, "Did you mean 'counts'"),
        ((DATA["x"], COUNTS), {}, "data is declared as a dict, not a Tensor"),
        ((DATA, COUNTS[:1]), {}, "counts has 1 parts, not 2"),
        ((DATA | {"scale": 1}, COUNTS), {}, "data.scale .* Leave it out"),
        (({"x": torch.ones(1)}, COUNTS), {}, r"data.x has shape \(1,\), not the declared \(2,\)"),
        (({"x": [torch.ones(())] * 2}, COUNTS), {}, "data.x is declared as one array, not a list"),
        (({"x": "text"}, COUNTS), {}, "data.x must hold numbers"),
        (({"x": torch.ones(2) * 1j}, COUNTS), {}, "data.x has dtype torch.complex64"),
        ((DATA, [torch.ones(2), True]), {}, r"counts\[0\] has dtype torch.float32, .* integer"),
        ((DATA, [[1, 2], torch.tensor(2)]), {}, r"counts\[1\] has dtype torch.int64, .* boolean"),
    ],
)
def test_a_wrong_argument_is_named(args, kwargs, message):
    with pytest.raises(InputError, match=message):
        mixed_module()(*args, **kwargs)


@pytest.mark.parametrize("tracer", [traced, exported])
def test_a_wrong_example_is_named(tracer):
    with pytest.raises(InputError, match=r"x has shape \(3, 8\)"):
        tracer(linear_plan().to_torch(), (torch.ones(3, 8),))


def test_without_torch_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ConfigError, match=r"pip install -e '\.\[torch\]'"):
        linear_plan().to_torch()


@pytest.mark.long
def test_saved_modules_run_without_us(tmp_path):
    inputs = {"x": engine.Input("alice", (4, 3))}
    plan = engine.trace(lambda x, w: np.tanh(x @ w), inputs, "alice", state={"w": np.ones(3)})
    module, x = plan.to_torch(), torch.rand(4, 3)
    torch.jit.trace(module, (x,)).save(tmp_path / "traced.pt")
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "exported.pt2")
    elsewhere = (
        "import sys; sys.modules['engine'] = None; import torch; x = torch.rand(4, 3)\n"
        "a, b = torch.jit.load('traced.pt'), torch.export.load('exported.pt2').module()\n"
        "assert torch.allclose(a(x), b(x)) and torch.allclose(a(x), (x.double() @ a.w).tanh())"
    )
    subprocess.run([sys.executable, "-c", elsewhere], cwd=tmp_path, check=True, timeout=120)
