"""Shuffles are uniform, a sort opens nothing but their order, and its bounds are rarely passed."""

import asyncio
from contextlib import nullcontext
from itertools import permutations
from math import comb, factorial, log

import numpy as np
import pytest

import engine
from engine.api.simulate import plan_for as simulated_plan
from engine.graph.recording import current_recording
from engine.graph.tracer import Tracer
from engine.protocols import sorting
from engine.protocols.permutation import KEY_WIDTH, order_of
from engine.protocols.randomness import Stream
from engine.protocols.sorting import most_comparisons, most_levels
from engine.ring.array import RingArray
from engine.ring.partition import Partition, sample_size
from engine.testing import loopback
from tests.protocols.distinguishers import THRESHOLD, relation_score, varying_bits
from tests.protocols.lockstep import Parties
from tests.protocols.running import plan_for, run
from tests.protocols.table import COMMON, every_hiding_phase, every_hiding_protocol
from tests.protocols.test_privacy import Case, Experiment, Rigged, dry_run, zeroed
from tests.ring.samples import to_ints

ROWS, LENGTH = 1200, 4
PATTERNS = {"sorted": [0, 1, 2, 3], "reversed": [3, 2, 1, 0], "equal": [2, 2, 2, 2]}


def bias(orders):
    """The z-score of chi-square against the uniform distribution on all orders."""
    cells = factorial(orders.shape[1])
    assert (np.sort(orders) == np.arange(orders.shape[1])).all()
    hits = np.unique(orders, axis=0, return_counts=True)[1]
    chi_square = (hits**2).sum() * cells / len(orders) - len(orders)
    variance = 2 / (9 * (cells - 1))
    return (np.cbrt(chi_square / (cells - 1)) - 1 + variance) / variance**0.5


def sort(x):
    return Tracer(current_recording().add("sort", [x.read()] * 2, {"keys": 1}, None)[0])


@pytest.fixture
def opened(monkeypatch):
    """The order of the last sort's shuffled rows, which is all that its opened bits say."""
    partitions = []

    class Watched(sorting.Partition):
        def __init__(self, rows, length):
            super().__init__(rows, length)
            partitions.append(self)

    monkeypatch.setattr(sorting, "Partition", Watched)
    return lambda length=LENGTH: partitions.pop().order.reshape(-1, length) % length


def test_keys_that_tie_in_their_high_word_are_ordered_by_the_low():
    keys = RingArray.from_ints([[(5 << 64) + 2, 9 << 64, (5 << 64) + 1, 3]], 128)
    assert order_of(keys).tolist() == [[3, 2, 0, 1]]


@every_hiding_phase
def test_a_shuffle_is_uniform_given_all_that_one_party_drew(entry):
    rows = RingArray.from_ints(np.tile(np.arange(LENGTH)[:, None], (10 * ROWS, 1, 1)), 8)
    for observer in range(entry.parties):
        parties = Parties(entry, Rigged(observer, observer, None))
        shares = parties.share(rows, observer)
        shuffled = parties.call("shuffle", 10 * ROWS, 8, shares, length=LENGTH, columns=1)
        assert bias(to_ints(parties.reconstruct(shuffled))[..., 0].astype(int)) < THRESHOLD


