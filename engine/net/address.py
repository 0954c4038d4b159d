"""Where the parties are, and how each is recognised."""

import ipaddress
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.errors import ConfigError

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,9})")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read `host:port`, or `[host]:port` for IPv6."""
        match = _HOST_AND_PORT.fullmatch(text)
        if match is None:
            raise ConfigError(
                f"{text!r} is not an address. Write HOST:PORT, with an IPv6 host in brackets, "
                "as in '[::1]:9000'."
            )
        host, port = match["ipv6"] or match["host"], int(match["port"])
        if not 1 <= port <= 65535:
            raise ConfigError(f"The port in {text!r} must be from 1 to 65535.")
        try:
            if match["ipv6"]:
                ipaddress.IPv6Address(host)
            else:
                host.encode("idna")
        except ValueError:
            raise ConfigError(f"The host in {text!r} is not a valid name or address.") from None
        return cls(host, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Member:
    """A party as the others know it.

    Without an address it only dials out. Any of its certificates (DER) is accepted, so that a
    new one can be handed round before the old one expires.
    """

    name: str
    address: Address | None
    certificates: tuple[bytes, ...] = field(repr=False)
