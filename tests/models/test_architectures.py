"""Small whole models against onnxruntime, in the clear and under the protocols."""

from pathlib import Path

import numpy as np
import pytest

import engine

onnx = pytest.importorskip("onnx")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from torch import nn  # noqa: E402

from tests.models.building import (  # noqa: E402
    build,
    exported,
    node,
    operators_in,
    oracle,
    plan_of,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::UserWarning", "error::RuntimeWarning"
)
FAST = {"ring": 64}
IDS = np.array([[3, 49, 0, 7, 7], [1, 2, 30, 0, 0]])
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])


def trained(module, seed=0):
    """No parameter or statistic is left at its first value."""
    torch.manual_seed(seed)
    for name, x in module.state_dict().items():
        if x.is_floating_point():
            x.uniform_(0.5, 1.5) if name.endswith("running_var") else x.normal_(0, 0.4)
    return module.eval()


def hold(model, inputs, expected, **settings):
    np.testing.assert_allclose(model(model.weights, *inputs), expected, atol=2e-5)
    run = engine.simulate(model, model.weights, *inputs, **settings)
    np.testing.assert_allclose(run.value, expected, atol=2e-3 if "ring" in settings else 2e-5)
    return run


def cnn():
    return nn.Sequential(
        nn.Sequential(nn.Conv2d(2, 4, 3, 2, 2, 2, groups=2), nn.BatchNorm2d(4), nn.PReLU(4)),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.BatchNorm2d(4),
        nn.Hardswish(),
        nn.Flatten(),
        nn.Linear(36, 5),
        nn.BatchNorm1d(5),
    )


def distilbert(**options):
    sizes = {"dim": 8, "n_layers": 1, "n_heads": 2, "hidden_dim": 16}
    config = transformers.DistilBertConfig(vocab_size=50, **sizes, **options)
    return trained(transformers.DistilBertForSequenceClassification(config))


@pytest.mark.parametrize("settings", [{}, {"protocol": "2pc-dealer", **FAST}])
@pytest.mark.long
def test_a_cnn_at_another_batch_size_than_its_example(settings, rng):
    module, x = trained(cnn()), rng.normal(size=(3, 2, 9, 9))
    model = engine.from_torch(module, x[:1])
    expected = oracle(exported(module, (torch.tensor(x).float(),)), x)[0]
    scopes = hold(model, [x], expected, **settings).profile.scopes
    assert model.inputs == {"input": ((None, 2, 9, 9), np.float32)}
    assert list(model.weights) == [
        *("0.0.weight", "0.0.bias", "0.2.weight", "2.weight", "2.bias", "5.weight", "5.bias")
    ]
    paying = {name for name, cost in scopes.items() if cost.online.bytes}
    assert paying >= {"0/0", "0/2", "1", "2", "3", "5"}


@pytest.mark.long
def test_retraining_leaves_the_skeleton_as_it_is(tmp_path):
    for name, module in {"fresh": cnn(), "trained": trained(cnn())}.items():
        engine.from_torch(module, torch.zeros(1, 2, 9, 9)).save_skeleton(tmp_path / name)
    assert (tmp_path / "fresh").read_bytes() == (tmp_path / "trained").read_bytes()


@pytest.mark.long
def test_resnet(rng):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1])
    module = trained(transformers.ResNetForImageClassification(config))
    x = torch.tensor(rng.normal(size=(1, 3, 16, 16))).float()
    model = engine.from_torch(module, x)
    run = hold(model, [x.numpy()], oracle(exported(module, (x,)), x.numpy())[0], **FAST)
    assert run.profile.scopes["resnet/encoder/stages/1/layers/0/shortcut/convolution"].online.bytes
    assert model.output_names == ("logits",)


@pytest.mark.long
def test_distilbert_with_secret_tokens_and_mask(tmp_path):
    module = distilbert()
    example = {"attention_mask": torch.tensor(MASK), "input_ids": torch.tensor(IDS)}
    model = engine.from_torch(module, example)
    assert list(model.inputs) == ["input_ids", "attention_mask"]
    hold(model, [IDS[1:], MASK[1:]], module(**example).logits.detach()[1:], **FAST)
    model.save_skeleton(tmp_path / "skeleton.onnx")
    skeleton = engine.from_onnx(tmp_path / "skeleton.onnx")
    assert plan_of(skeleton, IDS, MASK).digest == plan_of(model, IDS, MASK).digest