def sort_two_rows(trial):
    """One level with a comparison for each table, so that the tables are independent samples."""
    reversed_keys, equal_keys = [[0, 1], [1, 0]], [[0, 1], [1, 1]]  # each after its position
    tables = np.repeat([reversed_keys, equal_keys], trial.count // 2, axis=0)
    shares = trial.parties.share(RingArray.from_ints(tables, trial.width), trial.observer)
    trial.call("sort", shares, length=2, columns=2, limbs=(1, 1))


@every_hiding_phase
def test_a_whole_view_of_a_sort_is_alike_only_with_every_order(entry, opened):
    case = Case("sort", 2, sort_two_rows)

    def leaks(observer, mutation=None):
        experiment = Experiment(entry, case, observer, mutation=mutation)
        scores = []
        for seed in range(4):
            (view,) = experiment.views(seed, 4 * ROWS, 2, pinned=True)
            # The opened bit follows from the rest, but not by an affine relation.
            seen = [*view.given, *view.masks, *view.received, RingArray.from_ints(opened(2), 1)]
            scores.append(relation_score(varying_bits(seen + view.sent, 4 * ROWS)))
        return max(scores) > THRESHOLD

    assert not any(map(leaks, range(entry.parties)))
    masks = dry_run(entry, case, 2)[1]
    orders = [mask for mask, layout in masks.items() if getattr(layout, "width", 1) == KEY_WIDTH]
    orders = [mask for mask in orders if mask.holders != COMMON]  # That one is against the dealer.
    assert len(orders) == entry.parties
    for mask in orders:
        (outsider,) = set(range(entry.parties)) - set(mask.holders)
        assert leaks(outsider, zeroed(mask)), mask


@every_hiding_protocol
async def test_what_a_sort_opens_is_uniform_for_any_keys(entry, opened):
    async with loopback(entry.names, protocol=entry.name, ring=64) as parties:
        for name, pattern in PATTERNS.items():
            x = np.tile(pattern, (ROWS, 1))
            arguments = x, np.zeros_like(x)
            plan = plan_for(lambda x, y: sort(x + y), entry.names, arguments, (0, 3))
            results, profiles = await run(parties, plan, arguments)
            assert np.array_equal(results[-1], np.sort(x)), name
            assert bias(opened()) < THRESHOLD, name
            cost = plan.cost(protocol=entry.name, parties=entry.names, ring=64)
            assert profiles[0].online.bytes <= cost.online.bytes
            assert profiles[0].online.rounds <= cost.online.rounds


@every_hiding_phase
def test_a_sort_by_one_bit_opens_uniform_places_at_an_exact_cost(entry, monkeypatch):
    places, sort_bits = [], lambda bits: np.argsort(bits)
    monkeypatch.setattr(sorting, "order_of", lambda x: places.append(x) or order_of(x))
    for pattern in ([0, 0, 0, 0], [1, 0, 1, 1], [0, 0, 1, 1]):
        bits = np.tile(pattern, (ROWS, 1)).astype(bool)
        run = engine.simulate(sort_bits, bits, protocol=entry.name, ring=64)
        assert np.array_equal(run.value, np.argsort(bits, kind="stable"))
        assert bias(to_ints(places.pop()).astype(int)) < THRESHOLD
    cost = simulated_plan(sort_bits, [bits], None)[0].cost(protocol=entry.name, ring=64)
    assert run.profile.online.bytes == cost.online.bytes


@every_hiding_phase
@pytest.mark.parametrize("ring", [64, 128, 256])
async def test_keys_that_break_their_range_open_no_more(entry, ring, opened):
    """Differences of such keys wrap, which would make their order a cycle."""
    rows = [[0, 3, 6, 9], [0, 8, 16, 1 << 40], [-5, 2**61, -(2**61), 11]]
    x, (first, *others) = np.repeat(rows, ROWS, axis=0), entry.names
    keep = engine.trace(lambda x: x, {"x": engine.Input(first, x.shape, int)}, engine.SHARED)
    promised = engine.trace(sort, {"x": engine.Input(engine.SHARED, x.shape, int, (0, 3))}, first)
    async with loopback(entry.names, protocol=entry.name, ring=ring, checks=False) as parties:

        async def work(name, given):
            return await parties[name].run(promised, {"x": await parties[name].run(keep, given)})

        found, *_ = await asyncio.gather(work(first, {"x": x}), *[work(n, {}) for n in others])
    assert np.array_equal(np.sort(found), np.sort(x))
    assert not np.array_equal(found, np.sort(x)), "the promise was not relied on"
    assert max(map(bias, np.split(opened(), len(rows)))) < THRESHOLD


@every_hiding_phase
@pytest.mark.parametrize("checks", [True, False])
def test_faulty_keys_open_no_more(entry, checks, opened):
    rows = [[2**31, 2**32, 3 << 30, 5**14], [2**32, 2**33, 0, 1]]
    x = np.repeat(rows, ROWS, axis=0)
    with pytest.raises(engine.RangeError) if checks else nullcontext():
        engine.simulate(lambda x: sort(x * x), x, protocol=entry.name, ring=64, checks=checks)
    assert max(map(bias, np.split(opened(), len(rows)))) < THRESHOLD


@pytest.mark.parametrize("protocol", ["2pc", "2pc-dealer"])
async def test_a_store_serves_as_many_sorts_as_it_was_filled_for(protocol, tmp_path):
    names, arguments = ["alice", "bob"], np.random.default_rng(0).integers(-9, 9, (2, 3, 21))
    plan = plan_for(lambda x, y: sort(x + y), names, arguments)
    async with loopback(names, protocol=protocol, store=tmp_path) as parties:
        await asyncio.gather(*[party.preprocess(plan, 2) for party in parties.values()])
        for _ in range(2):
            results, profiles = await run(parties, plan, arguments)
            assert np.array_equal(results[-1], np.sort(arguments.sum(axis=0)))
            assert profiles[0].offline.bytes == 0


@pytest.mark.parametrize("protocol", ["3pc", "2pc", "2pc-dealer"])
async def test_the_slices_of_a_level_share_no_mask_and_fit_a_store(protocol, tmp_path, monkeypatch):
    draws, draw = [], Stream.draw
    monkeypatch.setattr(sorting, "SLICE", 8)
    names, arguments = ["alice", "bob"], np.random.default_rng(0).integers(-9, 9, (2, 45))
    names += ["carol"] * (protocol == "3pc")
    plan = plan_for(lambda x, y: sort(x + y), names, arguments)
    async with loopback(names, protocol=protocol, store=tmp_path) as parties:
        if protocol != "3pc":
            await asyncio.gather(*[party.preprocess(plan, 1) for party in parties.values()])
        monkeypatch.setattr(Stream, "draw", lambda *call: draws.append(call[:3]) or draw(*call))
        results, profiles = await run(parties, plan, arguments)
    assert np.array_equal(results[-1], np.sort(arguments.sum(axis=0)))
    assert profiles[0].offline.bytes == 0
    assert len(set(draws)) == len(draws) > 0


def test_a_sort_without_its_shuffle_would_be_caught(opened, monkeypatch):
    monkeypatch.setattr("engine.protocols.replicated.shuffling.permute", lambda table, _: table)
    engine.simulate(sort, np.tile(PATTERNS["equal"], (ROWS, 1)), protocol="3pc")
    assert bias(opened()) > THRESHOLD


@pytest.mark.parametrize("bound", ["most_levels", "most_comparisons"])
def test_a_sort_past_its_bound_stops_cleanly(bound, monkeypatch):
    monkeypatch.setattr(sorting, bound, lambda rows, length: 2)
    with pytest.raises(engine.Error, match="past its bound"):
        engine.simulate(sort, np.arange(200), protocol="3pc")


def polya(draws, below, above):
    """The chance that 0, 1, ... of so many new elements are below a pivot with these gaps."""
    hits = np.arange(draws)
    ratios = (draws - hits) * (below + hits) / ((hits + 1) * (above + draws - 1 - hits))
    weights = np.append(1, ratios.cumprod())
    return weights / weights.sum()


def recurrence(longest, if_sorted, combine):
    """For each length, the mean of a vector that `combine` makes from those of the two sides."""
    samples = sample_size(np.arange(longest + 1))
    means = np.tile(if_sorted, (samples[-1] + 1, longest + 1, 1))  # by known elements, and size
    for size in range(2, longest + 1):
        for known in range(1, min(size - 1, samples[-1]) + 1):
            sample, middle, mean = max(samples[size], known), (known - 1) // 2, 0
            rest = size - sample
            if not rest:
                means[known, size] = combine(comb(size, 2) - comb(known, 2), *[if_sorted] * 2)
                continue
            questions = comb(sample, 2) - comb(known, 2) + rest
            for low, chance in enumerate(polya(sample - known, middle + 1, known - middle), middle):
                high = sample - 1 - low
                left = means[max(low, 1), low : low + rest + 1]
                right = means[max(high, 1), high : high + rest + 1][::-1]
                mean += chance * polya(rest, low + 1, high + 1) @ combine(questions, left, right)
            means[known, size] = mean
    return means[1]


def more_levels(longest, most):
    """[length, h]: the chance of more than h levels."""

    def combine(_, left, right):
        either = left + right - left * right
        return np.concatenate([np.ones_like(either[..., :1]), either[..., :-1]], -1)

    return recurrence(longest, np.zeros(most + 1), combine)


def moments(longest, exponents):
    """[length, i]: E exp(exponents[i] C) for the comparisons C."""
    with np.errstate(over="ignore", invalid="ignore"):  # at lengths that an exponent is not for
        return recurrence(
            longest, np.ones(len(exponents)), lambda asked, x, y: np.exp(exponents * asked) * x * y
        )


@pytest.mark.parametrize("length", [2, 3, 5, 8])
def test_the_recurrence_is_that_of_the_partition(length):
    ranks = RingArray.from_ints(np.array([*permutations(range(length))]).ravel(), 8)
    rows = RingArray.from_ints(np.arange(ranks.size) // length, 64)
    partition, counts = Partition(factorial(length), length), []
    while asked := partition.questions:
        # Each question's row, from its two elements' differences in row x and in x itself.
        positions = RingArray.from_ints(np.arange(ranks.size), 64)
        scaled, plain = (partition.gaps(x, 0, asked) for x in (rows * positions, positions))
        row = scaled.data.view(np.int64) // plain.data.view(np.int64)
        counts.append(np.bincount(row, minlength=factorial(length)))
        partition.split(partition.gaps(ranks, 0, asked).data.view(np.int8) < 0)
    found = [np.exp(0.3 * sum(counts)).mean(), *[(count > 0).mean() for count in counts], 0]
    expected = [
        *moments(length, np.array([0.3]))[length],
        *more_levels(length, len(counts))[length],
    ]
    np.testing.assert_allclose(found, expected)


LENGTHS = pytest.mark.parametrize("longest", [80, pytest.param(512, marks=pytest.mark.long)])


@LENGTHS
def test_the_levels_are_passed_with_a_chance_below_2_to_the_minus_41(longest):
    more = more_levels(longest, most_levels(10**9, longest))
    for length in range(1, longest + 1):
        for rows in (1, 1000, 10**9):
            assert rows * more[length, most_levels(rows, length)] < 2**-41


@LENGTHS
def test_the_comparisons_are_passed_with_a_chance_below_2_to_the_minus_41(longest):
    lengths = np.arange(2, longest + 1)
    for length, moment in zip(
        lengths.tolist(), moments(longest, 2.4 / lengths)[2:].diagonal(), strict=True
    ):
        growth = log(moment) - 2.4 * 2 * log(length)
        assert growth < log(0.12)
        for rows in (1, 2, 1000, 10**9):
            first_too_many = most_comparisons(rows, length) + 1
            if first_too_many <= rows * length * (length - 1) // 2:
                excess = first_too_many / length - 2 * rows * log(length)
                assert rows * growth - 2.4 * excess < -41 * log(2)
