"""A web service that scores its clients' rows with a model that it never sees.

    python examples/web_service.py          # needs aiohttp; takes --port
    curl -d '{"features": [0.5, -1, 2, 0]}' http://127.0.0.1:8080/score

Alice owns the model, and shares its weights once. Bob runs the service, and alone sees the rows
and the scores. Carol only helps. Each HTTP request is one named job, so requests overlap, and
one that fails leaves the others alone.

All three run in this process, so that one command starts them. On separate hosts, each would get
its party from `engine.connect("cluster.yaml", me=...)` and run only its own coroutines.
"""

import argparse
import asyncio
import contextlib
import logging
import uuid
from typing import Any

import numpy as np
from aiohttp import web

import engine

WEIGHTS = {
    "hidden": np.array([[0.5, -1, 0.25], [1, 0.5, -0.5], [-0.25, 0.75, 1], [0.5, 0.5, -1]]),
    "output": np.array([1.0, -0.5, 2.0]),
}


def score(weights: dict[str, Any], features: Any) -> Any:
    return np.maximum(features @ weights["hidden"], 0) @ weights["output"]


def weights_of(owner: str) -> dict[str, engine.Input]:
    return {
        name: engine.Input(owner, w.shape, np.float32, range=(-10, 10))
        for name, w in WEIGHTS.items()
    }


SHARE = engine.trace(lambda weights: weights, {"weights": weights_of("alice")}, engine.SHARED)
SCORE = engine.trace(
    score,
    {
        "weights": weights_of(engine.SHARED),
        "features": engine.Input("bob", 4, np.float32, range=(-100, 100)),
    },
    outputs="bob",
)


async def serve_peer(party: engine.Party, inputs: dict[str, Any] | None = None) -> None:
    """Alice and Carol: join each job that Bob starts, until he closes his connection."""
    weights = await party.run(SHARE, inputs, job="weights")

    async def join(name: str) -> None:
        try:
            await party.run(SCORE, {"weights": weights}, job=name)
        except engine.Error as error:
            logging.warning("%s: %s", party.name, error)

    async with asyncio.TaskGroup() as jobs:
        async for request in party.requests(SCORE):
            jobs.create_task(join(request.name))


async def make_app(party: engine.Party) -> web.Application:
    """Bob: start a job for each HTTP request."""
    weights = await party.run(SHARE, job="weights")

    async def answer(request: web.Request) -> web.Response:
        try:
            inputs = {"weights": weights, "features": (await request.json())["features"]}
        except (ValueError, LookupError, TypeError):
            return web.json_response({"error": 'Send JSON like {"features": [...]}.'}, status=400)
        try:
            result = await party.run(SCORE, inputs, job=f"request-{uuid.uuid4()}")
        except engine.InputError as error:
            return web.json_response({"error": str(error)}, status=400)
        except engine.Error as error:
            return web.json_response({"error": str(error)}, status=503)
        return web.json_response({"score": float(result)})

    app = web.Application()
    app.router.add_post("/score", answer)
    return app


async def main(port: int) -> None:
    async with (
        engine.testing.loopback(["alice", "bob", "carol"]) as parties,
        asyncio.TaskGroup() as peers,
    ):
        peers.create_task(serve_peer(parties["alice"], {"weights": WEIGHTS}))
        peers.create_task(serve_peer(parties["carol"]))
        runner = web.AppRunner(await make_app(parties["bob"]))
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            print(f"Serving on http://127.0.0.1:{runner.addresses[0][1]}/score", flush=True)
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Score rows with a secret model, over HTTP.")
    parser.add_argument("--port", type=int, default=8080, help="0 picks a free one")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(parser.parse_args().port))
