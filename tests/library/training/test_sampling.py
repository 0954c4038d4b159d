"""Secret chance has its distribution, falls anew each time, and is known to no party."""

import numpy as np
import pytest
from scipy import stats

import engine
from engine import nn, random, train
from tests.protocols.distinguishers import THRESHOLD
from tests.protocols.lockstep import Parties
from tests.protocols.table import every_hiding_phase
from tests.protocols.test_privacy import Rigged
from tests.protocols.test_sorting import bias
from tests.ring.samples import to_ints

PROTOCOLS = ["3pc", "2pc", "2pc-dealer", "clear"]
NEVER = 1e-9


def draws(_):
    def once(carry, _):
        return carry, (random.uniform(-1, 3, 500), random.uniform(-1, 3, 500))

    return {
        "uniform": np.concatenate(engine.scan(once, 0, length=2)[1]),
        "normal": random.normal(np.full(1500, 5), 2),
        "dropout": nn.dropout(np.full(2000, 3.0), 0.25),
    }


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "plain"])
def test_random_numbers_have_their_distributions(protocol):
    plain = protocol == "plain"
    drawn = draws(0) if plain else engine.simulate(draws, 0, protocol=protocol, ring=64).value
    assert stats.kstest(drawn["uniform"].ravel(), stats.uniform(-1, 4).cdf).pvalue > NEVER
    assert abs(np.corrcoef(drawn["uniform"]) - np.eye(4)).max() < 0.3
    assert stats.kstest(drawn["normal"], stats.norm(5, 2).cdf).pvalue > NEVER
    assert set(drawn["dropout"].round(4)) == {0, 4}
    assert stats.binomtest(int((drawn["dropout"] == 0).sum()), 2000, 0.25).pvalue > NEVER


@pytest.mark.parametrize(("ring", "fraction_bits"), [(64, 8), (64, 24), (128, 48), (256, 80)])
def test_normal_numbers_fit_every_format(ring, fraction_bits):
    settings = {"ring": ring, "fraction_bits": fraction_bits}
    drawn = engine.simulate(lambda x: random.normal(x, size=1500), 0, **settings).value
    assert stats.kstest(drawn, "norm").pvalue > NEVER


@every_hiding_phase
def test_a_random_number_is_uniform_given_all_that_one_party_drew(entry):
    for observer in range(entry.parties):
        parties = Parties(entry, Rigged(observer, observer, None))
        drawn = to_ints(parties.reconstruct(parties.call("uniform", 4000, 3))).astype(int)
        assert stats.chisquare(np.bincount(drawn, minlength=8)).pvalue > NEVER


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_minibatches_keep_rows_together_in_a_fresh_order_each_epoch(protocol):
    def epochs(x, odd):
        def epoch(carry, _):
            return carry, train.minibatches({"x": x, "odd": odd}, 2)

        return engine.scan(epoch, 0, length=100)[1]

    x = np.arange(3.0)[:, None] + [0, np.nan]
    found = engine.simulate(epochs, x, np.arange(3) == 1, protocol=protocol, ring=64).value
    assert found["x"].shape == (100, 1, 2, 2) and np.isnan(found["x"][..., 1]).all()
    rows = found["x"][:, 0, :, 0].astype(int)
    assert np.array_equal(rows == 1, found["odd"][:, 0])
    assert bias(np.column_stack([rows, 3 - rows.sum(1)])) < THRESHOLD


def test_compare_gives_both_of_its_runs_the_same_chance():
    def function(x):
        return engine.scan(lambda c, _: (nn.dropout(random.permutation(c)), None), x, length=2)[0]

    assert engine.compare(function, np.arange(50.0)).line is None


def test_adam_takes_no_leap_where_a_square_vanishes():
    def step(weights, slopes):
        adam = train.Adam(0.01)
        return adam.step(weights, slopes, adam.init(weights))[0]

    moved = engine.simulate(step, np.zeros(3), np.array([0, 1e-4, -1e-4]), ring=64).value
    assert moved[0] == 0 and (abs(moved) < 0.03).all() and moved[1] < 0 < moved[2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train.minibatches(np.ones(3), 4), "from 1 to the 3 rows"),
        (lambda: train.minibatches([np.ones(3), np.ones(4)], 1), "of one length"),
        (lambda: train.SGD(1).step({"a": 1}, {"b": 1}, None), "nested and shaped alike"),
        (lambda: nn.dropout(np.ones(3), 1.5), "from 0 to 1"),
        (lambda: random.uniform(np.zeros((2, 3)), 1, 3), "do not fit the size"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(engine.TraceError, match=message):
        call()
