"""Protocols and primitives say what they are, so that little else has to know them."""

import ast
import asyncio
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.config.protocols import TRAITS
from engine.config.settings import Settings
from engine.protocols.primitive import Primitive
from engine.protocols.registry import PROTOCOLS, register
from engine.runtime.roster import fill_roster
from engine.testing import loopback
from tests.protocols import test_residues
from tests.protocols.table import Entry, every_protocol
from tests.protocols.toy import TOY

PACKAGE = Path(engine.__file__).parent


@pytest.fixture
def toy():
    register("toy", TOY, parties=(4,))
    yield
    del PROTOCOLS["toy"], TRAITS["toy"]


def formula(x, y, w):
    return 3 * (x * y + w[0]) - 7, w @ (x + y)


async def test_a_protocol_from_outside_runs_a_plan_among_four(toy):
    rng = np.random.default_rng(4)
    x, y, w = (rng.integers(-99, 100, shape) for shape in (5, 5, (3, 5)))
    values = {"x": ("ann", x), "y": ("bob", y), "w": ("cy", w)}
    inputs = {
        name: engine.Input(owner, value.shape, dtype=int, range=(-99, 99))
        for name, (owner, value) in values.items()
    }
    plan, profile = engine.trace(formula, inputs, "dee"), engine.Profile()
    async with loopback(["ann", "bob", "cy", "dee"], protocol="toy") as parties:
        *_, results = await asyncio.gather(
            *[parties[owner].run(plan, {name: value}) for name, (owner, value) in values.items()],
            parties["dee"].run(plan, profile=profile),
        )
    for got, expected in zip(results, formula(x, y, w), strict=True):
        np.testing.assert_array_equal(got, expected)
    cost = plan.cost(protocol="toy", network="wan").online
    assert (cost.bytes, cost.rounds) == (profile.online.bytes, profile.online.rounds)
    assert cost.seconds > 0.02 * cost.rounds


def test_its_residues_conform(toy):
    entry = Entry("toy", parties=4, product_bytes=0, comparison_bytes=0)
    test_residues.test_a_value_in_range_is_read_as_itself(entry, 64)
    test_residues.test_any_value_is_read_within_three_quarters_of_the_ring(entry, 64)
    test_residues.test_products_of_addends_and_of_owners_residues(entry)


def test_its_traits_size_a_roster_and_refuse_another(toy):
    assert fill_roster(["ann", "bob"], "toy") == ["ann", "bob", "helper1", "helper2"]
    with pytest.raises(engine.ConfigError, match="Protocol toy needs 4 parties, not 3"):
        Settings.resolve({"protocol": "toy"}, 3)


def test_a_name_cannot_be_taken_over():
    with pytest.raises(ValueError, match="already"):
        register("3pc", TOY, parties=(4,))


def test_at_most_five_files_know_a_protocol_by_name():
    knowing = {
        str(file.relative_to(PACKAGE))
        for file in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and node.value in TRAITS
    }
    assert "config/protocols.py" in knowing and len(knowing) <= 5, sorted(knowing)


def test_traits_and_primitives_agree():
    assert {name: traits.hides for name, traits in TRAITS.items()} == {
        name: protocol.hides for name, protocol in PROTOCOLS.items()
    }


@every_protocol
def test_what_chooses_or_reorders_is_not_linear(entry):
    primitives = {k: v for k, v in vars(entry.protocol).items() if isinstance(v, Primitive)}
    choosing = {k for k, v in primitives.items() if not v.linear}
    assert choosing == {"lift", "select", "power", "shuffle"}


MISUSES = """
from dataclasses import replace
from engine.protocols.additive import ADDITIVE
from engine.protocols.primitive import Context
from engine.protocols.replicated import REPLICATED
from engine.protocols.share import Additive, Plain, Raw, Replicated

def misuse(ctx: Context, x: Replicated, a: Additive, z: Raw, p: Plain) -> None:
    REPLICATED.open.run(ctx, x, [0])
    REPLICATED.open.run(ctx, z, [0])  # refused
    REPLICATED.reshare.run(ctx, z)
    REPLICATED.reshare.run(ctx, x)  # refused
    REPLICATED.truncate.run(ctx, a, 1, False)  # refused
    ADDITIVE.truncate.run(ctx, a, 1, False)
    ADDITIVE.truncate.run(ctx, p, 1, False)  # refused
    x + x[::-1]
    x + z  # refused
    z.only
    x.only  # refused
    replace(REPLICATED, truncate=REPLICATED.truncate_product)  # refused
"""


@pytest.mark.long
def test_mypy_tells_the_sharings_apart(tmp_path):
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, "--config-file=", "-c"]
    report = subprocess.run([*command, MISUSES], cwd=PACKAGE.parent, capture_output=True, text=True)
    refused = {int(n) for n in re.findall(r"<string>:(\d+): error", report.stdout)}
    assert refused == {n for n, line in enumerate(MISUSES.split("\n"), 1) if "# refused" in line}
