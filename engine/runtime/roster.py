"""From settings and names to what the compiler needs."""

from collections.abc import Iterable
from itertools import count

from engine.compiler.interval import Format
from engine.compiler.target import Target
from engine.config.protocols import TRAITS, defaults
from engine.config.settings import Settings


def target_of(settings: Settings, parties: Iterable[str]) -> Target:
    format = Format(settings.ring, settings.fraction_bits)
    return Target(settings.protocol, format, settings.checks, tuple(sorted(parties)))


def fill_roster(named: list[str], protocol: object) -> list[str]:
    """Add the parties that a protocol needs and a plan does not name: those that only help."""
    if isinstance(protocol, str) and protocol in TRAITS:
        size = min((n for n in TRAITS[protocol].parties if n >= len(named)), default=0)
    else:  # `Settings` refuses a protocol that is not known.
        size = len(named) if len(named) in defaults() else max(defaults())
    spare = (name for n in count(1) if (name := f"helper{n}") not in named)
    return named + [next(spare) for _ in range(size - len(named))]
