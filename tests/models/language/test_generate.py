"""`from_transformers` and `generate` against transformers itself."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare

import engine
from engine import SHARED, Input
from engine.compiler.compile import program_of
from engine.models.language.choosing import Choice
from engine.scenario.model import write_skeleton
from tests.cli.command import run_json
from tests.models.language.small import (
    END,
    KINDS,
    PROMPTS,
    SIZE,
    ending_early,
    expected,
    pair,
    torch,
    transformers,
)

pytestmark = pytest.mark.long
BOTH = pytest.mark.parametrize("kind", ["gpt2", "llama"])
SAMPLE = Path(__file__).parents[1] / "samples" / "decoder_v1.onnx"


def plan_of(model, count, **options):
    inputs = {"weights": model.weight_inputs(SHARED), "ids": Input("bob", (1, 5), int)}
    return engine.trace(
        lambda weights, ids: model.generate(weights, ids, count, **options), inputs, "bob"
    )


@pytest.mark.parametrize("kind", KINDS)
def test_plain_logits_and_tokens(kind):
    original, model = pair(kind)
    logits = original(torch.tensor(PROMPTS)).logits.detach()
    np.testing.assert_allclose(model(model.weights, PROMPTS), logits, atol=1e-4)
    texts = model.generate(model.weights, PROMPTS, 9)
    np.testing.assert_array_equal(texts, expected(original, PROMPTS, 9))
    np.testing.assert_array_equal(model.generate(model.weights, PROMPTS[0].tolist(), 9), texts[0])


@BOTH
@pytest.mark.parametrize(
    "settings", [{}, {"ring": 64}, {"protocol": "2pc-dealer"}, {"checks": False}], ids=str
)
def test_secret_tokens(kind, settings):
    original, model = pair(kind)
    run = engine.simulate(lambda w, x: model.generate(w, x, 4), model.weights, PROMPTS, **settings)
    np.testing.assert_array_equal(run.value, expected(original, PROMPTS, 4))


@BOTH
def test_padding_on_either_side_is_secret_and_changes_nothing(kind):
    original, model = pair(kind)
    ids = np.array([[-100, -100, 33, 2, 60], [33, 2, 60, 4, 4]])
    mask = np.array([[0, 0, 1, 1, 1], [1, 1, 1, 0, 0]])

    def new_tokens(weights, ids, mask):
        return model.generate(weights, ids, 4, attention_mask=mask)[:, 5:]

    wanted = expected(original, [[33, 2, 60]] * 2, 4)[:, 3:]
    np.testing.assert_array_equal(new_tokens(model.weights, ids, mask), wanted)
    np.testing.assert_array_equal(
        engine.simulate(new_tokens, model.weights, ids, mask).value, wanted
    )


def test_a_text_that_has_ended_goes_on_as_padding():
    (original, model), ids = pair("gpt2"), ending_early("gpt2")
    text = engine.simulate(lambda w, x: model.generate(w, x, 6), model.weights, ids).value
    np.testing.assert_array_equal(text, expected(original, ids[None], 6)[0])
    assert END in text[3:] and text[-1] == 0


@BOTH
def test_one_step_serves_all_positions_and_tied_weights_stand_once(kind):
    original, model = pair(kind)
    sizes = [len([*program_of(plan_of(model, n)).graph.all_nodes()]) for n in (3, 19)]
    assert sizes[0] == sizes[1]
    assert sum(shape == (SIZE, 16) for shape in model.weight_shapes.values()) == 1
    assert sum(x.size for x in model.weights.values()) <= original.num_parameters()


@pytest.mark.parametrize(
    "options", [{"top_k": None}, {"top_k": 3, "temperature": 2.0}, {"top_k": 0, "top_p": 0.8}]
)
def test_samples_follow_the_distribution_that_transformers_draws_from(options):
    logits = np.random.default_rng(1).normal(0, 1, (1, 13))
    choice, scores = Choice(True, **options), torch.tensor(logits)
    for warp in (
        transformers.TemperatureLogitsWarper(choice.temperature),
        transformers.TopKLogitsWarper(choice.top_k or 13),
        transformers.TopPLogitsWarper(choice.top_p),
    ):
        scores = warp(None, scores)
    shares, rows = scores.softmax(-1).numpy()[0], np.repeat(logits, 1500, 0)
    for drawn in choice(rows), engine.simulate(lambda x: choice(x), rows, ring=64).value:
        counts = np.bincount(drawn, minlength=13)
        assert not counts[shares == 0].any()
        assert chisquare(counts[shares > 0], 1500 * shares[shares > 0]).pvalue > 1e-6


def test_each_step_draws_anew():
    model = pair("gpt2")[1]

    def texts(weights, ids):
        return model.generate(weights, ids, 12, do_sample=True, temperature=1e3, top_k=None)[:, 5:]

    drawn = engine.simulate(texts, model.weights, PROMPTS[[0] * 6], ring=64).value
    assert len(np.unique(drawn, axis=0)) > 2
    assert max(len(np.unique(text)) for text in drawn) > 4


@BOTH
def test_a_skeleton_has_the_models_plans(kind, tmp_path):
    model = pair(kind)[1]
    model.save_skeleton(tmp_path / "skeleton.onnx")
    plan = plan_of(engine.from_onnx(tmp_path / "skeleton.onnx"), 3)
    plan.save(tmp_path / "text.plan")
    assert engine.Plan.load(tmp_path / "text.plan").digest == plan_of(model, 3).digest


def test_a_stored_skeleton_opens():
    original, model = pair("llama")
    texts = engine.from_onnx(SAMPLE).generate(model.weights, PROMPTS, 3)
    np.testing.assert_array_equal(texts, expected(original, PROMPTS, 3))


def test_a_folder_loads_and_a_missing_one_is_named(tmp_path):
    original, model = pair("gpt2")
    original.save_pretrained(tmp_path)
    np.testing.assert_equal(engine.from_transformers(tmp_path).weights, model.weights)
    with pytest.raises(engine.InputError, match="Cannot load"):
        engine.from_transformers(tmp_path / "absent")


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        ([], {}, "shape"),
        ([1.5], {}, "integers"),
        ("a text", {}, "input_ids"),
        ([[1], [1, 2]], {}, "Pad them"),
        ([SIZE], {}, "vocabulary"),
        ([-1], {}, "vocabulary"),
        ([1], {"attention_mask": [0]}, "all padding"),
        ([1], {"max_new_tokens": 0}, "from 1 up"),
        ([1], {"max_new_tokens": 25}, "at most 24"),
        ([1], {"temperature": 0.7}, "need do_sample"),
        ([1], {"do_sample": True, "temperature": 0}, "above 0"),
    ],
)
def test_bad_arguments_are_named(ids, options, message):
    model = pair("gpt2")[1]
    with pytest.raises(engine.InputError, match=message):
        model.generate(model.weights, ids, **options)


@pytest.mark.parametrize("stranger", [-1, SIZE])
def test_a_secret_id_outside_the_vocabulary_is_a_fault(stranger):
    model = pair("gpt2")[1]
    with pytest.raises(engine.RangeError, match="vocabulary"):
        engine.simulate(
            lambda w, x: model.generate(w, x, 2)[2:], model.weights, np.array([3, stranger])
        )


def test_keys_too_large_for_the_ring_are_a_fault():
    model, name = pair("gpt2")[1], "layers.0.attention.input.bias"
    weights = model.weights | {name: model.weights[name] + 5000}
    with pytest.raises(engine.RangeError):
        engine.simulate(lambda w, x: model.generate(w, x, 2), weights, PROMPTS, ring=64)


def test_other_models_are_refused_by_name():
    with pytest.raises(engine.InputError, match="AutoModelForCausalLM"):
        engine.from_transformers(pair("gpt2")[0].base_model)
    config = transformers.OPTConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1, ffn_dim=4)
    with pytest.raises(engine.TraceError, match="not opt"):
        engine.from_transformers(transformers.OPTForCausalLM(config))


def test_a_scenario_generates_from_a_folder_and_its_skeleton(tmp_path):
    original, folder, skeleton = pair("gpt2")[0], tmp_path / "gpt2", tmp_path / "shape.onnx"
    original.save_pretrained(folder)
    write_skeleton(folder, skeleton)
    np.save(tmp_path / "ids.npy", PROMPTS)
    (tmp_path / "text.yaml").write_text(
        "parties: [alice, bob, carol]\n"
        "model: {file: gpt2, skeleton: shape.onnx, owner: alice, generate: {max_new_tokens: 3}}\n"
        "inputs: {input_ids: {owner: bob, file: ids.npy}}\n"
        "outputs: bob\n"
    )
    texts = run_json(tmp_path / "text.yaml")["outputs"]["bob"]["result"]
    assert texts == expected(original, PROMPTS, 3).tolist()
