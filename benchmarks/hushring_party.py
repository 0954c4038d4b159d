"""One of Hushring's parties. It computes through the public interface alone."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import uvloop

import engine
from benchmarks.paths import use_path
from benchmarks.worker import NAMES, Line, Task, assignment, peak_memory
from benchmarks.workloads import WORKLOADS

OWNER = NAMES[0]
Inputs = Callable[[], dict[str, Any]]


def cluster(task: Task) -> dict[str, Any]:
    parties = {
        name: {"address": f"127.0.0.1:{port}", "certificate": task.path(f"{name}.crt")}
        for name, port in zip(NAMES, task.ports, strict=False)
    }
    dealer = {"address": f"127.0.0.1:{task.dealer_port}", "certificate": task.path("dealer.crt")}
    return {"parties": parties, **task.settings} | ({"dealer": dealer} if task.dealer_port else {})


async def share(party: engine.Party, task: Task) -> list[engine.Secret]:
    operands = task.operands()
    inputs = {"operands": [engine.Input(OWNER, x.shape, x.dtype) for x in operands]}
    plan = engine.trace(lambda operands: operands, inputs, engine.SHARED)
    return list(await party.run(plan, {"operands": operands} if party.name == OWNER else {}))


async def on_shares(party: engine.Party, task: Task) -> tuple[engine.Plan, Inputs]:
    function, secrets = WORKLOADS[task.workload].function, await share(party, task)
    plan = engine.trace(
        lambda operands: function(np, task.size, *operands),
        {"operands": [engine.Input(engine.SHARED, x.shape, x.dtype) for x in secrets]},
        engine.SHARED,
    )
    return plan, lambda: {"operands": secrets}


async def on_tables(party: engine.Party, task: Task) -> tuple[engine.Plan, Inputs]:
    """A join starts from its owners' tables, so hashing the keys and sharing are timed too."""

    def summary(**tables: Any) -> Any:
        joined = engine.tables.join(*tables.values())
        return np.stack([joined["matched"].sum(), joined[owners[0]] @ joined[owners[1]]])

    def own_table() -> dict[str, Any]:
        if party.name not in owners:
            return {}
        keys, column = operands[2 * owners.index(party.name) :][:2]
        return {party.name: engine.tables.keyed(keys.tolist(), {party.name: column})}

    owners, operands = NAMES[:2], task.operands()
    tables = {n: engine.tables.keyed_input(n, task.size, {n: {"dtype": int}}) for n in owners}
    return engine.trace(summary, tables, engine.SHARED), own_table


async def serve(line: Line, task: Task, rank: int) -> None:
    async with engine.connect(cluster(task), me=NAMES[rank]) as party:
        prepare = on_tables if task.workload == "join" else on_shares
        plan, inputs = await prepare(party, task)
        # Commands are awaited in a thread, so that the links' heartbeats go on.
        while command := await asyncio.to_thread(line.receive):
            if command == "warm up":
                profile = engine.Profile()
                result = await party.run(plan, inputs(), profile=profile)
                sent = profile.online.bytes + profile.offline.bytes
                rounds = profile.online.rounds + profile.offline.rounds
                # Every party's profile counts the bytes of all, the dealer's too.
                seconds = (profile.online.seconds or 0) + (profile.offline.seconds or 0)
                line.send({"bytes": sent * (rank == 0), "rounds": rounds, "seconds": seconds})
            elif command == "prepare":
                # A run on the same Secrets would skip the work that a party keeps for them.
                del inputs
                _, inputs = await prepare(party, task)
                line.send({})
            elif command == "run":
                began = perf_counter()
                result = await party.run(plan, inputs())
                line.send({"seconds": perf_counter() - began, "memory": peak_memory()})
            elif command == "finish":
                answer = await party.reveal(result, to=OWNER)
                if party.name == OWNER:
                    np.save(task.path("answer.npy"), answer)
                line.send({})


if __name__ == "__main__":
    line, task, rank = assignment()
    with use_path(task.kernel_path):
        uvloop.run(serve(line, task, rank))
