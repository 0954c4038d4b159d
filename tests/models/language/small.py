"""Small random language models, and what transformers generates with them."""

from functools import cache

import numpy as np
import pytest

import engine

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZE, END = 61, 2
PROMPTS = np.array([[5, 17, 33, 2, 60], [9, 9, 41, 12, 3]])
_COMMON = {"vocab_size": SIZE, "eos_token_id": END, "bos_token_id": 1, "pad_token_id": 0}
_GPT2 = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 24}
_LLAMA = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
_LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 24}
_STRETCHED = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0, "low_freq_factor": 1.0}
_STRETCHED |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 8}
KINDS = {
    "gpt2": ("gpt2", _GPT2),
    "untied gpt2": ("gpt2", _GPT2 | {"tie_word_embeddings": False, "activation_function": "relu"}),
    "deep gpt2": ("gpt2", _GPT2 | {"scale_attn_by_inverse_layer_idx": True, "n_inner": 20}),
    "llama": ("llama", _LLAMA | {"tie_word_embeddings": True}),
    "llama3": ("llama", _LLAMA | {"rope_parameters": _STRETCHED, "head_dim": 8, "mlp_bias": True}),
    "mistral": ("mistral", _LLAMA),
    "qwen2": ("qwen2", _LLAMA),
}


@cache
def pair(kind):
    """The original and ours. No norm or bias keeps its neutral start."""
    torch.manual_seed(3)
    name, settings = KINDS[kind]
    config = transformers.AutoConfig.for_model(name, **_COMMON, **settings)
    original = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in original.parameters():
        parameter.data += 0.4 * torch.randn(parameter.shape)
    return original, engine.from_transformers(original)


def expected(original, ids, count, **options):
    """Padded, where transformers stops once every text has ended."""
    ids = torch.tensor(ids)
    options = {"attention_mask": np.ones(ids.shape, int)} | options
    options["attention_mask"] = torch.tensor(options["attention_mask"])
    texts = original.generate(ids, max_new_tokens=count, **options).numpy()
    return np.pad(texts, [(0, 0), (0, ids.shape[1] + count - texts.shape[1])])


@cache
def ending_early(kind):
    """A prompt whose text ends with its second or third token."""
    model = pair(kind)[1]
    prompts = np.random.default_rng(0).integers(0, SIZE, (400, 3))
    new = model.generate(model.weights, prompts, 3)[:, 3:]
    return prompts[(new[:, 0] != END) & (new == END).any(1)][0]
