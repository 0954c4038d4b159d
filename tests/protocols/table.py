"""The protocols under test. A row here puts a protocol through the whole suite."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter

import pytest

from engine.protocols.circuits import Circuits
from engine.protocols.registry import PROTOCOLS
from engine.protocols.sorting import Sorter

COMMON = "common"
"""The holders of the common stream. Those of any other stream are a tuple of parties."""


@dataclass(frozen=True)
class Entry:
    name: str
    parties: int
    product_bytes: int
    comparison_bytes: int
    """Budgets for one element, over all parties, in ring 64 without checks."""
    idle_masks: Mapping[tuple, str] = field(default_factory=dict)
    """Masks that hide nothing, by (primitive, holders at turn 0, name), each with its reason."""
    twin_masks: Mapping[tuple, str] = field(default_factory=dict)
    """Pairs of masks that could be one, by their names, each with its reason."""
    reuse_beyond_reach: Mapping[str, list] = field(default_factory=dict)
    """By case, masks that do matter, but whose reuse shows only in a case with a smaller view."""
    turns: int = 1
    """After so many slices, the parties' roles repeat."""

    @property
    def protocol(self):
        return PROTOCOLS[self.name]

    @property
    def names(self):
        return ["alice", "bob", "carol"][: self.parties]

    @property
    def holders(self):
        """Who may hold each factor in plain. One party with both multiplies them by itself."""
        choices = [None, *range(self.parties)] if self.protocol.multiplies_private else [None]
        return [(i, j) for i in choices for j in choices if i is None or i != j]

    def primitive(self, name):
        if name == "sort":
            return Sorter(self.protocol, self.parties).sort
        if "." in name:
            return attrgetter(name)(self.protocol)
        return getattr(self.protocol, name, None) or getattr(Circuits(self.protocol), name)


_DITHER = {
    ("truncate", COMMON, "dither"): (
        "Everyone knows it. It makes the addends' low bits uniform, for unbiased rounding."
    )
}
_ADDITIVE_IDLE = {
    **_DITHER,
    ("input", COMMON, "input filler"): "Both know it. Nothing is sent, so nothing needs hiding.",
    ("shuffle", COMMON, "order"): "Both know it. It hides the order from the dealer.",
    **dict.fromkeys(
        [("bits", (0,), "AND triple, array 1"), ("bits", (1,), "AND triple, array 0")],
        "It covers this party's share of the other's addend, which is 0.",
    ),
}
_ADDITIVE_TWINS = {
    ("2-bit OT from party 1, array 0", "128-bit OT from party 1, array 0"): (
        "A truncation that reads makes both of its choices by the same bit."
    )
}
# After a product, two executions' views fit no histogram. The cases "read" and "truncate and read"
# catch the reuse of these pads in the same code, and test_randomness.py that of any material.
_ADDITIVE_BEYOND_REACH = {
    case: [(primitive, (0,), f"128-bit OT from party 1, array {n}") for n in (0, 1)]
    for case, primitive in [
        ("truncate and read a product", "truncate_product"),
        ("residues held by (None, None)", "residues.multiply"),
    ]
}
_ADDITIVE = {
    "parties": 2,
    "product_bytes": 36,
    "comparison_bytes": 82,
    "idle_masks": _ADDITIVE_IDLE,
    "twin_masks": _ADDITIVE_TWINS,
    "reuse_beyond_reach": _ADDITIVE_BEYOND_REACH,
}

TABLE = [
    Entry(
        "3pc",
        parties=3,
        product_bytes=32,
        comparison_bytes=48,
        turns=3,
        idle_masks={
            **_DITHER,
            ("input", COMMON, "input filler"): (
                "Everyone knows it. It makes all three parts uniform, for unbiased truncation."
            ),
            **dict.fromkeys(
                [(name, (0, 2), "generate") for name in ("bits", "rounded")],
                "It covers the helper's terms of u AND c, which are 0: it holds no part of c.",
            ),
        },
    ),
    Entry("2pc-dealer", **_ADDITIVE),
    Entry("2pc", **_ADDITIVE),
    Entry("clear", parties=3, product_bytes=0, comparison_bytes=0),
]
ONLINE_PHASES = [
    entry
    for at, entry in enumerate(TABLE)
    if all(entry.protocol is not earlier.protocol for earlier in TABLE[:at])
]
"""Of protocols that differ only in where their material comes from, the first stands for all."""
HIDING_PHASES = [entry for entry in ONLINE_PHASES if entry.protocol.hides]


def _each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


every_protocol = _each(TABLE)
every_hiding_protocol = _each([entry for entry in TABLE if entry.protocol.hides])
every_online_phase = _each(ONLINE_PHASES)
every_hiding_phase = _each(HIDING_PHASES)
