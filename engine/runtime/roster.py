"""From settings and names to what the compiler needs."""

from collections.abc import Iterable
from itertools import count

from engine.compiler.compile import Target
from engine.compiler.interval import Format
from engine.config.settings import Settings


def target_of(settings: Settings, parties: Iterable[str]) -> Target:
    format = Format(settings.ring, settings.fraction_bits)
    return Target(settings.protocol, format, settings.checks, tuple(sorted(parties)))


def fill_roster(named: list[str], protocol: object) -> list[str]:
    """Add the parties that a protocol needs and a plan does not name: those that only help."""
    two = protocol in ("2pc", "2pc-dealer") or (protocol is None and len(named) == 2)
    size = max(len(named), 1) if protocol == "clear" else 2 if two else 3
    spare = (name for n in count(1) if (name := f"helper{n}") not in named)
    return named + [next(spare) for _ in range(size - len(named))]
