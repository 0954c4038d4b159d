"""The settings of a run, with their defaults and limits.

The defaults are the safe ones. In particular, no number of parties defaults to `clear`.
"""

import math
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any, Self

from engine.config.protocols import TRAITS, Traits, defaults
from engine.errors import ConfigError, suggestion
from engine.net.shaping import Shaping

_OWN = ("timeout", "reconnect", "wait", "threads")
NAMES = ("protocol", "ring", "fraction_bits", "checks", "network", *_OWN)

_FRACTION_BITS = {64: range(8, 25), 128: range(8, 49), 256: range(8, 113)}
_DEFAULT_FRACTION_BITS = {64: 18, 128: 32, 256: 80}
_RECONNECT = 1.0  # A killed peer looks like a broken link, and must be noticed within 2 s.
_NETWORKS = {"lan": (1.0, 1000.0), "wan": (40.0, 100.0)}


class SettingError(ConfigError):
    """Says which setting is wrong, so that the reader of a file can add its line."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True)
class Settings:
    protocol: str
    ring: int | None
    fraction_bits: int | None
    """Both are None where each plan's dtypes choose them; see `graph.precision`."""
    checks: bool
    network: Shaping | None
    timeout: float
    wait: float
    threads: int | None = None
    """None where the machine's cores decide; see `cores.threads_for`."""
    reconnect: float = _RECONNECT

    @classmethod
    def resolve(cls, given: Mapping[str, Any], parties: int) -> Self:
        """Check what the user gave and fill in the rest. None stands for the default."""
        for name in given:
            if name not in NAMES:
                hint = suggestion(name, NAMES) or f" The settings are {', '.join(NAMES)}."
                raise SettingError(f"There is no setting {name!r}.{hint}", name)
        given = {name: value for name, value in given.items() if value is not None}
        ring, fraction_bits = _format(given.get("ring"), given.get("fraction_bits"))
        protocol = _protocol(given.get("protocol"), parties)
        if not isinstance(checks := given.get("checks", True), bool):
            raise _unfit("checks", "true or false", checks)
        network = _network(given.get("network"))
        timeout = _seconds("timeout", given.get("timeout", 30))
        wait = _seconds("wait", given.get("wait", 300))
        threads = _threads(given.get("threads"))
        reconnect = _reconnect(given.get("reconnect", _RECONNECT))
        return cls(
            protocol, ring, fraction_bits, checks, network, timeout, wait, threads, reconnect
        )

    @property
    def traits(self) -> Traits:
        return TRAITS[self.protocol]

    def agreed(self) -> dict[str, Any]:
        """What all parties must have in common. Time limits and threads are each party's own."""
        return {name: x for name, x in asdict(self).items() if name not in _OWN}


def _format(ring: object, fraction_bits: object) -> tuple[int | None, int | None]:
    if ring is None and fraction_bits is None:
        return None, None
    if ring is None:
        widest = _FRACTION_BITS[256]
        wanted = f"a whole number from {widest[0]} to {widest[-1]}"
        asked = _whole("fraction_bits", fraction_bits, widest, wanted)
        return 128 if asked in _FRACTION_BITS[128] else 256, asked
    ring = _whole("ring", ring, _FRACTION_BITS, "64, 128 or 256")
    if fraction_bits is None:
        return ring, _DEFAULT_FRACTION_BITS[ring]
    bits = _FRACTION_BITS[ring]
    wanted = f"a whole number from {bits[0]} to {bits[-1]} in ring {ring}"
    return ring, _whole("fraction_bits", fraction_bits, bits, wanted)


def _protocol(value: object, parties: int) -> str:
    if value is None:
        if parties not in defaults():
            raise SettingError(f"A run needs two or three parties, not {parties}.", "protocol")
        return defaults()[parties]
    if not isinstance(value, str) or value not in TRAITS:
        message = f"There is no protocol {value!r}; the protocols are {', '.join(TRAITS)}."
        raise SettingError(message + suggestion(value, TRAITS), "protocol")
    if parties not in TRAITS[value].parties:
        counts = " or ".join(map(str, TRAITS[value].parties))
        raise SettingError(f"Protocol {value} needs {counts} parties, not {parties}.", "protocol")
    return value


def _unfit(name: str, wanted: str, value: object) -> SettingError:
    return SettingError(f"{name} must be {wanted}, not {value!r}.", name)


def _whole(name: str, value: object, allowed: Container[int], wanted: str) -> int:
    if not isinstance(value, Integral) or int(value) not in allowed:
        raise _unfit(name, wanted, value)
    return int(value)


def _network(value: object) -> Shaping | None:
    if value is None or isinstance(value, Shaping):
        return value
    if isinstance(value, str) and value in _NETWORKS:
        return Shaping(*_NETWORKS[value])
    if isinstance(value, Mapping) and set(value) == {"rtt_ms", "mbit"}:
        rtt_ms, mbit = _finite(value["rtt_ms"]), _finite(value["mbit"])
        if rtt_ms is not None and rtt_ms >= 0 and mbit is not None and mbit > 0:
            return Shaping(rtt_ms, mbit)
    raise _unfit("network", "lan, wan or {rtt_ms: 0 or more, mbit: more than 0}", value)


def _threads(value: object) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise _unfit("threads", "a whole number from 1", value)
    return int(value)


def _seconds(name: str, value: object) -> float:
    seconds = _finite(value)
    if seconds is None or seconds <= 0:
        raise _unfit(name, "a positive number of seconds", value)
    return seconds


def _reconnect(value: object) -> float:
    seconds = _finite(value)
    if seconds is None or seconds < 0:
        raise _unfit("reconnect", "a number of seconds from 0", value)
    return seconds


def _finite(value: object) -> float | None:
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    return None
