"""How many threads a party gets if `threads` is not set."""

import ipaddress
import os

from engine.config.cluster import Cluster
from engine.net.address import Address


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def threads_for(cluster: Cluster, me: str) -> int:
    """The setting, or an equal part of the cores for each party on this machine.

    No name is looked up, so a party counts as here if its host is loopback or is written as ours.
    One without an address could be anywhere, and counts as here if all the others are.
    """
    if cluster.settings.threads:
        return cluster.settings.threads
    ours = next(party.address for party in cluster.parties if party.name == me)
    addresses = [party.address for party in cluster.parties if party.name != me]
    known = [_is_here(address, ours) for address in addresses if address]
    all_are_here = all(known) and (bool(known) or _is_here(ours, None))
    return max(1, usable_cores() // (1 + (len(addresses) if all_are_here else sum(known))))


def _is_here(address: Address | None, ours: Address | None) -> bool:
    if address is None:
        return False
    host = address.host.lower()
    if host == "localhost" or (ours and host == ours.host.lower()):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
