"""Norms as models bring them, in ring 64, on rows whose squares are far out of range."""

import numpy as np
import pytest

import engine

onnx = pytest.importorskip("onnx")
torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from engine.models.network import Network  # noqa: E402
from tests.models.building import build, exported, node, operators_in, plan_of  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::UserWarning", "error::RuntimeWarning"
)
SIZES = np.array([0, 2**-5, 1, 3e4, 2e7])[:, None, None]
X = np.round(np.random.default_rng(0).uniform(-1, 1, (5, 4, 8)) * SIZES * 2**18) / 2**18


class Module(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def mean(x):
    return x.mean(-1, keepdim=True)


def centred(x):
    return x - mean(x)


SPELLINGS = {
    "LayerNorm": nn.LayerNorm((4, 8)),
    "RMSNorm": nn.RMSNorm(8, 1e-6),
    "GroupNorm": nn.GroupNorm(2, 4),
    "InstanceNorm": nn.InstanceNorm1d(4),
    "rsqrt": lambda x: x * torch.rsqrt(mean(x.pow(2)) + 1e-5),
    "power": lambda x: (mean(x.square()) + 1e-6) ** -0.5 * x,
    "scaled inverse": lambda x: x * (torch.rsqrt(mean(x * x) + 1e-5) * 1.5),
    "by hand": lambda x: centred(x) / torch.sqrt(mean(centred(x) ** 2) + 1e-5),
    "var": lambda x: centred(x) / (x.var(-1, unbiased=False, keepdim=True) + 1e-5).sqrt(),
    "unbiased": lambda x: centred(x) * (x.var(-1, keepdim=True) + 1e-5).rsqrt(),
    "std": lambda x: centred(x) / (x.std(-1, keepdim=True) + 2**-10),
    "sum": lambda x: x / ((x * x).sum(-1, keepdim=True) + 1e-6).sqrt(),
    "distance": lambda x: x.pow(2).sum(-1).sqrt(),
    "norm": lambda x: x.norm(dim=-1),
    "normalize": lambda x: functional.normalize(x, dim=1),
    "cosine": lambda x: functional.cosine_similarity(x, x[:, :1], -1),
    "logsumexp": lambda x: x.logsumexp((1, 2)),
    "log_softmax": lambda x: x.log_softmax(1),
}


def hold(model, module):
    expected = module.double()(torch.tensor(X)).detach()
    np.testing.assert_allclose(model(model.weights, X), expected, rtol=1e-6, atol=1e-6)
    found = engine.simulate(model, model.weights, X, ring=64, protocol="clear").value
    np.testing.assert_allclose(found[1], expected[1], atol=1e-3)  # A last place of 1 / 32 counts.
    np.testing.assert_allclose(found[[0, 2, 3, 4]], expected[[0, 2, 3, 4]], rtol=1e-6, atol=5e-5)


def imported(module, x=X):
    """Through the older exporter, which is quick."""
    return engine.from_onnx(exported(module, (torch.as_tensor(x).float(),)))


class Every(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList(map(Module, SPELLINGS.values()))

    def forward(self, x):
        return [part(x) for part in self.parts]


@pytest.mark.long
def test_from_torch():
    module = Every().float().eval()
    model = engine.from_torch(module, X)
    for at, part in enumerate(module.parts):

        def one(weights, x, at=at):
            return model(weights, x)[at]

        one.weights = model.weights
        hold(one, part)


@pytest.mark.parametrize("name", [name for name in SPELLINGS if name not in ("RMSNorm", "cosine")])
def test_from_the_older_exporter(name):
    module = Module(SPELLINGS[name]).float()
    hold(imported(module), module)


@pytest.mark.long
@pytest.mark.parametrize("name", ["RMSNorm", "rsqrt", "var", "unbiased", "std", "normalize"])
def test_from_the_newer_exporter(name):
    module = Module(SPELLINGS[name]).float()
    hold(engine.from_onnx(exported(module, (torch.tensor(X).float(),), dynamo=True)), module)


@pytest.mark.parametrize(
    ("nodes", "function"),
    [
        ([node("RMSNormalization", "x s", epsilon=1e-6)], SPELLINGS["RMSNorm"]),
        ([node("LpNormalization", "x", axis=1)], SPELLINGS["normalize"]),
    ],
)
def test_operators(nodes, function):
    hold(engine.from_onnx(build(nodes, {"x": X}, {"s": np.ones(8)}, opset=23)), Module(function))


def test_an_addend_that_may_be_learned_stays_a_weight():
    model = imported(Module(lambda x: x / (mean(x * x) + 0.37).sqrt()), X)
    assert [float(x) for x in model.weights.values()] == [pytest.approx(0.37)]


def test_a_mean_over_other_axes_is_no_centring():
    def function(x):
        return (x - x.mean(1, keepdim=True)) / (mean(centred(x) ** 2) + 1e-5).sqrt()

    x = X[2:3]
    model = imported(Module(function), x)
    np.testing.assert_allclose(model(model.weights, x), function(torch.tensor(x)), atol=1e-6)


def test_a_skeleton_with_only_its_deviation_fused_matches_its_model(tmp_path, monkeypatch):
    module = Module(SPELLINGS["by hand"])
    with monkeypatch.context() as patch:
        patch.setattr("engine.models.fusing.fuse_divisions", Network.prune)
        older = imported(module, X)
    assert "Deviation" in operators_in(older)
    older.save_skeleton(tmp_path / "skeleton.onnx")
    skeleton, model = engine.from_onnx(tmp_path / "skeleton.onnx"), imported(module, X)
    assert operators_in(skeleton) == ["Normalise"]
    assert plan_of(skeleton, X).digest == plan_of(model, X).digest


@pytest.mark.parametrize(
    "function",
    [
        lambda x, epsilon: torch.log(x + epsilon),
        lambda x, epsilon: 1 / x.clamp(min=epsilon).unsqueeze(0),
        lambda x, epsilon: (x + epsilon) ** -0.5,
    ],
)
def test_an_epsilon_outside_a_norm_counts_as_one_last_place(function):
    x = torch.tensor([0.0, 1.0])
    model = imported(Module(lambda x: function(x, 1e-12)), x)
    got = engine.simulate(model, model.weights, x.numpy(), protocol="clear", ring=64).value
    np.testing.assert_allclose(got, function(x, 2.0**-18), 1e-5, 2e-5)


def test_any_other_tiny_number_stays_a_weight():
    model = imported(Module(lambda x: torch.exp(x + 1e-12)), torch.zeros(2))
    assert list(model.weights.values()) == [np.float32(1e-12)]
