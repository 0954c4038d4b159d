"""What a contributor and a collecting party say to each other, on a link of their own.

1. They compare the study's digest by the private equality test, and part if it differs.
2. The party names a channel. The contributor names its submission and a channel, and sends the
   share, whose size follows from the study.
3. The party answers with a receipt once the share is on its disk, or with a refusal.
"""

from engine.config.cluster import Cluster
from engine.errors import ConfigError
from engine.net.link import Link
from engine.protocols.equality import Blinded, differences

HELLO = {"submission": 1}
ID_BYTES = 16


def require_addresses(cluster: Cluster) -> None:
    for party in cluster.parties:
        if party.address is None:
            raise ConfigError(f"{party.name} needs an `address`, at which contributors reach it.")


async def is_same_study(link: Link, digest: str) -> bool:
    """Raises ValueError, TypeError or KeyError for a malformed message."""
    test = differences(Blinded([digest.encode()]), [])
    points = next(test)
    while True:
        link.post({"points": points})
        if len(theirs := (await link.receive())["points"]) > 1:
            raise ValueError("too many points")
        try:
            points = test.send(theirs)
        except StopIteration as end:
            return end.value is None and link.hello == HELLO
