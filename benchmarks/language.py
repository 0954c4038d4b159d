"""What transformers send with shared weights, as `plan.cost` gives it for a later run."""

from collections.abc import Callable
from typing import Any

import engine
from benchmarks.report import markdown

PROMPT = 32
_COLUMNS: dict[str, dict[str, Any]] = {
    "nothing set": {},
    "ring 64": {"ring": 64},
    "`2pc-dealer`, ring 64": {"ring": 64, "protocol": "2pc-dealer"},
}


def cost(model: Any, fn: Callable[..., Any], tokens: int, **settings: Any) -> tuple[int, int]:
    """Online bytes and rounds."""
    inputs = {
        "weights": model.weight_inputs(engine.SHARED),
        "ids": engine.Input("bob", (1, tokens), int),
    }
    plan = engine.trace(lambda weights, ids: fn(weights, ids), inputs, "bob")
    later = plan.cost(**settings).later
    assert later
    return later.online.bytes, later.online.rounds


def bert() -> Callable[..., tuple[int, int]]:
    import torch
    from transformers import BertConfig, BertForSequenceClassification

    original = BertForSequenceClassification(BertConfig())
    model = engine.from_torch(original, torch.zeros(1, 128, dtype=torch.long))
    return lambda **settings: cost(model, model, 128, **settings)


def gpt2() -> Callable[..., tuple[int, int]]:
    model = _decoder(12)
    return lambda **settings: cost(model, lambda *x: model.generate(*x, 1), PROMPT, **settings)


def further_token() -> Callable[..., tuple[int, int]]:
    model = _decoder(6)

    def difference(**settings: Any) -> tuple[int, int]:
        fewer, more = (
            cost(model, lambda *x, n=n: model.generate(*x, n), PROMPT, **settings) for n in (8, 9)
        )
        return more[0] - fewer[0], more[1] - fewer[1]

    return difference


def _decoder(layers: int) -> Any:
    """The cost follows from the shapes alone, so the weights are random."""
    from transformers import GPT2Config, GPT2LMHeadModel

    return engine.from_transformers(GPT2LMHeadModel(GPT2Config(n_layer=layers)))


def report() -> str:
    rows = []
    for name, make, puma in (
        ("BERT-base, 128 tokens", bert, "10,770"),
        (f"GPT-2, {PROMPT} tokens and one new", gpt2, "3,770"),
        ("distilgpt2, the ninth new token after those", further_token, ""),
    ):
        cost_under = make()
        costs = {title: cost_under(**settings) for title, settings in _COLUMNS.items()}
        cells = {title: f"{sent / 1e6:,.1f} / {n:,}" for title, (sent, n) in costs.items()}
        rows.append({"model": name, **cells, "PUMA, MB": puma})
    return markdown(rows)


if __name__ == "__main__":
    print(report())
