"""Ray, started so that it listens on loopback alone and contacts nobody.

This changes the environment and Ray's own code, so it is for a process that does nothing else.
"""

import logging
import os
import secrets
import socket
from pathlib import Path
from typing import Any
from unittest.mock import patch

from engine.net.address import Address

_CONNECT_SECONDS = 10
_ENVIRONMENT = {
    # Its own address is then 127.0.0.1, and not what a route to a public DNS server suggests.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # A call after the shutdown would start an unconfined Ray.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # It would upload the working directory.
}
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


def join_ray(address: str) -> Any:
    """Become a driver of an existing cluster, and return the module."""
    # Where nothing listens, Ray would retry for long, or blame its token.
    socket.create_connection(Address.parse(address), _CONNECT_SECONDS).close()
    os.environ.update(_ENVIRONMENT)
    import ray

    ray.init(address, **_QUIET)
    return ray


def start_ray(directory: Path, cpus: int, token: str | None = None) -> Any:
    """Start a cluster with all its files in `directory`, and return the module."""
    os.environ.update(_ENVIRONMENT, TMPDIR=str(directory), RAY_TMPDIR=str(directory))
    # Other users of this machine can reach loopback, and a Ray cluster runs what it is sent.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token or secrets.token_hex(32))
    import ray
    from ray._private.node import Node

    # Even with the dashboard and statistics off, the dashboard's process would start and ask the
    # clouds' metadata services where it is. No option prevents that. The monitor only autoscales.
    with patch.object(Node, "start_api_server"), patch.object(Node, "start_monitor"):
        ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=0,
            resources={"TPU": 0},  # Finding one leads to a metadata service too.
            include_dashboard=False,
            _temp_dir=str(directory),
            _system_config={"enable_metrics_collection": False},
            **_QUIET,
        )
    return ray
