"""One node of a Ray cluster, with one CPU: `ray_node.py OWN_ADDRESS HEAD_ADDRESS:PORT`.

`ray start` would ask the clouds' metadata services where it is, so this confines Ray as
engine/launch/ray/confinement.py does.
"""

import os
import signal
import sys
from unittest.mock import patch

# A node that is cut off counts as dead after about 10 s, and not after a minute.
SYSTEM = {
    "enable_metrics_collection": False,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 3000,
    "health_check_failure_threshold": 3,
}

if __name__ == "__main__":
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    own, head = sys.argv[1:]
    head_host, _, port = head.partition(":")
    is_head = own == head_host
    role = {"gcs_server_port": int(port), "_system_config": SYSTEM}
    parameters = RayParams(
        node_ip_address=own,
        num_cpus=1,
        num_gpus=0,
        resources={"TPU": 0},
        object_store_memory=100 << 20,
        include_dashboard=False,
        **role if is_head else {"gcs_address": head},
    )
    with patch.object(Node, "start_api_server"), patch.object(Node, "start_monitor"):
        node = Node(parameters, head=is_head)
    print("ready", flush=True)
    signal.pause()
