"""What a program is compiled for."""

from dataclasses import dataclass

from engine.compiler.interval import Format


@dataclass(frozen=True)
class Target:
    """All that a schedule depends on, beside the program."""

    protocol: str
    format: Format
    checks: bool
    parties: tuple[str, ...]
    """Sorted. A party's number is its position here."""
    significant_bits: int = 53
    """Of the plan's reals: float64's, or float32's 24."""
    unproved: frozenset[int] = frozenset()
    """The shared inputs whose Secrets are not known to lie in the declared range."""
    marks: frozenset[tuple[int, str]] = frozenset()
    """Each shared input, with each mark that its Secret carries, and "computed". See `Port`."""
    converts: bool = False
    """Whether it takes Secrets of other formats, as it does unless the settings name its own."""
    sources: frozenset[tuple[int, Format]] = frozenset()
    """Each shared input whose Secret has another format, with that format."""
    oversized: frozenset[int] = frozenset()
    """Those of them that are not known to lie in this format's range."""
