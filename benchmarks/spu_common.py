"""What SPU's parties and their client have in common: the configuration, and shares as files."""

from pathlib import Path
from typing import Any

import numpy as np
import spu

from benchmarks.worker import Task
from benchmarks.workloads import WORKLOADS

PROGRAM = "program.bin"
RESULT = "result"


def configuration(task: Task) -> Any:
    config = spu.RuntimeConfig(
        protocol=spu.parse_protocol_kind(task.settings["protocol"]),
        field=spu.parse_field_type(f"FM{task.settings['ring']}"),
        fxp_fraction_bits=task.settings["fraction_bits"],
    )
    parsers = {"fxp_exp_mode": spu.parse_exp_mode, "sort_method": spu.parse_sort_method}
    for name, choice in WORKLOADS[task.workload].spu_options.items():
        setattr(config, name, parsers[name](choice))
    return config


def log_to(path: Path) -> None:
    options = spu.libspu.logging.LogOptions()
    options.enable_console_logger = False
    options.system_log_path = str(path)
    spu.libspu.logging.setup_logging(options)


def save_share(task: Task, name: str, rank: int, share: Any) -> None:
    pieces = [np.frombuffer(piece, np.uint8) for piece in (share.meta, *share.share_chunks)]
    np.savez(task.path(f"{name}-{rank}.npz"), *pieces)


def load_share(task: Task, name: str, rank: int) -> Any:
    share = spu.libspu.Share()
    with np.load(task.path(f"{name}-{rank}.npz")) as pieces:
        meta, *chunks = (piece.tobytes() for piece in pieces.values())
    share.meta, share.share_chunks = meta, chunks
    return share
