import threading
from contextlib import closing

import pytest

from engine.ring.threads import Pool, pieces_for, spread


def whose(_=None):
    return threading.current_thread()


def test_a_pool_of_one_works_in_the_callers_thread():
    pool = Pool(1)
    assert pool.submit(whose).result() is whose()
    assert pool.call(lambda: spread(whose, 3)) == [whose()] * 3
    assert isinstance(pool.submit(lambda: 1 / 0).exception(), ZeroDivisionError)


def test_pieces_follow_the_current_pool_and_the_work():
    with Pool(4).as_current():
        assert [pieces_for(work, 10) for work in (0, 19, 20, 1000)] == [1, 1, 2, 4]
    assert pieces_for(1000, 10) == 1


def test_the_caller_and_the_pool_work_at_once_and_threads_end_with_it():
    meeting = threading.Barrier(3, timeout=10)

    def piece(number):
        meeting.wait()
        return number, whose()

    with closing(Pool(3)) as pool:
        numbers, threads = zip(*pool.call(lambda: spread(piece, 3)), strict=True)
    assert numbers == (0, 1, 2) and whose() in threads
    for thread in set(threads) - {whose()}:
        thread.join(10)
        assert not thread.is_alive()


def test_all_of_the_pools_threads_may_spread_at_once():
    meeting = threading.Barrier(2, timeout=10)

    def work():
        meeting.wait()
        return spread(abs, pieces_for(9, 1))

    with closing(Pool(2)) as pool:
        assert [f.result(10) for f in (pool.submit(work), pool.submit(work))] == [[0, 1]] * 2


def test_work_that_outlives_its_pool_goes_on_alone():
    with closing(Pool(2)) as pool:
        pass
    assert pool.call(lambda: spread(whose, 2)) == [whose()] * 2


def test_another_threads_error_reaches_the_caller():
    meeting, caller = threading.Barrier(2, timeout=10), whose()

    def piece(_):
        meeting.wait()
        return 1 / (whose() is caller)

    with closing(Pool(2)) as pool, pytest.raises(ZeroDivisionError):
        pool.call(lambda: spread(piece, 2))
