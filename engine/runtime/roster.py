"""From settings and names to what the compiler needs."""

from collections.abc import Callable, Iterable
from itertools import count

from engine.compiler.interval import Format
from engine.compiler.target import Target
from engine.config.protocols import TRAITS, defaults
from engine.config.settings import Settings
from engine.graph.precision import Precision
from engine.graph.program import Program

TargetFor = Callable[[Program], Target]
"""`target_of`, with the settings and the parties filled in."""


def target_of(settings: Settings, parties: Iterable[str], program: Program) -> Target:
    precision = program.precision
    return Target(
        settings.protocol,
        format_of(settings, precision),
        settings.checks,
        tuple(sorted(parties)),
        precision.significant_bits,
        converts=settings.ring is None,
    )


def format_of(settings: Settings, precision: Precision) -> Format:
    if settings.ring is None or settings.fraction_bits is None or precision.is_firm:
        return Format(*precision.format)
    return Format(settings.ring, settings.fraction_bits)


def format_in_words(settings: Settings, program: Program) -> str:
    """Which format a plan gets, and why."""
    format = format_of(settings, program.precision)
    reason = program.precision.reason if settings.ring is None else "the settings say so"
    return f"ring {format.ring} with {format.fraction_bits} fraction bits, because {reason}"


def fill_roster(named: list[str], protocol: object) -> list[str]:
    """Add the parties that a protocol needs and a plan does not name: those that only help."""
    if isinstance(protocol, str) and protocol in TRAITS:
        size = min((n for n in TRAITS[protocol].parties if n >= len(named)), default=0)
    else:  # `Settings` refuses a protocol that is not known.
        size = len(named) if len(named) in defaults() else max(defaults())
    spare = (name for n in count(1) if (name := f"helper{n}") not in named)
    return named + [next(spare) for _ in range(size - len(named))]
