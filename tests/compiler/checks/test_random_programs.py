"""A random program raises with cause, or is as near to the truth as the manual says.

For a longer search, set HUSHRING_SEEDS to a range such as 0:2000.
"""

import os
import re
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import engine
from engine.runtime import encoding
from tests.compiler.checks.programs import Program
from tests.compiler.running import NAMES, run_all

FORMATS = [(64, 8), (64, 18), (64, 24), (128, 8), (128, 32), (128, 48), (256, 80)]
DEFAULTS = [(128, 32), (256, 80)]
SEEDS = range(*map(int, os.environ.get("HUSHRING_SEEDS", "0:22").split(":")))


@pytest.fixture(autouse=True)
def tiny_inputs(monkeypatch):
    """An owner would be refused them, but a computation can come to such values."""
    monkeypatch.setattr(encoding, "require_digits", lambda *_: None)


async def arguments_for(parties, program):
    """A shared input comes from an earlier run, which knows nothing of its range."""
    arguments = dict(program.values)
    for name, spec in program.specs.items():
        if spec.owner == engine.SHARED:
            source = engine.Input("bob", spec.shape, spec.dtype, missing=spec.missing)
            plan = engine.trace(lambda x: x, {"x": source}, engine.SHARED)
            arguments[name] = await run_all(parties, plan, {"x": arguments[name]})
    return arguments


def integers(share):
    ring = share.only
    words = np.frombuffer(np.ascontiguousarray(ring.data).tobytes(), np.uint8)
    words = words.reshape(ring.data.size, -1)
    whole = [int.from_bytes(word, "little", signed=True) for word in words]
    return [n & 1 for n in whole] if ring.width == 1 else whole


def judge(outputs, view, rounding):
    """What each element of a result that was not faulty turned out to be."""
    for (port, shares), cells in zip(outputs, view.expected, strict=True):
        values = integers(shares["value"])
        nans = integers(shares["nan"]) if "nan" in shares else [0] * len(values)
        for value, nan, cell in zip(values, nans, cells, strict=True):
            if nan:
                assert value == 0, "opened from beneath a mark"
            else:
                assert value in port.range, "outside the range that the compiler claims"
            if cell.unknown:
                yield "unknown"
                continue
            assert not cell.must_fail, "a fault was lost"
            assert nan == cell.nan
            slack = cell.size * rounding if port.scale else 0
            cell = replace(cell, low=cell.low - slack, high=cell.high + slack)
            assert nan or cell.holds(Fraction(value, 2**port.scale)), (
                f"{value / 2**port.scale} is not from {float(cell.low)} to {float(cell.high)}"
            )
            yield "NaN" if nan else "number"


async def is_faulty(parties, view, arguments):
    results = await run_all(parties, view.plan, arguments)
    for name, result in sorted(results.items(), key=lambda pair: "withdrew" in str(pair[1])):
        expected = engine.RangeError if name == "alice" else ()
        if isinstance(result, Exception) and not isinstance(result, expected):
            raise result
    return isinstance(results["alice"], engine.RangeError)


async def outcomes_of(parties, program, opened):
    arguments, outcomes = await arguments_for(parties, program), Counter()
    for view in program.views():
        try:
            faulty = await is_faulty(parties, view, arguments)
        except engine.TraceError as error:
            if not (program.has_unfit_constant and re.search("too (large|small)", str(error))):
                raise
            return Counter(["refused"])
        assert view.may_fail or not faulty, "faulty, though all is in range"
        outcomes.update(["faulty"] if faulty else judge(opened["alice"], view, program.rounding))
    return outcomes


@pytest.mark.parametrize(
    ("ring", "bits"),
    [x if x in DEFAULTS else pytest.param(*x, marks=pytest.mark.long) for x in FORMATS],
)
@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
@pytest.mark.long
async def test_a_result_is_faulty_or_right(protocol, ring, bits, opened):
    names = NAMES if protocol == "3pc" else NAMES[:2]
    outcomes, failures = Counter(), []
    settings = {"protocol": protocol, "ring": ring, "fraction_bits": bits}
    async with engine.testing.loopback(names, **settings) as parties:
        for seed in SEEDS:
            program = Program(f"{protocol} {seed}", ring, bits)
            try:
                outcomes += await outcomes_of(parties, program, opened)
            except Exception as error:
                failures.append(f"seed {seed}: {error!r:.300} in {program}")
    assert not failures, "\n".join(failures)
    assert outcomes["number"] > outcomes.total() / 2
    assert outcomes["faulty"]
    assert outcomes["NaN"]


@pytest.mark.parametrize(("ring", "bits"), FORMATS)
@pytest.mark.long
async def test_what_clear_accepts_is_right_without_checks(ring, bits, opened):
    settings, judged = {"ring": ring, "fraction_bits": bits, "checks": False}, Counter()
    async with (
        engine.testing.loopback(NAMES, protocol="clear", **settings) as debugging,
        engine.testing.loopback(NAMES, **settings) as parties,
    ):
        for seed in SEEDS[::2]:
            program = Program(f"unchecked {seed}", ring, bits)
            if program.has_unfit_constant:
                continue
            plain, shared = [await arguments_for(each, program) for each in (debugging, parties)]
            for view in program.views():
                if not await is_faulty(debugging, view, plain):
                    assert not await is_faulty(parties, view, shared)
                    try:
                        judged.update(judge(opened["alice"], view, program.rounding))
                    except AssertionError as error:
                        pytest.fail(f"seed {seed}: {error!r:.300} in {program}")
    assert judged["number"] > judged.total() / 2
