"""Whole models, losses and optimisers against PyTorch."""

import numpy as np
import pytest

import engine
from engine import nn, train

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")
layers, functional = torch.nn, torch.nn.functional


class Text(layers.Module):
    def __init__(self):
        super().__init__()
        self.embedding = layers.Embedding(7, 8)
        self.encoder = layers.TransformerEncoderLayer(8, 2, 12, 0, "gelu", batch_first=True)
        self.head = layers.Linear(8, 3)

    def forward(self, ids):
        return self.head(self.encoder(self.embedding(ids)).mean(1))


def convolutional():
    return layers.Sequential(
        *(layers.Conv2d(1, 4, 3, padding=1), layers.ReLU(), layers.MaxPool2d(2)),
        *(layers.Conv2d(4, 4, 2, groups=2), layers.Tanh(), layers.AvgPool2d(2, 1)),
        *(layers.Flatten(), layers.Linear(16, 3)),
    )


@pytest.mark.parametrize("build", [convolutional, Text])
@pytest.mark.long
def test_an_imported_model_has_pytorchs_gradients(build, tmp_path):
    torch.manual_seed(0)
    module, labels = build().eval(), torch.tensor([0, 2, 1, 2])
    with torch.no_grad():
        for parameter in module.parameters():  # so that no two are alike
            parameter += torch.randn_like(parameter) / 10
    x = torch.randint(7, (4, 5)) if build is Text else torch.randn(4, 1, 8, 8)
    model = engine.from_torch(module, x)
    expected = functional.cross_entropy(module.double()(x if build is Text else x.double()), labels)
    expected.backward()

    model.save_skeleton(tmp_path / "skeleton.onnx")
    skeleton = engine.from_onnx(tmp_path / "skeleton.onnx")

    def loss(weights, x, labels):
        return nn.cross_entropy(skeleton(weights, x), labels)

    both, arguments = engine.value_and_grad(loss), (model.weights, x.numpy(), labels.numpy())
    results = [both(*arguments), engine.simulate(both, *arguments, checks=False).value]
    for value, slopes in results:
        assert value == pytest.approx(expected.item(), abs=1e-6)
        assert sum(x.any() for x in slopes.values()) == len(list(module.parameters()))
        for parameter in module.parameters():
            # The export renames some weights and transposes some, so find each by its values.
            (found,) = [
                turn(slopes[name])
                for name, weight in model.weights.items()
                for turn in (np.asarray, np.transpose)[: 1 + (weight.ndim == 2)]
                if np.array_equal(turn(weight), parameter.detach().numpy())
            ]
            np.testing.assert_allclose(found, parameter.grad, atol=1e-6)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_losses_are_pytorchs(reduction):
    rng = np.random.default_rng(0)
    x, shares = rng.normal(0, 30, (4, 3, 2)), rng.random((4, 3, 2))
    for name, target in [
        ("mse_loss", shares),
        ("binary_cross_entropy_with_logits", shares),
        ("cross_entropy", shares),
        ("cross_entropy", rng.integers(3, size=(4, 2))),
    ]:
        wanted = getattr(functional, name)(*map(torch.tensor, (x, target)), reduction=reduction)
        np.testing.assert_allclose(getattr(nn, name)(x, target, reduction), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"lr": 0.1}),
        ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
        ("Adam", {"lr": 0.05}),
        ("Adam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ],
)
def test_the_optimisers_take_pytorchs_steps(name, options):
    rng = np.random.default_rng(0)
    start, xs, ys = rng.normal(size=3), rng.normal(size=(8, 5, 3)), rng.normal(size=(8, 5))
    xs[..., 2] = 0  # One gradient is always 0.
    theirs = torch.tensor(start, requires_grad=True)
    optimiser = getattr(torch.optim, name)([theirs], **options)
    for x, y in zip(torch.tensor(xs), torch.tensor(ys), strict=True):
        optimiser.zero_grad()
        functional.mse_loss(x @ theirs, y).backward()
        optimiser.step()

    def fit(weights, xs, ys):
        ours = getattr(train, name)(**options)

        def step(carry, batch):
            slopes = engine.grad(lambda w: nn.mse_loss(batch[0] @ w["w"], batch[1]))(carry[0])
            return ours.step(carry[0], slopes, carry[1]), None

        return engine.scan(step, (weights, ours.init(weights)), (xs, ys))[0][0]["w"]

    np.testing.assert_allclose(fit({"w": start}, xs, ys), theirs.detach(), atol=1e-12)
    found = engine.simulate(fit, {"w": start}, xs, ys).value
    np.testing.assert_allclose(found, theirs.detach(), atol=1e-6)
