"""A sentiment classifier, and sentences for it.

The client tokenises its own sentences. The token ids and the attention mask are both secret, and
every sentence is padded to one length, so the others learn only that length and how many there are.
"""

from transformers import AutoModelForSequenceClassification, AutoTokenizer

from examples.pretrained.task import Task

_DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_TOKENS = 16
_SENTENCES = [
    "A warm, funny film that I would gladly see again.",
    "The soup was cold and the waiter was rude.",
    "Not bad at all.",
    "I wanted to like it, but it never gets going.",
]


def distilbert() -> Task:
    network = AutoModelForSequenceClassification.from_pretrained(
        _DISTILBERT, use_safetensors=True, attn_implementation="eager"
    )
    tokenise = AutoTokenizer.from_pretrained(_DISTILBERT)
    tokens = tokenise(
        _SENTENCES, padding="max_length", truncation=True, max_length=_TOKENS, return_tensors="np"
    )
    return Task(
        network.eval(),
        labels=network.config.id2label,
        requests={"sentences": {name: tokens[name] for name in ("input_ids", "attention_mask")}},
        captions={"sentences": _SENTENCES},
    )
