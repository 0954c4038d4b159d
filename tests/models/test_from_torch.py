"""PyTorch's modules against PyTorch, their names, and their masks. Each export takes seconds."""

import subprocess
import sys

import numpy as np
import pytest

import engine

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from torch import nn  # noqa: E402
from torch.nn.utils import prune  # noqa: E402

from tests.models.building import exported, oracle, plan_of  # noqa: E402
from tests.models.test_architectures import IDS, MASK, hold, trained  # noqa: E402

pytestmark = pytest.mark.long
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
WIDE = {**SIZES, "intermediate_size": 16}
TEXT = {"input_ids": torch.tensor(IDS), "attention_mask": torch.tensor(MASK)}
IMAGES = torch.linspace(-2, 2, 384).reshape(2, 3, 8, 8).sin()


class Applied(nn.Module):
    def __init__(self, function, mask=None):
        super().__init__()
        self.function = function
        self.register_buffer("mask", mask)

    def forward(self, x):
        return self.function(x, self.mask)


@pytest.mark.parametrize(
    ("kind", "options", "inputs"),
    [
        ("BertForSequenceClassification", {**WIDE, "vocab_size": 50}, TEXT),
        ("GPT2LMHeadModel", {**SIZES, "use_cache": False}, {"input_ids": TEXT["input_ids"]}),
        ("LlamaForCausalLM", {**WIDE, "vocab_size": 50, "num_key_value_heads": 1}, TEXT),
        ("ViTForImageClassification", {**WIDE, "image_size": 8, "patch_size": 4}, None),
    ],
)
def test_transformers_from_an_example_of_one_row(kind, options, inputs):
    kind, inputs = getattr(transformers, kind), inputs or {"pixel_values": IMAGES}
    module = trained(kind(kind.config_class(**{"vocab_size": 50, **options})))
    model = engine.from_torch(module, {name: x[:1] for name, x in inputs.items()})
    assert model.output_names == ("logits",)
    assert {name for name, _ in module.named_parameters()} <= set(model.weights)
    assert not any(x.size > 1 for name, x in model.weights.items() if name.startswith("val_"))
    for rows in 1, 2, 3:
        given = {name: torch.cat([x, x])[:rows] for name, x in inputs.items()}
        found = model(model.weights, *(x.numpy() for x in given.values()))
        np.testing.assert_allclose(found, module(**given).logits.detach(), atol=2e-5)


def test_weights_have_the_shapes_of_stored_secrets():
    module = nn.Sequential(
        nn.Conv2d(3, 2, 7, bias=False), nn.PReLU(2), nn.Flatten(), nn.Linear(8, 3, bias=False)
    )
    model = engine.from_torch(module, IMAGES)
    shapes = {"0.weight": (2, 3, 7, 7), "1.weight": (2, 1, 1), "3.weight": (8, 3)}
    assert model.weight_shapes == shapes
    hold(model, [IMAGES.numpy()], module(IMAGES).detach(), protocol="clear")


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    class Recurrent(kind):
        def forward(self, x):
            return super().forward(x)[0]

    module, x = Recurrent(8, 3, 2, batch_first=True, bidirectional=True), IMAGES[:, 0, :4]
    hold(engine.from_torch(module, x[:1]), [x.numpy()], module(x).detach(), protocol="clear")


def test_a_module_that_takes_only_one_row():
    module = nn.Sequential(nn.Flatten(0), nn.Linear(6, 2))
    x = torch.ones(1, 6)
    hold(engine.from_torch(module, x), [x.numpy()], module(x).detach(), protocol="clear")


def test_whole_numbers_from_a_plain_attribute_stay_secret():
    learned = torch.tensor([2.5, 3.5])
    model = engine.from_torch(Applied(lambda x, _: x * learned.long()), torch.ones(2, 2))
    assert [x.tolist() for x in model.weights.values()] == [[2, 3]]


def test_a_branch_on_values_follows_the_example_and_warns():
    module = Applied(lambda x, _: x.relu() if x.sum() > 0 else -x)
    with pytest.warns(UserWarning, match="example's path"):
        model = engine.from_torch(module, torch.ones(1, 2))
    assert model({}, np.array([[1.0, -3]])).tolist() == [[1, 0]]


