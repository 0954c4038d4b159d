"""From a model of the library transformers to an architecture and folded weights.

Their owner folds in the clear what would cost a secret product each time. A norm's scale and shift
go into the matrix after it, and the attention's scale into its queries and keys. GPT-2's norms take
off the mean, so all that is added to its stream is centred, and then there is none to take off.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from engine.errors import InputError, TraceError
from engine.graph.dtypes import Array
from engine.models.language.decoder import ACTIVATIONS, Architecture

Linear = tuple[Array, Array | None]
"""A matrix from inputs to outputs, and a bias."""

_LLAMAS = ("llama", "mistral", "qwen2")
_ROTARY = ("default", "linear", "llama3")
"""The others change with the text's length, or scale the attention."""


def require_known(config: Any) -> None:
    if config.model_type not in ("gpt2", *_LLAMAS):
        raise TraceError(
            f"from_transformers takes the types gpt2, {', '.join(_LLAMAS)}, not "
            f"{config.model_type}. from_torch imports others, which then cannot generate."
        )


def convert(model: Any) -> tuple[Architecture, dict[str, Array]]:
    require_known(model.config)
    if model.get_output_embeddings() is None:
        name = type(model).__name__
        raise InputError(f"A {name} predicts no tokens. Load it with AutoModelForCausalLM.")
    if model.config.model_type == "gpt2":
        shape, weights = _of_gpt2(model.config, model.base_model)
    else:
        shape, weights = _of_llama(model.config, model.base_model)
    if shape["activation"] not in ACTIVATIONS:
        raise TraceError(f"The activation {shape['activation']} is not supported.")
    embedding, head = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    weights["embedding"] = _array(embedding)
    if head is not embedding:
        weights["head"] = _array(head)
    ends, pad = model.generation_config.eos_token_id, model.generation_config.pad_token_id
    ends = [end for end in np.ravel([] if ends is None else ends).tolist() if end < len(embedding)]
    # A skeleton holds float32, and its plans must have the model's digests.
    shape["epsilon"] = float(np.float32(shape["epsilon"]))
    pad = pad if pad is not None and 0 <= pad < len(embedding) else [*ends, 0][0]
    return Architecture(**shape, pad=pad, ends=ends), weights


def _of_gpt2(config: Any, base: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    if config.add_cross_attention:
        raise TraceError("A GPT-2 with cross-attention is not supported.")
    weights = {"positions": _array(base.wpe.weight), **_final(base.ln_f)}
    for at, block in enumerate(base.h):
        scale = (config.n_embd // config.n_head) ** -0.5 if config.scale_attn_weights else 1.0
        scale /= at + 1 if config.scale_attn_by_inverse_layer_idx else 1
        attention = _after(block.ln_1, _linear(block.attn.c_attn))
        weights |= _named(
            at,
            {
                "attention.input": _scaled(attention, 2 * config.n_embd, scale),
                "attention.output": _centred(_linear(block.attn.c_proj)),
                "mlp.input": _after(block.ln_2, _linear(block.mlp.c_fc)),
                "mlp.output": _centred(_linear(block.mlp.c_proj)),
            },
        )
    shape = {"layers": len(base.h), "heads": config.n_head, "key_heads": config.n_head}
    shape |= {"activation": config.activation_function, "epsilon": config.layer_norm_epsilon}
    return shape | {"longest": config.n_positions}, weights


def _of_llama(config: Any, base: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    rotary, weights = base.rotary_emb, _final(base.norm)
    if rotary.rope_type not in _ROTARY:
        raise TraceError(f"The rotary embedding {rotary.rope_type!r} is not supported.")
    for at, block in enumerate(base.layers):
        own, mlp = block.self_attn, block.mlp
        attention = _after(block.input_layernorm, _linear(own.q_proj, own.k_proj, own.v_proj))
        placed = own.q_proj.out_features + own.k_proj.out_features
        inner = _after(block.post_attention_layernorm, _linear(mlp.gate_proj, mlp.up_proj))
        weights |= _named(
            at,
            {
                "attention.input": _scaled(attention, placed, own.scaling),
                "attention.output": _linear(own.o_proj),
                "mlp.input": inner,
                "mlp.output": _linear(mlp.down_proj),
            },
        )
    window = getattr(config, "sliding_window", None) or config.max_position_embeddings
    return {
        "layers": len(base.layers),
        "heads": config.num_attention_heads,
        "key_heads": config.num_key_value_heads,
        "activation": config.hidden_act,
        "epsilon": config.rms_norm_eps,
        "longest": min(window, config.max_position_embeddings),
        "frequencies": rotary.inv_freq.float().tolist(),
    }, weights


def _array(tensor: Any) -> Array:
    return np.array(tensor.detach().cpu().double().numpy())


def _linear(*modules: Any) -> Linear:
    """Side by side. GPT-2's `Conv1D` holds its matrix the other way round than `nn.Linear`."""
    for module in modules:
        if (kind := type(module).__name__) not in ("Linear", "Conv1D"):
            raise TraceError(f"A layer is a {kind}. Merge adapters, and load it unquantised.")
    matrices = [_array(x.weight if type(x).__name__ == "Conv1D" else x.weight.T) for x in modules]
    biases = [_array(x.bias) for x in modules if x.bias is not None]
    return np.ascontiguousarray(np.hstack(matrices)), np.hstack(biases) if biases else None


def _after(norm: Any, linear: Linear) -> Linear:
    matrix, bias = linear
    if hasattr(norm, "bias"):
        bias = _array(norm.bias) @ matrix + bias
    return _array(norm.weight)[:, None] * matrix, bias


def _scaled(linear: Linear, columns: int, scale: float) -> Linear:
    """The queries and the keys take the root each, which keeps the digits of both."""
    matrix, bias = linear
    factors = np.where(np.arange(matrix.shape[1]) < columns, scale**0.5, 1.0)
    return matrix * factors, None if bias is None else bias * factors


def _centred(linear: Linear) -> Linear:
    matrix, bias = linear
    return matrix - matrix.mean(1, keepdims=True), None if bias is None else bias - bias.mean()


def _final(norm: Any) -> dict[str, Array]:
    """It stays apart, since the matrix after it may be the embedding."""
    return {f"norm.{name}": _array(x) for name, x in norm.named_parameters()}


def _named(layer: int, linears: Mapping[str, Linear]) -> dict[str, Array]:
    return {
        f"layers.{layer}.{name}.{part}": x
        for name, linear in linears.items()
        for part, x in zip(("weight", "bias"), linear, strict=True)
        if x is not None
    }
