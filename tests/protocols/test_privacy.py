"""No party's view depends on a secret, and each mask is needed for that.

The elements of a run are independent, so one run is many samples of a view: half of them for one
secret and half for another. A whole view is too wide for a histogram even in a tiny ring. But the
observer's own shares, and every stream whose key it has, are independent of the secrets, so two
views are alike exactly when they are alike for each value of those. Most trials therefore *pin*
them: all the elements get the same random value, and only the messages still vary. Material
is pinned too, but for the array that follows from the other party's.

Residues are modulo a tiny prime in the tiny ring, and there the random bits behind a residue count
only as that residue.

These tests find mistakes. They do not prove security, and they take the PRG to be perfect.
"""

import random
import re
from collections.abc import Callable
from dataclasses import fields
from itertools import combinations, product
from math import prod
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest

from engine.protocols.additive import residues as additive_residues
from engine.protocols.bilinear import ELEMENTWISE, Bilinear
from engine.protocols.circuits import Circuits
from engine.protocols.primitive import Primitive
from engine.protocols.replicated import bits as replicated_bits
from engine.ring.array import RingArray, RingLayout, concatenate
from engine.ring.digits import DIGIT_BITS
from engine.ring.field import RANDOM_WIDTH, WIDTH, Field
from engine.ring.planes import BitPlanes, PlaneLayout
from engine.ring.windows import Axis, Convolution
from tests.protocols.distinguishers import (
    THRESHOLD,
    histogram_score,
    modular_score,
    relation_score,
    varying_bits,
    with_products,
)
from tests.protocols.lockstep import LARGE_PRIME, Parties, Randomness, as_planes, flat
from tests.protocols.table import COMMON, HIDING_PHASES, every_hiding_phase
from tests.ring.samples import to_ints

