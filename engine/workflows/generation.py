"""A service that streams a language model's tokens to its client.

One job reads the prompt, and one more makes each further token. The cache goes from job to job as
Secrets, and the client hands back the token that it got. It takes part in every job whatever the
text does, in a task of its own: otherwise its pace would tell the others where the text ends.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of
from engine.compiler.faults import factor_bits
from engine.compiler.interval import Format
from engine.cost.profile import Profile, copy_into
from engine.errors import InputError, RangeError
from engine.graph.inputs import PUBLIC, SHARED, Input
from engine.models.language.choosing import Choice
from engine.models.language.decoder import Cache
from engine.models.language.generation import State
from engine.models.language.model import LanguageModel, prompts_for, weights_for, writer_for
from engine.runtime.party import Party, Request, session_of
from engine.workflows.workflow import Context, preparing


class Generation:
    """Text for `client`, from shared weights and a prompt of up to `prompt_length` tokens.

    The others learn neither the prompt's length nor where the text ends, so every request takes
    `max_new_tokens` steps. With `stop_openly` all learn where it ends, and stop there.
    The other options are `generate`'s.
    """

    def __init__(
        self,
        model: LanguageModel,
        client: str,
        prompt_length: int,
        max_new_tokens: int = 20,
        *,
        stop_openly: bool = False,
        do_sample: bool = False,
        temperature: float = 1.0,
        top_k: int | None = 50,
        top_p: float = 1.0,
    ) -> None:
        if not isinstance(model, LanguageModel):
            raise InputError("Generation takes a model from from_transformers, or its skeleton.")
        self._model, self._client, self._stops = model, client, stop_openly
        choice = Choice(do_sample, temperature, top_k, top_p)
        self._writer = writer_for(model, choice, prompt_length, max_new_tokens)
        self._later_plans: dict[Format, Plan] = {}

    async def requests(self, party: Party) -> AsyncIterator[Request]:
        """As `Party.requests`. Serve one with `stream(..., job=request.name)`."""
        first, _ = await asyncio.to_thread(self._plans_at, party)
        async for request in party.requests(first):
            yield request

    async def stream(
        self,
        party: Party,
        weights: Mapping[str, Any],
        ids: Any = None,
        job: str = "generation",
        *,
        profile: Profile | None = None,
    ) -> AsyncIterator[int]:
        """All parties iterate over this, with their Secrets. The client alone gives `ids`.

        It alone gets tokens: the new ones before the end. The loop ends once all steps are done.
        """
        with preparing(party, job, profile) as session:
            prompt = self._padded(party.name, ids)
            plans = await asyncio.to_thread(self._plans_at, party)
        context = Context(party, job, None, lambda *_: None)
        tokens: asyncio.Queue[int | None] = asyncio.Queue()
        task = asyncio.create_task(
            self._perform(context, plans, weights, prompt, tokens.put_nowait)
        )
        session.finishing.add(task)
        task.add_done_callback(session.finishing.discard)
        task.add_done_callback(lambda _: tokens.put_nowait(None))
        try:
            while (token := await tokens.get()) is not None:
                yield token
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:  # A client that leaves its loop early still takes part to the end.
            await task
            if profile is not None:
                copy_into(profile, context.spent)

    async def _perform(
        self,
        context: Context,
        plans: tuple[Plan, Plan],
        weights: Mapping[str, Any],
        prompt: Mapping[str, Any],
        deliver: Callable[[int], None],
    ) -> None:
        writer, given, has_ended = self._writer, dict(prompt), False
        failure: RangeError | None = None
        for step in range(writer.new_tokens):
            name = f"{context.job}: token {step + 1}" if step else context.job
            found, fault = await context.run(plans[step > 0], {"weights": weights, **given}, name)
            given = {"caches": found["caches"], "slot": writer.prompt_length + step}
            if prompt:
                failure = failure or (None if has_ended else fault)
                token = 0 if fault else int(found["token"][0])
                has_ended = has_ended or bool(fault) or token in writer.architecture.ends
                given |= {"token": [token], "has_ended": [has_ended], "mask": prompt["mask"]}
                if not has_ended:
                    deliver(token)
            if self._stops:  # The client says so itself, so that a fault looks like the end.
                said = await session_of(context.party).announce(
                    "to stop", has_ended, f"{name}: end"
                )
                if said[self._client]:
                    break
        if failure:
            raise failure

    def _padded(self, me: str, ids: Any) -> dict[str, Any]:
        if (ids is None) == (me == self._client):
            raise InputError(
                f"The client, {self._client}, gives the prompt's ids, and nobody else."
            )
        if ids is None:
            return {}
        rows, room = prompts_for(self._model, ids, None)[0], self._writer.prompt_length
        if len(rows) != 1 or rows.size > room:
            raise InputError(
                f"The service takes one prompt of up to {room} tokens, not {rows.shape}."
            )
        padding = [(0, 0), (room - rows.size, 0)]
        return {"ids": np.pad(rows, padding), "mask": np.pad(np.ones(rows.shape, bool), padding)}

    def _plans_at(self, party: Party) -> tuple[Plan, Plan]:
        """They are kept, since a plan's later runs send nothing for its weights."""
        format = session_of(party).target_for(program_of(self._first)).format
        if format not in self._later_plans:
            self._later_plans.setdefault(format, self._later(format))
        return self._first, self._later_plans[format]

    @cached_property
    def _first(self) -> Plan:
        def begin(weights: Any, ids: Any, mask: Any) -> dict[str, Any]:
            return _given_out(self._writer.begin(weights_for(self._model, weights), ids, mask))

        return self._traced(begin, {"ids": self._tokens(1, self._writer.prompt_length)})

    def _later(self, format: Format) -> Plan:
        def step(
            weights: Any, caches: Any, slot: Any, token: Any, has_ended: Any, mask: Any
        ) -> Any:
            state = State([Cache(*pair) for pair in caches], token, has_ended, mask)
            return _given_out(self._writer.step(weights_for(self._model, weights), state, slot))

        writer, weight = self._writer, self._model.weight_inputs(SHARED)["embedding"]
        shape = writer.cache_shape(self._model.weight_shapes)
        bound = 2.0 ** factor_bits(format, shape[-1])
        half = Input(SHARED, shape, range=(-bound, bound), single=weight.single, is_weight=True)
        inputs = {
            "caches": [(half, half)] * writer.architecture.layers,
            "slot": Input(
                PUBLIC,
                (),
                int,
                range=(writer.prompt_length, max(shape[2] - 1, writer.prompt_length)),
            ),
            "token": self._tokens(1),
            "has_ended": Input(self._client, (1,), bool),
        }
        return self._traced(step, inputs)

    def _tokens(self, *shape: int) -> Input:
        size = self._model.weight_shapes["embedding"][0]
        return Input(self._client, shape, int, range=(0, size - 1))

    def _traced(self, fn: Callable[..., Any], own: dict[str, Any]) -> Plan:
        mask = Input(self._client, (1, self._writer.prompt_length), bool)
        inputs = {"weights": self._model.weight_inputs(SHARED), **own, "mask": mask}
        return trace(fn, inputs, {"caches": SHARED, "token": self._client})


def _given_out(state: State) -> dict[str, Any]:
    return {"caches": [tuple(cache) for cache in state.caches], "token": state.token}
