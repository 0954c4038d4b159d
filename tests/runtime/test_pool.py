import asyncio
import threading

import numpy as np
import pytest

import engine
from engine.ring.threads import pieces_for
from engine.runtime.party import session_of
from tests.runtime.trio import NAMES


def pool_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("hushring-pool")]


async def test_a_job_and_its_threads_have_the_partys_pool():
    async def pieces(party):
        async with session_of(party).jobs.open("job", "test") as job:
            await job.agree({})
            inside = pieces_for(99, 1), await job.in_thread(lambda: pieces_for(99, 1))
        return *inside, pieces_for(99, 1)

    async with engine.testing.loopback(NAMES, threads=5) as parties:
        assert await asyncio.gather(*map(pieces, parties.values())) == [(5, 5, 1)] * 3


@pytest.mark.long
def test_two_parties_make_a_matrix_triple_on_threads():
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 96, 96))
    run = engine.simulate(lambda x, y: x @ y, x, y, protocol="2pc", ring=64, threads=3)
    assert (run.value == x @ y).all()


def test_a_large_product_is_right_on_threads_which_then_end(monkeypatch):
    seen, close = [], engine.ring.threads.Pool.close
    monkeypatch.setattr(
        "engine.ring.threads.Pool.close", lambda pool: (seen.extend(pool_threads()), close(pool))
    )
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 160, 160))
    assert (engine.simulate(lambda x, y: x @ y, x, y, threads=2).value == x @ y).all()
    assert seen
    for thread in seen:
        thread.join(10)
    assert not pool_threads()
