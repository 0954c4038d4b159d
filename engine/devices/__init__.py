"""One script for a whole pipeline, which moves data between devices.

There is no driver. Every party runs the same script, does its own part of each step, and is never
sent code. `steps` runs the steps, `cluster` has the devices, and `moves` goes between them.
"""

from engine.devices.cluster import init
from engine.devices.verbs import reveal, to, wait, with_device

__all__ = ["init", "reveal", "to", "wait", "with_device"]
