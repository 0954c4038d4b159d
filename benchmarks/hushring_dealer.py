"""The dealer of 2pc-dealer: the server behind `hushring dealer`, in a process of its own."""

import asyncio

import uvloop

from benchmarks.hushring_party import cluster
from benchmarks.paths import use_path
from benchmarks.worker import Line, Task, assignment
from engine.config.cluster import DEALER, load_cluster
from engine.preprocessing.dealer.server import open_dealer


async def serve(line: Line, task: Task) -> None:
    members = load_cluster(cluster(task), {})
    async with open_dealer(members, members.identity(DEALER)):
        while await asyncio.to_thread(line.receive):
            line.send({})


if __name__ == "__main__":
    line, task, _ = assignment()
    with use_path(task.kernel_path):
        uvloop.run(serve(line, task))