TINY_PRIME = 5
PINNED_TRIALS = 12
HISTOGRAM_BITS = 24
LOOSE_SEEDS = range(PINNED_TRIALS // 2, PINNED_TRIALS)
"""In these trials an operand may be the same in both halves. If every secret bit differed, the XOR
of two of them would not, and that is just what a reused one-bit mask gives away."""


def prime_for(width):
    return TINY_PRIME if width < WIDTH else LARGE_PRIME


class Trial:
    """What a case runs on. Each operand has one value in each half of the elements."""

    def __init__(self, parties, observer, count, width, seed, loose=False):
        self.parties, self.count, self.width = parties, count, width
        self.called = set()
        self.observer = observer
        self._rng = random.Random(seed)
        self._loose = loose

    def secret(self, width, item=()):
        size = prod(item)
        first = [self._rng.getrandbits(width) for _ in range(size)]
        second = [self._rng.getrandbits(width) for _ in range(size)]
        second[0] ^= first == second and not self._loose
        both = RingArray.from_ints([first, second], width).reshape((2, *item))
        return both.rearrange(lambda data: data.repeat(self.count // 2, axis=0))

    def words(self, *item):
        return self.parties.share(self.secret(self.width, item), self.observer)

    def bits(self, *item):
        return self.parties.share(self.secret(1, item), self.observer)

    def call(self, name, *operands, **options):
        self.called.add(name)
        return self.parties.call(name, self.count, self.width, *operands, **options)

    def factor(self, holder, item):
        if holder is None:
            return self.words(*item)
        value = self.secret(self.width, item)
        if holder == self.observer:  # Its own factor is no secret, so both halves have the same.
            value = value.rearrange(lambda data: data[:1].repeat(self.count, axis=0))
        return self.parties.own(value, holder)

    def product(self, form=ELEMENTWISE, holders=(None, None)):
        items = [layout.shape[1:] for layout in form.layouts(1, self.width)[:2]]
        x, y = map(self.factor, holders, items)
        return flat(self.call("multiply", x, y, form=form, holders=holders))

    def input(self, owner):
        own = self.parties.own(self.secret(self.width), owner)
        return self.call("input", own, owner=owner, parties=self.parties.entry.parties)

    def residues(self, holder):
        """Each addend is a secret from the other parties, since real ones are not uniform."""
        addends = []
        for me in range(self.parties.entry.parties):
            pair = self._rng.sample(range(self.parties.field.prime), 2)
            is_same = me == self.observer or (self._loose and self._rng.getrandbits(1))
            both = RingArray.from_ints(pair[:1] * 2 if is_same else pair, WIDTH)
            addends.append(both.rearrange(lambda data: data.repeat(self.count // 2)))
        self.called.add("residues.share")
        return self.parties.factor(addends, holder)

    def residue_product(self, holders):
        """The ring in which two parties multiply residues shrinks with the prime."""
        x, y = map(self.residues, holders)
        self.called.add("residues.multiply")
        with patch.object(additive_residues, "_ROOMY", self.width if self.width < WIDTH else 128):
            self.parties.call("residues.multiply", self.count, WIDTH, x, y, holders=holders)

    def tucked_leaves(self):
        """Low bits go under the first digit at a few widths only, none of them tiny or full."""
        with patch.object(replicated_bits, "_tucked", lambda width: (width - 2) % DIGIT_BITS + 1):
            self.call("leaves", self.words())

    def power(self):
        """Of two entries, any word is one-hot."""
        words = [x.map(BitPlanes.to_ring) for x in as_planes(self.bits(2))]
        self.call("power", words, exponents=(0, self.width - 1), signed=True)

    def padded(self):
        """A number that nobody knows hides a secret."""
        total = [x + pad for x, pad in zip(self.words(), self.call("uniform"), strict=True)]
        self.call("open", total, receivers=[self.observer])

    def shuffle(self):
        """Two rows, each with a secret and a tag. Which has which tag is secret, and one opens."""
        tag = self.secret(1, (1, 1)).resize(self.width)
        table = concatenate([concatenate([tag, 1 - tag], 1), self.secret(self.width, (2, 1))], 2)
        shares = self.parties.share(table, self.observer)
        shuffled = self.call("shuffle", shares, length=2, columns=2)
        self.call("open", [x[:, 0, 0] for x in shuffled], receivers=[self.observer])


class Case(NamedTuple):
    name: str
    tiny_width: int
    run: Callable
    knows: int | None = None
    """The party that is meant to know the secret."""
    modular: bool = False


FORMS = {
    "product": ELEMENTWISE,
    "matrix product": Bilinear((1, 2, 1)),
    "convolution": Bilinear(Convolution(1, 1, 1, 1, (Axis(2, 2, stride=3, after=1),)).dims),
}
CASES = [
    *(Case(f"input from {i}", 3, lambda t, i=i: t.input(i), knows=i) for i in range(3)),
    *(
        Case(f"open to {i}", 3, lambda t, i=i: t.call("open", t.words(), receivers=[i]), knows=i)
        for i in range(3)
    ),
    *(
        Case(name, 2, lambda t, form=form: t.call("reshare", t.product(form)))
        for name, form in FORMS.items()
    ),
    Case("truncated product", 4, lambda t: t.call("truncate_product", t.product(), shift=2)),
    Case("truncate", 4, lambda t: t.call("truncate", t.words(), shift=2)),
    Case("lift", 3, lambda t: t.call("lift", t.bits())),
    Case("select", 2, lambda t: t.call("select", t.bits(), t.words())),
    Case("conjoin", 1, lambda t: t.call("conjoin", as_planes(t.bits(1)), as_planes(t.bits(2, 1)))),
    Case("both", 1, lambda t: t.call("both", t.bits(), t.bits())),
    Case("addends", 3, lambda t: t.call("addends", t.words())),
    Case("leaves", 4, lambda t: t.call("leaves", t.words())),
    Case("sign", 5, lambda t: t.call("sign", t.words())),
    Case("is_zero", 3, lambda t: t.call("is_zero", t.words())),
    Case("measure", 4, lambda t: t.call("measure", t.words())),
    Case("decode", 5, lambda t: t.call("decode", t.bits(), t.bits(), digits=2)),
    Case("power", 2, Trial.power),
    Case("rounded", 4, lambda t: t.call("rounded", t.words(), kept=1)),
    Case("open rounded", 3, lambda t: t.call("open_rounded", t.words(), receivers=[0]), knows=0),
    Case("bits", 3, lambda t: t.call("bits", t.words())),
    Case("uniform", 3, lambda t: t.padded()),
    Case("shuffle", 1, lambda t: t.shuffle()),
    *(
        Case(name, 4, run, modular=True)
        for name, run in {
            "read": lambda t: t.call("residues.read", t.words()),
            "truncate and read": lambda t: t.call("truncate", t.words(), shift=2, reads=True),
            "truncate and read a product": (
                lambda t: t.call("truncate_product", t.product(), shift=2, reads=True)
            ),
        }.items()
    ),
]
TUCKED = Case("leaves with a wide first digit", 5, Trial.tucked_leaves)


def held_product(name, form, holders):
    return Case(f"{name} held by {holders}", 2, lambda t: t.product(form, holders))


def residue_product(holders):
    return Case(f"residues held by {holders}", 3, lambda t: t.residue_product(holders), None, True)


def cases_of(entry):
    held = [
        held_product(name, form, holders)
        for name, form in FORMS.items()
        for holders in entry.holders
        if holders != (None, None)
    ]
    holders = dict.fromkeys([*entry.holders, *((i, None) for i in range(entry.parties))])
    modular = [*map(residue_product, holders)]
    own = [TUCKED] * (entry.protocol.leaf_count is replicated_bits.leaf_count)
    return [case for case in CASES if (case.knows or 0) < entry.parties] + held + modular + own


def each_case(wanted):
    pairs = [
        pytest.param(entry, case, marks=[pytest.mark.long] * (case.name == "rounded"))
        for entry in HIDING_PHASES
        for case in filter(wanted, cases_of(entry))
    ]
    return pytest.mark.parametrize(("entry", "case"), pairs, ids=lambda value: value.name)


every_case, every_modular_case = each_case(None), each_case(lambda case: case.modular)


class Rigged(Randomness):
    """Streams in which what `pinned` can draw is alike in all elements, after a `mutation`.

    A mutation maps (mask, address) to the pair that is drawn in its place, or to None for zeros.
    """

    def __init__(self, seed, pinned, mutation):
        super().__init__(seed)
        self._pinned, self._mutation = pinned, mutation

    def draw(self, mask, address, layout):
        if self._mutation:
            if (source := self._mutation(mask, address)) is None:
                return layout.zeros()
            mask, address = source
        if self._pinned is None or not holds(self._pinned, mask):
            return super().draw(mask, address, layout)
        if isinstance(layout, PlaneLayout):
            one = super().draw(mask, address, PlaneLayout(layout.shape, 1))
            return BitPlanes(((one.data & 1) * 255).repeat(layout.count // 8, -1), layout.count)
        one = super().draw(mask, address, RingLayout(layout.width, (1, *layout.shape[1:])))
        return one.rearrange(lambda data: data.repeat(layout.shape[0], axis=0))


def holds(party, mask):
    return mask.holders == COMMON or party in mask.holders


def observers(entry, case):
    return [party for party in range(entry.parties) if party != case.knows]


def as_residue(value, prime):
    return Field(prime).uniform(value) if value.width == RANDOM_WIDTH else value


class Experiment(NamedTuple):
    entry: object
    case: Case
    observer: int
    turn: int = 0
    mutation: Callable | None = None
    executions: int = 1

    def views(self, seed, count, width, pinned):
        randomness = Rigged(seed, self.observer if pinned else None, self.mutation)
        for execution in range(self.executions):
            parties = Parties(self.entry, randomness, self.turn, execution, prime_for(width))
            secrets = 2 * seed + execution
            self.case.run(Trial(parties, self.observer, count, width, secrets, seed in LOOSE_SEEDS))
            yield parties.views[self.observer]

    def sample(self, seed, count, width, pinned, quadratic=False):
        planes = []
        for view in self.views(seed, count, width, pinned):
            seen = view.given + view.masks + view.received
            if self.case.modular and width < WIDTH:
                seen = [as_residue(value, TINY_PRIME) for value in seen]
            if quadratic:
                planes.append(with_products(varying_bits(seen + view.sent, count)))
            else:
                planes.append(varying_bits(seen, count))
        return np.concatenate(planes)

    def relations(self, seeds, width, pinned, quadratic=False):
        bits = len(self.sample(0, 64, width, pinned, quadratic))
        count = 16 * (bits // 6 + 128)
        for seed in seeds:
            yield relation_score(self.sample(seed, count, width, pinned, quadratic))

    def scores(self):
        """In the tiny ring: by histogram where the view fits one, and otherwise by relations."""
        width = self.case.tiny_width
        for pinned, seeds in [(True, range(PINNED_TRIALS)), (False, [PINNED_TRIALS])]:
            bits = len(self.sample(0, 64, width, pinned))
            if bits > HISTOGRAM_BITS:
                yield from self.relations(seeds, width, pinned, quadratic=pinned)
            else:
                count = 1 << max(bits // 2 + 6, 11)
                yield from (histogram_score(self.sample(s, count, width, pinned)) for s in seeds)

    def modular_scores(self, width):
        """At full width. A relation modulo the prime is none over GF(2), and nor is a bias."""
        field = Field(LARGE_PRIME)
        for seed in (0, 1, *LOOSE_SEEDS[:3]):
            seen, unmasked = [], []
            for view in self.views(seed, 1024, width, pinned=True):
                seen += [as_residue(x, LARGE_PRIME) for x in view.given + view.received]
                # A message with two masks shows a bias only once the known one is taken off.
                pads = [field.uniform(x) for x in view.given if x.width == RANDOM_WIDTH]
                for x, pad in product([x for x in view.received if x.width == WIDTH], pads):
                    unmasked += [field.sum([x, pad]), field.sum([x], [pad])]
            seen = [x for x in seen if x.width in (1, WIDTH)]
            yield modular_score([to_ints(x[::4][32:-32]) for x in seen], LARGE_PRIME)
            for x in seen + unmasked:
                yield histogram_score(varying_bits([x >> max(x.width - 3, 0)], x.size))

    def leaks(self):
        return any(score > THRESHOLD for score in self.scores())


def dry_run(entry, case, width, seed=0, turn=0):
    randomness = Randomness(seed)
    trial = Trial(Parties(entry, randomness, turn, 0, prime_for(width)), 0, 22, width, seed)
    case.run(trial)
    masks = {m: layout for m, layout in randomness.layouts.items() if m.primitive != "operand"}
    return trial, masks


@every_hiding_phase
def test_the_cases_cover_every_primitive(entry):
    members = {field.name: getattr(entry.protocol, field.name) for field in fields(entry.protocol)}
    members |= vars(Circuits(entry.protocol))
    members |= {f"residues.{name}": one for name, one in vars(entry.protocol.residues).items()}
    called = set().union(*(dry_run(entry, case, 8)[0].called for case in cases_of(entry)))
    assert called == {name for name, member in members.items() if isinstance(member, Primitive)}


@every_hiding_phase
def test_every_mask_listed_as_idle_exists(entry):
    drawn = {mask for case in cases_of(entry) for mask in dry_run(entry, case, case.tiny_width)[1]}
    assert set(entry.idle_masks) <= drawn


@every_case
def test_the_tiny_ring_draws_every_kind_of_mask(entry, case):
    """A wider ring only adds levels to a circuit."""

    def kinds(width):
        masks = dry_run(entry, case, width)[1]
        return {mask._replace(name=re.sub(r"\d+", "", mask.name)) for mask in masks}

    assert kinds(case.tiny_width) == kinds(64) == kinds(128) == kinds(256)


@every_case
def test_sizes_and_order_do_not_depend_on_secrets(entry, case):
    for width, turn in product([case.tiny_width, 64, 128, 256], range(entry.turns)):
        turns = [turn + seed * entry.turns for seed in range(4)]  # all with the same roles
        runs = [dry_run(entry, case, width, seed, t)[0].parties for seed, t in enumerate(turns)]
        first, *others = ([view.events for view in run.views] for run in runs)
        assert all(events == first for events in others)


@every_case
def test_a_whole_view_is_alike_for_different_secrets(entry, case):
    for observer, turn in product(observers(entry, case), range(entry.turns)):
        assert max(Experiment(entry, case, observer, turn).scores()) < THRESHOLD, (observer, turn)


@every_case
@pytest.mark.long
def test_the_view_of_two_executions_is_alike_for_different_secrets(entry, case):
    for observer in observers(entry, case):
        assert max(Experiment(entry, case, observer, executions=2).scores()) < THRESHOLD, observer


@every_case
def test_no_affine_relation_tells_secrets_apart_at_full_width(entry, case):
    for observer, turn in product(observers(entry, case), range(entry.turns)):
        experiment = Experiment(entry, case, observer, turn)
        scores = [*experiment.relations([turn], 64, pinned=True)]
        if turn == 0:
            scores += experiment.relations([0], 64, pinned=False)
            scores += experiment.relations([0], 128, pinned=True)
        assert max(scores) < THRESHOLD, (observer, turn)


@pytest.mark.long
@every_case
def test_no_affine_relation_tells_secrets_apart_in_ring_256(entry, case):
    for observer in observers(entry, case):
        scores = Experiment(entry, case, observer, 0).relations([0], 256, pinned=True)
        assert max(scores) < THRESHOLD, observer


@every_modular_case
def test_no_relation_or_bias_modulo_a_large_prime_tells_secrets_apart(entry, case):
    for observer, width in product(observers(entry, case), [64, 128, 256]):
        experiment = Experiment(entry, case, observer, executions=2)
        assert max(experiment.modular_scores(width)) < THRESHOLD, (observer, width)


def zeroed(target):
    return lambda mask, address: None if mask == target else (mask, address)


def made_common(target):
    return lambda mask, address: (
        mask._replace(holders=COMMON) if mask == target else mask,
        address,
    )


def kept_for_the_next_execution(target):
    return lambda mask, address: (mask, (0, *address[1:]) if mask == target else address)


def replaced(entry, case, target, other):
    """By the other's draw in the same step, or else in the first step that has one."""
    drawn = []

    def noting(mask, address):
        drawn.extend([address] * (mask == other))
        return mask, address

    Experiment(entry, case, 0, mutation=noting).sample(0, 64, case.tiny_width, pinned=False)
    return lambda mask, address: (
        (other, address if address in drawn else drawn[0]) if mask == target else (mask, address)
    )


def is_caught(entry, case, mask, mutation, executions=1):
    outsiders = [party for party in observers(entry, case) if not holds(party, mask)]
    return any(
        Experiment(entry, case, party, mutation=mutation, executions=executions).leaks()
        for party in outsiders or observers(entry, case)
    )


@pytest.mark.parametrize(
    ("mutate", "executions"), [(zeroed, 1), (made_common, 1), (kept_for_the_next_execution, 2)]
)
@every_case
@pytest.mark.long
def test_spoiling_any_one_mask_is_caught(entry, case, mutate, executions):
    """Exactly the masks that the table lists can be spoiled unnoticed."""
    masks = dry_run(entry, case, case.tiny_width)[1]
    missed = {mask for mask in masks if not is_caught(entry, case, mask, mutate(mask), executions)}
    beyond_reach = entry.reuse_beyond_reach.get(case.name, ()) if executions > 1 else ()
    assert missed == {mask for mask in masks if mask in entry.idle_masks or mask in beyond_reach}


@every_hiding_phase
@pytest.mark.long
def test_using_one_draw_for_two_masks_is_caught(entry):
    pairs = []
    for case in cases_of(entry):
        masks = dry_run(entry, case, case.tiny_width)[1]
        pairs += [
            (case, a, b)
            for a, b in combinations(masks, 2)
            if (a.primitive, a.holders, masks[a]) == (b.primitive, b.holders, masks[b])
            and not (a in entry.idle_masks and b in entry.idle_masks)
        ]
    assert pairs
    missed = {
        (a.name, b.name)
        for case, a, b in pairs
        if not is_caught(entry, case, a, replaced(entry, case, a, b))
    }
    assert missed == entry.twin_masks.keys()


@every_hiding_phase
def test_the_full_width_test_catches_a_zeroed_mask(entry):
    (case,) = [case for case in CASES if case.name == "product"]
    for mask in dry_run(entry, case, 64)[1].keys() - entry.idle_masks.keys():
        experiments = [
            Experiment(entry, case, party, 0, zeroed(mask)) for party in range(entry.parties)
        ]
        scores = [score for e in experiments for score in e.relations([0], 64, pinned=True)]
        assert max(scores) > THRESHOLD, mask


def spoiled_at_full_width(entry, mutate, executions=1):
    """For each kind of mask behind a residue, whether any case then shows a secret."""
    caught = {}
    for case in filter(lambda case: case.modular, cases_of(entry)):
        for mask, layout in dry_run(entry, case, 64)[1].items():
            kind = mask.holders, mask.name
            if layout.width == RANDOM_WIDTH and "triple" not in mask.name and not caught.get(kind):
                caught[kind] = any(
                    score > THRESHOLD
                    for party in range(entry.parties)
                    if not holds(party, mask)
                    for score in Experiment(
                        entry, case, party, 0, mutate(mask), executions
                    ).modular_scores(64)
                )
    return set(caught.values())


@every_hiding_phase
def test_the_modular_test_catches_a_mask_that_is_zero_reused_or_biased(entry, monkeypatch):
    assert spoiled_at_full_width(entry, zeroed) == {True}
    assert spoiled_at_full_width(entry, kept_for_the_next_execution, executions=2) == {True}
    monkeypatch.setattr(Field, "uniform", lambda field, random: field.reduce(random.resize(WIDTH)))
    assert True in spoiled_at_full_width(entry, lambda mask: None)
