"""One of SPU's parties, linked to the others by SPU's own transport, without TLS."""

import re
from time import perf_counter
from typing import Any

import spu

from benchmarks.spu_common import PROGRAM, RESULT, configuration, load_share, log_to, save_share
from benchmarks.worker import NAMES, Line, Task, assignment, peak_memory

_PATIENCE_MS = 600_000
_TRAFFIC = re.compile(r"total send bytes (\d+), recv bytes \d+, send actions (\d+)")


def connect(task: Task, rank: int) -> Any:
    links = spu.link.Desc()
    links.recv_timeout_ms = links.http_timeout_ms = _PATIENCE_MS
    links.connect_retry_interval_ms, links.connect_retry_times = 100, 600
    for name, port in zip(NAMES, task.ports, strict=False):
        links.add_party(name, f"127.0.0.1:{port}")
    return spu.link.create_brpc(links, rank)


def serve(line: Line, task: Task, rank: int) -> None:
    log = task.path(f"party-{rank}.log")
    log_to(log)
    program = spu.Executable()
    program.ParseFromString(task.path(PROGRAM).read_bytes())
    link = connect(task, rank)

    def warm_runtime(profiled: bool) -> Any:
        config = configuration(task)
        config.enable_pphlo_profile = profiled
        runtime = spu.Runtime(link, config)
        for name in program.input_names:
            runtime.set_var(name, load_share(task, name, rank))
        runtime.run(program)
        return runtime

    while command := line.receive():
        if command == "warm up":
            # SPU tells its traffic only in its profile's log, and a profile slows it down.
            warm_runtime(profiled=True)
            sent, messages = _TRAFFIC.findall(log.read_text())[-1]
            runtime = warm_runtime(profiled=False)
            line.send({"bytes": int(sent), "rounds": int(messages)})
        elif command == "run":
            began = perf_counter()
            runtime.run(program)
            line.send({"seconds": perf_counter() - began, "memory": peak_memory()})
        elif command == "finish":
            save_share(task, RESULT, rank, runtime.get_var(RESULT))
            line.send({})


if __name__ == "__main__":
    serve(*assignment())
