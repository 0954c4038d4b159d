"""Compiles for SPU, shares the operands and opens the result. None of this is timed.

It is a process apart, so that the compiler's memory is not booked to a party.
"""

from typing import Any

import jax
import numpy as np
import spu
from spu.utils import frontend

from benchmarks.spu_common import PROGRAM, RESULT, configuration, load_share, log_to, save_share
from benchmarks.worker import Line, Task, assignment
from benchmarks.workloads import WORKLOADS


def prepare(task: Task, io: Any) -> None:
    operands = {f"operand{number}": x for number, x in enumerate(task.operands())}
    secret = spu.Visibility.VIS_SECRET
    program, _ = frontend.compile(
        frontend.Kind.JAX,
        lambda *xs: WORKLOADS[task.workload].function(jax.numpy, task.size, *xs),
        list(operands.values()),
        {},
        list(operands),
        [secret] * len(operands),
        lambda outputs: [RESULT],
    )
    task.path(PROGRAM).write_bytes(program.SerializeToString())
    for name, operand in operands.items():
        for rank, share in enumerate(io.make_shares(operand, secret)):
            save_share(task, name, rank, share)


def serve(line: Line, task: Task) -> None:
    jax.config.update("jax_enable_x64", True)  # float32 would add an error that is not SPU's
    log_to(task.path("client.log"))
    ranks = range(len(task.ports))
    io = spu.Io(len(ranks), configuration(task))
    while command := line.receive():
        if command == "prepare":
            prepare(task, io)
        elif command == "open":
            answer = io.reconstruct([load_share(task, RESULT, rank) for rank in ranks])
            np.save(task.path("answer.npy"), answer)
        line.send({})


if __name__ == "__main__":
    serve(*assignment()[:2])