def test_distilbert_spelled_out_in_an_old_opset():
    example = torch.tensor(IDS), torch.tensor(MASK)
    proto = exported(distilbert(attn_implementation="eager"), example, opset_version=14)
    model = engine.from_onnx(proto)
    assert {"Gelu", "Normalise"} <= set(operators_in(model))
    assert not {"Erf", "Sqrt"} & set(operators_in(model))
    hold(model, [IDS, MASK], oracle(proto, IDS, MASK)[0], protocol="2pc-dealer", **FAST)


def test_distilbert_from_the_newer_exporter():
    """The sample is from torch.onnx.export(dynamo=True), which is too slow to run here."""
    path = Path(__file__).parent / "samples/distilbert_dynamo.onnx"
    run = hold(engine.from_onnx(path), [IDS, MASK], oracle(onnx.load(path), IDS, MASK)[0])
    assert run.profile.scopes["distilbert/transformer/layer/0/ffn/activation"].online.bytes


class Attend(nn.Module):
    def forward(self, x, allowed):
        return nn.functional.scaled_dot_product_attention(x, x, x, allowed)


@pytest.mark.long
def test_a_wholly_masked_row_of_attention_gives_zeros(rng):
    x, allowed = rng.normal(size=(1, 2, 3, 4)), np.tri(3, 3, -1, bool)[None, None]
    expected = Attend()(torch.tensor(x), torch.tensor(allowed))
    hold(engine.from_torch(Attend(), (x, allowed)), [x, allowed], expected)


def test_what_attention_hides_cannot_overflow(rng):
    q, k, v = rng.normal(size=(3, 1, 2, 3, 4))
    allowed = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0]], bool)[None, None]
    expected = nn.functional.scaled_dot_product_attention(*map(torch.tensor, (q, k, v, allowed)))
    q[..., 2, :] = k[..., 2, :] = v[..., 2, :] = 6e7
    inputs = {"q": q, "k": k, "v": v, "allowed": allowed}
    model = engine.from_onnx(build([node("Attention", "q k v allowed")], inputs, opset=23))
    found = engine.simulate(lambda *x: model({}, *x), *inputs.values(), ring=64).value
    np.testing.assert_allclose(found[..., :2, :], expected[..., :2, :], atol=1e-3)
    assert not found[..., 2, :].any()


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (2, 3, 8)),
        (lambda: nn.Sequential(nn.Conv1d(2, 4, 3), nn.GroupNorm(2, 4), nn.SiLU()), (2, 2, 7)),
        (lambda: nn.Sequential(nn.Conv3d(1, 2, 2), nn.ReLU6(), nn.AvgPool3d(2)), (1, 1, 5, 5, 5)),
        (lambda: nn.Sequential(nn.ConvTranspose2d(2, 4, 3, 2), nn.InstanceNorm2d(4)), (1, 2, 3, 3)),
        (
            lambda: nn.Sequential(nn.ReflectionPad2d(1), nn.Upsample(9, mode="bilinear")),
            (1, 1, 3, 3),
        ),
    ],
)
@pytest.mark.long
def test_other_layers_of_torch(make, shape, rng):
    module, x = trained(make()), rng.normal(size=shape)
    expected = module(torch.tensor(x).float()).detach()
    hold(engine.from_torch(module, x), [x], expected, protocol="clear")


@pytest.mark.long
def test_the_module_is_left_in_its_modes():
    module = cnn()
    module[2].eval()
    before = [part.training for part in module.modules()]
    engine.from_torch(module, torch.ones(2, 2, 9, 9))
    assert [part.training for part in module.modules()] == before
    assert not module[0][1].running_mean.any()
    assert "forward" not in vars(module)


def test_bad_modules_and_examples():
    with pytest.raises(engine.InputError, match="loads no checkpoint"):
        engine.from_torch("model.pt", torch.ones(1))
    with pytest.raises(engine.InputError, match="Did you mean 'input'"):
        engine.from_torch(nn.ReLU(), {"inputs": torch.ones(1)})