def test_nothing_is_printed_and_a_failure_names_its_cause():
    program = (
        "import engine, torch\n"
        "engine.from_torch(torch.nn.Linear(3, 2), torch.ones(1, 3))\n"
        "try: engine.from_torch(torch.nn.Linear(3, 2), torch.ones(1, 4))\n"
        "except engine.TraceError as error: assert 'reduction dim' in str(error)\n"
        "else: raise SystemExit(1)"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")


def test_a_layer_that_the_exporter_folded_a_norm_into_keeps_its_scope():
    module = nn.Sequential()
    module.convolution, module.normalization = nn.Conv2d(3, 2, 3, bias=False), nn.BatchNorm2d(2)
    proto, x = exported(trained(module), (IMAGES,), dynamo=True), IMAGES.numpy()
    assert [node.op_type for node in proto.graph.node] == ["Conv"]
    scopes = hold(engine.from_onnx(proto), [x], oracle(proto, x)[0]).profile.scopes
    assert scopes["convolution"].online.bytes and "normalization" not in scopes


def bytes_of(model, x):
    profile = plan_of(model, x).cost(ring=64)
    return profile.online.bytes, profile.scopes


def test_boolean_buffers_save_activations():
    class Beside(nn.ModuleList):
        def forward(self, x):
            first, *others = self
            return torch.stack([part(first(x)) for part in others])

    tenth = (torch.arange(192) * 7 % 192 < 19).reshape(3, 8, 8)
    parts = [
        nn.Conv2d(3, 3, 1),
        nn.ReLU(),
        Applied(lambda x, mask: torch.where(mask, x.relu(), x), tenth),
        Applied(lambda x, mask: mask * x.relu() + (1 - mask.float()) * x, tenth.flip(1)),
        Applied(lambda x, mask: torch.where(mask.expand_as(x), x.relu(), 0.0), tenth.flip(0)),
    ]
    module, x = Beside(parts), torch.cat([IMAGES] * 8)
    model = engine.from_torch(module, x[:1])
    assert set(model.weights) == {"0.weight", "0.bias"}
    hold(model, [x.numpy()], module(x).detach())
    scopes = bytes_of(model, x.numpy())[1]
    shares = [scopes[f"{name}/Relu"].online.bytes / scopes["1"].online.bytes for name in "234"]
    assert shares == pytest.approx([0.1] * 3, 0.1)


def network(channels):
    layers = nn.Conv2d(3, channels, 3), nn.ReLU(), nn.Conv2d(channels, 2, 3), nn.BatchNorm2d(2)
    return trained(nn.Sequential(*layers))


def pruned(kept, dtype):
    module, kept = network(8), torch.tensor(kept, dtype=torch.bool)
    prune.custom_from_mask(module[0], "weight", kept[:, None, None, None].expand(8, 3, 3, 3))
    prune.custom_from_mask(module[0], "bias", kept)
    module[0].weight_mask = module[0].weight_mask.to(dtype)
    module[0].bias_mask = module[0].bias_mask.to(dtype)
    return module


def test_pruned_channels_cost_nothing_once_their_mask_is_boolean(tmp_path):
    module, x = pruned([1, 0, 0, 1, 0, 0, 0, 0], torch.bool), IMAGES.numpy()
    model = engine.from_torch(module, x)
    hold(model, [x], module(IMAGES).detach())
    assert bytes_of(model, x)[0] <= 1.02 * bytes_of(engine.from_torch(network(2), x), x)[0]
    model.save_skeleton(tmp_path / "skeleton")
    assert plan_of(engine.from_onnx(tmp_path / "skeleton"), x).digest == plan_of(model, x).digest


def test_a_mask_of_reals_stays_secret(tmp_path):
    for name, kept in {"a": [1, 0] * 4, "b": [1] * 8}.items():
        engine.from_torch(pruned(kept, torch.float32), IMAGES).save_skeleton(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
