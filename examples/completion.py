"""Complete a secret prompt with a secret language model, and compare with the clear one.

    python -m examples.completion "The capital of France is" --ring 64

Alice owns the weights, and shares them once. Bob owns the prompt, and alone gets the tokens, as
they come. Carol helps. All three run in this process, so it holds all their shares.
"""

import argparse
import asyncio
import sys
import time
from typing import Any

import engine
from engine.workflows import Generation

try:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer
except ModuleNotFoundError as missing:
    sys.exit(f"This example needs {missing.name}: pip install -e '.[transformers]'")


async def complete(
    service: Generation, model: Any, ids: list[int], show: Any, **settings: Any
) -> engine.Profile:
    """Serves one request, and calls `show` with each token."""
    names = ["alice", "bob", "carol"][: 3 if settings["protocol"] == "3pc" else 2]
    share = engine.trace(
        lambda weights: weights, {"weights": model.weight_inputs("alice")}, engine.SHARED
    )
    profiles = {name: engine.Profile() for name in names}

    async def take_part(party: engine.Party) -> None:
        own = {"weights": model.weights} if party.name == "alice" else {}
        weights = await party.run(share, own)
        prompt = ids if party.name == "bob" else None
        async for token in service.stream(party, weights, prompt, profile=profiles[party.name]):
            show(token)

    async with engine.testing.loopback(names, **settings) as parties:
        await asyncio.gather(*map(take_part, parties.values()))
    return profiles["bob"]


def main() -> int:
    arguments = _arguments()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    ids = tokenizer(arguments.prompt).input_ids
    original = AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=torch.float32, use_safetensors=True
    )
    model = engine.from_transformers(original)
    service = Generation(model, "bob", len(ids), arguments.tokens)
    tokens: list[int] = []
    times: list[float] = []

    def show(token: int) -> None:
        before = tokenizer.decode(ids + tokens)
        tokens.append(token)
        times.append(time.monotonic())
        print(tokenizer.decode(ids + tokens)[len(before) :], end="", flush=True)

    print(arguments.prompt, end="", flush=True)
    settings = {"protocol": arguments.protocol} | (
        {"ring": arguments.ring} if arguments.ring else {}
    )
    profile = asyncio.run(complete(service, model, ids, show, **settings))
    print(f"\n\nThe request sent {profile.online.bytes / 1e6:,.0f} MB, with the weights' checks.")
    if len(times) > 2:
        print(f"The last token took {times[-1] - times[-2]:.1f} s.")

    clear = original.generate(torch.tensor([ids]), max_new_tokens=arguments.tokens, do_sample=False)
    ends = torch.tensor(original.generation_config.eos_token_id).flatten().tolist()
    agreed = tokens == [token for token in clear[0, len(ids) :].tolist() if token not in ends]
    print("Every token is transformers'." if agreed else "A token differs from transformers'.")
    return 0 if agreed else 1


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m examples.completion",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("prompt", nargs="?", default="The capital of France is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=8, help="how many to add (default: 8)")
    parser.add_argument("--protocol", choices=["3pc", "2pc-dealer", "2pc"], default="3pc")
    parser.add_argument("--ring", type=int, choices=[64, 128], help="64 takes half the memory")
    return parser.parse_args()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (engine.Error, OSError) as error:
        sys.exit(str(error))
