"""What `from_transformers` gives. Its network is one node, which holds its architecture."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.graph.causes import CAUSES
from engine.graph.tracer import emit, holds_secret
from engine.library.faults import faulty
from engine.models.extras import extra
from engine.models.language.choosing import Choice
from engine.models.language.conversion import convert, require_known
from engine.models.language.decoder import Architecture
from engine.models.language.generation import Writer, read
from engine.models.model import Model, fit, fit_weights
from engine.models.network import Network, OnnxNode

_DECODER = "Decoder"


class LanguageModel(Model):
    def __init__(self, network: Network, weights: dict[str, Any] | None) -> None:
        super().__init__(network, weights)
        self._whole, self._architecture = network, Architecture(**network.nodes[0].attributes)

    def __call__(self, weights: Mapping[str, Any], *inputs: Any, attention_mask: Any = None) -> Any:
        """The logits after each of the ids."""
        if len(inputs) != 1:
            raise InputError("After its weights the model takes input_ids, and nothing else.")
        ids, mask = prompts_for(self, inputs[0], attention_mask)
        _require_room(self._architecture, ids.shape[1])
        logits = read(self._architecture, weights_for(self, weights), ids, mask)
        return logits if np.ndim(inputs[0]) == 2 else logits[0]

    def generate(
        self,
        weights: Mapping[str, Any],
        ids: Any,
        max_new_tokens: int = 20,
        *,
        attention_mask: Any = None,
        do_sample: bool = False,
        temperature: float = 1.0,
        top_k: int | None = 50,
        top_p: float = 1.0,
    ) -> Any:
        """The prompt's ids, then the new ones. After its end a text goes on with padding.

        `ids` is one prompt or a row for each. `attention_mask` is 0 where they are padded.
        """
        choice = Choice(do_sample, temperature, top_k, top_p)
        prompts, mask = prompts_for(self, ids, attention_mask)
        writer = writer_for(self, choice, prompts.shape[1], max_new_tokens)
        new = writer.write(weights_for(self, weights), prompts, mask)
        texts = np.concatenate([fit(ids, "ids", _signature(ids)).reshape(prompts.shape), new], 1)
        return texts if np.ndim(ids) == 2 else texts[0]


def from_transformers(name_or_model: Any) -> LanguageModel:
    """GPT-2 or a model like Llama: loaded, or by its name on Hugging Face or its folder."""
    transformers, model = extra("transformers"), name_or_model
    if isinstance(model, str | os.PathLike):
        model = _load(os.fspath(model))
    elif not isinstance(model, transformers.PreTrainedModel):
        raise InputError(f"from_transformers takes a name or a model, not {type(model).__name__}.")
    architecture, weights = convert(model)
    attributes = {name: x for name, x in asdict(architecture).items() if np.size(x)}
    network = Network(
        {"input_ids": ((None, None), np.dtype(np.int64))},
        ["logits"],
        [OnnxNode(_DECODER, ["input_ids", *weights], ["logits"], attributes)],
        {},
        {name: x.shape for name, x in weights.items()},
        has_double_weights=model.dtype == extra("torch").float64,
    )
    return LanguageModel(network, weights)


def _load(name: str) -> Any:
    """Neither a pickle nor the repository's own code is ever run."""
    transformers, single = extra("transformers"), extra("torch").float32
    if name.startswith((".", os.sep)) and not os.path.isdir(name):
        raise InputError(f"Cannot load the model {name}: there is no such folder.")
    try:
        require_known(transformers.AutoConfig.from_pretrained(name, trust_remote_code=False))
        return transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=single, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {name}: {error}") from None


def is_language(network: Network) -> bool:
    return [node.op for node in network.nodes] == [_DECODER]


def weights_for(model: LanguageModel, weights: Mapping[str, Any]) -> dict[str, Any]:
    return fit_weights(model._whole, weights)


def writer_for(model: LanguageModel, choice: Choice, length: int, new_tokens: int) -> Writer:
    for name, count in ("The prompt's length", length), ("max_new_tokens", new_tokens):
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} is a public whole number from 1 up, not {count!r}.")
    _require_room(model._architecture, length + new_tokens - 1)
    return Writer(model._architecture, choice, int(length), int(new_tokens))


def prompts_for(model: LanguageModel, ids: Any, mask: Any) -> tuple[Any, Any]:
    """The ids as a matrix, and their mask as booleans if there is one."""
    if isinstance(ids, str | Mapping):
        raise InputError("ids are numbers: pass tokenizer(text).input_ids.")
    if isinstance(ids, list | tuple) and len({np.shape(row) for row in ids}) > 1:
        raise InputError("The prompts differ in length. Pad them, and pass an attention_mask.")
    if np.ndim(ids) not in (1, 2) or not np.size(ids):
        raise InputError(
            f"ids is a prompt's tokens or a row for each, not of shape {np.shape(ids)}."
        )
    ids, size = fit(ids, "ids", _signature(ids)), model.weight_shapes["embedding"][0]
    is_empty: Any = False
    if mask is not None:
        mask = fit(mask, "attention_mask", (ids.shape, ids.dtype)).reshape(-1, ids.shape[-1]) != 0
    ids = ids.reshape(-1, ids.shape[-1])
    if mask is not None:
        ids, is_empty = np.where(mask, ids, 0), ~mask.any(1).all()
    is_wrong = np.any((ids < 0) | (ids >= size)) | is_empty
    if holds_secret(is_wrong):
        ids = np.clip(ids, 0, size - 1) + emit("finite", faulty(is_wrong, 0, "prompt")).astype(int)
    elif is_wrong:
        raise InputError(f"The model cannot begin: {CAUSES['prompt']}.")
    return ids, mask


def _signature(ids: Any) -> Any:
    return np.shape(ids), np.dtype(np.int64)


def _require_room(architecture: Architecture, count: int) -> None:
    if count > architecture.longest:
        raise InputError(
            f"The model's positions, or its window, hold at most {architecture.longest} tokens, "
            f"not {count}."
        )
