"""The protocols under test. A row here puts a protocol through the whole suite."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pytest

from engine.protocols.circuits import Circuits
from engine.protocols.registry import PROTOCOLS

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

    @property
    def protocol(self):
        return PROTOCOLS[self.name]

    @property
    def names(self):
        return ["alice", "bob", "carol"][: self.parties]

    def primitive(self, name):
        return getattr(self.protocol, name, None) or getattr(Circuits(self.protocol), name)


TABLE = [
    Entry(
        "3pc",
        parties=3,
        product_bytes=32,
        comparison_bytes=48,
        idle_masks={
            ("input", COMMON, "input filler"): (
                "Everyone knows it. It makes all three parts uniform, for unbiased truncation."
            ),
            ("truncate_product", (0, 1), "product"): (
                "Only the evaluators receive anything, and both know it. It cancels in their sum."
            ),
            ("measure", (0, 2), "generate"): (
                "It covers the helper's terms of u AND c, which are 0: it holds no part of c."
            ),
        },
    ),
    Entry("clear", parties=3, product_bytes=0, comparison_bytes=0),
]
HIDING = [entry for entry in TABLE if entry.protocol.hides]


def _each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


every_protocol = _each(TABLE)
every_hiding_protocol = _each(HIDING)
